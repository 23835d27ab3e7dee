"""The estimator behind SL, IL, CI and ICI."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from pylod._kernels.runtime import thread_count
from pylod._kernels.shapes import Shape
from pylod._support.checks import as_generator, check_count, check_non_negative, warn
from pylod._support.types import Floats, Seed
from pylod._support.warnings import IdentifiabilityWarning
from pylod.data.cases import Cases, distinct_rows
from pylod.data.columns import Table, is_partitioned
from pylod.data.estimator import DiscreteEstimator
from pylod.data.levels import Declared, Levels
from pylod.data.partitions import Partitions
from pylod.metrics.encoder import Encoder
from pylod.mixture.distribution import (
    Mixture,
    check_latent_size,
    checked_shape,
    marginals,
    parameter_table,
    product,
)
from pylod.mixture.lod_training import LodTrainer
from pylod.mixture.starts import (
    Starts,
    check_starts,
    check_tables,
    initial_parameters,
    largest_first,
)
from pylod.mixture.training import Plan, RemoteCounts, summed_counts, train

_MAX_RESULT_VALUES = 2**31


class LabelModel(TransformerMixin, DensityMixin, DiscreteEstimator):
    """The four models differ in two switches, and in how their latents are counted."""

    _product_prior: ClassVar[bool] = False
    _product_posterior: ClassVar[bool] = False

    _fitted = ("_mixture", "_logits", "_starts", "_start")
    _mixture: Mixture
    _logits: Floats | None
    _starts: Starts | None  # None for a model made from parameters
    _start: int

    def __init__(
        self,
        n_states: int | Sequence[int] = 2,
        *,
        n_init: int = 20,
        max_iter: int = 5000,
        tol: float = 1e-8,
        accelerate: bool = True,
        init: str | tuple[ArrayLike, Sequence[ArrayLike]] = "random",
        smoothing: float = 0.0,
        lod_weight: float = 0.0,
        categories: Declared = "auto",
        handle_unknown: str = "error",
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_states = n_states
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.init = init
        self.smoothing = smoothing
        self.lod_weight = lod_weight
        self.categories = categories
        self.handle_unknown = handle_unknown
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit from every start and keep the best. Weights count as frequencies; `y` is ignored."""
        self._forget()
        self._check_settings()
        if is_partitioned(X):
            return self._fit_partitions(Partitions(X, sample_weight))
        levels, cases = self._learn_cases(X, sample_weight)
        return self._fit_encoded(levels, cases, cases.total)

    @classmethod
    def from_parameters(cls, prior: ArrayLike, emissions: Sequence[ArrayLike]) -> Self:
        """A model that is ready to use, with the levels 0 … K_i - 1 and its states as given.

        `prior` has one axis per latent. `emissions` has one (joint states, K_i) table per variable.
        """
        table, n_levels = parameter_table(prior, emissions)
        model = cls._with_latents(np.shape(prior))
        shape = checked_shape(n_levels, model._latent_shape())
        independent = product(marginals(table[0], model._latent_shape()))
        if cls._product_prior and not np.allclose(table[0], independent, rtol=0, atol=1e-6):
            raise ValueError(f"the prior of an {cls.__name__} must be the product of its marginals")
        model._starts = None
        model._adopt(Mixture(Levels.numbered(n_levels), shape, table), None)
        return model

    def with_start(self, start: int) -> Self:
        """A copy that holds the result of row `start` of `starts_`, in place of the best."""
        check_is_fitted(self)
        if self._starts is None:
            raise ValueError("a model made from parameters has no starts")
        start = check_count("start", start, 0, len(self._starts) - 1)
        other = copy.copy(self)
        other._adopt_start(self._levels, self._mixture.shape, start)
        return other

    @property
    def prior_(self) -> Floats:
        """p(y), shape (joint states,). The first latent varies slowest."""
        return self._generative().prior()

    @property
    def emissions_(self) -> list[Floats]:
        """p(x_i|y): one (joint states, levels) array per variable."""
        return self._generative().emissions()

    @property
    def starts_(self) -> pd.DataFrame:
        """One row per start: mean `log_likelihood` and `objective`, `n_iter`, `converged`.

        With `lod_weight`, also `lod` and the `posterior_gap` that CI and ICI are penalised for.
        """
        check_is_fitted(self)
        names = ["log_likelihood", "objective", "n_iter", "converged"]
        names += [n for n in ("lod", "posterior_gap") if getattr(self._starts, n, None) is not None]
        table = pd.DataFrame({name: getattr(self._starts, name, []) for name in names})
        return table.rename_axis("start")

    def score_samples(self, X: Any) -> Floats:
        """log p(x) of each row, in nats; -inf, with a warning, if the model rules the row out."""
        if is_partitioned(X):
            return Partitions(X).map_rows(self._without_starts().score_samples, (), np.float64)
        codes, case_of_row = distinct_rows(self._encode(X))
        return _note_ruled_out(self._generative().log_likelihood(codes)[case_of_row])

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood per row, in nats."""
        return self._mean_and_count(X, sample_weight)[0]

    def aic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's criterion: -2 (total log-likelihood) + 2 (parameters). Lower is better."""
        mean, count = self._mean_and_count(X, sample_weight)
        return -2 * mean * count + 2 * self.n_parameters_

    def bic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Schwarz's criterion: -2 (total log-likelihood) + log(total weight) (parameters)."""
        mean, count = self._mean_and_count(X, sample_weight)
        if sample_weight is not None and count < 1.5:
            warn(f"BIC takes these rows for a sample of {count:g}: weights count as frequencies")
        return -2 * mean * count + math.log(count) * self.n_parameters_

    def predict_proba(self, X: Any) -> Floats:
        """p(y|x) over the joint latent states. A row that is ruled out gets the prior."""
        return self._from_posterior(X, lambda posterior: posterior)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The most probable joint latent state of each row."""
        return self._from_posterior(X, lambda posterior: posterior.argmax(axis=1))

    def fit_predict(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """`fit`, then `predict`."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def transform(self, X: Any) -> Floats:
        """The marginal posteriors p(y_j|x), side by side: one column per state of each latent."""
        sizes = self._generative().latent_shape
        return self._from_posterior(X, lambda table: np.hstack(marginals(table, sizes)))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`, such as "latent0_state1"."""
        self._check_input_features(input_features)
        sizes = enumerate(self.latent_shape_)
        return np.array([f"latent{j}_state{k}" for j, n in sizes for k in range(n)], dtype=object)

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple[Table, NDArray[np.int64]]:
        """Draw `n` rows in the labels of the training data, and their joint latent states."""
        mixture = self._generative()
        check_count("n", n, 1, _MAX_RESULT_VALUES // (len(mixture.levels) + 4))
        codes, states = mixture.sample(n, as_generator(random_state))
        return mixture.levels.decode(codes), states

    def _latent_shape(self) -> tuple[int, ...]:
        return (check_count("n_states", self.n_states),)

    @classmethod
    def _with_latents(cls, latent_shape: tuple[int, ...]) -> Self:
        if len(latent_shape) != 1:
            raise ValueError(f"the prior of an {cls.__name__} has one axis, got {latent_shape}")
        return cls(latent_shape[0])

    def _check_settings(self) -> None:
        check_latent_size(self._latent_shape())
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter, 0, 2**61)
        for name in "tol", "smoothing", "lod_weight":
            check_non_negative(name, getattr(self, name))
        if not isinstance(self.accelerate, bool | np.bool_):
            raise ValueError(f"accelerate must be True or False, got {self.accelerate!r}")
        thread_count(self.n_threads)

    def _fit_partitions(self, partitions: Partitions) -> Self:
        levels, total = partitions.learn_levels(self.categories)
        shape = checked_shape(levels.counts, self._latent_shape())
        cases = partitions.persist_cases(levels, self.handle_unknown)
        counts = summed_counts(cases, total, shape, self._product_posterior, self.n_threads)
        return self._fit_encoded(levels, counts, total)

    def _fit_encoded(
        self, levels: Levels, data: Cases | RemoteCounts, total: float, *, quiet: bool = False
    ) -> Self:
        smoothing = float(self.smoothing)  # a NumPy scalar would compute in its own narrow type
        if smoothing > 1e50 * total:
            raise ValueError(f"smoothing={self.smoothing!r} swamps a total weight of {total:g}")
        plan = Plan(
            shape=checked_shape(levels.counts, self._latent_shape()),
            product_prior=self._product_prior,
            product_posterior=self._product_posterior,
            accelerate=bool(self.accelerate),
            pseudo_count=smoothing / total,
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            n_threads=self.n_threads,
            verbose=bool(self.verbose),
        )
        for_lod = (
            LodTrainer(plan, levels, data, self.lod_weight, quiet) if self.lod_weight else None
        )
        rng = as_generator(self.random_state)
        n_init = int(self.n_init)
        parameters = initial_parameters(self.init, n_init, plan.shape, plan.product_prior, rng)
        starts = self._train(plan, levels, data, parameters, rng)
        self._starts = for_lod.train(starts.parameters) if for_lod else starts
        self._adopt_start(levels, plan.shape, self._starts.best)
        if not quiet:  # for batches of fits on threads, where warning filters are not safe
            self._warn_about_fit()
        return self

    def _train(
        self,
        plan: Plan,
        levels: Levels,
        data: Cases | RemoteCounts,
        parameters: Floats,
        rng: np.random.Generator,
    ) -> Starts:
        return train(plan, data, parameters)

    def _has_stopping_rule(self) -> bool:
        return self.tol > 0

    def _warn_about_fit(self) -> None:
        if self._has_stopping_rule() and not self.converged_:
            warn(
                f"the best start did not converge in max_iter={self.max_iter} steps: "
                "raise max_iter or tol",
                ConvergenceWarning,
            )
        if self.n_parameters_ >= self._levels.n_states:
            warn(
                f"{self.n_parameters_:,} parameters exceed the {self._levels.n_states - 1:,} "
                "degrees of freedom of the data: many different parameters fit equally well",
                IdentifiabilityWarning,
            )

    def _adopt_start(self, levels: Levels, shape: Shape, start: int) -> None:
        starts = self._starts
        assert starts is not None
        table, logits = largest_first(
            starts.parameters[start],
            None if starts.logits is None else starts.logits[start],
            tuple(shape.latent_sizes.tolist()),
        )
        self._start = start
        self.log_likelihood_ = float(starts.log_likelihood[start])
        self.n_iter_ = int(starts.n_iter[start])
        self.converged_ = bool(starts.converged[start])
        self.objective_trace_ = starts.traces[start]
        self._adopt(Mixture(levels, shape, table), logits)

    def _adopt(self, mixture: Mixture, logits: Floats | None) -> None:
        mixture.parameters.flags.writeable = False
        self._mixture, self._logits = mixture, logits
        self.latent_shape_ = sizes = mixture.latent_shape
        n_states = math.prod(sizes)
        free_prior = sum(sizes) - len(sizes) if self._product_prior else n_states - 1
        self.n_parameters_ = free_prior + n_states * int((mixture.levels.counts - 1).sum())
        self._set_levels(mixture.levels)

    def _generative(self) -> Mixture:
        """The fitted distribution, under the settings that may change after a fit."""
        check_is_fitted(self)
        mixture = copy.copy(self._mixture)
        mixture.handle_unknown, mixture.n_threads = self.handle_unknown, self.n_threads
        return mixture

    def _without_starts(self) -> Self:
        """A light copy, to send to workers."""
        check_is_fitted(self)
        light = copy.copy(self)
        light._starts = None
        return light

    def _encoder(self, posterior: str = "generative") -> Encoder:
        if posterior != "generative":
            raise ValueError(f"{type(self).__name__} has no recognition posterior: CI and ICI do")
        return self._generative()

    def _state(self) -> dict[str, Any]:
        mixture = self._generative()
        state = {"levels": mixture.levels, "latent_shape": list(mixture.latent_shape)}
        if self._starts is None:
            return state | {"parameters": mixture.parameters}
        return state | {"starts": vars(self._starts), "start": self._start}

    def _restore(self, state: dict[str, Any]) -> None:
        levels, sizes = state["levels"], [check_count("a size", n) for n in state["latent_shape"]]
        shape = checked_shape(levels.counts, sizes)
        if "parameters" in state:
            self._starts = None
            table = check_tables(state["parameters"][None], shape)[0]
            self._adopt(Mixture(levels, shape, table), None)
        else:
            self._starts = check_starts(Starts(**state["starts"]), shape)
            start = check_count("start", state["start"], 0, len(self._starts) - 1)
            self._adopt_start(levels, shape, start)

    def _mean_and_count(self, X: Any, sample_weight: ArrayLike | None) -> tuple[float, float]:
        if is_partitioned(X):
            return Partitions(X, sample_weight).mean(self._without_starts()._mean_and_count)
        cases = self._cases(X, sample_weight)
        log_likelihood = _note_ruled_out(self._generative().log_likelihood(cases.codes))
        return cases.mean(log_likelihood), cases.total

    def _from_posterior(
        self,
        X: Any,
        reduce: Callable[[Floats], Any],
    ) -> Any:
        example = reduce(self.prior_[None])
        if is_partitioned(X):
            per_part = partial(self._without_starts()._from_posterior, reduce=reduce)
            return Partitions(X).map_rows(per_part, example.shape[1:], example.dtype)
        codes, case_of_row = distinct_rows(self._encode(X))
        check_result_size(len(case_of_row), example.size)
        scores, results = [], []
        for log_likelihood, posterior in self._generative().infer_in_blocks(codes):
            scores.append(log_likelihood)
            results.append(reduce(posterior))
        _note_ruled_out(np.concatenate(scores))
        return np.concatenate(results).take(case_of_row, axis=0)


def check_result_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > _MAX_RESULT_VALUES:
        raise ValueError(
            f"a result of {n_rows:,} rows by {n_columns:,} columns passes the limit of "
            f"{_MAX_RESULT_VALUES:,} values: pass the rows in parts"
        )


def _note_ruled_out(log_likelihood: Floats) -> Floats:
    if log_likelihood.min() == -np.inf:
        warn(
            "the model rules out some rows: their log-likelihood is -inf and their posterior is "
            "the prior. Fit with smoothing > 0 to allow answers that a state never gave"
        )
    return log_likelihood
