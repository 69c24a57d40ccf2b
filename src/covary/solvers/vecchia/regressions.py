"""The sums of the approximation, over some of the points. Arrays come and go on the host."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from covary.compiled.blocks import block_derivatives, neighbour_sums, spread_to_neighbours
from covary.compiled.jit import Rows
from covary.inputs.arrays import Array, Index, at_rows
from covary.parameters import Gradient
from covary.runtime.devices import CPU, device_of, on_host
from covary.runtime.threads import for_each, slices
from covary.solvers.vecchia.blocks import Tile, regress, tiles
from covary.structures import Covariance


@dataclass(frozen=True, eq=False)
class Partition:
    """Points, with one row a column. The first have `neighbours`, and are taken as `visits` say."""

    columns: Array
    neighbours: Rows
    visits: Index

    def spread(self, weights: Array, values: Array, power: int, start: Array) -> Array:
        """`start`, plus each point's value times a power of its weights, at its neighbours."""
        out = np.zeros(self.columns.shape[1], like=start)
        out[: len(start)] = start
        if device_of(out) is CPU:
            spread_to_neighbours(self.neighbours, weights, values, power, out)
        else:
            _on_gpu().gather_from_referrers(*self._referrers, weights, values, power, out)
        return on_host(out)

    @cached_property
    def _referrers(self) -> tuple[Index, Index]:
        return _on_gpu().referrers(self.neighbours, self.columns.shape[1])


def _on_gpu() -> Any:
    return importlib.import_module("covary.compiled.cuda.blocks")


class Derivatives(NamedTuple):
    """As a `Sensitivity`, and the derivatives in each point's noise and in the kernel."""

    solved: Array
    precision: Array
    in_noise: Array
    gradient: Gradient


class Sums(Protocol):
    def innovations(self, paths: Array) -> tuple[Array, Array]:
        """Prediction errors, and their scale, as `from_innovations` takes them."""

    def derivatives(self, paths: Array, in_kernel: bool) -> Derivatives:
        """The last two are left empty unless `in_kernel`."""


class Regressions:
    def __init__(self, formula: Covariance, partition: Partition, diagonal: Array) -> None:
        self.formula, self.partition, self.device = formula, partition, device_of(partition.columns)
        self.diagonal = self.device.put(diagonal)
        self._found: tuple[Array, Array] | None = None

    @property
    def found(self) -> tuple[Array, Array]:
        """On the device: each point's weights, and the variance that they leave."""
        if self._found is None:
            shape, empty = self.partition.neighbours.shape, self.device.xp.empty
            weights, left = empty(shape), empty(shape[0])

            def keep(number: int, rows: Index, tile: Tile) -> None:
                weights[rows], left[rows] = tile.weights.T, tile.variances

            self._for_each_tile(keep)
            self._found = weights, left
        return self._found

    def innovations(self, paths: Array) -> tuple[Array, Array]:
        left = self.found[1]
        scale = 1 / np.sqrt(np.where(left > 0, left, np.inf))
        errors = self._errors(self.device.put(np.ascontiguousarray(paths)))
        errors *= np.where(left > 0, scale, 1)
        return on_host(errors), on_host(scale)

    def derivatives(self, paths: Array, in_kernel: bool) -> Derivatives:
        (weights, left), partition, paths = self.found, self.partition, self.device.put(paths)
        inverse = 1 / np.where(left > 0, left, np.inf)
        pulls, gradient = self._errors(paths) * inverse, Gradient()
        return Derivatives(
            np.array([partition.spread(weights, -alpha, 1, alpha) for alpha in pulls]),
            partition.spread(weights, inverse, 2, inverse),
            self._vjp(paths, pulls, inverse, gradient) if in_kernel else np.zeros(paths.shape[1]),
            gradient,
        )

    def _for_each_tile(self, work: Callable[[int, Index, Tile], None]) -> None:
        partition, noise = self.partition, self.diagonal
        parts = tiles(partition.neighbours, self.device)

        def one(number: int) -> None:
            rows = partition.visits[parts[number]]
            centres = partition.columns[:, rows].T, at_rows(noise, rows)
            work(
                number,
                rows,
                regress(
                    self.formula, partition.columns, noise, partition.neighbours[rows], *centres
                ),
            )

        for_each(one, range(len(parts)), self.device)

    def _errors(self, paths: Array) -> Array:
        neighbours, weights = self.partition.neighbours, self.found[0]
        out = self.device.xp.empty((len(paths), len(weights)))
        for_each(
            lambda rows: neighbour_sums(neighbours[rows], weights[rows], paths, rows.start, out),
            slices(len(weights), 4 * self.device.tile // weights.shape[1]),
            self.device,
        )
        return np.subtract(paths[:, : len(weights)], out, out=out)

    def _vjp(self, paths: Array, pulls: Array, inverse: Array, gradient: Gradient) -> Array:
        """Add the gradient in the kernel, and give the derivative in each point's noise."""
        neighbours = self.partition.neighbours
        empty = self.device.xp.empty
        parts = dict[int, Gradient]()
        curvatures = 0.5 * ((pulls * pulls).sum(axis=0) - inverse)
        in_noise, in_variance = empty(neighbours.shape), empty(len(curvatures))

        def work(number: int, rows: Index, tile: Tile) -> None:
            pulled = empty((len(tile.weights) + 1, len(rows)))
            pulled[:-1] = (paths.take(neighbours[rows].T, axis=1) * pulls[:, None, rows]).sum(
                axis=0
            )
            block_derivatives(tile.factors, tile.weights, pulled, curvatures[rows])
            in_noise[rows], in_variance[rows] = tile.factors[tile.diagonal[:-1]].T, tile.factors[-1]
            self.formula.vjp(tile.s, tile.t, tile.factors, parts.setdefault(number, Gradient()))

        self._for_each_tile(work)
        for number in range(len(parts)):  # in order, so that threads change no bit
            gradient.merge(parts[number])
        return self.partition.spread(in_noise, np.ones_like(curvatures), 1, in_variance)
