"""What a summary adds for a chain: estimates with intervals, and the flows between steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.types import Floats
from pylod.analysis.intervals import bounds
from pylod.analysis.stepwise.predictors import Coefficients
from pylod.analysis.transitions import ChainErrors, labelled_moves, support_of_choice
from pylod.data.sequences import Sequences
from pylod.mixture.chain.choices import Choice
from pylod.mixture.chain.prediction import chain_of
from pylod.mixture.fit import Fit

_MOST_WAVES = 50


@dataclass(frozen=True, eq=False, repr=False)
class ChainResults:
    """The part of a `Summary` that is about a hidden Markov model's chain.

    A probability has an `estimate`, its `stderr`, and a 95% interval from `low` to `high`. With
    covariates it is a mean over the sample. A `time` is that at which a move arrives.

    Attributes
    ----------
    first : data frame
        The probability of each `class` at the first step.
    transitions : data frame
        The probability of each allowed move, by `from` and `to`, and by step also by `time`.
    first_odds, move_odds : data frames or None
        The effects of the covariates, in the columns of `ClassPredictors.table`. Those on the
        moves are by `from` and `to`, and `against` says which move the odds are against.
    shares : data frame
        The share of each class (columns) at each time (rows) that the model implies. For long
        series it has the share of all the steps, and where one move takes that.
    flows : data frame
        By `time`, `from` and `to`: the `share` of the sample that makes the move.
    warnings : list of str
    """

    first: pd.DataFrame
    transitions: pd.DataFrame
    first_odds: pd.DataFrame | None
    move_odds: pd.DataFrame | None
    shares: pd.DataFrame
    flows: pd.DataFrame
    warnings: list[str]

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}\n{table}" for name, table in self.tables().items())

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this chain has, in long form, by the names that files give them."""
        shares = self.shares.stack().rename("share").reset_index()  # type: ignore[call-overload]
        tables = {
            "first_state": self.first,
            "transitions": self.transitions,
            "first_odds": self.first_odds,
            "move_odds": self.move_odds,
            "shares_by_time": shares,
            "flows": self.flows,
        }
        return {name: table for name, table in tables.items() if table is not None}


def chain_results(fit: Fit, cases: Sequences, errors: Any, df: float) -> ChainResults:
    """The chain's estimates, with intervals from `ChainErrors` on `df` degrees of freedom."""
    linkage = chain_of(fit)[0]
    prior, labels = linkage.prior, list(fit.class_labels)
    first = pd.DataFrame({"class": labels})
    first = _with_intervals(first, prior.first(fit.parameters[linkage.rows])[0], errors.shares, df)
    estimates = labelled_moves(fit, fit.parameters)
    moves = estimates.index.repeat(len(labels)).to_frame(index=False)
    moves["to"] = labels * len(estimates)
    moves = _with_intervals(moves, estimates, errors.transitions, df)
    moves = moves[np.tile(prior.allowed.ravel(), prior.n_tables)].reset_index(drop=True)
    first_odds, move_odds, reasons = _odds(fit, cases, errors)
    return ChainResults(first, moves, first_odds, move_odds, *_flows(fit, cases), reasons)


def _with_intervals(keys: pd.DataFrame, estimates: Any, errors: Any, df: float) -> pd.DataFrame:
    estimates, errors = np.ravel(estimates), np.ravel(errors)
    low, high = bounds(estimates, errors, df, True)
    return keys.assign(estimate=estimates, stderr=errors, low=low, high=high)


def _odds(
    fit: Fit, cases: Sequences, errors: ChainErrors
) -> tuple[pd.DataFrame | None, pd.DataFrame | None, list[str]]:
    """The odds ratios of the first state and of the moves, and why any lack an interval."""
    (linkage, timeline), labels = chain_of(fit), fit.class_labels
    block = fit.structure.in_user_units(fit.parameters)[linkage.rows]
    given = [x for x in (errors.coefficients, errors.transition_coefficients) if x is not None]
    of_outcomes = (row for table in given for row in table.to_numpy())  # in the choices' order
    first, moves, reasons = None, [], []
    for choice in linkage.prior.choices:
        if not choice.terms.size or (n_outcomes := choice.allowed.sum() - 1) == 0:
            continue
        stderrs = np.concatenate([next(of_outcomes) for _ in range(n_outcomes)])
        found = _coefficients(fit, cases, choice, block, stderrs)
        table = found.table()
        reasons += found.support.reasons
        if choice.origin is None:
            first = table
            continue
        table = table.rename(columns={"class": "to"}).assign(against=labels[choice.reference])
        table.insert(0, "from", labels[choice.origin])
        if choice.step is not None:
            table.insert(0, "time", timeline.times()[choice.step])
        moves.append(table)
    of_moves = None
    if moves:
        of_moves = pd.concat(moves, ignore_index=True)
        of_moves.attrs = {"first_levels": moves[0].attrs["first_levels"]}
    notes = fit.schema.notes.about(timeline.covariates)
    first, of_moves = (x if x is None else notes.attach(x) for x in (first, of_moves))
    return first, of_moves, [*dict.fromkeys(reasons)]


def _coefficients(
    fit: Fit, cases: Sequences, choice: Choice, block: Floats, errors: Floats
) -> Coefficients:
    """One choice's coefficients. A move that nobody makes gets NaN, whatever its logits."""
    assert choice.terms.covariates is not None
    states = np.flatnonzero(choice.allowed).tolist()
    reference = states.index(choice.reference)
    own = block[choice.rows]
    is_made = own[0] >= 1e-7
    values = np.where(is_made & is_made[choice.reference], own[1:], np.nan)[:, states].T
    return Coefficients(
        choice.terms.covariates,
        [fit.class_labels[y] for y in states],
        reference,
        np.delete(values, reference, axis=0),
        np.diag(errors**2),
        support_of_choice(fit, cases, choice),
    )


def _flows(fit: Fit, cases: Sequences) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The shares at each time, and the flows between them, as if nobody had dropped out."""
    (linkage, timeline), labels = chain_of(fit), list(fit.class_labels)
    block = fit.parameters[linkage.rows]
    if cases.counts_steps:
        times = pd.Index(["any step", "the next"])
        shares, tables = [block[0]], linkage.prior.moves(block)[:, :, 0].mean(axis=0)[None]
    else:
        times = timeline.times(min(timeline.n_steps, int(cases.lengths.max()), _MOST_WAVES))
        shares, tables = [linkage.prior.first(block)[0]], _mean_moves(fit, cases, len(times))
    flows = np.empty_like(tables)
    for step, table in enumerate(tables):
        flows[step] = shares[-1][:, None] * table
        shares.append(flows[step].sum(axis=0))
    keys = pd.MultiIndex.from_product([times[1:], labels, labels], names=["time", "from", "to"])
    return (
        pd.DataFrame(shares, times.rename("time"), pd.Index(labels, name="class")),
        keys.to_frame(index=False).assign(share=flows.ravel()),
    )


def _mean_moves(fit: Fit, cases: Sequences, n_steps: int) -> Floats:
    """The mean transitions, [move][from][to], over the sequences that reach each move."""
    linkage = chain_of(fit)[0]
    prior, block = linkage.prior, fit.parameters[linkage.rows]
    sums = np.zeros((n_steps - 1, prior.n_states, prior.n_states))
    for part in cases.in_blocks(prior.n_states):
        positions, z = part.positions, prior.move_terms.of(part.values)
        origins = (fit.mixture.class_priors(part) + 1e-100) * part.steps.weights[:, None]
        for choice in prior.choices[1:]:
            at = np.flatnonzero(choice.is_made_at(positions) & (positions < n_steps))
            moves = origins[at - 1, choice.origin, None] * choice.probabilities(block, z[at])
            np.add.at(sums[:, choice.origin], positions[at] - 1, moves)
    return np.asarray(sums / sums.sum(axis=2, keepdims=True))
