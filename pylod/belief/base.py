"""What RBMs, sigmoid belief nets and deep belief nets share as estimators."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pylod._kernels.runtime import thread_count
from pylod.belief import estimates, saved
from pylod.belief.encoders import LayerEncoder, MachineEncoder
from pylod.belief.inputs import encode_rows, learn_rows
from pylod.belief.machine import MAX_ENUMERATED_STATES
from pylod.belief.net import Net
from pylod.belief.training import MAX_BATCH_CELLS, MAX_WEIGHTS, Rows, Settings
from pylod.belief.units import States, Units, blocks
from pylod.data.checks import as_generator, check_choice, check_count, check_non_negative
from pylod.data.columns import Table
from pylod.data.estimator import DiscreteEstimator
from pylod.data.levels import Levels
from pylod.data.types import Codes, Floats, Seed
from pylod.metrics.encoder import POSTERIORS, Encoder

MAX_SAMPLED_CELLS = 2**31


class CompleteRowsEstimator(DiscreteEstimator):
    """An estimator on rows without gaps, which has a likelihood."""

    n_threads: int | None
    random_state: Seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags

    def score_samples(self, X: Any) -> Floats:
        """log p(x) for each row, in nats."""
        return self._log_likelihood(self._states(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean of log p(x) over the rows, in nats: a true log-likelihood."""
        rows = self._rows(X, sample_weight)
        return float((rows.shares * self._log_likelihood(rows.states)).sum())

    def _log_likelihood(self, states: States) -> Floats:
        raise NotImplementedError

    def _encode(self, X: Any) -> Codes:
        check_is_fitted(self)
        return encode_rows(self._levels, X, type(self).__name__)

    def _states(self, X: Any) -> States:
        codes = self._encode(X)
        return Units(self._levels.counts).states(codes)

    def _decode(self, states: States) -> Table:
        return self._levels.decode(Units(self._levels.counts).codes(states))

    def _rows(self, X: Any, sample_weight: ArrayLike | None) -> Rows:
        patterns = self._patterns(X, sample_weight)
        return Rows(Units(self._levels.counts).states(patterns.codes), patterns.weights)


class BeliefEstimator(TransformerMixin, CompleteRowsEstimator):
    """A `Net` behind scikit-learn's interface. Its latent layer is the highest one."""

    max_iter: int | str
    batch_size: int
    learning_rate: float | str
    decay: bool
    solver: str
    momentum: float
    weight_decay: float
    centring: bool
    verbose: bool

    _net: Net
    _n_layers: int
    _cache: dict[str, float]  # of the exact log Z, which is found only when it is needed

    def transform(self, X: Any) -> Floats:
        """Each unit of the highest layer's probability of being on, one column a unit.

        With one hidden layer these are the marginals of the recognition distribution, which for
        an RBM is the posterior. In deeper nets each layer is fed the means of the one below.
        """
        states = self._states(X)
        return self._net.mean_activations(states, self._n_layers)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Names for the columns of `transform`."""
        self._check_input_features(input_features)
        prefix, n_units = type(self).__name__.lower(), self._net.layers[self._n_layers].n_units
        return np.array([f"{prefix}{unit}" for unit in range(n_units)], dtype=object)

    def predict_proba(self, X: Any) -> Floats:
        """The exact posterior over the highest layer's joint states, if they are few enough."""
        return self._encoder().posterior(self._encode(X))

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The most probable joint state of the highest layer; its first unit is the highest bit."""
        encoder, codes = self._encoder(), self._encode(X)
        parts = blocks(len(codes), len(encoder.prior()))
        return np.concatenate([encoder.posterior(codes[rows]).argmax(axis=1) for rows in parts])

    def sample(
        self, n: int = 1, random_state: Seed = None, *, n_steps: int | None = None
    ) -> tuple[Table, States]:
        """Independent draws: rows in the data's own labels, and the highest layer's units.

        Parameters
        ----------
        n : int
        random_state : int or numpy.random.Generator, optional
        n_steps : int, optional
            Without it the draws are exact. An RBM too large to enumerate needs this many Gibbs
            steps for each draw, annealed from independent units; the draws are then approximate.
        """
        check_is_fitted(self)
        net, generator = self._net, as_generator(random_state)
        check_count("n", n, 1, MAX_SAMPLED_CELLS // sum(units.n_units for units in net.layers))
        if n_steps is not None:
            top, _ = estimates.anneal(net.top, n, n_steps, generator, self.n_threads)
        else:
            self._check_top_enumerable("pass n_steps=1000 or more, to draw by annealed chains")
            top = net.top.sample(n, generator, self.n_threads)
        layers = net.descend(top, generator)
        return self._decode(layers[0]), layers[self._n_layers]

    @property
    def prior_(self) -> Floats:
        """p(y) over the highest layer's joint states, if they are few enough."""
        return self._encoder().prior()

    def _encoder(self, posterior: str = "generative", layer: int | None = None) -> Encoder:
        check_is_fitted(self)
        by_recognition = check_choice("posterior", posterior, POSTERIORS) == "recognition"
        if self._net.depth == 0:
            return MachineEncoder(self._levels, self._net, self.n_threads)
        chosen = self._n_layers if layer is None else layer
        return LayerEncoder(self._levels, self._net, chosen, by_recognition, self.n_threads)

    def _exact_log_z(self, remedy: str) -> float:
        check_is_fitted(self)
        self._check_top_enumerable(remedy)
        if "log_z" not in self._cache:
            self._cache["log_z"] = self._net.top.log_partition(self.n_threads)
        return self._cache["log_z"]

    def _check_top_enumerable(self, remedy: str) -> None:
        top = self._net.top
        if not top.is_enumerable:
            raise ValueError(
                f"an RBM of {top.visible.n_units:,} × {top.hidden.n_units:,} units is too large to "
                f"enumerate (the smaller layer may have {MAX_ENUMERATED_STATES:,} states): {remedy}"
            )

    def _first_rows(
        self, X: Any, sample_weight: ArrayLike | None, hidden_sizes: list[int]
    ) -> tuple[Levels, Rows]:
        levels, patterns = learn_rows(X, sample_weight, self.categories)
        visible = Units(levels.counts)
        check_net_size([visible.n_units, *hidden_sizes])
        return levels, Rows(visible.states(patterns.codes), patterns.weights)

    def _settings(self, sizes: list[int], rows: Rows, **options: Any) -> Settings:
        """The options for training layers of these sizes. `options` adds to ours, or overrides."""
        chosen: dict[str, Any] = {"max_iter": self.max_iter, "learning_rate": self.learning_rate}
        chosen |= options
        n_epochs, rate = chosen.pop("max_iter"), chosen.pop("learning_rate")
        chosen.setdefault("decay", check_flag("decay", self.decay))
        adaptive = check_choice("solver", self.solver, ("adam", "sgd")) == "adam"
        cells_per_row = (options.get("n_samples", 1) + 1) * sum(size + 80 for size in sizes)
        batch_size = check_count("batch_size", self.batch_size, 1, MAX_BATCH_CELLS // cells_per_row)
        if is_auto(n_epochs):
            # Few rows need many passes, unless the table is so wide that it would be memorised.
            n_updates = min(5000, 100 * rows.per_epoch / max(sizes[0], 1))
            n_epochs = max(10, round(n_updates / math.ceil(rows.per_epoch / batch_size)))
        if is_auto(rate):
            rate = 0.1 / math.sqrt(sum(sizes)) if adaptive else 0.1
        if not check_non_negative("momentum", self.momentum) < 1:
            raise ValueError(f"momentum must be below 1, got {self.momentum!r}")
        return Settings(
            n_epochs=check_count("max_iter, unless it is 'auto',", n_epochs),
            batch_size=batch_size,
            learning_rate=check_non_negative("learning_rate, unless it is 'auto',", rate),
            adaptive=adaptive,
            momentum=float(self.momentum),
            weight_decay=check_non_negative("weight_decay", self.weight_decay),
            centring=check_flag("centring", self.centring),
            n_threads=thread_count(self.n_threads),
            verbose=bool(self.verbose),
            **chosen,
        )

    def _set_net(self, levels: Levels, net: Net, n_layers: int) -> None:
        self._net, self._n_layers, self._cache = net, n_layers, {}
        self._set_levels(levels)

    def _state(self) -> dict[str, Any]:
        check_is_fitted(self)
        n_iter = getattr(self, "n_iter_", 0)
        return {"levels": self._levels, "net": saved.net_state(self._net), "n_iter": n_iter}

    def _restored_net(self, state: dict[str, Any]) -> tuple[Levels, Net, int]:
        """The levels, the net and the count of iterations, checked."""
        levels = saved.entry(state, "levels", Levels)
        net = saved.restored_net(saved.entry(state, "net"))
        if not np.array_equal(levels.counts, net.layers[0].counts):
            raise ValueError("the saved levels do not match the net's visible layer")
        return levels, net, check_count("n_iter", saved.entry(state, "n_iter"), 0)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def read_only(array: Floats) -> Floats:
    """A view for the user, who could otherwise change a model behind its cached log Z."""
    view = array.view()
    view.flags.writeable = False
    return view


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_net_size(sizes: list[int]) -> None:
    # The kernel pads each layer to a multiple of 64 units.
    padded = [max(size, 64) for size in sizes]
    if sum(a * b for a, b in pairwise(padded)) > MAX_WEIGHTS:
        raise ValueError(f"layers of {sizes} units need over {MAX_WEIGHTS:,} weights, the limit")
