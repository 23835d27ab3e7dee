"""Questions about a file's columns. Each has a guess, which is also worded as arguments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pylod._support.messages import Message
from pylod.data.questions import AsGiven, Question
from pylod.files.arguments import CODEBOOK, ToPaste, to_paste
from pylod.files.codebook import (
    AS_NUMBERS,
    CATEGORICAL,
    ID,
    LEFT_OUT,
    SAMPLING_WEIGHT,
    SINGLE_ROLES,
    WEIGHT,
)
from pylod.files.selection import spans

GAP_CODES, SAMPLING_WEIGHTS, AS_GIVEN = "gap codes", "sampling weights", "as given"
UNFIT_FOR_ROLE = "unfit for its role"  # `exclude` does not undo the role of a predictor or group
GUESS = "guess: it"  # This begins the reason of an entry that holds a guess.


# The readings that are offered beside the guess, by the topic of the question.
_READINGS = {
    "many numbers": (AS_NUMBERS, CATEGORICAL, LEFT_OUT),
    "codes or numbers": (AS_NUMBERS, CATEGORICAL),
    "background": (CATEGORICAL,),
    "counts": (WEIGHT, LEFT_OUT),
    "weights": (SAMPLING_WEIGHT, AS_NUMBERS, LEFT_OUT),
    "rare text": (ID, AS_GIVEN),
}


@dataclass(frozen=True)
class ColumnQuestion(Question):
    """A question about one column, with pylod's best guess at the answer.

    `guess` is a role, a kind or `AS_GIVEN`, or is empty if the guess is only about `gaps`, the
    codes that are guessed to mark a gap. `pasted` words the whole guess as arguments.
    """

    guess: str = ""
    gaps: tuple[Any, ...] = ()
    pasted: tuple[ToPaste, ...] = field(default=(), compare=False)

    @classmethod
    def about(cls, name: str, topic: str, finding: str, guess: str = "", **more: Any) -> Self:
        return cls(topic, f"column {name!r} {finding}", "", name, guess=guess, **more)

    @property
    def reason(self) -> str:
        """The finding, as the codebook gives it."""
        return self.finding.replace(f"column {self.column!r}", GUESS, 1)


def with_answers(questions: Sequence[ColumnQuestion], names: Sequence[str]) -> Iterator[Question]:
    """The questions with answers. Those that are alike share one, which names their columns."""
    groups: dict[Any, list[ColumnQuestion]] = {}
    for question in questions:
        groups.setdefault((question.topic, question.guess), []).append(question)
    for (topic, guess), group in groups.items():
        columns = spans([str(question.column) for question in group], names)
        first = [str(group[0].column)]  # for a role that only one column may have
        pasted = [to_paste(guess, first if guess in SINGLE_ROLES else columns)] if guess else []
        pasted += _missing({str(q.column): q.gaps for q in group}, names)
        readings = _READINGS.get(topic, (AS_GIVEN,))
        others = [to_paste(x, first if x in SINGLE_ROLES else columns) for x in readings]
        if topic == GAP_CODES and guess:
            others = _missing({str(q.column): q.values for q in group}, names)
        answer = Message("The best guess is ", *_between(" with ", pasted))
        if others := [other for other in others if other not in pasted]:
            answer = Message(answer, "; otherwise pass ", *_between(" or ", others))
        if topic == "rare text":
            answer = Message(answer, ". To pool the rare answers, recode * = other in ", CODEBOOK)
        if topic == UNFIT_FOR_ROLE:
            answer, pasted = Message("Give it no role in the study, or pass ", *others), []
        if topic == "shares":
            answer, pasted = Message("Multiply it by the number of cases, and save the file"), []
        yield from (replace(q, answer=answer, pasted=tuple(pasted)) for q in group)


def is_given(name: Any, as_given: AsGiven) -> bool:
    """Whether the user takes this column as it is. A plan has made a list of any names."""
    return name in as_given if isinstance(as_given, list) else bool(as_given)


def guess_of(question: Question) -> Sequence[ToPaste]:
    """The arguments that make a question's best guess.

    For a question about rows, the first argument in its answer is the likelier reading.
    """
    if isinstance(question, ColumnQuestion):
        return question.pasted
    return [x for x in getattr(question.answer, "parts", ()) if isinstance(x, ToPaste)][:1]


def _missing(codes: Mapping[str, tuple[Any, ...]], names: Sequence[str]) -> list[ToPaste]:
    """The `missing` argument, with the codes by column, since they may be answers in others."""
    by_codes: dict[tuple[Any, ...], list[str]] = {}
    for name, own in codes.items():
        by_codes.setdefault(own, []).append(name)
    given = {x: [*own] for own, some in by_codes.items() if own for x in spans(some, names, "=")}
    words = tuple(f"{span}={code}" for span, own in given.items() for code in own)
    return [ToPaste("missing", repr(given), words)] if given else []


def _between(word: str, arguments: Sequence[ToPaste]) -> list[Any]:
    return [part for argument in arguments for part in (word, argument)][1:]
