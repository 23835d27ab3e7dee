"""`save` and `load`, which keep a fitted model in a file that holds no pickle."""

import os
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from pylod.storage.archive import Archive, Refusal, write_archive
from pylod.storage.atomic import PathLike, atomic_file
from pylod.storage.pickles import is_public_model
from pylod.storage.values import decode, encode

Model = TypeVar("Model")


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file of arrays and JSON, without pickle.

    The file appears whole or not at all, under exactly the name given; ".npz" is the usual ending.
    docs/file-format.md describes it.

    Parameters
    ----------
    model : any of pylod's models
    path : path

    Examples
    --------
    >>> import pylod
    >>> chain = pylod.MarkovChain([[0.9, 0.1], [0.3, 0.7]])
    >>> pylod.save(chain, "chain.npz")
    >>> pylod.load("chain.npz", pylod.MarkovChain).stationary()
    array([0.75, 0.25])
    """
    if not is_public_model(model):
        raise TypeError(
            f"save(model, path) takes one of pylod's models, got {type(model).__name__}"
        )
    if hasattr(model, "get_params"):
        check_is_fitted(model)
    arrays: list[NDArray[Any]] = []
    document = encode(model, arrays)
    with atomic_file(path) as draft, open(draft, "wb") as file:
        write_archive(file, document, arrays)


@overload
def load(path: PathLike, kind: type[Model]) -> Model: ...
@overload
def load(path: PathLike) -> Any: ...
def load(path: PathLike, kind: type = object) -> Any:
    """Read a model that `save` wrote. It gives the same results, in the same labels.

    Nothing in the file is run. A file that is damaged, foreign, too large or from a newer
    format raises a ValueError.

    Parameters
    ----------
    path : path
    kind : class, optional
        The class of model that you expect, such as `SLModel`. Any other raises a TypeError, and a
        type checker knows the result.
    """
    place = Path(path).expanduser()
    if place.exists() and not place.is_file():
        raise ValueError(f"cannot load {os.fspath(path)}: it is not a regular file")
    with open(place, "rb") as file:
        try:
            archive = Archive(file)
            with np.errstate(all="ignore"):
                model = decode(archive.model, archive.take)
            if not is_public_model(model):
                raise ValueError("it holds no model")
            if hasattr(model, "get_params"):
                check_is_fitted(model)
        except Refusal as error:
            raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # a wrong type can show anywhere, as any exception
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(
                f"cannot load {os.fspath(path)}: it is damaged ({cause!s:.300})"
            ) from error
    if not isinstance(model, kind):
        raise TypeError(
            f"the model in {os.fspath(path)} is {type(model).__name__}, not {kind.__name__}"
        )
    return model
