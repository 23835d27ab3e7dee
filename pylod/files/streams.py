"""From a file's bytes to its text: xopen unpacks, and charset_normalizer decodes."""

import bz2
import gzip
import lzma
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from charset_normalizer import from_bytes
from xopen import xopen

LEGACY_ENCODING = "windows-1252"
# Left to choose among all its code pages, the library misreads short tables.
_ENCODINGS = {  # the first wins a tie
    "utf_8": "utf-8",
    "utf_16": "utf-16",
    "utf_16_le": "utf-16-le",
    "utf_16_be": "utf-16-be",
    "utf_32": "utf-32",
    "utf_32_le": "utf-32-le",
    "utf_32_be": "utf-32-be",
    "cp1252": LEGACY_ENCODING,
}
# Nearly any bytes pass for Chinese in these, but a table's separators would hold zeros.
_UNMARKED_UTF_16 = ["utf_16_le", "utf_16_be"]
_PACKINGS = {gzip.GzipFile: "gzip", bz2.BZ2File: "bzip2", lzma.LZMAFile: "xz", object: "zstd"}
# xopen takes these three letters for bzip2, which goes on with a level and a block's mark.
_TEXT_LIKE_BZIP2 = re.compile(rb"BZh(?![1-9](1AY&|\x17rE8))")
_START_BYTES = 1 << 16
# Up to the last ASCII byte that lies in no surrogate pair of UTF-16.
_WHOLE_CHARACTERS = re.compile(rb".*[^\xd8-\xdf][\0-\x7f]|", re.DOTALL)


@contextmanager
def unpacked(path: str | os.PathLike[str]) -> Iterator[tuple[IO[bytes], str | None]]:
    """The file's content, and the name of its packing if it has one."""
    # xopen believes an extension over the content, so it gets a file without a name.
    with (
        open(path, "rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
        file if _TEXT_LIKE_BZIP2.match(file.peek()) else xopen(file, "rb", threads=0) as stream,
    ):
        if stream is file:
            yield stream, None
            return
        try:
            yield stream, next(name for kind, name in _PACKINGS.items() if isinstance(stream, kind))
        except Exception as error:  # each of xopen's back ends has a type of its own
            if isinstance(error, ValueError | MemoryError | Warning) or getattr(
                error, "errno", None
            ):
                raise
            raise ValueError(f"its compressed data are damaged or cut short ({error})") from None


def read_start(stream: IO[bytes]) -> bytes:
    """Enough to tell the encoding by, in whole characters."""
    start = stream.read(_START_BYTES)
    if len(start) == _START_BYTES:
        start = _WHOLE_CHARACTERS.findall(start)[0]
        start += bytes(-len(start) % 4)  # zeros complete a character of UTF-16 or UTF-32
    return start or b"\n"


def find_encoding(sample: bytes) -> str | None:
    """None if the bytes are text in none of our encodings."""
    # The library ranks its readings as prose, and a table of "€;½" is none. So it drops no
    # reading as a mess, and we take the one that shows the most separators, digits and the like.
    readings = from_bytes(
        sample,
        cp_isolation=[*_ENCODINGS],
        cp_exclusion=[] if b"\0" in sample else _UNMARKED_UTF_16,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    scores = {_ENCODINGS[reading.encoding]: _plainness(str(reading)) for reading in readings}
    return max(filter(scores.get, _ENCODINGS.values()), key=scores.__getitem__, default=None)


def _plainness(text: str) -> float:
    """The share of ASCII, less much for the NULs that UTF-16 leaves in a narrower reading."""
    if text.startswith("ï»¿"):  # damaged UTF-8, whose mark is read as three letters
        return 0
    text = text.rstrip("\0") or "\n"
    return (len(text.encode("ascii", "ignore")) - 10 * text.count("\0")) / len(text)
