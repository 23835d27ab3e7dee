"""Pickles of models, which hold the same versioned state as the files of `pylod.save`."""

import pickle
import pkgutil
from dataclasses import dataclass
from typing import Any, ClassVar, Self, SupportsIndex

import pylod
from pylod.data.levels import Levels
from pylod.storage.migration import FORMAT_VERSION, absent_settings, version_1_state

_SAVED = "pylod.saved"  # The dot keeps this key apart from every attribute.
_LEVELS = "pylod.levels"


class Savable:
    """The base of every model that can be saved or pickled.

    A subclass defines `_state()`, which returns a dictionary of named fields, and
    `_restore(state)`.

    Each class lists in `_fitted` the private attributes that it adds to a fit. A pickle holds the
    state in their place, so they can be renamed freely. It holds every other attribute as it is.
    """

    _fitted: ClassVar[tuple[str, ...]] = ()

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not is_public_model(self):  # Pickle finds a user's subclass by its own module.
            return super().__reduce_ex__(protocol)
        return object.__new__, (_PublicClass(type(self).__name__),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        ours = _our_classes(type(self))[0]
        is_fitted = not hasattr(ours, "fit") or ours.__sklearn_is_fitted__(self)
        state = _packed(ours._state(self)) if is_fitted else None
        return self._without_fit(super().__getstate__() or {}) | {_SAVED: (FORMAT_VERSION, state)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        getattr(super(), "__setstate__", vars(self).update)(pickled)
        attributes, ours = vars(self), _our_classes(type(self))[0]
        version, state = attributes.pop(_SAVED, (1, None))
        if version > FORMAT_VERSION:
            raise pickle.UnpicklingError(
                f"the {type(self).__name__} has format version {version}, and this pylod reads "
                f"up to {FORMAT_VERSION}: load it with a newer pylod"
            )
        state = version_1_state(attributes, ours.__name__) if version == 1 else _unpacked(state)
        attributes.update(absent_settings(ours, attributes))
        if state is not None:
            as_pickled = self._without_fit(attributes)
            ours._restore(self, state)
            attributes.update(as_pickled)

    @classmethod
    def _private_names(cls) -> set[str]:
        return {name for base in _our_classes(cls) for name in vars(base).get("_fitted", ())}

    def _without_fit(self, attributes: Any) -> dict[str, Any]:
        private = self._private_names()
        return {name: value for name, value in attributes.items() if name not in private}


@dataclass
class _PublicClass:
    """A stand-in that is unpickled as the class `pylod.<name>`, wherever that is defined."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"pylod:{self.name}",)


def model_class(name: Any) -> Any:
    """The public class of that name if it can be saved, and otherwise None."""
    cls = getattr(pylod, name) if name in pylod.__all__ else None  # type: ignore[attr-defined]
    return cls if isinstance(cls, type) and issubclass(cls, Savable) else None


def is_public_model(value: Any) -> bool:
    return model_class(type(value).__name__) is type(value)


def _our_classes(cls: type) -> list[Any]:
    """The bases of `cls` that are pylod's. A user's subclass may use `_state` for other ends."""
    return [base for base in cls.__mro__ if base.__module__.partition(".")[0] == "pylod"]


def _packed(value: Any) -> Any:
    """The state with plain data in place of `Levels`, the one private class that it may hold."""
    if isinstance(value, Levels):
        return {_LEVELS: (value.categories, value.names)}
    if type(value) is dict:
        return {key: _packed(item) for key, item in value.items()}
    return type(value)(map(_packed, value)) if type(value) in (list, tuple) else value


def _unpacked(value: Any) -> Any:
    if type(value) is dict and _LEVELS in value:
        return Levels(*value[_LEVELS])
    if type(value) is dict:
        return {key: _unpacked(item) for key, item in value.items()}
    return type(value)(map(_unpacked, value)) if type(value) in (list, tuple) else value
