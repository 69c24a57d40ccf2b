"""The Wiener process, its bridge and its integrals. Each takes one column of times."""

import math
from dataclasses import replace

import numpy as np

from covary.errors import KernelError
from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.kernels.base import Kernel, Leaf
from covary.kernels.basic import White
from covary.kernels.leaf import Started
from covary.parameters import (
    VARIANCE,
    instant,
    is_left_out,
    non_negative,
    parameter,
    parametrised,
    since,
    whole_up_to,
)
from covary.structures import Covariance, Structure
from covary.structures.dynamics import BridgeSDE, IntegratedWienerSDE
from covary.structures.formulas import Pinned


@parametrised
class _FromStart(Started):
    max_columns = 1

    @property
    def interval(self) -> tuple[float, float]:
        return self.start, math.inf

    def _shared_time(self, s: Array, t: Array) -> Array:
        return np.minimum(s[..., 0], t[..., 0]) - self.start


@parametrised
class Wiener(_FromStart):
    """The kernel of the Wiener process, or Brownian motion, which is exactly 0 at `start`.

    For times s and t::

        k(s, t) = v min(s - start, t - start)

    It takes one input column, and is Markov.

    Parameters
    ----------
    variance : float, default 1
        v, the variance that the process gains per unit of time. At least 0.
    start : float or date, default 0
        The time at which the process is 0. Earlier times raise `DomainError`. If it is left out and
        the times are dates, it is the first of them. Where a trend makes it immaterial, `fit` may
        choose another.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Wiener(2)([1, 3])
    array([[2., 2.],
           [2., 6.]])
    """

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    why_valid = "it is the covariance of a sum of independent increments"

    def anchored(self, start: float, remoteness: float) -> Leaf:
        # Where it starts makes no difference, as long as it is before the data, and not far.
        is_awkward = is_left_out(self.start) and not 0 <= remoteness < 1e6
        return replace(self, start=start) if is_awkward else self

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * self._shared_time(s, t)

    def structure(self, columns: int) -> Structure:
        return self.markov(IntegratedWienerSDE(1, self.start), self.variance)

    @property
    def covariance(self) -> Covariance:
        covariance = super().covariance
        covariance.pinned = Pinned(self.start, lambda step: White(self.variance * step).covariance)
        return covariance


@parametrised
class BrownianBridge(_FromStart):
    """The kernel of the Brownian bridge: a Wiener process conditioned to be 0 at `end` as well.

    For times s and t that are measured from `start`, and T = end - start::

        k(s, t) = v (min(s, t) - s t / T)

    It takes one input column, and is Markov.

    Parameters
    ----------
    start : float or date, default 0
        The time at which the process is 0. Earlier times raise `DomainError`. If it is left out and
        the times are dates, it is the first of them.
    end : float or date, default 1
        The time at which the process returns to 0, which must be after `start`. Later times raise
        `DomainError`.
    variance : float, default 1
        v, the variance per unit of time of the underlying Wiener process. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.BrownianBridge(end=4)([0, 1, 2, 4]).diagonal()
    array([0.  , 0.75, 1.  , 0.  ])
    """

    end: float = parameter(instant, default=1.0)

    why_valid = "it is the covariance of a Wiener process given its value at the end"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.end <= self.start:
            raise KernelError(
                f"BrownianBridge: end ({self.end:g}) must come after start ({self.start:g})."
            )

    @property
    def interval(self) -> tuple[float, float]:
        return self.start, self.end

    def measured_from(self, origin: Array) -> Kernel:
        return replace(self, start=since(origin[0], self.start), end=since(origin[0], self.end))

    def formula(self, s: Array, t: Array) -> Array:
        left = (self.end - np.maximum(s[..., 0], t[..., 0])) / (self.end - self.start)
        return self.variance * self._shared_time(s, t) * left

    def structure(self, columns: int) -> Structure:
        return self.markov(BridgeSDE(self.start, self.end), self.variance)


@parametrised
class IntegratedWiener(_FromStart):
    """The kernel of the integrated Wiener process, which is the prior behind smoothing splines.

    For times s and t, and q = `order`::

        k(s, t) = v / (q!)² integral of ((s - u) (t - u))^q du

    where u runs from `start` to min(s, t). The sample paths have q derivatives. It takes one input
    column, and is Markov.

    Parameters
    ----------
    order : int, default 1
        q, the number of times that the Wiener process is integrated, from 0 to 6. Order 0 is
        `Wiener`, and order 1 gives cubic splines. `fit` always holds it fixed.
    variance : float, default 1
        v, the variance per unit of time of the underlying Wiener process. At least 0.
    start : float or date, default 0
        The time at which the process is 0. Earlier times raise `DomainError`. If it is left out and
        the times are dates, it is the first of them. Where a trend makes it immaterial, `fit` may
        choose another.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    At order 1, the variance at time t is t³ / 3.

    >>> import covary as cv
    >>> cv.IntegratedWiener()([3, 6]).round(9)
    array([[ 9. , 22.5],
           [22.5, 72. ]])
    """

    order: int = parameter(whole_up_to(6), default=1)

    why_valid = "it is the covariance of an integral of a Wiener process"

    def anchored(self, start: float, remoteness: float) -> Leaf:
        return replace(self, start=start) if is_left_out(self.start) else self

    @property
    def smoothness(self) -> tuple[float, str]:
        return int(self.order), f"that needs an order above {int(self.order)}"

    def formula(self, s: Array, t: Array) -> Array:
        return self.partial((), (), s, t)

    def partial(self, a: Axes, b: Axes, s: Array, t: Array) -> Array:
        shared, lag = self._shared_time(s, t), (s - t)[..., 0]

        def covariance(later: int, earlier: int) -> Array:
            """Of the Wiener process, integrated this often up to each of the two times."""
            terms = (
                math.comb(later, k)
                / (earlier + k + 1)
                * abs(lag) ** (later - k)
                * shared ** (earlier + k + 1)
                for k in range(later + 1)
            )
            factor = self.variance / (math.factorial(later) * math.factorial(earlier))
            return factor * sum(terms, np.zeros_like(lag))

        p, q = int(self.order) - len(a), int(self.order) - len(b)
        return covariance(p, q) if p == q else np.where(lag > 0, covariance(p, q), covariance(q, p))

    def structure(self, columns: int) -> Structure:
        return self.markov(IntegratedWienerSDE(int(self.order) + 1, self.start), self.variance)
