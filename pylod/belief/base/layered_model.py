"""What sigmoid and deep belief nets share: several layers, a bound, and estimates."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from pylod._support.blocks import blocks
from pylod._support.checks import as_generator, check_count
from pylod._support.types import Auto, Floats, Seed
from pylod.belief.base.net_model import NetModel
from pylod.belief.base.units_model import read_only
from pylod.belief.distributions.net import MAX_LAYER_STATES, MAX_PAIRS_OF_STATES
from pylod.belief.distributions.units import States
from pylod.belief.inference import annealing, importance
from pylod.belief.inference.score_warnings import say_estimated
from pylod.belief.learning.clustering import with_modes
from pylod.estimator import check_fitted
from pylod.metrics.encoder import Encoder
from pylod.metrics.estimate import Estimate, exactly

MAX_LAYERS = 100
_SCORE_SAMPLES = 200


@dataclass(frozen=True)
class HiddenLayer:
    """One hidden layer of a net, to be passed to the measures in place of a model."""

    model: NetModel
    number: int

    def __reduce__(self) -> tuple[Any, ...]:
        # The pickle names no private class.
        return methodcaller("layer", self.number), (self.model,)

    def _encoder(self, posterior: str = "generative") -> Encoder:
        return self.model._encoder(posterior, self.number)


class LayeredModel(NetModel):
    """A net with generative weights leading down and recognition weights leading up."""

    hidden_sizes: Iterable[int]

    @property
    def weights_(self) -> list[Floats]:
        """The generative weights under each hidden layer, of shape (units below, its units)."""
        check_fitted(self)
        return [read_only(affine.weights.T) for affine in self._net.down[: self._n_layers]]

    @property
    def biases_(self) -> list[Floats]:
        """The generative biases of the visible layer and of each hidden one."""
        check_fitted(self)
        biases = [affine.bias for affine in self._net.down] + [self._net.top.hidden_bias]
        return [read_only(bias) for bias in biases[: self._n_layers + 1]]

    @property
    def recognition_weights_(self) -> list[Floats]:
        """The weights up to each hidden layer, with the same shapes as `weights_`."""
        check_fitted(self)
        return [read_only(affine.weights) for affine in self._net.up[: self._n_layers]]

    @property
    def recognition_biases_(self) -> list[Floats]:
        """The recognition biases of each hidden layer."""
        check_fitted(self)
        return [read_only(affine.bias) for affine in self._net.up[: self._n_layers]]

    def layer(self, number: int) -> HiddenLayer:
        """Hidden layer `number`, counted from 1, to pass to `lod` and the other measures.

        With ``posterior="recognition"`` they use the upward pass and not the exact posterior.
        """
        check_fitted(self)
        number = check_count("the layer's number", number, 1, self._n_layers)
        return HiddenLayer(copy.copy(self), number)

    def infer(self, X: Any, random_state: Seed = None) -> list[States]:
        """One draw of each hidden layer for each row, passed up by the recognition weights."""
        states, generator = self._states(X), as_generator(random_state)
        parts = blocks(len(states), states.shape[1], 2**25) if issparse(X) else [slice(None)]
        drawn = (self._net.ascend(states[rows], generator, self.n_threads)[1:] for rows in parts)
        return list(map(np.concatenate, zip(*drawn, strict=True)))[: self._n_layers]

    def bound(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The exact variational lower bound on `score`, in nats.

        It is the mean over the rows of E_q[log p(x, h) - log q(h | x)], where q is the upward pass.
        """
        rows = self._rows(X, sample_weight)
        if not self._net.is_enumerable_to(self._net.depth):
            raise ValueError(
                f"the net is too large to enumerate (the limit is {MAX_LAYER_STATES:,} states for "
                f"a directed layer, and {MAX_PAIRS_OF_STATES:,} for two neighbours): use "
                "estimate_bound"
            )
        log_z = self._exact_log_z("use estimate_bound")
        return float(rows.shares @ self._net.log_unnormalised(rows.states, bound=True) - log_z)

    def estimate_bound(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        *,
        n_samples: int = 100,
        n_chains: int = 100,
        n_steps: int | Auto = "auto",
        random_state: Seed = None,
    ) -> Estimate:
        """An estimate of `bound` for a net of any size, with a standard error and a 95% interval.

        The error is that of the sampling for these rows, not that of drawing other rows.

        Parameters
        ----------
        X, sample_weight
        n_samples : int
            Upward passes for each distinct row.
        n_chains, n_steps
            As for `RBM.estimate_log_partition`, if an RBM too large to enumerate tops the net.
        random_state : int or numpy.random.Generator, optional
        """
        return self._estimate(X, sample_weight, True, n_samples, n_chains, n_steps, random_state)

    def estimate_score(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        *,
        n_samples: int = 1000,
        n_chains: int = 100,
        n_steps: int | Auto = "auto",
        random_state: Seed = None,
    ) -> Estimate:
        """An estimate of `score`, by importance sampling from the recognition weights.

        On average it lies between `bound` and `score`, and rises towards `score` with
        `n_samples`; the interval does not cover that shortfall. Arguments are as for
        `estimate_bound`.
        """
        return self._estimate(X, sample_weight, False, n_samples, n_chains, n_steps, random_state)

    def _estimate(
        self,
        X: Any,
        sample_weight: ArrayLike | None,
        bound: bool,
        n_samples: int,
        n_chains: int,
        n_steps: int | str,
        random_state: Seed,
    ) -> Estimate:
        rows, generator = self._rows(X, sample_weight), as_generator(random_state)
        check_count("n_samples", n_samples, 2, importance.MAX_SAMPLES)
        if self._net.top.is_enumerable:
            log_z = exactly(self._net.top.log_partition(self.n_threads))
        else:
            net = self._net
            top = (net if net.top.modes else with_modes(net, rows, True, self.n_threads)).top
            log_z = annealing.estimate_log_partition(
                top, n_chains, n_steps, generator, self.n_threads
            )
        return importance.estimate_score(
            self._net, rows.states, rows.shares, log_z, n_samples, bound, generator, self.n_threads
        )

    def _log_likelihood(self, states: States) -> Floats:
        net, log_z = self._net, self._log_z()
        if net.is_enumerable_to(net.depth):
            return net.log_unnormalised(states) - log_z
        say_estimated(
            f"this {type(self).__name__} is too large to enumerate, so its scores are estimates "
            f"from {_SCORE_SAMPLES} samples a row, which err low: estimate_score takes more"
        )
        generator = np.random.default_rng(0)
        logs, _ = importance.by_row(net, states, _SCORE_SAMPLES, False, generator, self.n_threads)
        return logs - log_z

    def _sizes(self) -> list[int]:
        return check_hidden_sizes(self.hidden_sizes)


def check_hidden_sizes(sizes: Any) -> list[int]:
    if not isinstance(sizes, list | tuple | np.ndarray) or not 1 <= len(sizes) <= MAX_LAYERS:
        raise ValueError(
            f"hidden_sizes must list from 1 to {MAX_LAYERS} layers, such as (200,), got {sizes!r}"
        )
    return [check_count("each of hidden_sizes", size) for size in sizes]
