"""The one thread pool. The calling thread always works too, so nested use cannot deadlock."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np

from covary.devices import CPU, Device
from covary.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

TILE = CPU.tile

ALONE = ContextVar("alone", default=False)
"""Set in a task of another scheduler's, which already has all the cores at work."""

_LOOK_AHEAD = 4
_BAND = 2**18  # values: a light pass over fewer is not worth waking a thread for


# glibc hands freed memory back, to be faulted in again by the next tile, until it has seen one
# large array come and go. This one is never touched, so it costs nothing.
np.empty(2**22 - 2**12)


def thread_count() -> int:
    """COVARY_NUM_THREADS if it is set, else the number of cores that this process may use."""
    if ALONE.get():
        return 1
    if setting := os.environ.get("COVARY_NUM_THREADS"):
        if not setting.isdecimal() or int(setting) == 0:
            raise InputError(f"COVARY_NUM_THREADS must be a positive integer; got {setting!r}.")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="covary")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has no threads


def slices(total: int, size: int, start: int = 0) -> list[slice]:
    """Cut range(start, total) into pieces of `size`."""
    size = max(size, 1)
    return [slice(low, min(low + size, total)) for low in range(start, total, size)]


def row_groups(rows: int, width: int, device: Device = CPU) -> list[slice]:
    """Cut rows of `width` values into groups of about one tile, and at least one row."""
    return slices(rows, device.tile // width)


def for_each(work: Callable[[Item], object], items: Sequence[Item], device: Device = CPU) -> None:
    """Call `work` on every item, in any order, on all threads. One thread keeps a GPU busy."""
    if len(items) < 2 or device is not CPU or not (workers := thread_count() - 1):
        for item in items:
            work(item)
        return
    pending = deque(items)

    def drain() -> None:
        try:
            while True:
                try:
                    item = pending.popleft()
                except IndexError:
                    return
                work(item)
        finally:
            pending.clear()  # an error or Ctrl-C stops the other threads as well

    helpers = [_pool(workers).submit(drain) for _ in range(min(workers, len(items) - 1))]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        if started:
            wait(started)
    for helper in started:
        helper.result()


def in_bands(work: Callable[[slice], Result], rows: int, width: int) -> list[Result]:
    """One light pass over a long array, on all threads. The results are in any order."""
    if rows * width <= _BAND:
        return [work(slice(0, rows))]
    results: list[Result] = []
    for_each(lambda band: results.append(work(band)), slices(rows, _BAND // width))
    return results


def prefetch(make: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `make(item)` in order, while other threads make the next few."""
    workers = thread_count() - 1 if len(items) > 1 else 0
    if workers == 0:
        yield from map(make, items)
        return
    ahead: dict[int, Future[Result]] = {}
    try:
        for position, item in enumerate(items):
            for later in range(position + 1, min(position + _LOOK_AHEAD, len(items))):
                if later not in ahead:
                    ahead[later] = _pool(workers).submit(make, items[later])
            future = ahead.pop(position, None)
            if future is None or future.cancel():
                yield make(item)
                continue
            if not future.done() and position + 1 in ahead and ahead[position + 1].cancel():
                # Rather than wait, make the one after it.
                ahead[position + 1] = Future()
                ahead[position + 1].set_result(make(items[position + 1]))
            yield future.result()
    finally:
        for future in ahead.values():
            future.cancel()
