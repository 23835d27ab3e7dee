"""Columns and answers that were read, but that no model, or not the given one, could take."""

import numpy as np

from pylod._support.labels import listed
from pylod._support.messages import Aside, Message
from pylod._support.warnings import warn
from pylod.files.arguments import EXCLUDE, MISSING_VALUES, UNKNOWN_AS_GAP
from pylod.files.codebook import ITEM, TICK_BOX
from pylod.files.coded_rows import CodedRows
from pylod.files.notices import notices
from pylod.files.used_columns import UsedColumns


def check_items(columns: UsedColumns, whole: CodedRows) -> None:
    """Refuse the columns that the user has named, and that no model could take."""
    if not any(entry.role == ITEM for entry in columns.entries):
        raise ValueError(
            Message("no column is left for the answers: ", *notices(columns.entries, []))
        )
    if columns.plan.known:  # A model can score rows in which a column is empty.
        return
    empty = Message("it has no answers at all: leave it out with ", EXCLUDE)
    for numbers, values in zip(columns.numbers.values(), whole.values.T, strict=True):
        if np.isnan(values).all() and numbers.entry.role == ITEM:
            raise numbers.entry.mistake(empty)
    for i, variables in columns.variables.items():
        column, entry = columns.answers[i], columns.entries[i]
        if entry.role != ITEM or entry.kind == TICK_BOX:
            continue
        if not column.counts and not (variables and variables[0].levels):
            raise entry.mistake(empty)


def check_known(columns: UsedColumns, handle_unknown: str) -> None:
    """Stop at answers that the model has never seen or, if the user allows it, warn of them."""
    findings = []
    for i, column in columns.answers.items():
        if column.unknown:
            name = columns.plan.table.names[i]
            finding = f"column {name!r} holds {listed(column.unknown)}"
            findings.append(f"{finding}, which the model does not know")
            if handle_unknown == "error":
                levels = listed(column.known or column.entry.levels)
                finding = f"{findings[0]} (it has {levels}): list codes for gaps in "
                raise ValueError(Message(finding, MISSING_VALUES, ", or pass ", UNKNOWN_AS_GAP))
    if findings:
        more = f", as it does such answers in {len(findings) - 1:,} more" if findings[1:] else ""
        warn(Aside(f"{findings[0]} and reads as a gap{more}"))
