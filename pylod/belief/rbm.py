"""The restricted Boltzmann machine."""

from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from pylod._support.checks import (
    as_generator,
    check_choice,
    check_count,
    check_flag,
    check_non_negative,
)
from pylod._support.saved_values import check_parameter, entry
from pylod._support.types import Auto, Codes, Floats, Seed
from pylod.belief.base import saved
from pylod.belief.base.given import given_rbm
from pylod.belief.base.layered_model import MAX_LAYERS
from pylod.belief.base.net_model import Solver
from pylod.belief.base.units_model import read_only
from pylod.belief.base.watched_model import Callback, WatchedModel
from pylod.belief.distributions.bipartite import Bipartite
from pylod.belief.distributions.net import MAX_LAYER_STATES, Net
from pylod.belief.distributions.units import Cells, Units
from pylod.belief.inference import annealing
from pylod.belief.inference.conditioning import Conditioner
from pylod.belief.inputs import held_units
from pylod.belief.learning import exact_gradient, mixing, streaming
from pylod.belief.learning.cases import VisibleCases
from pylod.belief.learning.clustering import with_modes
from pylod.belief.learning.doubts import check_stage, warn_of_stuck_units
from pylod.belief.learning.options import check_iterations, check_net_size
from pylod.belief.learning.training import Trainer, TrainingOptions, random_bipartite
from pylod.belief.learning.watching import Watch
from pylod.belief.sigmoid import SigmoidBeliefNet
from pylod.data.columns import Table
from pylod.data.levels import Declared, Levels
from pylod.data.questions import AsGiven
from pylod.estimator import check_fitted
from pylod.markov.chains import MarkovChain, check_n_states
from pylod.metrics.estimate import Estimate

Method: TypeAlias = Literal["pcd", "cd", "exact"]
Visible: TypeAlias = Literal["auto", "grey"]
METHODS = get_args(Method)


class RBM(WatchedModel):
    """A restricted Boltzmann machine, p(x, y) ∝ exp(xᵀWy + bᵀx + cᵀy), with a true likelihood.

    Hidden units are binary. A column of K levels has K - 1 visible units, one for each level
    after the first; a table of only 0 and 1 has one unit a column. Gaps are summed out.

    Parameters
    ----------
    n_hidden : int
    method : {"pcd", "cd", "exact"}
        Persistent contrastive divergence, contrastive divergence, or L-BFGS on the exact gradient,
        which enumerates the smaller layer and ignores the options from `n_gibbs_steps` to
        `centring`.
    max_iter : int or "auto"
        Epochs, or iterations of L-BFGS. "auto" is 5,000 iterations. For the other methods it goes
        on until held-out rows stop gaining, for at most 10,000 updates or, if that is more, 10
        epochs. An epoch then goes through a short table several times.
    n_gibbs_steps : int
        The k of CD-k and PCD-k.
    jumps : bool
        Whether persistent chains also make Metropolis jumps between the data's modes. Without
        them, clustered data may be fitted very badly.
    batch_size : int
        Rows for each update, and the number of persistent chains.
    learning_rate : float or "auto"
        "auto" is 0.1 for "sgd", and 0.1 / sqrt(number of units) for "adam".
    decay : bool
        Whether the rate falls linearly to zero over `fit`. `partial_fit` uses it as it stands.
    solver : {"adam", "sgd"}
    momentum : float
        The memory of the gradient's running mean, from 0 to below 1.
    centring : bool
        Whether to take steps as if each unit had its mean subtracted. The model is the same.
    weight_decay : float
        λ in the penalty λ ΣW² / 2 on the mean log-likelihood.
    n_init : int
        "exact" keeps the best of this many random starts. The other methods make one.
    tol : float
        "exact" stops when no entry of the gradient is larger.
    early_stopping : bool
        Whether `fit` stops once the validation score has not risen for `n_iter_no_change` epochs,
        and keeps the weights of the best one.
    validation_fraction : float
        The share of the rows that early stopping holds out, unless `fit` is given `X_val`.
    n_iter_no_change : int
    visible : {"auto", "grey"}
        "grey" takes values from 0 to 1 as the probabilities of binary units. The score of a grey
        row is a lower bound on the mean log p(x) of the binary rows that it stands for.
    categories : "auto", list or dict
        Each column's levels, if they are not to be found from the data.
    as_given : bool or list of columns
        Take these columns, or all the data, as they are, and raise no `AmbiguousDataError`.
    random_state : int or numpy.random.Generator, optional
    n_threads : int, optional
        Results do not depend on it.
    verbose : bool

    Attributes
    ----------
    weights_ : array of shape (visible units, n_hidden)
    visible_bias_, hidden_bias_ : arrays
    categories_ : list of arrays
    n_parameters_ : int
    n_iter_ : int
    validation_scores_ : array
        With validation rows: their mean log-likelihood after each epoch. Where an exact sum
        would be slow it is a quick estimate, good for comparing epochs but not for quoting.
    best_validation_score_ : float
    converged_ : bool
        Only after method="exact": whether `tol` was met.

    Examples
    --------
    Two rows are equally common, so the best score is -log 2.

    >>> import numpy as np
    >>> import pylod
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 50, axis=0)
    >>> rbm = pylod.RBM(2, random_state=0).fit(X)
    >>> print(f"{rbm.score(X):.1f}")
    -0.7
    >>> rbm.transform(X).shape
    (100, 2)
    """

    _fitted = ("_trainer", "_estimate", "_learnt", "_needs_balance")
    _takes_gaps = True
    _trainer: Trainer | None
    _estimate: Estimate | None
    _learnt: Net  # This is the net as training left it, before any balancing.
    _needs_balance = False  # Only `partial_fit` leaves the balancing for later.

    def __init__(
        self,
        n_hidden: int = 8,
        *,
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
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        visible: Visible = "auto",
        categories: Declared = "auto",
        as_given: AsGiven = False,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_hidden = n_hidden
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
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.visible = visible
        self.categories = categories
        self.as_given = as_given
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        visible_bias: ArrayLike,
        hidden_bias: ArrayLike,
        *,
        visible: Visible = "auto",
        categories: Declared = "auto",
        random_state: Seed = None,
    ) -> Self:
        """An RBM with the given parameters. `weights` has the shape (visible units, hidden).

        Its columns are 0 or 1, unless `categories` lists the levels of each. With
        ``visible="grey"`` it takes any value from 0 to 1.
        """
        levels, machine = given_rbm(weights, visible_bias, hidden_bias, categories)
        rbm = cls(
            machine.hidden.n_units,
            visible=visible,
            categories=categories,
            random_state=random_state,
        )
        rbm._is_grey = is_grey(visible)
        if rbm._is_grey and any(labels.tolist() != [0, 1] for labels in levels.categories):
            raise ValueError("visible='grey' needs columns that all have the levels 0 and 1")
        return rbm._adopt(levels, machine, as_generator(random_state))

    @classmethod
    def from_sklearn(cls, rbm: Any, *, visible: Visible = "auto") -> Self:
        """The same model as a fitted `sklearn.neural_network.BernoulliRBM`."""
        if not hasattr(rbm, "intercept_visible_"):
            raise TypeError(f"expected a fitted BernoulliRBM, got {rbm!r}")
        ours = cls.from_parameters(
            rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_, visible=visible
        )
        if hasattr(rbm, "feature_names_in_"):
            ours._set_levels(replace(ours._levels, names=tuple(rbm.feature_names_in_)))
        return ours

    @property
    def weights_(self) -> Floats:
        return read_only(self._distribution.weights)

    @property
    def visible_bias_(self) -> Floats:
        return read_only(self._distribution.visible_bias)

    @property
    def hidden_bias_(self) -> Floats:
        return read_only(self._distribution.hidden_bias)

    @property
    def n_parameters_(self) -> int:
        return self.weights_.size + sum(self.weights_.shape)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Fit the RBM to the rows of X, from a random start.

        Parameters
        ----------
        X, y
            `y` is there for pipelines, and is not used.
        sample_weight : array, Frequencies or SurveyDesign, optional
        X_val : array or data frame, optional
            Rows to score after each epoch, for `validation_scores_` and `early_stopping`.
        callback : function, optional
            Gets a fitted copy of the model after each epoch, and ends the fit by returning True.
        """
        return self._learn_first(*self._read(X, y, sample_weight), X_val, callback)

    @available_if(lambda self: self.method != "exact")
    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train for one pass over these rows, from the present weights, momentum and chains.

        Batches must come in random order, because each one pushes out the earlier ones. A batch
        that is plainly unlike those raises `AmbiguousDataError`, unless `as_given` is True.
        """
        generator = as_generator(self.random_state)
        if goes_on := self.__sklearn_is_fitted__():
            levels, rows, machine = (
                self._levels,
                self._rows(X, sample_weight, y),
                self._learnt.top,
            )
            if machine.hidden.n_units != self.n_hidden:
                raise ValueError("n_hidden has changed since the last call: use fit to start anew")
        else:
            levels, rows = self._read(X, y, sample_weight)
            [machine] = self._random_starts(Units(levels.counts), rows, generator)
        net, stream = Net(machine), self._followed(levels, rows, sample_weight)
        settings = self._chain_settings(net, rows, max_iter=1, decay=False)
        n_iter = getattr(self, "n_iter_", 0) + 1
        if goes_on:
            net = streaming.before_batch(net, rows, settings, n_iter)
        else:
            net = mixing.prepared(net, rows, settings, is_random=True)
        trainer = getattr(self, "_trainer", None) or Trainer.start(net, rows, settings, generator)
        net, trainer = trainer.run(net, rows, settings)
        self._history, self._weighting = stream
        self._adopt(levels, net.top, None if goes_on else generator, trainer, n_iter)
        self._needs_balance = streaming.needs_balance(net, settings)
        return self

    def transform(self, X: Any) -> Floats:
        """Each hidden unit's posterior probability of being on."""
        return self._conditioner.hidden_means(self._states(X))

    def log_partition(self) -> float:
        """The exact log Z, by enumerating the smaller layer."""
        return self._exact_log_z("use estimate_log_partition()")

    def estimate_log_partition(
        self,
        random_state: Seed = None,
        *,
        X: Any = None,
        n_chains: int = 100,
        n_steps: int | Auto = "auto",
    ) -> Estimate:
        """Estimate log Z by annealed importance sampling, with its error and a 95% interval.

        Chains begin in the modes of the training data and of the RBM itself. A third as many run
        backwards. If the two directions disagree, the interval widens with a warning, and past a
        nat the value is NaN. The value is also NaN if a few chains hold all the weight, and there
        is then only a lower bound. `n_steps="auto"` tries 1,000, 5,000, 25,000 and 100,000 steps,
        and stops once the chains agree.

        Pass typical rows as `X` if the RBM was not fitted here. If it is too large for
        `log_partition`, `score` uses the value from now until the weights change.
        """
        machine = self._distribution
        if X is not None:
            machine = with_modes(self._net, self._rows(X, None), True, self.n_threads).top
        log_z = annealing.estimate_log_partition(
            machine, n_chains, n_steps, as_generator(random_state), self.n_threads
        )
        self._estimate = None if np.isnan(log_z.value) else log_z
        return log_z

    def free_energy(self, X: Any) -> Floats:
        """F(x) = -log Σ_y exp(xᵀWy + bᵀx + cᵀy) for each row, so that log p(x) = -F(x) - log Z."""
        return -self._conditioner.log_mass(self._states(X))

    def gibbs(
        self, X: Any, n_steps: int = 1, random_state: Seed = None, *, fixed: ArrayLike | None = None
    ) -> Table:
        """Each row after `n_steps` of blocked Gibbs sampling, x → y → x.

        `fixed` holds cells as they are. It is True or False for each of the model's columns, or
        for each cell. Gaps are never held; they and grey values begin as draws.

        Without `random_state`, each call draws anew from a stream that the model's own
        `random_state` began, so a loop of calls is a proper chain and can be repeated.
        """
        cells = self._states(X)[:]  # as dense as the result
        check_count("n_steps", n_steps, 1, annealing.MAX_STEPS)
        is_held = None if fixed is None else held_units(self._levels, fixed, len(cells))
        seed = self._gibbs_seed(random_state)
        return self._decode(self._conditioner.gibbs(cells, is_held, n_steps, seed))

    def markov_chain(self) -> MarkovChain:
        """The chain x → y → x of `gibbs` over the visible states, numbered in C order."""
        machine = self._distribution
        check_n_states(machine.visible.n_states)
        check_count("the number of hidden states", machine.hidden.n_states, 1, MAX_LAYER_STATES)
        return MarkovChain(machine.gibbs_transition())

    def transposed(self, n_hidden: int | None = None) -> Self:
        """The RBM with the same distribution and its layers swapped: Wᵀ, and swapped biases.

        Stacked on this RBM, it leaves the likelihood as it is. If `n_hidden` is more than this
        RBM's visible units, the extra units get zero weights.
        """
        machine = self._distribution
        if not machine.visible.is_binary:
            raise ValueError("categorical visible units cannot become binary hidden ones")
        n_visible = machine.visible.n_units
        width = check_count("n_hidden", n_visible if n_hidden is None else n_hidden, n_visible)
        check_net_size([machine.hidden.n_units, width])
        extra = (0, width - n_visible)
        weights = np.pad(machine.weights.T, ((0, 0), extra))
        hidden_bias = np.pad(machine.visible_bias, extra)
        other = self.from_parameters(
            weights, machine.hidden_bias, hidden_bias, random_state=self.random_state
        )
        other._weighting = self._weighting
        return other.set_params(n_threads=self.n_threads)

    def unroll(self, n_layers: int) -> SigmoidBeliefNet:
        """The directed net of `n_layers` hidden layers y, x, y, …, all with this RBM's weights.

        Its top layer has the RBM's marginal as a complementary prior. So it has the RBM's p(x), and
        its exact posterior is factorial at each step: the same arcs, reversed.
        """
        net = Net(self._distribution)
        for _ in range(check_count("n_layers", n_layers, 1, MAX_LAYERS)):
            net = net.under(net.top.transposed())
        sizes = tuple(units.n_units for units in net.layers[1:-1])
        unrolled = SigmoidBeliefNet(sizes, categories=self.categories, n_threads=self.n_threads)
        unrolled._weighting = self._weighting
        return unrolled._take(self._levels, net)

    @property
    def _net(self) -> Net:  # type: ignore[override]
        """The net, balanced on demand in a stream, since that costs far more than a batch."""
        if not self._needs_balance:
            return self._learnt
        if "balanced" not in self._cache:
            self._cache["balanced"] = streaming.with_shares_of_modes(self._learnt, self.n_threads)
        return self._cache["balanced"]

    @property
    def _saved_net(self) -> Net:
        return self._learnt

    @property
    def _distribution(self) -> Bipartite:
        check_fitted(self)
        return self._net.top

    @property
    def _conditioner(self) -> Conditioner:
        return Conditioner(self._distribution, self.n_threads)

    @property
    def _takes_sparse(self) -> bool:
        return self.method != "exact" and self.visible != "grey"

    def _gap_probabilities(self, rows: NDArray[Any]) -> list[Floats]:
        return self._visible.by_level(self._conditioner.visible_means(self._cells_of(rows)))

    def _draw_gaps(self, rows: NDArray[Any], rng: np.random.Generator) -> Codes:
        return self._visible.codes(self._conditioner.draw(self._cells_of(rows), rng))

    def _log_likelihood(self, states: Cells) -> Floats:
        given = None if self._distribution.is_enumerable else self._estimate
        log_z = self._log_z() if given is None else given.value
        return self._conditioner.log_mass(states) - log_z

    def _read(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> tuple[Levels, VisibleCases]:
        """Begin a new fit by reading its rows."""
        self._forget()
        if is_grey(self.visible):
            self._is_grey = True
        return self._first_rows(X, y, sample_weight, [check_count("n_hidden", self.n_hidden)])

    def _random_starts(
        self, visible: Units, rows: VisibleCases, generator: np.random.Generator
    ) -> list[Bipartite]:
        n_starts = check_count("n_init", self.n_init, 1, 10_000) if self.method == "exact" else 1
        if self.method == "exact":
            exact_gradient.check_size(visible, Units.binary(self.n_hidden))
        rates = rows.rates(visible)
        return [random_bipartite(visible, self.n_hidden, rates, generator) for _ in range(n_starts)]

    def _learn_first(
        self,
        levels: Levels,
        rows: VisibleCases,
        X_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        self._begin_history(levels, rows)
        rows, watch = self._watch(levels, rows, X_val, callback)
        generator = as_generator(self.random_state)
        starts = self._random_starts(Units(levels.counts), rows, generator)
        return self._learn(levels, [Net(start) for start in starts], rows, generator, watch)

    def _chain_settings(self, net: Net, rows: VisibleCases, **options: Any) -> TrainingOptions:
        return self._settings(
            [net.top.visible.n_units, net.top.hidden.n_units],
            rows,
            persistent=check_choice("method", self.method, METHODS) == "pcd",
            jumps=check_flag("jumps", self.jumps) and self.method == "pcd",
            n_gibbs_steps=check_count("n_gibbs_steps", self.n_gibbs_steps),
            **options,
        )

    def _learn(
        self,
        levels: Levels,
        starts: list[Net],
        rows: VisibleCases,
        generator: np.random.Generator,
        watch: Watch | None,
        is_random: bool = True,
    ) -> Self:
        """Become the RBM at the top of a net, trained on the posterior of the layers below it."""
        if check_choice("method", self.method, METHODS) == "exact":
            if watch:
                raise ValueError(
                    "method='exact' has no epochs to watch: leave out early_stopping, X_val and "
                    "callback"
                )
            machine, ascent = exact_gradient.fit_top(
                starts,
                rows,
                check_non_negative("weight_decay", self.weight_decay),
                check_iterations(self.max_iter),
                self.tol,
                self.verbose,
            )
            net = with_modes(replace(starts[0], top=machine), rows, True, self.n_threads)
            self._adopt(levels, net.top, generator, None, ascent.n_iter, ascent.converged)
            return self._with_scores([])
        [net] = starts
        settings = self._chain_settings(net, rows)
        net = mixing.prepared(net, rows, settings, is_random)
        net, trainer, n_iter = self._train(net, rows, settings, generator, watch)
        net = mixing.finished(net, rows, settings, trainer)
        warn_of_stuck_units(net, net.depth + 1, rows, self.n_threads)
        check_stage(net, rows, settings)
        self._take(levels, net, trainer, n_iter, generator)
        return self._with_scores(watch.scores if watch else [])

    def _take(
        self,
        levels: Levels,
        net: Net,
        trainer: Trainer,
        n_iter: int,
        generator: np.random.Generator | None = None,
    ) -> Self:
        trainer = replace(trainer, memories=[memory for memory in trainer.memories if memory])
        generator = generator or np.random.default_rng(trainer.seed)
        return self._adopt(levels, net.top, generator, trainer, n_iter)

    def _adopt(
        self,
        levels: Levels,
        machine: Bipartite,
        generator: np.random.Generator | None,
        trainer: Trainer | None = None,
        n_iter: int = 0,
        converged: bool | None = None,
    ) -> Self:
        self._learnt, self._trainer, self._estimate = Net(machine), trainer, None
        self._needs_balance = False
        return self._finish(levels, n_iter, converged, generator)

    def _state(self) -> dict[str, Any]:
        log_z = self._estimate
        return (
            super()._state()
            | {
                "trainer": saved.trainer_state(self._trainer),
                "log_partition": log_z and [log_z.value, log_z.stderr, log_z.low, log_z.high],
                "is_grey": self._is_grey,
            }
            | ({"needs_balance": True} if self._needs_balance else {})
        )

    def _restore(self, state: dict[str, Any]) -> None:
        net = self._restored_net(state)
        if net.depth or not net.top.hidden.is_binary or not net.top.hidden.n_units:
            raise ValueError("the saved net is not an RBM")
        estimate = entry(state, "log_partition")
        if estimate is not None:
            estimate = Estimate(*check_parameter("log_partition", estimate, (4,)).tolist())
        self._trainer = saved.restored_trainer(entry(state, "trainer"), net)
        self._learnt, self._estimate = net, estimate
        self._needs_balance = entry({"needs_balance": False} | state, "needs_balance", bool)
        if self._needs_balance and net.top.modes is None:
            raise ValueError("the saved RBM lacks the modes of its stream")
        # An older file does not say how the RBM was fitted, so its setting must tell.
        self._is_grey = entry({"is_grey": self.visible == "grey"} | state, "is_grey", bool)
        super()._restore(state)


def is_grey(visible: str) -> bool:
    return check_choice("visible", visible, get_args(Visible)) == "grey"
