"""Surprise kept as a loss for neural nets, written against the array API."""

import math
from collections.abc import Sequence
from typing import Any

from array_api_compat import array_namespace, device, is_lazy_array


def surprise_loss(
    posterior: Any, log_prior: Any, reference: Any, *, parents: Sequence[int] | None = None
) -> Any:
    """One minus the surprise kept of a batch: Var(s - f) / Var(s). A constant code has a loss of 1.

    The arrays may be NumPy's, PyTorch's or JAX's, on any device. The result is a scalar of the
    same kind, differentiable in all three. Add it to a loss that makes the code useful, such as
    that of a reconstruction: alone, it asks the code for one number about each row.

    Parameters
    ----------
    posterior : array of shape (rows, positions, codes)
        Each position's probabilities for a batch of data. For binary units, stack 1 - p and p.
    log_prior : array of shape (positions, codes), or (positions, codes, codes) with `parents`
        log p(y_j), or log p(y_j | its parent's code) with the parent on the middle axis. A root's
        rows are all alike. It must be finite.
    reference : array of shape (rows,)
        log p(x) of the same rows, up to a constant, such as the `log_probabilities` of a result of
        `surprise_kept`. It may be NumPy's whatever the others are.
    parents : sequence of int, optional
        Each position's parent in a tree-shaped prior, and -1 for a root.
    """
    xp, reference_xp = array_namespace(posterior, log_prior), array_namespace(reference)
    _check_shapes(posterior, log_prior, reference, parents)
    _check_distributions(xp, "posterior", posterior)
    _check_reference(reference_xp, reference)
    if reference_xp is not xp:  # Centred values lose less in a narrower type.
        centred = reference - reference.mean()
        reference = xp.asarray(centred, dtype=posterior.dtype, device=device(posterior))
    if not is_lazy_array(log_prior) and not xp.all(xp.isfinite(log_prior)):
        raise ValueError("log_prior must be finite: give every code some mass")
    _check_distributions(xp, "exp(log_prior)", xp.exp(log_prior))
    if parents is not None and not is_lazy_array(log_prior):
        _check_roots(xp, log_prior, parents)

    if parents is None:
        surprise = -xp.sum(posterior * log_prior, axis=(1, 2))
    else:
        # A root's rows are alike, so any position may stand in for its parent.
        above = xp.asarray([max(int(parent), 0) for parent in parents], device=device(posterior))
        own = xp.permute_dims(posterior, (1, 0, 2))
        surprise = -xp.sum(xp.matmul(xp.take(own, above, axis=0), log_prior) * own, axis=(0, 2))
    return xp.var(reference + surprise) / xp.var(reference)


def _check_roots(xp: Any, log_prior: Any, parents: Sequence[int]) -> None:
    for root in (position for position, parent in enumerate(parents) if parent < 0):
        if xp.any(xp.abs(log_prior[root, ...] - log_prior[root, 0, :]) > 1e-3):
            raise ValueError(f"position {root} is a root, so its rows of log_prior must be alike")


def _check_shapes(
    posterior: Any, log_prior: Any, reference: Any, parents: Sequence[int] | None
) -> None:
    if posterior.ndim != 3 or 0 in posterior.shape:
        raise ValueError(
            f"posterior has shape {tuple(posterior.shape)}, but needs (rows, positions, codes)"
        )
    if tuple(reference.shape) != (posterior.shape[0],):
        raise ValueError(
            f"reference has shape {tuple(reference.shape)}, but needs one log p(x) for each of "
            f"the {posterior.shape[0]} rows"
        )
    _, n_positions, n_codes = posterior.shape
    needed = (n_positions, n_codes) if parents is None else (n_positions, n_codes, n_codes)
    if tuple(log_prior.shape) != needed:
        raise ValueError(f"log_prior has shape {tuple(log_prior.shape)}, but needs {needed}")
    if parents is None:
        return
    if len(parents) != n_positions or not all(-1 <= parent < n_positions for parent in parents):
        raise ValueError(f"parents needs {n_positions} numbers from -1 to {n_positions - 1}")
    ancestors = [*map(int, parents), -1]
    for _ in range(n_positions.bit_length()):
        ancestors = [ancestors[ancestor] for ancestor in ancestors]
    if max(ancestors) >= 0:
        raise ValueError("parents has a loop: every position must lead to a root, marked -1")


def _check_reference(xp: Any, reference: Any) -> None:
    if not xp.isdtype(reference.dtype, "real floating"):
        raise ValueError(f"reference must hold log-probabilities, not {reference.dtype}")
    if is_lazy_array(reference):
        return
    if not xp.all(xp.isfinite(reference)):
        raise ValueError("reference must be finite")
    if xp.max(reference) == xp.min(reference):
        raise ValueError("the loss needs a batch with two rows or more whose log p(x) differ")


def _check_distributions(xp: Any, name: str, values: Any) -> None:
    """Check that the last axis holds distributions, unless the array is traced, as by JAX."""
    if not xp.isdtype(values.dtype, "real floating"):
        raise ValueError(f"{name} must hold probabilities, not {values.dtype}")
    if is_lazy_array(values):
        return
    tolerance = max(math.sqrt(xp.finfo(values.dtype).eps), 1e-6)
    if not xp.all(xp.abs(xp.sum(values, axis=-1) - 1) <= tolerance) or xp.any(values < 0):
        raise ValueError(
            f"{name} must not be negative, and must sum to 1 over its last axis: pass "
            "probabilities, not logits"
        )
