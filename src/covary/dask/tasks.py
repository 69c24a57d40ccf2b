"""What all tasks share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import dask
import distributed
from threadpoolctl import ThreadpoolController

from covary.compiled.threads import ALONE
from covary.errors import InputError


class _BlasLimit:
    """BLAS has one setting for a process, so it holds from the first task until none is left."""

    def __init__(self) -> None:
        self._lock, self._tasks = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._tasks:
                self._limit = _controller().limit(limits=1)
            self._tasks += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self._limit.restore_original_limits()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded, to be found)

    return ThreadpoolController()


_BLAS_LIMIT = _BlasLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    """Dask gives a task one thread, and has as many at work as there are cores."""
    token = ALONE.set(True)
    try:
        with _BLAS_LIMIT:
            yield
    finally:
        ALONE.reset(token)


def client_for(what: str) -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        raise InputError(f"{what} needs a cluster. Start one with distributed.Client().") from None


def large_tasks() -> Any:
    """Data go inside tasks, so that the scheduler can give a lost worker's share to another."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})


class Parcel:
    """Keeps Dask from looking inside a model, which it sends once to each worker that needs it."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    @classmethod
    def delayed(cls, contents: Any) -> Any:
        return dask.delayed(cls(contents), traverse=False, pure=False)
