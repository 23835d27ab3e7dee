"""The flags that say how a file of answers is read."""

import argparse
import csv
from typing import TYPE_CHECKING, Any

from pylod.cli import options

if TYPE_CHECKING:
    from pylod.files.reader import Reader

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def add_file(parser: argparse.ArgumentParser, columns_help: str, weights: bool) -> None:
    parser.add_argument(
        "file",
        type=options.path,
        metavar="FILE",
        help="a row per respondent: CSV or TSV (also compressed), Excel, Parquet, SPSS or Stata",
    )
    flags = parser.add_argument_group("columns")
    flags.add_argument(
        "--columns", type=_entries, action="extend", metavar="A,B,C", help=columns_help
    )
    flags.add_argument("--id", metavar="COLUMN", help="the IDs, which are copied to the output")
    if weights:
        flags.add_argument("--weights", metavar="COLUMN", help="how often each row counts")
    flags.add_argument(
        "--missing",
        type=_entries,
        action="extend",
        default=[],
        metavar="VALUES",
        help="answers that mark a gap, such as 9,Refused; age=99 applies to one column",
    )
    flags = parser.add_argument_group("layout of the file, where it is not found correctly")
    flags.add_argument(
        "--separator",
        type=lambda text: _SEPARATOR_NAMES.get(text, text),
        metavar="CHAR",
        help="a character, 'tab' or 'space'",
    )
    flags.add_argument("--encoding", metavar="NAME", help="such as utf-8, cp1251 or shift_jis")
    flags.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    flags.add_argument(
        "--skip", type=options.whole_number(0), metavar="N", help="rows above the column names"
    )
    flags.add_argument(
        "--header-rows",
        type=options.whole_number(0),
        default=1,
        metavar="N",
        help="rows of the header, names first; 0 names the columns V1, V2, ... (default: 1)",
    )
    flags.add_argument("--sheet", metavar="NAME", help="of a workbook that has several")


def open_reader(arguments: argparse.Namespace, **overrides: Any) -> "Reader":
    from pylod.files.reader import Reader

    missing: dict[str | None, list[str]] = {}
    for entry in arguments.missing:
        column, _, value = entry.partition("=") if "=" in entry else ("", "", entry)
        missing.setdefault(column or None, []).append(value)
    names = "columns", "separator", "encoding", "decimal", "skip", "header_rows", "sheet"
    settings = {name: getattr(arguments, name) for name in names} | overrides
    weights = getattr(arguments, "weights", None)
    return Reader(
        arguments.file, id_column=arguments.id, weight_column=weights, missing=missing, **settings
    )


def _entries(text: str) -> list[str]:
    """Separated by commas; an entry that holds a comma goes in double quotes."""
    row = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    return [entry for entry in row if entry.strip()]
