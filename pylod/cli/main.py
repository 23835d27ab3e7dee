"""The `pylod` command.

Each command is a module with `add_parser(commands)`, which sets `run` on its parser. Those
modules import the rest of pylod only when they run, so that `--help` answers at once.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

import pylod
from pylod.cli import reproduce

COMMANDS: list[ModuleType] = [reproduce]

_USER_ERROR, _INTERRUPTED = 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USER_ERROR, f"pylod: error: {message} (see '{self.prog} --help')\n")


def build_parser() -> argparse.ArgumentParser:
    # An abbreviation that works today would break when a later flag shares its prefix.
    parser = _Parser(
        prog="pylod",
        description="Fit discrete latent-variable models, and measure what their latents keep.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"pylod {pylod.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(commands)
    for command_parser in commands.choices.values():
        command_parser.allow_abbrev = False
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"pylod: error: {_one_line(error)}", file=sys.stderr)
        return _USER_ERROR
    except KeyboardInterrupt:
        print("pylod: interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _show_warning(message: Warning | str, *where: Any, **options: Any) -> None:
    print(f"pylod: warning: {_one_line(message)}", file=sys.stderr)


def _one_line(message: object) -> str:
    return " ".join(str(message).split())
