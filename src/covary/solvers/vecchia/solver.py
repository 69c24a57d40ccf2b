"""Draws, densities, gradients and predictions from each point's regression on its neighbours."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from covary.compiled.blocks import draw_in_order, neighbour_sums
from covary.compiled.jit import Rows
from covary.compiled.normals import Stream, add_normals
from covary.inputs.arrays import Array, Index, at_rows
from covary.parameters import Gradient
from covary.runtime.devices import Device, on_host
from covary.runtime.threads import for_each, row_groups, slices
from covary.solvers.protocol import (
    Backward,
    Factor,
    Predictor,
    Sensitivity,
    Whitened,
    from_innovations,
    mixed,
)
from covary.solvers.vecchia.blocks import regress, tiles, tolerance
from covary.solvers.vecchia.graph import ConditioningSets, Graph
from covary.solvers.vecchia.metric import Metric, metric_for
from covary.solvers.vecchia.regressions import Partition, Regressions, Sums
from covary.solvers.vecchia.settings import Vecchia
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, new_matrix, variances, weighted_sums

_AFFORDABLE = 500  # neighbours, beyond which accuracy is tried at fewer points
_MOST_KEPT = 2**26  # weights of a prediction that are kept for its next use


class VecchiaSolver(Factor):
    def __init__(
        self, formula: Covariance, points: Array, diagonal: Array, settings: Vecchia, device: Device
    ) -> None:
        self.formula, self.points, self.diagonal = formula, points, diagonal
        self.settings, self.device = settings, device

    @cached_property
    def metric(self) -> Metric:
        return metric_for(self.formula, self.points, self.diagonal)

    @cached_property
    def graph(self) -> Graph:
        return self.settings.graph or Graph.of(self.metric(self.points), self.settings.neighbors)

    @cached_property
    def regressions(self) -> Regressions:
        graph, device = self.graph, self.device
        if device not in graph.kept:
            arrays = np.ascontiguousarray(self.points.T), graph.neighbours, graph.nearby
            graph.kept[device] = Partition(*map(device.put, arrays))
        return Regressions(self.formula, graph.kept[device], self.diagonal)

    def conditioning_sets(self, count: int) -> ConditioningSets:
        if count not in self.graph.kept:
            self.graph.kept[count] = ConditioningSets(self.graph, count)
        return self.graph.kept[count]

    def regress(
        self, neighbours: Rows, points: Array, response_noise: Array
    ) -> tuple[Array, Array]:
        """The weights of any points on these neighbours, and the variances that they leave."""
        whole, device = self.regressions, self.device
        weights, left = np.empty(neighbours.shape), np.empty(len(points))

        def work(rows: slice) -> None:
            arrays = map(
                device.put, (neighbours[rows], points[rows], at_rows(response_noise, rows))
            )
            tile = regress(self.formula, whole.partition.columns, whole.diagonal, *arrays)
            weights[rows] = on_host(tile.weights).T
            left[rows] = on_host(tile.variances)

        for_each(work, tiles(neighbours, device), device)
        return weights, left

    def draw(self, out: Array, key: int, first: int) -> None:
        self._stable._draw(out, key, first)

    def _draw(self, out: Array, key: int, first: int) -> None:
        (weights, left), graph = map(on_host, self.regressions.found), self.graph
        add_normals(out, left, key, Stream.DENSE, first, overwrite=True)
        order = graph.order[None].astype(np.int32)
        for_each(
            lambda rows: draw_in_order(order, graph.neighbours, weights, out[rows]),
            row_groups(*out.shape),
        )

    @cached_property
    def _stable(self) -> VecchiaSolver:
        """With the least noise that keeps draws from blowing up.

        A smooth kernel's weights are huge, and magnify the error in the neighbours' density. Trial
        paths show that: they are far from what a third of the neighbours predict.
        """
        graph, prior_variance = self.graph, variances(self.formula, self.points)
        if graph.count >= len(prior_variance) - 1:
            return self
        rows = graph.order[:: 1 + len(prior_variance) // 3000]
        settings = replace(self.settings, graph=graph)
        few, paths = (
            graph.neighbours[rows, : 1 + graph.count // 3],
            np.empty((4, len(prior_variance))),
        )
        for share in (0, *np.logspace(-12, -2, 6)):
            solver = (
                VecchiaSolver(
                    self.formula,
                    self.points,
                    self.diagonal + share * prior_variance,
                    settings,
                    self.device,
                )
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
        (innovations, scale), slack = self._sums.innovations(paths), None
        if not scale.all():
            prior_variance = variances(self.formula, self.points) + self.diagonal
            slack = np.sqrt(tolerance(self.graph.count) * prior_variance)
        return from_innovations(innovations, scale, slack)

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            solved, precision, in_noise, in_variance = self._sums.derivatives(
                mixed(mix, paths), gradient.is_wanted
            )
            if not gradient.is_wanted:
                return Sensitivity(solved, precision)
            gradient.merge(in_variance)
            squares = np.einsum("in,in->n", solved, solved)
            return Sensitivity(solved, precision, squares - precision - 2 * in_noise)

        return self.whiten(paths), backward

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, points, self.settings.prediction_neighbors or 1)

    def excess(
        self, points: Array | None, noise: Array, factor: int, tried: int
    ) -> tuple[Array, int]:
        """At some of the data, or of these new points with their `noise`: the log ratio of the
        variance that the neighbours leave, to what `factor` times as many do. Also how many."""
        graph, size = self.graph, len(self.points if points is None else points)
        few = graph.count if points is None else self.settings.prediction_neighbors or 1
        count = min(factor * few, max(1, len(self.points) - (points is None)))
        tried = min(size, math.ceil(tried * np.clip((_AFFORDABLE / count) ** 3, 1 / 16, 1)))
        rows = np.random.default_rng(0).choice(size, tried, replace=False)
        if points is not None:
            kriged = (_Kriging(self, points[rows], k).variance() for k in (few, factor * few))
            approximate, best = (np.add(variance, at_rows(noise, rows)) for variance in kriged)
        else:
            slots = np.zeros(size, np.intp)
            slots[rows] = np.arange(len(rows))
            many = graph.earlier(rows, count, slots)
            approximate, best = (
                self._regress_on(lists, rows)[1] for lists in (graph.neighbours[rows], many)
            )
        floor = tolerance(count) * variances(
            self.formula, (self.points if points is None else points)[rows]
        )
        return np.log(
            np.maximum(approximate + floor, 1e-300) / np.maximum(best + floor, 1e-300)
        ), count

    def _regress_on(self, neighbours: Rows, rows: Index) -> tuple[Array, Array]:
        return self.regress(neighbours, self.points[rows], at_rows(self.diagonal, rows))

    @cached_property
    def _sums(self) -> Sums:
        return self.settings.shared_out(self.regressions, self.graph)


class _Kriging:
    """Each new point from its own surroundings. The covariance is that of those errors."""

    def __init__(self, solver: VecchiaSolver, points: Array, count: int) -> None:
        self.solver, self.points = solver, points
        self._conditioning_sets = solver.conditioning_sets(count)
        self._places = solver.metric(points)
        self._parts = slices(
            len(points), max(1, solver.device.tile // self._conditioning_sets.count // 16) * 16
        )
        self._kept: dict[int, tuple[Rows, Array]] = {}
        self._variance: Array = np.full(len(points), np.nan)

    def mean(self, paths: Array) -> Array:
        paths, out = np.ascontiguousarray(paths), np.empty((len(paths), len(self.points)))
        for_each(
            lambda part: neighbour_sums(*self._weights(part), paths, part.start, out),
            self._parts,
            self.solver.device,
        )
        return out

    def variance(self) -> Array:
        if np.isnan(self._variance).any():
            for_each(self._weights, self._parts, self.solver.device)
        return self._variance.copy()

    def covariance(self) -> Array:
        solver = self.solver
        neighbours, weights = map(
            np.concatenate, zip(*map(self._weights, self._parts), strict=True)
        )
        used, places = np.unique(neighbours, return_inverse=True)
        mix = new_matrix(len(self.points), len(used))
        np.put_along_axis(mix, places.reshape(weights.shape), weights, axis=1)
        data, noise = solver.points[used], at_rows(solver.diagonal, used)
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
        neighbours = self._conditioning_sets.of(self._places[part])
        weights, self._variance[part] = self.solver.regress(
            neighbours, self.points[part], np.zeros(1)
        )
        if part.stop * neighbours.shape[1] <= _MOST_KEPT:
            self._kept[part.start] = neighbours, weights
        return neighbours, weights
