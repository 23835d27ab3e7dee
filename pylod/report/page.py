"""One HTML page that needs no other file. Every piece of text is escaped here."""

import base64
from collections.abc import Collection, Iterable, Mapping
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_bool_dtype, is_float, is_numeric_dtype


class Page:
    """Add the parts in reading order, then call `html`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts = [_element("h1", title)]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(_element(f"h{level:d}", text))

    def paragraph(self, text: str, style: str = "") -> None:
        """`style` is a class of page.css: "note" for small print, "warning" for a box."""
        self._parts.append(_element("p", text, style))

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append(f"<ul>{''.join(_element('li', item) for item in items)}</ul>")

    def figure(self, png: bytes, caption: str) -> None:
        source = "data:image/png;base64," + base64.b64encode(png).decode("ascii")
        image = f'<img src="{source}" alt="{escape(caption)}">'
        self._parts.append(f"<figure>{image}{_element('figcaption', caption)}</figure>")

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
            header.append(_element("th", name, style))
            columns.append([_element("td", text, (marks or {}).get(text, style)) for text in texts])
        rows = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
        self._parts.append(
            f'<div class="table"><table>{_element("caption", caption) if caption else ""}'
            f"<thead><tr>{''.join(header)}</tr></thead>\n<tbody>{rows}</tbody></table></div>"
        )

    def html(self) -> str:
        """The page, to be written as UTF-8."""
        style = Path(__file__).with_suffix(".css").read_text("utf-8")
        body = "\n".join(self._parts)
        return (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"{_element('title', self._title)}\n<style>\n{style}</style>\n</head>\n"
            f"<body>\n<main>\n{body}\n</main>\n</body>\n</html>\n"
        )


def _element(tag: str, text: object, style: str = "") -> str:
    attribute = f' class="{escape(style)}"' if style else ""
    return f"<{tag}{attribute}>{escape(str(text))}</{tag}>"


def _cell_text(value: Any, spec: str) -> str:
    if pd.isna(value) is True:
        return ""
    return format(value, spec) if is_float(value) else str(value)
