"""Examining one set of points, and cutting a violation down to a few of them."""

import numpy as np
lazy from scipy.linalg import eigh

from covary.checking.report import Report
from covary.inputs.arrays import EPSILON, Array, Index
from covary.structures import Formula
from covary.structures.matrices import as_correlations, asymmetric_pair, covariance_matrix

_LARGEST_TO_SHRINK = 1000


def examine(formula: Formula, points: Array, allowance: float) -> Report:
    """Is the matrix at these points symmetric, with no eigenvalue below minus `allowance`?"""
    matrix = covariance_matrix(formula, points, points)
    correlations, scale = as_correlations(matrix)
    if pair := asymmetric_pair(correlations, allowance):
        there, back = matrix[pair[0], pair[1]], matrix[pair[1], pair[0]]
        reason = f"it is not symmetric: c(s, t) = {there:.9g} but c(t, s) = {back:.9g}."
        return Report("invalid", reason, _as_given(points[pair]))
    eigenvalues = np.linalg.eigvalsh(correlations)
    if eigenvalues[0] >= -allowance:
        rank = int((eigenvalues > len(points) * EPSILON * eigenvalues[-1]).sum())
        return Report("no violation found", "", rank=rank, singular=rank < len(points))
    keep, direction = _shrink(correlations, min(-allowance, 0.1 * eigenvalues[0]))
    vector = direction / scale[keep]
    vector /= vector[abs(vector).argmax()]
    return refutation(points[keep], vector, float(vector @ matrix[np.ix_(keep, keep)] @ vector))


def is_rounding(report: Report, formula: Formula, low: float, high: float) -> bool:
    """Whether a witness may be only the error of a formula such as exp(s t) - 1, near its zero.

    On the way there, such a formula's values fall in steps, and the last step is to 0. The
    violation is then about that size, and changes when the points move apart.
    """
    vector, variance = report.vector, report.variance
    if report.points is None or vector is None or variance is None:
        return False
    anchor = np.clip(0, low, high)
    offsets = report.points.reshape(len(vector), -1) - anchor
    ray = anchor + np.geomspace(1, 1e-20, 400)[:, None] * offsets[abs(offsets).max(axis=1).argmax()]
    along = formula(ray, ray)
    if along.all():
        return False

    def matrix(factor: float) -> Array:
        points = np.clip(anchor + factor * offsets, low, high)
        return covariance_matrix(formula, points, points)

    sizes = abs(np.append(along, matrix(1)))
    if -variance > 16 * sizes[sizes > 0].min() * abs(vector).sum() ** 2:
        return False
    return any(vector @ matrix(k) @ vector > variance / 2 for k in (1.1, 1.2, 1.3, 1.5, 1.7))


def refutation(points: Array, vector: Array, variance: float) -> Report:
    count, columns = points.shape
    subject = "the value at this point" if count == 1 else f"a weighted sum of {count:,} values"
    where = f"in {columns} dimensions, " if columns > 1 else ""
    reason = f"{where}{subject} would have the negative variance {variance:.4g}."
    return Report("invalid", reason, _as_given(points), vector, variance)


def _shrink(correlations: Array, bound: float) -> tuple[Index, Array]:
    """Drop the points that matter least, for as long as an eigenvalue stays below `bound`."""
    keep, step = np.arange(len(correlations)), len(correlations) // 2
    _, direction = _lowest(correlations)
    while step and len(keep) <= _LARGEST_TO_SHRINK:
        fewer = np.sort(keep[np.argsort(abs(direction))[step:]])
        value, vector = _lowest(correlations[np.ix_(fewer, fewer)])
        if value < bound:
            keep, direction, step = fewer, vector, min(step, len(fewer) // 2)
        else:
            step //= 2
    return keep, direction


def _lowest(matrix: Array) -> tuple[float, Array]:
    values, vectors = eigh(matrix, subset_by_index=(0, 0))
    return values[0], vectors[:, 0]


def _as_given(points: Array) -> Array:
    return points[:, 0] if points.shape[1] == 1 else points
