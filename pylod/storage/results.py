"""Where results go: nothing of the user's is replaced, and a folder never holds two runs.

A hidden record keeps the hash of each file that pylod wrote. A file that still has its hash is
pylod's to replace. Any other is the user's own work, and is replaced only under `overwrite`.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pylod._support.labels import listed
from pylod._support.messages import Argument, Message
from pylod._support.warnings import warn
from pylod.storage.atomic import (
    PathLike,
    atomic_file,
    check_replaceable,
    exchange_files,
    is_among,
    remove_if_empty,
    resolved,
    scratch_for,
)

_RECORD = ".pylod-files.json"


@contextmanager
def results_file(
    path: PathLike, *, inputs: Sequence[PathLike] = (), overwrite: bool = False
) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` if the block succeeds."""
    target = resolved(path)
    record = target.with_name(f".{target.name[:200]}.pylod")

    def check() -> None:
        if not overwrite:
            _check_ours(target.parent, [target.name], _recorded(record))

    with atomic_file(target, inputs=inputs) as draft:
        check()
        yield draft
        check()  # The user may have saved the file in the meantime.
        with atomic_file(record) as new_record:
            new_record.write_text(json.dumps({target.name: _hash(draft)}) + "\n", "ascii")


@contextmanager
def results_folder(
    path: PathLike,
    *,
    inputs: Sequence[PathLike] = (),
    names: Iterable[str] = (),
    overwrite: bool = False,
    still_holds: Callable[[str], bool] = lambda name: False,
) -> Iterator[Path]:
    """Yield a scratch folder whose files replace the last run's in `path`, all or none.

    `names` are patterns for the files that will be written, so that a clash is found on entry and
    not only at the end. A file of the last run that this one does not write is removed, unless it
    is an input or `still_holds`. Files that no run wrote stay.
    """
    target = resolved(path)
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{os.fspath(path)} is a file, and the results need a folder")

    def check(written: Iterable[str], stale: Iterable[str]) -> None:
        for name in written:
            check_replaceable(target / name, inputs)
        if not overwrite:
            _check_ours(target, [*written, *stale], earlier)

    with scratch_for(target, target) as scratch:
        earlier = _recorded(target / _RECORD)
        present = [name for name in earlier if _is_inside(target / name, target)]
        kept = {n: earlier[n] for n in present if is_among(target / n, inputs) or still_holds(n)}
        stale = [name for name in present if name not in kept]
        check([_name(file, target) for pattern in names for file in target.glob(pattern)], stale)
        draft, spare = scratch / "new", scratch / "old"
        draft.mkdir()
        yield draft
        files = [file for file in sorted(draft.rglob("*")) if file.is_file()]
        written = {_name(file, draft): _hash(file) for file in files}
        check(written, stale)
        (draft / _RECORD).write_text(json.dumps(kept | written, indent=2) + "\n", "ascii")
        # The old record leaves last and the new one comes first, so each covers its run's files.
        old = [target / name for name in dict.fromkeys([*stale, *written, _RECORD])]
        new = {draft / name: target / name for name in [_RECORD, *written]}
        exchange_files([file for file in old if os.path.lexists(file)], new, spare)
    removed = [name for name in stale if name not in written]
    remove_if_empty({(target / name).parent for name in removed})
    # A figure only shows what the tables hold, and which figures there are varies with the fit.
    if tables := [name for name in removed if not name.endswith((".pdf", ".png", ".svg"))]:
        warn(f"these files of an earlier run are removed from {target.name}: {listed(tables, 12)}")


def _check_ours(folder: Path, names: Iterable[str], recorded: dict[str, str]) -> None:
    files = {name: folder / name for name in sorted(names) if os.path.lexists(folder / name)}
    if own := [
        name
        for name, file in files.items()
        if not file.is_file() or _hash(file) != recorded.get(name)
    ]:
        finding = f"{folder} holds your own or edited work, which would be lost ({listed(own, 6)})"
        advice = ": choose another place, or pass ", Argument("overwrite", "True")
        raise FileExistsError(Message(finding, *advice))


def _recorded(record: Path) -> dict[str, str]:
    """The hash of each file, by its name. A record that is absent or damaged lists none."""
    with suppress(OSError, ValueError, AttributeError):
        return dict(json.loads(record.read_bytes()).items())
    return {}


def _is_inside(file: Path, folder: Path) -> bool:
    """Whether `file` is a file within the folder. A record from elsewhere may name any path."""
    return os.path.isfile(file) and file.resolve().is_relative_to(folder)


def _name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _hash(file: Path) -> str:
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
