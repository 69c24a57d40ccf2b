"""Points in a tree of cells, each of which is halved across one axis a level."""

import numpy as np

from covary.compiled.jit import In2, OutTable, Table, compiled, fma, scratch


@compiled
def cell_codes(points: In2, axes: Table, halves: In2, codes: OutTable) -> None:
    """One bit a level: which half of its cell a point lies in, across `axes[0, level]`."""
    left = scratch(1, points.shape[1])[0]
    for row in range(len(points)):
        for axis in range(len(left)):
            left[axis] = points[row, axis]
        code = 0
        for level in range(axes.shape[1]):
            upper = left[axes[0, level]] >= halves[0, level]
            left[axes[0, level]] -= upper * halves[0, level]
            code = 2 * code + upper
        codes[0, row] = code


@compiled
def cell_levels(points: In2, codes: Table, sizes: In2, levels: OutTable) -> None:
    """For points in order of their codes. Level by level, each cell with no chosen point gets the
    one nearest to its centre. `sizes[level]` are the cells' sides, and `levels` come as the last.
    """
    depth, count, waiting = len(sizes) - 1, len(points), len(points)
    for level in range(depth):
        start = 0
        while start < count and waiting:
            stop, best, least = start, start, np.inf
            while stop < count and (codes[0, stop] ^ codes[0, start]) >> (depth - level) == 0:
                least = -1.0 if levels[0, stop] < depth else least
                stop += 1
            for row in range(start, stop if least > 0 else start):
                distance = 0.0
                for axis in range(points.shape[1]):
                    side = sizes[level, axis]
                    offset = points[row, axis] - (np.floor(points[row, axis] / side) + 0.5) * side
                    distance = fma(offset, offset, distance)
                if distance < least:
                    best, least = row, distance
            if least >= 0:
                levels[0, best], waiting = level, waiting - 1
            start = stop
