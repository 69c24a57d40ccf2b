"""The one thread pool. The calling thread always works too, so nested use cannot deadlock."""

import math
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import numpy as np

from covary.errors import InputError
from covary.runtime.cgroups import cpu_quota
from covary.runtime.devices import CPU, Device

TILE = CPU.tile

ALONE = ContextVar("alone", default=False)
"""Set in a task of another scheduler's, which already has all the cores at work."""

_LOOK_AHEAD = 4
_BAND = 2**18  # values: a light pass over fewer is not worth waking a thread for


# glibc hands freed memory back, to be faulted in again by the next tile, until it has seen one
# large array come and go. This one is never touched, so it costs nothing.
np.empty(2**22 - 2**12)


def thread_count() -> int:
    """COVARY_NUM_THREADS if it is set, else the cores that this process may use.

    OMP_NUM_THREADS also limits those. joblib and batch schedulers set it for their workers.
    """
    if ALONE.get():
        return 1
    if setting := os.environ.get("COVARY_NUM_THREADS"):
        if not setting.isdecimal() or int(setting) == 0:
            raise InputError(f"COVARY_NUM_THREADS must be a positive integer; got {setting!r}.")
        return int(setting)
    cores = math.ceil(min(_visible_cores(), cpu_quota()))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]  # one number a nesting level
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def blas_threads(most: float = math.inf) -> AbstractContextManager[Any]:
    """Keep BLAS to `most` threads, and to a container's CPU quota, of which it knows nothing."""
    if (most := min(most, cpu_quota())) >= _visible_cores():
        return nullcontext()
    libraries = _blas_libraries()
    present = min((each["num_threads"] for each in libraries.info()), default=1)
    return libraries.limit(limits=min(present, math.ceil(most)))


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(workers: int) -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(workers, thread_name_prefix="covary")


def _submit[Result](workers: int, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """In the caller's context, which holds `numpy.errstate`. It may never start."""
    job = [work, *arguments]
    try:
        future = _pool(workers).submit(copy_context().run, lambda: operator.call(*job))
    except RuntimeError:  # the main thread has ended, so the caller cancels it and does the work
        return Future()
    # A cancelled job stays in the queue while the pool is busy, and must not hold its arrays there.
    future.add_done_callback(lambda _: job.clear())
    return future


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has no threads


def slices(total: int, size: int, start: int = 0) -> list[slice]:
    """Cut range(start, total) into pieces of `size`."""
    if 0 < total - start <= size:
        return [slice(start, total)]
    size = max(size, 1)
    return [slice(low, min(low + size, total)) for low in range(start, total, size)]


def row_groups(rows: int, width: int, device: Device = CPU) -> list[slice]:
    """Cut rows of `width` values into groups of about one tile, and at least one row."""
    return slices(rows, device.tile // width)


def for_each[Item](
    work: Callable[[Item], object], items: Sequence[Item], device: Device = CPU
) -> None:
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

    helpers = [_submit(workers, drain) for _ in range(min(workers, len(items) - 1))]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        if started:
            wait(started)
    for helper in started:
        helper.result()


def in_bands[Result](work: Callable[[slice], Result], rows: int, width: int) -> list[Result]:
    """One light pass over a long array, on all threads. The results are in any order."""
    if rows * width <= _BAND:
        return [work(slice(0, rows))]
    results: list[Result] = []
    for_each(lambda band: results.append(work(band)), slices(rows, _BAND // width))
    return results


def prefetch[Item, Result](
    make: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `make(item)` in order, while other threads make the next few."""
    workers = thread_count() - 1 if len(items) > 1 else 0
    return _ahead(make, items, workers) if workers else map(make, items)


def _ahead[Item, Result](
    make: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    ahead: dict[int, Future[Result]] = {}
    try:
        for position, item in enumerate(items):
            for later in range(position + 1, min(position + _LOOK_AHEAD, len(items))):
                if later not in ahead:
                    ahead[later] = _submit(workers, make, items[later])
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
