"""One HTML page that needs no other file. Its template escapes every piece of text."""

import base64
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float, is_numeric_dtype

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


class Page:
    """Add the parts in reading order, then call `html`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[tuple[str, dict[str, Any]]] = []

    def heading(self, text: str, level: int = 2) -> None:
        self._add("heading", text=text, level=level)

    def paragraph(self, text: str, style: str = "") -> None:
        """`style` is a class of page.css: "note" for small print, "warning" for a box."""
        self._add("paragraph", text=text, style=style)

    def bullets(self, items: Iterable[str]) -> None:
        self._add("bullets", items=list(items))

    def figure(self, png: bytes, caption: str) -> None:
        self._add("figure", png=base64.b64encode(png).decode("ascii"), caption=caption)

    def table(
        self,
        frame: pd.DataFrame,
        *,
        caption: str = "",
        formats: str | Mapping[Any, str] = ".3f",
        marks: Mapping[str, str] | None = None,
        numbers: Collection[str] = (),
    ) -> None:
        """The columns of `frame`, without its index. A missing value is an empty cell.

        `formats` is the format of floats, for all columns or by column. `marks` gives cells with
        a certain text a class of page.css: "good", "bad" or "mixed". `numbers` names columns of
        text that are to be aligned like numbers.
        """
        header, columns = [], []
        for name, values in frame.items():
            is_number = is_numeric_dtype(values) and not is_bool_dtype(values)
            style = "number" if is_number or name in numbers else ""
            spec = formats if isinstance(formats, str) else formats.get(name, ".3f")
            texts = [_cell_text(value, spec) for value in values]
            header.append((str(name), style))
            columns.append([(text, (marks or {}).get(text, style)) for text in texts])
        self._add("table", caption=caption, header=header, rows=list(zip(*columns, strict=True)))

    def html(self) -> str:
        """The page, to be written as UTF-8."""
        return _TEMPLATES.get_template("page.html").render(title=self._title, parts=self._parts)

    def _add(self, kind: str, **fields: Any) -> None:
        self._parts.append((kind, fields))


def _cell_text(value: Any, spec: str) -> str:
    if pd.isna(value) is True:
        return ""
    return format(value, spec) if is_float(value) else str(value)
