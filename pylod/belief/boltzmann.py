"""The general Boltzmann machine."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pylod._support.checks import as_generator, check_choice, check_count, check_non_negative
from pylod._support.saved_values import entry
from pylod._support.types import Auto, Codes, Floats, Seed
from pylod.belief.base import saved
from pylod.belief.base.given import declared_levels, given_pairwise
from pylod.belief.base.units_model import MAX_SAMPLED_CELLS, UnitsModel, read_only
from pylod.belief.distributions.bipartite import log_sum
from pylod.belief.distributions.pairwise import Pairwise, free_pairs
from pylod.belief.distributions.units import States, Units
from pylod.belief.inference.annealing import MAX_STEPS
from pylod.belief.inference.encoders import LogPriorEncoder, check_posterior_size
from pylod.belief.inference.pairwise_annealing import anneal, clamped_log_mass
from pylod.belief.inference.score_warnings import say_estimated
from pylod.belief.inputs import encode_rows
from pylod.belief.learning.doubts import check_machine
from pylod.belief.learning.options import (
    FEWEST_AUTO_EPOCHS,
    MAX_BATCH_CELLS,
    UPDATES_FOR_SMALL_TABLES,
    check_epochs,
    check_iterations,
    check_rate,
    safe_updates,
)
from pylod.belief.learning.pairwise_learning import Learner
from pylod.data.columns import Table
from pylod.data.levels import Declared, Levels
from pylod.data.questions import AsGiven
from pylod.estimator import check_fitted
from pylod.markov.chains import MarkovChain, check_n_states
from pylod.metrics.encoder import Encoder

MAX_UNITS = 4096


class BoltzmannMachine(UnitsModel):
    """A Boltzmann machine, p(s) ∝ exp(sᵀWs / 2 + bᵀs), in which any two units may be joined.

    W is symmetric with a zero diagonal, so p(s_i = 1 | the rest) = σ(Σ_j W_ij s_j + b_i). A state s
    lists the visible units, made from the columns as for `RBM`, and then the hidden ones.

    Parameters
    ----------
    n_hidden : int
        With 0 the machine is fully visible, and its log-likelihood is concave.
    method : {"pcd", "exact"}
        Adam on persistent Gibbs chains that jump between the data's clusters, with a rate that
        falls to zero; or L-BFGS on the exact gradient, which enumerates every state.
    n_gibbs_steps : int
        Sweeps of each chain for each update.
    max_iter : int or "auto"
        Epochs, or iterations of L-BFGS. "auto" is 5,000 updates or iterations, and fewer updates
        for a table with few rows to a column.
    batch_size, learning_rate, weight_decay, n_init, tol
        As for `RBM`.
    categories, as_given, random_state, n_threads, verbose
        As for `RBM`.

    Attributes
    ----------
    weights_ : array of shape (units, units)
    bias_ : array of shape (units,)
    categories_ : list of arrays
    n_parameters_ : int
    n_iter_ : int
    converged_ : bool
        Only after method="exact": whether `tol` was met.
    """

    _fitted = ("_pairwise",)
    _pairwise: Pairwise

    def __init__(
        self,
        n_hidden: int = 0,
        *,
        method: Literal["pcd", "exact"] = "pcd",
        max_iter: int | Auto = "auto",
        n_gibbs_steps: int = 1,
        batch_size: int = 100,
        learning_rate: float | Auto = "auto",
        weight_decay: float = 0.0,
        n_init: int = 5,
        tol: float = 1e-5,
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
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.n_init = n_init
        self.tol = tol
        self.categories = categories
        self.as_given = as_given
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        bias: ArrayLike,
        *,
        n_hidden: int = 0,
        categories: Declared = "auto",
        random_state: Seed = None,
    ) -> Self:
        """A machine with the given parameters, whose last `n_hidden` units are hidden.

        Its columns are 0 or 1, unless `categories` lists the levels of each.
        """
        n_units = check_count("the number of biases", np.size(bias), 1, MAX_UNITS)
        n_visible = n_units - check_count("n_hidden", n_hidden, 0, n_units - 1)
        levels = declared_levels(categories, n_visible)
        machine = cls(n_hidden, categories=categories, random_state=random_state)
        checked = given_pairwise(levels, n_hidden, weights, bias)
        return machine._adopt(levels, checked, 0, None, as_generator(random_state))

    @property
    def weights_(self) -> Floats:
        return read_only(self._distribution.weights)

    @property
    def bias_(self) -> Floats:
        return read_only(self._distribution.bias)

    @property
    def n_parameters_(self) -> int:
        return len(self.bias_) + int(free_pairs(self._distribution.units).sum()) // 2

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine by maximum likelihood. `sample_weight` is as for `RBM.fit`."""
        self._forget()
        is_exact = check_choice("method", self.method, ("pcd", "exact")) == "exact"
        n_hidden, generator = (
            check_count("n_hidden", self.n_hidden, 0),
            as_generator(self.random_state),
        )
        levels, rows = self._learn_rows(X, y, sample_weight)
        visible = Units(levels.counts)
        n_units = check_count("the number of units", visible.n_units + n_hidden, 0, MAX_UNITS)
        learner = Learner(
            visible, n_hidden, rows, check_non_negative("weight_decay", self.weight_decay)
        )
        if is_exact:
            learner.machine(learner.random_point(generator)).check_enumerable()
            n_starts = check_count("n_init", self.n_init, 1, 10_000)
            starts = [learner.random_point(generator) for _ in range(n_starts if n_hidden else 1)]
            point, n_iter, converged = learner.by_exact_gradient(
                starts, check_iterations(self.max_iter), self.tol, self.verbose
            )
            return self._adopt(levels, learner.machine(point), n_iter, converged, generator)
        batch_size = check_count("batch_size", self.batch_size, 1, MAX_BATCH_CELLS // (n_units + 1))
        n_epochs, n_rows = check_epochs(self.max_iter, rows, batch_size, visible.n_units)
        if n_rows is not None:  # No rows are held out, so "auto" ends before any are memorised.
            n_updates = min(safe_updates(rows, visible.n_units), UPDATES_FOR_SMALL_TABLES)
            n_epochs = max(round(n_updates * batch_size / n_rows), FEWEST_AUTO_EPOCHS)
        machine = learner.by_persistent_chains(
            n_epochs,
            n_rows or rows.per_epoch,
            batch_size,
            check_rate(self.learning_rate, n_units, adaptive=True),
            check_count("n_gibbs_steps", self.n_gibbs_steps),
            generator,
            self.n_threads,
            self.verbose,
        )
        if n_rows is not None:
            check_machine(machine, rows, self.n_threads)
        return self._adopt(levels, machine, n_epochs, None, generator)

    def transform(self, X: Any) -> Floats:
        """Each hidden unit's exact posterior probability of being on."""
        states, machine = self._states(X)[:], self._distribution
        return np.concatenate(
            [softmax(table, axis=1) @ machine.hidden_states for _, table in machine.clamped(states)]
        )

    def energy(self, states: ArrayLike) -> Floats:
        """The energy -(sᵀWs / 2 + bᵀs) of each state s, a row of 0 and 1 over all the units."""
        return -self._distribution.exponent(self._check_states(states))

    def gibbs(self, states: ArrayLike, n_steps: int = 1, random_state: Seed = None) -> States:
        """The states after `n_steps` Gibbs sweeps, which visit the units in a fixed order.

        A state is a row of 0 and 1 over all the units. `random_state` is as for `RBM.gibbs`.
        """
        start, n_sweeps = self._check_states(states), check_count("n_steps", n_steps)
        return self._distribution.sweep(
            start, n_sweeps, self._gibbs_seed(random_state), self.n_threads
        )

    def log_partition(self) -> float:
        """The exact log Z, by enumerating every state."""
        machine = self._distribution
        if "log_z" not in self._cache:
            self._cache["log_z"] = machine.log_partition()
        return self._cache["log_z"]

    def sufficient_statistics(
        self, X: Any = None, sample_weight: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """The exact E[s] and E[ssᵀ]: of the model, or with the visible units clamped to X.

        The gradient of the mean log-likelihood is the statistics of X minus those of the model.
        """
        if X is not None:
            rows = self._rows(X, sample_weight)
            return self._distribution.data_moments(rows.states, rows.shares)[1:]
        if sample_weight is not None:
            raise ValueError("sample_weight was given without X")
        return self._distribution.model_moments()[1:]

    def sample(
        self, n: int = 1, random_state: Seed = None, *, n_steps: int | None = None
    ) -> tuple[Table, States]:
        """Independent draws: rows in the data's own labels, and the hidden units.

        Without `n_steps` they are exact. With it, each is the end of that many Gibbs sweeps, with
        jumps between the data's clusters, which works at any size and is approximate.
        """
        machine, generator = self._distribution, as_generator(random_state)
        check_count("n", n, 1, MAX_SAMPLED_CELLS // (2 * len(machine.bias) + 1))
        if n_steps is None:
            states = machine.sample(n, generator)
        else:
            n_sweeps = check_count("n_steps", n_steps, 1, MAX_STEPS)
            states = machine.settled(n, n_sweeps, generator, self.n_threads)
        visible, hidden = np.hsplit(states, [machine.visible.n_units])
        return self._decode(visible), hidden

    def markov_chain(self) -> MarkovChain:
        """The random-scan Gibbs sampler, over the joint states of all the variables."""
        machine = self._distribution
        check_n_states(machine.units.n_states)
        counts = machine.units.counts
        return MarkovChain.gibbs(
            softmax(np.concatenate(list(machine.free()))).reshape(counts[counts > 1])
        )

    @property
    def _distribution(self) -> Pairwise:
        check_fitted(self)
        return self._pairwise

    @property
    def _n_latent_units(self) -> int:
        return self._distribution.n_hidden

    @property
    def _takes_sparse(self) -> bool:
        return False  # Its weights grow with the square of the columns.

    def _check_states(self, states: ArrayLike) -> States:
        array, units = np.asarray(states), self._distribution.units
        if array.ndim != 2 or array.shape[1] != units.n_units:
            raise ValueError(
                f"states must have a column for each of the {units.n_units} units, visible and "
                f"hidden, got shape {array.shape}"
            )
        if not ((array == 0) | (array == 1)).all() or not units.is_distribution(array.astype(int)):
            raise ValueError("states must be 0 or 1, with at most one unit on for each variable")
        return array.astype(np.uint8)

    def _log_likelihood(self, states: States) -> Floats:
        machine = self._distribution
        if machine.lists_hidden_states:
            log_mass = machine.log_unnormalised(states)
        else:
            say_estimated(
                f"{machine.n_hidden} hidden units are too many to sum over, so the scores are "
                "estimates from annealed chains, which err low"
            )
            log_mass = clamped_log_mass(machine, states, np.random.default_rng(0), self.n_threads)
        if machine.is_enumerable:
            return log_mass - self.log_partition()
        return log_mass - self._annealed_log_z(partial(anneal, machine, n_threads=self.n_threads))

    def _encoder(self, posterior: str = "generative") -> Encoder:
        if posterior != "generative":
            raise ValueError("BoltzmannMachine has no recognition posterior: its own is exact")
        return _HiddenEncoder(self._distribution, self._levels).fitted_under(self._weighting)

    def _adopt(
        self,
        levels: Levels,
        machine: Pairwise,
        n_iter: int,
        converged: bool | None,
        generator: np.random.Generator,
    ) -> Self:
        self._pairwise = machine
        return self._finish(levels, n_iter, converged, generator)

    def _state(self) -> dict[str, Any]:
        machine = self._pairwise
        own = {"weights": machine.weights, "bias": machine.bias} | saved.modes_state(machine.modes)
        return super()._state() | own

    def _restore(self, state: dict[str, Any]) -> None:
        levels, bias = entry(state, "levels", Levels), entry(state, "bias", np.ndarray)
        n_hidden = check_count("n_hidden", bias.size - Units(levels.counts).n_units, 0)
        machine = given_pairwise(levels, n_hidden, entry(state, "weights"), bias)
        self._pairwise = replace(machine, modes=saved.restored_modes(state, machine.units))
        super()._restore(state)


class _HiddenEncoder(LogPriorEncoder):
    def __init__(self, machine: Pairwise, levels: Levels) -> None:
        super().__init__(levels)
        self.machine = machine

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return (2,) * self.machine.n_hidden

    def encode(self, X: Any) -> Codes:
        return encode_rows(self.levels, X)

    def log_prior(self) -> Floats:
        return self._log_prior

    def posterior(self, codes: Codes) -> Floats:
        check_posterior_size(len(codes), len(self.machine.hidden_states))
        tables = self.machine.clamped(self.machine.visible.states(codes))
        return np.concatenate([softmax(table, axis=1) for _, table in tables])

    def log_likelihood(self, codes: Codes) -> Floats:
        return self.machine.log_unnormalised(self.machine.visible.states(codes)) - self._log_z

    @cached_property
    def _log_z(self) -> float:
        return self.machine.log_partition()

    @cached_property
    def _log_prior(self) -> Floats:
        log_z, total = self._log_z, np.full(len(self.machine.hidden_states), -np.inf)
        for codes in self.observed_states():
            for _, table in self.machine.clamped(self.machine.visible.states(codes)):
                total = np.logaddexp(total, log_sum(table.T))
        return total - log_z
