"""What the paths of a Brownian motion did between their times."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Array, Seed, as_count, as_values, ignore_underflow
from covary.inputs.points import as_dates
from covary.parameters import real
from covary.runtime.threads import for_each, row_groups
from covary.wiener import extremes
from covary.wiener.paths import Paths


class BrownianPaths(Paths):
    """The `Paths` of a Brownian or geometric Brownian motion, with extremes and barrier crossings.

    Between two times a path, or its logarithm, is a Brownian bridge, so the results have no
    discretisation bias. Each method needs sorted times and one component, and covers the span from
    the start to the last time. With the same seed, a path's `maximum` passes an upper barrier
    exactly if it has a `first_passage` time.

    Examples
    --------
    >>> import covary as cv
    >>> motion = cv.BrownianMotion()([0.5, 1.0])
    >>> paths = motion.sample(100, rng=0)
    >>> crossed = motion.first_passage(paths, 1.0, rng=1) <= 1
    >>> bool((crossed == (motion.maximum(paths, rng=1) >= 1.0)).all())
    True
    """

    def maximum(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> Any:
        """Draw each path's maximum over continuous time, given its values at the times.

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
        return self._extreme(paths, 1.0, new_key(rng), as_count(first, "first"))

    def minimum(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> Any:
        """Draw each path's minimum over continuous time, given its values at the times.

        Its own distribution is exact, but its joint distribution with `maximum` is not.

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
        return self._extreme(paths, -1.0, new_key(rng), as_count(first, "first"))

    def crossing_probability(self, paths: ArrayLike, barrier: float) -> Any:
        """The probability that each path reached a barrier, given its values. Nothing is drawn.

        Parameters
        ----------
        paths
            Values at the times, as `sample` returned them. Shape (size, n) or (n,).
        barrier
            A level above or below the initial value.

        Returns
        -------
        ndarray or float
            Shape (size,), or a number for one path.

        Examples
        --------
        >>> import covary as cv
        >>> cv.BrownianMotion()([1]).crossing_probability([[0.0], [2.0]], barrier=1).round(3)
        array([0.135, 1.   ])
        """
        return self._each(
            paths, *self._side(barrier), lambda h, v, _: extremes.crossing_probability(h, v)
        )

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
        key = new_key(rng)
        first = as_count(first, "first")
        times = np.append(0, self._elapsed)
        when = float(self._start) + self._each(
            paths,
            *self._side(barrier),
            lambda h, v, row: extremes.first_passage(h, v, times, key, first + row),
        )
        if not self.points.columns.dated[0]:
            return when
        return np.where(
            np.isinf(when), np.datetime64("NaT", "us"), as_dates(np.nan_to_num(when, posinf=0))
        )[()]

    def _extreme(self, paths: ArrayLike, sign: float, key: int, first: int) -> Any:
        def find(heights: Array, variances: Array, row: int) -> Array:
            found = sign * extremes.step_maxima(heights, variances, key, first + row).max(axis=1)
            self.motion._show(found)
            return found

        return self._each(paths, sign, 0.0, find)

    def _side(self, barrier: float) -> tuple[float, float]:
        """The sign that puts the barrier above the start, and its height."""
        height = float(self.motion._heights(np.array(real(barrier, "barrier")), "barrier"))
        return 1.0 if np.all(barrier >= np.asarray(self.motion.initial)) else -1.0, height

    @ignore_underflow
    def _each(
        self,
        paths: ArrayLike,
        sign: float,
        level: float,
        find: Callable[[Array, Array, int], Array],
    ) -> Any:
        motion = self.motion
        if motion.components:
            raise InputError("Extremes are for one component. Make a motion of that one alone.")
        gaps = np.diff(self._elapsed, prepend=0)
        if gaps.min() < 0:
            raise InputError(f"t goes back in row {np.argmax(gaps < 0)}. Sort the times.")
        given = as_values(aligned(paths, self.points.axes, "paths"), len(self), "paths")
        table, variances = np.atleast_2d(given), gaps * np.square(motion.volatility)
        out = np.empty(len(table))

        def work(rows: slice) -> None:
            if not np.isfinite(table[rows]).all():
                raise InputError("paths must be finite.")
            values = np.insert(table[rows], 0, motion.initial, axis=1)
            out[rows] = find(
                sign * (motion._heights(values, "paths") - level), variances, rows.start
            )

        for_each(work, row_groups(len(table), 2 * len(self)))
        return out[0] if given.ndim == 1 else out
