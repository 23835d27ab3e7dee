"""The settings of a hidden Markov model as a value."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.checks import check_choice
from pylod._support.nouns import STATES
from pylod.data.items_by_step import titles_by_step
from pylod.data.reader import Rows
from pylod.data.schema import Roles, Schema
from pylod.data.sequence_reader import SequenceReader
from pylod.mixture.chain.given import table_of
from pylod.mixture.distribution import Mixture
from pylod.mixture.kinds import BAG, column_kinds, dependent_groups
from pylod.mixture.recipe import Recipe
from pylod.mixture.structure import Structure

OverTime: TypeAlias = Literal["constant", "by step"]
CONSTANT, BY_STEP = get_args(OverTime)


@dataclass(frozen=True, eq=False)
class ChainRecipe(Recipe):
    """A `Recipe` with the further settings of `HiddenMarkovModel`.

    `covariates` are those of the first state. `items` and `dependent` name the columns of X, also
    where the structure has a copy of each for each step.
    """

    noun = STATES

    sequence: Hashable | None = None
    time: Hashable | None = None
    transitions: str = CONSTANT
    measurement: str = CONSTANT
    transition_covariates: Any = None
    allowed: Any = None

    @property
    def name(self) -> str:
        return "HMM"

    @property
    def estimator(self) -> str:
        return "HiddenMarkovModel"

    @property
    def can_stream(self) -> bool:
        return False

    def checked(self) -> Self:
        super().checked()
        for name in "transitions", "measurement":
            check_choice(name, getattr(self, name), get_args(OverTime))
        for name in "sequence", "time":
            if not isinstance(column := getattr(self, name), Hashable):
                raise ValueError(f"{name} must name a column of X, got {column!r:.80}")
        if BAG in (self.items.values() if isinstance(self.items, Mapping) else [self.items]):
            raise ValueError(f"a {self.owner} takes no {BAG} items: pass the counts as 'count'")
        check_allowed(self.allowed, self.n_classes)
        self._all_covariates()
        return self

    def reader(self, **accepts: Any) -> SequenceReader:
        return SequenceReader(
            self.owner,
            self.categories,
            self.handle_unknown,
            self.as_given,
            **accepts,
            sequence=self.sequence,
            time=self.time,
            first_covariates=_columns("covariates", self.covariates),
            move_covariates=_columns("transition_covariates", self.transition_covariates),
            moves_by_step=self.transitions == BY_STEP,
            items_by_step=self.measurement == BY_STEP,
        )

    def kinds(self, names: tuple[Hashable, ...] | None, n_columns: int) -> list[str]:
        return column_kinds(self.items, self._all_covariates(), names, n_columns)

    def item_kinds(self, schema: Schema) -> list[str]:
        assert schema.timeline is not None
        names = tuple(schema.timeline.read_columns)
        return self.kinds(names, len(names))

    def _roles(self, rows: Rows) -> Roles:
        return super()._roles(rows)._replace(are_steps=True)

    def _all_covariates(self) -> list[Hashable]:
        moves = _columns("transition_covariates", self.transition_covariates)
        return list(dict.fromkeys(_columns("covariates", self.covariates) + moves))

    def structure(self, schema: Schema) -> Structure:
        timeline = schema.timeline
        assert timeline is not None
        names, kinds = tuple(timeline.read_columns), self.item_kinds(schema)
        kind_of = dict(zip(names, kinds, strict=True))
        items = {
            title: kind_of[item]
            for titles in titles_by_step(timeline, timeline.items)
            for title, item in zip(titles, timeline.items, strict=True)
        }
        dependent = [
            titles
            for group in dependent_groups(self.dependent, kinds, names)
            for titles in titles_by_step(timeline, [names[column] for column in group])
        ]
        allowed = check_allowed(self.allowed, self.n_classes)
        return Structure(schema, self.latent_shape, False, items, self.options, dependent, allowed)

    def describing(self, structure: Structure) -> Self:
        timeline = structure.schema.timeline
        assert timeline is not None
        item_of = dict(
            zip(titles_by_step(timeline, timeline.items)[0], timeline.items, strict=True)
        )
        kinds = zip(structure.schema.titles, structure.kinds, strict=True)
        groups = [group for group in structure.dependent or [] if group[0] in item_of]
        return replace(
            self,
            items={item_of[title]: kind for title, kind in kinds if title in item_of},
            options=structure.options,
            dependent=[[item_of[title] for title in group] for group in groups] or None,
            covariates=timeline.first_covariates or None,
            transition_covariates=timeline.move_covariates or None,
            sequence=timeline.sequence,
            time=timeline.time,
            transitions=BY_STEP if timeline.moves_by_step else CONSTANT,
            measurement=BY_STEP if timeline.items_by_step else CONSTANT,
            allowed=structure.linkage.allowed,
        )

    def start_for(self, structure: Structure) -> Any:
        init = self.init
        if isinstance(init, tuple | list) and len(init) == 3:
            return Mixture(structure, table_of(structure, *init))
        if not isinstance(init, Mixture):
            check_choice("init, unless it is (prior, transitions, emissions),", init, ["random"])
        return init


def check_allowed(allowed: Any, n_states: int) -> NDArray[np.bool_] | None:
    if allowed is None:
        return None
    table = np.array(allowed, dtype=object)
    if table.shape != (n_states, n_states) or not all(x in (0, 1) for x in table.flat):
        raise ValueError(
            f"allowed must be a table of True and False, [from][to], of shape "
            f"{(n_states, n_states)}, got {allowed!r:.80}"
        )
    table = table.astype(bool)
    if not table.any(axis=1).all():
        state = table.any(axis=1).argmin()
        raise ValueError(
            f"allowed leaves state {state} no move at all: if nobody leaves it, allow "
            f"[{state}][{state}]"
        )
    return table


def _columns(argument: str, columns: Any) -> tuple[Hashable, ...]:
    if columns is None:
        return ()
    is_list = isinstance(columns, list | tuple | range | pd.Index | np.ndarray)
    if not is_list or not all(isinstance(column, Hashable) for column in columns):
        raise ValueError(f"{argument} must be a list of columns of X, got {columns!r:.80}")
    return tuple(dict.fromkeys(pd.Index(columns, dtype=object, tupleize_cols=False).tolist()))
