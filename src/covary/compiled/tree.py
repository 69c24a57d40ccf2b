"""A virtual Brownian tree: Lévy's midpoint construction, with space-time Lévy areas.

A node is a dyadic interval, with the path's increment w and area H over it. The roots are [0, 1],
[1, 2], [2, 4] and so on, and their mirror images. Every float64 is the end of a node, so any
interval is a finite union of nodes. Adding those up never subtracts one long stretch of the path
from another, which is why short intervals keep their digits.
"""

import math

import numpy as np

from covary.compiled.jit import In2, Out2, Word, compiled, fma, inlined, scratch
from covary.compiled.normals import U, box_muller, random_words

_WIDTH = 256  # components that descend together
_LANES = 4
_ROOT = U(2**63)  # sets a root's own normals apart from those that split it
_AREA_STD = math.sqrt(1 / 12)


@inlined
def _normals(key: U, middle: float, component: U) -> tuple[float, float]:
    # The midpoint names the node. Inverted, its high word is never 0, as it is in the streams.
    node = ~np.float64(middle).view(U)
    radial, angular = random_words(key, component, node)
    return box_muller(radial, angular)


@inlined
def _root(time: float) -> tuple[float, float]:
    """The ends of the root that holds `time` and what comes just after it."""
    near, far = 0.0, 1.0
    while far <= time or far < -time:
        near, far = far, 2 * far
    return (near, far) if time >= 0 else (-far, -near)


@compiled
def descend(
    intervals: In2, key: Word, first: int, last: int, increments: Out2, areas: Out2
) -> None:
    """Fill columns `first` to `last` for each row (s, t) of `intervals`. `areas` may be empty."""
    # A stack of nodes. Only those with s or t inside wait on it, so three places are enough.
    ends, w, H = scratch(3, 2), scratch(3, _WIDTH), scratch(3, _WIDTH)
    total = scratch(2, _WIDTH)
    for row in range(len(intervals)):
        s, t = intervals[row, 0], intervals[row, 1]
        for column in range(first, last, _WIDTH):
            count = min(last - column, _WIDTH)
            width = count if count == 1 else (count + _LANES - 1) // _LANES * _LANES
            for k in range(width):
                total[0, k], total[1, k] = 0.0, 0.0
            reached, top = s, -1
            while top >= 0 or reached < t:
                if top < 0:
                    low, reached = _root(reached)
                    top, ends[0, 0], ends[0, 1] = 0, low, reached
                    middle, std = (low + reached) / 2, math.sqrt(reached - low)
                    for k in range(width):
                        x, y = _normals(U(key), middle, U(column + k) | _ROOT)
                        w[0, k], H[0, k] = std * x, std * _AREA_STD * y
                low, high = ends[top, 0], ends[top, 1]
                if high <= s or t <= low:
                    top -= 1
                elif s <= low and high <= t:
                    # Chen's relation: the area is the integral of (centre - u) dW(u) / (t - s).
                    share = (high - low) / (t - s)
                    lever = ((t - high) - (low - s)) / (t - s) / 2
                    for k in range(width):
                        total[0, k] += w[top, k]
                        total[1, k] += fma(share, H[top, k], lever * w[top, k])
                    top -= 1
                else:
                    # The left half waits if it must be split again, and otherwise the right.
                    middle, std = (low + high) / 2, math.sqrt(high - low)
                    left_waits = low < s < middle or low < t < middle
                    left, right = (top, top + 1) if left_waits else (top + 1, top)
                    ends[left, 0], ends[left, 1] = low, middle
                    ends[right, 0], ends[right, 1] = middle, high
                    side = 1.0 if left_waits else -1.0
                    for k in range(width):
                        x, y = _normals(U(key), middle, U(column + k))
                        z = std / 4 * x
                        w_mean, w_gap = w[top, k] / 2, side * fma(1.5, H[top, k], z)
                        H_mean, H_gap = H[top, k] / 4 - z / 2, side * std * (_AREA_STD / 2) * y
                        w[top, k], w[top + 1, k] = w_mean + w_gap, w_mean - w_gap
                        H[top, k], H[top + 1, k] = H_mean + H_gap, H_mean - H_gap
                    top += 1
            for k in range(count):
                increments[row, column + k] = total[0, k]
            for k in range(count if len(areas) else 0):
                areas[row, column + k] = total[1, k]
