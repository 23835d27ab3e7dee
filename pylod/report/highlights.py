"""The classes at a glance: their sizes, and the answers that most set each apart."""

import numpy as np
import pandas as pd

from pylod._support.labels import one_line
from pylod.analysis.intervals import are_probabilities
from pylod.data.notes import Notes
from pylod.display.cells import Table, decimals_for, number
from pylod.report.results import Results

_MOST_TRAITS = 3
_LEAST_GAP = 0.1  # in standard deviations; for an answer, five points


def overview_table(result: Results) -> Table:
    shares, n_cases = result.classes["share"].to_numpy(), result.statistics[f"n_{result.rows}"]
    noun = result.noun
    columns = {
        noun.one: list(map(noun.title, result.classes.index)),
        "share": [number(share, ".1%") for share in shares],
        result.rows: [number(share * n_cases, ",.0f") for share in shares],
        "what most sets it apart": _traits(result),
    }
    exact = pd.DataFrame(columns | {"share": shares, result.rows: shares * n_cases})
    caption = f"The {noun.many} and their most distinctive features"
    note = noun.worded(
        f"The number of {result.rows} is an estimate, the share times the total, and so may differ "
        "from the number assigned to the class. A value in parentheses is that of the whole sample."
    )
    return Table("overview", caption, [*columns.items()], 1, exact, has_remarks=True, note=note)


def _traits(result: Results) -> list[str]:
    """Answers that a class gives more often than the sample does, and means that lie either way."""
    profiles = result.profiles
    notes, is_answer = Notes.on(profiles), are_probabilities(profiles)
    values, items = profiles.to_numpy(), profiles.index.codes[0]  # type: ignore[attr-defined]
    overall = values @ result.classes["share"].to_numpy()
    gaps = 2 * (values - overall[:, None]) * is_answer[:, None]
    reals = result.marks[~result.marks["is_share"]]
    is_mean = ~is_answer & (profiles.index.get_level_values("level") != "variance")
    spreads = reals["spread"].where(reals["spread"] > 0)
    distances = abs(reals["estimate"] - reals["centre"]) / spreads
    gaps[is_mean] = distances.fillna(0).to_numpy().reshape(-1, values.shape[1])
    titles = [one_line(notes.title(item)) for item, _ in profiles.index]

    def trait(row: int, y: int) -> str:
        gap = abs(values[row, y] - overall[row])
        spec = ".0%" if is_answer[row] else f",.{decimals_for(gap / 5)}f"
        own, of_all = number(values[row, y], spec), number(overall[row], spec)
        return f"{titles[row]} — {profiles.index[row][1]}: {own} (all: {of_all})"

    texts = []
    for y, own in enumerate(gaps.T):
        ranking = (-own).argsort(kind="stable")
        ranking = ranking[own[ranking] >= _LEAST_GAP]
        best_of_items = ranking[np.sort(np.unique(items[ranking], return_index=True)[1])]
        texts.append("\n".join(trait(row, y) for row in best_of_items[:_MOST_TRAITS]))
    return texts
