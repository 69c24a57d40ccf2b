"""A motion at some times: its draws, and what they did between those times."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import Array
from covary.inputs.coercion import as_points
from covary.planner import Plan
from covary.process import GP, Marginal
from covary.process.ensemble import Drawable
from covary.runtime.threads import for_each, row_groups
from covary.wiener.walk import elapsed, start_of


class MotionLike(Protocol):
    """What `Paths` needs of a motion. `Motion` implements it, and documents each member."""

    @property
    def start(self) -> Any: ...
    @property
    def initial(self) -> ArrayLike: ...
    @property
    def components(self) -> tuple[int, ...]: ...
    @property
    def _mix(self) -> Array: ...
    def _standard(self) -> GP: ...
    def _centre(self, elapsed: Array) -> Array: ...
    def _show(self, heights: Array) -> None: ...


class BrownianMotionLike(MotionLike, Protocol):
    """What `BrownianPaths` also needs, to form the Brownian bridges between times."""

    @property
    def volatility(self) -> ArrayLike: ...
    def _heights(self, values: Array, name: str) -> Array: ...


class Paths(Drawable):
    """The distribution of a motion at n times. Made by calling the motion on those times.

    Like a `Marginal`, it has `sample` and `batches`.

    Attributes
    ----------
    motion
        The process that it came from.
    x
        The times, of shape (n,).
    shape
        The shape of one path: (n,), or (n, m) for m components.

    Examples
    --------
    >>> import covary as cv
    >>> cv.MeanReversion(level=[0, 1])([1, 2, 3]).sample(10, rng=0).shape
    (10, 3, 2)
    """

    def __init__(self, motion: MotionLike, t: ArrayLike, device: str | None) -> None:
        self.motion, self.points = motion, as_points(t, "t")
        self._start = start_of(self.points, motion.start)
        self._elapsed = elapsed(self.points, self._start)
        self._standard: Marginal = motion._standard()(self._elapsed, device=device)
        self._copies = len(motion._mix)

    def __len__(self) -> int:
        return len(self._elapsed)

    def __repr__(self) -> str:
        return f"<Paths of {self.motion!r} at {len(self):,} times>"

    @property
    def x(self) -> NDArray[Any]:
        """The times, as floats or dates."""
        return self.points.labels

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.motion.components

    def plan(self, task: str = "sample") -> Plan:
        """Report which solver the Gaussian process behind these paths uses, and why.

        Parameters
        ----------
        task
            As for `Marginal.plan`.

        Returns
        -------
        Plan
            Print it to read the reasons.

        Examples
        --------
        >>> import covary as cv
        >>> cv.BrownianMotion()(range(1000)).plan().method
        'markov'
        """
        return self._standard.plan(task)

    @property
    def _proper(self) -> Gaussian:
        return self._standard._proper

    def _finish(self, paths: Array) -> None:
        motion, device = self.motion, self._device
        centre, mix, initial = map(
            device.put, (motion._centre(self._elapsed), motion._mix, motion.initial)
        )
        at_start = np.flatnonzero(self._elapsed == 0)

        def work(rows: slice) -> None:
            values = paths[rows].reshape(-1, len(self), self._copies)
            if self._copies > 1:
                values[:] = (
                    paths[rows].reshape(-1, self._copies, len(self)).transpose(0, 2, 1) @ mix
                )
            else:
                values *= mix
            values += centre
            motion._show(values)
            values[:, at_start] = initial  # which exp(log(.)) may miss

        for_each(work, row_groups(len(paths), paths.shape[1], device), device)
