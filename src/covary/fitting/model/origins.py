"""Where a process starts, if the user has left that open and its level is unknown."""

import numpy as np

from covary.inputs.points import Points
from covary.kernels import (
    Constant,
    Coregional,
    FractionalBrownian,
    IntegratedWiener,
    Kernel,
    Wiener,
)
from covary.kernels.base import Leaf
from covary.kernels.terms import terms_of
from covary.parameters import later_by


def anchored(kernel: Kernel, points: Points, *, under_trend: bool) -> Kernel:
    """Beside an unknown level, an origin that was left out is put near the data."""
    leaves = list(kernel.leaves(range(len(points.columns))))
    is_level = [isinstance(leaf, Constant | Coregional) for leaf, _ in leaves]
    multiplied = {
        number
        for term in terms_of(kernel)
        if sum(not is_level[number] for number in term) > 1
        for number in term
    }

    def near_data(leaf: Leaf, column: int) -> Leaf:
        times = np.concatenate([corner.from_origin[:, column] for corner in points.corners])
        origin = points.columns.origin
        offset = 0.0 if origin is None else float(origin[column])
        first, span = float(times.min()), float(np.ptp(times)) or 1.0
        earlier = later_by(offset, first - span)
        if not under_trend:
            # A free mean could match a first value of variance 0, at infinite likelihood.
            starts_at_first = points.columns.dated[column] or offset + first == 0
            wanders = isinstance(leaf, Wiener | IntegratedWiener | FractionalBrownian)
            return leaf.started_at(earlier) if starts_at_first and wanders else leaf
        leaf = leaf.anchored(earlier, (offset + first) / span)
        # 0 will do, and unlike the first date it lets earlier dates be predicted.
        return (
            leaf.started_at(0.0)
            if points.columns.dated[column] and isinstance(leaf, Wiener)
            else leaf
        )

    moved = (
        leaf if number in multiplied or len(seen) > 1 else near_data(leaf, seen[0])
        for number, (leaf, seen) in enumerate(leaves)
    )
    return kernel.rebuilt(lambda _: next(moved))
