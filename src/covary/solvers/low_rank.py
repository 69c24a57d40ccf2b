"""r features with standard normal weights, on top of another solver: O(n r²) more.

The weights are found by QR least squares. Nothing is added to a large prior variance and then
taken away again, so a vague offset or a slope on calendar years costs no digits.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from covary.compiled.normals import Stream, normal_rows
from covary.compiled.products import add_product, rowwise_product
from covary.compiled.threads import TILE, for_each, slices
from covary.inputs import EPSILON, Array, Index
from covary.solvers.protocol import Predictor, Solver, Whitened, tie_breaks
from covary.structures import Features

_ROUNDING = 256 * EPSILON  # a feature vector this close to the others' span lies in it
_MARGIN = 30  # a constraint counts as exact only if it stands this far above the base's slack


class _Regression(NamedTuple):
    """The weights, given the points that the base leaves free."""

    orthogonal: Array
    """Q' of the whitened features, with the prior's rows beneath."""
    spread: Array
    """The weights are their mean plus u @ spread, for a standard normal u."""
    log_det: float


class _Constraints(NamedTuple):
    """The weights, given also the points that the base determines, which fix a part of u."""

    kept: Index
    dropped: Index
    slack: Array
    triangle: Array
    """Takes the fixed part of u to its misfit at the kept points."""
    fixed_spread: Array
    free_spread: Array


@dataclass(frozen=True)
class LowRank:
    base: Solver
    features: Features
    points: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        self.base.draw(out, key, first)
        (paths, count), rank = out.shape, self.features.rank
        width = min(count, max(256, TILE // 8 // rank))

        def work(tile: tuple[slice, slice]) -> None:
            rows, span = tile
            target = out[rows]
            weights = normal_rows(key, Stream.WEIGHTS, first + rows.start, len(target), rank)
            add_product(target, span.start, weights, self.features.at(self.points[span]))

        for_each(work, list(product(slices(paths, 8 * TILE // width), slices(count, width))))

    def whiten(self, paths: Array) -> Whitened:
        return self.regress(paths)[1]

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, self.base.predictor(points), self.features.at(points))

    def regress(self, paths: Array) -> tuple[Array, Whitened]:
        """Each path's posterior mean weights, and what is left of it. May overwrite `paths`."""
        base, fit, exact = self.base.whiten(paths), self._regression, self.constraints
        residuals = np.hstack([base.residuals, np.zeros((len(paths), self.features.rank))])
        projection = rowwise_product(residuals, fit.orthogonal.T)
        add_product(residuals, 0, -projection, fit.orthogonal)
        weights = rowwise_product(projection, fit.spread)
        if not len(base.determined):
            return weights, base._replace(residuals=residuals, log_det=fit.log_det)

        effects, inverse = self._whitened.misfit, np.linalg.inv(exact.triangle)
        fixed = np.zeros((len(paths), len(exact.kept)))
        for _ in range(3):  # refining wins back the digits that collinear features lose
            left = base.misfit[:, exact.kept] - rowwise_product(weights, effects[:, exact.kept])
            step = rowwise_product(left, inverse)
            fixed += step
            weights += rowwise_product(step, exact.fixed_spread)
        effects = effects[:, exact.dropped]
        misfit = base.misfit[:, exact.dropped] - rowwise_product(weights, effects)
        misfit[abs(misfit) < _ROUNDING * rowwise_product(abs(weights), abs(effects))] = 0
        return weights, Whitened(
            np.hstack([residuals, fixed]),
            fit.log_det + 2 * float(np.log(abs(exact.triangle.diagonal())).sum()),
            base.determined[exact.dropped],
            misfit,
            exact.slack[exact.dropped],
        )

    @cached_property
    def values(self) -> Array:
        return self.features.at(self.points)

    @cached_property
    def _whitened(self) -> Whitened:
        return self.base.whiten(self.values.copy())

    @cached_property
    def _regression(self) -> _Regression:
        from scipy.linalg import solve_triangular

        prior = np.eye(self.features.rank)
        orthogonal, root, order = _stiff_qr(np.hstack([self._whitened.residuals, prior]))
        log_det = self._whitened.log_det + 2 * float(np.log(abs(root.diagonal())).sum())
        return _Regression(orthogonal, solve_triangular(root, prior[order], trans="T"), log_det)

    @cached_property
    def constraints(self) -> _Constraints:
        from scipy.linalg import qr

        base, spread = self._whitened, self._regression.spread
        if not len(base.determined):
            none = base.determined
            return _Constraints(none, none, base.slack, np.eye(0), spread[:0], spread)
        # A feature near zero, such as the sine of pi, is as uncertain as its larger neighbours.
        values = abs(self.values[:, base.determined])
        sizes = np.linalg.norm(abs(spread) @ (values + values.max(axis=0) / 64), axis=0)
        slack = _MARGIN * base.slack + _ROUNDING * sizes
        units = np.where(slack > 0, slack, 1.0) * tie_breaks(len(slack))
        effects = spread @ base.misfit / units
        rows = np.argsort(-np.linalg.norm(effects, axis=1))  # as in _stiff_qr
        basis, triangle, order = qr(effects[rows], pivoting=True, check_finite=False)
        count, spread = int((abs(triangle.diagonal()) > 1).sum()), basis.T @ spread[rows]
        kept, dropped = order[:count], order[count:]
        triangle = triangle[:count, :count] * units[kept]
        return _Constraints(kept, dropped, slack, triangle, spread[:count], spread[count:])


def _stiff_qr(design: Array) -> tuple[Array, Array, Index]:
    """Q', R and the column order of design' = Q R, accurate even if its rows differ hugely in size.

    Householder QR has that accuracy when it pivots columns and meets the heaviest rows first.
    """
    from scipy.linalg import qr

    sizes = np.einsum("ij,ij->j", design, design)
    heaviest = np.argpartition(-sizes, len(design) - 1)[: len(design)]
    heaviest = heaviest[np.argsort(-sizes[heaviest])]
    front = np.arange(len(design))
    sources = np.concatenate([heaviest, np.setdiff1d(front, heaviest)])
    places = np.concatenate([front, np.setdiff1d(heaviest, front)])
    design[:, places] = design[:, sources]
    q, r, columns = qr(design.T, True, mode="economic", pivoting=True, check_finite=False)
    q[sources] = q[places]
    return np.ascontiguousarray(q.T), r, columns


@dataclass(frozen=True)
class _Kriging:
    """Universal kriging: the features' fit, plus the base's prediction of what that leaves."""

    solver: LowRank
    base: Predictor
    features: Array

    def mean(self, paths: Array) -> Array:
        weights, _ = self.solver.regress(paths.copy())
        residuals = paths.copy()
        add_product(residuals, 0, -weights, self.solver.values)
        mean = np.ascontiguousarray(self.base.mean(residuals))
        add_product(mean, 0, weights, self.features)
        return mean

    def variance(self) -> Array:
        return self.base.variance() + np.einsum("ij,ij->j", self._root, self._root)

    def covariance(self) -> Array:
        covariance = self.base.covariance()
        add_product(covariance, 0, np.ascontiguousarray(self._root.T), self._root)
        return covariance

    def rounding(self) -> Array:
        return self.base.rounding()

    def magnitude(self) -> Array:
        # Features are subtracted before they are squared, so they leave far less behind.
        return self.base.magnitude() + _ROUNDING**2 / EPSILON * (self.features**2).sum(axis=0)

    @cached_property
    def _root(self) -> Array:
        unexplained = self.features - self.base.mean(self.solver.values)
        return self.solver.constraints.free_spread @ unexplained
