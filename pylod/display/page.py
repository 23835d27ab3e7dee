"""One HTML page that needs no other file.

Its template escapes every piece of text, and leaves out control characters.
"""

import base64
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float, is_numeric_dtype

from pylod._support.labels import printable
from pylod.display.cells import Table, capitalised

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


class Page:
    """An HTML page. Add its parts in reading order, then call `html`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[tuple[str, dict[str, Any]]] = []

    def heading(self, text: str, level: int = 2) -> None:
        self._add("heading", text=text, level=level)

    def paragraph(self, text: str, style: str = "") -> None:
        """Adds text. `style` is a class of page.css: "note" is small print, "warning" a box."""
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
        """Adds the columns of `frame`, without its index. A missing value is an empty cell.

        `formats` is the format of floats, for all columns or by column. `marks` gives cells with
        a certain text a class of page.css: "good", "bad" or "mixed". `numbers` names columns of
        text that are to be aligned like numbers.
        """
        columns = []
        for name, values in frame.items():
            spec = formats if isinstance(formats, str) else formats.get(name, ".3f")
            is_number = name in numbers or (is_numeric_dtype(values) and not is_bool_dtype(values))
            columns.append((str(name), [_cell_text(value, spec) for value in values], is_number))
        self._add_table(caption, columns, marks or {})

    def cells(self, table: Table) -> None:
        """Adds a `Table`. An interval or an error goes under its estimate, to save width."""
        columns = []
        for i, (heading, texts) in enumerate(table.columns):
            is_number = table.is_number(i)
            own = [text.replace(" (", "\n(") for text in texts] if is_number else list(texts)
            columns.append((capitalised(heading), own, is_number))
        self._add_table(table.caption, columns, {})
        if table.footnote:
            self.paragraph(table.footnote, "note")

    def html(self) -> str:
        """The page, to be written as UTF-8."""
        return _TEMPLATES.get_template("page.html").render(title=self._title, parts=self._parts)

    def fragment(self) -> str:
        """The parts alone, for a notebook, whose own styles they take."""
        return _TEMPLATES.get_template("fragment.html").render(parts=self._parts)

    def _add_table(
        self, caption: str, columns: list[tuple[str, list[str], bool]], marks: Mapping[str, str]
    ) -> None:
        styles = ["number" if is_number else "" for *_, is_number in columns]
        header = [(column[0], style) for column, style in zip(columns, styles, strict=True)]
        rows = [
            [(text, marks.get(text, style)) for text, style in zip(row, styles, strict=True)]
            for row in zip(*(texts for _, texts, _ in columns), strict=True)
        ]
        self._add("table", caption=caption, header=header, rows=rows)

    def _add(self, kind: str, **fields: Any) -> None:
        self._parts.append((kind, fields))


def notebook_html(tables: Iterable[Table]) -> str:
    page = Page("")
    for table in tables:
        page.cells(table)
    return page.fragment()


def _cell_text(value: Any, spec: str) -> str:
    if pd.isna(value) is True:
        return ""
    return format(value, spec if spec[:1] in "+" else f"z{spec}") if is_float(value) else str(value)
