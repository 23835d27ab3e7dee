"""The tables of a hidden Markov model's chain, in formatted cells."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from pylod._support.nouns import STATES, Noun
from pylod.analysis.chain_results import ChainResults
from pylod.display.cells import (
    Table,
    filled,
    first_only,
    number,
    numbers,
    on_parentheses,
    p_values,
    sentences,
    span,
    with_error,
    with_interval,
)
from pylod.display.class_text import coefficient_table


def chain_tables(chain: ChainResults) -> Iterator[Table]:
    """The tables that a terminal and a notebook show."""
    yield first_table(chain)
    yield transitions_table(chain, with_intervals=False)
    if chain.first_odds is not None:
        yield first_odds_table(chain.first_odds)
    if chain.move_odds is not None:
        yield move_odds_table(chain.move_odds)


def first_table(chain: ChainResults) -> Table:
    first = chain.first
    columns = {
        "state": list(map(str, first["class"])),
        "probability": numbers(first["estimate"], ".3f"),
        "SE": numbers(first["stderr"], ".3f"),
        "95% interval": [span(a, b, ".3f") for a, b in zip(first.low, first.high, strict=True)],
    }
    caption, note = "State probabilities at the first step", _as_means(chain.first_odds)
    return Table("first_state", caption, filled(columns), 1, first, note=note)


def transitions_table(chain: ChainResults, *, with_intervals: bool) -> Table:
    """The table of transitions, with a row for each origin and a column for each target."""
    moves, labels = chain.transitions, chain.first["class"].tolist()
    keys = [name for name in ("time", "from") if name in moves]
    has_errors = bool(moves["stderr"].notna().any())

    def cell(row: Any) -> str:
        if math.isnan(row.stderr):
            return number(row.estimate, ".3f") + (" (fixed)" if has_errors else "")
        if with_intervals:
            return with_interval(row.estimate, row.low, row.high, ".3f")
        return with_error(row.estimate, row.stderr, ".3f")

    rows = [
        (origin, dict(zip(own["to"], map(cell, own.itertuples()), strict=True)))
        for origin, own in moves.groupby(keys, sort=False, observed=True)
    ]
    columns = [("from", [STATES.title(origin[-1]) for origin, _ in rows])]
    if "time" in keys:
        columns.insert(0, ("into time", first_only(time_title(origin[0]) for origin, _ in rows)))
    columns += [(f"to {STATES.title(y)}", [own.get(y, "-") for _, own in rows]) for y in labels]
    key = sentences(
        "Each row gives the probabilities of the state at the next step.",
        on_parentheses(with_intervals) if has_errors else "",
        "A dash is a forbidden move." if any(len(own) < len(labels) for _, own in rows) else "",
    )
    caption, note = "Transition probabilities", _as_means(chain.move_odds)
    return Table("transitions", caption, columns, len(keys), moves, note=note, key=key)


def shares_table(chain: ChainResults) -> Table:
    columns = [("time", list(map(time_title, chain.shares.index)))]
    columns += [(STATES.title(y), numbers(own, ".3f")) for y, own in chain.shares.items()]
    exact, note = chain.tables()["shares_by_time"], "The shares are those that the model implies."
    return Table("shares_by_time", "State shares over time", columns, 1, exact, note=note)


def first_odds_table(first: pd.DataFrame) -> Table:
    caption = "Multinomial logistic regression of the state at the first step"
    return replace(coefficient_table(first, noun=STATES), name="first_odds", caption=caption)


def move_odds_table(moves: pd.DataFrame) -> Table:
    table = coefficient_table(by_move(moves), noun=Noun("move", "moves"))
    return replace(
        table,
        name="move_odds",
        caption="Multinomial logistic regressions of the moves",
        numbers=table.numbers.drop(columns="class"),
        note=f"{table.note} A move uses the covariates of the step at which it arrives.",
    )


def by_move(moves: pd.DataFrame) -> pd.DataFrame:
    """`ChainResults.move_odds` as a table of coefficients, in which each move is one `class`."""
    names = [
        (f"{time_title(row['time'])}: " if "time" in row else "")
        + f"{STATES.title(row['from'])} → {STATES.title(row['to'])}"
        + (f", against {STATES.title(row['against'])}" if row["against"] != row["from"] else "")
        for row in moves.to_dict("records")
    ]
    table = moves.assign(**{"class": names})
    can_all_stay = (moves["against"] == moves["from"]).all()
    reference = "staying" if can_all_stay else "staying or the move that is named"
    table.attrs = {**moves.attrs, "reference": reference}
    return table


def by_step_table(tests: pd.DataFrame) -> Table:
    """The result of `by_step_tests`, less the tests that could not be made."""
    made = tests[tests["statistic"].notna()]
    columns = {
        "part": list(map(str, made.index)),
        "χ²": numbers(made["statistic"], ",.2f"),
        "df": numbers(made["df"], ",.0f"),
        "corrected χ²": numbers(made["corrected_statistic"], ",.2f"),
        "corrected df": numbers(made["corrected_df"], ",.1f"),
        "p-value": p_values(made["p_value"]),
        "BIC if constant": numbers(made["bic_constant"], ",.2f"),
        "BIC if by step": numbers(made["bic_by_step"], ",.2f"),
    }
    note = (
        "Each row tests that this part of the model is the same at every step. A small p-value "
        "says that it changes. A lower BIC by step says that the change is large enough to be "
        "worth the added parameters."
    )
    if any(columns["corrected df"]):
        note += (
            " The correction allows for a survey design and for the shape of continuous or count "
            "items."
        )
    caption = "Likelihood-ratio tests of invariance over time"
    headings = {
        "statistic": "χ²",
        "bic_constant": "BIC if constant",
        "bic_by_step": "BIC if by step",
    }
    exact = made.reset_index()
    return Table("by_step_tests", caption, filled(columns), 1, exact, note=note, headings=headings)


def time_title(time: Any) -> str:
    """A date without its midnight, and a whole number without its point."""
    return str(time).removesuffix(".0" if isinstance(time, float) else " 00:00:00")


def _as_means(odds: pd.DataFrame | None) -> str:
    return "" if odds is None else "The probabilities are means over the sample's covariates."
