"""Refusing a job that cannot fit in memory, before it allocates."""

import sys

lazy import psutil

from covary.errors import TooLargeError
from covary.runtime import cgroups
from covary.runtime.devices import CPU, Device

ALWAYS_FITS = 2**28
_GPU_WORK = 2**31  # for tiles and batches
_ADDRESS_WORK = 2**28  # for the stacks and buffers of threads that have yet to start


def require_memory(size: float, job: str, remedy: str, device: Device = CPU) -> None:
    """Raise `TooLargeError` if `size` bytes are more than this process or the GPU has left."""
    if size <= ALWAYS_FITS:
        return
    if device is CPU:
        room, account = _memory_left(), "only {} is free"
    else:
        room = (
            device.xp.cuda.runtime.memGetInfo()[0]
            + device.xp.get_default_memory_pool().free_bytes()
        )
        size, account = size + min(size, _GPU_WORK), "the GPU has {} free"
    if size > room:
        raise TooLargeError(
            f"{job} needs {format_bytes(size)} of memory, and "
            f"{account.format(format_bytes(room))}. {remedy}"
        )


def format_bytes(size: float) -> str:
    """A size as people write it.

    >>> format_bytes(8e10)
    '80 GB'
    """
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def _memory_left() -> float:
    """The least that the machine, any container or scheduler, and `ulimit -v` leave."""
    process, machine = psutil.Process(), psutil.virtual_memory()
    used = process.memory_info()
    if sys.platform == "linux":
        left = min(machine.available + psutil.swap_memory().free, cgroups.memory_left())
    else:  # other programs are paged out, to swap space that grows on demand
        left = machine.total - used.rss
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        left = min(left, cap - used.vms - _ADDRESS_WORK)
    return max(left, 0)
