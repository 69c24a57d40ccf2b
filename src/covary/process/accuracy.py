"""How far an approximation is from exact."""

import math
from dataclasses import dataclass

import numpy as np

from covary.inputs import Array
from covary.solvers.low_rank import base_of
from covary.solvers.protocol import Solver
from covary.solvers.vecchia import Neighbourly

_TIMES_AS_MANY = {"data": 10, "new points": 5}
_NO_NOISE = np.zeros(1)


@dataclass(frozen=True, repr=False)
class Accuracy:
    """Measured at up to 300 points, against many more neighbours.

    Those stand in for all, so where the figures are large, the truth may be far larger.

    Attributes
    ----------
    divergence
        The Kullback-Leibler divergence from the exact law, for each point. Times n, it is the log
        density that the approximation is expected to lose.
    worst
        The most by which the standard deviation of one point was too large, as a fraction.
    reference
        The number of neighbours that it was compared with. 0 for an exact method.
    """

    divergence: float = 0.0
    worst: float = 0.0
    reference: int = 0

    def __repr__(self) -> str:
        if not self.reference:
            return "exact"
        return (
            f"standard deviations are at least {math.expm1(self.divergence):.2%} too large on "
            f"average and {self.worst:.1%} at worst, beside {self.reference} neighbours"
        )


def accuracy_of(
    solver: Solver, points: Array | None = None, noise: Array = _NO_NOISE, tried: int = 300
) -> Accuracy:
    """Of a solver's density, or of its predictions at the points."""
    base = base_of(solver)
    if not isinstance(base, Neighbourly):
        return Accuracy()
    factor = _TIMES_AS_MANY["data" if points is None else "new points"]
    logs, reference = base.excess(points, noise, factor, tried)
    logs = np.maximum(0.5 * logs, 0)
    return Accuracy(float(logs.mean()), math.expm1(logs.max()), reference)
