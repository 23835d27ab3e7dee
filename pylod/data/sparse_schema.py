"""What `schema.py` does for tables, for sparse rows of levels alone or of counts alone."""

from typing import Any

import numpy as np

from pylod.data.design import Weights
from pylod.data.levels import Declared, Levels, select_columns
from pylod.data.reals import Spread
from pylod.data.respondents import Respondents
from pylod.data.schema import Roles, Schema, total_weight
from pylod.data.sparse import SparseCases, SparseCells
from pylod.data.sparse_counts import read_counts, sparse_rows, spread_of_counts
from pylod.data.sparse_levels import encode_sparse, learn_sparse_levels


def learn_sparse_schema(
    table: Any, weights: Weights, roles: Roles, categories: Declared, handle_unknown: str
) -> tuple[Schema, SparseCases]:
    declared, total = roles.declared_levels(categories), total_weight(table, weights)
    rows, levels = sparse_rows(table), Levels((), ())
    if declared:
        levels, cells = learn_sparse_levels(rows, declared, handle_unknown, total)
    else:
        cells = read_counts(rows, roles.names, roles.is_bag)
    cases = usable_sparse_cases(roles, _weighted(roles, cells, weights))
    roles.note_left_out(cases.total, total)
    spread = Spread(*np.empty((3, 0))) if declared else spread_of_counts(cases.cells, cases.weights)
    return Schema.learnt(roles, levels, spread), cases


def sparse_cases(
    schema: Schema, table: Any, weights: Weights, handle_unknown: str, owner: str
) -> SparseCases:
    rows = sparse_rows(select_columns(table, schema.names, len(schema), owner))
    if schema.is_discrete:
        cells = encode_sparse(schema.levels, rows, handle_unknown)
    else:
        cells = read_counts(rows, schema.names, schema.roles.is_bag)
    return _weighted(schema.roles, cells, weights)


def usable_sparse_cases(roles: Roles, cases: SparseCases) -> SparseCases:
    """Less those that say nothing: a bag without words, or a row of gaps."""
    cells = cases.cells
    is_blank = np.equal(*cells.spans.T) if roles.is_bag else cells.count_gaps() == cells.shape[1]
    return cases.taken(~is_blank) if is_blank.any() else cases


def _weighted(roles: Roles, cells: SparseCells, weights: Any) -> SparseCases:
    if isinstance(weights, Respondents):  # which come only with dense rows
        roles.refuse_bag("a SurveyDesign" if weights.has_design else "this")
    return SparseCases.of(cells, weights)
