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
_MARGIN = 1e3  # a constraint counts as exact only if it stands this far above the base's slack


class _Weights(NamedTuple):
    """The factorisation. Points that the base determines are exact constraints on the weights.

    weights = pinned @ `pinned_basis` + free @ `free_basis`, where the `kept` constraints fix
    `pinned`, and least squares finds `free`.
    """

    features: Array
    base: Whitened
    kept: Index
    dropped: Index
    slack: Array
    to_pinned: Array
    pinned_basis: Array
    orthogonal: Array
    spread: Array
    """spread' spread is the posterior covariance of the weights."""
    log_det: float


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
        return _Regression(self, self.base.predictor(points), self.features.at(points))

    def regress(self, paths: Array) -> tuple[Array, Whitened]:
        """Each path's posterior mean weights, and what is left of it. May overwrite `paths`."""
        w, base = self.weights, self.base.whiten(paths)
        pinned = rowwise_product(base.misfit[:, w.kept], w.to_pinned)
        weights = rowwise_product(pinned, w.pinned_basis)
        residuals = np.hstack([base.residuals, np.zeros((len(paths), len(w.spread))), pinned])
        if len(w.kept):
            add_product(residuals, 0, -weights, np.ascontiguousarray(w.base.residuals))
        misfit = base.misfit[:, w.dropped] - rowwise_product(weights, w.base.misfit[:, w.dropped])
        projection = rowwise_product(residuals[:, : w.orthogonal.shape[1]], w.orthogonal.T)
        add_product(residuals, 0, -projection, w.orthogonal)
        weights += rowwise_product(projection, w.spread)
        pivoted = base.pivoted or (len(w.kept) > 0 and len(w.dropped) > 0)
        determined, slack = base.determined[w.dropped], w.slack[w.dropped]
        return weights, Whitened(residuals, w.log_det, determined, misfit, slack, pivoted)

    @cached_property
    def weights(self) -> _Weights:
        from scipy.linalg import qr, solve_triangular

        features = self.features.at(self.points)
        base = self.base.whiten(features.copy())
        lengths = np.linalg.norm(features[:, base.determined], axis=0)
        slack = _MARGIN * base.slack + _ROUNDING * lengths
        units = np.where(slack > 0, slack, 1.0) * tie_breaks(len(slack))
        basis, triangle, order = qr(base.misfit / units, pivoting=True, check_finite=False)
        count = int((abs(triangle.diagonal()) > 1).sum())
        kept, dropped = order[:count], order[count:]
        constraints = triangle[:count, :count] * units[kept]
        pinned_basis, free_basis = basis.T[:count], basis.T[count:]

        whitened = free_basis @ base.residuals if count else base.residuals
        orthogonal, precision_root, columns = _stiff_qr(
            np.hstack([whitened, np.eye(len(whitened))])
        )
        spread = solve_triangular(precision_root, free_basis[columns], trans="T")
        pivots = np.concatenate([constraints.diagonal(), precision_root.diagonal()])
        log_det = base.log_det + 2 * float(np.log(abs(pivots)).sum())
        to_pinned = solve_triangular(constraints, np.eye(count))
        return _Weights(
            features,
            base,
            kept,
            dropped,
            slack,
            to_pinned,
            pinned_basis,
            orthogonal,
            spread,
            log_det,
        )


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
class _Regression:
    """Universal kriging: the features' fit, plus the base's prediction of what that leaves."""

    solver: LowRank
    base: Predictor
    features: Array

    def mean(self, paths: Array) -> Array:
        weights, _ = self.solver.regress(paths.copy())
        residuals = paths.copy()
        add_product(residuals, 0, -weights, self.solver.weights.features)
        mean = np.ascontiguousarray(self.base.mean(residuals))
        add_product(mean, 0, weights, self.features)
        return mean

    def variance(self) -> Array:
        return self.base.variance() + np.einsum("ij,ij->j", self._root, self._root)

    def covariance(self) -> Array:
        covariance = self.base.covariance()
        add_product(covariance, 0, np.ascontiguousarray(self._root.T), self._root)
        return covariance

    def magnitude(self) -> Array:
        # Features are subtracted before they are squared, so they leave far less behind.
        return self.base.magnitude() + _ROUNDING**2 / EPSILON * (self.features**2).sum(axis=0)

    @cached_property
    def _root(self) -> Array:
        weights = self.solver.weights
        return weights.spread @ (self.features - self.base.mean(weights.features))
