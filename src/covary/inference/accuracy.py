"""How far an approximation is from exact."""

import math
from dataclasses import dataclass

import numpy as np

from covary.inference.finite_gp import FiniteGP, bind
from covary.inputs.arrays import ZERO, ignore_underflow

_TIMES_AS_MANY = {"data": 10, "new points": 5}


@dataclass(frozen=True, repr=False)
class Accuracy:
    """The estimated error of the Vecchia approximation. Made by a fit's or marginal's `accuracy`.

    At up to 300 points, the approximation is compared with one that has many more neighbours. That
    stands in for the exact distribution, so where the figures are large, the true error may be far
    larger.

    Attributes
    ----------
    divergence
        The Kullback-Leibler divergence from the exact distribution, per point. Times n, it is the
        log density that the approximation is expected to lose.
    worst
        The most by which the standard deviation of one point was too large, as a fraction.
    reference
        The number of neighbours that it was compared with. 0 for an exact method.

    Examples
    --------
    >>> import covary as cv
    >>> import numpy as np
    >>> x = np.random.default_rng(0).random((200, 2))
    >>> accuracy = cv.GP(cv.Matern())(x, noise=0.1, method=cv.Vecchia(5)).accuracy()
    >>> accuracy.reference, accuracy.divergence > 0
    (50, True)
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


@ignore_underflow
def accuracy_of(data: FiniteGP, query: FiniteGP | None = None, tried: int = 300) -> Accuracy:
    """Of the data's density, or of predictions from them at the rows of a `query`."""
    points, noise = (query.unique.points, query.diagonal) if query else (None, ZERO)
    more = _TIMES_AS_MANY["new points" if query else "data"]
    if not (found := data.factor.base.excess(points, noise, more, tried)):
        return Accuracy()
    logs, reference = found
    logs = np.maximum(0.5 * logs, 0)
    return Accuracy(float(logs.mean()), math.expm1(logs.max()), reference)


def posterior_accuracy(data: FiniteGP, tried: int) -> Accuracy:
    """Of the latent function at the data's own points."""
    return accuracy_of(
        data, bind(data.kernel, data.unique.layout, ZERO, ZERO, data.binding.method), tried
    )
