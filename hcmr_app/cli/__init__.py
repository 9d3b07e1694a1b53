"""The `hcmr` command. Each subcommand is the function `command` in the module of its name."""

import signal
import sys
from importlib import import_module
from types import FrameType
from typing import Annotated, Any

import typer

from phy.errors import BadInput, RunFailed

COMMANDS = (
    "run",
    "plan",
    "generate",
    "sweep",
    "reproduce",
    "report",
    "link",
    "modulate",
    "demodulate",
    "companion",
    "inspect",
    "doctor",
    "emulate",
)
SIGNAL_STATUS_BASE = 128
UsageError: Any = typer.BadParameter.__base__  # Click's, or that of Typer's own copy of Click


class Stopped(SystemExit):
    """A signal asked the command to end."""


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hcmr {version('hcmr')}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """A software-defined-radio testbed for wireless coded MapReduce."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="hcmr",
        callback=_overview,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in COMMANDS:
        app.command(name)(import_module(f"{__name__}.{name}").command)
    return app


def _unwind(number: int, frame: FrameType | None) -> None:
    """Leave through every `finally` block, so that radios are muted and processes stopped."""
    print(f"hcmr: stopped by {signal.Signals(number).name}", file=sys.stderr)
    raise Stopped(SIGNAL_STATUS_BASE + number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _unwind)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _unwind)
    try:
        sys.exit(build_app()(sys.argv[1:] or ["--help"], "hcmr", standalone_mode=False))
    except UsageError as error:
        path = error.ctx.command_path if error.ctx else "hcmr"
        print(f"hcmr: {error.format_message()}\nSee `{path} --help`.", file=sys.stderr)
        sys.exit(2)
    except (BadInput, RunFailed, OSError, MemoryError) as error:
        print(f"hcmr: {str(error) or 'out of memory; use less input'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 1)
