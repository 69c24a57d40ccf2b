"""A nested uniform shuffle of the numbers below 2^32, with random access.

It is Owen's scrambling, applied to a point's index (Burley, 2020). The numbers are the leaves of a
binary tree, and a hash of each node decides whether its two halves change places. So an aligned
block of 2^k numbers goes to another such block. The nodes above leaf 0 never swap, so the first
2^k numbers stay among themselves.
"""

import numpy as np

from covary.compiled.jit import In3, Out3, OutTable, Table, Word, compiled, inlined

U = np.uint64


@compiled
def shuffle_block(key: Word, block: int, depth: int, order: OutTable) -> int:
    """Which block of 2^depth takes the place of `block`. `order[0]` gets the order within it."""
    source, places = block, order[0]
    for height in range(32 - depth):
        source ^= _swaps(key, depth + height, block >> (height + 1)) << height
    places[0] = 0
    for level in range(depth):
        for node in range((1 << level) - 1, -1, -1):
            left = 2 * places[U(node)] + _swaps(key, depth - 1 - level, (block << level) + node)
            places[U(2 * node)], places[U(2 * node + 1)] = left, left ^ 1
    return source


@inlined
def _swaps(key: Word, height: int, node: int) -> int:
    """0 or 1: the top bit of SplitMix64's output, at the node's place in its stream."""
    z = U(key) + U(32 * node + height) * U(0x9E3779B97F4A7C15)
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return int(np.int64(z >> U(63))) if node else 0


@compiled
def take_paths(values: In3, order: Table, out: Out3) -> None:
    """Set `out[path, copy, point]` to `values[point, copy, order[0, path]]`."""
    points, copies, _ = values.shape
    whole = points - points % 8
    for copy in range(copies):
        for low in range(0, whole, 8):  # one cache line of each path at a time
            for path in range(len(out)):
                place = U(order[0, path])  # unsigned, or Numba checks for a negative index
                for k in range(8):
                    out[path, copy, U(low + k)] = values[U(low + k), copy, place]
        for point in range(whole, points):
            for path in range(len(out)):
                out[path, copy, U(point)] = values[U(point), copy, U(order[0, path])]
