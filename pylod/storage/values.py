"""Python values as JSON, with their types kept. docs/file-format.md lists the tags.

Only the types named here can come out of a file, and nothing in a file is run.
"""

import datetime as dt
import math
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from operator import index
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array, issparse

from pylod.data.columns import MAX_LEVELS
from pylod.data.levels import Levels
from pylod.storage.archive import PLAIN_KINDS, Refusal
from pylod.storage.migration import absent_settings
from pylod.storage.pickles import is_public_model, model_class

_BIT_GENERATORS = "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"


class _Type(NamedTuple):
    """How a type is stored: `split` gives parts that can be stored, and `join` undoes that."""

    cls: type
    split: Callable[[Any], Any]
    join: Callable[..., Any]


def _zone(moment: dt.datetime) -> str | dt.timedelta | None:
    """The name of a time zone where it has one, and otherwise its offset."""
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return name or moment.utcoffset()


def _time_zone(zone: str | dt.timedelta) -> dt.tzinfo:
    return zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)


def _datetime(text: str, zone: str | dt.timedelta | None) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(_time_zone(zone))


def _timestamp(utc: np.datetime64, zone: str | dt.timedelta | None) -> pd.Timestamp:
    moment = pd.Timestamp(utc)
    return moment if zone is None else moment.tz_localize("UTC").tz_convert(_time_zone(zone))


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy trusts these positions, and would read outside its buffers.
    position = state["state"].get("pos", 0)
    if state["bit_generator"] not in _BIT_GENERATORS or not (
        0 <= position <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    ):
        raise ValueError("the state of a random generator is unknown or out of range")
    bits = getattr(np.random, state["bit_generator"])(0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


def _range(*items: int) -> range:
    """A range is stored item by item, so that a few bytes cannot stand for a huge sequence."""
    step = items[1] - items[0] if len(items) > 1 else 1
    whole = range(items[0], items[-1] + step, step) if items else range(0)
    if len(whole) != len(items):
        raise ValueError("a range has uneven steps")
    return whole


def _objects(shape: list[int], items: list[Any]) -> NDArray[np.object_]:
    if 0 in shape[1:]:
        raise ValueError(f"an array of labels has the shape {shape}")
    return np.fromiter(items, object, len(items)).reshape(shape)


def _levels(categories: list[NDArray[Any]], names: list[Any] | None) -> Levels:
    for labels in categories:
        if labels.ndim != 1 or not 0 < len(labels) <= MAX_LEVELS or pd.isna(labels).any():
            raise ValueError("a column's levels are empty, too many or no list")
        if len(set(labels.tolist())) < len(labels):
            raise ValueError("a column's levels repeat")
    if not categories or (
        names is not None and not len(set(names)) == len(names) == len(categories)
    ):
        raise ValueError("the names do not match the columns")
    return Levels(tuple(categories), None if names is None else tuple(names))


_TYPES = {
    "float": _Type(float, lambda x: [repr(x)], float),
    "tuple": _Type(tuple, list, lambda *items: items),
    "frozenset": _Type(frozenset, lambda x: sorted(x, key=repr), lambda *items: frozenset(items)),
    "range": _Type(range, list, _range),
    "pairs": _Type(dict, lambda x: map(list, x.items()), lambda *pairs: dict(pairs)),
    "bytes": _Type(bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": _Type(Decimal, lambda x: [str(x)], Decimal),
    "fraction": _Type(
        Fraction, Fraction.as_integer_ratio, lambda a, b: Fraction(index(a), index(b))
    ),
    "uuid": _Type(uuid.UUID, lambda x: [str(x)], uuid.UUID),
    "date": _Type(dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": _Type(dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "datetime": _Type(dt.datetime, lambda x: [x.isoformat(), _zone(x)], _datetime),
    "timedelta": _Type(dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "pandas.Timestamp": _Type(pd.Timestamp, lambda x: [x.asm8, _zone(x)], _timestamp),
    "pandas.Timedelta": _Type(pd.Timedelta, lambda x: [x.asm8], pd.Timedelta),
    "pandas.Interval": _Type(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "pandas.Period": _Type(
        pd.Period, lambda x: [x.ordinal, x.freqstr], lambda n, freq: pd.Period(ordinal=n, freq=freq)
    ),
    "objects": _Type(np.ndarray, lambda x: [list(x.shape), x.ravel().tolist()], _objects),
    "generator": _Type(
        np.random.Generator,
        lambda x: [x.bit_generator.state],
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
    "random_state": _Type(np.random.RandomState, lambda x: [x.get_state(False)], _random_state),
    "frame": _Type(
        pd.DataFrame,
        lambda x: [x.to_numpy(), list(x.index), list(x.columns)],
        lambda cells, index, columns: pd.DataFrame(cells, index, columns),
    ),
    "sparse": _Type(
        coo_array,
        lambda x: [x.data, x.row, x.col, x.shape],
        lambda data, row, column, shape: coo_array((data, (row, column)), shape),
    ),
    "levels": _Type(Levels, lambda x: [list(x.categories), x.names and list(x.names)], _levels),
}
_TAGS = {kind.cls: tag for tag, kind in _TYPES.items()}


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """`value` in the types of JSON. Its arrays are added to `arrays`, and named by position."""
    cls = type(value)
    if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
        return value
    if cls is list:
        return [encode(item, arrays) for item in value]
    if cls is dict and all(type(key) is str for key in value):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in PLAIN_KINDS:
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if cls in _TAGS:
        return {_TAGS[cls]: encode(list(_TYPES[_TAGS[cls]].split(value)), arrays)}
    if is_public_model(value):
        return {"model": [cls.__name__, *encode(_model_parts(value), arrays)]}
    # These containers occur only in settings, where a list, frame or dict means the same.
    if isinstance(value, pd.Index | pd.Series | pd.api.extensions.ExtensionArray):
        return encode(list(value), arrays)
    if isinstance(value, pd.DataFrame):
        return encode(pd.DataFrame(value), arrays)
    if issparse(value):
        return encode(coo_array(value), arrays)  # type: ignore[call-overload]
    if isinstance(value, Mapping):
        return encode(dict(value), arrays)
    raise TypeError(
        f"a {cls.__name__} cannot be saved without pickle ({value!r:.80}): use pylod's own model "
        "classes, and labels that are numbers, text, dates or tuples of those"
    )


def decode(node: Any, take_array: Callable[[int], NDArray[Any]]) -> Any:
    if isinstance(node, list):
        return [decode(item, take_array) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "dict":
        return {key: decode(item, take_array) for key, item in content.items()}
    if tag in ("array", "scalar"):
        array = take_array(content)
        return array if tag == "array" else array.reshape(())[()]
    if not isinstance(content, list) or (tag != "model" and tag not in _TYPES):
        raise ValueError(f"it holds a value of the unknown kind {tag!r:.40}")
    join = _model if tag == "model" else _TYPES[tag].join
    return join(*decode(content, take_array))


def _model_parts(model: Any) -> list[Any]:
    """The constructor's arguments and the fitted state; either may be None."""
    if not hasattr(model, "get_params"):
        return [None, model._state()]
    return [model.get_params(deep=False), model._state() if model.__sklearn_is_fitted__() else None]


def _model(name: str, settings: Any, state: dict[str, Any] | None) -> Any:
    cls = model_class(name)
    if cls is None:
        raise Refusal(f"it holds a {name!r:.40}, and this version of pylod has no such model")
    is_estimator = hasattr(cls, "get_params")
    model = cls(**settings, **absent_settings(cls, settings)) if is_estimator else cls.__new__(cls)
    if state is not None or not is_estimator:
        model._restore(state)
    return model
