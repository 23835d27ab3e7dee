"""An RBM given some of each row: exactly where a sum is in reach, and by annealing elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pylod._support.blocks import blocks
from pylod._support.types import Floats
from pylod.belief.distributions.bipartite import Bipartite, draw
from pylod.belief.distributions.gaps import (
    ROWS_AT_ONCE,
    Completions,
    OverHidden,
    bits_in_gaps,
    every_completion,
)
from pylod.belief.distributions.net import Net
from pylod.belief.distributions.units import Cells, States
from pylod.belief.inference.annealing import Annealer, known_modes
from pylod.belief.inference.score_warnings import say_estimated

# A sum over this many hidden units costs about as much for each row as annealing does.
MAX_HIDDEN_BITS = 16
MAX_GAP_BITS = 12


class _Filled(Completions):
    def __init__(self, machine: Bipartite, ways: Cells, log_masses: Floats) -> None:
        super().__init__(ways, log_masses)
        self.machine = machine

    def hidden_means(self) -> Floats:
        return self.mean(self.machine.hidden_means)


class _Sampled(_Filled):
    def visible_means(self) -> Floats:
        """The means after one more Gibbs step, which are far less noisy than the states."""
        machine, generator = self.machine, np.random.default_rng(0)
        return self.mean(
            lambda x: machine.visible.probabilities(
                machine.down(draw(machine.hidden, machine.up, x, generator))
            )
        )


_Sum: TypeAlias = OverHidden | _Filled


@dataclass(frozen=True)
class Conditioner:
    """Answers questions about an RBM's rows, with their gaps summed out.

    `roughly` is for watching a fit: it samples sooner, takes fewer steps, and does not warn.
    """

    machine: Bipartite
    n_threads: int | None
    roughly: bool = False

    def log_mass(self, cells: Cells) -> Floats:
        """log Z p(the known units) for each row."""
        return self._gather(cells, lambda part: part.log_mass, self.machine.log_unnormalised)

    def hidden_means(self, cells: Cells) -> Floats:
        return self._gather(cells, lambda part: part.hidden_means(), self.machine.hidden_means)

    def visible_means(self, cells: Cells) -> Floats:
        """The posterior means of the visible units, which are valid only at the gaps."""
        return self._gather(cells, lambda part: part.visible_means(), np.asarray)

    def draw(self, cells: Cells, generator: np.random.Generator) -> States:
        """A posterior draw of the visible units, which is valid only at the gaps."""
        return self._gather(cells, lambda part: part.draw(generator), np.uint8, generator)

    def gibbs(
        self, cells: Cells, is_held: NDArray[np.bool_] | None, n_steps: int, seed: int
    ) -> States:
        """The states after `n_steps` Gibbs steps. Gaps and grey values begin as draws."""
        states, given = cells, None
        if cells.dtype != np.uint8:
            generator = np.random.default_rng(seed)
            states = known_modes(self.machine, generator).completed(cells, generator)
        if is_held is not None:
            given = np.where(is_held & ~np.isnan(cells), states, np.nan).astype(np.float32), None
        network = Net(self.machine).compiled()
        return network.anneal(states, np.ones(n_steps + 1), seed, self.n_threads, given=given)[0]

    def _gather(
        self,
        cells: Cells,
        of_sum: Callable[[_Sum], NDArray[Any]],
        of_complete: Callable[[Cells], Any],
        generator: np.random.Generator | None = None,
    ) -> NDArray[Any]:
        if cells.dtype == np.uint8 or not (bits := bits_in_gaps(self.machine.visible, cells)).any():
            return of_complete(cells)
        sums = self._sums(cells, bits, generator or np.random.default_rng(0))
        parts = [(at, of_sum(part)) for at, part in sums]
        if len(complete := np.flatnonzero(bits == 0)):
            parts.append((complete, of_complete(cells[complete])))
        places, values = map(np.concatenate, zip(*parts, strict=True))
        return values[places.argsort()]

    def _sums(
        self, cells: Cells, bits: Floats, generator: np.random.Generator
    ) -> Iterator[tuple[NDArray[np.intp], _Sum]]:
        machine, n_hidden = self.machine, self.machine.hidden.n_units
        hidden_limit, gap_limit = (10, 4) if self.roughly else (MAX_HIDDEN_BITS, MAX_GAP_BITS)
        sums_hidden = n_hidden <= hidden_limit
        is_few = bits <= (min(gap_limit, n_hidden - 10) if sums_hidden else gap_limit)
        for row in np.flatnonzero(is_few & (bits > 0)).tolist():
            ways = every_completion(machine.visible, cells[row])
            log_masses = machine.log_unnormalised(ways)
            yield np.array([row]), _Filled(machine, ways[None], log_masses[None])
        rest = np.flatnonzero(~is_few & (bits > 0))
        if sums_hidden:
            for some in blocks(len(rest), 1, ROWS_AT_ONCE):
                yield rest[some], OverHidden(machine, cells[rest[some]])
        elif len(rest):
            n_chains, n_steps = (4, 40) if self.roughly else (64, 60)
            if not self.roughly:
                say_estimated(
                    f"rows whose gaps have over {2**MAX_GAP_BITS:,} states are too many to sum "
                    f"over with more than {MAX_HIDDEN_BITS} hidden units, so their results are "
                    f"estimates from {n_chains} chains each"
                )
            annealer = Annealer(machine, known_modes(machine, generator), generator, self.n_threads)
            for some in blocks(len(rest), n_chains * max(machine.weights.shape)):
                ends, log_weights = annealer.given(cells[rest[some]], n_chains, n_steps)
                yield rest[some], _Sampled(machine, ends, log_weights - np.log(n_chains))
