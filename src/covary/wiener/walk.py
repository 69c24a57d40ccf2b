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
from covary.inputs.points import Points
from covary.kernels import White, Wiener
from covary.parameters import non_negative, positive
from covary.process import GP, Marginal
from covary.runtime.memory import require_memory
from covary.runtime.threads import row_groups
from covary.structures.matrices import variances

_MOST_STEPS = 1e14  # beyond it, float64 cannot tell which step a time falls in


@dataclass(frozen=True)
class RandomWalk:
    """Every `step` units of time, a move of +h or -h with equal chance: h = sqrt(variance step).

    It is 0 at `start`, which if left out is 0, or the first date. As `step` shrinks, it tends to
    the process with the kernel ``Wiener(variance, start=start)``.

    Examples
    --------
    >>> walk = RandomWalk(variance=1.0, step=0.25)
    >>> abs(walk.sample([0.0, 0.2, 0.25], rng=0))
    array([0. , 0. , 0.5])
    """

    variance: float = 1.0
    step: float = 0.01
    start: Any = None

    def __post_init__(self) -> None:
        positive(self.variance, "variance")
        positive(self.step, "step")
        if self.start is not None:
            Wiener(start=self.start)

    @property
    def height(self) -> float:
        """h, the size of one move."""
        return math.sqrt(self.variance * self.step)

    def sample(self, t: ArrayLike, size: int | None = None, *, rng: Seed = None) -> Array:
        """The walk at the times `t`, with shape (size, n), or (n,) if `size` is left out.

        The number of upward moves between two times is binomial, so the cost does not depend on
        how many steps lie between them.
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
            ups = generator.binomial(moves, 0.5, (len(out[rows]), len(moves)))
            out[rows] = self.height * np.cumsum(2 * ups - moves, axis=1)[:, index]
        return out[0] if size is None else out


def wiener_increments(t: Inputs, variance: float = 1.0, *, start: Any = None) -> Marginal:
    """The law of a Wiener process's increments, from `start` to t[0], t[0] to t[1], and so on.

    They are independent, and each has `variance` times the length of its interval. Left out,
    `start` is 0, or the first date.

    >>> wiener_increments([1, 3, 7], variance=2).var
    array([2., 4., 8.])
    """
    times = elapsed(t, start)
    lengths = np.diff(times, prepend=0.0)
    if lengths.min() < 0:
        raise InputError(f"t goes back in row {np.argmax(lengths < 0)}. Sort the times.")
    return GP(White(0.0))(times, noise=non_negative(variance, "variance") * lengths)


def wiener_logpdf(t: ArrayLike, z: ArrayLike, variance: float = 1.0, *, start: Any = None) -> Any:
    """The log density of Wiener paths `z` at sorted times, as the product over their increments.

    >>> round(wiener_logpdf([1, 2], [0, 0]), 6)  # twice the standard normal's, at its peak
    -1.837877
    """
    points = as_points(t, "t")
    increments = wiener_increments(points, variance, start=start)
    values = as_values(aligned(z, points.axes, "z"), len(increments), "z")
    if np.isnan(values).any():
        raise InputError("z contains NaN. For a path with gaps, use GP(Wiener())(t).logpdf(z).")
    return increments.logpdf(np.diff(values, prepend=0.0))


def start_of(points: Points, start: Any) -> float:
    """The time that was given, or else 0, or the first date."""
    kernel = Wiener().started_by(points) if start is None else Wiener(start=start)
    assert isinstance(kernel, Wiener)
    return kernel.start


def elapsed(t: Inputs, start: Any) -> Array:
    points = as_points(t, "t")
    kernel, times = Wiener(start=start_of(points, start)).accept(points, "t")
    return variances(kernel.formula, times)  # with unit variance, that is the time since the start
