"""Dense algebra for derivatives, averages, components and outputs. It shares no code with covary.

A row is a list of (weight, point) in each of its cells, so every covariance is a double sum of the
oracle's textbook formula: differences of 1e-20 for a derivative, and Gauss nodes for an average.
"""

from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import mpmath as mp
import numpy as np
import oracle

import covary as cv

CELL = 0.25  # points and ends of intervals lie on its multiples, so no cusp is inside a cell
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
GAUSS = list(zip((_WEIGHTS / 2).tolist(), ((_NODES + 1) / 2).tolist(), strict=True))


class Row(NamedTuple):
    """At a point, or averaged along its first column as far as `end`."""

    point: tuple
    axes: tuple = ()
    end: float | None = None
    integral: bool = False

    def as_input(self):
        """The same for covary. It has at most one derivative."""
        x = [self.point]
        if self.end is not None:
            x = (cv.Integrals if self.integral else cv.Averages)(x, [(self.end, *self.point[1:])])
        for axis in self.axes:
            x = cv.Slopes(x, axis)
        return x

    def cells(self):
        """Each one's weight, first point and width."""
        if self.end is None:
            return [(1.0, self.point, 0.0)]
        edges = np.arange(self.point[0], self.end + CELL / 2, CELL).tolist()
        weight = CELL if self.integral else 1 / (len(edges) - 1)
        return [(weight, (low, *self.point[1:]), CELL) for low, _ in pairwise(edges)]


def inputs(rows):
    return cv.Together(*(row.as_input() for row in rows))


def _differenced(point, axes):
    step = mp.mpf(10) ** -20
    for signs in product((1, -1), repeat=len(axes)):
        moved = list(map(mp.mpf, point))
        for sign, axis in zip(signs, axes, strict=True):
            moved[axis] += sign * step
        yield int(np.prod(signs)) / (2 * step) ** len(axes), tuple(moved)


def _along(point, distance):
    return (point[0] + distance, *point[1:])


@cache
def _between_cells(kernel, s, s_width, a, t, t_width, b):
    if s_width and t_width:  # two triangles, with any cusp on their common edge
        half = [(w * v * x, x, x * y) for w, x in GAUSS for v, y in GAUSS]
        nodes = half + [(w, y, x) for w, x, y in half]
    else:
        left, right = (GAUSS if width else [(1, 0)] for width in (s_width, t_width))
        nodes = [(w * v, x, y) for w, x in left for v, y in right]
    with mp.workdps(30 + 25 * len(a + b)):
        return float(
            sum(
                weight * p * q * oracle.covariance(kernel, u, v)
                for weight, x, y in nodes
                for p, u in _differenced(_along(s, x * s_width), a)
                for q, v in _differenced(_along(t, y * t_width), b)
            )
        )


def matrix(kernel, rows, others=None):
    def entry(a, b):
        return sum(
            p * q * _between_cells(kernel, s, s_width, a.axes, t, t_width, b.axes)
            for p, s, s_width in a.cells()
            for q, t, t_width in b.cells()
        )

    return np.array([[entry(a, b) for b in others or rows] for a in rows])


def means(function, rows):
    """`function` takes the columns as mpmath numbers."""
    return np.array(
        [
            float(
                sum(
                    p * weight * q * function(*u)
                    for p, s, width in row.cells()
                    for weight, x in (GAUSS if width else [(1, 0)])
                    for q, u in _differenced(_along(s, x * width), row.axes)
                )
            )
            for row in rows
        ]
    )


def conditioned(data, cross, new, residuals, terms=None, new_terms=None):
    """The log density, and the mean and covariance of the new rows. `terms` have a flat prior."""
    inverse = np.linalg.inv(data)
    gain, log_det = cross.T @ inverse, np.linalg.slogdet(2 * np.pi * data)[1]
    mean, cov = gain @ residuals, new - gain @ cross
    if terms is not None:
        information = terms @ inverse @ terms.T
        weights = np.linalg.solve(information, terms @ inverse @ residuals)
        left = new_terms.T - gain @ terms.T
        mean, cov = mean + left @ weights, cov + left @ np.linalg.solve(information, left.T)
        residuals = residuals - weights @ terms
        log_det += np.linalg.slogdet(information / (2 * np.pi))[1]
    return -0.5 * (residuals @ inverse @ residuals + log_det), mean, cov
