"""The distribution that every label model holds: p(x, y) = p(y) Π_i p(x_i|y)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pylod._kernels import infer
from pylod._support.draws import draw_categories
from pylod._support.types import Codes, Floats
from pylod.data.cases import Cases, is_gap
from pylod.mixture.structure import Structure
from pylod.mixture.terms.base import ItemTerm
from pylod.mixture.terms.categorical import towards_uniform


@dataclass(frozen=True, eq=False)
class Mixture:
    """`parameters` has a column per joint latent state, and the rows of each term."""

    structure: Structure
    parameters: Floats
    n_threads: int | None = None

    @property
    def prior(self) -> Floats:
        return self.parameters[0]

    @property
    def answer_probabilities(self) -> Floats:
        """p(x_i = k|y): a row for each level of each coded column."""
        return self.parameters[self.structure.answer_rows]

    @cached_property
    def emissions(self) -> list[Floats]:
        """For each column, a table with a row per class, in the user's units."""
        table = self.structure.in_user_units(self.parameters)
        table.flags.writeable = False
        return [rows.T for rows in self.structure.per_item(table)]

    def as_init(self, nudge: float = 0.0) -> tuple[Floats, list[Floats]]:
        """A value for `init`. `nudge` moves it off any exact zero, which no fit could leave."""
        items = zip(self.structure.term_of_column(), self.emissions, strict=True)
        return towards_uniform(self.prior, nudge), [term.nudged(e, nudge) for term, e in items]

    def infer(self, cases: Cases, keep: bool = True) -> tuple[Floats, Floats]:
        """log p(x) and, if it is to be kept, p(y|x)."""
        shape, (reals, constant) = self.structure.shape, self.structure.inputs(cases)
        log_likelihood, posterior = infer.posterior(
            shape, self.parameters, cases.codes, reals, keep=keep, n_threads=self.n_threads
        )
        log_likelihood += constant
        return log_likelihood, posterior

    def posterior(self, cases: Cases) -> Floats:
        return self.infer(cases)[1]

    def log_likelihood(self, cases: Cases) -> Floats:
        return self.infer(cases, keep=False)[0]

    def infer_in_blocks(self, cases: Cases) -> Iterator[tuple[Floats, Floats]]:
        return map(self.infer, cases.in_blocks(len(self.prior)))

    def per_case(self, cases: Cases, reduce: Callable[[Floats], Any]) -> NDArray[Any]:
        """`reduce` of the posteriors, which are never all held at once."""
        return np.concatenate([reduce(posterior) for _, posterior in self.infer_in_blocks(cases)])

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Codes, Floats, NDArray[np.int64]]:
        """The codes and the values of `n` rows, and the classes that they were drawn from."""
        schema, classes = self.structure.schema, rng.choice(len(self.prior), n, p=self.prior)
        codes, values = (
            np.empty((n, len(schema.levels)), np.int16),
            np.empty((n, len(schema.scales))),
        )
        for term, emission, column in self._columns_of(codes, values):
            column[:] = term.draw(emission, classes, rng)
        return codes, values, classes

    def fill_gaps(self, cases: Cases, rng: np.random.Generator | None = None) -> None:
        """In place: with each gap's best guess or, given `rng`, with a joint draw for each case."""
        posterior = self.posterior(cases)
        classes = None if rng is None else draw_categories(posterior, np.arange(len(cases)), rng)
        for term, emission, column in self._columns_of(cases.codes, cases.values):
            gaps = is_gap(column)
            if rng is None or classes is None:
                column[gaps] = term.best_guess(emission, posterior[gaps])
            else:
                column[gaps] = term.draw(emission, classes[gaps], rng)

    def _columns_of(self, codes: Codes, values: Floats) -> Iterator[tuple[ItemTerm, Floats, Any]]:
        """For each column of X: its term, its emission, and a view of its codes or values."""
        views = self.structure.schema.interleaved(list(codes.T), list(values.T))
        return zip(self.structure.term_of_column(), self.emissions, views, strict=True)

    def overlap(self, classes: NDArray[np.intp]) -> Floats:
        """How alike each pair of these classes is: see `ItemTerm.overlap`."""
        blocks = self.structure.item_blocks(self.parameters[:, classes])
        return np.sum([term.overlap(block) for term, block in blocks], axis=0)

    def merged(self, groups: Sequence[Sequence[int]]) -> list["Mixture"]:
        """For each group of classes, a model of one class that stands for them all."""
        one_class, models = self.structure.with_latents((1,)), []
        for classes in map(list, groups):
            blocks = self.structure.blocks(self.parameters[:, classes])
            columns = [term.merged(block, self.prior[classes])[:, None] for term, block in blocks]
            models.append(Mixture(one_class, one_class.joined(columns), self.n_threads))
        return models
