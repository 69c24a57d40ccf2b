"""Likely periods in a series, at regular or irregular times: O(n log n)."""

import math

import numpy as np

from covary.fitting.terms import detrended
from covary.inputs import Array

_CELLS_A_CYCLE = 8  # at the highest frequency
_OVERSAMPLING = 8
_MOST_CELLS = 2**20


def likely_periods(t: Array, y: Array, closest: float, count: int) -> Array:
    """Up to `count`, the best first, from twice the `closest` spacing up to the whole span.

    The tallest peaks take turns with those that stand highest above their surroundings, as slow
    drifts make the tallest all lie at long periods.
    """
    span = float(np.ptp(t))
    times = (t - t.min()) / span
    cubic = np.vander(2 * times - 1, min(4, len(y) // 4 + 1))
    frequencies, power = _periodogram(times, detrended(y, cubic.T), span / closest / 2)
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    if not len(peaks):
        return np.empty(0)
    octaves = np.log2(frequencies)
    bands = np.array_split(np.arange(len(power)), _band_edges(len(power)))
    background = np.interp(
        octaves[peaks],
        [octaves[band].mean() for band in bands],
        [np.log(np.median(power[band]) + 1e-30 * power.max()) for band in bands],
    )
    height = np.log(power[peaks])
    rankings = [peaks[np.argsort(-key)[: 50 * count]] for key in (height - background, height)]
    chosen: list[int] = []
    for peak in np.column_stack(rankings).ravel().tolist():
        if all(abs(octaves[peak] - octaves[other]) > 0.03 for other in chosen):
            chosen.append(peak)
        if len(chosen) == count:
            break
    before, top, after = (power[np.array(chosen) + shift] for shift in (-1, 0, 1))
    vertex = 0.5 * (before - after) / (before - 2 * top + after)
    return span / (frequencies[chosen] + vertex * (frequencies[1] - frequencies[0]))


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


def _band_edges(size: int) -> list[int]:
    """Octaves, but none so narrow that one peak would fill it."""
    return [edge for k in range(30) if (edge := 8 * _OVERSAMPLING * 2**k) < 0.75 * size]
