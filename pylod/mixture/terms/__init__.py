"""The kinds of item. Each is a file here and one in src_c/terms/; see docs/architecture.md."""

from pylod.mixture.terms.base import ItemTerm
from pylod.mixture.terms.categorical import CategoricalItems
from pylod.mixture.terms.continuous import ContinuousItems
from pylod.mixture.terms.count import CountItems
from pylod.mixture.terms.multinomial import MultinomialItems
from pylod.mixture.terms.ordinal import OrdinalItems

ITEM_KINDS: dict[str, type[ItemTerm]] = {
    "categorical": CategoricalItems,
    "ordinal": OrdinalItems,
    "continuous": ContinuousItems,
    "count": CountItems,
    "multinomial": MultinomialItems,
}

# The estimators' arguments that choose among the forms of a term. The first choice is the default.
TERM_OPTIONS = {
    name: choices for kind in ITEM_KINDS.values() for name, choices in kind.options.items()
}
