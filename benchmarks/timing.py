"""How a contest is timed, and the data that several share."""

import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SECONDS_A_ROW = 3
NOISE = 0.1


class Contest(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    comparable: bool = False
    once: bool = False
    """For a contest that takes minutes, and has compiled in earlier rows."""
    seconds: float = SECONDS_A_ROW


def series(n, seed=0):
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.exponential(0.1, n))
    return t, np.sin(t) + rng.normal(0, 0.3, n)


def best_times(calls, seconds=SECONDS_A_ROW, rest=0.2):
    best, deadline, rounds = dict.fromkeys(calls, np.inf), time.monotonic() + seconds, 0
    while rounds < 3 or time.monotonic() < deadline:
        rounds += 1
        for name, call in calls.items():
            time.sleep(rest)  # BLAS's threads spin for a while, and would slow the other side
            begun, calls_made = time.perf_counter(), 0
            while (spent := time.perf_counter() - begun) < 0.02 or (
                calls_made < 3 and spent < 0.5 + seconds / 2
            ):
                start = time.perf_counter()
                call()
                best[name], calls_made = (
                    min(best[name], time.perf_counter() - start),
                    calls_made + 1,
                )
    return best


def one_time_each(calls):
    times = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        times[name] = time.perf_counter() - start
    return times


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"
