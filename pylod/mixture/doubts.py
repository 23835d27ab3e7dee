"""What a term finds wrong with a fit. A fit warns of these, and a summary repeats them."""

from pylod._support.messages import Advice, Argument, Field, Message
from pylod.data.cases import Cases
from pylod.data.partitions import RemoteCases
from pylod.mixture.fit import Fit
from pylod.mixture.smoothing import follows_frequencies
from pylod.mixture.source import lay_out


def doubts(fit: Fit, cases: Cases | RemoteCases) -> list[Message]:
    """The fit's problems, each as a clause with a `topic` that fits in a cell of a table."""
    if fit.collapse:  # Only a larger analysis, or a file of an earlier release, has such a fit.
        return [Message(*fit.refusal().parts, topic="no sound fit")]
    found = []
    if fit.is_brief:
        text = (
            "this size plainly lost in its table, so it had only a brief search: "
            "fit it by itself for its best estimates"
        )
        found.append(Message(text, topic="unconfirmed: plainly loses"))
    elif (search := fit.starts and fit.starts.search) and not search.is_confirmed:
        text = (
            f"the search spent its budget of {search.budget:,} steps before enough starts "
            "had confirmed the best fit, so a better one may exist"
        )
        found.append(Message(text, topic="best not confirmed"))
    for term, block in fit.structure.blocks(fit.parameters):
        if doubt := term.doubt(block):
            found.append(Message(doubt[1], topic=doubt[0]))
    if (n_empty := _count_empty(fit, cases)) > fit.structure.n_classes / 4:
        found.append(_emptiness(fit, n_empty))
    if reason := shortage(fit, cases):
        found.append(Message(reason, topic="unanswered item"))
    return list(map(fit.recipe.noun.worded, found))


def _count_empty(fit: Fit, cases: Cases | RemoteCases) -> int:
    """The number of empty classes. With several latents, empty joint states do not count."""
    if len(fit.structure.latent_shape) > 1 or not fit.recipe.max_iter:
        return 0
    smoothing = float(fit.recipe.smoothing) if fit.structure.linkage.is_smoothed else 0.0
    n_classes = fit.structure.n_classes
    sizes = fit.mixture.prior * (cases.total + n_classes * smoothing) - smoothing
    return int((sizes < min(0.5, cases.total / n_classes / 100)).sum())


def _emptiness(fit: Fit, n_empty: int) -> Message:
    remedies: list[str | Field] = ["fit fewer classes", Advice("init", ", or try init='kmeans'")]
    if fit.recipe.smoothing:
        remedies += [", or lower ", Argument("smoothing")]
        if not follows_frequencies(fit.recipe, fit.structure):
            remedies.append(Advice("smooth_towards", " or use smooth_towards='frequencies'"))
    text = f"{n_empty:,} of {fit.structure.n_classes:,} classes ended up empty: "
    return Message(text, *remedies, topic="empty classes")


def shortage(fit: Fit, cases: Cases | RemoteCases) -> str | None:
    """See `ItemTerm.shortage`. Only real and dependent items report any, and only with gaps."""
    structure = fit.structure
    may_lack = structure.schema.real_titles or structure.joint_items
    if not may_lack or (isinstance(cases, Cases) and cases.is_complete.all()):
        return None
    source = lay_out(structure, cases, False, fit.recipe.n_threads)
    statistics = source.expect(fit.parameters)[0] * cases.total
    for term, own in structure.item_statistics(statistics):
        if reason := term.shortage(own, statistics[0]):
            return reason
    return None
