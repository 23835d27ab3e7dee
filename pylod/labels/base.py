"""The estimator behind SL, IL, CI and ICI."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from pylod._support.checks import as_generator, check_count, check_distributions
from pylod._support.messages import Advice, Argument, Message
from pylod._support.types import Auto, Floats, Items, Labels, Seed
from pylod._support.warnings import IdentifiabilityWarning, warn
from pylod.data.cases import Cases
from pylod.data.columns import Table, is_partitioned
from pylod.data.levels import Declared, Levels, UnknownPolicy
from pylod.data.partitions import RemoteCases
from pylod.data.questions import AsGiven
from pylod.data.schema import COVARIATE, Schema
from pylod.estimator import DiscreteEstimator
from pylod.metrics.encoder import Encoder
from pylod.metrics.exact import drop_incomplete
from pylod.mixture.criteria import criteria
from pylod.mixture.doubts import doubts
from pylod.mixture.fit import Fit
from pylod.mixture.latents import side_by_side
from pylod.mixture.moments import Moments, moments_of
from pylod.mixture.prediction import MAX_RESULT_VALUES, mean_score, reduce_posteriors, score_rows
from pylod.mixture.recipe import Recipe
from pylod.mixture.relabelling import relabelled
from pylod.mixture.saved import fit_state, restored_fit
from pylod.mixture.streaming import begun, stepped
from pylod.mixture.structure import count_levels
from pylod.mixture.terms import TERM_OPTIONS

# A fit follows later changes of these settings, which change none of its numbers.
_LIVE_SETTINGS = "n_threads", "verbose", "handle_unknown", "as_given"
RAISE_STEPS = Advice("raise_steps", "raise max_iter or tol")

Variances: TypeAlias = Literal["auto", "free", "equal"]
Init: TypeAlias = Literal["random", "kmeans"] | tuple[ArrayLike, Sequence[ArrayLike]]
SmoothTowards: TypeAlias = Literal["auto", "uniform", "frequencies"]


class LabelModel(TransformerMixin, DensityMixin, DiscreteEstimator):
    """The base of SL, IL, CI and ICI, which differ in two switches and in how they count latents.

    Each makes a `Recipe` of its settings and holds a `Fit`; the work is done in `mixture`.
    """

    _product_prior: ClassVar[bool] = False
    _product_posterior: ClassVar[bool] = False

    _fitted = ("_fit",)
    _fit: Fit

    # These attributes become the fields of a `Recipe` that have their names.
    _settings: ClassVar[tuple[str, ...]] = (
        *("items", "n_init", "max_iter", "tol", "accelerate", "init", "smoothing"),
        *("smooth_towards", "lod_weight", "categories", "random_state"),
        *_LIVE_SETTINGS,
    )
    # A fit's structure holds these, so its saved state need not repeat them.
    _in_structure: ClassVar[tuple[str, ...]] = "items", "covariates", "dependent"
    _recipe_class: ClassVar[type[Recipe]] = Recipe

    def __init__(
        self,
        n_states: int | Sequence[int] = 2,
        *,
        items: Items = "categorical",
        variances: Variances = "auto",
        n_init: int | Auto = "auto",
        max_iter: int = 5000,
        tol: float = 1e-8,
        accelerate: bool = True,
        init: Init = "random",
        smoothing: float = 0.0,
        smooth_towards: SmoothTowards = "auto",
        lod_weight: float = 0.0,
        categories: Declared = "auto",
        handle_unknown: UnknownPolicy = "error",
        as_given: AsGiven = False,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_states = n_states
        self.items = items
        self.variances = variances
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.init = init
        self.smoothing = smoothing
        self.smooth_towards = smooth_towards
        self.lod_weight = lod_weight
        self.categories = categories
        self.handle_unknown = handle_unknown
        self.as_given = as_given
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = self.items == "categorical" or isinstance(self.items, Mapping)
        tags.input_tags.sparse = self._recipe(()).takes_sparse
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(vars(self).get("_fit"), Fit)

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit from every start, and keep the best.

        `sample_weight` takes an array, `Frequencies` or a `SurveyDesign`. `y` is there for
        pipelines, and is not used.
        """
        self._forget()
        recipe = recipe_of(self)
        schema, cases = recipe.read(X, sample_weight, y, takes_sparse=True, takes_dask=True)
        return fit_to_cases(self, recipe, schema, cases)

    @available_if(lambda self: self._recipe(()).can_stream)
    def partial_fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from one more batch of rows: by `fit` at first, and then by a step of online EM.

        The first batch fixes the levels, so declare in `categories` any that it may lack. The
        rows must come in random order: a batch whose answers differ abruptly from the earlier ones
        raises `AmbiguousDataError`. Afterwards `log_likelihood_` is that of the last batch.
        """
        if not self.__sklearn_is_fitted__():
            recipe = recipe_of(self)
            schema, cases = recipe.read(X, sample_weight, y, takes_sparse=True, takes_dask=True)
            # One batch cannot show that variances are equal, so "auto" stands for free ones.
            recipe = replace(recipe.forms(schema)[-1], is_first_batch=True)
            fit = fit_of(fit_to_cases(self, recipe, schema, cases))
            return self._adopt(begun(fit, cases, sample_weight))
        if is_partitioned(X):
            raise TypeError("partial_fit takes a batch in memory: pass Dask data to fit")
        fit, recipe = fit_of(self), recipe_of(self)
        if recipe.latent_shape != self.latent_shape_ or fit.recipe.covariates:
            raise ValueError(
                "the latents or covariates have changed since the last call: use fit to start anew"
            )
        fit = replace(fit, recipe=recipe)
        cases = fit.cases(X, sample_weight, y, takes_sparse=True)
        if not cases.total:
            raise ValueError("all the rows of X have no answer")
        return self._adopt(stepped(fit, cases, sample_weight))

    @classmethod
    def from_parameters(cls, prior: ArrayLike, emissions: Sequence[ArrayLike]) -> Self:
        """A model that is ready to use, with the levels 0 … K_i - 1 and its states as given.

        `prior` has one axis per latent. `emissions` has one (joint states, K_i) table per variable.
        """
        n_classes = len(check_distributions("prior", np.ravel(prior), 1))
        emissions = list(emissions)
        schema = Schema.coded(Levels.numbered(count_levels(emissions, n_classes)))
        model = cls._with_latents(np.shape(prior))
        recipe = recipe_of(model)
        structure = recipe.structure(schema)
        table = structure.table_of(prior, emissions)
        if not np.allclose(
            table[0], structure.linkage.prior.constrained(table[0]), rtol=0, atol=1e-6
        ):
            raise ValueError(f"the prior of an {cls.__name__} must be the product of its marginals")
        return model._adopt(Fit(recipe, structure, table))

    def with_start(self, start: int) -> Self:
        """A copy that holds the result of row `start` of `starts_`, in place of the best."""
        fit = fit_of(self)
        if not fit.n_starts:
            raise ValueError("a model made from parameters has no starts")
        other = fit.with_start(check_count("start", start, 0, fit.n_starts - 1))
        if fit.starts and fit.starts.flaws and other.collapse:  # Older files hold no such verdicts.
            raise ValueError(f"start {start} collapsed, and was set aside: {other.collapse}")
        return holding(self, other)

    def relabel(
        self,
        names: Sequence[str] | Labels | None = None,
        order: Sequence[int] | Labels | None = None,
    ) -> Self:
        """Name the classes, and renumber them, in place. A new fit forgets both.

        Class i becomes what was class `order[i]`, and is then called `names[i]`. Tables, plots and
        files show the names; `predict` still gives numbers, which index `class_names_`.
        """
        return self._adopt(relabelled(fit_of(self), names, order))

    @property
    def class_names_(self) -> NDArray[np.object_]:
        """The names given to `relabel`, or else "class 0", …, or for a chain "state 0", …."""
        fit = fit_of(self)
        return np.array(list(map(fit.recipe.noun.title, fit.class_labels)), object)

    @property
    def prior_(self) -> Floats:
        """p(y), shape (joint states,). The first latent varies slowest.

        With covariates z, it is the mean of p(y|z) over the training rows.
        """
        return fit_of(self).mixture.prior

    @property
    def emissions_(self) -> list[Floats]:
        """p(x_i|y): one (joint states, levels) array per item.

        A continuous item has columns for the mean and the variance, and a count one for the rate.
        Dependent columns are one item, whose levels are the cells of their table. If they are
        continuous, it has each one's mean and variance and then the covariances, which are easier
        to read from `means_` and `covariances_`.
        """
        return fit_of(self).mixture.emissions

    @property
    def means_(self) -> Floats:
        """The means of the continuous items, shape (joint states, items), in the order of X."""
        return self._moments().means

    @property
    def covariances_(self) -> Floats:
        """Each class's covariances of the continuous items, shape (joint states, items, items).

        It has zeros between items that are not in one group of `dependent`.
        """
        return self._moments().covariances

    def _moments(self) -> Moments:
        fit = fit_of(self)
        if "continuous" not in fit.structure.kinds:
            raise AttributeError("only a model with continuous items has means and covariances")
        return moments_of(fit.structure, fit.structure.in_user_units(fit.parameters))

    @property
    def starts_(self) -> pd.DataFrame:
        """One row per start: mean `log_likelihood` and `objective`, `n_iter`, `converged`.

        With `lod_weight`, also `lod` and the `posterior_gap` that CI and ICI are penalised for.
        With continuous items, also whether the start `collapsed`, and so was set aside.
        """
        fit = fit_of(self)
        names = ["log_likelihood", "objective", "n_iter", "converged"]
        names += [n for n in ("lod", "posterior_gap") if getattr(fit.starts, n, None) is not None]
        table = pd.DataFrame({name: getattr(fit.starts, name, []) for name in names})
        if not fit.schema.is_discrete:
            table["collapsed"] = table.index.isin(list(fit.collapses()))
        return table.rename_axis("start")

    @property
    def variances_(self) -> str | None:
        """Whether the fitted variances are "equal" or "free". None without continuous items."""
        return fit_of(self).variances

    @property
    def confirmed_(self) -> bool | None:
        """Whether `n_init="auto"` confirmed its best optimum.

        It is False if the search spent its budget first, and None if there was no search.
        """
        starts = fit_of(self).starts
        return starts.search.is_confirmed if starts and starts.search else None

    def score_samples(self, X: Any) -> Floats:
        """log p(x) of each row, in nats.

        A new row that is impossible in every class is scored as if each class had held one more
        case, spread evenly over the answers. A model from `from_parameters` gives it -inf.
        """
        return score_rows(fit_of(self), X)

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood per row, in nats."""
        fit = fit_of(self)
        return mean_score(fit, fit.cases(X, sample_weight, y, takes_sparse=True, takes_dask=True))

    def aic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's criterion: -2 (total log-likelihood) + 2 (parameters). Lower is better."""
        return self._criterion("aic", X, sample_weight)

    def bic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Schwarz's criterion: -2 (total log-likelihood) + log(total weight) (parameters)."""
        return self._criterion("bic", X, sample_weight)

    def _criterion(self, name: str, X: Any, sample_weight: ArrayLike | None) -> float:
        fit = fit_of(self).sound()  # An earlier release may have stored a collapsed fit.
        accepts = {"takes_sparse": True, "takes_dask": True, "takes_sequences": True}
        cases = fit.cases(X, sample_weight, counts_cases=True, **accepts)
        return criteria(mean_score(fit, cases), cases.total, self.n_parameters_)[name]

    def predict_proba(self, X: Any) -> Floats:
        """p(y|x) over the joint latent states. See `score_samples` for impossible rows."""
        return reduce_posteriors(fit_of(self), X, lambda posterior: posterior)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The most probable joint latent state of each row."""
        return reduce_posteriors(fit_of(self), X, lambda posterior: posterior.argmax(axis=1))

    def fit_predict(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """Fit the model to X, and return the most probable joint latent state of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def transform(self, X: Any) -> Floats:
        """The marginal posteriors p(y_j|x), side by side: one column per state of each latent."""
        fit = fit_of(self)
        return reduce_posteriors(fit, X, partial(side_by_side, latent_shape=self.latent_shape_))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`, such as "latent0_state1"."""
        self._check_input_features(input_features)
        sizes = enumerate(self.latent_shape_)
        return np.array([f"latent{j}_state{k}" for j, n in sizes for k in range(n)], dtype=object)

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple[Table, NDArray[np.int64]]:
        """Draw `n` rows in the labels of the training data, and their joint latent states.

        The rows hold the items alone. With covariates, the states are drawn from `prior_`.
        """
        fit = fit_of(self)
        check_count("n", n, 1, MAX_RESULT_VALUES // (len(fit.schema) + 4))
        codes, values, states = fit.mixture.sample(n, as_generator(random_state))
        return fit.schema.decode(codes, values), states

    def _latent_shape(self) -> tuple[int, ...]:
        return (check_count("n_states", self.n_states),)

    @classmethod
    def _with_latents(cls, latent_shape: tuple[int, ...]) -> Self:
        if len(latent_shape) != 1:
            raise ValueError(f"the prior of an {cls.__name__} has one axis, got {latent_shape}")
        return cls(latent_shape[0])

    def _recipe(self, latent_shape: tuple[int, ...]) -> Recipe:
        return self._recipe_class(
            latent_shape,
            self._product_prior,
            self._product_posterior,
            owner=type(self).__name__,
            options={name: getattr(self, name) for name in TERM_OPTIONS},
            **{name: getattr(self, name) for name in self._settings},
        )

    def _adopt(self, fit: Fit) -> Self:
        if fit.starts is not None:
            self.log_likelihood_, self.converged_ = fit.log_likelihood, fit.converged
            self.n_iter_ = int(fit.starts.n_iter[fit.start])
            self.objective_trace_ = fit.starts.traces[fit.start]
        self.latent_shape_ = fit.structure.latent_shape
        self.n_parameters_ = fit.structure.n_parameters
        if not (self.__sklearn_is_fitted__() and self._fit.schema is fit.schema):
            self._set_columns(fit.schema.categories, fit.schema.names)
        self._fit = replace(fit, recipe=fit.recipe.describing(fit.structure))
        return self

    def _column_names(self) -> tuple[Hashable, ...] | None:
        return self._fit.schema.names

    def _file_reading(self) -> tuple[list[Any], dict[str, Any]]:
        return levels_to_read(self._fit.schema), self._fit.schema.notes.reading

    def _encoder(self, posterior: str = "generative") -> Encoder:
        return fit_of(self).encoder(posterior)

    def _state(self) -> dict[str, Any]:
        check_is_fitted(self)
        as_fitted = {
            name: value
            for name in self._settings
            if name not in _LIVE_SETTINGS + self._in_structure
            and (value := getattr(self._fit.recipe, name)) is not getattr(self, name)
        }
        return fit_state(self._fit) | ({"settings": as_fitted} if as_fitted else {})

    def _restore(self, state: dict[str, Any]) -> None:
        as_fitted = {k: v for k, v in state.get("settings", {}).items() if k in self._settings}
        recipe = replace(self._recipe(tuple(state["latent_shape"])), **as_fitted)
        self._adopt(restored_fit(state, recipe))


Model = TypeVar("Model", bound=LabelModel)


def check_label_model(model: object) -> LabelModel:
    if not isinstance(model, LabelModel):
        raise TypeError(f"expected an SL, IL, CI or ICI model, got {type(model).__name__}")
    return model


def levels_to_read(schema: Schema) -> list[Any]:
    """Those of every column, covariates included, or None for a column of numbers."""
    categories = schema.categories
    if schema.covariates:
        positions = np.flatnonzero(schema.roles.have(COVARIATE))
        for i, levels in zip(positions, schema.covariates.levels, strict=True):
            categories[i] = levels
    return categories


def recipe_of(model: LabelModel) -> Recipe:
    """The settings with which `model` would be fitted now, checked."""
    return check_label_model(model)._recipe(model._latent_shape()).checked()


def fit_of(model: LabelModel) -> Fit:
    """The model's fit, with the settings that it was made with."""
    if not check_label_model(model).__sklearn_is_fitted__():
        check_is_fitted(model)
    fit, live = model._fit, {name: getattr(model, name) for name in _LIVE_SETTINGS}
    if all(getattr(fit.recipe, name) is value for name, value in live.items()):
        return fit
    return replace(fit, recipe=replace(fit.recipe, **live))


def holding(model: Model, fit: Fit) -> Model:
    """A copy of `model` that holds this fit."""
    return copy.copy(model)._adopt(fit)


def fit_to_cases(model: Model, recipe: Recipe, schema: Schema, cases: Cases | RemoteCases) -> Model:
    """Does what `model.fit` does, for rows that have been read already."""
    fit = Fit.to(recipe, schema, cases).sound()
    model._adopt(fit)
    if fit.recipe.lod_weight and isinstance(cases, Cases):
        drop_incomplete(cases)  # for its warning
    if fit.is_unfinished:
        steps = Argument("max_iter", str(fit.recipe.max_iter))
        warn(
            Message("the best start did not converge in ", steps, " steps: ", RAISE_STEPS),
            ConvergenceWarning,
        )
    for doubt in doubts(fit, cases):
        warn(doubt, ConvergenceWarning)
    n_parameters, n_free = fit.structure.n_parameters, fit.structure.degrees_of_freedom
    if n_parameters > n_free:
        warn(
            f"{n_parameters:,} parameters exceed the {n_free:,} "
            "degrees of freedom of the data: many different parameters fit equally well",
            IdentifiabilityWarning,
        )
    return model
