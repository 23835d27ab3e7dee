"""The part of a write-up that is about a hidden Markov model's chain."""

from functools import partial

import pandas as pd

from pylod._support.nouns import STATES
from pylod.analysis.chain_results import ChainResults
from pylod.data.notes import Notes
from pylod.display.class_plots import draw_odds_by_row, draw_odds_ratios, odds_size
from pylod.display.flow_plots import draw_flows, flow_size
from pylod.report.chain_text import (
    by_move,
    by_step_table,
    first_odds_table,
    first_table,
    move_odds_table,
    shares_table,
    time_title,
    transitions_table,
)
from pylod.report.document import INTERVALS, MAX_LINES, WriteUp, numbered

_TIMES_IN_FIGURE, _MOST_MOVES, _MOST_FIGURES = 10, 36, 6


def add_chain(out: WriteUp, chain: ChainResults, tests: pd.DataFrame | None) -> None:
    out.page.heading("Moves between the states")
    out.page.paragraph(
        "Each sequence is in one latent state at each step. The shares and flows are those that "
        "the model implies, so they allow for errors in the answers and for steps that are missing."
    )
    if chain.shares.shape[1] <= MAX_LINES:
        _add_flows(out, chain)
    out.table(transitions_table(chain, with_intervals=True))
    out.table(first_table(chain))
    out.table(shares_table(chain))
    if tests is not None and tests["statistic"].notna().any():
        out.table(by_step_table(tests))
    _add_odds(out, chain)


def _add_flows(out: WriteUp, chain: ChainResults) -> None:
    shares = chain.shares.head(_TIMES_IN_FIGURE).rename(index=time_title)
    n_times, n_states = shares.shape
    flows = chain.flows["share"].to_numpy().reshape(-1, n_states, n_states)[: n_times - 1]
    caption = "The share of each state, and the flows between them. Paler ribbons stay in a state."
    if n_times < len(chain.shares):
        caption += " Later times are in the tables only."
    out.figure(
        "flows", caption, flow_size(n_times), partial(draw_flows, shares=shares, flows=flows)
    )


def _add_odds(out: WriteUp, chain: ChainResults) -> None:
    if chain.first_odds is None and chain.move_odds is None:
        return
    out.page.heading("Who starts where, and who moves")
    if (first := chain.first_odds) is not None:
        if first["low"].notna().any():
            draw = partial(draw_odds_ratios, table=first, noun=STATES)
            caption = f"Odds ratios of the state at the first step. {INTERVALS}"
            out.figure("covariates", caption, odds_size(first), draw)
        out.table(first_odds_table(first))
    if chain.move_odds is not None:
        _add_odds_of_moves(out, by_move(chain.move_odds))
        out.table(move_odds_table(chain.move_odds))


def _add_odds_of_moves(out: WriteUp, moves: pd.DataFrame) -> None:
    """A figure for each term, with a row for each move."""
    terms = moves[moves.groupby("class", sort=False).cumcount() > 0].groupby("term", sort=False)
    shown = [own for _, own in terms if own["low"].notna().any() and len(own) <= _MOST_MOVES]
    for number, rows in enumerate(shown[:_MOST_FIGURES], 1):
        term = Notes.on(moves).term_title(rows["term"].iloc[0])
        caption = f"Odds ratios of each move for “{term}”. {INTERVALS}"
        draw = partial(draw_odds_by_row, rows=rows)
        out.figure(numbered("moves", number), caption, (6.5, 1 + 0.24 * len(rows)), draw)
