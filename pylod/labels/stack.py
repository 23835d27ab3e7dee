"""Label models in layers, learnt greedily from the bottom up."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from pylod._support.checks import as_generator, check_choice
from pylod._support.jobs import task_seeds
from pylod._support.seeds import kernel_seed
from pylod._support.types import Codes, Floats, Seed
from pylod.data.cases import enumerate_states
from pylod.data.columns import as_table
from pylod.data.levels import Levels
from pylod.data.questions import AsGiven
from pylod.data.schema import Schema
from pylod.estimator import DiscreteEstimator, fitted_reading
from pylod.labels.base import LabelModel, fit_of, fit_to_cases, recipe_of
from pylod.labels.bijection import BIJECTIONS, Bijection
from pylod.labels.hidden_markov import HiddenMarkovModel
from pylod.labels.junction import Junction, output_shape
from pylod.labels.stack_encoder import StackEncoder
from pylod.mixture.kinds import roles_of
from pylod.mixture.latents import side_by_side
from pylod.mixture.prediction import check_result_size
from pylod.mixture.recipe import Recipe

MAX_TABLE_VALUES = 2**24  # of p(higher state | lower state)


class Stack(TransformerMixin, DiscreteEstimator):
    """Label models in layers: each is fitted to the exact distribution of the latents below it.

    That distribution is p̃(y) = Σ_x p̃(x) p(y|x), enumerated and not sampled. The stack encodes by
    p(z|x) = Σ_y p(z|y) p(y|x), and its prior is the mean of that over the training data. So `lod`
    and `mutual_information` score X against the top layer, and `stack[:k]` stops at layer k.

    Parameters
    ----------
    layers : list of SL, IL, CI or ICI models
        The layers from the bottom up, of which copies are fitted. A layer below the top has several
        latents, or a single one with 4, 8, 16 … states, which is read as binary latents.
    bijection : {"random", "swaps"}
        How a single latent's states are matched with bits. "random" is the paper's rule: of 20
        random bijections, the one that a two-state SL model fits best. "swaps" first improves
        each of them by a local search.
    as_given : bool or list of columns
        As for `SLModel`. Unless it is False, it replaces the `as_given` of the first layer, which
        alone sees the data.
    random_state : int, Generator, RandomState or None
        Seeds the bijections, and every layer that has no `random_state` of its own.

    Attributes
    ----------
    layers_ : list of models
        The fitted layers.
    bijections_ : list
        For each layer below the top, an array with a row of bits per state, or None if the layer
        has several latents of its own.
    latent_shape_ : tuple of int
        The number of states of each latent of the top layer.
    categories_ : list of arrays
        Each column's levels.

    Examples
    --------
    >>> import pylod
    >>> data = pylod.datasets.load_stouffer_toby()
    >>> X, counts = data.X, data.sample_weight
    >>> stack = pylod.Stack([pylod.CIModel(2), pylod.SLModel(2)], random_state=0)
    >>> stack.fit(X, sample_weight=counts).predict_proba(X).shape
    (16, 2)
    """

    _fitted = ("_top", "_shares")
    _top: StackEncoder
    _shares: Floats  # p̃(y) of the bottom layer

    def __init__(
        self,
        layers: Sequence[LabelModel],
        *,
        bijection: Bijection = "random",
        as_given: AsGiven = False,
        random_state: Seed = None,
    ) -> None:
        self.layers = layers
        self.bijection = bijection
        self.as_given = as_given
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the layers in turn. `y` and `sample_weight` are as for `SLModel.fit`."""
        self._forget()
        check_choice("bijection", self.bijection, BIJECTIONS)
        layers = [clone(layer) for layer in _check_layers(self.layers)]
        # A stream per layer, so that the lower layers do not depend on what is put on top.
        streams = [as_generator(seed) for seed in task_seeds(self.random_state, len(layers))]
        for layer, stream in zip(layers, streams, strict=True):
            if layer.random_state is None:
                layer.random_state = kernel_seed(stream)

        if self.as_given is not False:
            layers[0].as_given = self.as_given
        recipe = recipe_of(layers[0])
        schema, cases = recipe.read(X, sample_weight, y)
        recipe.structure(schema).require_discrete("a Stack")
        bottom = fit_of(fit_to_cases(layers[0], recipe, schema, cases)).encoder()
        shares = bottom.aggregate_posterior(cases)
        top, bijections = StackEncoder(bottom, shares), []
        for (lower, higher), stream in zip(pairwise(layers), streams, strict=False):
            junction = Junction.above(top, self.bijection, stream, lower.n_threads)
            fit_to_cases(higher, recipe_of(higher), *junction.data(cases.total))
            top = junction.topped(fit_of(higher))
            bijections.append(junction.bits)
        return self._adopt(layers, bijections, shares)

    def __getitem__(self, depth: slice) -> Self:
        """`stack[:k]` is the stack of the first k layers, fitted if this one is."""
        if not isinstance(depth, slice):
            raise TypeError("a Stack is cut as stack[:k]; its fitted layers are stack.layers_[k]")
        start, stop, step = depth.indices(len(self.layers))
        if (start, step) != (0, 1) or stop == 0:
            raise ValueError("a part of a Stack starts with its first layer, as in stack[:k]")
        lower = clone(self).set_params(layers=self.layers[:stop])
        if self.__sklearn_is_fitted__():
            lower._adopt(self.layers_[:stop], self.bijections_[: stop - 1], self._shares)
        return lower

    @property
    def prior_(self) -> Floats:
        """p(z) of the top layer: the mean of p(z|x) over the training data."""
        return self._encoder().prior().copy()

    def predict_proba(self, X: Any) -> Floats:
        """p(z|x) over the joint states of the top layer."""
        return self._from_posterior(X, lambda posterior: posterior, len(self.prior_))

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The most probable joint state of the top layer, for each row."""
        return self._from_posterior(X, lambda posterior: posterior.argmax(axis=1), 1)

    def transform(self, X: Any) -> Floats:
        """The top layer's marginal posteriors p(z_j|x): one column per state of each latent."""
        sizes = self._encoder().latent_shape
        return self._from_posterior(X, lambda table: side_by_side(table, sizes), sum(sizes))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`, such as "latent0_state1"."""
        self._check_input_features(input_features)
        return self.layers_[-1].get_feature_names_out()

    def _adopt(
        self, layers: list[LabelModel], bijections: list[Codes | None], shares: Floats
    ) -> Self:
        top = StackEncoder(fit_of(layers[0]).encoder(), shares)
        for higher, bits in zip(layers[1:], bijections, strict=True):
            top = Junction(top, bits).topped(fit_of(higher))
        self.layers_, self.bijections_, self.latent_shape_ = layers, bijections, top.latent_shape
        self._top, self._shares = top, shares
        self._set_levels(top.levels)
        return self

    def _file_reading(self) -> tuple[list[Any], dict[str, Any]]:
        return fitted_reading(self.layers_[0])

    def _encoder(self, posterior: str = "generative") -> StackEncoder:
        check_is_fitted(self)
        if posterior != "generative":
            raise ValueError("a Stack has no recognition posterior: it encodes by the exact one")
        return self._top

    def _from_posterior(self, X: Any, reduce: Callable[[Floats], Any], n_columns: int) -> Any:
        top, cases = self._encoder(), fit_of(self.layers_[0]).rows(as_table(X))
        check_result_size(int(cases.total), n_columns)
        return top.per_row(cases.codes, reduce)[cases.case_of_row]

    def _state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"layers": self.layers_, "bijections": self.bijections_, "shares": self._shares}

    def _restore(self, state: dict[str, Any]) -> None:
        layers = _check_layers(state["layers"], lambda layer: fit_of(layer).recipe)
        bijections = list(state["bijections"])
        if len(bijections) != len(layers) - 1:
            raise ValueError("the bijections do not match the fitted layers")
        fit_of(layers[0]).structure.require_discrete("a Stack")
        for (lower, higher), bits in zip(pairwise(layers), bijections, strict=True):
            _check_joint(lower, bits, higher)
        shares = state["shares"]
        is_table = shares.dtype == np.float64 and shares.shape == layers[0].prior_.shape
        if not (is_table and shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6):
            raise ValueError("the shares are no distribution over the first layer's states")
        self._adopt(layers, bijections, shares)


def _check_layers(
    layers: Any, recipe: Callable[[LabelModel], Recipe] = recipe_of
) -> list[LabelModel]:
    """Refuse layers that cannot be stacked, as far as their settings alone can tell."""
    if not isinstance(layers, list | tuple) or not layers:
        raise ValueError(f"layers must be a list of one label model or more, got {layers!r}")
    recipes = []
    for i, layer in enumerate(layers):
        if not isinstance(layer, LabelModel) or isinstance(layer, HiddenMarkovModel):
            raise TypeError(
                f"layers[{i}] is a {type(layer).__name__}, and a Stack holds SL, IL, CI and ICI "
                "models. RBMs are stacked by DeepBeliefNet"
            )
        try:
            recipes.append(recipe(layer))
            if i > 0:
                _check_higher(recipes[0], *recipes[-2:])
        except ValueError as error:
            raise ValueError(f"layers[{i}] cannot be stacked: {error}") from None
    return list(layers)


def _check_higher(bottom: Recipe, lower: Recipe, higher: Recipe) -> None:
    n_below, sizes = math.prod(lower.latent_shape), output_shape(lower.latent_shape)
    if len(sizes) < 2 or math.prod(sizes) != n_below:
        raise ValueError(
            f"it needs two variables or more to model, and the layer below has one latent with "
            f"{n_below:,} states. Only 4, 8, 16 … states can be read as several binary latents"
        )
    if not isinstance(higher.categories, str):
        raise ValueError("it declares categories, but only the first layer sees the data")
    if any(roles_of(higher.kinds(None, len(sizes)))):
        raise ValueError(
            "it takes real values or covariates, but the latents below it are discrete"
        )
    n_states = higher.structure(Schema.coded(Levels.numbered(sizes))).n_classes
    n_widest = max(n_below, math.prod(bottom.latent_shape))
    if n_widest * n_states > MAX_TABLE_VALUES:
        raise ValueError(
            f"its {n_states:,} states over the {n_widest:,} of a lower layer need a table of "
            f"{n_widest * n_states:,} probabilities, and the limit is {MAX_TABLE_VALUES:,}"
        )


def _check_joint(lower: LabelModel, bits: Any, higher: LabelModel) -> None:
    """Refuse two fitted layers, as read from a file, unless one was fitted to the other."""
    sizes = output_shape(lower.latent_shape_)
    if fit_of(higher).schema.levels.counts.tolist() != list(sizes):
        raise ValueError("a layer was not fitted to the latents of the layer below")
    if len(lower.latent_shape_) > 1:
        is_sound = bits is None
    else:
        is_table = getattr(bits, "dtype", None) == np.int16 and bits.ndim == 2
        is_sound = is_table and sorted(bits.tolist()) == enumerate_states(sizes).tolist()
    if not is_sound:
        raise ValueError("a bijection does not match the states of its layer")
