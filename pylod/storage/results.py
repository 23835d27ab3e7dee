"""A folder of results, in which no file of an earlier run passes for one of the latest."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pylod.storage.atomic import PathLike, atomic_folder

_LIST = ".pylod-files.json"  # what was written, with a hash of each file


@contextmanager
def results_folder(
    path: PathLike,
    *,
    inputs: Sequence[PathLike] = (),
    names: Iterable[str] = (),
    supersedes: tuple[str, ...] = ("",),
) -> Iterator[Path]:
    """`atomic_folder`. A file that the last run wrote and this one does not is then removed,
    if its name begins with one of `supersedes` and nobody has changed it."""
    target = Path(path).expanduser()
    with atomic_folder(path, inputs=inputs, names=names) as draft:
        yield draft
        earlier, files = _listed(target), [file for file in draft.rglob("*") if file.is_file()]
        written = {file.relative_to(draft).as_posix(): _hash(file) for file in sorted(files)}
        others = {name: x for name, x in earlier.items() if not name.startswith(supersedes)}
        written = others | written
        (draft / _LIST).write_text(json.dumps(written, indent=2) + "\n", "ascii")
    for name in earlier.keys() - written.keys():
        file = target / name
        with suppress(OSError, ValueError):
            is_ours = file.resolve().is_relative_to(target.resolve()) and file.is_file()
            if is_ours and not any(map(file.samefile, inputs)) and _hash(file) == earlier[name]:
                file.unlink()


def _listed(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, AttributeError):
        return dict(json.loads((folder / _LIST).read_bytes()).items())
    return {}


def _hash(file: Path) -> str:
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
