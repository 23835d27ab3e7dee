"""The hidden Markov model: latent classes that change from step to step."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._support.checks import as_generator, check_count, check_distributions
from pylod._support.types import Auto, Floats, Items, Seed
from pylod.data.columns import Table
from pylod.data.items_by_step import row_schema
from pylod.data.levels import Declared, UnknownPolicy
from pylod.data.questions import AsGiven
from pylod.data.sequence_rows import Stacked
from pylod.labels.base import (
    LabelModel,
    SmoothTowards,
    Variances,
    fit_of,
    fit_to_cases,
    levels_to_read,
    recipe_of,
)
from pylod.markov.chains import MarkovChain
from pylod.mixture.chain.given import schema_for, table_of
from pylod.mixture.chain.prediction import Paths, chain_of, sample
from pylod.mixture.chain.recipe import ChainRecipe, OverTime
from pylod.mixture.chain.tables import first_coefficients, move_coefficients
from pylod.mixture.fit import Fit
from pylod.mixture.prediction import mean_score
from pylod.mixture.structure import count_levels

_OF_THE_CHAIN = "sequence", "time", "transitions", "measurement", "transition_covariates", "allowed"
_ANY_SEQUENCES = {"takes_sequences": True, "takes_dask": True}


class HiddenMarkovModel(LabelModel):
    """A latent state that moves as a Markov chain, and items that depend on it at each step.

    On a panel this is latent transition analysis. X has a row for each step of each sequence. A
    step that is blank or absent is a gap, through which the chain still moves. States come out
    largest first, by their shares of all the steps, unless `allowed` tells them apart.

    Parameters
    ----------
    n_states : int
        The number of latent states.
    sequence : column of X, optional
        The column that names each row's sequence. Without it, `lengths` marks the sequences, or
        else X is one sequence.
    time : column of X, optional
        Evenly spaced numbers or dates, or an ordered categorical. It orders the rows and shows
        which steps are absent. Without it, the rows of a sequence are its steps, in their order.
    transitions : {"constant", "by step"}
        One table for all the moves, or one for each. By step, the times may be uneven.
    measurement : {"constant", "by step"}
        Whether the items depend on the state in the same way at every step. By step, `emissions_`
        lists all the items of the first step, then those of the second, and so on.
    covariates : list of columns, optional
        The first state depends on their first values, by a multinomial logit.
    transition_covariates : list of columns, optional
        A move depends on their values at the step where it arrives, by a logit for each origin.
    allowed : table of bool, [from][to], optional
        The moves that can be made. The others stay at 0, and count as no parameters.
    init : "random" or (prior, transitions, emissions)
        Random starts, or a single start from these parameters.
    smoothing : float
        A pseudo-count for every probability in the emissions.

    The other parameters are those of `SLModel`. Items may be of any kind but "multinomial".

    Attributes
    ----------
    log_likelihood_ : float
        The mean log-likelihood of the training sequences, in nats.

    The other attributes are those of `SLModel`.

    Examples
    --------
    Two states have the means 0 and 4, and the first lasts longer.

    >>> from pylod import HiddenMarkovModel
    >>> truth = HiddenMarkovModel.from_parameters(
    ...     [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], [[[0, 1], [4, 1]]], items="continuous"
    ... )
    >>> X, states = truth.sample(200, 50, random_state=0)
    >>> model = HiddenMarkovModel(2, items="continuous", random_state=0).fit(X, lengths=[50] * 200)
    >>> model.transitions_.round(1)
    array([[0.9, 0.1],
           [0.3, 0.7]])
    >>> bool((model.predict(X, [50] * 200) == states).mean() > 0.98)
    True
    """

    _settings = (
        *(name for name in LabelModel._settings if name != "lod_weight"),
        *("covariates", "dependent", *_OF_THE_CHAIN),
    )
    _in_structure = (*LabelModel._in_structure, *_OF_THE_CHAIN)
    _recipe_class = ChainRecipe

    def __init__(
        self,
        n_states: int = 2,
        *,
        sequence: Hashable | None = None,
        time: Hashable | None = None,
        items: Items = "categorical",
        variances: Variances = "auto",
        dependent: Sequence[Sequence[Hashable]] | Literal["all"] | None = None,
        transitions: OverTime = "constant",
        measurement: OverTime = "constant",
        covariates: Sequence[Hashable] | None = None,
        transition_covariates: Sequence[Hashable] | None = None,
        allowed: ArrayLike | None = None,
        n_init: int | Auto = "auto",
        max_iter: int = 5000,
        tol: float = 1e-8,
        accelerate: bool = True,
        init: Literal["random"] | tuple[ArrayLike, ArrayLike, Sequence[ArrayLike]] = "random",
        smoothing: float = 0.0,
        smooth_towards: SmoothTowards = "auto",
        categories: Declared = "auto",
        handle_unknown: UnknownPolicy = "error",
        as_given: AsGiven = False,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_states,
            items=items,
            variances=variances,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            accelerate=accelerate,
            smoothing=smoothing,
            smooth_towards=smooth_towards,
            categories=categories,
            handle_unknown=handle_unknown,
            as_given=as_given,
            random_state=random_state,
            n_threads=n_threads,
            verbose=verbose,
        )
        del self.lod_weight
        self.init: Any = init  # It has three parts here, and two in the base class.
        self.sequence = sequence
        self.time = time
        self.dependent = dependent
        self.transitions = transitions
        self.measurement = measurement
        self.covariates = covariates
        self.transition_covariates = transition_covariates
        self.allowed = allowed

    def fit(
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> Self:
        """Fit from every start, and keep the best.

        `lengths` counts the rows of each sequence, if X has no `sequence` column. `sample_weight`
        has an entry for each sequence, or the same one for all the rows of each. It takes an
        array, `Frequencies` or a `SurveyDesign`. `y` is there for pipelines, and is not used.
        """
        self._forget()
        recipe = recipe_of(self)
        schema, cases = recipe.read(Stacked(X, lengths), sample_weight, y, **_ANY_SEQUENCES)
        return fit_to_cases(self, recipe, schema, cases)

    @classmethod
    def from_parameters(  # type: ignore[override]
        cls,
        prior: ArrayLike,
        transitions: ArrayLike,
        emissions: Sequence[ArrayLike],
        *,
        items: Items = "categorical",
    ) -> Self:
        """A model that is ready to use on arrays, with the levels 0 … K_i - 1.

        The arguments are shaped like `prior_`, `transitions_` and `emissions_`.
        """
        n_states = len(check_distributions("prior", prior, 1))
        n_tables = np.shape(transitions)[0] if np.ndim(transitions) == 3 else None
        model = cls(n_states, items=items, transitions="by step" if n_tables else "constant")
        recipe, emissions = recipe_of(model).with_variances("free"), list(emissions)
        count_levels(emissions, n_states)
        schema = schema_for(recipe.kinds(None, len(emissions)), emissions, n_states, n_tables)
        structure = recipe.structure(schema)
        table = table_of(structure, prior, transitions, emissions)
        return model._adopt(Fit(recipe, structure, table))

    @property
    def prior_(self) -> Floats:
        """The distribution of the first state. With covariates, its mean over the sequences."""
        fit = fit_of(self)
        linkage = chain_of(fit)[0]
        return linkage.prior.first(fit.parameters[linkage.rows])[0]

    @property
    def transitions_(self) -> Floats:
        """The probabilities of the moves, [from][to] or, by step, [move][from][to].

        With covariates, each row is a mean over the steps that left that state.
        """
        fit = fit_of(self)
        linkage = chain_of(fit)[0]
        tables = linkage.prior.moves(fit.parameters[linkage.rows])[:, :, 0]
        return tables if linkage.prior.is_by_step else tables[0]

    @property
    def chain_(self) -> MarkovChain | Any:
        """The `MarkovChain` of `transitions_` or, by step, a list with one for each move."""
        tables = self.transitions_
        return MarkovChain(tables) if tables.ndim == 2 else list(map(MarkovChain, tables))

    @property
    def coefficients_(self) -> pd.DataFrame:
        """The logits of the first state against state 0: a row per state, a column per term."""
        fit = fit_of(self)
        return first_coefficients(fit, fit.structure.in_user_units(fit.parameters))

    @property
    def transition_coefficients_(self) -> pd.DataFrame:
        """The logits of each allowed move against staying, with a column per term.

        Where staying is not allowed, they are against the first state that is.
        """
        fit = fit_of(self)
        return move_coefficients(fit, fit.structure.in_user_units(fit.parameters))

    @property
    def starts_(self) -> pd.DataFrame:
        """One row per start: mean `log_likelihood` and `objective`, `n_iter`, `converged`.

        With continuous items, also whether the start `collapsed`, and so was set aside.
        """
        table = super().starts_
        table[["log_likelihood", "objective"]] *= _units_per_sequence(fit_of(self))
        return table

    def score_samples(self, X: Any, lengths: ArrayLike | None = None) -> Any:
        """log p(x) of each sequence, in nats.

        With a `sequence` column, the result is a Series that is sorted by that column. A new
        sequence that the fit rules out is scored as if each state had held one more case.
        """
        return Paths(fit_of(self), Stacked(X, lengths)).scores()

    def score(
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> float:
        """The mean log-likelihood per sequence, in nats. `score_samples(X).sum()` is the total."""
        fit = fit_of(self)
        cases = fit.cases(Stacked(X, lengths), sample_weight, y, **_ANY_SEQUENCES)
        return mean_score(fit, cases) * cases.weighting.units_per_row

    def aic(
        self, X: Any, sample_weight: ArrayLike | None = None, *, lengths: ArrayLike | None = None
    ) -> float:
        """Akaike's criterion: -2 (total log-likelihood) + 2 (parameters). Lower is better."""
        return self._criterion("aic", Stacked(X, lengths), sample_weight)

    def bic(
        self, X: Any, sample_weight: ArrayLike | None = None, *, lengths: ArrayLike | None = None
    ) -> float:
        """Schwarz's criterion: -2 (total log-likelihood) + log(n) (parameters).

        n counts the sequences, or the steps if the sequences are fewer than their mean length.
        """
        return self._criterion("bic", Stacked(X, lengths), sample_weight)

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> NDArray[np.int64]:
        """Each row's state on the most probable path of its sequence, which looks ahead."""
        return Paths(fit_of(self), Stacked(X, lengths)).best()

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """The probabilities of each row's state, given the whole of its sequence."""
        return Paths(fit_of(self), Stacked(X, lengths)).smoothed()

    def filter(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """The probabilities of each row's state, given its sequence up to that row."""
        return Paths(fit_of(self), Stacked(X, lengths)).filtered()

    def forecast(self, X: Any, n_steps: int = 1, *, lengths: ArrayLike | None = None) -> Floats:
        """The probabilities of the states at the steps after each sequence's last row.

        The shape is (sequences, `n_steps`, states). Covariates keep their last values. To give them
        other values, add blank rows and use `filter`.
        """
        return Paths(fit_of(self), Stacked(X, lengths)).forecast(check_count("n_steps", n_steps))

    def transform(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """The same as `predict_proba`."""
        return self.predict_proba(X, lengths)

    def fit_predict(
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Fit the model to X, and return each row's state on the most probable path."""
        return self.fit(X, y, sample_weight, lengths=lengths).predict(X, lengths)

    def fit_transform(
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        lengths: ArrayLike | None = None,
    ) -> Floats:
        """Fit the model to X, and return the probabilities of each row's state."""
        return self.fit(X, y, sample_weight, lengths=lengths).transform(X, lengths)

    def sample(  # type: ignore[override]
        self, n_sequences: int = 1, length: int | None = None, random_state: Seed = None
    ) -> tuple[Table, NDArray[np.int64]]:
        """Draw the rows of some sequences, one sequence after another, and their states.

        By default they are as long as the longest of the fit. The rows hold no covariates, and the
        states follow `prior_` and `transitions_`.
        """
        fit = fit_of(self)
        length = chain_of(fit)[1].n_steps if length is None else check_count("length", length)
        return sample(
            fit, check_count("n_sequences", n_sequences), length, as_generator(random_state)
        )

    def _adopt(self, fit: Fit) -> Self:
        super()._adopt(fit)
        if fit.starts is not None:
            self.log_likelihood_ *= _units_per_sequence(fit)
            self.objective_trace_ = self.objective_trace_ * _units_per_sequence(fit)
        schema, timeline = row_schema(fit.schema), chain_of(fit)[1]
        levels = dict(zip(schema.titles, schema.categories, strict=True))
        self.__dict__.pop("feature_names_in_", None)
        self._set_columns([levels.get(c) for c in timeline.columns], self._column_names())
        return self

    def _file_reading(self) -> tuple[list[Any], dict[str, Any]]:
        """The levels are those of the items and covariates, and "steps" names the other columns."""
        timeline = chain_of(self._fit)[1]
        steps = {"sequence": timeline.sequence, "time": timeline.time}
        named = {role: column for role, column in steps.items() if column is not None}
        schema = row_schema(self._fit.schema)
        return levels_to_read(schema), schema.notes.reading | {"steps": named}

    def _column_names(self) -> tuple[Hashable, ...] | None:
        timeline = chain_of(self._fit)[1]
        return timeline.columns if timeline.has_names else None


def _units_per_sequence(fit: Fit) -> float:
    """The engine's means are per step in long series, and a user's are always per sequence."""
    return fit.weighting.units_per_row if fit.weighting else 1
