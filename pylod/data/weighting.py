"""What kind of weights some rows have. Errors, criteria and tests depend on it, and fits do not."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from pylod._support.checks import check_choice, check_count, check_non_negative
from pylod._support.messages import Advice, Message
from pylod._support.saved_values import entry
from pylod.data.design import Frequencies, SurveyDesign, Weights, parts_of_design
from pylod.data.questions import AmbiguousDataError, Question
from pylod.data.respondents import Respondents

# A stream has the last of these kinds that any of its batches had.
Kind = Literal["none", "frequencies", "counts", "large weights", "fractions", "design"]
DESIGN_PARTS = "strata", "clusters"

_LARGE_WEIGHT = 5  # If most weights are above this, each row stands for many people.
_SAMPLING_OR_COUNTS = Message(
    "Taken as counts, sampling weights would make errors and tests too sure. If they are such, ",
    Advice("survey_design", "pass sample_weight=SurveyDesign(weights)"),
    "; if they are counts, ",
    Advice("frequencies", "pass sample_weight=Frequencies(weights)"),
)
_PASS_THEM_AGAIN = (
    "Pass the same sample_weight as to the fit or, if each of these rows is one independent case, "
    "sample_weight=Frequencies(np.ones(len(X)))"
)
_PASS_THE_DESIGN = (
    "Pass the same SurveyDesign as to the fit, or design[rows] for a part of the sample. For a "
    "sample that was drawn without them, give every row the same stratum and a cluster of its own"
)
_HOW_FITTED = {"design": "under a SurveyDesign", "counts": "to counts", "frequencies": "to counts"}


class WeightTally(NamedTuple):
    """Sums over the rows that count, so that the tallies of partitions can be added."""

    n_rows: int
    total: float
    n_not_one: int = 0
    n_fractions: int = 0
    n_large: int = 0

    @classmethod
    def of(cls, table: Any, weights: Weights) -> Self:
        if weights is None:
            return cls(len(table), len(table))
        values = np.asarray(weights)
        is_fraction = np.abs(values - np.maximum(np.rint(values), 1)) > 1e-6 + 1e-12 * values
        kinds = values != 1, is_fraction, values > _LARGE_WEIGHT
        return cls(len(values), float(values.sum()), *(int(kind.sum()) for kind in kinds))

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(sum, zip(*parts, strict=True)))

    @property
    def is_mostly_large(self) -> bool:
        return self.n_large > self.n_rows / 2


class Weighting(NamedTuple):
    """The kind of weights that `n_rows` rows came with, and their total.

    "frequencies" and "design" were declared. Plain weights are "counts" unless they look like
    sampling weights: "fractions", or "large weights" of rows that are no table of counts.
    `design_parts` says which of "strata" and "clusters" a design had. For a chain the rows are
    sequences, and `units_per_row` is their mean length if the size of the sample counts steps.
    """

    kind: Kind
    n_rows: int
    total: float
    design_parts: tuple[str, ...] = ()
    units_per_row: float = 1

    @classmethod
    def of(cls, sample_weight: Any, tally: WeightTally, is_table: bool) -> Self:
        is_tracked = isinstance(sample_weight, Respondents)
        kind: Kind = "counts"
        if isinstance(sample_weight, SurveyDesign) or (is_tracked and sample_weight.has_design):
            kind = "design"
        elif isinstance(sample_weight, Frequencies) or (is_tracked and sample_weight.are_counts):
            kind = "frequencies"
        elif not tally.n_not_one:
            kind = "none"
        elif tally.n_fractions:
            kind = "fractions"
        elif tally.is_mostly_large and not is_table:
            kind = "large weights"
        return cls(kind, int(tally.n_rows), float(tally.total), parts_of_design(sample_weight))

    def after(self, earlier: "Weighting | None") -> "Weighting":
        """The weighting of a stream in which this batch follows the `earlier` ones."""
        if earlier is None or (earlier == self and self.kind != "none"):
            return self  # This is the first batch, or another pass over the same table.
        kind = max(earlier.kind, self.kind, key=get_args(Kind).index)
        parts = tuple(p for p in DESIGN_PARTS if p in earlier.design_parts + self.design_parts)
        return Weighting(kind, earlier.n_rows + self.n_rows, earlier.total + self.total, parts)

    def saved(self) -> dict[str, Any]:
        """The form that a model's file holds."""
        state: dict[str, Any] = {"kind": self.kind, "n_rows": self.n_rows, "total": self.total}
        if self.units_per_row != 1:
            state["units_per_row"] = self.units_per_row
        if self.design_parts:
            state["design_parts"] = list(self.design_parts)
        return state

    def questions(self, fitted: "Weighting | None" = None) -> Iterator[Question]:
        """The questions that arise if the total weight is taken for the size of the sample.

        `fitted` describes the training rows of the model, if there is one and it is known.
        """
        if fitted and self._forgets(fitted):
            how = _HOW_FITTED.get(fitted.kind, "with weights")
            given = "no sample_weight" if self.kind == "none" else "plain weights"
            finding = f"the model was fitted {how}, but this call has {given}"
            raise AmbiguousDataError([Question("forgotten weights", finding, _PASS_THEM_AGAIN)])
        lacking = [p for p in fitted.design_parts if p not in self.design_parts] if fitted else []
        if lacking and self.kind == "design":
            finding = (
                f"the model was fitted under a design with {' and '.join(lacking)}, but this "
                "call's design has none"
            )
            raise AmbiguousDataError([Question("forgotten weights", finding, _PASS_THE_DESIGN)])
        if fitted == self._replace(kind="frequencies"):
            return  # The fit was told that these very weights are counts.
        if self.kind == "fractions":
            yield Question("weights", "the weights are not whole numbers", _SAMPLING_OR_COUNTS)
        elif self.kind == "large weights":
            finding = (
                f"the weights make {self.total:,.0f} cases of {self.n_rows:,} rows, which do not "
                "look like a table of counts"
            )
            yield Question("weights", finding, _SAMPLING_OR_COUNTS)

    def _forgets(self, fitted: "Weighting") -> bool:
        """Whether this call lacks the weights or the design that the model was fitted with."""
        if fitted.kind == "design":
            return self.kind not in ("design", "frequencies")
        if self.kind != "none" or fitted.kind == "none":
            return False
        if fitted.kind in ("counts", "frequencies"):
            # Other rows, or those of the table written out one by one, need no counts.
            return self.n_rows == fitted.n_rows and self.total != fitted.total
        return True


def restored_weighting(state: dict[str, Any]) -> Weighting | None:
    """The weighting in a model's saved state, as `Weighting.saved` wrote it, if it has one."""
    if (saved := state.get("weighting")) is None:
        return None
    kind: Any = check_choice("the kind of weights", entry(saved, "kind"), get_args(Kind))
    total = check_non_negative("the total weight", entry(saved, "total"))
    parts = [check_choice("a design part", p, DESIGN_PARTS) for p in saved.get("design_parts", ())]
    units = check_non_negative("units_per_row", saved.get("units_per_row", 1))
    return Weighting(
        kind, check_count("n_rows", entry(saved, "n_rows")), total, tuple(parts), units
    )
