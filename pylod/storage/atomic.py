"""Writing results so that a failure leaves the old state, and an input is never replaced.

Both context managers give a scratch path beside the target. Enter them before the long work, so
that a target that cannot be written is refused at once.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_WRITE_ERRORS = errno.ENOSPC, errno.EFBIG, errno.EDQUOT  # which name no file, or a draft


@contextmanager
def atomic_file(path: PathLike, *, inputs: Sequence[PathLike] = ()) -> Iterator[Path]:
    """A scratch file that becomes `path` if the block succeeds."""
    target = _resolved(path)
    _check_replaceable(target, inputs)
    with _scratch_for(target, target.parent) as scratch:
        draft = scratch / target.name
        yield draft
        _prepare(draft, target)
        os.replace(draft, target)


@contextmanager
def atomic_folder(
    path: PathLike, *, inputs: Sequence[PathLike] = (), names: Iterable[str] = ()
) -> Iterator[Path]:
    """A scratch folder whose files all arrive in `path` if the block succeeds, or none do.

    Files of the same names are replaced and all others stay. `names` lists files that will be
    written, so that a clash with an input is found on entry and not only at the end.
    """
    target = _resolved(path)
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{os.fspath(path)} is a file, and the results need a folder")
    for name in names:
        _check_replaceable(target / name, inputs)
    with _scratch_for(target, target) as scratch:
        draft, old = scratch / "new", scratch / "old"
        draft.mkdir()
        old.mkdir()
        yield draft
        moves = [(file, target / file.relative_to(draft)) for file in sorted(draft.rglob("*"))]
        moves = [(file, place) for file, place in moves if file.is_file()]
        for file, place in moves:
            _check_replaceable(place, inputs)
            _prepare(file, place)
        if target.exists():
            _move_all(moves, old)
        else:
            draft.rename(target)


def _resolved(path: PathLike) -> Path:
    if not os.fspath(path):
        raise ValueError("the path to write to is empty")
    # A link stays a link: what it points to is replaced.
    return Path(os.path.realpath(os.path.expanduser(path)))


def _check_replaceable(target: Path, inputs: Sequence[PathLike]) -> None:
    if not target.exists():
        return
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder, and a file of that name is to be written")
    if not target.is_file():
        raise OSError(f"{target} is not a regular file, so it cannot be replaced")
    if any(os.path.exists(source) and target.samefile(source) for source in inputs):
        raise ValueError(f"writing {target} would overwrite an input: choose another place")
    if not os.access(target, os.W_OK):
        raise PermissionError(f"{target} is read-only")


@contextmanager
def _scratch_for(target: Path, near: Path) -> Iterator[Path]:
    """A hidden folder on the target's file system. Folders made for it go again on failure."""
    absent = [folder for folder in target.parents if not folder.exists()]
    try:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.mkdtemp(prefix=".pylod-", dir=near if near.is_dir() else near.parent)
        except OSError as error:
            raise type(error)(f"cannot write {target}: {error.strerror}") from None
        try:
            yield Path(scratch)
        except OSError as error:
            if error.errno in _WRITE_ERRORS and scratch in str(error.filename or scratch):
                raise OSError(error.errno, error.strerror, os.fspath(target)) from None
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    finally:
        _remove_if_empty(absent)


def _prepare(draft: Path, target: Path) -> None:
    """Flush the draft to the disk, and let it keep the permissions of the file it replaces."""
    with open(draft, "rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)


def _move_all(moves: list[tuple[Path, Path]], old: Path) -> None:
    absent = {folder for _, place in moves for folder in place.parents if not folder.exists()}
    try:
        for number, (file, place) in enumerate(moves):
            place.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(place):
                os.replace(place, old / str(number))
            os.replace(file, place)
    except BaseException:
        for number, (file, place) in enumerate(moves):
            if os.path.lexists(old / str(number)):
                os.replace(old / str(number), place)
            elif not file.exists():
                place.unlink()
        _remove_if_empty(sorted(absent, reverse=True))
        raise


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
