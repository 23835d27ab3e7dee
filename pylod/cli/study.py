"""From a survey to a model's settings and rows, and from the fit to who is in its classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

import pylod
from pylod._support.checks import warn
from pylod.analysis.groups import takes_groups
from pylod.files.codebook import COVARIATE, GROUP, OUTCOME, PREDICTOR
from pylod.files.record import Survey, carried
from pylod.labels.base import LabelModel, fit_of, recipe_of
from pylod.report.comparison_text import groups_text


@dataclass(frozen=True)
class Section:
    """It is printed as `text`, is `record` in JSON, and is written to NAME.csv."""

    name: str
    text: str
    record: Any
    table: pd.DataFrame


class Analysis:
    """`dependent` holds entries such as "a+b"."""

    def __init__(self, survey: Survey, dependent: list[str]) -> None:
        self.survey, covariates = survey, carried(survey, COVARIATE)
        self.X = survey.X.copy(deep=False)  # which keeps its codebook
        for name in covariates.columns:
            self.X[name] = covariates[name]
        self.weights = survey.sample_weight
        self._settings = {
            "covariates": list(covariates),
            "dependent": [_members(entry, list(survey.X.columns)) for entry in dependent],
        }

    def prepared(self, model: LabelModel) -> LabelModel:
        given = {name: value for name, value in self._settings.items() if value}
        for name in given.keys() - model.get_params().keys():
            raise ValueError(f"--{name} needs --model sl")
        model.set_params(items=self.survey.items, **given)
        if carried(self.survey, GROUP).shape[1] and not takes_groups(recipe_of(model)):
            raise ValueError("--group needs --model sl, and cannot go with --covariates")
        return model

    def sections(self, model: LabelModel) -> Iterator[Section]:
        """What the survey's other columns add to the summary of a fitted model."""
        predictors, outcomes, group = (carried(self.survey, r) for r in (PREDICTOR, OUTCOME, GROUP))
        if fit_of(model).structure.n_classes == 1:
            if predictors.shape[1] or outcomes.shape[1] or group.shape[1]:
                warn("predictors, outcomes and groups are left out: the model has one class")
            return
        steps: list[tuple[str, Callable[..., Any], pd.DataFrame]] = [
            ("predictors", pylod.class_predictors, predictors),
            ("outcomes", pylod.class_outcomes, outcomes),
        ]
        for name, function, columns in steps:
            if columns.shape[1]:
                result = function(model, self.X, columns, self.weights)
                record = {"method": result.method, "table": result.table, "tests": result.tests}
                yield Section(name, str(result), record, result.table)
        if group.shape[1]:
            table = pylod.compare_groups(model, self.X, group.iloc[:, 0], self.weights)
            table = table.rename_axis("groups").reset_index()
            yield Section("groups", groups_text(table, str(group.columns[0])), table, table)


def _members(entry: str, items: list[str]) -> list[str]:
    """The items that a "+" joins. One of them may have a "+" in its name."""
    members, waiting = [], []
    for piece in entry.split("+"):
        waiting.append(piece)
        if (name := "+".join(waiting).strip()) in items:
            members.append(name)
            waiting = []
    if waiting or len(members) < 2:
        raise ValueError(f"--dependent takes two items or more, as in A+B, and got {entry!r}")
    return members
