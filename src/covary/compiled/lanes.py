"""Dealing out intervals so that none overlap."""

from covary.compiled.jit import In1, Out1, OutTable, compiled


@compiled
def assign_lanes(starts: In1, ends: In1, free_from: Out1, lanes: OutTable) -> None:
    """Each, in order of their starts, takes the first lane that is free, or else the last."""
    for k in range(len(starts)):
        lane = 0
        while lane < len(free_from) - 1 and free_from[lane] > starts[k]:
            lane += 1
        lanes[0, k], free_from[lane] = lane, ends[k]
