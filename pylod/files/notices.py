"""What the user is told about how a file was read."""

from collections.abc import Iterator, Sequence

from pylod._support.labels import listed
from pylod._support.messages import Aside, Message
from pylod._support.warnings import warn
from pylod.files.answers import Answers
from pylod.files.arguments import CODEBOOK, COLUMNS, ID_COLUMN
from pylod.files.cells import meaning
from pylod.files.codebook import BROKE_OFF, ID, LEFT_OUT, STUDY_ROLES, WEIGHT, Entry
from pylod.files.coded_rows import CodedRows
from pylod.files.panel import Steps
from pylod.files.questions import GUESS
from pylod.files.scan import Scan
from pylod.files.used_columns import UsedColumns


def warn_of_choices(columns: UsedColumns) -> None:
    """Warn of missing codes that matched nothing, and of what pylod has done unasked."""
    found = set().union(*(column.missing_found for column in columns.in_file_order.values()))
    codes = {meaning(text, columns.plan.decimal) for text in columns.plan.missing} - {BROKE_OFF}
    if unused := sorted(codes - found, key=str):
        warn(f"{listed(unused)} is listed as missing, but no answer is spelled that way")
    names = columns.plan.table.names
    if repeated := [names[i] for i in columns.variables if columns.entries[i].name != names[i]]:
        warn(f"columns that share a name are numbered: {listed([*dict.fromkeys(repeated)])}")
    for line in notices(columns.entries, list(columns.answers.values())):
        warn(line)


def notices(entries: Sequence[Entry], columns: Sequence[Answers]) -> Iterator[str]:
    """One message that says what pylod has done unasked, if it has done anything."""
    done: dict[tuple[bool, str], list[str]] = {}
    for entry in entries:
        is_plain = entry.reason and not (entry.place or entry.reason.startswith(GUESS))
        if is_plain and entry.name and entry.role != WEIGHT:
            done.setdefault((entry.role == LEFT_OUT, entry.reason), []).append(entry.name)
    if twins := [c.entry.name for c in columns if c.has_twins and c.entry.role != LEFT_OUT]:
        done[False, "spellings of one answer are merged"] = twins
    parts, left_out = (
        [f"{reason}: {listed(names, 8)}" for (is_out, reason), names in done.items() if is_out == x]
        for x in (False, True)
    )
    if left_out:
        parts.append(f"columns are left out ({'; '.join(left_out)})")
    if parts:
        advice = Aside(". To choose otherwise, use ", COLUMNS, " or ", CODEBOOK)
        if (True, "IDs") in done and not any(entry.role == ID for entry in entries):
            advice = Aside(advice, ". To keep the IDs, name their column with ", ID_COLUMN)
        yield Message("; ".join(parts), advice)


def facts_of(scan: Scan, whole: CodedRows, steps: Steps | None, n_unanswered: int) -> list[str]:
    """How the file was read, as the phrases that a printed `Survey` begins with."""
    columns, plan = scan.columns, scan.columns.plan
    unit = "sequences" if plan.steps else "rows"
    counts = {
        "columns without a name, which hold no answers": plan.table.names.count(""),
        "empty rows skipped": (scan.n_skipped + scan.n_padding_rows) // plan.n_waves,
        "error cells, which are gaps": sum(c.n_errors for c in columns.answers.values()),
        f"{unit} without an answer, which count for nothing": n_unanswered,
        "sequences": len(steps.rows) if steps and plan.steps else 0,
        "waves": len(plan.table.waves),
    }
    facts = [*plan.table.notes, *(f"{what}: {n:,}" for what, n in counts.items() if n)]
    for i, entry in enumerate(columns.entries):
        if entry.role in STUDY_ROLES:
            levels = entry.levels or [x for v in columns.variables.get(i, []) for x in v.levels]
            how = "numbers" if i in columns.numbers else f"{len(levels):,} levels"
            facts.append(f"{entry.role} {entry.name!r}: {how}")
    if plan.weights is not None:
        name = columns.entries[plan.weights].name
        total = whole.weights.sum(where=steps.is_first if steps else True)
        declared = ", which the file declares," if plan.weights == plan.table.weights else ""
        facts.append(f"the weights in {name!r}{declared} sum to {total:,.10g}")
    return facts
