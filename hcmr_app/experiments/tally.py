"""A sweep's progress on standard error: a bar at a terminal, and a few plain lines elsewhere."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from hcmr_app.runtime.progress import LINE_INTERVAL_S


class Tally:
    def __init__(self, name: str, done: int, total: int, wanted: bool) -> None:
        self._name, self._done, self._total, self._failed = name, done, total, 0
        self._as_bar = wanted and sys.stderr.isatty()
        self._as_lines = wanted and not self._as_bar
        self._next_line_s = 0.0
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True),
            redirect_stdout=False,
            speed_estimate_period=600,
        )
        self._task = self._bar.add_task(name, total=total, completed=done)

    def __enter__(self) -> None:
        self._show()
        if self._as_bar:
            self._bar.start()

    def __exit__(self, *error: object) -> None:
        if self._as_bar:
            self._bar.stop()

    def add(self, failed: bool) -> None:
        self._done += 1
        self._failed += failed
        self._show()

    def _show(self) -> None:
        failures = f", {self._failed} failed" if self._failed else ""
        state = f"{self._name}: {self._done} of {self._total} points{failures}"
        self._bar.update(self._task, completed=self._done, description=state)
        if self._as_lines and (self._done == self._total or time.monotonic() > self._next_line_s):
            self._next_line_s = time.monotonic() + LINE_INTERVAL_S
            print(state, file=sys.stderr, flush=True)
