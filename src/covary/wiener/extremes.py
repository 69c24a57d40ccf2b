"""What a Wiener path does between the times at which it is known.

There it is a Brownian bridge, whatever its drift. Each function takes `heights`, with one path a
row, and the `variances` of its steps.
"""

import numpy as np

from covary.compiled.normals import Stream, normal_rows
from covary.inputs.arrays import Array


def step_maxima(heights: Array, variances: Array, key: int, first: int) -> Array:
    normals = normal_rows(key, Stream.EXTREMES, first, len(heights), 2 * len(variances))
    minus_two_log_uniform = normals[:, ::2] ** 2 + normals[:, 1::2] ** 2
    rise = np.diff(heights)
    above = np.sqrt(rise * rise + variances * minus_two_log_uniform) - abs(rise)
    return np.maximum(heights[:, :-1], heights[:, 1:]) + 0.5 * above


def crossing_probability(heights: Array, variances: Array) -> Array:
    """That the path ever reaches 0, from below."""
    gaps = np.maximum(-heights, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log1p(-np.exp(-2 * gaps[:, :-1] * gaps[:, 1:] / variances))
    return np.where(gaps.all(axis=1), -np.expm1(logs.sum(axis=1)), 1.0)


def first_passage(heights: Array, variances: Array, times: Array, key: int, first: int) -> Array:
    """When the path first reaches 0, from below. Infinite if it never does."""
    crossed = step_maxima(heights, variances, key, first) >= 0
    rows, step = np.arange(len(heights)), crossed.argmax(axis=1)
    before = np.maximum(-heights[rows, step], 0)
    after = abs(heights[rows, step + 1])
    variance = variances[step]
    # The time before the passage, over the time after it, is inverse Gaussian with the mean
    # before / after. It is drawn as by Michael, Schucany and Haas, in a form for any mean.
    z, *others = normal_rows(key, Stream.PASSAGES, first, len(heights), 3).T
    uniform, spread = np.exp(-0.5 * (others[0] ** 2 + others[1] ** 2)), variance * z * z
    product = before * after
    root = 0.5 * (spread + 2 * product + np.sqrt(spread * (spread + 4 * product)))
    with np.errstate(invalid="ignore"):
        early, late = before**2 / (before**2 + root), root / (root + after**2)
        fraction = np.nan_to_num(np.where(uniform * (root + product) <= root, early, late))
    when = times[step] + fraction * (times[step + 1] - times[step])
    return np.where(crossed.any(axis=1), when, np.inf)
