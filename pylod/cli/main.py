"""The `pylod` command.

Each command is a module with `add_parser(commands)`, which sets `run` on its parser. Those
modules import the rest of pylod only when they run, so that `--help` answers at once.
"""

import _thread
import argparse
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

import pylod
from pylod.cli import compare, fit, inspect, predict, reproduce
from pylod.cli.output import terminal_line

COMMANDS: list[ModuleType] = [inspect, fit, compare, predict, reproduce]

_USER_ERROR, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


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
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not fail in an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if argv is None else list(argv)
    arguments = build_parser().parse_args(_with_negative_values(words))
    arguments.words = words
    try:
        with _warnings_as_lines(), _stopping_cleanly():
            arguments.run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # as in "pylod predict … | head"
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"pylod: error: {_explained(error, arguments)}", file=sys.stderr)
        return _USER_ERROR
    except KeyboardInterrupt:
        print("pylod: interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _with_negative_values(words: list[str]) -> list[str]:
    """The words with "--missing" joined to "-8,-9", which argparse would take for a flag."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[a-z-]+", joined[-1]) and re.match(r"-\.?\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    shown = set()

    def show(message: Warning | str, *where: Any, **options: Any) -> None:
        if (line := terminal_line(message)) not in shown:
            shown.add(line)
            print(f"pylod: warning: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat a hang-up or a request to terminate like Ctrl-C, so that drafts are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup a signal is ignored, and stays so.
    heeded = [ending for ending in endings if signal.getsignal(ending) != signal.SIG_IGN]
    before = {ending: signal.signal(ending, signal.default_int_handler) for ending in heeded}
    try:
        with _repeating_lost_interrupts(heeded[0] if heeded else signal.SIGINT):
            yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)


@contextmanager
def _repeating_lost_interrupts(ending: signal.Signals) -> Iterator[None]:
    """Python drops an interrupt that meets a callback from C or a finaliser, so it is sent again.

    A timer sends it a moment later, since in the hook itself it would be dropped too.
    """
    before, timers = sys.unraisablehook, []

    def hook(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:
            timers.append(threading.Timer(0.05, _thread.interrupt_main, [ending]))
            timers[-1].start()
        else:
            before(lost)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = before
        for timer in timers:
            timer.cancel()


def _explained(error: Exception, arguments: argparse.Namespace) -> str:
    if isinstance(error, pylod.AmbiguousDataError):
        from pylod.cli.screen import question_screen

        opening = "the data can be read in two ways, so nothing was computed."
        return "\n".join([opening, *question_screen(error.questions, arguments)])
    if isinstance(error, OSError) and error.filename and error.strerror:
        return terminal_line(f"{error.filename}: {error.strerror}")
    if isinstance(error, MemoryError):
        return terminal_line(f"there is not enough memory. {error}")
    return terminal_line(error)
