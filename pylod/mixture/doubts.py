"""What a term finds wrong with a fit. A fit warns of these, and a summary repeats them."""

from pylod._support.messages import Message
from pylod.data.cases import Cases
from pylod.data.partitions import RemoteCases
from pylod.mixture.fit import Fit
from pylod.mixture.source import lay_out

_MANY_COLLAPSED = 0.25  # of the starts; a few collapse on sound data too


def doubts(fit: Fit, cases: Cases | RemoteCases) -> list[Message]:
    """Each is a clause, with a `topic` that is short enough for a cell of a table."""
    found, reasons = [], list(fit.collapses().values())
    if fit.collapse:
        text = f"the fit has collapsed, so its likelihood means little: {fit.collapse}"
        found.append(Message(text, topic="collapsed"))
    elif len(reasons) > _MANY_COLLAPSED * fit.n_starts:
        text = f"{len(reasons):,} of {fit.n_starts:,} starts collapsed and were set aside: "
        found.append(Message(text + reasons[0], topic="many starts collapsed"))
    for term, block in fit.structure.blocks(fit.parameters):
        if doubt := term.doubt(block):
            found.append(Message(doubt[1], topic=doubt[0]))
    if reason := shortage(fit, cases):
        found.append(Message(reason, topic="unanswered item"))
    return found


def shortage(fit: Fit, cases: Cases | RemoteCases) -> str | None:
    """See `ItemTerm.shortage`. Only real and dependent items report any, and only with gaps."""
    structure = fit.structure
    may_lack = structure.schema.real_titles or structure.joint_items
    if not may_lack or (isinstance(cases, Cases) and cases.is_complete.all()):
        return None
    source = lay_out(structure, cases, False, fit.recipe.n_threads)
    statistics = source.expect(fit.parameters)[0] * cases.total
    for term, rows in zip(structure.items, structure.shape.statistic_rows[1:], strict=True):
        if reason := term.shortage(statistics[rows], statistics[0]):
            return reason
    return None
