"""The noisy-OR network as an estimator."""

import copy
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from pylod._support.blocks import blocks
from pylod._support.checks import as_generator, check_choice, check_count, check_flag
from pylod._support.saved_values import check_parameter, entry
from pylod._support.types import Codes, Floats, Labels, Seed
from pylod._support.warnings import warn
from pylod.belief import inputs
from pylod.belief.base.units_model import MAX_SAMPLED_CELLS, read_only
from pylod.belief.distributions.units import States
from pylod.belief.inference.encoders import check_posterior_size
from pylod.belief.inference.score_warnings import say_estimated
from pylod.belief.noisy_or import inference
from pylod.belief.noisy_or.encoder import CauseEncoder, FactorisedCauseEncoder, check_enumerable
from pylod.belief.noisy_or.findings import Findings, signs
from pylod.belief.noisy_or.fitting import FitSettings, about_small_weights, fit_network
from pylod.belief.noisy_or.levels import ThirdLevelError, about_on, check_pairs, off_and_on
from pylod.belief.noisy_or.network import Network
from pylod.data.cases import Cases
from pylod.data.columns import Table, as_table, column_names, column_title
from pylod.data.levels import Declared, Levels, UnknownPolicy, choose_levels, declared_per_column
from pylod.data.questions import AmbiguousDataError, AsGiven, Question, ask
from pylod.data.reader import Reader
from pylod.data.schema import Schema
from pylod.data.sparse import SparseRows
from pylod.data.weighting import Weighting, restored_weighting
from pylod.estimator import DiscreteEstimator, check_fitted
from pylod.metrics.encoder import POSTERIORS, Encoder
from pylod.metrics.estimate import Estimate, exactly

_WORRYING_GAP = 0.1  # nats a row between annealing forwards and in reverse
_SCORE_STEPS = 100, 400, 1600


class NoisyOrNetwork(TransformerMixin, DiscreteEstimator):
    """A noisy-OR network: independent binary causes y, which may turn binary findings x on.

    p(x_i = 0 | y) = (1 - leak_i) Π_j (1 - a_ji)^y_j. X may have gaps, and may be a SciPy sparse
    matrix. Up to 20 causes, all inference is exact. Past that, `transform` and `score` are
    sampled.

    Parameters
    ----------
    n_causes : int
    structure : array or data frame of shape (n_causes, n_findings), optional
        True where a cause may touch a finding. A frame's columns are matched by name.
    method : {"auto", "exact", "sampled"}
        The E-step that ends the fit; the search before it is always sampled. "auto" is exact for
        up to 10 causes, and for up to 20 if the data are small.
    n_rounds : int
        How often spare causes are added, fitted and pruned. With a `structure` there are no
        spares, and this many starts compete.
    max_iter : int
        The most iterations of exact EM, or the number of steps of sampled EM that end the fit.
    tol : float
        Exact EM stops when an iteration gains less than this, in nats a row.
    smoothing : float
        Imagined rows for each parameter. In them a cause or a leak is on half the time, and a
        cause sets off each finding at that finding's overall rate.
    binarize : bool
        Take every number above 0 as on, as for counts of words.
    categories : "auto", list or dict
        [off, on] for each column. 0 and 1, booleans, and words like no and yes need none. Other
        pairs, such as 1 and 2, raise `AmbiguousDataError` without it.
    handle_unknown : {"error", "missing"}
    as_given : bool or list of columns
        Take these columns, or all the data, as they are, and raise no `AmbiguousDataError`.
    random_state : int, Generator, RandomState or None
    n_threads : int, optional
    verbose : bool

    Attributes
    ----------
    cause_probabilities_ : array of shape (n_causes,)
        From the most common cause down, unless a `structure` fixes the order.
    activations_ : array of shape (n_causes, n_findings)
        The chance that a cause which is on turns a finding on.
    leaks_ : array of shape (n_findings,)
        The chance that a finding is on without any cause.
    categories_ : list of arrays
    n_iter_ : int
    converged_ : bool
        Only after exact EM.

    Examples
    --------
    Either cause can switch the middle finding on. The first finding explains it away.

    >>> import pylod
    >>> activations = [[0.9, 0.9, 0], [0, 0.9, 0.9]]
    >>> net = pylod.NoisyOrNetwork.from_parameters([0.1, 0.1], activations, leaks=[0.01] * 3)
    >>> net.transform([[0, 1, 0], [1, 1, 0]]).round(2)
    array([[0.34, 0.34],
           [1.  , 0.01]])
    """

    _fitted = ("_network", "_binarizes", "_weighting")
    _weighting: Weighting | None = None  # of the training rows, if it is known
    _network: Network
    _binarizes: bool

    def __init__(
        self,
        n_causes: int = 2,
        *,
        structure: Any = None,
        method: Literal["auto", "exact", "sampled"] = "auto",
        n_rounds: int = 6,
        max_iter: int = 200,
        tol: float = 1e-5,
        smoothing: float = 1.0,
        binarize: bool = False,
        categories: Declared = "auto",
        handle_unknown: UnknownPolicy = "error",
        as_given: AsGiven = False,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_causes = n_causes
        self.structure = structure
        self.method = method
        self.n_rounds = n_rounds
        self.max_iter = max_iter
        self.tol = tol
        self.smoothing = smoothing
        self.binarize = binarize
        self.categories = categories
        self.handle_unknown = handle_unknown
        self.as_given = as_given
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @classmethod
    def from_parameters(
        cls, cause_probabilities: ArrayLike, activations: Any, leaks: ArrayLike, **params: Any
    ) -> Self:
        """A network with the given parameters. A frame of `activations` names the findings.

        No probability may reach 1, nor a cause's or a leak's 0: they are moved 1e-9 inwards.
        `params` go to the constructor.
        """
        names = column_names(activations)
        if names is not None and isinstance(leaks, pd.Series):
            leaks = leaks.reindex(list(names))
        network = _checked_network(cause_probabilities, activations, leaks)
        model = cls(network.n_causes, **params)
        n = len(network.leaks)
        declared = declared_per_column(model.categories, names, n)
        levels = check_pairs(choose_levels(names, [np.arange(2)] * n, [False] * n, declared))
        return model._adopt(levels, network, check_flag("binarize", model.binarize), 0, None)

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Search for the causes, and fit them by EM.

        `sample_weight` takes an array, `Frequencies` or a `SurveyDesign`. `y` is there for
        pipelines, and is not used.
        """
        self._forget()
        binarize = check_flag("binarize", self.binarize)
        if binarize and not isinstance(self.categories, str):
            raise ValueError("binarize makes every column 0 or 1, so leave categories out")
        X, as_numbers = _prepared(X, binarize)
        levels, cases = self._learn_cases(X, sample_weight, y, as_numbers)
        settings = FitSettings.checked(self, check_pairs(levels))
        ask(about_small_weights(cases, settings.smoothing), self.as_given)
        rows, weights = Findings.of(cases).collapsed(cases.weights)
        is_blank = self._blank_columns(levels, rows)
        rng = as_generator(self.random_state)
        network, n_iter, converged = fit_network(settings, rows, weights, rng)
        network.activations[:, is_blank] = 0
        self._weighting = cases.weighting
        return self._adopt(levels, network, binarize, n_iter, converged)

    @property
    def cause_probabilities_(self) -> Floats:
        return read_only(self._fitted_network.priors)

    @property
    def activations_(self) -> Floats:
        return read_only(self._fitted_network.activations)

    @property
    def leaks_(self) -> Floats:
        return read_only(self._fitted_network.leaks)

    @property
    def prior_(self) -> Floats:
        """The prior p(y) over the causes' joint states, for up to 20 causes."""
        return self._encoder().prior()

    def transform(self, X: Any) -> Floats:
        """Each cause's probability of being on, given the row.

        Past 20 causes it is an estimate from annealed chains. The row seeds them, so the same row
        always gets the same values.
        """
        return inference.marginals(self._fitted_network, self._read(X), self.n_threads)

    def predict_proba(self, X: Any) -> Floats:
        """The exact posterior over the causes' joint states. The first cause is the high bit."""
        rows = self._read_to_enumerate(X)
        check_posterior_size(len(rows), 2**self._network.n_causes)
        return inference.posterior(self._network, rows, self.n_threads)

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The most probable joint state, numbered as in `predict_proba`."""
        rows = self._read_to_enumerate(X)
        parts = blocks(len(rows), 2**self._network.n_causes)
        tables = (inference.posterior(self._network, rows[part], self.n_threads) for part in parts)
        return np.concatenate([table.argmax(axis=1) for table in tables])

    def score_samples(self, X: Any) -> Floats:
        """The exact log p(x) of each row in nats, with gaps summed out. For up to 20 causes."""
        rows, case_of_row = self._read_to_enumerate(X).distinct()
        return self._network.given(rows, self.n_threads).enumerate()[0][case_of_row]

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log p(x) over the rows that have an answer, in nats.

        Past 20 causes it is the value of `estimate_score`, with a warning. That anneals for 100,
        400 or 1,600 steps, until its two directions agree.
        """
        if not self._fitted_network.is_enumerable:
            return self._annealed_score(*self._weighted_rows(X, sample_weight, y))
        rows, shares = self._weighted_rows(X, sample_weight, y)
        return float((shares * self._network.given(rows, self.n_threads).enumerate()[0]).sum())

    def estimate_score(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        *,
        n_chains: int = 16,
        n_steps: int = 100,
        random_state: Seed = None,
    ) -> Estimate:
        """`score` with an interval: exact up to 20 causes, and by annealed sampling beyond.

        The value errs low on average. The interval reaches up to the result of annealing in
        reverse, which errs high. If the two are far apart, the value is NaN, with a warning.

        Parameters
        ----------
        X : array, data frame or sparse matrix
        sample_weight : array, optional
        n_chains : int
            For each distinct row, or more if those are few.
        n_steps : int
            From the prior to the posterior.
        random_state : int, Generator, RandomState or None
        """
        network, rng = self._fitted_network, as_generator(random_state)
        check_count("n_chains", n_chains, 2, MAX_SAMPLED_CELLS // 16 // network.n_causes)
        check_count("n_steps", n_steps, 1, 10**7)
        if network.is_enumerable:
            return exactly(self.score(X, sample_weight=sample_weight))
        rows, shares = self._weighted_rows(X, sample_weight)
        estimate, gap = inference.estimate_score(
            network, rows, shares, n_chains, n_steps, rng, self.n_threads
        )
        if not _is_reliable(estimate, gap):
            warn(
                f"annealing forwards and in reverse differ by {gap:.2g} nats a row, so there "
                "are only bounds: raise n_steps"
            )
            return estimate._replace(value=np.nan, stderr=np.nan)
        return estimate

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple[Table, States]:
        """Independent exact draws: rows in the data's own labels, and their causes as 0 and 1."""
        network, rng = self._fitted_network, as_generator(random_state)
        check_count("n", n, 1, MAX_SAMPLED_CELLS // sum(network.links.shape))
        causes = network.draw_causes(n, rng)
        return self._levels.decode(network.draw_findings(causes, rng)), causes

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Names for the columns of `transform`."""
        self._check_input_features(input_features)
        return np.array([f"noisyornetwork{j}" for j in range(self._network.n_causes)], object)

    @property
    def _fitted_network(self) -> Network:
        check_fitted(self)
        return self._network

    @property
    def _reader(self) -> Reader:
        return Reader(
            type(self).__name__,
            self.categories,
            self.handle_unknown,
            self.as_given,
            takes_sparse=True,
            own_levels=off_and_on,
            own_questions=about_on,
        )

    def _learn_cases(
        self, X: Any, sample_weight: ArrayLike | None, y: Any, as_numbers: bool
    ) -> tuple[Levels, Cases]:
        has_third_level = False

        def questions(column: Hashable, labels: Labels) -> Iterator[Question]:
            nonlocal has_third_level
            has_third_level |= len(labels) > 2
            return about_on(column, labels)

        reader = replace(self._reader, own_questions=questions)
        try:
            return inputs.learn_cases(reader, X, sample_weight, y, as_numbers)
        except AmbiguousDataError as error:
            if has_third_level:
                raise ThirdLevelError(error.questions) from None
            raise

    def _blank_columns(self, levels: Levels, rows: Findings) -> NDArray[np.bool_]:
        """Columns without any answer. They need declared levels, and no cause touches them."""
        is_blank = rows.totals(np.ones(len(rows)))[1] == 0
        declared = declared_per_column(self.categories, levels.names, len(levels))
        for column in np.flatnonzero(is_blank).tolist():
            if declared[column] is None:
                raise ValueError(
                    f"{column_title(levels.names, column)} has no answers at all: leave it out, "
                    "or declare its levels"
                )
        return is_blank

    def _opened(self, X: Any) -> tuple[Reader, Schema, Any]:
        check_fitted(self)
        X, as_numbers = _prepared(X, self._binarizes)
        return self._reader, inputs.schema_of(self._levels, as_numbers), X

    def _weighted_rows(
        self, X: Any, sample_weight: ArrayLike | None, y: Any = None
    ) -> tuple[Findings, Floats]:
        """The distinct rows, and the share of each."""
        cases = inputs.read_cases(*self._opened(X), sample_weight, y)
        return Findings.of(cases).collapsed(cases.shares)

    def _read(self, X: Any) -> Findings:
        return Findings.of(inputs.every_row(*self._opened(X)))

    def _read_to_enumerate(self, X: Any) -> Findings:
        check_enumerable(self._fitted_network)
        return self._read(X)

    def _encode_with_gaps(self, X: Any) -> Codes:
        cases = inputs.every_row(*self._opened(as_table(X)))
        return signs(cases.values) if self._binarizes else cases.codes

    def _encoder(self, posterior: str = "generative") -> Encoder:
        network = self._fitted_network
        is_true = check_choice("posterior", posterior, POSTERIORS) == "generative"
        kind = CauseEncoder if is_true else FactorisedCauseEncoder
        encoder = kind(self._levels, copy.copy(self)._encode_with_gaps, network, self.n_threads)
        return encoder.fitted_under(self._weighting)

    def _gap_probabilities(self, rows: Codes) -> list[Floats]:
        self._warn_if_sampled()
        off = inference.chances_of_off(self._network, Findings.from_codes(rows), self.n_threads)
        return list(np.stack([off.T, 1 - off.T], axis=-1))

    def _draw_gaps(self, rows: Codes, rng: np.random.Generator) -> Codes:
        self._warn_if_sampled()
        causes = inference.draw_causes(
            self._network, Findings.from_codes(rows), rng, self.n_threads
        )
        return self._network.draw_findings(causes, rng)

    def _annealed_score(self, rows: Findings, shares: Floats) -> float:
        network, rng = self._network, np.random.default_rng(0)
        for n_steps in _SCORE_STEPS:
            estimate, gap = inference.estimate_score(
                network, rows, shares, 16, n_steps, rng, self.n_threads
            )
            if _is_reliable(estimate, gap):
                say_estimated(
                    f"{network.n_causes} causes are too many to sum over, so the score is an "
                    "estimate: estimate_score gives its interval"
                )
                return estimate.value
        raise ValueError(
            f"this network has no score, because after {n_steps:,} steps annealing forwards and in "
            f"reverse differ by {gap:.2g} nats a row: use estimate_score with more n_steps"
        )

    def _warn_if_sampled(self) -> None:
        if not self._network.is_enumerable:
            warn(
                f"{self._network.n_causes} causes are too many to sum over, so the gaps' "
                "probabilities are estimated from annealed chains"
            )

    def _adopt(
        self, levels: Levels, network: Network, binarizes: bool, n_iter: int, converged: bool | None
    ) -> Self:
        self._network, self._binarizes, self.n_iter_ = network, binarizes, n_iter
        if converged is not None:
            self.converged_ = converged
        self._set_levels(levels)
        return self

    def _state(self) -> dict[str, Any]:
        network = self._fitted_network
        return {
            "levels": self._levels,
            "cause_probabilities": network.priors,
            "activations": network.activations,
            "leaks": network.leaks,
            "binarizes": self._binarizes,
            "n_iter": self.n_iter_,
            "converged": getattr(self, "converged_", None),
        } | ({"weighting": self._weighting.saved()} if self._weighting else {})

    def _restore(self, state: dict[str, Any]) -> None:
        self._weighting = restored_weighting(state)
        names = "cause_probabilities", "activations", "leaks"
        network = _checked_network(*(entry(state, name) for name in names))
        levels = entry(state, "levels", Levels)
        if levels.counts.tolist() != [2] * len(network.leaks):
            raise ValueError("the saved levels do not match the network's findings")
        self._adopt(
            levels,
            network,
            entry(state, "binarizes", bool),
            check_count("n_iter", entry(state, "n_iter"), 0),
            entry(state, "converged", bool | None),
        )


def _is_reliable(estimate: Estimate, gap: float) -> bool:
    return not gap > _WORRYING_GAP + 4 * estimate.stderr


def _checked_network(priors: Any, activations: Any, leaks: Any) -> Network:
    if hasattr(activations, "toarray"):
        activations = activations.toarray()
    priors = _probabilities("cause_probabilities", priors, (None,))
    activations = _probabilities("activations", activations, (len(priors), None))
    leaks = _probabilities("leaks", leaks, activations.shape[1:])
    return Network.within_edges(priors, np.vstack([activations, leaks]))


def _probabilities(name: str, values: Any, shape: tuple[int | None, ...]) -> Floats:
    array = check_parameter(name, values, shape)
    if array.size == 0 or array.min() < 0 or array.max() > 1:
        raise ValueError(f"{name} must hold probabilities, from 0 to 1")
    return array


def _prepared(X: Any, binarize: bool) -> tuple[Any, bool]:
    """X for the reader, and whether it is to be read as numbers.

    The reader takes only whole counts as sparse numbers, so sparse rows are binarised first.
    """
    if not (binarize and issparse(X)):
        return X, binarize
    matrix = SparseRows.of(X).matrix  # This is a new object, so X keeps its own data.
    matrix.data = np.where(np.isfinite(matrix.data), matrix.data > 0, matrix.data)
    return matrix, False
