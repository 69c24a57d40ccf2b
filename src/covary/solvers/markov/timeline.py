"""What a Markov solver needs of the times and the state's shape, whatever the hyperparameters."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise, starmap

import numpy as np

from covary.compiled.layouts import WORTH_UNROLLING, Blocks, layout_of, tuned
from covary.inputs.arrays import Array
from covary.runtime.threads import TILE, slices


@cache
def _dimensions(blocks: Blocks) -> tuple[int, int, int, int]:
    size, entries, observed = layout_of(blocks)[:, -1].tolist()
    # Setting bit 3 rules out a power of two, whose rows would share the same cache lines.
    return size, entries, observed, max(256, 2 * TILE // (entries + 2)) | 8


@cache
def _rows_of_blocks(blocks: Blocks) -> list[tuple[slice, slice]]:
    in_A, in_H = (starmap(slice, pairwise(ends)) for ends in layout_of(blocks)[1:].tolist())
    return list(zip(in_A, in_H, strict=True))


class Timeline:
    """Sorted points, cut into `spans` whose transitions fit in cache.

    Attributes
    ----------
    size, entries, observed
        The dimension of the state, and the numbers of rows in A and in H.
    """

    def __init__(
        self,
        blocks: Blocks,
        points: Array,
        column: int,
        start: float | None = None,
        often: bool = False,
    ) -> None:
        """The first step is from `start`, if one is given. `often`: very many passes will come."""
        self.blocks, self.layout, self.points = blocks, layout_of(blocks), points
        self.size, self.entries, self.observed, length = _dimensions(blocks)
        self.times = times = points[:, column]
        self.spans = slices(len(points), length)
        ends = times[:length]
        starts = np.empty(len(ends))
        starts[0], starts[1:] = ends[0] if start is None else start, ends[:-1]
        self._first = starts, ends
        self._credit = WORTH_UNROLLING // 40 * often

    @property
    def rows_of_blocks(self) -> list[tuple[slice, slice]]:
        """Each block's rows in A and Q, and in H."""
        return _rows_of_blocks(self.blocks)

    def intervals(self, span: slice) -> tuple[Array, Array]:
        """When each step begins and ends. With no start, the very first takes no time."""
        if span.start:
            return self.times[span.start - 1 : span.stop - 1], self.times[span]
        return self._first

    def tuned(self, loop: Callable[..., None], steps: int) -> Callable[..., None]:
        """The variant of a compiled loop to take for so many steps."""
        return tuned(loop, self.blocks, steps + self._credit)
