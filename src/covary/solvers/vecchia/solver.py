"""Draws, densities, gradients and predictions from each point's regression on its neighbours."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from covary.compiled.blocks import (
    block_derivatives,
    draw_in_order,
    neighbour_sums,
    spread_to_neighbours,
)
from covary.compiled.jit import Rows
from covary.compiled.normals import Stream, add_normals
from covary.compiled.threads import TILE, for_each, prefetch, row_groups, slices
from covary.inputs import Array, Index
from covary.parameters import Gradient
from covary.solvers.protocol import Back, Predictor, Sensitivity, Whitened, from_innovations, mixed
from covary.solvers.vecchia.blocks import Tile, regress, tiles, tolerance
from covary.solvers.vecchia.graph import Graph, Metric, Surroundings
from covary.solvers.vecchia.settings import Vecchia
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, new_matrix, variances, weighted_sums

_MOST_KEPT = 2**26  # weights of a prediction that are kept for its next use
_TRIED = 300


class Neighbourly:
    def __init__(
        self, formula: Covariance, points: Array, diagonal: Array, settings: Vecchia
    ) -> None:
        self.formula, self.points, self.diagonal, self.settings = (
            formula,
            points,
            diagonal,
            settings,
        )
        self._columns = np.ascontiguousarray(points.T)

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.formula, self.points)

    @cached_property
    def graph(self) -> Graph:
        return self.settings.graph or Graph.of(self.metric(self.points), self.settings.neighbors)

    def regress(self, neighbours: Rows, points: Array, own_noise: Array) -> Tile:
        return regress(self.formula, self._columns, self.diagonal, neighbours, points, own_noise)

    def draw(self, out: Array, key: int, first: int) -> None:
        self._stable._draw(out, key, first)

    def _draw(self, out: Array, key: int, first: int) -> None:
        (weights, left), graph = self._regressions, self.graph
        add_normals(out, left, key, Stream.DENSE, first, overwrite=True)
        order = graph.order[None].astype(np.int32)
        for_each(
            lambda rows: draw_in_order(order, graph.neighbours, weights, out[rows]),
            row_groups(*out.shape),
        )

    @cached_property
    def _stable(self) -> "Neighbourly":
        """With the least noise that keeps draws from blowing up.

        A smooth kernel's weights are huge, and magnify the error in the neighbours' own law. Trial
        paths show that: they are far from what a third of the neighbours predict.
        """
        graph, own = self.graph, variances(self.formula, self.points)
        if graph.count >= len(own) - 1:
            return self
        rows, settings = graph.order[:: 1 + len(own) // 3000], replace(self.settings, graph=graph)
        few, paths = graph.neighbours[rows, : 1 + graph.count // 3], np.empty((4, len(own)))
        for share in (0, *np.logspace(-12, -2, 6)):
            solver = (
                Neighbourly(self.formula, self.points, self.diagonal + share * own, settings)
                if share
                else self
            )
            solver._draw(paths, 0, 0)
            weights, left = solver._regress_on(few, rows)
            errors = paths[:, rows] - np.einsum("pnm,nm->pn", paths[:, few], weights)
            if np.mean(errors**2 / np.where(left > 0, left, np.inf)) < 1.15 + 6 / math.sqrt(
                errors.size
            ):
                break
        return solver

    def whiten(self, paths: Array) -> Whitened:
        left = self._regressions[1]
        scale, slack = 1 / np.sqrt(np.where(left > 0, left, np.inf)), None
        if not scale.all():
            slack = np.sqrt(
                tolerance(self.graph.count) * (variances(self.formula, self.points) + self.diagonal)
            )
        return from_innovations(self._errors(paths) * np.where(left > 0, scale, 1), scale, slack)

    def linearise(self, paths: Array) -> tuple[Whitened, Back]:
        def back(mix: Array | None, gradient: Gradient) -> Sensitivity:
            (weights, left), rows = self._regressions, mixed(mix, paths)
            inverse = 1 / np.where(left > 0, left, np.inf)
            pulls = self._errors(rows) * inverse
            solved, precision = pulls.copy(), inverse.copy()
            for values, out in zip(-pulls, solved, strict=True):
                spread_to_neighbours(self.graph.neighbours, weights, values, 1, out)
            spread_to_neighbours(self.graph.neighbours, weights, inverse, 2, precision)
            if not gradient.is_wanted:
                return Sensitivity(solved, precision)
            squares = np.einsum("in,in->n", solved, solved)
            return Sensitivity(
                solved,
                precision,
                squares - precision - 2 * self._pull(rows, pulls, inverse, gradient),
            )

        return self.whiten(paths), back

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, points, self.settings.prediction_neighbors or 1)

    def excess(self, points: Array | None, factor: int) -> tuple[Array, int]:
        """At some of the data, or of these new points: the log ratio of the variance that the
        neighbours leave, to what `factor` times as many do. Also how many that is."""
        graph, size = self.graph, len(self.points if points is None else points)
        rows = np.random.default_rng(0).choice(size, min(size, _TRIED), replace=False)
        if points is not None:
            few = self.settings.prediction_neighbors or 1
            own, best = (_Kriging(self, points[rows], k).variance() for k in (few, factor * few))
            count = min(factor * few, len(self.points))
        else:
            count, slots = min(factor * graph.count, max(1, size - 1)), np.zeros(size, np.intp)
            slots[rows] = np.arange(len(rows))
            many = graph.earlier(rows, count, slots)
            own, best = (
                self._regress_on(lists, rows)[1] for lists in (graph.neighbours[rows], many)
            )
        floor = tolerance(count) * variances(
            self.formula, (self.points if points is None else points)[rows]
        )
        return np.log(np.maximum(own + floor, 1e-300) / np.maximum(best + floor, 1e-300)), count

    def _regress_on(self, neighbours: Rows, rows: Index) -> tuple[Array, Array]:
        def work(part: slice) -> tuple[Array, Array]:
            tile = self.regress(
                neighbours[part], self.points[rows[part]], self._noise_at(rows[part])
            )
            return tile.weights.T, tile.variances

        weights, left = zip(*prefetch(work, tiles(*neighbours.shape)), strict=True)
        return np.concatenate(weights), np.concatenate(left)

    def _noise_at(self, rows: Index) -> Array:
        return self.diagonal.take(rows, mode="clip")

    def _for_each_tile(self, work: Callable[[int, Index, Tile], None]) -> None:
        graph = self.graph
        neighbours, parts = graph.neighbours, tiles(len(self.points), graph.count)

        def one(number: int) -> None:
            rows = graph.nearby[parts[number]]
            work(
                number,
                rows,
                self.regress(neighbours[rows], self.points[rows], self._noise_at(rows)),
            )

        for_each(one, range(len(parts)))

    @cached_property
    def _regressions(self) -> tuple[Array, Array]:
        """Each point's weights on its neighbours, and the variance that they leave."""
        weights, left = np.empty(self.graph.neighbours.shape), np.empty(len(self.points))

        def keep(number: int, rows: Index, tile: Tile) -> None:
            weights[rows], left[rows] = tile.weights.T, tile.variances

        self._for_each_tile(keep)
        return weights, left

    def _errors(self, paths: Array) -> Array:
        paths, out = np.ascontiguousarray(paths), np.empty(paths.shape)
        neighbours, weights = self.graph.neighbours, self._regressions[0]
        for_each(
            lambda rows: neighbour_sums(neighbours[rows], weights[rows], paths, rows.start, out),
            slices(len(weights), 4 * TILE // weights.shape[1]),
        )
        return np.subtract(paths, out, out=out)

    def _pull(self, paths: Array, pulls: Array, inverse: Array, gradient: Gradient) -> Array:
        """Add the gradient in the kernel, and give the derivative in each point's noise."""
        neighbours, bends = (
            self.graph.neighbours,
            0.5 * (np.einsum("in,in->n", pulls, pulls) - inverse),
        )
        parts, in_noise, in_own = (
            dict[int, Gradient](),
            np.empty(neighbours.shape),
            np.empty(len(bends)),
        )

        def work(number: int, rows: Index, tile: Tile) -> None:
            pulled = np.empty((len(tile.weights) + 1, len(rows)))
            np.einsum(
                "rml,rl->ml",
                paths.take(neighbours[rows].T, axis=1),
                pulls[:, rows],
                out=pulled[:-1],
            )
            block_derivatives(tile.factors, tile.weights, pulled, bends[rows])
            in_noise[rows], in_own[rows] = tile.factors[tile.diagonal[:-1]].T, tile.factors[-1]
            self.formula.pull(tile.s, tile.t, tile.factors, parts.setdefault(number, Gradient()))

        self._for_each_tile(work)
        for number in range(len(parts)):  # in order, so that threads change no bit
            gradient.merge(parts[number])
        spread_to_neighbours(neighbours, in_noise, np.ones(len(bends)), 1, in_own)
        return in_own


class _Kriging:
    """Each new point from its own surroundings. The covariance is that of those errors."""

    def __init__(self, solver: Neighbourly, points: Array, count: int) -> None:
        self.solver, self.points = solver, points
        self._surroundings, self._places = Surroundings(solver.graph, count), solver.metric(points)
        self._parts = slices(len(points), max(8, TILE // self._surroundings.count // 2))
        self._kept: dict[int, tuple[Rows, Array]] = {}
        self._variance: Array = np.full(len(points), np.nan)

    def mean(self, paths: Array) -> Array:
        paths, out = np.ascontiguousarray(paths), np.empty((len(paths), len(self.points)))
        for_each(
            lambda part: neighbour_sums(*self._weights(part), paths, part.start, out), self._parts
        )
        return out

    def variance(self) -> Array:
        if np.isnan(self._variance).any():
            for_each(self._weights, self._parts)
        return self._variance.copy()

    def covariance(self) -> Array:
        solver = self.solver
        neighbours, weights = map(
            np.concatenate, zip(*map(self._weights, self._parts), strict=True)
        )
        used, places = np.unique(neighbours, return_inverse=True)
        mix = new_matrix(len(self.points), len(used))
        np.put_along_axis(mix, places.reshape(weights.shape), weights, axis=1)
        data, noise = solver.points[used], solver.diagonal.take(used, mode="clip")
        with_errors = covariance_matrix(solver.formula, self.points, data)
        with_errors -= 0.5 * (weighted_sums(solver.formula, data, mix, data) + mix * noise)
        half = with_errors @ mix.T
        return covariance_matrix(solver.formula, self.points, self.points) - half - half.T

    def rounding(self) -> Array:
        return np.zeros(1)

    def magnitude(self) -> Array:
        return variances(self.solver.formula, self.points)

    def _weights(self, part: slice) -> tuple[Rows, Array]:
        if found := self._kept.get(part.start):
            return found
        neighbours, points = self._surroundings.of(self._places[part]), self.points[part]
        weights = np.empty(neighbours.shape)
        for rows in tiles(*neighbours.shape):
            tile = self.solver.regress(neighbours[rows], points[rows], np.zeros(1))
            weights[rows], self._variance[part][rows] = tile.weights.T, tile.variances
        if part.stop * neighbours.shape[1] <= _MOST_KEPT:
            self._kept[part.start] = neighbours, weights
        return neighbours, weights
