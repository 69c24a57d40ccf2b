"""r features on top of another solver: O(n r²) more. Their weights are standard normal, or flat.

The weights are found by least squares. Nothing is added to a large prior variance and then
taken away again, so a vague offset or a slope on calendar years costs no digits.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from covary.compiled.normals import Stream, normal_rows
from covary.compiled.products import add_product, rowwise_product
from covary.inputs.arrays import EPSILON, Array, Index
from covary.parameters import Gradient
from covary.runtime.caching import cached_property
from covary.runtime.devices import device_of
from covary.runtime.threads import for_each, slices
from covary.solvers.dense import Dense
from covary.solvers.least_squares import Span, orthogonalise
from covary.solvers.protocol import (
    Backward,
    Predictor,
    Sampler,
    Sensitivity,
    Solver,
    Whitened,
    tie_breaks,
)
from covary.structures import Basis, Features

_ROUNDING = 256 * EPSILON  # a feature vector this close to the others' span lies in it
_TAKEN_ALONG = 3  # features that are predicted with a mean, to spare its variance a pass
_MARGIN = 30  # a constraint counts as exact only if it stands this far above the base's slack


class _Regression(NamedTuple):
    """The weights, given the points that the base leaves free."""

    span: Span
    """Of the whitened features, with the prior's rows beneath."""
    spread: Array
    """The weights are their mean plus u @ spread, for a standard normal u."""
    log_det: float
    emphasis: float
    """The weight of each determined point's misfit, if those are among the rows."""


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
class WithFeatures:
    base: Sampler
    features: Features
    points: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        self.base.draw(out, key, first)
        (paths, count), rank, device = out.shape, self.features.rank, device_of(out)
        width = min(count, max(256, device.tile // 8 // rank))

        def work(tile: tuple[slice, slice]) -> None:
            rows, span = tile
            target = out[rows]
            weights = normal_rows(
                key, Stream.WEIGHTS, first + rows.start, len(target), rank, device
            )
            add_product(target, span.start, weights, self.features.at(self.points[span]))

        height = min(8 * device.tile, device.batch) // width
        for_each(work, list(product(slices(paths, height), slices(count, width))), device)


class LowRank:
    """The features come first among the weights, and then the trend's terms."""

    def __init__(
        self, base: Solver, features: Features | None, trend: Basis | None, points: Array
    ) -> None:
        self.base, self.features, self.trend, self.points = base, features, trend, points
        self.proper = features.rank if features else 0
        self.rank = self.proper + (len(trend.values) if trend else 0)
        self._whitened: Whitened

    def whiten(self, paths: Array) -> Whitened:
        return self.regress(paths)[1]

    def linearise(self, paths: Array) -> tuple[Whitened, Backward]:
        """For one path. The precision is NaN at the kept points."""
        together, backward_pass = self.base.linearise(self._over_features(paths))
        weights, whitened = self._regress(self._split(together, len(paths)))

        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            # The inverse covariance is the base's, less the squares of what the base makes of
            # the features' spread. So those go back as further paths, beside the residual.
            assert mix is None
            spread = np.vstack([weights, self.constraints.free_spread])
            mix = np.hstack([np.eye(len(spread), 1), -spread])
            solved, precision, excess = backward_pass(mix, gradient)
            precision -= np.einsum("in,in->n", solved[1:], solved[1:])
            prior, kept = np.arange(self.rank) < self.proper, self.kept_points
            # At a point that fixes weights, the value is what makes those weights the best.
            self._balance(solved[:1], weights * prior)
            if self.features:
                effects = np.einsum("ij,in->jn", spread[:, : self.proper], solved)
                if len(kept):
                    moments = (spread.T @ spread * prior - np.eye(len(prior)))[: self.proper]
                    self._balance(effects, moments)
                self.features.vjp(self.points, effects, gradient)
            precision[kept] = np.nan
            return Sensitivity(solved[:1], precision, excess)

        return whitened, backward

    def _balance(self, rows: Array, products: Array) -> None:
        """Set `rows` at the kept points, so that their products with the features are as given."""
        if len(kept := self.kept_points):
            rows[:, kept] = 0
            left = products - rows @ self.values.T
            rows[:, kept] = np.linalg.lstsq(self.values[:, kept], left.T)[0].T

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, self.base.predictor(points), self.at(points))

    def regress(self, paths: Array) -> tuple[Array, Whitened]:
        """Each path's posterior mean weights, and what is left of it. May overwrite `paths`."""
        if hasattr(self, "_whitened"):
            return self._regress(self.base.whiten(paths))
        together = self.base.whiten(self._over_features(paths))
        return self._regress(self._split(together, len(paths)))

    def _over_features(self, paths: Array) -> Array:
        """A new array of the paths, and then the features, which are not kept for its sake."""
        if "values" in vars(self):
            return np.concatenate([paths, self.values])
        count, trend = len(paths), self.trend.values if self.trend else paths[:0]
        rows = np.empty((count + self.rank, len(self.points)))
        rows[:count], rows[count + self.proper :] = paths, trend
        if self.features:
            self.features.fill(rows[count : count + self.proper], self.points)
        return rows

    def _split(self, together: Whitened, paths: int) -> Whitened:
        """Keep the whitened features, and give the whitened paths, which came before them."""
        residuals, misfit = together.residuals, together.misfit
        features = residuals[paths:].copy() if paths > 1 else residuals[paths:]  # let many paths go
        self._whitened = together._replace(residuals=features, misfit=misfit[paths:])
        return together._replace(residuals=residuals[:paths], misfit=misfit[:paths])

    def _regress(self, base: Whitened) -> tuple[Array, Whitened]:
        fit, exact = self._regression, self.constraints
        blocks = self._rows(base, fit.emphasis, np.zeros((len(base.misfit), self.proper)))
        residuals = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
        weights = rowwise_product(fit.span.remove_from(residuals), fit.spread)
        if not len(base.determined):
            return weights, base._replace(residuals=residuals, log_det=fit.log_det)

        effects, inverse = self._whitened.misfit, np.linalg.inv(exact.triangle)
        fixed = np.zeros((len(weights), len(exact.kept)))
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

    def at(self, points: Array) -> Array:
        parts = [part.at(points) for part in (self.features, self.trend) if part]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def values(self) -> Array:
        if not self.trend:
            return self.at(self.points)
        if not self.features:
            return self.trend.values
        return np.concatenate([self.features.at(self.points), self.trend.values])

    @property
    def spread(self) -> Array:
        return self._regression.spread

    @property
    def kept_points(self) -> Index:
        """Those that the base determines, but whose values are free, as they fix some weights."""
        return self._whitened.determined[self.constraints.kept]

    @staticmethod
    def _rows(whitened: Whitened, emphasis: float, prior: Array) -> list[Array]:
        """The rows of the least-squares problem, in blocks along the last axis."""
        others = [emphasis * whitened.misfit[:, : None if emphasis else 0], prior]
        blocks = [whitened.residuals, *(block for block in others if block.size)]
        return list(map(np.ascontiguousarray, blocks))

    @cached_property
    def _regression(self) -> _Regression:
        if not hasattr(self, "_whitened"):
            self._split(self.base.whiten(self.values.copy()), 0)
        base, identity, emphasis = self._whitened, np.eye(self.rank), 0.0
        if self.trend and len(base.determined):
            # Flat weights may be known from the determined points alone. Their misfits end up 0,
            # so a penalty on them changes nothing, and gives the problem its full rank.
            level = np.linalg.norm(base.residuals[self.proper])
            reach = 1 / level if level else abs(base.misfit[: self.proper]).max(initial=0) or 1.0
            emphasis = 1 / max(reach, base.slack.max() / math.sqrt(EPSILON))
        design = self._rows(base, emphasis, identity[:, : self.proper])
        span, spread, log_det = orthogonalise(design)
        if self.trend:  # an integral over flat weights, in the trend's own units
            log_det += 2 * self.trend.log_scale - len(self.trend.values) * math.log(math.tau)
        return _Regression(span, spread, base.log_det + log_det, emphasis)

    @cached_property
    def constraints(self) -> _Constraints:
        from scipy.linalg import qr

        spread, base = self._regression.spread, self._whitened
        if not len(base.determined):
            none = base.determined
            return _Constraints(none, none, base.slack, np.eye(0), spread[:0], spread)
        # A feature near zero, such as the sine of pi, is as uncertain as its larger neighbours.
        values = abs(self.values[:, base.determined])
        sizes = np.linalg.norm(abs(spread) @ (values + values.max(axis=0) / 64), axis=0)
        slack = _MARGIN * base.slack + _ROUNDING * sizes
        units = np.where(slack > 0, slack, 1.0) * tie_breaks(len(slack))
        effects = spread @ base.misfit / units
        rows = np.argsort(-np.linalg.norm(effects, axis=1))  # as in `orthogonalise`
        basis, triangle, order = qr(effects[rows], pivoting=True, check_finite=False)
        count, spread = int((abs(triangle.diagonal()) > 1).sum()), basis.T @ spread[rows]
        kept, dropped = order[:count], order[count:]
        triangle = triangle[:count, :count] * units[kept]
        return _Constraints(kept, dropped, slack, triangle, spread[:count], spread[count:])


def base_of(solver: Solver) -> Solver:
    """Without any features and trend."""
    return solver.base if isinstance(solver, LowRank) else solver


@dataclass
class _Kriging:
    """Universal kriging: the features' fit, plus the base's prediction of what that leaves."""

    solver: LowRank
    base: Predictor
    features: Array
    _explained: Array | None = None
    """The base's prediction of the features."""

    def mean(self, paths: Array) -> Array:
        self.solver.constraints  # noqa: B018 (found apart from any paths)
        groups = paths[:, None] if isinstance(self.solver.base, Dense) else [paths]  # as there
        weights = np.vstack([self.solver.regress(group.copy())[0] for group in groups])
        residuals = paths.copy()
        add_product(residuals, 0, -weights, self.solver.values)
        if self._explained is None and len(paths) == 1 and self.solver.rank <= _TAKEN_ALONG:
            both = self.base.mean(np.vstack([residuals, self.solver.values]))
            mean, self._explained = both[:1].copy(), both[1:]
        else:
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
        proper = self.solver.proper
        flat = self.solver.spread[:, proper:] @ self.features[proper:]
        squares = (self.features[:proper] ** 2).sum(axis=0) + (flat**2).sum(axis=0)
        return self.base.magnitude() + _ROUNDING**2 / EPSILON * squares

    @cached_property
    def _root(self) -> Array:
        taken_along, self._explained = self._explained, None
        unexplained = self.features - (
            self.base.mean(self.solver.values) if taken_along is None else taken_along
        )
        return self.solver.constraints.free_spread @ unexplained
