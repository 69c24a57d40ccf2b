"""Kernels that repeat, exactly or nearly."""

import math

import numpy as np

from covary.inputs import Array
from covary.kernels.base import Scaled
from covary.kernels.distance import differences, distance
from covary.parameters import PerColumn, length, parameter, parametrised, per_column, positive
from covary.structures import Features, Structure
from covary.structures.dynamics import Oscillation


@parametrised
class Periodic(Scaled):
    """Any smooth repeating shape: v exp(-2 sum_d sin²(pi (s_d - t_d) / period) / lengthscale²).

    The sum runs over the columns. The same formula on the Euclidean distance is not a covariance.
    """

    period: PerColumn = parameter(per_column, default=1.0)
    lengthscale: PerColumn = parameter(per_column, default=1.0)

    stationary = True
    why_valid = "it is an RBF kernel on points wrapped round a circle, one circle a column"

    def formula(self, s: Array, t: Array) -> Array:
        scales = np.broadcast_to(self.lengthscale, s.shape[-1])
        total = sum(
            (np.sin(math.pi * _part_turn(turns)) / scale) ** 2
            for turns, scale in zip(differences(s, t, self.period), scales, strict=True)
        )
        return self.variance * np.exp(-2 * total)


@parametrised
class Cosine(Scaled):
    """A sinusoid of unknown amplitude and phase: v cos(2 pi (s - t) / period). One column."""

    period: float = parameter(length, default=1.0)

    stationary = True
    max_columns = 1
    why_valid = "it is the inner product of the features (cos t, sin t)"

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.cos(math.tau * _part_turn(distance(s, t, self.period)))

    def structure(self, columns: int) -> Structure:
        return Structure(features=Features(2, self._features, self.formula))

    def _features(self, x: Array) -> Array:
        # fmod is exact, so the phase keeps its digits on Julian dates.
        phase = np.fmod(x[:, 0], self.period) * (math.tau / self.period)
        return math.sqrt(self.variance) * np.array([np.cos(phase), np.sin(phase)])


def _part_turn(turns: Array) -> Array:
    return turns - np.rint(turns)


@parametrised
class Oscillator(Scaled):
    """A damped oscillator driven by white noise, with variance v. One column.

    `period` is that of the undamped oscillator. It rings for about `quality` / pi periods, and
    not at all if `quality` is 0.5 or less.
    """

    period: float = parameter(length, default=1.0)
    quality: float = parameter(positive, default=1.0)

    stationary = True
    max_columns = 1
    why_valid = "it is the covariance of the solution of a stochastic differential equation"

    def formula(self, s: Array, t: Array) -> Array:
        tau, damping = math.tau * distance(s, t, self.period), 0.5 / self.quality
        split = math.sqrt(abs(1 - damping)) * math.sqrt(1 + damping)
        if damping < 1:
            ringing = np.cos(split * tau) + damping / split * np.sin(split * tau)
            return self.variance * np.exp(-damping * tau) * ringing
        slow_rate = 1 / (damping + split)
        lag = -np.expm1(-2 * split * tau) / (2 * split) if split else tau
        return self.variance * np.exp(-slow_rate * tau) * (1 + slow_rate * lag)

    def structure(self, columns: int) -> Structure:
        return self.markov(Oscillation(math.tau / self.period, self.quality), self.variance)
