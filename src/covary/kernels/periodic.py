"""Kernels that repeat, exactly or nearly."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.kernels.base import Leaf
from covary.kernels.distance import differences, distance
from covary.kernels.geometry import squared_sine
from covary.kernels.leaf import Scaled
from covary.parameters import (
    PERIOD,
    Dual,
    Gradient,
    PerColumn,
    Search,
    is_dual,
    length,
    parameter,
    parametrised,
    per_column,
    positive,
    value_of,
    with_values,
)
from covary.runtime.devices import on_host, to_device_of
from covary.structures import Features, Structure, features_of, inner
from covary.structures.dynamics import OscillatorSDE, drift_of, readout, steps


@parametrised
class Periodic(Scaled):
    """The periodic (exp-sine-squared) kernel: any smooth shape that repeats exactly.

    For points s and t, with the sum over their columns j::

        k(s, t) = v exp(-2 sum_j sin²(pi (s_j - t_j) / period_j) / lengthscale_j²)

    The same formula on the Euclidean distance would not be a valid covariance. For a quasi-periodic
    function, whose shape drifts, multiply by an `RBF` or a `Matern`.

    Parameters
    ----------
    period : float or sequence of float, default 1
        The period: one number, or one for each input column. Positive; a duration counts in days.
    lengthscale : float or sequence of float, default 1
        One positive number, or one for each input column. It has no units, and a smaller value
        allows finer detail within a period.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Periodic(period=4)([0], [0, 1, 2, 4]).round(3)
    array([[1.   , 0.368, 0.135, 1.   ]])
    """

    period: PerColumn = parameter(per_column, Search("period", overtones=True), default=1.0)
    lengthscale: PerColumn = parameter(
        per_column, Search("shape", usual=(0.4, 2.0), limits=(0.01, 1e3)), default=1.0
    )

    stationary = separable = True
    lag_scale = "period"
    why_valid = "it is an RBF kernel on points wrapped round a circle, one circle a column"
    smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        total = sum(squared_sine(tangent) / c**2 for _, tangent, c in self._columns(s, t))
        return self.variance * np.exp(-2 * total)

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name == "variance":
            yield value
            return
        lags = differences(s, t, self.period)
        for _, tangent, scale in self._columns(s, t):
            if name == "lengthscale":
                yield 4 / scale**2 * squared_sine(tangent) * value
            else:
                turns = next(lags)
                yield 2 * math.tau / scale**2 * turns * tangent / (1 + tangent * tangent) * value

    def along_lag(self, axes: Axes, s: Array, t: Array) -> Array:
        value, periods = self.formula(s, t), np.broadcast_to(self.period, s.shape[-1])
        for column, (turns, _, scale) in enumerate(self._columns(s, t)):
            # The derivatives of exp(g) over exp(g), where g is a cosine, each from those before.
            ratios: list[Array | float] = [1.0]
            for n in range(axes.count(column)):
                waves = (_wave(turns, periods[column], k + 1) / scale**2 for k in range(n + 1))
                ratios.append(sum(math.comb(n, k) * g * ratios[n - k] for k, g in enumerate(waves)))
            value *= ratios[-1]
        return value

    def placed(self, points: Array, spans: Array) -> Array:
        angles = math.tau * _part_turn(points / np.asarray(self.period))
        return np.hstack([wave(angles) / np.asarray(self.lengthscale) for wave in (np.cos, np.sin)])

    def _columns(self, s: Array, t: Array) -> Iterator[tuple[Array, Array, float]]:
        scales = np.broadcast_to(self.lengthscale, s.shape[-1])
        for turns, scale in zip(_phases(s, t, self.period), scales, strict=True):
            yield turns, np.tan(math.pi * _part_turn(turns)), scale


@parametrised
class Cosine(Scaled):
    """The cosine kernel: a sinusoid of unknown amplitude and phase.

    For times s and t::

        k(s, t) = v cos(2 pi (s - t) / period)

    It takes one input column, and its covariance matrix has rank 2 at most.

    Parameters
    ----------
    period : float, default 1
        The period of the sinusoid. Positive; a duration counts in days.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Cosine(period=6)([0], [0, 1, 3, 6]).round(3)
    array([[ 1. ,  0.5, -1. ,  1. ]])
    """

    period: float = parameter(length, PERIOD, default=1.0)

    stationary = True
    max_columns = 1
    lag_scale = "period"
    why_valid = "it is the inner product of the features (cos t, sin t)"
    smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.cos(math.tau * _part_turn(next(_phases(s, t, self.period))))

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name != "period":
            return super().slopes(name, s, t, value)
        turns = distance(s, t, self.period)
        return [math.tau * self.variance * turns * np.sin(math.tau * _part_turn(turns))]

    def structure(self, columns: int) -> Structure:
        features = Features(
            2, self.with_floats()._features, self._vjp, self.covariance, None, self._derived
        )
        return Structure(features=features)

    def along_lag(self, axes: Axes, s: Array, t: Array) -> Array:
        return self.variance * _wave(next(_phases(s, t, self.period)), self.period, len(axes))

    def as_state_space(self) -> Leaf:
        undamped = {"period": self.period, "variance": self.variance, "quality": math.inf}
        return with_values(Oscillator(), undamped)

    def _derived(self, axes: Axes) -> Features:
        """Each derivative is a quarter turn."""
        rate = (math.tau / self.period) ** len(axes)
        features = self.with_floats()._features
        turn = value_of(rate) * np.linalg.matrix_power([[0, -1], [1, 0]], len(axes))

        def vjp(x: Array, weights: Array, gradient: Gradient) -> None:
            self._vjp(x, turn.T @ weights, gradient)
            gradient.add_logarithmic(rate, inner(turn.T @ weights, features(x)))

        return features_of(2, lambda x: turn @ features(x), vjp)

    def placed(self, points: Array, spans: Array) -> Array:
        return points[:, :0]

    def _vjp(self, x: Array, weights: Array, gradient: Gradient) -> None:
        if not (is_dual(self.variance) or is_dual(self.period)):
            return
        cosine, sine = values = self.with_floats()._features(x)
        gradient.add_logarithmic(self.variance, 0.5 * inner(weights, values))
        phase = x[:, 0] * (math.tau / value_of(self.period))
        gradient.add_logarithmic(self.period, inner(phase, weights[0] * sine - weights[1] * cosine))

    def _features(self, x: Array) -> Array:
        # fmod is exact, so the phase keeps its digits on Julian dates.
        phase = np.fmod(x[:, 0], self.period) * (math.tau / self.period)
        return math.sqrt(self.variance) * np.array([np.cos(phase), np.sin(phase)])


def _phases(s: Array, t: Array, period: PerColumn) -> Iterator[Array]:
    """(s - t) / period for each column, less whole turns. fmod is exact, so no digit is lost."""
    periods = to_device_of(np.array(period, dtype=float), s)
    return differences(np.fmod(s, periods), np.fmod(t, periods), period)


def _part_turn(turns: Array) -> Array:
    return turns - np.rint(turns)


def _wave(turns: Array, period: float, order: int) -> Array:
    """A derivative of cos(2 pi lag / period)."""
    wave, sign = np.sin if order % 2 else np.cos, (-1) ** ((order + 1) // 2)
    return sign * (math.tau / float(period)) ** order * wave(math.tau * _part_turn(turns))


@parametrised
class Oscillator(Scaled):
    """The kernel of a damped simple harmonic oscillator (SHO) that is driven by white noise.

    For times s and t, and a quality factor Q above 0.5::

        k(s, t) = v exp(-c u) (cos(w u) + c / w sin(w u))

    where `u = 2 pi |s - t| / period` is the lag in radians, `c = 1 / (2 Q)` is the damping ratio,
    and `w = sqrt(|1 - c²|)`. For Q below 0.5, cosh and sinh replace cos and sin. At Q = 0.5, which
    is critical damping, the covariance is `v (1 + u) exp(-u)`.

    It takes one input column, and is Markov. It equals celerite2's
    `SHOTerm(sigma=sqrt(v), rho=period, Q=quality)`.

    Parameters
    ----------
    period : float, default 1
        The period of the undamped oscillator. Positive; a duration counts in days.
    quality : float, default 1
        Q, the quality factor, which is positive. The oscillator rings for about Q / pi periods, and
        not at all if Q is 0.5 or less.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Oscillator(period=2, quality=10)([0], [0, 1, 2]).round(2)
    array([[ 1.  , -0.85,  0.73]])
    """

    period: float = parameter(length, PERIOD, default=1.0)
    quality: float = parameter(
        positive, Search("shape", usual=(0.7, 30.0), limits=(1e-3, 1e6)), default=1.0
    )

    stationary = True
    max_columns = 1
    lag_scale = "period"
    why_valid = "it is the covariance of the solution of a stochastic differential equation"
    smoothness = 1, "its velocity is driven by white noise"

    def formula(self, s: Array, t: Array) -> Array:
        tau, damping = math.tau * distance(s, t, self.period), 0.5 / self.quality
        split = math.sqrt(abs(1 - damping)) * math.sqrt(1 + damping)
        if damping < 1:
            ringing = np.cos(split * tau) + damping / split * np.sin(split * tau)
            return self.variance * np.exp(-damping * tau) * ringing
        slow_rate = 1 / (damping + split)
        lag = -np.expm1(-2 * split * tau) / (2 * split) if split else tau
        return self.variance * np.exp(-slow_rate * tau) * (1 + slow_rate * lag)

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name == "variance":
            return super().slopes(name, s, t, value)
        # The formula is the variance times the first entry of the transition across the lag.
        free = with_values(self, {name: Dual(getattr(self, name), {0: 1.0})})
        dynamics, lags = free._dynamics, on_host(distance(s, t, 1.0)).ravel()
        A = steps(dynamics, 0 * lags, lags)[0]
        ((_, dA, _),) = dynamics.step_derivatives(0 * lags, lags, A, False)
        sign = -1 if name == "period" else 1
        return [sign * self.variance * to_device_of(dA[0, 0], value).reshape(value.shape)]

    def along_lag(self, axes: Axes, s: Array, t: Array) -> Array:
        lags = s[..., 0] - t[..., 0]
        A = steps(self._dynamics, np.zeros(1), abs(lags).ravel())[0]
        value = np.einsum("i,in->n", readout(drift_of(self._dynamics)[0], len(axes)), A[:, 0])
        return self.variance * value.reshape(lags.shape) * np.sign(lags) ** (len(axes) % 2)

    def structure(self, columns: int) -> Structure:
        return self.markov(self._dynamics, self.variance)

    def placed(self, points: Array, spans: Array) -> Array:
        return points * (math.tau / float(self.period))

    @property
    def _dynamics(self) -> OscillatorSDE:
        return OscillatorSDE(math.tau / self.period, self.quality)
