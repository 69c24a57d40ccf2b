"""Fractional Brownian motion and its increments."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from covary.inputs.arrays import Array
from covary.kernels.base import Leaf
from covary.kernels.distance import distance, squared_distance
from covary.kernels.leaf import Scaled, Started
from covary.parameters import Search, fraction, is_left_out, parameter, parametrised
from covary.structures import Covariance
from covary.structures.formulas import Pinned

_SERIES_FROM = 4.0
_SERIES_TERMS = 14  # each is at most 1/16 of the one before
_EXPONENTS = Search("fraction", usual=(0.2, 0.85), limits=(0.005, 0.995))


@parametrised
class FractionalBrownian(Started):
    """The kernel of fractional Brownian motion (fBm), a self-similar process.

    For points s and t that are measured from `start`, with `|.|` the Euclidean norm::

        k(s, t) = v/2 (|s|^(2H) + |t|^(2H) - |s - t|^(2H))

    H = 0.5 gives Brownian motion. The increments are positively correlated for a larger H, and
    negatively for a smaller one. Times may be negative, and on several input columns this is Lévy's
    fractional Brownian field.

    Parameters
    ----------
    hurst : float, default 0.5
        H, the Hurst exponent, strictly between 0 and 1.
    variance : float, default 1
        v, the variance at unit distance from the origin. At least 0.
    start : float or date, default 0
        The origin, at which the process is 0. The same number is subtracted from every column. If
        it is left out and the input is one column of dates, it is the first of them. Where a trend
        makes it immaterial, `fit` may choose another.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.FractionalBrownian(hurst=0.75)([1, 4]).round(3)
    array([[1.   , 1.902],
           [1.902, 8.   ]])
    """

    hurst: float = parameter(fraction, _EXPONENTS, default=0.5)

    why_valid = "|s - t|^2H is a variogram for every H between 0 and 1"

    def formula(self, s: Array, t: Array) -> Array:
        s, t = s - self.start, t - self.start
        H, s2, t2 = self.hurst, (s * s).sum(axis=-1), (t * t).sum(axis=-1)
        s_power, t_power = s2**H, t2**H
        near = np.minimum(s2, t2)
        far = np.maximum(s2, t2)
        far_power = np.maximum(s_power, t_power)
        excess = far_power - squared_distance(s, t, 1.0) ** H
        # That difference cancels where one point is much nearer to the origin than the other.
        lopsided = near < 0.01 * far
        change = (near - 2 * np.einsum("...j,...j", s, t))[lopsided] / far[lopsided]
        excess[lopsided] = -far_power[lopsided] * np.expm1(H * np.log1p(change))
        return 0.5 * self.variance * (np.minimum(s_power, t_power) + excess)

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name != "hurst":
            return super().slopes(name, s, t, value)

        def part(a: Array, b: Array) -> Array:
            power = squared_distance(a, b, 1.0) ** self.hurst
            return power * np.log(np.where(power > 0, power, 1.0))

        origin = np.zeros(s.shape[-1], like=s) + self.start
        return [0.5 * self.variance * (part(s, origin) + part(t, origin) - part(s, t))]

    @property
    def covariance(self) -> Covariance:
        covariance = super().covariance
        covariance.pinned = Pinned(self.start, self._increments)
        return covariance

    def _increments(self, step: float) -> Covariance:
        variance = self.variance * step ** (2 * self.hurst)
        return FractionalNoise(hurst=self.hurst, variance=variance).covariance

    def placed(self, points: Array, spans: Array) -> Array:
        return points / spans.max()

    def anchored(self, start: float, remoteness: float) -> Leaf:
        # A far origin changes nothing then, but costs digits.
        return replace(self, start=start) if is_left_out(self.start) else self


@parametrised
class FractionalNoise(Scaled):
    """The kernel of fractional Gaussian noise: the unit increments of fractional Brownian motion.

    For times s and t, at the lag h = s - t::

        k(s, t) = v/2 (|h + 1|^(2H) - 2 |h|^(2H) + |h - 1|^(2H))

    The process is stationary, and has long-range dependence if H is above 0.5. It takes one input
    column.

    Parameters
    ----------
    hurst : float, default 0.5
        H, the Hurst exponent, strictly between 0 and 1.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.FractionalNoise(hurst=0.75)([0], [0, 1, 2]).round(3)
    array([[1.   , 0.414, 0.27 ]])
    """

    hurst: float = parameter(fraction, _EXPONENTS, default=0.5)

    stationary = True
    max_columns = 1
    why_valid = "it is the covariance of the increments of fractional Brownian motion"

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * _correlation(2 * self.hurst, distance(s, t, 1.0))

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name != "hurst":
            return super().slopes(name, s, t, value)
        # A tiny imaginary step gives the derivative to rounding, as nothing is subtracted.
        stepped = _correlation(2 * self.hurst * (1 + 1e-30j), distance(s, t, 1.0))
        return [1e30 * self.variance * stepped.imag]


def _correlation(power: Any, lag: Array) -> Any:
    # At long lags the three powers cancel, so sum their binomial series instead.
    long = np.maximum(lag, _SERIES_FROM)
    inverse_square, series = long**-2, np.zeros(lag.shape, np.result_type(power), like=lag)
    terms = math.ceil(_SERIES_TERMS * math.log(_SERIES_FROM) / math.log(float(long.min())))
    for k in range(2 * terms, 0, -2):
        series += 1
        series *= inverse_square * ((power - (k - 2)) * (power - (k - 1)) / (k * (k - 1)))
    correlation = series * long**power
    h = lag[lag < _SERIES_FROM]
    correlation[lag < _SERIES_FROM] = 0.5 * ((h + 1) ** power + abs(h - 1) ** power) - h**power
    return correlation
