"""How the state-space loops see a model whose state is a list of independent blocks.

Every loop takes a run of time steps, and carries its state on in an array:

- `layout[0]` lists where each block starts in the state, and `layout[1]` where its entries
  start in `A` and `Q`, and `layout[2]` where its rows start in `H`. All end with the total.
- `A` and `Q` hold each block's transition and step covariance row by row: shape (entries, steps).
- `G` is `Q` with each block's lower triangle replaced by its Cholesky factor.
- What is observed is the sum of each block's weights times its first entries. A value needs only
  one, and a derivative or an average needs more.
- `PH[step]` is the covariance of the state with the observation, given all before it.
- `inverse_std[step]` is one over the observation's standard deviation, given all before it. It is 0
  where the observation tells nothing: its noise is infinite, or its value is determined.
- `innovations` are prediction errors times `inverse_std`, or the plain errors where that is 0.
- `record[step]`, unless `record` is empty, gets the filtered state: the rows of its covariance,
  and then its mean for each path.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from covary.compiled.jit import In1, In2, Out1, Table, compiled, fma, inlined

Blocks = tuple[tuple[int, int], ...]
"""Each one's size, and how many of its entries have weights."""

FIXED = np.empty((0, 0), dtype=np.int64)
"""Empty here. In an unrolled copy of a loop it is the layout, known to the compiler."""

WORTH_UNROLLING = 200_000
_LARGEST_UNROLLED = 12
_steps_taken: Counter[object] = Counter()
_unrolled: dict[object, Any] = {}


@cache
def layout_of(blocks: Blocks) -> Table:
    sizes, seen = np.array([(0, 0), *blocks], dtype=np.int64).T
    return np.cumsum([sizes, sizes**2, seen], axis=1)


@inlined
def observed(layout: Table, H: In2, k: int, state: In1, total: float) -> float:
    """`total`, plus what step k sees of a state."""
    for block in range(layout.shape[1] - 1):
        for i in range(layout[2, block + 1] - layout[2, block]):
            total = fma(H[layout[2, block] + i, k], state[layout[0, block] + i], total)
    return total


@inlined
def add_H(layout: Table, H: In2, k: int, factor: float, state: Out1) -> None:
    """The transpose of `observed`."""
    for block in range(layout.shape[1] - 1):
        for i in range(layout[2, block + 1] - layout[2, block]):
            entry = layout[0, block] + i
            state[entry] = fma(H[layout[2, block] + i, k], factor, state[entry])


def tuned[Loop: Callable[..., None]](loop: Loop, blocks: Blocks, steps: int) -> Loop:
    """The loop to take for the next `steps`: at first the general one, later an unrolled copy.

    The copy gives the same bits several times sooner, but takes a moment to compile. So a layout
    earns one by the work done with it, and small jobs never wait.
    """
    key = loop, blocks
    if unrolled := _unrolled.get(key):
        return unrolled
    _steps_taken[key] += steps
    if _steps_taken[key] < WORTH_UNROLLING or layout_of(blocks)[0, -1] > _LARGEST_UNROLLED:
        return loop
    return _unrolled.setdefault(key, compiled(loop, FIXED=layout_of(blocks)))
