"""r features on top of another solver, by the Woodbury identity: O(n r²) more.

The weights are found by least squares. Nothing is added to a large prior variance and then
taken away again, so a vague offset or a slope on calendar years costs no digits.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from covary.compiled.normals import Stream, normal_rows
from covary.compiled.products import add_product
from covary.inputs.arrays import EPSILON, Array
from covary.parameters import Gradient
from covary.runtime.devices import device_of
from covary.runtime.threads import for_each, slices
from covary.solvers.dense import Dense
from covary.solvers.least_squares import ROUNDING, ConstrainedLeastSquares, NormalEquations
from covary.solvers.protocol import (
    Backward,
    Factor,
    FeatureWeights,
    Online,
    Predictor,
    Sampler,
    Sensitivity,
    Whitened,
)
from covary.structures import Basis, Features

_TAKEN_ALONG = 3  # features that are predicted with a mean, to spare its variance a pass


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


class LowRank(Factor):
    """The kernel's features come first among the weights, and then the trend's terms."""

    def __init__(
        self, base: Factor, features: Features | None, trend: Basis | None, points: Array
    ) -> None:
        self._base, self.features, self.trend, self.points = base, features, trend, points
        self.proper = features.rank if features else 0
        self.rank = self.proper + (len(trend.values) if trend else 0)
        self._regression: NormalEquations | ConstrainedLeastSquares | None = None

    @property
    def base(self) -> Factor:
        return self._base

    def whiten(self, paths: Array) -> Whitened:
        return self.regress(paths)[1]

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        """For one path. The precision is NaN at the points that fix weights."""
        together, base_backward = self._base.vjp(self._with_features(paths))
        weights, whitened = self._first_regression(together, 1)

        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            # By Woodbury, K⁻¹ is the base's less the outer products of a few combinations of the
            # features. So those go through the base's backward pass, beside the residual.
            assert mix is None
            regression = self.regression
            spread = np.concatenate([weights, regression.free_spread])
            mix = np.zeros((len(spread), 1 + self.rank))
            mix[0, 0], mix[:, 1:] = 1, -spread
            solved, precision, excess = base_backward(mix, gradient)
            for combination in solved[1:]:
                precision -= combination * combination
            self._balance(solved[:1], weights)
            if self.features:
                self._features_vjp(self.features, spread, solved, gradient)
            if len(regression.kept):
                precision[regression.kept] = np.nan
            return Sensitivity(solved[:1], precision, excess)

        return whitened, backward

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, self._base.predictor(points), self.at(points))

    def solve(self, paths: Array) -> Array:
        weights = self.regress(paths.copy())[0]
        solved = self._base.solve(paths - weights @ self.values)
        self._balance(solved, weights)
        return solved

    def feature_weights(self, paths: Array) -> FeatureWeights:
        mean = self.regress(paths.copy())[0]
        return FeatureWeights(mean, self.regression.free_spread, self.proper)

    def online(self, paths: Array) -> Online | None:
        if type(self._base).online is Factor.online:
            return None
        weights = self.feature_weights(paths)
        summary = self._base.online(np.vstack([paths - weights.mean @ self.values, self.values]))
        return summary and summary.with_features(self.at, weights)

    def regress(self, paths: Array) -> tuple[Array, Whitened]:
        """Each path's posterior mean weights, and what is left of it. May overwrite `paths`."""
        if self._regression and (found := self._regression.fit(self._base.whiten(paths))):
            return found
        return self._first_regression(self._base.whiten(self._with_features(paths)), len(paths))

    @property
    def regression(self) -> NormalEquations | ConstrainedLeastSquares:
        if not self._regression:
            self.regress(np.empty((0, len(self.points))))
        assert self._regression
        return self._regression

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

    def _with_features(self, paths: Array) -> Array:
        """A new array of the paths, and then the features, which are not kept for its sake."""
        count, trend = len(paths), self.trend.values if self.trend else paths[:0]
        if not self.features or "values" in vars(self):
            return np.concatenate([paths, self.values if self.features else trend])
        rows = np.empty((count + self.rank, len(self.points)))
        rows[:count], rows[count + self.proper :] = paths, trend
        self.features.fill(rows[count : count + self.proper], self.points)
        return rows

    def _first_regression(self, together: Whitened, count: int) -> tuple[Array, Whitened]:
        """Of `count` whitened paths, on the whitened features that follow them, which are kept."""
        paths, features = together.of_paths(slice(count)), together.of_paths(slice(count, None))
        if count > 1:  # so that many paths can be freed
            features.residuals = features.residuals.copy()
        determined = together.determined
        if self.rank <= NormalEquations.MOST_FEATURES and not len(determined):
            quick = NormalEquations(features, self.proper, self.trend)
            if found := quick.fit(paths):
                self._regression = quick
                return found
        values = self.values[:, determined] if len(determined) else features.misfit
        self._regression = careful = ConstrainedLeastSquares(
            features, self.proper, self.trend, values
        )
        return careful.fit(paths)

    def _features_vjp(
        self, features: Features, spread: Array, solved: Array, gradient: Gradient
    ) -> None:
        effects = np.einsum("ij,in->jn", spread[:, : self.proper], solved)
        if len(self.regression.kept):
            identity = np.eye(self.proper, self.rank)
            self._balance(effects, (spread.T @ spread)[: self.proper], identity)
        features.vjp(self.points, effects, gradient)

    def _balance(self, rows: Array, weights: Array, less: Array | float = 0.0) -> None:
        """Set `rows` at the points that fix weights, to what makes those weights the best.

        Their products with the features are then the proper `weights`, `less` something.
        """
        if len(kept := self.regression.kept):
            rows[:, kept] = 0
            left = weights * (np.arange(self.rank) < self.proper) - less - rows @ self.values.T
            rows[:, kept] = np.linalg.lstsq(self.values[:, kept], left.T)[0].T


@dataclass
class _Kriging:
    """Universal kriging: the features' fit, plus the base's prediction of what that leaves."""

    solver: LowRank
    base: Predictor
    features: Array
    _explained: Array | None = None
    """The base's prediction of the features."""

    def mean(self, paths: Array) -> Array:
        self.solver.regression  # noqa: B018 (found apart from any paths)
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
        flat = self.solver.regression.spread[:, proper:] @ self.features[proper:]
        squares = (self.features[:proper] ** 2).sum(axis=0) + (flat**2).sum(axis=0)
        return self.base.magnitude() + ROUNDING**2 / EPSILON * squares

    @cached_property
    def _root(self) -> Array:
        taken_along, self._explained = self._explained, None
        unexplained = self.features - (
            self.base.mean(self.solver.values) if taken_along is None else taken_along
        )
        return self.solver.regression.free_spread @ unexplained
