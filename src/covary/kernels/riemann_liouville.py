"""The covariances of the Riemann-Liouville process, alone and with its driver."""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval
lazy from scipy import special

from covary.inputs.arrays import Array
from covary.kernels.leaf import FormulaKernel, Started
from covary.parameters import fraction, parameter, parametrised

_TERMS = 48  # each is less than half of the one before, and they fall off as a power too


@parametrised
class RiemannLiouville(Started):
    """The kernel of z(t) = sqrt(2H) ∫ (t - s)^(H - 1/2) dw(s), from `start` to t."""

    hurst: float = parameter(fraction, default=0.5)

    max_columns = 1
    why_valid = "it is the covariance of a stochastic integral"

    @property
    def interval(self) -> tuple[float, float]:
        return self.start, math.inf

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * _covariance(
            self.hurst, s[..., 0] - self.start, t[..., 0] - self.start
        )


@parametrised
class WithDriver(FormulaKernel):
    """The joint kernel of w and z. A point is a time, and then 0 for w or 1 for z."""

    hurst: float = parameter(fraction, default=0.5)

    why_valid = "it is the covariance of two integrals of one Wiener process"

    def formula(self, s: Array, t: Array) -> Array:
        a, b, a_is_z, b_is_z = np.broadcast_arrays(
            s[..., 0], t[..., 0], s[..., 1] > 0, t[..., 1] > 0
        )
        out, both, one = np.minimum(a, b), a_is_z & b_is_z, a_is_z ^ b_is_z
        out[both] = _covariance(self.hurst, a[both], b[both])
        out[one] = _cross_covariance(self.hurst, np.where(a_is_z, a, b)[one], out[one])
        return out


def _cross_covariance(hurst: float, t: Array, s: Array) -> Array:
    """Of z(t) and w(s), for s <= t: sqrt(2H) (t^p - (t - s)^p) / p, with p = H + 1/2."""
    power, share = hurst + 0.5, s / np.where(t > 0, t, 1.0)
    return math.sqrt(2 * hurst) * t**power * -special.boxcox1p(-share, power)


def _covariance(hurst: float, s: Array, t: Array) -> Array:
    """Of z(s) and z(t): t^2H times a function of s / t, for s <= t."""
    s, t = np.minimum(s, t), np.maximum(s, t)
    divisor = np.where(t > 0, t, 1.0)
    close, out = 2 * s > t, np.empty(t.shape)
    out[~close] = _by_ratio(hurst, (s / divisor)[~close])
    out[close] = _by_gap(hurst, ((t - s) / divisor)[close])
    return out * t ** (2 * hurst)


def _by_ratio(hurst: float, ratio: Array) -> Array:
    power = hurst + 0.5
    return 2 * hurst / power * ratio**power * special.hyp2f1(1 - power, 1, 1 + power, ratio)


def _by_gap(hurst: float, gap: Array) -> Array:
    """The same at a ratio of 1 - gap, for a gap up to 1/2. There `hyp2f1` loses digits.

    It is 2H gap^2H times the integral of (1 - y)^(H - 1/2) y^(-1 - 2H) from the gap to 1, and the
    binomial series is integrated term by term.
    """
    power, k = 2 * hurst, np.arange(_TERMS)
    binomial = np.cumprod(np.append(1.0, (k[1:] - 0.5 - hurst) / k[1:]))
    # Term 1 would be 0/0 at H = 1/2. Term 2 has a pole at H = 1, so it is integrated apart.
    series = np.concatenate([[1, -hurst, 0], power * binomial[3:] / (power - k[3:])])
    at_half = _by_ratio(hurst, np.array(0.5)) - polyval(0.5, series)
    second = -power * binomial[2] / 4 * special.boxcox(2 * gap, 2 - power)
    return polyval(gap, series) + (2 * gap) ** power * (at_half + second)
