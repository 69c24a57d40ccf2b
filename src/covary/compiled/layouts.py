"""How the state-space loops see a model whose state is a list of independent blocks.

Every loop takes a run of time steps, and carries its state on in an array:

- `layout[0]` lists where each block starts in the state, and `layout[1]` where its entries
  start in `A` and `Q`. Both end with the total.
- `A` and `Q` hold each block's transition and step covariance row by row: shape (entries, steps).
- `G` is `Q` with each block's lower triangle replaced by its Cholesky factor.
- What is observed is the sum, over blocks, of `weights[block]` times the block's first state.
- `cross[step]` is the covariance of the state with the observation, given all before it.
- `scale[step]` is one over the observation's standard deviation, given all before it. It is 0
  where the observation tells nothing: its noise is infinite, or its value is determined.
- `innovations` are prediction errors times `scale`, or the plain errors where that is 0.
- `record[step]`, unless `record` is empty, gets the filtered state: the rows of its covariance,
  and then its mean for each path.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

import numpy as np

from covary.compiled.jit import Table, compiled

Loop = TypeVar("Loop", bound=Callable[..., None])

FIXED = np.empty((0, 0), dtype=np.int64)
"""Empty here. In an unrolled copy of a loop it is the layout, known to the compiler."""

WORTH_UNROLLING = 200_000
_LARGEST_UNROLLED = 12
_steps_taken: Counter[object] = Counter()


@cache
def layout_of(blocks: tuple[int, ...]) -> Table:
    sizes = np.array([0, *blocks], dtype=np.int64)
    return np.cumsum([sizes, sizes**2], axis=1)


def tuned(loop: Loop, blocks: tuple[int, ...], steps: int) -> Loop:
    """The loop to take for the next `steps`: at first the general one, later an unrolled copy.

    The copy gives the same bits several times sooner, but takes a moment to compile. So a layout
    earns one by the work done with it, and small jobs never wait.
    """
    _steps_taken[loop, blocks] += steps
    earned = _steps_taken[loop, blocks] >= WORTH_UNROLLING and sum(blocks) <= _LARGEST_UNROLLED
    return _unrolled(loop, blocks) if earned else loop


@cache
def _unrolled(loop: Loop, blocks: tuple[int, ...]) -> Loop:
    return cast("Loop", compiled(loop, FIXED=layout_of(blocks)))
