"""The tables of `compare_models` in formatted cells."""

from collections.abc import Iterator, Mapping

import pandas as pd

from pylod.analysis.statistics import deciding_criterion, is_sparse
from pylod.display.cells import Table, numbers, p_values, sentences
from pylod.report.results import noun_of
from pylod.report.summary_text import (
    CRITERIA,
    ON_LOD,
    ON_MUTUAL_INFORMATION,
    STATISTICS,
    lod_range,
    starts_at_best,
)

_FIT = {
    "n_parameters": "parameters",
    "total_log_likelihood": "log-likelihood",
    **{key: name for key, name in CRITERIA.items() if key != "caic"},
    "cv_mean_log_likelihood": "held-out mean log-likelihood",
    "relative_entropy": "entropy",
    "smallest_class": "smallest share",
    "lrt_p_value": "bootstrap p",
    "vuong_p_value": "VLMR p",
}
_DETAILS = {
    "caic": "CAIC",
    "design_effect": "design effect",
    "g2": "G²",
    "chi2": "χ²",
    "df": "df",
    "g2_p_value": "p of G²",
    "mutual_information": "MI",
    "lod": "LOD",
    "lod_stderr": "SE of LOD",
    "lod_range": "range of LOD",
}
_ON_DETAILS = {
    "g2": "G² compares the observed patterns of answers with those that the model expects.",
    "mutual_information": ON_MUTUAL_INFORMATION,
    "lod": ON_LOD,
    "lod_range": "Its range is over the starts that fit equally well.",
}
_OVER_TIME = "transitions", "measurement"
_ON_WARNINGS = {
    "duplicate classes": "Duplicate classes are so alike that merging them would improve AIC.",
    "unused classes": "An unused class is nearly empty, or is nobody's most probable class.",
    "not identified": "A model is not identified if other estimates would fit just as well.",
    "separation": "Separation means that a covariate all but rules out a class.",
}
_ON_MARKS = {
    "*": "* marks the lowest value.",
    "≤": "≤ marks the smallest p-value that the bootstrap's replicates can give.",
}
_STABILITY = {"starts_at_best": "starts that reached it", "warnings": "warnings"}
# The numbers behind those cells that show more than one, with their headings in a workbook.
_BEHIND = {
    "lod_range": {"lod_min": "lowest LOD", "lod_max": "highest LOD"},
    "starts_at_best": {"n_starts_at_best": "starts that reached it", "n_starts": "all starts"},
    "lrt_p_value": {
        "lrt_statistic": "likelihood ratio",
        "lrt_p_value": "bootstrap p",
        "lrt_at_floor": "smallest p that the bootstrap can give",
    },
    "vuong_p_value": {"vuong_statistic": "VLMR statistic", "vuong_p_value": "VLMR p"},
}


def deciding_name(comparison: pd.DataFrame) -> str:
    """What a reader calls the criterion by which a model is chosen."""
    return CRITERIA[deciding_criterion(comparison)]


def fit_table(comparison: pd.DataFrame) -> Table:
    """The table of fit that a paper shows. `comparison` may be the one row of a summary."""
    cells = _cells(comparison)
    notes = ["Entropy is 1 if classification is certain."]
    if len(comparison) > 1 and any(cells["bic"]):
        notes.append("Lower criteria are better.")
    if variances := comparison.attrs.get("variances"):
        notes.append(f"Every model has {variances} variances.")
    if "counted" in cells:
        notes.append(f"The criteria count {cells['counted'][0]}.")
    if "design_bic" in cells:
        notes.append("Only the design-based BIC allows for the survey design.")
    if "vuong_p_value" in cells:
        notes.append("VLMR is the Vuong-Lo-Mendell-Rubin test.")
    if "lrt_p_value" in cells or "vuong_p_value" in cells:
        notes.append("Each likelihood-ratio test is of a model against the one above it.")
    caption = "Fit statistics of the model" + ("s compared" if len(comparison) > 1 else "")
    return _table("fit", caption, sentences(*notes), _FIT, cells, comparison)


def other_tables(comparison: pd.DataFrame) -> Iterator[Table]:
    cells = _cells(comparison)
    note = sentences(*(text for key, text in _ON_DETAILS.items() if any(cells.get(key, ()))))
    caption = "Further statistics of the models compared"
    yield _table("fit_details", caption, note, _DETAILS, cells, comparison)
    flags, worded = "".join(cells.get("warnings", ())), noun_of(comparison).worded
    note = sentences(
        "A fit that several random starts reach is more likely to be the best possible.",
        *(text for topic, text in _ON_WARNINGS.items() if worded(topic) in flags),
    )
    caption = "Replication of the best fit over random starts"
    yield _table("stability", caption, note, _STABILITY, cells, comparison)


def comparison_text(comparison: pd.DataFrame) -> str:
    return "\n\n".join(map(str, [fit_table(comparison), *other_tables(comparison)]))


def _table(
    name: str,
    caption: str,
    note: str,
    headings: Mapping[str, str],
    cells: Mapping[str, list[str]],
    comparison: pd.DataFrame,
) -> Table:
    """A table of those columns that have something to show."""
    noun, is_plain = noun_of(comparison), comparison["model"].isin(["SL", "HMM"]).all()
    labels = {"states": noun.many} if is_plain else {"model": "model", "states": "states"}
    labels |= {key: key for key in _OVER_TIME if {*cells.get(key, ())} - {"constant"}}
    shown = labels | {key: text for key, text in headings.items() if any(cells.get(key, ()))}
    columns = [(heading, cells[key]) for key, heading in shown.items()]
    in_sheet: dict[str, str] = {}
    for key, heading in shown.items():
        in_sheet |= _BEHIND.get(key, {key: heading})
    exact, note = comparison.filter(list(in_sheet)), noun.worded(note)
    marks = {cell[:1] for _, own in columns for cell in own}
    key = sentences(*(text for mark, text in _ON_MARKS.items() if mark in marks))
    has_remarks = "warnings" in shown
    return Table(name, caption, columns, len(labels), exact, has_remarks, note, in_sheet, key)


def _cells(comparison: pd.DataFrame) -> dict[str, list[str]]:
    rows, cells = comparison.to_dict("records"), {}
    for key, values in comparison.items():
        if values.dtype.kind not in "fiu":
            cells[str(key)] = list(map(str, values))
        elif str(key).endswith("p_value"):
            cells[str(key)] = p_values(values)
        else:
            _, spec = STATISTICS.get(str(key), ("", ".3f" if key == "smallest_class" else ".4f"))
            cells[str(key)] = numbers(values, spec)
    # Under a design the other criteria favour large models, so their lowest is not marked.
    marked = ["design_bic"] if "design_bic" in cells else [key for key in CRITERIA if key in cells]
    for i, row in enumerate(rows):
        for key in marked:
            if len(rows) > 1 and row[key] == comparison[key].min():
                cells[key][i] = f"* {cells[key][i]}"
        if row.get("lrt_at_floor"):
            cells["lrt_p_value"][i] = f"≤{row['lrt_p_value']:.4f}"
        if is_sparse(comparison.attrs | row):
            cells["chi2"][i] = ""
        if "lod" in row and not row["lod_stderr"] > 0:
            cells["lod_stderr"][i] = ""
    cells["starts_at_best"] = list(map(starts_at_best, rows))
    if "lod" in comparison:
        cells["lod_range"] = list(map(lod_range, rows))
    return cells
