"""What every model made of units shares: rows, a true likelihood, a latent layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from pylod._support.blocks import blocks
from pylod._support.checks import as_generator, check_count
from pylod._support.saved_values import entry
from pylod._support.seeds import kernel_seed
from pylod._support.types import Codes, Floats, Seed
from pylod.belief import inputs
from pylod.belief.distributions.gaps import Completions, bits_in_gaps, every_completion
from pylod.belief.distributions.units import Cells, States, Units
from pylod.belief.inference.annealing import Verdict
from pylod.belief.inference.score_warnings import say_estimated
from pylod.belief.learning.cases import VisibleCases
from pylod.data.columns import Table
from pylod.data.levels import Declared, Levels
from pylod.data.questions import AsGiven
from pylod.data.reader import Reader
from pylod.data.weighting import Weighting, restored_weighting
from pylod.estimator import DiscreteEstimator, check_fitted
from pylod.metrics.encoder import Encoder

MAX_SAMPLED_CELLS = 2**28
MAX_COMPLETION_BITS = 16


class UnitsModel(TransformerMixin, DiscreteEstimator, ABC):
    """The base class of the models that are made of 0/1 units.

    A subclass ends its fit with `_finish`, and its `_restore` with a call to the one here.
    """

    categories: Declared
    as_given: AsGiven
    n_threads: int | None
    random_state: Seed

    _fitted: ClassVar[tuple[str, ...]] = (
        "_visible",
        "_cache",
        "_gibbs_stream",
        "_is_grey",
        "_weighting",
    )
    _takes_gaps: ClassVar[bool] = False
    _is_grey = False  # The fit of an RBM or of a deep belief net may set this.
    _weighting: Weighting | None = None  # of the training rows, if it is known
    _visible: Units
    _cache: dict[str, Any]  # This keeps results that are computed on demand, such as log Z.
    _gibbs_stream: list[int]  # a seed and a count of calls

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_gaps
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def score_samples(self, X: Any) -> Floats:
        """The log-likelihood log p(x) of each row, in nats."""
        return self._log_likelihood(self._states(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean of log p(x) over the rows, in nats: a true log-likelihood.

        It is exact wherever the sums are in reach. A larger model gives an estimate, and says so
        in a warning.
        """
        rows = self._rows(X, sample_weight, y)
        return float((rows.shares * self._log_likelihood(rows.states)).sum())

    def predict_proba(self, X: Any) -> Floats:
        """The exact posterior over the latent layer's joint states, if they are few enough."""
        encoder = self._encoder()
        return np.concatenate([encoder.posterior(codes) for codes in self._in_blocks(X)])

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The most probable joint state of the latent layer; its first unit is the highest bit."""
        encoder = self._encoder()
        return np.concatenate([encoder.posterior(codes).argmax(1) for codes in self._in_blocks(X)])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Names for the columns of `transform`."""
        self._check_input_features(input_features)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{unit}" for unit in range(self._n_latent_units)], dtype=object)

    @property
    def prior_(self) -> Floats:
        """The prior p(y) over the latent layer's joint states, if they are few enough."""
        return self._encoder().prior()

    @property
    @abstractmethod
    def _n_latent_units(self) -> int: ...

    @abstractmethod
    def _log_likelihood(self, states: Cells) -> Floats: ...

    @abstractmethod
    def _encoder(self, posterior: str = "generative") -> Encoder: ...

    @property
    def _takes_sparse(self) -> bool:
        """Whether a fit with the present settings takes sparse rows."""
        return True

    def _reader(self, X: Any) -> Reader:
        if self._is_grey and issparse(X):
            raise TypeError("visible='grey' does not take sparse rows: pass X.toarray()")
        return Reader(
            type(self).__name__,
            self.categories,
            as_given=self.as_given,
            takes_sparse=True,
            own_questions=inputs.about_grey_values,
        )

    def _learn_rows(
        self, X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[Levels, VisibleCases]:
        if issparse(X) and not self._takes_sparse:
            raise TypeError(
                "with these settings, a fit does not take sparse rows: pass X.toarray()"
            )
        with inputs.advice_for_nets():
            levels, cases = inputs.learn_cases(self._reader(X), X, sample_weight, y, self._is_grey)
        if self._is_grey:
            inputs.check_training_range(cases.values, levels)
        cells = inputs.visible_cells(cases, levels, Units(levels.counts), self._takes_gaps)
        self._weighting = cases.weighting
        return levels, VisibleCases(cells, cases.weights, cases.weighting)

    def _rows(self, X: Any, sample_weight: ArrayLike | None, y: Any = None) -> VisibleCases:
        check_fitted(self)
        return self._rows_with(self._levels, self._visible, X, sample_weight, y)

    def _rows_with(
        self, levels: Levels, units: Units, X: Any, sample_weight: ArrayLike | None, y: Any
    ) -> VisibleCases:
        schema = inputs.schema_of(levels, self._is_grey)
        with inputs.advice_for_nets():
            cases = inputs.read_cases(self._reader(X), schema, X, sample_weight, y)
        cells = inputs.visible_cells(cases, levels, units, self._takes_gaps)
        return VisibleCases(cells, cases.weights, cases.weighting)

    def _states(self, X: Any, takes_gaps: bool = False) -> Cells:
        """The visible layer for each row of X, in order."""
        check_fitted(self)
        schema = inputs.schema_of(self._levels, self._is_grey)
        with inputs.advice_for_nets():
            cases = inputs.every_row(self._reader(X), schema, X)
        return inputs.visible_cells(
            cases, self._levels, self._visible, takes_gaps or self._takes_gaps
        )

    def _in_blocks(self, X: Any) -> Iterator[Codes]:
        """The codes of X, in blocks small enough to hold their cells and their posteriors."""
        check_fitted(self)
        cells: Any
        if is_sparse := issparse(X):
            cells = self._states(X)
        else:
            cells = inputs.encode_rows(self._levels, X, type(self).__name__, self._takes_gaps)
        for rows in blocks(len(cells), max(2**self._n_latent_units, cells.shape[1])):
            yield self._visible.codes(cells[rows]) if is_sparse else cells[rows]

    def _decode(self, states: States) -> Table:
        return self._levels.decode(self._visible.codes(states))

    def _encode_with_gaps(self, X: Any) -> NDArray[Any]:
        if self._is_grey:
            return self._states(X, takes_gaps=True)
        return inputs.encode_rows(self._levels, X, type(self).__name__, takes_gaps=True)

    def _cells_of(self, rows: NDArray[Any]) -> Cells:
        """The visible layer for the rows that `_encode_with_gaps` gave."""
        return rows if self._is_grey else self._visible.cells(rows)

    def _gap_probabilities(self, rows: NDArray[Any]) -> list[Floats]:
        means = [each.visible_means() for each in self._completions(rows)]
        return self._visible.by_level(np.concatenate(means))

    def _draw_gaps(self, rows: NDArray[Any], rng: np.random.Generator) -> Codes:
        drawn = [each.draw(rng) for each in self._completions(rows)]
        return self._visible.codes(np.concatenate(drawn))

    def _completions(self, codes: Codes) -> Iterator[Completions]:
        """Every way to fill in each row's gaps, with the likelihood of each way."""
        cells = self._cells_of(codes)
        if bits_in_gaps(self._visible, cells).max() > MAX_COMPLETION_BITS:
            raise ValueError(
                f"a {type(self).__name__} tries every way to fill in a row, and the limit is "
                f"{2**MAX_COMPLETION_BITS:,} ways: for more gaps, use an RBM or a label model"
            )
        for row in cells:
            ways = every_completion(self._visible, row)
            yield Completions(ways[None], self._log_likelihood(ways)[None])

    def _gibbs_seed(self, random_state: Seed) -> int:
        if random_state is None:
            self._gibbs_stream = [self._gibbs_stream[0], self._gibbs_stream[1] + 1]
            random_state = np.random.default_rng(self._gibbs_stream)
        return kernel_seed(as_generator(random_state))

    def _annealed_log_z(self, anneal: Callable[[np.random.Generator], Verdict]) -> float:
        """log Z for `score` where no sum is in reach. It is estimated once, with a fixed seed."""
        if "annealed" not in self._cache:
            self._cache["annealed"] = verdict = anneal(np.random.default_rng(0))
            if not np.isnan((log_z := verdict.estimate).value):
                say_estimated(
                    f"this {type(self).__name__} is too large to enumerate, so its scores rest on "
                    f"an annealed log Z of {log_z.value:.2f} ({log_z.low:.2f} to {log_z.high:.2f})"
                )
        log_z, doubt = self._cache["annealed"]
        if np.isnan(log_z.value):
            raise ValueError(f"this {type(self).__name__} has no score, because {doubt}")
        return float(log_z.value)

    def _finish(
        self,
        levels: Levels,
        n_iter: int,
        converged: bool | None = None,
        generator: np.random.Generator | None = None,
    ) -> Self:
        """Call this whenever the parameters have changed. `generator` begins a Gibbs stream."""
        self._visible, self._cache, self.n_iter_ = Units(levels.counts), {}, n_iter
        if converged is not None:
            self.converged_ = converged
        elif hasattr(self, "converged_"):
            del self.converged_
        if generator is not None:
            self._gibbs_stream = [kernel_seed(generator), 0]
        self._set_levels(levels)
        return self

    def _state(self) -> dict[str, Any]:
        check_fitted(self)
        return {
            "levels": self._levels,
            "n_iter": self.n_iter_,
            "converged": getattr(self, "converged_", None),
            "gibbs_stream": list(getattr(self, "_gibbs_stream", (0, 0))),
        } | ({"weighting": self._weighting.saved()} if self._weighting else {})

    def _restore(self, state: dict[str, Any]) -> None:
        self._weighting = restored_weighting(state)
        stream = entry(state, "gibbs_stream", list)
        if len(stream) != 2:
            raise ValueError("the model's saved gibbs_stream must be a seed and a count")
        self._gibbs_stream = [check_count("gibbs_stream", number, 0, 2**63) for number in stream]
        self._finish(
            entry(state, "levels", Levels),
            check_count("n_iter", entry(state, "n_iter"), 0),
            entry(state, "converged", bool | None),
        )


def read_only(array: Floats) -> Floats:
    """A read-only view, so that a user cannot change a model behind its cached log Z."""
    view = array.view()
    view.flags.writeable = False
    return view
