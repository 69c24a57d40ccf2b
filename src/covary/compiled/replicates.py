"""Observations at one input, merged one at a time into their precision-weighted mean.

`firsts[0]` is the least noisy row of each input. Each column of `later` is another row, and the
number of its input. `noise` is a variance for each row, or one for all.
"""

import math

from covary.compiled.jit import In1, In2, Out1, Out2, Table, compiled


@compiled
def merge_noise(firsts: Table, later: Table, noise: In1, merged: Out1, gains: Out2) -> float:
    """Fill in the variance of each mean, and give the log determinant of the scatter around them.

    `gains` gets the share of each later row's surprise that moves the mean, and its precision.
    """
    stride, log_det = len(noise) > 1, 0.0
    for j in range(len(merged)):
        merged[j] = noise[firsts[0, j] * stride]
    for k in range(later.shape[1]):
        variance, j = noise[later[0, k] * stride], later[1, k]
        total = merged[j] + variance
        gains[0, k] = gains[1, k] = 0.0
        if total:
            gains[0, k], gains[1, k] = merged[j] / total, 1 / total
            merged[j] *= variance / total
            log_det += math.log(math.tau * total)
    return log_det


@compiled
def merge_values(
    firsts: Table, later: Table, gains: In2, paths: In2, merged: Out2, squares: Out1
) -> None:
    """Fill in each path's means, and the Mahalanobis distance of its scatter around them."""
    for path in range(len(paths)):
        values, means, total = paths[path], merged[path], 0.0
        for j in range(len(means)):
            means[j] = values[firsts[0, j]]
        for k in range(later.shape[1]):
            surprise = values[later[0, k]] - means[later[1, k]]
            means[later[1, k]] += gains[0, k] * surprise
            total += gains[1, k] * surprise * surprise
        squares[path] = total


@compiled
def unmerge(
    firsts: Table,
    later: Table,
    noise: In1,
    merged_noise: In1,
    values: In1,
    means: In1,
    solved: In1,
    precision: In1,
    out: Out2,
) -> None:
    """From K⁻¹y and the diagonal of K⁻¹ for the means, to the same two for the rows."""
    stride = len(noise) > 1
    for j in range(len(means)):
        variance = noise[firsts[0, j] * stride]
        share = merged_noise[j] / variance if variance else 1.0
        out[0, firsts[0, j]], out[1, firsts[0, j]] = solved[j], share * share * precision[j]
    for k in range(later.shape[1]):
        row, j = later[0, k], later[1, k]
        first, variance = firsts[0, j], noise[row * stride]
        share = merged_noise[j] / variance if variance else 0.0
        out[0, row] = share * solved[j] + ((values[row] - means[j]) / variance if variance else 0.0)
        out[1, row] = (1 - share) / variance + share * share * precision[j]
        # The first row may have no noise, so its part is found from the others'.
        least = noise[first * stride]
        out[0, first] -= out[0, row]
        out[1, first] += (merged_noise[j] / least if least else 1.0) / variance
