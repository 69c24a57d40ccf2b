"""Likely periods in a series, at regular or irregular times: O(n log n)."""

import math
from itertools import chain, zip_longest

import numpy as np

from covary.fitting.model.identifiability import detrended
from covary.inputs.arrays import Array

_CELLS_A_CYCLE = 8  # at the highest frequency
_OVERSAMPLING = 8
_PEAKS = 60
_MOST_CELLS = 2**20


def likely_periods(t: Array, y: Array, closest: float, count: int) -> Array:
    """Up to `count`, the best first, from twice the `closest` spacing up to the whole span.

    Slow drifts put all the tallest peaks at long periods, and leak into the rest. So peaks are
    ranked in four ways, which take turns: by how they stand out, by height without the slowest
    drift, by height without more of it, and by that with their overtones added.
    """
    span = float(np.ptp(t))
    times = (t - t.min()) / span

    def spectrum(degree: int) -> tuple[Array, Array]:
        drift = np.polynomial.chebyshev.chebvander(2 * times - 1, min(degree, len(y) // 6))
        return _periodogram(times, detrended(y, drift.T), span / closest / 2)

    (frequencies, power), (_, sharp) = spectrum(3), spectrum(14)
    if not sharp.any():
        return np.empty(0)
    tones = [np.interp(k * frequencies, frequencies, sharp, right=0) for k in range(1, 5)]
    chord = np.sqrt(tones).sum(axis=0) ** 2
    rankings = [
        _peaks(frequencies, power, 1 / _background(frequencies, power)),
        _peaks(frequencies, sharp),
        _peaks(frequencies, chord),
        _peaks(frequencies, power),
    ]
    chosen: list[float] = []
    for frequency in filter(None, chain.from_iterable(zip_longest(*rankings))):
        if all(abs(frequency - other) > max(0.3, 0.01 * other) for other in chosen[:count]):
            chosen.append(frequency)
    return span / np.array(chosen[:count])


def _peaks(frequencies: Array, power: Array, weights: Array | float = 1.0) -> list[float]:
    """The frequencies of the tallest, each from a parabola through its top."""
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    peaks = peaks[np.argsort(-(power * weights)[peaks])[:_PEAKS]]
    before, top, after = power[peaks - 1], power[peaks], power[peaks + 1]
    vertex = 0.5 * (before - after) / (before - 2 * top + after)
    return (frequencies[peaks] + vertex * (frequencies[1] - frequencies[0])).tolist()


def _background(frequencies: Array, power: Array) -> Array:
    """The median power in octaves, none so narrow that one peak would fill it."""
    edges = [edge for k in range(30) if (edge := 8 * _OVERSAMPLING * 2**k) < 0.75 * len(power)]
    octaves = np.log2(frequencies)
    centres = [band.mean() for band in np.split(octaves, edges)]
    levels = [np.log(np.median(band) + 1e-30 * power.max()) for band in np.split(power, edges)]
    return np.exp(np.interp(octaves, centres, levels))


def _periodogram(times: Array, y: Array, highest: float) -> tuple[Array, Array]:
    """For times from 0 to 1. Each value is shared between two cells of a fine grid."""
    cells = min(2 ** math.ceil(math.log2(_CELLS_A_CYCLE * max(highest, 2) * 1.01)), _MOST_CELLS)
    cell, part = np.divmod(times * cells, 1)
    index = cell.astype(np.intp)
    grid = np.bincount(index, y * (1 - part), cells + 2) + np.bincount(
        index + 1, y * part, cells + 2
    )
    padding = _OVERSAMPLING if cells < _MOST_CELLS // 4 else 4
    power = abs(np.fft.rfft(grid, padding * cells)) ** 2
    wanted = slice(padding, int(min(max(highest, 2) * 1.0001, cells / 3) * padding) + 2)
    return np.arange(len(power))[wanted] / padding, power[wanted]
