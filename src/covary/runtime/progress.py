"""A progress bar that appears on a terminal once a job has turned out to be long."""

import sys
import threading
import time
from typing import Any, Self

lazy from rich import progress
lazy from rich.console import Console

_PATIENCE = 1.5  # seconds


class Progress:
    """`wanted` is True to show it at once, False never, and None if the job is long."""

    def __init__(
        self, action: str, wanted: bool | None, parts: int = 1, unit: str = "evaluations"
    ) -> None:
        self._action, self._parts, self._part = action, parts, 0
        self._done, self._evaluations = 0.0, 0
        self._bar: Any = None
        self._unit, self._lock = unit, threading.Lock()
        if wanted is None:
            watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
            self._due = time.monotonic() + _PATIENCE if watched else None
        else:
            self._due = 0.0 if wanted else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def reach(self, fraction: float) -> None:
        """Of the present part."""
        self._done = (self._part + fraction) / self._parts

    def next_part(self) -> None:
        with self._lock:
            self._part += 1
            self.reach(0.0)
            self.tick()

    def tick(self) -> None:
        """Count one evaluation."""
        self._evaluations += 1
        if self._due is None or time.monotonic() < self._due:
            return
        if self._bar is None:
            columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
            self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=1)
            self._bar.start()
        description = f"{self._action}: {self._evaluations:,} {self._unit}"
        self._bar.update(0, completed=self._done, description=description)
