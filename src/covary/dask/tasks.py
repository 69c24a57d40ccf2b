"""What all tasks share."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import dask
import distributed

from covary.errors import InputError
from covary.runtime.threads import ALONE

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def in_task[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """On one thread, as Dask already has as many tasks at work as there are cores.

    Dask itself gives the BLAS of its worker processes one.
    """
    _keep_small_arrays()
    token = ALONE.set(True)
    try:
        return work(*arguments)
    finally:
        ALONE.reset(token)


@cache
def _keep_small_arrays() -> None:
    """Dask's setting for glibc makes each tile's arrays fault their pages in anew, at four times
    the cost. These are the limits that glibc reaches by itself."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for option, size in ((_TRIM_THRESHOLD, 2**26), (_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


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
