"""A fit as plain data, and back again with every shape and value checked."""

from dataclasses import replace
from typing import Any

import numpy as np

from pylod._support.checks import check_choice, check_count, check_non_negative
from pylod._support.saved_values import check_parameter
from pylod._support.types import Floats
from pylod.data.covariates import Covariates
from pylod.data.levels import Levels
from pylod.data.notes import Notes
from pylod.data.reals import MAX_MAGNITUDE
from pylod.data.schema import COVARIATE, REAL, Roles, Schema
from pylod.data.weighting import restored_weighting
from pylod.mixture.chain.saved import chain_state, chained
from pylod.mixture.fit import Fit
from pylod.mixture.kinds import BAG, roles_of
from pylod.mixture.recipe import Recipe
from pylod.mixture.relabelling import check_labels, order_in, rearranged
from pylod.mixture.starts import Search, Starts
from pylod.mixture.stream_order import column_titles
from pylod.mixture.structure import Structure
from pylod.mixture.terms import ITEM_KINDS, TERM_OPTIONS


def fit_state(fit: Fit) -> dict[str, Any]:
    """The fit as plain data, whose keys never change. docs/file-format.md describes them."""
    structure, schema, starts = fit.structure, fit.schema, fit.starts
    state: dict[str, Any] = {"latent_shape": list(structure.latent_shape)}
    state["levels"] = schema.levels if len(schema.levels) else None
    if set(structure.kinds) != {"categorical"} or structure.dependent:
        state["items"] = {
            "names": None if schema.names is None else list(schema.names),
            "kinds": structure.kinds,
            "options": structure.options,
            "centres": schema.centres,
            "scales": schema.scales,
            "dependent": structure.dependent,
            "covariates": schema.covariates and _covariates_state(schema.covariates),
        }
    if schema.timeline:
        state["chain"] = chain_state(structure)
    if schema.notes:
        state["notes"] = schema.notes.as_text()
    if (order := order_in(fit)) or fit.names:
        state["classes"] = {"names": fit.names and list(fit.names), "order": order}
    if fit.weight_seen is not None:
        state["weight_seen" if fit.is_streamed else "weight_fitted"] = fit.weight_seen
    if fit.weighting:
        state["weighting"] = fit.weighting.saved()
    if starts is None:
        return state | {"parameters": fit.parameters}
    state["start"] = fit.start
    state["starts"] = {
        "parameters": starts.parameters,
        "log_likelihood": starts.log_likelihood,
        "objective": starts.objective,
        "n_iter": starts.n_iter,
        "converged": starts.converged,
        "traces": starts.traces,
        "logits": starts.logits,
        "lod": starts.lod,
        "posterior_gap": starts.posterior_gap,
    }
    if starts.margins is not None:
        state["starts"]["margins"] = starts.margins
    if starts.flaws is not None:
        state["starts"]["unsound"] = np.array([flaw is not None for flaw in starts.flaws])
    if starts.history is not None:
        state["starts"]["history"] = starts.history
    if starts.search:
        state["starts"]["search"] = list(starts.search)
    return state


def restored_fit(state: dict[str, Any], recipe: Recipe) -> Fit:
    fit, classes = _plain_fit(state, recipe), state.get("classes")
    if weight := state.get("weight_seen", state.get("weight_fitted")):
        weight = check_non_negative("the weight of the training rows", weight)
        fit = replace(fit, weight_seen=weight, is_streamed="weight_seen" in state)
    fit = replace(fit, weighting=restored_weighting(state))
    if classes is None:
        return fit
    # `partial_fit` keeps the order of the joint states, so a stream of several latents has one too.
    shape = [fit.structure.n_classes] if fit.is_streamed else fit.structure.latent_shape
    return rearranged(fit, *check_labels(classes["names"], classes["order"], shape))


def _plain_fit(state: dict[str, Any], recipe: Recipe) -> Fit:
    sizes = [check_count("a size", size) for size in state["latent_shape"]]
    notes = Notes.from_text(state["notes"]) if "notes" in state else Notes()
    if "items" in state:
        structure = _structure(state["items"], state["levels"], sizes, recipe.product_prior, notes)
    else:
        schema = replace(Schema.coded(state["levels"]), notes=notes)
        structure = Structure(schema, sizes, recipe.product_prior)
    if "chain" in state:
        structure = chained(structure, state["chain"])
    if "parameters" in state:
        return Fit(recipe, structure, structure.check_tables(state["parameters"][None])[0])
    starts = _starts(state["starts"], structure)
    start = check_count("start", state["start"], 0, len(starts) - 1)
    return Fit.of_start(recipe, structure, starts, start)


def _structure(
    saved: dict[str, Any],
    levels: Levels | None,
    sizes: list[int],
    product_prior: bool,
    notes: Notes,
) -> Structure:
    levels, kinds = levels or Levels((), ()), saved["kinds"]
    names = None if saved["names"] is None else tuple(saved["names"])
    centres, scales = np.array([saved["centres"], saved["scales"]], np.float64)
    roles = Roles(names, roles_of(kinds), is_bag=BAG in kinds)
    if COVARIATE in roles.of_column:
        roles = roles._replace(covariates=_covariates(saved["covariates"], roles))
    schema = Schema(roles, levels, centres, scales, notes)
    kind_of = dict(zip(schema.titles, kinds, strict=True))
    items = {title: kind for title, kind in kind_of.items() if kind in ITEM_KINDS}
    coded, n_reals = tuple(schema.coded_titles), roles.of_column.count(REAL)
    if centres.shape != (n_reals,) or len(coded) != len(levels) or len(kind_of) != len(kinds):
        raise ValueError("the kinds of item do not match the columns")
    if levels.names != (names if schema.is_discrete else coded):
        raise ValueError("the names of the columns do not agree")
    if not ((abs(centres) <= MAX_MAGNITUDE) & (scales >= 0) & (scales <= MAX_MAGNITUDE)).all():
        raise ValueError("the centre or the scale of a column is out of range")
    options = {k: check_choice(k, v, TERM_OPTIONS[k]) for k, v in saved["options"].items()}
    return Structure(schema, sizes, product_prior, items, options, saved["dependent"])


def _covariates_state(covariates: Covariates) -> dict[str, Any]:
    return {
        "levels": [x if x is None else Levels((x,)) for x in covariates.levels],
        "centres": covariates.centres,
        "scales": covariates.scales,
        "lowest": covariates.lowest,
        "highest": covariates.highest,
    }


def _covariates(saved: dict[str, Any], roles: Roles) -> Covariates:
    levels = tuple(x if x is None else x.categories[0] for x in saved["levels"])
    numbers = np.array([saved[key] for key in ("centres", "scales", "lowest", "highest")], float)
    covariates = Covariates(tuple(roles.titles(COVARIATE)), levels, *numbers)
    is_sound = (abs(numbers) <= MAX_MAGNITUDE).all() and numbers[1].min() >= 1 / MAX_MAGNITUDE
    if not is_sound or numbers.shape != (4, len(covariates.terms)):
        raise ValueError("the covariates do not match their terms")
    return covariates


def _repaired(tables: Floats, structure: Structure) -> Floats:
    """The tables after `Term.repaired`. Malformed ones are left for `check_tables` to refuse."""
    if tables.dtype != np.float64 or tables.shape[1:] != structure.shape.table:
        return tables
    tables = tables.copy()
    for term, rows in zip(structure.terms, structure.shape.rows, strict=True):
        tables[:, rows] = term.repaired(tables[:, rows])
    return tables


def _starts(saved: dict[str, Any], structure: Structure) -> Starts:
    parameters = structure.check_tables(_repaired(saved["parameters"], structure))
    n_starts, traces, logits = len(parameters), saved["traces"], saved["logits"]
    columns = [saved[key] for key in ("log_likelihood", "objective", "n_iter", "converged")]
    optional = [saved["lod"], saved["posterior_gap"]]
    present = columns + [column for column in optional if column is not None]
    expected = [((n_starts,), kind) for kind in "ffibff"[: len(present)]]
    if [(column.shape, column.dtype.kind) for column in present] != expected:
        raise ValueError("the table of starts does not match their parameters")
    if [(trace.ndim, trace.dtype.kind) for trace in traces] != [(1, "f")] * n_starts:
        raise ValueError("the traces of the starts do not match their parameters")
    needed = n_starts, structure.n_cells, sum(structure.latent_shape)
    if logits is not None and (logits.shape != needed or not np.isfinite(logits).all()):
        raise ValueError("the recognition logits do not match the model")
    log_likelihood, objective, n_iter, converged = columns
    starts = Starts(
        parameters, log_likelihood, objective, n_iter, converged, traces, logits, *optional
    )
    if (margins := saved.get("margins")) is not None:
        if margins.shape != (n_starts,) or not (margins > 0).all():
            raise ValueError("the margins of the starts do not match their parameters")
        starts = replace(starts, margins=margins)
    if (unsound := saved.get("unsound")) is not None:
        if unsound.shape != (n_starts,) or unsound.dtype != bool:
            raise ValueError("the marks of the unsound starts do not match their parameters")
        reason = "a class is too narrow in a continuous item"
        starts = replace(starts, flaws=[reason if flag else None for flag in unsound.tolist()])
    if "history" in saved:
        shape = 3, 4, len(column_titles(structure))
        starts = replace(starts, history=check_parameter("history", saved["history"], shape))
    if "search" not in saved:
        return starts
    is_confirmed, *counts = saved["search"]
    counts = [check_count("a count of the search", count, 0, 2**62) for count in counts]
    return replace(starts, search=Search(is_confirmed is True, *counts))
