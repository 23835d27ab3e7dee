"""What each column is, where the user has not said.

A column is fitted unasked only if it is plainly an item, and left out unasked only if it is
plainly none. About any other there is a question, and its entry takes the guess that goes with it.
No guess makes a gap of a common answer, or an item of an ID, a timer or a weight.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pylod._support.labels import listed
from pylod._support.types import Floats
from pylod.data.column_names import suggested_use
from pylod.data.column_questions import MANY_LEVELS, about_many_levels, looks_continuous
from pylod.data.gap_codes import (
    OtherColumns,
    is_plain_gap,
    is_sure_gap,
    suspected_ends,
    suspected_gaps,
    suspected_gaps_by_column,
    suspected_gaps_in_numbers,
)
from pylod.data.questions import AsGiven
from pylod.data.scales import scale_order
from pylod.files.answers import MANY_ANSWERS, Answers
from pylod.files.cells import as_text, meaning
from pylod.files.choices import find_separator
from pylod.files.codebook import (
    ANALYSED_ROLES,
    AS_NUMBERS,
    BROKE_OFF,
    CATEGORICAL,
    CHOICES,
    CLUSTER,
    GROUP,
    ITEM,
    KINDS,
    LEFT_OUT,
    NUMBER_KINDS,
    ROLES,
    SAMPLING_WEIGHT,
    STRATUM,
    STUDY_ROLES,
    TICK_BOX,
    WEIGHT,
)
from pylod.files.numbers import Numbers
from pylod.files.questions import (
    AS_GIVEN,
    GAP_CODES,
    GUESS,
    UNFIT_FOR_ROLE,
    ColumnQuestion,
    is_given,
)
from pylod.files.signs import (
    ADDRESS,
    are_alike,
    describes_people,
    is_in_a_battery,
    is_short_scale,
    is_tick,
    mean_and_spread,
    numbers_people,
    why_no_item,
)

_PLAINLY_WEIGHTS = re.compile(r"(?i)([pfas]|final|post)?_?(weights?|wt|wgt)(_?(final|post))?")
_WIDE_SCALE = 10  # This many different numbers may be a measurement, as on a scale from 0 to 10.
# Fewer items than this identify no classes, so the columns beside them are items too.
_ENOUGH_ITEMS = 3
_LONGEST_CODE = 8  # A word of up to this many letters may be guessed to mark a gap.
_RARE_CODE, _RARE_WORD = 0.15, 0.05  # Up to these shares of the answers, the guess is a gap.


class Proposal:
    """Completes the entries of `columns`, which are in the file's order.

    `measured` are read as numbers, and `roles` are those that any column of the file has.
    """

    def __init__(
        self,
        columns: list[Answers],
        measured: list[Numbers],
        as_given: AsGiven,
        roles: set[str],
    ) -> None:
        self.columns, self.measured, self.as_given, self.roles = columns, measured, as_given, roles
        self.questions: list[ColumnQuestion] = []

    def is_given(self, name: Any) -> bool:
        return is_given(name, self.as_given)

    def ask(self, column: Any, topic: str, finding: str, guess: str = "", **more: Any) -> None:
        """Record a question, and give the entry its guess unless the column is taken as given."""
        entry = column.entry
        if guess == LEFT_OUT and entry.role in STUDY_ROLES:
            topic = UNFIT_FOR_ROLE
        question = ColumnQuestion.about(entry.name, topic, finding, guess, **more)
        self.questions.append(question)
        if self.is_given(entry.name):
            if getattr(column, "is_given_up", False):
                raise entry.mistake("it has too many different values to be taken as given")
            return
        is_second = entry.reason.startswith(GUESS)
        cells: dict[str, Any] = {
            "reason": f"{entry.reason}; it {finding}" if is_second else question.reason
        }
        if guess in KINDS:
            cells |= {"role": entry.role or ITEM, "kind": guess}
        elif guess in ROLES:
            cells |= {"role": guess, "kind": "", "levels": ()}
            self.roles.add(guess)
        if guess == AS_GIVEN and entry.kind in NUMBER_KINDS:  # Listed values are real answers.
            cells["levels"] = tuple(as_text(x) for x in question.values if x not in question.gaps)
        if question.gaps:
            cells["missing"] = (*entry.missing, *map(as_text, question.gaps))
        column.change(**cells)

    def settle_the_plain(self) -> None:
        """Leave out the columns that are plainly no items, and find tick boxes and lists."""
        is_lone = [len(c.counts) == 1 and c.n_empty > 0 and not c.is_given_up for c in self.columns]
        for j, column in enumerate(self.columns):
            entry = column.entry
            if entry.role not in ("", ITEM) or entry.kind or len(entry.levels) > 1:
                continue
            is_listed = isinstance(self.as_given, list) and entry.name in self.as_given
            reason = "" if entry.role or entry.levels or is_listed else why_no_item(column)
            has_words = not column.value_labels and not column.is_given_up and column.words
            if is_lone[j] and is_tick(column, sum(is_lone[max(j - 1, 0) : j + 2]) > 1, reason):
                column.change(role=ITEM, kind=TICK_BOX, reason="tick boxes become yes/no items")
            elif has_words and reason in ("", "IDs", "free text") and not is_listed:
                separator = find_separator({as_text(x): n for x, n in column.counts.items()})
                if separator is not None:
                    column.become_choices(separator)
            if reason and not column.entry.kind:
                column.change(role=LEFT_OUT, reason=reason)

    def settle_the_rest(self) -> None:
        """Ask about each column that is not plainly an item, and then about the answers used."""
        for column in self._open():
            if not column.entry.role and not column.entry.kind:
                self._ask_by_name(column)
        for column in self._open():
            self._ask_about_text(column)
        measures = dict.fromkeys(filter(self._is_measure, self._open()))
        items = [c for c in self.columns if c.entry.role in ("", ITEM) and c not in measures]
        background = dict.fromkeys(filter(describes_people, items))
        others = [c for c in items if c not in background]
        for column in measures:
            self._ask_about_numbers(column, measures, has_items=bool(others))
        roles = [c.entry.role for c in measures] + [c.entry.role for c in self.measured]
        n_measured = sum(role in ("", ITEM) for role in roles)
        if len(others) + n_measured >= _ENOUGH_ITEMS or (n_measured and not others):
            for column in background:
                if not (column.entry.role or column.is_settled or is_in_a_battery(column, others)):
                    finding = "may describe the respondents, and be no item"
                    self.ask(column, "background", finding, LEFT_OUT)
        for column in self._open():
            self._ask_about_gaps(column)
            if not column.counts and not column.entry.role:  # All that it held were gap codes.
                column.change(role=LEFT_OUT)
        for column in self.columns:
            if column.entry.kind == CHOICES and not column.is_settled:
                codes = [x for x in column.counts if is_sure_gap(x)]
                self._ask_about_codes(column, codes, [1] * len(codes))

    def _ask_about_codes(self, column: Any, codes: Sequence[Any], shares: Sequence[float]) -> None:
        """Ask whether these codes mark gaps. `shares` are their shares of the answers."""
        gaps = tuple(x for x, share in zip(codes, shares, strict=True) if _is_likely_gap(x, share))
        if not codes:
            return
        guess = AS_GIVEN if len(gaps) < len(codes) else ""
        finding = f"holds {listed(codes)}, which may mark a gap"
        self.ask(column, GAP_CODES, finding, guess, values=tuple(codes), gaps=gaps)

    def ask_about_measurements(self, values: Floats, n_rows: Floats) -> None:
        """Ask about gap codes in the measured columns. Row i stands for `n_rows[i]` rows."""
        columns = self.measured
        suspects = suspected_gaps_by_column(lambda look: [look(values, n_rows)] if columns else [])
        for j, codes in suspects.items():
            if columns[j].entry.role in ANALYSED_ROLES and not columns[j].entry.is_settled:
                n_answers = n_rows[~np.isnan(values[:, j])].sum()
                shares = [n_rows[values[:, j] == x].sum() / n_answers for x in codes]
                self._ask_about_codes(columns[j], codes, shares)

    def ask_about_dropouts(self, column: Answers, n_left: int, n_rows: float) -> None:
        """Ask whether an empty box means no, if many respondents may never have reached it."""
        is_open = not column.is_settled and BROKE_OFF not in column.entry.missing
        if is_open and n_left > max(2, n_rows / 100):
            finding = f"is empty for {n_left:,} who may have left before they saw it"
            self.ask(column, "dropouts", finding, gaps=(BROKE_OFF,))

    def ask_about_blank_waves(self, boxes: list[Answers], n_blank: int) -> None:
        """If all the items of a wide panel are boxes, an absent wave looks like one of noes."""
        if n_blank and not any(box.is_settled for box in boxes):
            finding = (
                f"and the other boxes are all empty in {n_blank:,} waves, which say no to each if "
                "taken as given. If some are absent, write 0 in the empty boxes of the rest"
            )
            self.ask(boxes[0], "dropouts", finding, AS_GIVEN)

    def _open(self) -> list[Answers]:
        used = (c for c in self.columns if c.entry.role in ("", *ANALYSED_ROLES))
        return [c for c in used if not c.is_settled and c.entry.kind not in (TICK_BOX, CHOICES)]

    def _ask_by_name(self, column: Answers) -> None:
        use, numbers = suggested_use(column.entry.name), column.numbers
        n_answers = column.counts.total()
        if use in ("id", "personal") and len(column.counts) > 2:
            self.ask(column, "names", "looks like an ID that repeats, or like names", LEFT_OUT)
        elif use in (STRATUM, CLUSTER, "step") and len(column.counts) > 1:
            is_free = use != "step" and not {use, WEIGHT} & self.roles
            is_free &= not (column.n_empty or column.has_twins)
            finding = "may belong to the design of the study, and be no item"
            self.ask(column, "names", finding, use if is_free else LEFT_OUT)
        elif use == "weight" and numbers and not is_short_scale(numbers):
            self._ask_about_weights(column)
        elif use == "timer" and max(column.without_codes, default=0) > _WIDE_SCALE:
            self.ask(column, "many numbers", "may hold the times that answering took", LEFT_OUT)
        elif self._may_be_few_weights(column):
            self.ask(column, "weights", "may hold weights, or the answers of an item", LEFT_OUT)
        elif len(column.counts) == 1 and column.n_empty > (0 if n_answers > 1 else MANY_LEVELS):
            finding = "has one answer and empty cells, which tell nothing unless it is a tick box"
            self.ask(column, "one answer", finding, LEFT_OUT)

    def _ask_about_weights(self, column: Answers) -> None:
        gaps = tuple(x for x in column.counts if (isinstance(x, str) or x < 0) and is_sure_gap(x))
        numbers = Counter({x: n for x, n in column.numbers.items() if x not in gaps})
        mean, spread = mean_and_spread(numbers or column.numbers)
        # People's own weights vary less than sampling weights, unless those are near 1.
        is_likely = min(numbers, default=-1) >= 0 and (0.5 < mean < 2 or spread > 0.35 * mean)
        is_likely &= not column.words and not {SAMPLING_WEIGHT, WEIGHT} & self.roles
        guess, gaps = (SAMPLING_WEIGHT, gaps) if is_likely else (LEFT_OUT, ())
        self.ask(column, "weights", "may hold weights, or a measurement", guess, gaps=gaps)

    def _may_be_few_weights(self, column: Answers) -> bool:
        """Whether the column may hold weights by group: few values, on no other column's scale."""
        numbers = column.numbers
        if not 1 < len(numbers) < _WIDE_SCALE or min(numbers) <= 0:
            return False
        is_named = bool(_PLAINLY_WEIGHTS.fullmatch(column.entry.name))
        are_near_one = any(x % 0.5 for x in numbers) and abs(mean_and_spread(numbers)[0] - 1) < 0.2
        others = (c.numbers.keys() for c in self.columns if c is not column)
        return (is_named or are_near_one) and numbers.keys() not in others

    def _ask_about_text(self, column: Answers) -> None:
        entry, words, counts = column.entry, column.words, column.counts
        if entry.role == GROUP and looks_continuous([*column.numbers], counts.total()):
            self.ask(column, "names", "looks continuous, and so makes no groups", LEFT_OUT)
        is_constant = len(counts) == 1 and counts.total() >= MANY_ANSWERS and not column.n_empty
        is_own_text = is_constant and words and self._n_columns_with[words[0]] == 1
        if is_own_text and not (entry.role or self.is_given(entry.name)):
            column.change(role=LEFT_OUT, reason="one text in every row")
        # Write-ins are answers that one person gave, and that no other column has.
        lone = [x for x in words if counts[x] == 1]
        own = [x for x in lone if self._n_columns_with[x] == 1]
        remarks = [x for x in own if not x[0].isdigit()]  # unlike "5 or more"
        if len(words) <= len(column.numbers) / 2:
            if any(len(x) > _LONGEST_CODE for x in remarks) or any(len(x) > 20 for x in lone):
                self.ask(column, "rare text", "holds remarks among its numbers", LEFT_OUT)
            return
        is_doubtful = any(about_many_levels("", words, np.array([counts[x] for x in words])))
        if not (entry.role or entry.kind or is_doubtful or scale_order(words)):
            has_some = len(own) > 2 or any(x.count(" ") > (0 if x in remarks else 4) for x in own)
            n_rows = counts.total() + column.n_empty
            is_doubtful = len(own) > 5 or (has_some and n_rows >= MANY_ANSWERS)
            is_doubtful |= len(words) > MANY_LEVELS or any(map(ADDRESS.search, lone))
        if is_doubtful:
            finding = f"looks like an ID, a name or free text: it has {len(counts):,} values"
            self.ask(column, "rare text", finding, LEFT_OUT)

    def _is_measure(self, column: Answers) -> bool:
        entry, numbers = column.entry, column.without_codes
        if entry.kind or entry.role == GROUP:
            return False
        if entry.role not in ("", ITEM):
            return len(numbers) > 2
        has_commas = any(re.fullmatch(r"-?\d+,\d\d?", str(x)) for x in column.counts)
        is_wide = len(numbers) >= (MANY_LEVELS + 1 if entry.role else _WIDE_SCALE)
        is_fine = looks_continuous([*numbers], numbers.total()) and len(numbers) > 3
        is_wide |= column.is_given_up and len(numbers) > 1
        return is_wide or is_fine or (has_commas and len(numbers) > 2)

    def _ask_about_numbers(
        self, column: Answers, alike: Iterable[Answers], has_items: bool
    ) -> None:
        numbers, role = column.without_codes, column.entry.role
        size = f"over {len(numbers) - 1}" if column.is_given_up else f"{len(numbers):,}"
        finding = f"holds {size} different numbers"
        may_name_people = (
            suggested_use(column.entry.name) in ("id", "personal") or max(numbers) > 1e7
        )
        if not (may_name_people or column.is_given_up):
            finding += f", from {min(numbers):.6g} to {max(numbers):.6g}"
        if role not in ("", ITEM):
            guess = CATEGORICAL if len(numbers) < _WIDE_SCALE else AS_NUMBERS
            self.ask(column, "codes or numbers", f"{finding}, which may be mere codes", guess)
            return
        lowest, mean = min(numbers), mean_and_spread(numbers)[0]
        use = suggested_use(column.entry.name)
        is_whole = not any(x % 1 for x in numbers)
        reach = (max(numbers) - mean) / (mean - lowest)  # which is 1 without a long upper tail
        # Items come in sets on one scale. Beside other items, a lone measurement is seldom one,
        # and positive numbers that have a long tail, or lie around 1, are mostly times or weights.
        unnamed = (c for c in alike if c is not column and not suggested_use(c.entry.name))
        is_in_a_set = any(are_alike(numbers, other.without_codes) for other in islice(unnamed, 50))
        may_weigh = (lowest > 0 and reach > 2) or (
            lowest >= 0 and not is_whole and 0.9 < mean < 1.1
        )
        is_item = not has_items or (is_in_a_set and not may_weigh)
        if use not in ("", "background") or numbers_people(column) or column.words:
            guess = LEFT_OUT
        elif role or (is_item and not use):
            guess = "count" if is_whole and lowest == 0 and reach > 3 else AS_NUMBERS
        else:
            guess = CATEGORICAL if is_whole and len(numbers) < 13 and not use else LEFT_OUT
        self.ask(column, "many numbers", finding, guess)

    def _ask_about_gaps(self, column: Answers) -> None:
        counts, entry = column.counts, column.entry
        codes = self._suspects(column)
        rest = [x for x in counts if x not in codes]
        # An answer that has a label, or that continues the scale, is never guessed away.
        kept = (
            []
            if entry.kind in NUMBER_KINDS or entry.role not in ("", ITEM)
            else suspected_ends(rest)
        )
        n_answers = sum(n for x, n in counts.items() if not (x in codes and is_sure_gap(x)))
        if sum(counts[x] for x in kept) > n_answers / 4:
            kept = []
        by_code = {meaning(t): x for t, x in column.values.items() if column.value_labels}
        kept += [
            by_code[x] for x in suspected_gaps(list(by_code)) if not {x, by_code[x]} & {*codes}
        ]
        strays = column.words if len(column.words) <= len(column.numbers) / 2 else []
        doubtful = [*codes, *kept, *(x for x in strays if not re.search(r"\d", x))]
        are_plain = entry.kind not in NUMBER_KINDS and all(is_plain_gap(x, rest) for x in doubtful)
        if doubtful and are_plain and not self.is_given(entry.name):
            reason = entry.reason or f"far codes ({listed(codes)}) are gaps"
            column.change(missing=(*entry.missing, *map(as_text, codes)), reason=reason)
        elif doubtful:
            shares = [1 if x in kept else counts[x] / max(n_answers, 1) for x in doubtful]
            self._ask_about_codes(column, doubtful, shares)

    def _suspects(self, column: Answers) -> list[Any]:
        """Words for no answer, and numbers that stand apart from the other numbers."""
        numbers, counts = column.without_codes, column.counts
        codes: list[Any] = [x for x in column.numbers if x not in numbers]
        is_long = len(column.numbers) > MANY_LEVELS
        if is_long or column.entry.kind in NUMBER_KINDS:
            tally = np.array(sorted(column.numbers.items()), np.float64).T
            codes = [*([] if is_long else codes), *suspected_gaps_in_numbers(*tally)]
        unsure = [x for x in codes if not is_sure_gap(x)]
        n_unsure = sum(column.numbers[x] for x in unsure)
        scale = sorted([*numbers, *unsure])
        if self._others.explain(scale, unsure, lambda: (n_unsure, counts.total())):
            codes = [x for x in codes if x not in unsure]
        # A code that has a label goes by it, unless the column is read as numbers.
        codes = [x for x in codes if x in counts or column.entry.kind in NUMBER_KINDS]
        if not column.numbers or len(column.words) > len(column.numbers):
            codes += [x for x in counts if not isinstance(x, str) and is_sure_gap(x)]
        return [
            *dict.fromkeys([*codes, *(x for x in suspected_gaps([*counts]) if isinstance(x, str))])
        ]

    @cached_property
    def _n_columns_with(self) -> Counter[Any]:
        return Counter(x for column in self._open() for x in column.words)

    @cached_property
    def _others(self) -> OtherColumns:
        used = [column for column in self.columns if column.entry.role in ("", ITEM)]
        return OtherColumns([np.array(sorted(column.numbers)) for column in used])


def _is_likely_gap(code: Any, share: float) -> bool:
    """Whether to guess that a code marks a gap.

    A long word among numbers is a remark, which a model must not remember as a code.
    """
    if isinstance(code, str):
        return (share <= _RARE_WORD and len(code) <= _LONGEST_CODE) or is_sure_gap(code)
    return share <= _RARE_CODE or is_sure_gap(code)
