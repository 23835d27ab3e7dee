"""What RBMs, sigmoid belief nets and deep belief nets share as estimators."""

from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from pylod._kernels.runtime import thread_count
from pylod._support.checks import (
    as_generator,
    check_choice,
    check_count,
    check_flag,
    check_non_negative,
)
from pylod._support.saved_values import entry
from pylod._support.types import Floats, Seed
from pylod.belief.base import saved
from pylod.belief.base.units_model import MAX_SAMPLED_CELLS, UnitsModel
from pylod.belief.distributions.bipartite import MAX_ENUMERATED_STATES
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import States
from pylod.belief.inference import annealing
from pylod.belief.inference.annealing import Annealer, Verdict
from pylod.belief.inference.encoders import BipartiteEncoder, LayerEncoder
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.options import MAX_BATCH_CELLS, check_epochs, check_net_size, check_rate
from pylod.belief.learning.training import TrainingOptions
from pylod.data.columns import Table
from pylod.data.levels import Levels
from pylod.estimator import check_fitted
from pylod.metrics.encoder import POSTERIORS, Encoder

Solver: TypeAlias = Literal["adam", "sgd"]


class NetModel(UnitsModel):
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

    _fitted: ClassVar[tuple[str, ...]] = ("_net",)
    _net: Net

    def transform(self, X: Any) -> Floats:
        """The probability that each unit of the highest layer is on, with a column per unit.

        With one hidden layer these are the marginals of the recognition distribution, which for
        an RBM is the posterior. In deeper nets each layer is fed the means of the one below.
        """
        states = self._states(X)
        return self._net.mean_activations(states, self._n_layers)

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
            steps for each draw, annealed from its modes; the draws are then approximate.
        """
        check_fitted(self)
        net, generator = self._net, as_generator(random_state)
        check_count("n", n, 1, MAX_SAMPLED_CELLS // sum(units.n_units for units in net.layers))
        if n_steps is not None:
            annealer = Annealer.tuned(net.top, n_steps, generator, self.n_threads)
            top = annealer.sample(n, n_steps)
        else:
            self._check_top_enumerable("pass n_steps=1000 or more, to draw by annealed chains")
            top = net.top.sample(n, generator, self.n_threads)
        layers = net.descend(top, generator)
        return self._decode(layers[0]), layers[self._n_layers]

    @property
    def _n_layers(self) -> int:
        """The number of hidden layers, including the top RBM's own."""
        return self._net.depth + 1

    @property
    def _n_latent_units(self) -> int:
        return self._net.layers[self._n_layers].n_units

    def _encoder(self, posterior: str = "generative", layer: int | None = None) -> Encoder:
        check_fitted(self)
        by_recognition = check_choice("posterior", posterior, POSTERIORS) == "recognition"
        encoder: LayerEncoder
        if self._net.depth == 0:
            encoder = BipartiteEncoder(self._levels, self._net, self.n_threads)
        else:
            chosen = self._n_layers if layer is None else layer
            encoder = LayerEncoder(self._levels, self._net, chosen, by_recognition, self.n_threads)
        return encoder.on_grey_values(self._is_grey).fitted_under(self._weighting)

    def _log_z(self) -> float:
        """The log Z of the RBM at the top, exact or annealed, as `score` uses it."""
        if self._net.top.is_enumerable:
            return self._exact_log_z("")

        def anneal(generator: np.random.Generator) -> Verdict:
            return annealing.anneal(self._net.top, 100, "auto", generator, self.n_threads)

        return self._annealed_log_z(anneal)

    def _exact_log_z(self, remedy: str) -> float:
        check_fitted(self)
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
        self, X: Any, y: Any, sample_weight: ArrayLike | None, hidden_sizes: list[int]
    ) -> tuple[Levels, VisibleCases]:
        levels, rows = self._learn_rows(X, y, sample_weight)
        check_net_size([rows.states.shape[1], *hidden_sizes])
        return levels, rows

    def _settings(self, sizes: list[int], rows: VisibleCases, **options: Any) -> TrainingOptions:
        """The checked options for training layers of these sizes, with `options` on top."""
        chosen: dict[str, Any] = {"max_iter": self.max_iter, "learning_rate": self.learning_rate}
        chosen |= options
        n_epochs, rate = chosen.pop("max_iter"), chosen.pop("learning_rate")
        chosen.setdefault("decay", check_flag("decay", self.decay))
        adaptive = check_choice("solver", self.solver, get_args(Solver)) == "adam"
        cells_per_row = (options.get("n_samples", 1) + 1) * sum(size + 80 for size in sizes)
        batch_size = check_count("batch_size", self.batch_size, 1, MAX_BATCH_CELLS // cells_per_row)
        if not check_non_negative("momentum", self.momentum) < 1:
            raise ValueError(f"momentum must be below 1, got {self.momentum!r}")
        n_epochs, rows_per_epoch = check_epochs(n_epochs, rows, batch_size, sizes[0])
        return TrainingOptions(
            n_epochs=n_epochs,
            rows_per_epoch=rows_per_epoch,
            batch_size=batch_size,
            learning_rate=check_rate(rate, sum(sizes), adaptive),
            adaptive=adaptive,
            momentum=float(self.momentum),
            weight_decay=check_non_negative("weight_decay", self.weight_decay),
            centring=check_flag("centring", self.centring),
            n_threads=thread_count(self.n_threads),
            verbose=bool(self.verbose),
            **chosen,
        )

    @property
    def _saved_net(self) -> Net:
        return self._net

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"net": saved.net_state(self._saved_net)}

    def _restored_net(self, state: dict[str, Any]) -> Net:
        net = saved.restored_net(entry(state, "net"))
        if not np.array_equal(entry(state, "levels", Levels).counts, net.layers[0].counts):
            raise ValueError("the saved levels do not match the net's visible layer")
        return net
