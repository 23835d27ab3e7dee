"""The adapter that makes an encoder of a function from rows to codes of many positions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pylod._support.checks import as_generator, check_choice, check_count, check_non_negative
from pylod._support.types import Auto, Floats, Seed
from pylod.data.columns import Table
from pylod.data.respondents import Respondents
from pylod.metrics.codes.function import CodeFunction
from pylod.metrics.codes.given import GivenPrior, fitted_copy, is_density_model, model_prior
from pylod.metrics.codes.inputs import Inputs
from pylod.metrics.codes.measured import Coding, PositionEncoder, signature_of
from pylod.metrics.codes.tree import MAX_TREE_POSITIONS, TreePrior, fit_tree
from pylod.metrics.encoder import Encoder, LatentCodes
from pylod.metrics.foreign import MAX_LATENT_STATES
from pylod.metrics.latents import draw_positions, unweighted_rows
from pylod.metrics.rows import as_numpy, counted_rows, require_counts

_MAX_TABLE_CELLS = 2**27


@dataclass(frozen=True, eq=False, repr=False)
class CodeEncoder:
    _coding: Coding

    def __repr__(self) -> str:
        function = self._coding.function
        kind = "hard" if function.is_hard else "soft"
        return f"<encoder of {function.n_positions} × {function.n_codes} {kind} codes>"

    def log_prior(self, codes: ArrayLike) -> Floats:
        """log p(y) for integer codes of shape (rows, positions)."""
        function, values = self._coding.function, as_numpy(codes)
        is_table = values.dtype.kind in "biu" and values.shape[1:] == (function.n_positions,)
        if not (is_table and values.size and 0 <= values.min() <= values.max() < function.n_codes):
            raise ValueError(
                f"codes must be integers from 0 to {function.n_codes - 1}, of shape (rows, "
                f"{function.n_positions})"
            )
        return self._coding.prior.log_probability(np.ascontiguousarray(values.T, np.int32))

    def _encoder(self, posterior: str = "generative") -> Encoder:
        check_choice("posterior, for a code encoder,", posterior, ["generative"])
        return PositionEncoder(self._coding)


def make_code_encoder(
    encode: Callable[[Any], Any],
    n_codes: int,
    *,
    X: Any,
    sample_weight: ArrayLike | None = None,
    prior: Any = "tree",
    categories: Any = None,
    smoothing: float | Auto = "auto",
    batch_size: int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> CodeEncoder:
    """An encoder for `surprise_kept` and `code_report`, from a quantiser, tokenizer or wide net.

    Its joint states are never listed, and hard codes cost time in proportion to rows × positions.
    With discrete inputs, `lod` and the other exact measures take it too.

    Parameters
    ----------
    encode : callable
        Maps a batch of rows to integer codes of shape (rows, positions), or to probabilities of
        shape (rows, positions, n_codes). The positions may span several axes, or none. A row's
        result must not depend on the other rows, or on chance.
    n_codes : int
        The size of each position's codebook.
    X : array, CPU tensor or data frame
        The rows, of any shape, to which the prior is fitted. `encode` always gets rows of this
        kind. Measure on other rows: a prior flatters its own.
    sample_weight : array, optional
        How often each of those rows occurs. `smoothing="auto"` takes their sum for the size of
        the sample, so it needs counts, `Frequencies` or a `SurveyDesign`.
    prior : "tree", "independent", pylod model or callable
        "tree" lets each position depend on one other (Chow–Liu). A model that is not yet fitted
        is copied and fitted to the codes. A function maps integers of shape (rows, positions) to
        log p(y). Soft codes are drawn once a row for a fit, and under a model or a function their
        f(x) is sampled.
    categories : list, "auto" or dict, optional
        The values that every cell of a row may take, such as `range(256)`, or each column's as
        for `make_encoder`. A uniform background needs them. An X of only 0 and 1 is binary.
    smoothing : "auto" or float
        For "tree" and "independent": the pseudo-count for each code, which gives unseen codes
        some mass. "auto" chooses it for each table by the evidence, and drops a table that chance
        could explain.
    batch_size : int, optional
        Rows for each call of `encode`. By default 1,024, or fewer for very wide soft codes.
    random_state : int, Generator, RandomState or None
        For the draws of soft codes, and the rows on which the tree's edges are chosen.
    verbose : bool
        Whether every long pass over rows shows a progress bar, here and in the measures.

    Returns
    -------
    encoder
        Its method `log_prior(codes)` gives log p(y).
    """
    if not callable(encode):
        raise TypeError(
            f"encode must be a function of a batch of rows, got {type(encode).__name__}"
        )
    n_codes = check_count("n_codes", n_codes, 1, MAX_LATENT_STATES)
    if batch_size is not None:
        check_count("batch_size", batch_size)
    pseudo_count, rng = _check_prior(prior, smoothing), as_generator(random_state)
    inputs = Inputs.of(X, categories)
    rows = inputs.rows(X)
    counted = counted_rows(rows, sample_weight)
    if isinstance(prior, str) and pseudo_count is None:  # The evidence grows with the sample.
        require_counts(rows, sample_weight)
    function = CodeFunction(encode, n_codes, inputs, rows, batch_size, verbose)
    check_code_size(
        function.n_positions, n_codes, is_tree=isinstance(prior, str) and prior == "tree"
    )

    draw = partial(_draw_codes, function, rows, counted, rng)
    chosen: TreePrior | GivenPrior
    if isinstance(prior, str):
        chosen = fit_tree(*draw(), n_codes, rng, has_edges=prior == "tree", smoothing=pseudo_count)
    elif is_density_model(prior):
        model = prior if prior.__sklearn_is_fitted__() else fitted_copy(prior, *draw(), n_codes)
        chosen = model_prior(model, function.n_positions, n_codes)
    else:
        chosen = GivenPrior(prior)
        chosen.check_total(draw()[0])
    return CodeEncoder(Coding(function, chosen, signature_of(rows)))


def _draw_codes(
    function: CodeFunction, rows: Table, counted: Respondents, rng: np.random.Generator
) -> tuple[LatentCodes, Floats]:
    """The rows' codes and weights. A soft code is drawn once for each time its row counts."""
    if function.is_hard:
        return function.hard_codes(rows, counted.rows), counted.weights
    batches = function.batches(rows, counted.rows[unweighted_rows(counted.weights, rng)])
    codes = np.hstack([draw_positions(batch, rng) for batch in batches])
    return codes, np.ones(codes.shape[1])


def check_code_size(n_positions: int, n_codes: int, *, is_tree: bool) -> None:
    check_count("positions × n_codes", n_positions * n_codes, 1, _MAX_TABLE_CELLS)
    if is_tree:
        check_count("the number of positions in a tree", n_positions, 1, MAX_TREE_POSITIONS)


def _check_prior(prior: Any, smoothing: float | str) -> float | None:
    """Check both arguments, and return the pseudo-count, or None if the evidence is to choose."""
    if not (is_density_model(prior) or callable(prior)):
        check_choice("prior, unless a pylod model or a function,", prior, ("tree", "independent"))
    if isinstance(smoothing, str):
        check_choice("smoothing, unless a number,", smoothing, ("auto",))
        return None
    if not isinstance(prior, str):
        raise ValueError("smoothing is for prior='tree' or 'independent': a model has its own")
    if check_non_negative("smoothing", smoothing) == 0:
        raise ValueError("smoothing must be above 0, so that unseen codes have some mass")
    return float(smoothing)
