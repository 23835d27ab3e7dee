"""A small latent class model of a layer, which guides chains' jumps and starts annealing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pylod._kernels import layers
from pylod._support.blas import single_blas_thread
from pylod._support.blocks import blocks
from pylod._support.draws import draw_categories
from pylod._support.types import Floats
from pylod.belief.distributions.units import Cells, States, Units

# The data get half of the kernel's classes, and annealing adds as many of the RBM's own modes.
MAX_MODES = layers.MAX_CLASSES // 2


@dataclass(frozen=True, eq=False)
class Modes:
    """q(x) = Σ_k shares[k] q(x | k), where each class has independent variables."""

    units: Units
    logits: Floats  # (classes, units)
    shares: Floats
    # The modes were learnt from this many rows, against which a stream weighs new ones.
    n_rows: int = 1000

    @classmethod
    def independent(cls, units: Units, logits: Floats) -> Self:
        """The distribution of independent variables, as a single class."""
        return cls(units, logits[None], np.ones(1))

    @classmethod
    def blend(cls, parts: list[tuple[float, Self]]) -> Self:
        shares = np.concatenate([weight * part.shares for weight, part in parts])
        logits = np.vstack([part.logits for _, part in parts])
        return cls(parts[0][1].units, logits, shares / shares.sum())

    def compiled(self, log_parts: Floats | float = 0.0) -> layers.Mixture:
        offsets = np.log(self.shares) - self.units.log_normaliser(self.logits)
        return layers.Mixture(self.logits, offsets, self.shares, log_parts)

    def parts(self) -> Floats:
        """Each class's mean posterior for its own draws: 1 if it stands alone, ½ beside a twin."""
        classes = np.arange(len(self.shares)).repeat(16)
        posterior = self.posterior(self.units.draw(self.logits[classes], np.random.default_rng(0)))
        return posterior[np.arange(len(classes)), classes].reshape(-1, 16).mean(axis=1).clip(1e-6)

    def log_joint(self, cells: Cells) -> Floats:
        """log q(x, k) for each row and class, with gaps summed out."""
        parts = blocks(len(cells), self.units.n_units)
        with single_blas_thread():
            tables = [self.units.log_known(cells[rows], self.logits) for rows in parts]
        return np.concatenate(tables) + np.log(self.shares)

    def posterior(self, cells: Cells) -> Floats:
        return softmax(self.log_joint(cells), axis=1)

    def draw(self, n: int, generator: np.random.Generator) -> States:
        classes = generator.choice(len(self.shares), n, p=self.shares)
        return self.units.draw(self.logits[classes], generator)

    def evidence(self, cells: Cells) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The cells and their posterior over the classes, as the kernel's `evidence` struct."""
        return np.ascontiguousarray(cells, np.float32), self.posterior(cells).astype(np.float32)

    def completed(self, cells: Cells, generator: np.random.Generator) -> States:
        """States that have draws in place of the grey values and the gaps."""
        if cells.dtype == np.uint8:
            return cells
        states = np.empty(cells.shape, np.uint8)
        for rows in blocks(*cells.shape):
            part = cells[rows]
            states[rows] = generator.random(part.shape) < part
            if (gaps := np.isnan(part)).any():
                classes = draw_categories(self.posterior(part), np.arange(len(part)), generator)
                states[rows][gaps] = self.units.draw(self.logits[classes], generator)[gaps]
        return states
