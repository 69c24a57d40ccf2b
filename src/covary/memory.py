"""Refusing a job that cannot fit in memory, before it allocates."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from covary.errors import TooLargeError

_ALWAYS_FITS = 2**28
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, job: str, remedy: str) -> None:
    """Raise `TooLargeError` if `size` bytes are more than this machine has."""
    if size > _ALWAYS_FITS and size > _capacity():
        raise TooLargeError(
            f"{job} needs {format_bytes(size)} of memory, and this machine has "
            f"{format_bytes(_capacity())}. {remedy}"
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


@cache
def _capacity() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
