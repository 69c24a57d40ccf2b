"""The limits that a container or a batch scheduler sets through Linux's control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")

# The limit, the usage, and the part of that which is reclaimable cache: in versions 2 and 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def memory_left() -> float:
    """In bytes, or infinity."""
    left = math.inf
    for folder in _groups("memory"):
        for limit, usage, caches in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # absent, or "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counters = map(str.split, (folder / "memory.stat").read_text().splitlines())
                left = min(left, room + sum(int(size) for name, size in counters if name in caches))
    return left


@cache
def cpu_quota() -> float:
    """In cores, or infinity."""
    cores = math.inf
    for folder in _groups("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                cores = min(cores, quota / period) if quota > 0 else cores
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and all above it, as any of them may hold the limit."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (ROOT / controllers / each for each in (group, *group.parents))
