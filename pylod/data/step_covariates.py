"""Fills in a chain's covariates where steps lack them, and checks that each can have an effect."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod.data.clock import Placement
from pylod.data.covariates import Covariates, TermMoments
from pylod.data.questions import Question
from pylod.data.respondents import Positions
from pylod.data.sequences import Counts, Sequences
from pylod.data.timeline import Timeline

_FILL_IT_IN = (
    "Fill it in, with a row for each absent step. Taken as given, it keeps its last known value"
)


class Lack(NamedTuple):
    """How many steps need a covariate and lack it, and whether it varies within any sequence."""

    n_steps: int
    varies: bool


def nearest_known(is_known: NDArray[np.bool_], edges: Counts) -> Positions:
    """For each step, the last known one of its sequence, or else the next, or else itself."""
    steps, lengths = np.arange(len(is_known)), np.diff(edges)
    before = np.maximum.accumulate(np.where(is_known, steps, -1))
    after = np.minimum.accumulate(np.where(is_known, steps, len(steps))[::-1])[::-1]
    later = np.where(after < edges[1:].repeat(lengths), after, steps)
    return np.where(before >= edges[:-1].repeat(lengths), before, later)


def filled(
    table: pd.DataFrame, place: Placement, timeline: Timeline
) -> tuple[pd.DataFrame, dict[Hashable, Lack]]:
    """The items and the covariates, each of which is filled in from its own sequence."""
    if len(timeline.read_columns) < table.shape[1]:
        table = table[timeline.read_columns]
    if not timeline.covariates:
        return table, {}
    edges, lengths = place.edges, np.diff(place.edges)
    steps = np.arange(len(table)) if place.step_of_row is None else place.step_of_row
    row_of_step, is_answered = np.zeros(edges[-1], np.intp), np.zeros(edges[-1], bool)
    row_of_step[steps] = np.arange(len(table))
    is_answered[steps] = table[timeline.items].notna().any(axis=1)
    every = np.arange(edges[-1])
    is_first = every == edges[:-1].repeat(lengths)
    last = np.maximum.reduceat(np.where(is_answered, every, -1), edges[:-1])

    table, lacks = table.copy(deep=False), {}
    for name in timeline.covariates:
        values = np.full(edges[-1], -1)
        values[steps] = pd.factorize(table[name])[0]
        source = nearest_known(values >= 0, edges)
        is_needed = np.where(
            is_first, name in timeline.first_covariates, name in timeline.move_covariates
        )
        is_guess = is_needed & (source != every) & (every <= last.repeat(lengths))
        varies = ((np.diff(values[source]) != 0) & ~is_first[1:]).any()
        lacks[name] = Lack(int(is_guess.sum()), bool(varies))
        # A sequence of one step makes no move, so any value will do for it.
        is_idle = (lengths == 1).repeat(lengths) & ~is_needed & (values < 0)
        source[is_idle] = (values >= 0).argmax()
        table[name] = table[name].array.take(row_of_step[source[steps]])
    return table, lacks


def about_lacks(parts: list[dict[Hashable, Lack]]) -> list[Question]:
    """A covariate that never varies within a sequence is plainly the same where it is missing."""
    questions = []
    for name in parts[0]:
        n_steps = sum(part[name].n_steps for part in parts)
        if n_steps and any(part[name].varies for part in parts):
            finding = f"covariate {name!r} changes over time, and {n_steps:,} steps lack it"
            questions.append(Question("lacking covariate", finding, _FILL_IT_IN, name))
    return questions


def require_effects(
    covariates: Covariates, timeline: Timeline, gather: Callable[[Any], list[Any]]
) -> None:
    """Raises if a logit's terms are constant or collinear at the steps where it applies.

    `gather` calls a function on each part of the sequences.
    """
    uses = [(timeline.first_covariates, 0, 1, " at the first step")]
    if timeline.moves_by_step:
        steps = list(enumerate(timeline.times()))[1:]
        uses += [(timeline.move_covariates, t, t + 1, f" at time {time}") for t, time in steps]
    else:
        uses.append((timeline.move_covariates, 1, timeline.n_steps, " after the first step"))
    for names, first, end, where in uses:
        if names:
            parts = gather(partial(_moments, covariates.columns_of(names), first, end))
            if parts := [part for (part,) in parts if part is not None]:
                covariates.only(names).require_apart(parts, where)


def _moments(
    columns: list[int], first: int, end: int, cases: Sequences
) -> tuple[TermMoments | None]:
    steps = cases.steps.taken((cases.positions >= first) & (cases.positions < end))
    return (TermMoments.of(steps.values[:, columns], steps.weights) if len(steps) else None,)
