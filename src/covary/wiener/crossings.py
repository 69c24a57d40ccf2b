"""What the paths of a Brownian motion did between their times."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.compiled.extremes import crossing_probabilities, exits, maxima, minima
from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Array, Seed, as_count, as_floats, as_values, ignore_underflow
from covary.inputs.points import as_dates
from covary.runtime.threads import for_each, row_groups
from covary.wiener.paths import Paths


class BrownianPaths(Paths):
    """The `Paths` of a Brownian or geometric Brownian motion, with extremes and barrier crossings.

    Between two times a path, or its logarithm, is a Brownian bridge, so the results have no
    discretisation bias. Each method needs sorted times and one component, and covers the span from
    the start to the last time. With the same seed, the methods agree on which levels a path
    reached in each step. So its `extremes` pass a barrier just if it has a `first_passage` time,
    and leave an interval just if it has a `first_exit` time. Within a step, a time is drawn given
    only which of that call's barriers the step reached.

    Examples
    --------
    >>> import covary as cv
    >>> motion = cv.BrownianMotion()([0.5, 1.0])
    >>> paths = motion.sample(100, rng=0)
    >>> crossed = motion.first_passage(paths, 1.0, rng=1) <= 1
    >>> bool((crossed == (motion.maximum(paths, rng=1) >= 1.0)).all())
    True
    """

    def extremes(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> tuple[Any, Any]:
        """Draw each path's minimum and maximum over continuous time, from their joint distribution.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.
        first
            The index of the first path in the whole ensemble, if it is handled in batches.

        Returns
        -------
        low, high : ndarray or float
            Each of shape (size,), or a number for one path.

        Examples
        --------
        >>> import covary as cv
        >>> motion = cv.BrownianMotion()([1])
        >>> low, high = motion.extremes(motion.sample(100_000, rng=0), rng=0)
        >>> print(f"{((low > -0.5) & (high < 0.5)).mean():.2f}")  # exactly, 0.0092
        0.01
        """
        low, high = self._extremes(paths, (-1, 1), rng, first)
        return low, high

    def maximum(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> Any:
        """Draw each path's maximum over continuous time, given its values at the times.

        It is the maximum that `extremes` draws with the same seed.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.
        first
            The index of the first path in the whole ensemble, if it is handled in batches.

        Returns
        -------
        ndarray or float
            Shape (size,), or a number for one path.

        Examples
        --------
        >>> import covary as cv
        >>> bool(cv.BrownianMotion()([1, 2]).maximum([0.5, 0.2], rng=0) > 0.5)
        True
        """
        return self._extremes(paths, (1,), rng, first)[0]

    def minimum(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> Any:
        """Draw each path's minimum over continuous time, given its values at the times.

        It is the minimum that `extremes` draws with the same seed. Its joint distribution with
        `maximum` is exact only if the two have the same seed.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.
        first
            The index of the first path in the whole ensemble, if it is handled in batches.

        Returns
        -------
        ndarray or float
            Shape (size,), or a number for one path.

        Examples
        --------
        >>> import covary as cv
        >>> bool(cv.BrownianMotion()([1, 2]).minimum([0.5, 0.2], rng=0) < 0)
        True
        """
        return self._extremes(paths, (-1,), rng, first)[0]

    def crossing_probability(self, paths: ArrayLike, barrier: ArrayLike) -> Any:
        """The probability that each path reached a barrier, given its values. Nothing is drawn.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        barrier
            A level above or below the initial value, or a pair (lower, upper) around it. For a
            pair, the probability is that of reaching either.

        Returns
        -------
        ndarray or float
            Shape (size,), or a number for one path.

        Examples
        --------
        >>> import covary as cv
        >>> cv.BrownianMotion()([1]).crossing_probability([[0.0], [2.0]], barrier=1).round(3)
        array([0.135, 1.   ])
        >>> cv.BrownianMotion()([1]).crossing_probability([[0.0]], barrier=(-1, 1)).round(3)
        array([0.27])
        """
        lower, upper = self._barriers(barrier, "barrier")
        scales = self._scales()

        def find(out: Array, values: Array, heights: Array, row: int) -> None:
            crossing_probabilities(out[0], heights, scales, lower, upper)

        return self._each(paths, 1, find)[0]

    def first_passage(
        self, paths: ArrayLike, barrier: float, *, rng: Seed = None, first: int = 0
    ) -> Any:
        """Draw the time at which each path first reached a barrier, given its values.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        barrier
            A level above or below the initial value.
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.
        first
            The index of the first path in the whole ensemble, if it is handled in batches.

        Returns
        -------
        ndarray or scalar
            Times or dates, of shape (size,), or one for one path. Infinity, or NaT for dates, where
            the path never reached the barrier.

        Examples
        --------
        >>> import covary as cv
        >>> bool(0 < cv.BrownianMotion()([1]).first_passage([2.0], barrier=1, rng=0) < 1)
        True
        """
        if np.size(barrier) != 1:
            raise InputError("barrier must be one level. For an interval, use first_exit.")
        return self._exits(paths, *self._barriers(barrier, "barrier"), rng, first)[0]

    def first_exit(
        self, paths: ArrayLike, interval: ArrayLike, *, rng: Seed = None, first: int = 0
    ) -> tuple[Any, Any]:
        """Draw the time at which each path first left an interval, and the side, given its values.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        interval
            A pair (lower, upper) around the initial value. To reach either is to leave.
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.
        first
            The index of the first path in the whole ensemble, if it is handled in batches.

        Returns
        -------
        time : ndarray or scalar
            Times or dates, of shape (size,), or one for one path. Infinity, or NaT for dates, where
            the path never left.
        side : ndarray or int
            -1 where it left at the lower barrier, 1 at the upper, and 0 where it never left.

        Examples
        --------
        >>> import covary as cv
        >>> motion = cv.BrownianMotion()([100])
        >>> time, side = motion.first_exit(motion.sample(100_000, rng=0), (-1, 3), rng=0)
        >>> print(f"{time.mean():.1f} {(side == 1).mean():.2f}")  # exactly, 3 and 1/4
        3.0 0.25
        """
        if as_floats(interval, "interval").shape != (2,):
            raise InputError(
                "interval must be a pair (lower, upper). For one level, use first_passage."
            )
        return self._exits(paths, *self._barriers(interval, "interval"), rng, first)

    def _extremes(self, paths: ArrayLike, signs: tuple[int, ...], rng: Seed, first: int) -> Array:
        key, first, scales = new_key(rng), as_count(first, "first"), self._scales()

        def find(out: Array, values: Array, heights: Array, row: int) -> None:
            for found, sign in zip(out, signs, strict=True):
                (maxima if sign > 0 else minima)(found, heights, scales, key, first + row)
                if heights is not values:  # exp(log(value)) may miss the value, on either side
                    peak = np.arange(len(found)), (np.argmax if sign > 0 else np.argmin)(values, 1)
                    is_between = found != heights[peak]
                    self.motion._show(found)
                    is_between &= sign * found > sign * values[peak]
                    found[:] = np.where(is_between, found, values[peak])

        return self._each(paths, len(signs), find)

    def _exits(
        self, paths: ArrayLike, lower: float, upper: float, rng: Seed, first: int
    ) -> tuple[Any, Any]:
        key, first, scales = new_key(rng), as_count(first, "first"), self._scales()
        times = np.append(0.0, self._elapsed)

        def find(out: Array, values: Array, heights: Array, row: int) -> None:
            exits(out[0], out[1], heights, scales, times, lower, upper, key, first + row)

        elapsed, sides = self._each(paths, 2, find)
        return self._times_after(elapsed), sides.astype(int)

    def _times_after(self, elapsed: Array) -> Any:
        """The times or dates this long after the start. Infinity becomes NaT."""
        when = float(self._start) + elapsed * self.motion._unit
        if not self.points.columns.dated[0]:
            return when
        return np.where(
            np.isinf(when), np.datetime64("NaT", "us"), as_dates(np.nan_to_num(when, posinf=0))
        )[()]

    def _initial(self) -> float:
        if self.motion.components:
            raise InputError("Extremes are for one component. Make a motion of that one alone.")
        return float(np.asarray(self.motion.initial))

    @ignore_underflow
    def _scales(self) -> Array:
        """The standard deviation of each step's height."""
        self._initial()
        if callable(self._equation.shift) or callable(self._equation.intensity):
            raise InputError("Extremes need a drift and a volatility that are constant in time.")
        known = self._given.times if self._given else np.zeros(0)
        if not np.isin(known[(known > 0) & (known < self._elapsed.max())], self._elapsed).all():
            raise InputError(
                "For extremes, t must hold every earlier time that was observed, or else begin "
                "after the last of them."
            )
        gaps = np.diff(self._elapsed, prepend=0)
        if gaps.min() < 0:
            raise InputError(f"t goes back in row {np.argmax(gaps < 0)}. Sort the times.")
        return abs(np.sqrt(gaps) * self.motion.volatility)  # -0.0 would turn distances around

    def _barriers(self, barrier: ArrayLike, name: str) -> tuple[float, float]:
        """The heights of the lower and the upper barrier. One that is absent is infinite."""
        levels, initial = as_floats(barrier, name).ravel(), self._initial()
        if len(levels) not in (1, 2):
            raise InputError(
                f"{name} must be one level or a pair (lower, upper); got {len(levels)} numbers."
            )
        if not np.isfinite(levels).all():
            raise InputError(f"{name} must be finite.")
        heights = self.motion._heights(levels, name).tolist()
        if len(levels) == 1:
            return (-np.inf, heights[0]) if levels[0] >= initial else (heights[0], np.inf)
        lower, upper = levels
        if lower >= upper:
            raise InputError(
                f"The lower barrier must be below the upper; got {lower:g} and {upper:g}."
            )
        if not lower <= initial <= upper:
            raise InputError(
                f"The barriers {lower:g} and {upper:g} must lie on either side of the initial "
                f"value, {initial:g}."
            )
        return heights[0], heights[1]

    @ignore_underflow
    def _each(
        self, paths: ArrayLike, count: int, find: Callable[[Array, Array, Array, int], None]
    ) -> Array:
        """Call `find(out, values, heights, first row)` on groups of paths, for `count` results.

        The values begin with the initial one. As heights, they form a Wiener path.
        """
        given = as_values(aligned(paths, self.points.axes, "paths"), len(self), "paths")
        table, initial = np.atleast_2d(given), self._initial()
        out = np.empty((count, len(table)))

        def work(rows: slice) -> None:
            values = np.empty((rows.stop - rows.start, len(self) + 1))
            values[:, 0] = initial
            values[:, 1:] = table[rows]
            if not np.isfinite(values).all():
                raise InputError("paths must be finite.")
            find(out[:, rows], values, self.motion._heights(values, "paths"), rows.start)

        for_each(work, row_groups(len(table), 2 * len(self)))
        return out[:, 0] if given.ndim == 1 else out
