"""What counts as near, for a kernel."""

import numpy as np

from covary.inputs.arrays import Array, at_rows
from covary.solvers.vecchia.blocks import regress
from covary.solvers.vecchia.graph import search_tree
from covary.structures import Covariance
from covary.structures.formulas import combined
from covary.structures.matrices import variances

_FAR = 1e100  # whose square is still finite
_TRIED, _NEIGHBOURS, _MOST_TERMS = 128, 15, 4
_WORTH_A_TERM = 0.01  # in the mean logarithm of the variance that neighbours leave


class Metric:
    """Takes points to where Euclidean distance is the kernel's, with the data in a unit box."""

    def __init__(self, covariance: Covariance, points: Array) -> None:
        self._covariance, self._first = covariance, points[0]
        self._spans = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
        self._turn: Array | None = None
        placed = self._placed(points[:: 1 + len(points) // 2000])
        if placed.shape[1] > max(3, points.shape[1]):  # the terms of a sum often say the same
            _, sizes, axes = np.linalg.svd(placed - placed.mean(axis=0), full_matrices=False)
            self._turn = axes[sizes >= 1e-9 * sizes[0]].T
        placed = self._placed(points)
        self._low = placed.min(axis=0)
        self._size = float(np.ptp(placed, axis=0).max()) or 1.0

    def __call__(self, points: Array) -> Array:
        # Rounded, so that the ties of a regular grid break the same way at any length scale.
        steps = np.clip((self._placed(points) - self._low) * (2.0**36 / self._size), -_FAR, _FAR)
        return np.rint(steps, order="C") * 2.0**-36

    def _placed(self, points: Array) -> Array:
        placed = self._covariance.placed(points, self._spans)
        placed = placed if placed.shape[1] else (points - self._first) / self._spans
        return placed if self._turn is None else placed @ self._turn


def metric_for(covariance: Covariance, points: Array, noise: Array) -> Metric:
    """That of a whole sum, or of its largest terms if their neighbours predict better.

    A faint term with a very short scale would otherwise choose all the neighbours.
    """
    best = Metric(covariance, points)
    if len(covariance.terms) == 1 or len(points) <= _NEIGHBOURS:
        return best
    rows = np.arange(0, len(points), 1 + len(points) // _TRIED)
    columns = np.ascontiguousarray(points.T)
    centres = (points[rows], at_rows(noise, rows))

    def log_variance_left(metric: Metric) -> float:
        places = metric(points)
        near = search_tree(places).query(places[rows], _NEIGHBOURS + 1)[1]
        others = np.argsort(near == rows[:, None], axis=1, kind="stable")[:, :-1]
        near = np.take_along_axis(near, others, axis=1).astype(np.int32)
        left = regress(covariance, columns, noise, near, *centres).variances
        return float(np.log(np.maximum(left, 1e-300)).mean())

    terms = sorted(covariance.terms, key=lambda term: -variances(term, points[rows]).mean())
    least = log_variance_left(best)
    for count in range(min(len(terms) - 1, _MOST_TERMS), 0, -1):
        metric = Metric(combined(Covariance.__add__, terms[:count]), points)
        if (left := log_variance_left(metric)) < least - _WORTH_A_TERM:
            best, least = metric, left
    return best
