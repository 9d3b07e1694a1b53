"""A run's progress on standard error: a bar at a terminal, and a few plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hcmr_app.runtime.coordinator import Progress

LINE_INTERVAL_S = 5.0


@contextmanager
def show_progress(wanted: bool) -> Iterator[Progress]:
    if not wanted:
        yield lambda stage, phase, done, total: None
    elif sys.stderr.isatty():
        yield from _bar()
    else:
        yield _Lines()


def _label(stage: int, phase: str) -> str:
    return phase if stage == 1 else f"stage {stage}: {phase}"


def _bar() -> Iterator[Progress]:
    from rich import console, progress

    columns = *progress.Progress.get_default_columns()[:-1], progress.TimeElapsedColumn()
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=None)

        def update(stage: int, phase: str, done: int, total: int) -> None:
            share = min(done / max(total, 1), 0.999)  # Rich stops its clock at 1
            bar.update(task, description=_label(stage, phase), completed=share, total=1)

        yield update


class _Lines:
    """Print the start of each phase of the first stage, and the state now and then."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._printed_s = 0.0

    def __call__(self, stage: int, phase: str, done: int, total: int) -> None:
        if phase not in self._seen or time.monotonic() > self._printed_s + LINE_INTERVAL_S:
            self._seen.add(phase)
            self._printed_s = time.monotonic()
            share = f" {done / total:.0%}" if done and total else " ..."
            print(_label(stage, phase) + share, file=sys.stderr, flush=True)
