"""The deep belief net: RBMs stacked greedily, each stage raising a variational bound."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from pylod._support.checks import as_generator, check_choice, check_count, check_flag, is_auto
from pylod._support.saved_values import entry
from pylod._support.seeds import kernel_seed
from pylod._support.types import Auto, Seed
from pylod.belief.base.layered_model import MAX_LAYERS, LayeredModel
from pylod.belief.base.net_model import Solver
from pylod.belief.distributions.bipartite import Bipartite
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Units
from pylod.belief.learning import exact_gradient, mixing
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.doubts import check_fit
from pylod.belief.learning.options import check_net_size
from pylod.belief.learning.stopping import trained
from pylod.belief.rbm import RBM, Method, Visible, is_grey
from pylod.data.levels import Declared, Levels
from pylod.data.questions import AsGiven
from pylod.estimator import check_fitted

Init: TypeAlias = Literal["auto", "transposed", "random"]
_JITTER = 0.01


class DeepBeliefNet(LayeredModel):
    """RBMs stacked greedily: the top one is the prior, and those below become directed layers.

    Each RBM is trained on samples from the posterior of the stages below, drawn afresh for every
    batch (or, with method="exact", on that posterior itself), which raises `bound`. ``net[:k]`` is
    the net as it stood after stage k, and ``net[:k].bound(X)`` its bound.

    Parameters
    ----------
    hidden_sizes : sequence of int
        From the layer next to the data upwards.
    init : {"auto", "transposed", "random"}
        How the RBMs above the first start. "transposed" is `RBM.transposed` of the one below,
        which leaves the bound unchanged; the new layer must be at least as wide as the layer two
        below it, which must be binary. "auto" uses it wherever that holds.
    method, max_iter, n_gibbs_steps, batch_size, learning_rate, decay, solver, momentum, centring
        As for `RBM`, for each stage. `grow` adds a stage with settings of its own.
    visible : {"auto", "grey"}
        As for `RBM`, for the data. The layers above are binary.
    jumps, weight_decay, n_init, tol, categories, as_given, random_state, n_threads, verbose
        As for `RBM`.

    Attributes
    ----------
    rbms_ : list of RBM
        The greedy stages. `fine_tune` does not change them.
    weights_, biases_, recognition_weights_, recognition_biases_ : lists of arrays
    categories_ : list of arrays
    n_iter_ : int
        Summed over the stages and the fine-tuning.

    Examples
    --------
    >>> import numpy as np
    >>> import pylod
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 50, axis=0)
    >>> net = pylod.DeepBeliefNet((3, 6), max_iter=50, random_state=0).fit(X)
    >>> [layer.shape for layer in net.infer(X, random_state=0)]
    [(100, 3), (100, 6)]
    """

    def __init__(
        self,
        hidden_sizes: Iterable[int] = (8, 8),
        *,
        init: Init = "auto",
        method: Method = "pcd",
        max_iter: int | Auto = "auto",
        n_gibbs_steps: int = 1,
        jumps: bool = True,
        batch_size: int = 100,
        learning_rate: float | Auto = "auto",
        decay: bool = True,
        solver: Solver = "adam",
        momentum: float = 0.5,
        centring: bool = True,
        weight_decay: float = 0.0,
        n_init: int = 5,
        tol: float = 1e-5,
        visible: Visible = "auto",
        categories: Declared = "auto",
        as_given: AsGiven = False,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_sizes = hidden_sizes
        self.init = init
        self.method = method
        self.max_iter = max_iter
        self.n_gibbs_steps = n_gibbs_steps
        self.jumps = jumps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.decay = decay
        self.solver = solver
        self.momentum = momentum
        self.centring = centring
        self.weight_decay = weight_decay
        self.n_init = n_init
        self.tol = tol
        self.visible = visible
        self.categories = categories
        self.as_given = as_given
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_rbms(cls, rbms: Sequence[RBM]) -> Self:
        """The net of these fitted RBMs, bottom first, with the settings of the first."""
        _check_stages(rbms)
        ours = cls().get_params()
        options = {name: value for name, value in rbms[0].get_params().items() if name in ours}
        return cls(**options)._with_stages([copy.copy(rbm) for rbm in rbms])

    def __getitem__(self, stages: slice) -> Self:
        """``net[:k]`` is the net of the first k greedy stages, without fine-tuning."""
        check_fitted(self)
        if not isinstance(stages, slice) or stages.start or stages.step not in (None, 1):
            raise TypeError("take the first k stages with net[:k], and one RBM with net.rbms_[k]")
        _check_stages(self.rbms_[stages])
        return self._with_stages(self.rbms_[stages])

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the stages one after another. `sample_weight` is as for `RBM.fit`."""
        self._forget()
        if is_grey(self.visible):
            self._is_grey = True
        sizes, generator = self._sizes(), as_generator(self.random_state)
        levels, rows = self._first_rows(X, y, sample_weight, sizes)
        widths = [rows.states.shape[1], *sizes]
        for k, size in enumerate(sizes[1:]):
            self._starts_transposed(widths[k], k > 0 or bool((levels.counts == 2).all()), size)
        if self.method == "exact":
            layers = [Units(levels.counts), *map(Units.binary, sizes)]
            exact_gradient.check_layers_below(layers[1:-1])
            for pair in pairwise(layers):
                exact_gradient.check_size(*pair)

        options = self.get_params()
        del options["hidden_sizes"], options["init"]
        stages = [RBM(size, **options | {"random_state": kernel_seed(generator)}) for size in sizes]
        stages[0]._is_grey = self._is_grey
        stages[0]._learn_first(levels, rows)._weighting = rows.weighting
        for k, stage in enumerate(stages[1:], 1):
            self._learn_stage(stage.set_params(visible="auto", categories="auto"), stages[:k], rows)
        return self._adopt(stages)

    def grow(self, rbm: RBM, X: Any, sample_weight: ArrayLike | None = None) -> Self:
        """A new net with one more greedy stage, trained on X with the size and settings of `rbm`.

        A fitted `rbm` is also the stage's start; otherwise `init` decides. Neither it nor this
        net is changed, and any fine-tuning is left behind.
        """
        rows = self._rows(X, sample_weight)
        if not isinstance(rbm, RBM):
            raise TypeError(f"the new stage must be an RBM, got {type(rbm).__name__}")
        stage = self._learn_stage(copy.copy(rbm), self.rbms_, rows)
        return self._with_stages([*self.rbms_, stage])._also_fitted_to(rows)

    def fine_tune(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        *,
        max_iter: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        n_samples: int = 1,
    ) -> Self:
        """Untie the weights and improve all layers together, by the up-down algorithm.

        This is wake-sleep whose dreams begin at chains of the top RBM, which learns as well. The
        other options are the net's own. It seeks a higher likelihood, but does not promise a
        higher `bound`.

        Parameters
        ----------
        X, sample_weight
        max_iter : int or "auto"
            Epochs; "auto" is as for `RBM`.
        learning_rate : float or "auto"
            "auto" is a fifth of the stages' "auto".
        n_samples : int
            As for `SigmoidBeliefNet`.
        """
        rows, net = self._rows(X, sample_weight), self._net
        settings = self._settings(
            [units.n_units for units in net.layers],
            rows,
            max_iter=max_iter,
            learning_rate=learning_rate,
            n_samples=check_count("n_samples", n_samples, 1, 10_000),
            n_gibbs_steps=check_count("n_gibbs_steps", self.n_gibbs_steps),
            persistent=self.method != "cd",
            jumps=check_flag("jumps", self.jumps) and self.method != "cd",
            learn_directed=True,
        )
        if is_auto(learning_rate):
            settings = replace(settings, learning_rate=settings.learning_rate / 5)
        net = mixing.prepared(net, rows, settings, is_random=False)
        net, trainer = trained(net, rows, settings, as_generator(self.random_state))
        # The RBM's visible layer has changed, so its modes are found anew.
        net = mixing.prepared(net, rows, settings, is_random=False)
        net = mixing.finished(net, rows, settings, trainer)
        check_fit(net, rows, settings)
        self._net = net
        return self._also_fitted_to(rows)._finish(self._levels, self.n_iter_ + trainer.n_epochs)

    def _also_fitted_to(self, rows: VisibleCases) -> Self:
        """Remember the weights of later training, if it had any."""
        if rows.weighting and rows.weighting.kind != "none":
            self._weighting = rows.weighting
        return self

    @property
    def _takes_sparse(self) -> bool:
        return self.method != "exact" and self.visible != "grey"

    def _starts_transposed(self, two_below: int, is_binary: bool, n_hidden: int) -> bool:
        is_possible = is_binary and n_hidden >= two_below
        if check_choice("init", self.init, get_args(Init)) == "transposed" and not is_possible:
            raise ValueError(
                f"init='transposed' needs the layer two below to be binary and no wider, but a "
                f"layer of {n_hidden} units lies two above one of {two_below}: use init='auto'"
            )
        return is_possible and self.init != "random"

    def _learn_stage(self, stage: RBM, below: list[RBM], rows: VisibleCases) -> RBM:
        net, generator = _stacked(below), as_generator(stage.random_state)
        n_hidden, visible = check_count("n_hidden", stage.n_hidden), net.top.hidden
        check_net_size([units.n_units for units in net.layers] + [n_hidden])
        is_random = False
        if not (is_fitted := stage.__sklearn_is_fitted__()):
            stage._is_grey = is_grey(stage.visible)
        if is_fitted:
            _check_stages([*below, stage])
            starts = [_loosened(stage._distribution, generator)]
        elif self._starts_transposed(net.top.visible.n_units, net.top.visible.is_binary, n_hidden):
            starts = [_loosened(below[-1].transposed(n_hidden)._distribution, generator)]
        else:
            some = rows.some(generator)
            drawn = replace(some, states=net.ascend(some.states, generator, stage.n_threads)[-1])
            starts, is_random = stage._random_starts(visible, drawn, generator), True
        nets = [net.under(start) for start in starts]
        levels = Levels.numbered(visible.counts)
        rows, watch = stage._watch(levels, rows)
        return stage._learn(levels, nets, rows, generator, watch, is_random)

    def _with_stages(self, stages: list[RBM]) -> Self:
        sizes = tuple(stage._distribution.hidden.n_units for stage in stages)
        return clone(self).set_params(hidden_sizes=sizes)._adopt(stages)

    def _adopt(self, stages: list[RBM]) -> Self:
        self.rbms_: list[RBM] = stages
        self._net, self._weighting = _stacked(stages), stages[0]._weighting
        self._is_grey = stages[0]._is_grey
        return self._finish(stages[0]._levels, sum(stage.n_iter_ for stage in stages))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"rbms": list(self.rbms_)}

    def _restore(self, state: dict[str, Any]) -> None:
        net = self._restored_net(state)
        stages = entry(state, "rbms", list)
        _check_stages(stages)
        found, wanted = ([u.counts.tolist() for u in n.layers] for n in (net, _stacked(stages)))
        if found != wanted:
            raise ValueError("the saved RBMs do not match the net's layers")
        self.rbms_, self._net, self._is_grey = stages, net, stages[0]._is_grey
        super()._restore(state)


def _stacked(stages: Sequence[RBM]) -> Net:
    net = Net(stages[0]._distribution)
    for stage in stages[1:]:
        net = net.under(stage._distribution)
    return net


def _loosened(machine: Bipartite, generator: np.random.Generator) -> Bipartite:
    """The RBM with small random weights for the units that have none, so that they can learn."""
    weights, is_idle = machine.weights.copy(), ~machine.weights.any(axis=0)
    scale = _JITTER / np.sqrt(len(weights))
    weights[:, is_idle] = generator.normal(0, scale, (len(weights), is_idle.sum()))
    return replace(machine, weights=weights)


def _check_stages(stages: Sequence[RBM]) -> None:
    if not 1 <= len(stages) <= MAX_LAYERS or not all(isinstance(rbm, RBM) for rbm in stages):
        raise ValueError(f"a deep belief net needs from 1 to {MAX_LAYERS} fitted RBMs")
    machines = [rbm._distribution for rbm in stages]
    for k, (lower, upper) in enumerate(pairwise(machines), 1):
        if not np.array_equal(lower.hidden.counts, upper.visible.counts):
            raise ValueError(
                f"RBM {k} has {lower.hidden.n_units} hidden units, so RBM {k + 1} must have as "
                f"many binary columns, but it has {upper.visible.n_units} visible units"
            )
