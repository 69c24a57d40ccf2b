"""Many short series of one Matérn order, laid end to end, so that one call scores them all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.compiled.gram import gram_factors
from covary.compiled.kalman import covariance_filter
from covary.compiled.layouts import layout_of, tuned
from covary.inputs.arrays import Array
from covary.solvers.markov.state_space import ILL_CONDITIONED, NO_RECORD
from covary.structures.dynamics import MaternSDE

_LAGS = (1, 2, 3, 5, 8, 13)
_FORGOTTEN = 1e3  # after a step this long, the state is exactly its prior


class Series(NamedTuple):
    """At sorted times. `errors` are variances, one for each."""

    times: Array
    y: Array
    errors: Array


class Scores(NamedTuple):
    """One entry a series. `logpdf` is NaN where this filter is not accurate enough."""

    logpdf: Array
    squares: Array
    level: Array
    level_error: Array
    innovations: Array
    """Of all, end to end."""


class BatchedKalmanFilter:
    """If there is a `level`, it is unknown, and integrated out."""

    def __init__(self, series: Sequence[Series], size: int, *, level: bool) -> None:
        self._lengths = np.array([len(one.y) for one in series])
        self._dynamics = MaternSDE(size, 1.0)
        self._ends = np.append(0, np.cumsum(self._lengths))[None]
        times, y, self._errors = map(np.concatenate, zip(*series, strict=True))
        self._gaps = np.diff(times, prepend=0)
        self._gaps[self._ends[0, :-1]] = np.inf
        self._least_errors = np.minimum.reduceat(self._errors, self._ends[0, :-1])
        self._weights = np.ones((1, len(y)))
        self._rows = np.vstack([self._weights, y]) if level else y[None]
        self.freedom = self._lengths - level

    def density(self, noise: Array, variance: Array, rate: Array) -> Scores:
        size, rows, count = self._dynamics.size, self._rows.copy(), len(self._gaps)
        # The filter takes a variance of 1. With too little noise, one series could spoil the next.
        is_ill_conditioned = self._least_errors + noise < ILL_CONDITIONED * variance
        noises = self._errors + np.where(is_ill_conditioned, variance, noise).repeat(self._lengths)
        noises /= variance.repeat(self._lengths)
        steps = np.minimum(self._gaps * rate.repeat(self._lengths), _FORGOTTEN)
        (A, Q), inverse_std = np.empty((2, size, size, count)), np.empty(count)
        self._dynamics.step(np.zeros(1), steps, A, Q)
        tuned(covariance_filter, ((size, 1),), count)(
            *(
                layout_of(((size, 1),)),
                A.reshape(-1, count),
                Q.reshape(-1, count),
                self._weights,
                noises,
            ),
            *(np.zeros((size, size)), np.empty((count, size)), inverse_std, 0),
            *(np.zeros((len(rows), size)), rows, NO_RECORD),
        )
        factors, logs = np.ones((len(rate), len(rows), len(rows))), np.empty(len(rate))
        gram_factors(rows, inverse_std, self._ends, factors, logs)
        squares, pivot = factors[:, -1, -1] ** 2 / variance, factors[:, 0, 0]
        logpdf = logs - 0.5 * (squares + self.freedom * np.log(math.tau * variance))
        logpdf -= np.log(pivot) if len(rows) > 1 else 0
        logpdf[is_ill_conditioned] = np.nan
        return Scores(logpdf, squares, factors[:, -1, 0] / pivot, np.sqrt(variance) / pivot, rows)

    def misfit(self, scores: Scores) -> tuple[Array, Array]:
        """Each series' largest prediction error, and the mean square of their autocorrelations.

        Both are in standard deviations.
        """
        rows, checkpoints = scores.innovations, self._ends[0, :-1]
        errors = rows[-1] - (scores.level.repeat(self._lengths) * rows[0] if len(rows) > 1 else 0)
        errors /= np.sqrt(np.add.reduceat(errors**2, checkpoints) / self._lengths).repeat(
            self._lengths
        )
        places = np.arange(len(errors)) - checkpoints.repeat(self._lengths)
        sums = [
            np.add.reduceat(errors * np.roll(errors, lag) * (places >= lag), checkpoints)
            for lag in _LAGS
        ]
        return np.maximum.reduceat(abs(errors), checkpoints), np.mean(
            np.square(sums), 0
        ) / self._lengths
