"""The word for a latent's values: classes, or the states of a hidden Markov model."""

import re
from typing import Any, NamedTuple, TypeVar, cast

from pylod._support.labels import counted
from pylod._support.messages import Message

Text = TypeVar("Text", bound=str)

# A message quotes whatever the user has named, such as a column 'social class'.
_QUOTED_OR_NOUN = re.compile(
    r"""(?<!\w)(?P<quote>['"])(?:\\.|.)*?(?P=quote)|\b(?P<initial>[Cc])lass(?P<plural>es)?\b"""
)


class Noun(NamedTuple):
    """All that pylod says is written of classes, and `worded` puts this noun in their place."""

    one: str
    many: str

    def title(self, label: Any) -> str:
        """A name as it is, and a number as in "class 2"."""
        return label if isinstance(label, str) else f"{self.one} {label}"

    def counted(self, number: int) -> str:
        return counted(number, self.one, self.many)

    def worded(self, text: Text) -> Text:
        """The text with this noun. A user's words in it must be in quotes, and stay as they are."""
        if not isinstance(text, Message):
            return cast(Text, _QUOTED_OR_NOUN.sub(self._word, text))
        parts = (self.worded(part) if isinstance(part, str) else part for part in text.parts)
        return type(text)(*parts, topic=self.worded(text.topic))

    def _word(self, match: re.Match[str]) -> str:
        if match["quote"]:
            return match[0]
        noun = self.many if match["plural"] else self.one
        return noun.capitalize() if match["initial"] == "C" else noun


CLASSES, STATES = Noun("class", "classes"), Noun("state", "states")
