"""A fitted label model as a value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from pylod._support.messages import Message
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.data.partitions import RemoteCases
from pylod.data.schema import Schema
from pylod.data.sparse import SparseRows
from pylod.data.timeline import LINKED_ROWS
from pylod.data.weighting import Weighting
from pylod.metrics.encoder import Encoder
from pylod.mixture.criteria import criteria, sample_size
from pylod.mixture.design_effect import design_bic, design_effect
from pylod.mixture.distribution import Mixture
from pylod.mixture.encoders import MixtureEncoder, RealEncoder
from pylod.mixture.kinds import check_sparse
from pylod.mixture.recipe import Recipe
from pylod.mixture.recognition import RecognitionEncoder, recognise
from pylod.mixture.starts import Starts, largest_first
from pylod.mixture.structure import Structure
from pylod.mixture.training import train


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of a fit, and how it was made. It holds no row of the data.

    `parameters` and `logits` are those of row `start` of `starts`, if there are any starts.
    `weight_seen` is the total weight of the training rows. Files of older formats may lack it,
    and they lack the `weighting`.
    """

    recipe: Recipe
    structure: Structure
    parameters: Floats
    logits: Floats | None = None
    starts: Starts | None = None
    start: int = 0
    names: tuple[str, ...] | None = None  # of the classes
    weight_seen: float | None = None
    is_streamed: bool = False  # The rows came through `partial_fit`.
    weighting: Weighting | None = None

    def __post_init__(self) -> None:
        self.parameters.flags.writeable = False

    @classmethod
    def to(cls, recipe: Recipe, schema: Schema, cases: Cases | RemoteCases) -> Self:
        """The best of the recipe's starts, in the form with the lowest BIC.

        It gives no warnings, so threads may call it. If no start is sound, `collapse` says why.
        """
        fits = []
        for form in recipe.forms(schema):
            structure = form.structure(schema)
            fits.append(cls.of_cases(form, structure, train(form, structure, cases), cases))
        return min(fits, key=lambda fit: fit.deciding_bic(cases)) if fits[1:] else fits[0]

    @classmethod
    def of_cases(
        cls, recipe: Recipe, structure: Structure, starts: Starts, cases: Cases | RemoteCases
    ) -> Self:
        """The best of the starts, which were fitted to these cases."""
        fit = cls.of_start(recipe, structure, starts)
        return replace(fit, weight_seen=cases.total, weighting=cases.weighting)

    @classmethod
    def of_start(
        cls, recipe: Recipe, structure: Structure, starts: Starts, start: int | None = None
    ) -> Self:
        """The fit of the given start, or else of the best, with its states largest first."""
        start = int(starts.standing(structure).argmax()) if start is None else start
        logits = None if starts.logits is None else starts.logits[start]
        ordered = largest_first(starts.parameters[start], logits, structure)
        return cls(recipe, structure, *ordered, starts, start)

    def with_start(self, start: int) -> Self:
        assert self.starts is not None
        fit = self.of_start(self.recipe, self.structure, self.starts, start)
        return replace(self, parameters=fit.parameters, logits=fit.logits, start=start, names=None)

    def refit(self, cases: Cases, *, nudge: float = 0.0, **changes: Any) -> Self:
        """Carry on from these parameters (see `Mixture.nudged`). The classes keep their order."""
        recipe = self.recipe.quietly(init=self.mixture.nudged(nudge), **changes)
        starts = train(recipe, self.structure, cases)
        logits = None if starts.logits is None else starts.logits[0]
        return type(self)(
            recipe, self.structure, starts.parameters[0], logits, starts, 0, self.names
        )

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.structure, self.parameters, self.recipe.n_threads)

    @property
    def schema(self) -> Schema:
        return self.structure.schema

    @property
    def class_labels(self) -> Sequence[str | int]:
        """What tables call the classes: their names, or else their numbers."""
        return self.names or range(self.structure.n_classes)

    @property
    def n_starts(self) -> int:
        return 0 if self.starts is None else len(self.starts)

    @property
    def log_likelihood(self) -> float:
        """The mean log-likelihood of the training cases."""
        assert self.starts is not None
        return float(self.starts.log_likelihood[self.start])

    @property
    def converged(self) -> bool:
        return self.starts is not None and bool(self.starts.converged[self.start])

    @property
    def is_unfinished(self) -> bool:
        has_rule = self.recipe.has_stopping_rule and not (self.is_streamed or self.is_brief)
        return self.starts is not None and has_rule and not self.converged

    @property
    def is_brief(self) -> bool:
        """See `Search.is_brief`."""
        return bool(self.starts and self.starts.search and self.starts.search.is_brief)

    @property
    def collapse(self) -> str | None:
        """Why the fit is unsound, if it is: see `soundness`."""
        if self.starts is None:
            return self.structure.collapse(self.parameters)
        return self.starts.flaw(self.structure, self.start)

    def sound(self) -> Self:
        """This fit, or an error that names the column and the cure."""
        if self.collapse:
            raise ValueError(self.refusal())
        return self

    def refusal(self) -> Message:
        """What to say in place of a fit that is unsound."""
        noun = self.recipe.noun
        size = noun.counted(self.structure.n_classes)
        return Message(f"there is no sound fit with {size}: ", noun.worded(self.collapse or ""))

    @property
    def variances(self) -> str | None:
        """Whether the variances are "equal" or "free". None without continuous items."""
        structure = self.structure
        return structure.options["variances"] if "continuous" in structure.kinds else None

    def bic(self, cases: Cases | RemoteCases) -> float:
        """BIC on the training cases. That of an unsound fit is infinite."""
        if self.collapse:
            return math.inf
        return criteria(self.log_likelihood, sample_size(cases), self.structure.n_parameters)["bic"]

    def deciding_bic(self, cases: Cases | RemoteCases) -> float:
        """The BIC to choose by, which allows for the design if there is one."""
        if self.collapse or not (isinstance(cases, Cases) and cases.design):
            return self.bic(cases)
        effect = design_effect(self.mixture, cases)
        return design_bic(self.log_likelihood, cases.total, self.structure.n_parameters, effect)

    def collapses(self) -> dict[int, str]:
        """The starts that have collapsed, and how."""
        return {} if self.starts is None else self.starts.collapses(self.structure)

    def best_starts(self, within: float) -> list[int]:
        """The starts whose mean objective is at most `within` below the best."""
        if self.starts is None:
            return []
        standing = self.starts.standing(self.structure)
        with np.errstate(invalid="ignore"):
            return np.flatnonzero(standing.max() - standing <= within).tolist()

    def without_starts(self) -> Self:
        """A light copy, to send to workers."""
        return self if self.starts is None else self._light_copy

    @cached_property
    def _light_copy(self) -> Self:
        return replace(self, starts=None)

    def cases(
        self,
        X: Any,
        sample_weight: ArrayLike | None,
        y: Any = None,
        takes_bag: bool = False,
        **accepts: bool,
    ) -> Any:
        """The rows of X that hold an answer. The last keywords are those of `Reader`.

        A bag of words is refused unless `takes_bag` or `takes_sparse` is set.
        """
        if not (takes_bag or accepts.get("takes_sparse")):
            self.schema.roles.refuse_bag()
        if scipy.sparse.issparse(X) and accepts.get("takes_sparse"):
            check_sparse(self.structure.kinds, self.structure.dependent)
        reader = self.recipe.reader(**accepts)
        return reader.read(self.schema, X, sample_weight, y, self.weighting)

    def rows(self, table: Any) -> Cases:
        """The cases of all the rows, even empty ones. `case_of_row` maps each row to its case."""
        if isinstance(table, SparseRows):
            check_sparse(self.structure.kinds, self.structure.dependent)
        return self.recipe.reader().each_row(self.schema, table)

    def recognition(self, cases: Cases) -> Floats:
        return recognise(self.mixture, self.logits, cases)

    def encoder(self, posterior: str = "generative") -> Encoder:
        if self.schema.timeline:
            raise TypeError(LINKED_ROWS)
        is_exact = posterior == "generative"
        if not is_exact and not self.recipe.product_posterior:
            raise ValueError(f"{self.recipe.owner} has no recognition posterior: CI and ICI do")
        if self.schema.is_discrete:
            exact = MixtureEncoder(self.mixture, self.recipe.handle_unknown)
            encoder = exact if is_exact else RecognitionEncoder(exact, self.logits)
            return encoder.fitted_under(self.weighting)

        def posterior_of(X: Any) -> Floats:
            rows = self.rows(X)
            posteriors = self.mixture.posterior(rows) if is_exact else self.recognition(rows)
            return posteriors[rows.case_of_row]

        return RealEncoder(self.mixture, posterior_of).fitted_under(self.weighting)
