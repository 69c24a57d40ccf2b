"""Quantiles and probabilities at each point, of a normal value or a monotone map of one."""

from abc import abstractmethod
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import ndtr

from covary.errors import InputError
from covary.inputs.arrays import Array, as_floats, ignore_underflow
from covary.process.ensemble import Drawable
from covary.runtime.devices import on_host


class Pointwise(Drawable):
    """The base class of distributions over paths that also have quantiles at each point."""

    @property
    @abstractmethod
    def var(self) -> Array:
        """The variance at each point, noise included."""

    @property
    def std(self) -> Array:
        """The standard deviation at each point, noise included. Shaped like `mean`."""
        return np.sqrt(self.var)

    @abstractmethod
    def _normal(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of the normal variable behind each value."""

    def _from_normal(self, values: Array) -> Array:
        return values

    def _to_normal(self, values: Array) -> Array:
        return values

    @abstractmethod
    def _by_point(self, values: ArrayLike, name: str) -> Array:
        """Numbers in the order of the points, if they have labels."""

    @ignore_underflow
    def quantile(self, q: ArrayLike) -> Array:
        """The quantiles at each point, noise included.

        Parameters
        ----------
        q
            A probability strictly between 0 and 1, or k of them.

        Returns
        -------
        ndarray
            Shaped like `mean`, after a leading axis of length k for k probabilities.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener())([1, 4]).quantile([0.5, 0.975]).round(2)
        array([[0.  , 0.  ],
               [1.96, 3.92]])
        """
        levels = as_floats(q, "q")
        if not ((levels > 0) & (levels < 1)).all():
            raise InputError(f"q must lie strictly between 0 and 1, as in 0.95; got {levels}.")
        return self._at_scores(np.vectorize(NormalDist().inv_cdf, otypes=[float])(levels))

    @ignore_underflow
    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The central credible interval at each point, noise included.

        Parameters
        ----------
        level
            The probability that a value lies in its interval, strictly between 0 and 1.

        Returns
        -------
        lower, upper : ndarray
            The ends of the pointwise intervals, each shaped like `mean`.

        Examples
        --------
        >>> import covary as cv
        >>> lower, upper = cv.GP(cv.Wiener())([1, 4]).interval(0.95)
        >>> upper.round(2)
        array([1.96, 3.92])
        """
        if not 0 < level < 1:
            raise InputError(f"level must lie strictly between 0 and 1, as in 0.95; got {level}.")
        score = NormalDist().inv_cdf((1 - level) / 2)
        lower, upper = self._at_scores(np.array([score, -score]))
        return lower, upper

    @ignore_underflow
    def cdf(self, threshold: ArrayLike) -> Array:
        """The probability that the value at each point is at most a threshold, noise included.

        Parameters
        ----------
        threshold
            A number, or an array that broadcasts against `mean`: one for each point, or a column
            of shape (k, 1) for k thresholds at every point.

        Returns
        -------
        ndarray
            Shaped like `mean`, or like its broadcast with `threshold`.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener())([0, 1, 4]).cdf(1).round(3)
        array([1.   , 0.841, 0.691])
        """
        given = self._by_point(threshold, "threshold")
        mean, std = map(on_host, self._normal())
        try:
            excess = self._to_normal(given) - mean
        except ValueError:
            raise InputError(
                f"threshold has shape {given.shape}. Give a number, shape {self.shape} for one a "
                "point, or a column of shape (k, 1) for several."
            ) from None
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            scores = np.where((std == 0) & (excess == 0), np.inf, excess / std)
        return self._device.put(ndtr(scores))

    def _at_scores(self, scores: Array) -> Array:
        mean, std = self._normal()
        scores = self._device.put(scores.reshape(scores.shape + (1,) * mean.ndim))
        return self._from_normal(mean + scores * std)
