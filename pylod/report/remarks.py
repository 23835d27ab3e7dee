"""The warnings and notes of a summary. Each is a sentence, and none is said twice."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.special import chdtri

from pylod._support.labels import counted, listed, one_line
from pylod._support.messages import Message, sentence
from pylod.analysis.diagnostics import find_problems
from pylod.analysis.saturated import why_not_saturated
from pylod.analysis.statistics import (
    LOD_UNDEFINED,
    has_table_of_answers,
    is_sparse,
    why_no_g2_test,
    why_no_lod,
)
from pylod.analysis.stepwise.predictors import has_own_predictors, own_support
from pylod.analysis.tables import labelled_profiles
from pylod.data.cases import Cases
from pylod.data.notes import Notes
from pylod.files.arguments import ToPaste
from pylod.mixture.fit import Fit
from pylod.report.results import Results

Kind = TypeVar("Kind", bound=Results)

_ALARMING_RESIDUAL = 15.0  # of χ²: one pair in 10,000 by chance, on one degree of freedom
_FALSE_ALARMS = 0.01  # of true models. With over 100 pairs, the bar rises to keep to that.


def with_notes(
    result: Kind, said: Iterable[str], word: Callable[[str], str] = lambda text: text
) -> Kind:
    """Adds what the summary does not say yet. `word` puts a text into a front end's terms."""
    texts = (word(text if text.endswith(".") else sentence(text)) for text in said)
    notes = dict.fromkeys([*result.notes, *texts])
    return replace(result, notes=[text for text in notes if text not in result.warnings])


def with_labels(result: Kind, *parts: Any) -> Kind:
    """The result for a reader: below each remark are the labels of the columns that it names.

    A remark keeps the names, since commands and codebooks need those, while tables show labels.
    """
    labels = labels_of(result, *parts)

    def explained(text: str) -> str:
        # A term of a regression is quoted with its level, as in 'region: North'.
        places = {
            name: place
            for name in labels
            if (place := max(text.find(repr(name)), text.find(f"{repr(name)[:-1]}: "))) >= 0
        }
        lines = [f"{name}: {labels[name]}" for name in sorted(places, key=places.__getitem__)]
        return "\n".join(map(one_line, [text, *lines]))

    warnings, notes = ([*map(explained, texts)] for texts in (result.warnings, result.notes))
    return replace(result, warnings=warnings, notes=notes)


def labels_of(result: Results, *parts: Any) -> dict[str, str]:
    """The labels of the model's columns, and of those in the further `parts` of a report."""
    tables = [result.profiles, *(getattr(part, "table", part) for part in parts)]
    pairs = (pair for table in tables for pair in Notes.on(table).labels.items())
    return {name: label for name, label in pairs if label and label != name}


def notes_of(parts: Iterable[Any]) -> Iterator[str]:
    """What was said while the comparison, predictors, outcomes or groups were computed.

    A report on a model that has no LOD does not speak of it.
    """
    for part in parts:
        is_table = isinstance(part, pd.DataFrame)
        said = part.attrs.get("notes", ()) if is_table else getattr(part, "notes", ())
        yield from (text for text in said if getattr(text, "topic", "") != LOD_UNDEFINED)


def fit_warnings(fit: Fit, cases: Cases, statistics: dict[str, Any]) -> Iterator[str]:
    yield from find_problems(fit, cases)
    if statistics["n_starts"] > 1 and statistics["n_starts_at_best"] == 1:
        yield "Only one start reached the best fit, so more starts may find a better one."
    if has_own_predictors(fit):
        yield from map(sentence, own_support(fit, cases).reasons)


def fit_notes(fit: Fit, cases: Cases, statistics: dict[str, Any]) -> Iterator[str]:
    n_cases, n_complete = statistics["n_cases"], statistics["n_complete"]
    if fit.recipe.lod_weight and not cases.is_complete.all():
        yield f"lod_weight acted on the complete rows only: {n_complete:,.10g} of {n_cases:,.10g}."
    if has_table_of_answers(fit.schema):
        if reason := why_no_lod(fit.schema, cases):
            yield reason
        elif n_complete < n_cases:
            yield "LOD uses the complete rows only."
        if reason := why_not_saturated(cases, fit.schema.levels.counts):
            yield f"G² and χ² are left out: {reason}."
        elif statistics["df"] > 0 and (reason := why_no_g2_test(fit.structure, cases)):
            yield f"G² has no p-value: {reason}."
    if is_sparse(statistics) and not math.isnan(statistics["chi2"]):
        yield "χ² is not shown: there are fewer complete cases than possible patterns of answers."
    if not fit.collapse and (n_collapsed := len(fit.collapses())):
        starts = counted(n_collapsed, "start")
        yield f"In {starts} a {fit.recipe.noun.one} collapsed, so that fit was set aside."
    if cases.design:
        yield (
            "Standard errors and any residuals allow for the survey design, which has "
            f"{cases.design.degrees_of_freedom:,} degrees of freedom. Of the information "
            "criteria, only the design-based BIC allows for it."
        )


def boundary_warnings(fit: Fit, boundary: NDArray[np.bool_]) -> list[str]:
    n_moves, found = int(boundary[fit.structure.linkage.rows].sum()), []
    if n_answers := int(boundary.sum()) - n_moves:
        is_held = labelled_profiles(fit, boundary.astype(np.float64)).any(axis=1)
        items = list(dict.fromkeys(item for item, _ in is_held.index[is_held]))
        found.append(
            f"Some answers have an estimated probability of 0 in a class ({n_answers:,} in all, "
            f"in {listed(items)}). Such an estimate is on the boundary: it has no standard error, "
            "and the other standard errors treat it as known."
        )
    if n_moves:
        found.append(
            f"Some moves or first states have an estimated probability of 0 ({n_moves:,} in all). "
            "They have no standard error, and the other standard errors treat them as known."
        )
    return list(map(fit.recipe.noun.worded, found))


def residual_warnings(fit: Fit, residuals: pd.DataFrame) -> list[str]:
    bar = max(_ALARMING_RESIDUAL, chdtri(1, _FALSE_ALARMS / max(len(residuals), 1)))
    alarming = residuals[residuals["residual"] > bar]
    if not (pairs := list(zip(alarming["item_1"], alarming["item_2"], strict=True))):
        return []
    finding = (
        f"The classes do not explain the association of {pairs[0][0]!r} and {pairs[0][1]!r}: their "
        f"residual is {alarming['residual'].iloc[0]:,.1f}. Fit more classes"
    )
    if setting := _dependent_for(fit, pairs):
        return [Message(f"{finding}, or let them go together with ", setting, ".")]
    return [f"{finding}."]


def _dependent_for(fit: Fit, pairs: list[tuple[Hashable, Hashable]]) -> ToPaste | None:
    """The setting that joins the first pair and keeps the model's groups, if there is one.

    Correlations cost few parameters, so a continuous pair brings the other continuous pairs along.
    """
    kind_of = dict(zip(fit.schema.titles, fit.structure.kinds, strict=True))
    kinds = {kind_of[item] for item in pairs[0]}
    if fit.recipe.name != "SL" or kinds not in ({"categorical"}, {"continuous"}):
        return None
    continuous = {item for item, kind in kind_of.items() if kind == "continuous"}
    added = [x for x in pairs if {*x} <= continuous] if kinds == {"continuous"} else pairs[:1]
    merged = DisjointSet(kind_of)
    for first, *others in [*(fit.structure.dependent or []), *added]:
        for other in others:
            merged.merge(first, other)
    groups = [own for own in merged.subsets() if len(own) > 1]
    if groups == [continuous]:
        return ToPaste("dependent", "'all'", "all", "--dependent")
    ordered = [tuple(item for item in kind_of if item in own) for own in groups]
    words = tuple("+".join(map(str, own)) for own in ordered)
    return ToPaste("dependent", repr(ordered), words, "--dependent")
