"""One search for many short series at once, under one Markov Matérn term and noise.

A search of its own costs each series far more in Python than in arithmetic. This one keeps only
plain optima: single, well inside the data's range, and far better than noise. `fit` does the rest.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from covary.fitting.many.newton import maximize
from covary.fitting.model.model import Model
from covary.fitting.model.observations import Observations
from covary.inference.gaussian import Mask
from covary.inputs.arrays import Array, Index
from covary.means import Trend
from covary.parameters import value_of
from covary.planner import SeriesBatch, algorithm_of

Series = tuple[Array, Array, Array]
"""Sorted times, values, and the variances of their errors."""

_LAGS = (1, 2, 3, 5, 8, 13)
_SIZES = range(30, 20_001)
_LENGTHS, _NOISE_SHARES = 7, (0.8, 0.15)  # of the candidates, the last of the neighbours' scatter
_TOLERANCE = 1e-7
_OUTLIER, _PATTERN = 7.0, 2.0  # as `_misfit` gives them
_VAGUEST = 1.2  # standard error of a logarithm
_CLEARLY = 10.0  # better, in log density


class BatchOptimum(NamedTuple):
    """`errors` are those of the coordinates. `level` is its estimate and error, if there is one."""

    coordinates: Array
    errors: Array
    logpdf: float
    level: tuple[float, float] | None


class _Scales(NamedTuple):
    """Of each series. The first two leave out what its error bars explain."""

    variance: Array
    roughness: Array
    gap: Array
    span: Array


class BatchedFit:
    """The noise, the variance and the rate are `factors` times `powers` of the slots."""

    def __init__(self, model: Model, size: int, factors: Array, powers: Array) -> None:
        self.model, self._size, self._has_level = model, size, bool(model.mean.function.trend)
        self._factors, self._powers = factors, powers
        self._inverse = np.linalg.pinv(self._powers)

    @classmethod
    def of(cls, model: Model) -> BatchedFit | None:
        """For any series that is to have this model, if it is one that is served."""
        mean, forced = model.mean.function, algorithm_of(model.method)
        is_constant = mean.trend == Trend(0) or mean.level is not None
        is_plain = (
            model.data.points.operator.is_plain and not model.noise.waves and model.columns == 1
        )
        if not (is_constant and is_plain and (not forced or forced.name == SeriesBatch.method)):
            return None
        if not model.slots or any(slot.param or not slot.logarithmic for slot in model.slots):
            return None
        ones, others = np.zeros(len(model.slots)), np.sqrt(np.arange(len(model.slots)) + 0.5)
        if len(model.leaves) > 1 or not (found := _coefficients(model, ones)):
            return None
        size, factors, slopes = found
        powers = slopes / np.where(factors, factors, 1)[:, None]
        # A kernel of the user's own may combine its parameters in other ways than by powers.
        elsewhere = _coefficients(model, others)
        if not (elsewhere and np.allclose(elsewhere[1], factors * np.exp(powers @ others), atol=0)):
            return None
        return cls(model, size, factors, powers)

    def fit(self, data: Sequence[Observations]) -> list[BatchOptimum | None]:
        found: list[BatchOptimum | None] = [None] * len(data)
        with np.errstate(all="ignore"):
            served = [
                (row, *one)
                for row, observations in enumerate(data)
                if (one := self._series(observations))
            ]
            if served:
                rows, series, centres, scales = zip(*served, strict=True)
                optima = self._search(series, np.array(centres), _Scales(*np.array(scales).T))
                for row, optimum in zip(rows, optima, strict=True):
                    found[row] = optimum
        return found

    def _series(self, data: Observations) -> tuple[Series, float, tuple[float, ...]] | None:
        rows = np.flatnonzero(data.seen)
        if len(rows) not in _SIZES or len(data.points.columns) > 1:
            return None
        rows = rows[np.argsort(data.points.from_origin[rows, 0], kind="stable")]
        times, y = data.points.from_origin[rows, 0], data.y[rows]
        errors = data.errors.take(rows, mode="clip")
        centre = y.mean() if self._has_level else self.model.mean.function.level or 0.0
        y, gaps, usual = y - centre, np.diff(times), float(np.sort(errors)[len(y) // 2])
        spreads = np.einsum("i,i", y, y) / len(y), 0.5 * np.mean(np.diff(y) ** 2)
        gap, span = np.sort(gaps)[len(gaps) // 2], times[-1] - times[0]
        if not all(1e-100 < size < 1e100 for size in (*spreads, gap, span)):
            return None
        scales = *(max(spread - usual, 0.1 * spread) for spread in spreads), gap, span
        return (times, y, errors), centre, scales

    def _search(
        self, series: Sequence[Series], centres: Array, scales: _Scales
    ) -> list[BatchOptimum | None]:
        def batched(rows: Index) -> SeriesBatch:
            return SeriesBatch([series[row] for row in rows], self._size, level=self._has_level)

        def logpdf_of(rows: Index) -> Callable[[Array], Array]:
            some = batched(rows)
            return lambda coordinates: some.densities(*self._numbers(coordinates)).logpdf

        rows = np.arange(len(series))
        everyone = batched(rows)
        has_errors = np.array([errors.any() for _, _, errors in series])
        starts, is_plain = self._screened(everyone, scales, has_errors)
        coordinates, errors = maximize(logpdf_of, starts, rows[is_plain], _TOLERANCE)
        noise, variance, rate = self._numbers(coordinates)
        scores = everyone.densities(noise, variance, rate)
        largest, correlation = _misfit(scores.innovations, everyone.lengths)
        counts = everyone.lengths
        largest *= np.sqrt((counts - 1) / (counts - largest**2))  # against the other rows alone
        is_plain &= (errors < _VAGUEST).all(axis=1) & (largest < _OUTLIER)
        is_plain &= (rate * scales.gap < 2) & (rate * scales.span > 0.1)
        is_plain &= scores.logpdf > _as_noise(batched, scales) + _CLEARLY
        # A model that misses a pattern may have an optimum for each of the data's scales.
        for change in (1 / 3, 3):
            doubted = rows[is_plain & (correlation > _PATTERN)]
            starts = self._coordinates(noise / change**0.5, variance, rate * change)
            ends = maximize(logpdf_of, starts, doubted, 0.01)[0]
            is_plain[doubted] = (abs(ends - coordinates) < errors)[doubted].all(axis=1)
        levels = zip((centres + scores.level).tolist(), scores.level_error.tolist(), strict=True)
        found = zip(coordinates, errors, scores.logpdf.tolist(), levels, is_plain, strict=True)
        return [
            BatchOptimum(place, error, logpdf, level if self._has_level else None)
            if plain
            else None
            for place, error, logpdf, level, plain in found
        ]

    def _numbers(self, coordinates: Array) -> Array:
        return (self._factors * np.exp((coordinates[:, None] * self._powers).sum(axis=2))).T

    def _coordinates(self, *numbers: Array) -> Array:
        """The inverse, for those that are free."""
        free = self._powers.any(axis=1)
        logarithms = np.log(np.column_stack(numbers)[:, free] / self._factors[free])
        return (logarithms[:, None] * self._inverse[:, free]).sum(axis=2)

    def _screened(
        self, batched: SeriesBatch, scales: _Scales, has_errors: Mask
    ) -> tuple[Array, Mask]:
        """The best of a grid of candidates, and whether the grid has one peak."""
        free = [powers.any() for powers in self._powers]
        # Where nothing is held, the best scale for the whole covariance is known.
        scalable = ~has_errors & (free[1] and (free[0] or not self._factors[0]))
        candidates, values = [], []
        for length in np.geomspace(scales.gap, scales.span / 2, _LENGTHS):
            for share in _NOISE_SHARES[: 2 if free[0] else 1]:
                noise = share * np.minimum(scales.roughness, scales.variance)
                variance = scales.variance - noise
                scores = batched.densities(
                    *self._numbers(self._coordinates(noise, variance, 1 / length))
                )
                ratio = np.where(
                    scalable & (scores.squares > 0), scores.squares / batched.freedom, 1
                )
                gain = 0.5 * (scores.squares * (1 - 1 / ratio) - batched.freedom * np.log(ratio))
                candidates.append(self._coordinates(ratio * noise, ratio * variance, 1 / length))
                values.append(np.nan_to_num(scores.logpdf + gain, nan=-math.inf))
        best = np.argmax(values, axis=0)
        profile = np.reshape(values, (_LENGTHS, -1, len(best))).max(axis=1)
        rises = np.diff(profile, axis=0) > 0
        is_single = ~(rises[1:] & ~rises[:-1]).any(axis=0)
        return np.array(candidates)[best, np.arange(len(best))], is_single


def _as_noise(batched: Callable[[Index], SeriesBatch], scales: _Scales) -> Array:
    """About the best log density with no kernel."""

    def logpdf_of(rows: Index) -> Callable[[Array], Array]:
        some, forgetful = batched(rows), 1e30 / scales.gap[rows]
        return lambda logs: some.densities(half := np.exp(logs[:, 0]) / 2, half, forgetful).logpdf

    everyone, starts = np.arange(len(scales.gap)), np.log(scales.variance)[:, None]
    return logpdf_of(everyone)(maximize(logpdf_of, starts, everyone, 0.1)[0])


def _coefficients(model: Model, coordinates: Array) -> tuple[int, Array, Array] | None:
    """The state's size; the noise, the variance and the rate; and their slopes in each slot."""
    duals = model.table.duals(model.table.values(coordinates).tolist())
    if not (found := SeriesBatch.coefficients(model.kernel.at(duals).structure(1))):
        return None
    numbers = duals[model.noise.slots[0]] if model.noise.slots else model.noise.held, *found[1:]
    partials = [getattr(number, "partials", {}) for number in numbers]
    slopes = [[each.get(slot, 0.0) for slot in range(len(duals))] for each in partials]
    return found[0], np.array(list(map(value_of, numbers)), dtype=float), np.array(slopes)


def _misfit(innovations: Array, lengths: Index) -> tuple[Array, Array]:
    """Each series' largest prediction error, and the mean square of their autocorrelations.

    Both are in standard deviations.
    """
    starts = np.cumsum(lengths) - lengths
    errors = innovations / np.sqrt(np.add.reduceat(innovations**2, starts) / lengths).repeat(
        lengths
    )
    places = np.arange(len(errors)) - starts.repeat(lengths)
    sums = [
        np.add.reduceat(errors * np.roll(errors, lag) * (places >= lag), starts) for lag in _LAGS
    ]
    return np.maximum.reduceat(abs(errors), starts), np.mean(np.square(sums), 0) / lengths
