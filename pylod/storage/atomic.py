"""Writing results so that a failure leaves the old state, and an input is never replaced.

A draft is written beside its target and then renamed. Ask for the draft before the long work, so
that a target that cannot be written is refused at once.
"""

import errno
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

# These errors name no file, or only a draft.
_WRITE_ERRORS = errno.ENOSPC, errno.EFBIG, errno.EDQUOT


@contextmanager
def atomic_file(path: PathLike, *, inputs: Sequence[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft that becomes `path` if the block succeeds. Writers of a path take turns."""
    target = resolved(path)
    check_replaceable(target, inputs)
    with scratch_for(target, target.parent) as scratch:
        draft = scratch / target.name
        yield draft
        _prepare(draft, target)
        os.replace(draft, target)


def exchange_files(old: Sequence[Path], new: dict[Path, Path], spare: Path) -> None:
    """Move the `old` files to the folder `spare`, and then each of the `new` to its place.

    A failure puts everything back. A process that is killed leaves old files or new, never both.
    """
    for draft, place in new.items():
        _prepare(draft, place)
    absent = {folder for place in new.values() for folder in place.parents if not folder.exists()}
    moves = [*((file, spare / str(number)) for number, file in enumerate(old)), *new.items()]
    begun = []
    try:
        for source, place in moves:
            begun.append((source, place))
            place.parent.mkdir(parents=True, exist_ok=True)
            os.replace(source, place)
    except BaseException:
        for source, place in reversed(begun):
            if not os.path.lexists(source):
                os.replace(place, source)
        remove_if_empty(sorted(absent, reverse=True))
        raise


def resolved(path: PathLike) -> Path:
    if not os.fspath(path):
        raise ValueError("the path to write to is empty")
    # A link stays a link: what it points to is replaced.
    return Path(os.path.realpath(os.path.expanduser(path)))


def is_among(file: Path, inputs: Sequence[PathLike]) -> bool:
    return any(os.path.exists(source) and file.samefile(source) for source in inputs)


def check_replaceable(target: Path, inputs: Sequence[PathLike]) -> None:
    if not target.exists():
        return
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder, and a file of that name is to be written")
    if not target.is_file():
        raise OSError(f"{target} is not a regular file, so it cannot be replaced")
    if is_among(target, inputs):
        raise ValueError(f"writing {target} would overwrite an input: choose another place")
    if not os.access(target, os.W_OK):
        raise PermissionError(f"{target} is read-only")


@contextmanager
def scratch_for(target: Path, within: Path) -> Iterator[Path]:
    """Lock `target` against other writers, and yield a hidden scratch folder in `within`.

    The lock dies with its process, so whoever holds it removes the drafts of a killed writer. A
    second writer waits if the target is a file, and is refused if it is a folder. Folders that were
    made for the target are removed on failure.
    """
    from filelock import FileLock, Timeout  # here, so that `pylod --help` stays quick

    absent = [folder for folder in (within, *within.parents) if not folder.exists()]
    is_folder = target == within
    stem = f".pylod-{0 if is_folder else zlib.crc32(os.fsencode(target.name)):08x}"
    lock = within / f"{stem}.lock"
    with ExitStack() as cleanup:
        cleanup.callback(remove_if_empty, absent)
        try:
            within.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(FileLock(lock, timeout=0 if is_folder else -1))
            cleanup.callback(_remove_lock, lock)
            for stale in within.glob(f"{stem}-*"):
                shutil.rmtree(stale, ignore_errors=True)
            scratch = tempfile.mkdtemp(prefix=f"{stem}-", dir=within)
        except Timeout:
            raise BlockingIOError(f"another run of pylod is writing to {target}") from None
        except OSError as error:
            raise type(error)(f"cannot write {target}: {error.strerror}") from None
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        try:
            yield Path(scratch)
        except OSError as error:
            if error.errno in _WRITE_ERRORS and scratch in str(error.filename or scratch):
                raise OSError(error.errno, error.strerror, os.fspath(target)) from None
            raise


def _remove_lock(lock: Path) -> None:
    with suppress(OSError):  # Windows refuses, and filelock removes the file there itself.
        lock.unlink()


def _prepare(draft: Path, target: Path) -> None:
    """Flush the draft to the disk, and let it keep the permissions of the file it replaces."""
    with open(draft, "rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)


def remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
