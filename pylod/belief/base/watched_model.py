"""What RBMs and sigmoid belief nets share: epochs that the user can watch, and streams."""

import copy
import math
import numbers
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pylod._support.checks import check_count, check_flag, is_auto
from pylod._support.saved_values import check_parameter
from pylod._support.types import Floats
from pylod.belief.base.net_model import NetModel
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Units
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.options import safe_updates
from pylod.belief.learning.stopping import trained
from pylod.belief.learning.training import Trainer, TrainingOptions
from pylod.belief.learning.watching import Watch
from pylod.data.levels import Levels
from pylod.data.questions import ask
from pylod.data.schema import Schema
from pylod.data.weighting import Weighting
from pylod.mixture.stream_order import effective_rows, follow, level_moments

Callback: TypeAlias = Callable[[Any], object]
_KINDS_OF_COUNTS = "none", "frequencies", "counts"  # Other weights overstate the sample's size.


class WatchedModel(NetModel):
    """A net whose epochs can be scored on held-out rows, shown to a callback and ended early.

    A fit calls `_watch` on its rows, and then `_train`.
    """

    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int

    _fitted: ClassVar[tuple[str, ...]] = ("_history",)
    # This summarises the latest rows, so that `partial_fit` can notice a sorted stream.
    _history: Floats | None = None

    @abstractmethod
    def _take(self, levels: Levels, net: Net, trainer: Trainer, n_iter: int) -> Self:
        """Hold this net as the result of the fit."""

    def _watch(
        self,
        levels: Levels,
        rows: VisibleCases,
        X_val: Any = None,
        callback: Callback | None = None,
    ) -> tuple[VisibleCases, Watch | None]:
        """The rows that are left to train on, and the watch, if there is anything to watch."""
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the model, got {callback!r}")
        if is_auto(self.max_iter) and safe_updates(rows, rows.states.shape[1]) < math.inf:
            rows = rows.in_units_of_a_row()  # Large weights would make the start fit the noise.
        held_out, patience = None, None
        if X_val is not None:
            held_out = self._rows_with(levels, Units(levels.counts), X_val, None, None)
        if check_flag("early_stopping", self.early_stopping):
            patience = check_count("n_iter_no_change", self.n_iter_no_change)
            if held_out is None:
                rows, held_out = self._split(rows)
        if held_out is None and callback is None:
            return rows, None

        def report(net: Net, trainer: Trainer, scores: list[float]) -> object:
            so_far = copy.copy(self)._take(levels, net, trainer, trainer.n_epochs)
            return callback and callback(so_far._with_scores(scores))

        return rows, Watch(held_out, patience, callback and report, self.n_threads)

    def _train(
        self,
        net: Net,
        rows: VisibleCases,
        settings: TrainingOptions,
        generator: np.random.Generator,
        watch: Watch | None,
    ) -> tuple[Net, Trainer, int]:
        """The net to keep, its trainer, and the number of epochs that were run."""
        last = trained(net, rows, settings, generator, watch)
        return *(watch.best if watch and watch.best else last), last[1].n_epochs

    def _begin_history(self, levels: Levels, rows: VisibleCases) -> None:
        """Record the rows of a `fit` as the batch before any that `partial_fit` brings."""
        are_counts = rows.weighting is None or rows.weighting.kind in _KINDS_OF_COUNTS
        n_rows = effective_rows(rows.per_epoch, None if are_counts else rows.weights)
        self._history = follow(None, _moments(levels, rows), n_rows, list)[0]

    def _followed(
        self, levels: Levels, rows: VisibleCases, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Weighting | None]:
        """The stream's history and weighting after this batch. Stops if the rows seem sorted."""

        def titles() -> list[Hashable]:
            columns = zip(Schema.coded(levels).titles, levels.counts, strict=True)
            return [title for title, count in columns for _ in range(count)]

        n_rows = effective_rows(rows.weights.sum(), sample_weight)
        history, questions = follow(self._history, _moments(levels, rows), n_rows, titles)
        ask(questions, self.as_given)
        earlier = self._weighting if self.__sklearn_is_fitted__() else None
        return history, rows.weighting.after(earlier) if rows.weighting else earlier

    def _split(self, rows: VisibleCases) -> tuple[VisibleCases, VisibleCases]:
        share = self.validation_fraction
        if not isinstance(share, numbers.Real) or not 0 < share < 1:
            raise ValueError(f"validation_fraction must be between 0 and 1, got {share!r}")
        rest, held_out = rows.split(float(share), np.random.default_rng(0))
        if not len(rest.states) or not len(held_out.states):
            raise ValueError(
                f"there are too few rows to hold out a validation_fraction of {share}: pass X_val"
            )
        return rest, held_out

    def _with_scores(self, scores: Any) -> Self:
        for name in "validation_scores_", "best_validation_score_":
            self.__dict__.pop(name, None)
        if len(scores):
            self.validation_scores_ = np.array(scores)
            self.best_validation_score_ = float(max(scores))
        return self

    def _state(self) -> dict[str, Any]:
        own = {"validation_scores": vars(self).get("validation_scores_"), "history": self._history}
        return super()._state() | {name: value for name, value in own.items() if value is not None}

    def _restore(self, state: dict[str, Any]) -> None:
        scores = check_parameter("validation_scores", state.get("validation_scores", []), (None,))
        super()._restore(state)
        self._history = None
        if "history" in state:
            shape = None, None, int(self._levels.counts.sum())
            self._history = check_parameter("history", state["history"], shape)
        self._with_scores(scores)


def _moments(levels: Levels, rows: VisibleCases) -> Floats:
    return level_moments(Units(levels.counts).level_shares(*rows.means()), levels.counts)
