"""Generalised least squares for the weights of some features, once a base solver has whitened them.

The first `proper` weights have a standard normal prior, and a trend's have a flat one.
"""

import math

import numpy as np
lazy from scipy.linalg import qr

from covary.compiled.products import rowwise_product
from covary.compiled.sums import normal_equations
from covary.inputs.arrays import EPSILON, Array, Index
from covary.solvers.orthogonal import orthogonalise
from covary.solvers.protocol import NO_POINTS, Whitened, tie_breaks
from covary.structures import Basis

ROUNDING = 256 * EPSILON  # a feature vector this close to the others' span lies in it
_MARGIN = 30  # a constraint counts as exact only if it stands this far above the base's slack
_LOG_TAU = math.log(math.tau)


def _flat_volume(trend: Basis | None) -> float:
    """What the integral over flat weights adds to the log determinant, in the trend's own units."""
    return 2 * trend.log_scale - len(trend.values) * _LOG_TAU if trend else 0.0


class NormalEquations:
    """For a few features that are far from collinear, where no point is determined.

    Attributes
    ----------
    spread, free_spread
        The weights are their mean plus u @ spread, for a standard normal u.
    """

    MOST_FEATURES = 8
    kept = NO_POINTS

    def __init__(self, features: Whitened, proper: int, trend: Basis | None) -> None:
        self._features = np.ascontiguousarray(features.residuals)
        self._proper = proper
        self._log_det = features.log_det + _flat_volume(trend)

    def fit(self, paths: Whitened) -> tuple[Array, Whitened] | None:
        """Each path's weights, and what they leave. None if the features are too nearly alike."""
        residuals = np.ascontiguousarray(paths.residuals)
        count, rank = len(residuals), len(self._features)
        table, squares = np.empty((count + rank, rank)), np.empty(count)
        log_det = normal_equations(self._features, residuals, self._proper, table, squares)
        if log_det != log_det:
            return None
        self.spread = self.free_spread = table[count:]
        return table[:count], Whitened(residuals, self._log_det + log_det, squares=squares)


class ConstrainedLeastSquares:
    """For any features, by orthogonalisation. Points that the base determines are constraints.

    Attributes
    ----------
    spread
        Given the other points, the weights are their mean plus u @ spread, for a standard normal u.
    free_spread
        The same given all the points, as the constraints fix a part of u.
    kept
        The points that the base determines, but whose values are free, as they fix some weights.
    """

    def __init__(self, features: Whitened, proper: int, trend: Basis | None, values: Array) -> None:
        """`values` are the features, as they were, at the determined points."""
        self._features, self._proper, self._emphasis = features, proper, 0.0
        if trend and len(features.determined):
            # Flat weights may be known from the determined points alone. Their misfits end up 0,
            # so a penalty on them changes nothing, and gives the problem its full rank.
            level = np.linalg.norm(features.residuals[proper])
            reach = 1 / level if level else abs(features.misfit[:proper]).max(initial=0) or 1.0
            self._emphasis = 1 / max(reach, features.slack.max() / math.sqrt(EPSILON))
        design = self._rows(features, np.eye(len(features.residuals), proper))
        self._span, self.spread, log_det = orthogonalise(design)
        self._log_det = features.log_det + log_det + _flat_volume(trend)
        self.free_spread, self.kept = self.spread, NO_POINTS
        if len(features.determined):
            self._constrain(abs(values))

    def fit(self, paths: Whitened) -> tuple[Array, Whitened]:
        """Each path's weights, and what they leave."""
        blocks = self._rows(paths, np.zeros((len(paths.residuals), self._proper)))
        residuals = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
        weights = rowwise_product(self._span.remove_from(residuals), self.spread)
        if not len(paths.determined):
            return weights, Whitened(residuals, self._log_det)
        kept, dropped, effects = self._kept, self._dropped, self._features.misfit
        inverse, fixed = np.linalg.inv(self._triangle), np.zeros((len(weights), len(kept)))
        for _ in range(3):  # refining wins back the digits that collinear features lose
            left = paths.misfit[:, kept] - rowwise_product(weights, effects[:, kept])
            step = rowwise_product(left, inverse)
            fixed += step
            weights += rowwise_product(step, self._fixed_spread)
        effects = effects[:, dropped]
        misfit = paths.misfit[:, dropped] - rowwise_product(weights, effects)
        misfit[abs(misfit) < ROUNDING * rowwise_product(abs(weights), abs(effects))] = 0
        return weights, Whitened(
            np.hstack([residuals, fixed]),
            self._log_det + 2 * float(np.log(abs(self._triangle.diagonal())).sum()),
            paths.determined[dropped],
            misfit,
            self._slack[dropped],
        )

    def _rows(self, whitened: Whitened, prior: Array) -> list[Array]:
        """The rows of the least-squares problem, in blocks along the last axis."""
        others = [self._emphasis * whitened.misfit[:, : None if self._emphasis else 0], prior]
        blocks = [whitened.residuals, *(block for block in others if block.shape[1])]
        return list(map(np.ascontiguousarray, blocks))

    def _constrain(self, values: Array) -> None:
        """By a pivoted QR factorisation, choose the determined points that fix some weights."""
        spread, features = self.spread, self._features
        # A feature near zero, such as the sine of pi, is as uncertain as its larger neighbours.
        sizes = np.linalg.norm(abs(spread) @ (values + values.max(axis=0) / 64), axis=0)
        self._slack = slack = _MARGIN * features.slack + ROUNDING * sizes
        units = np.where(slack > 0, slack, 1.0) * tie_breaks(len(slack))
        effects = spread @ features.misfit / units
        rows = np.argsort(-np.linalg.norm(effects, axis=1))  # as in `orthogonalise`
        basis, triangle, order = qr(effects[rows], pivoting=True, check_finite=False)
        count, spread = int((abs(triangle.diagonal()) > 1).sum()), basis.T @ spread[rows]
        self._kept: Index = order[:count]
        self._dropped: Index = order[count:]
        self._triangle = triangle[:count, :count] * units[self._kept]  # from u to those misfits
        self._fixed_spread, self.free_spread = spread[:count], spread[count:]
        self.kept = features.determined[self._kept]
