"""Where to look for the states of X that make up C = Σ_x exp(-f(x))."""

import math
from collections.abc import Iterator

import numpy as np

from pylod._kernels import infer
from pylod._kernels.shapes import Shape
from pylod._support.blocks import blocks
from pylod._support.draws import search_line
from pylod._support.types import Codes, Floats
from pylod.data.cases import Cases
from pylod.metrics.encoder import Encoder

UNIFORM_SHARE = 0.5
_MAX_COMPONENTS = 32
_MAX_PROPOSAL_CELLS = 2**22
_CELLS_PER_DRAW = 1 << 22


class StateProposal:
    """A mixture of the uniform distribution, the model, and flattened copies of the model.

    The uniform part bounds every importance weight. The model finds what is rare in a small
    space. In a large one its own rows are too few to matter, and the copies, whose tables are
    raised to the powers 1/2, 1/4, …, reach the borders of its classes, where the states are many.
    An encoder that is no mixture is stood in for by blurred rows of the data.
    """

    def __init__(self, encoder: Encoder, cases: Cases, rng: np.random.Generator) -> None:
        self.counts = encoder.levels.counts
        self.n_threads = getattr(encoder, "n_threads", None)
        self.firsts = self.counts.cumsum() - self.counts
        self.uniform = 1 / self.counts.repeat(self.counts)
        powers = 0.5 ** np.arange(math.ceil(math.log2(len(self.counts)) / 2) + 2)
        n_kept = min(_MAX_COMPONENTS, _MAX_PROPOSAL_CELLS // (len(self.uniform) * len(powers)) + 1)
        model = encoder.components()
        if model is None:
            shares, tables = np.ones(n_kept), self._blurred_rows(cases, n_kept, rng)
        else:
            largest = np.argsort(-model[0], kind="stable")[:n_kept]
            shares, tables = model[0, largest], model[1:, largest]
        # The tables are blurred a little, since no power would lift a zero.
        tables = np.hstack([(tables + 1e-12) ** power for power in powers])
        tables /= np.add.reduceat(tables, self.firsts).repeat(self.counts, axis=0)
        shares = np.tile(shares, len(powers)) * (1 - UNIFORM_SHARE) / (shares.sum() * len(powers))
        parameters = np.block([[UNIFORM_SHARE, shares], [self.uniform[:, None], tables]])
        self.parameters = np.ascontiguousarray(parameters)
        self.shape = Shape(self.counts, [self.parameters.shape[1]])
        self.log_n_states = float(np.log(self.counts).sum())

    def draws(self, n: int, rng: np.random.Generator) -> Iterator[tuple[Codes, Floats]]:
        """Blocks of rows, with the logs of their weights uniform(x) / proposal(x)."""
        for block in blocks(n, len(self.counts), _CELLS_PER_DRAW):
            sizes = rng.multinomial(block.stop - block.start, self.parameters[0])
            codes = np.vstack([self.draw_from(c, size, rng) for c, size in enumerate(sizes)])
            log_density, _ = infer.posterior(
                self.shape, self.parameters, codes, keep=False, n_threads=self.n_threads
            )
            yield codes, -self.log_n_states - log_density

    def draw_from(self, component: int, n: int, rng: np.random.Generator) -> Codes:
        """Draw `n` rows from one component. Component 0 is the uniform distribution."""
        table, n_variables = self.parameters[1:, component], len(self.counts)
        if (self.counts == 2).all():  # images: one comparison is ten times quicker than a search
            return (rng.random((n, n_variables)) < table[1::2]).astype(np.int16)
        variables = np.broadcast_to(np.arange(n_variables), (n, n_variables))
        rows = search_line(table.cumsum(), variables, rng)
        return (rows - self.firsts).clip(0, self.counts - 1).astype(np.int16)

    def _blurred_rows(self, cases: Cases, n: int, rng: np.random.Generator) -> Floats:
        rows = cases.codes[rng.choice(len(cases), n, p=cases.shares)]
        tables = np.tile(0.1 * self.uniform[:, None], n)
        tables[self.firsts + rows, np.arange(n)[:, None]] += 0.9
        return tables
