"""Refusing a job that cannot fit in memory, before it allocates."""

from contextlib import suppress
from pathlib import Path

from covary.devices import CPU, Device
from covary.errors import TooLargeError

_ALWAYS_FITS = 2**28
_GPU_WORK = 2**31  # for tiles and batches
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, job: str, remedy: str, device: Device = CPU) -> None:
    """Raise `TooLargeError` if `size` bytes are more than this machine has, or the GPU has free."""
    if size <= _ALWAYS_FITS:
        return
    if device is CPU:
        room, account = _capacity(), "this machine has {}"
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


def _capacity() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
