"""The random walk whose limit is the Wiener process, and that process's independent increments."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.arrays import EPSILON, Array, Seed, as_count, as_generator, as_values
from covary.inputs.coercion import Inputs, as_points
from covary.kernels import White, Wiener
from covary.parameters import non_negative, positive, real
from covary.process import GP, Marginal
from covary.runtime.memory import require_memory
from covary.runtime.threads import row_groups
from covary.wiener.clock import elapsed
from covary.wiener.motions import BrownianMotion

_MOST_STEPS = 1e14  # beyond it, float64 cannot tell which step a time falls in


@dataclass(frozen=True)
class RandomWalk:
    """A simple random walk, symmetric or biased, scaled to converge to Brownian motion.

    Every `step` units of time it moves by +h or -h, where ``h = sqrt(variance * step)``. As `step`
    shrinks, it tends to its `limit`: with no drift, the process with the kernel
    ``Wiener(variance, start=start)``.

    Parameters
    ----------
    variance
        The variance gained per unit of time.
    step
        The time between moves. With dates, it is in days.
    start
        The time at which the walk is 0. By default 0, or the first date if the times are dates.
    drift
        The mean change per unit of time. A move is up with probability (1 + drift step / h) / 2.

    Examples
    --------
    >>> import covary as cv
    >>> walk = cv.RandomWalk(variance=1.0, step=0.25)
    >>> abs(walk.sample([0.0, 0.2, 0.25], rng=0))
    array([0. , 0. , 0.5])
    """

    variance: float = 1.0
    step: float = 0.01
    start: Any = None
    drift: float = 0.0

    def __post_init__(self) -> None:
        positive(self.variance, "variance")
        positive(self.step, "step")
        if self.start is not None:
            Wiener(start=self.start)
        if abs(real(self.drift, "drift")) * self.step > self.height:
            raise InputError(
                f"With this variance and step, drift can be at most {self.height / self.step:g} "
                f"either way; got {self.drift}. Take a shorter step."
            )

    @property
    def height(self) -> float:
        """h, the size of one move."""
        return math.sqrt(self.variance * self.step)

    @property
    def probability(self) -> float:
        """The probability that a move is up."""
        return 0.5 * (1 + self.drift * self.step / self.height)

    @property
    def limit(self) -> BrownianMotion:
        """The process that it tends to as the step shrinks, by Donsker's theorem."""
        volatility = math.sqrt(self.variance)
        return BrownianMotion(drift=self.drift, volatility=volatility, start=self.start)

    def sample(self, t: ArrayLike, size: int | None = None, *, rng: Seed = None) -> Array:
        """Draw the walk's positions at the times `t`.

        The number of upward moves between two times is binomial, so the cost does not depend on how
        many steps lie between them.

        Parameters
        ----------
        t
            Times or dates, none before `start`. Shape (n,).
        size
            The number of walks. By default one, with no leading axis.
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.

        Returns
        -------
        ndarray
            Shape (size, n), or (n,) if `size` is left out.

        Examples
        --------
        >>> import covary as cv
        >>> cv.RandomWalk().sample([1, 2, 3], 10, rng=0).shape
        (10, 3)
        """
        # A time such as 0.3 is three steps of 0.1, although 0.3 / 0.1 rounds to just under 3.
        taken = np.floor(elapsed(t, self.start) / self.step * (1 + 4 * EPSILON))
        if taken.max() > _MOST_STEPS:
            raise InputError(
                f"t reaches {taken.max():.3g} steps, and the limit is {_MOST_STEPS:g}. "
                "Take a longer step, or the walk's limit, GP(Wiener())."
            )
        steps, index = np.unique(taken.astype(np.int64), return_inverse=True)
        moves, generator = np.diff(steps, prepend=0), as_generator(rng)
        paths = 1 if size is None else as_count(size, "size")
        require_memory(8 * paths * len(index), f"Drawing {paths:,} walks", "Draw fewer at a time.")
        out = np.empty((paths, len(index)))
        for rows in row_groups(*out.shape):
            ups = generator.binomial(moves, self.probability, (len(out[rows]), len(moves)))
            out[rows] = self.height * np.cumsum(2 * ups - moves, axis=1)[:, index]
        return out[0] if size is None else out


def wiener_increments(t: Inputs, variance: float = 1.0, *, start: Any = None) -> Marginal:
    """The joint distribution of a Wiener process's increments between consecutive times.

    The increments run from `start` to t[0], from t[0] to t[1], and so on. They are independent and
    normal, each with mean 0 and `variance` times the length of its interval.

    Parameters
    ----------
    t
        Sorted times or dates, of shape (n,).
    variance
        The variance per unit of time, or per day for dates.
    start
        The time at which the process starts. By default 0, or the first date if the times are
        dates.

    Returns
    -------
    Marginal
        The distribution of the n increments.

    Examples
    --------
    >>> import covary as cv
    >>> cv.wiener_increments([1, 3, 7], variance=2).var
    array([2., 4., 8.])
    """
    times = elapsed(t, start)
    lengths = np.diff(times, prepend=0.0)
    if lengths.min() < 0:
        raise InputError(f"t goes back in row {np.argmax(lengths < 0)}. Sort the times.")
    return GP(White(0.0))(times, noise=non_negative(variance, "variance") * lengths)


def wiener_logpdf(t: ArrayLike, z: ArrayLike, variance: float = 1.0, *, start: Any = None) -> Any:
    """The log density of Wiener paths, as the sum over their independent increments.

    Parameters
    ----------
    t
        Sorted times or dates, of shape (n,).
    z
        The values at those times, of shape (n,) or (paths, n), with no NaN.
    variance
        The variance per unit of time, or per day for dates.
    start
        The time at which the process starts. By default 0, or the first date if the times are
        dates.

    Returns
    -------
    float or ndarray
        A float for one path, or an array of shape (paths,).

    Examples
    --------
    >>> import covary as cv
    >>> round(cv.wiener_logpdf([1, 2], [0, 0]), 6)  # twice the standard normal's, at its peak
    -1.837877
    """
    points = as_points(t, "t")
    increments = wiener_increments(points, variance, start=start)
    values = as_values(aligned(z, points.axes, "z"), len(increments), "z")
    if np.isnan(values).any():
        raise InputError("z contains NaN. For a path with gaps, use GP(Wiener())(t).logpdf(z).")
    return increments.logpdf(np.diff(values, prepend=0.0))
