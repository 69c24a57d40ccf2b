"""The correlated part of one path, revealed a few points at a time."""

import numpy as np
lazy from scipy.linalg import lapack

from covary.compiled.bridges import add_weighted_means, bridge
from covary.compiled.normals import Stream, standard_normals
from covary.compiled.transitions import cholesky
from covary.compiled.triangular import subtract_gram
from covary.errors import KernelError
from covary.inputs.arrays import EPSILON, Array
from covary.process.path.times import Times
from covary.runtime.threads import TILE, slices
from covary.solvers.cholesky import Cholesky
from covary.structures import Structure
from covary.structures.dynamics import steps
from covary.structures.matrices import (
    covariance_matrix,
    entries_of,
    new_matrix,
    variances,
    weighted_sums,
)

_AT_ONCE = 4096


class Normals:
    """A stream that is used up in order."""

    def __init__(self, key: int, stream: int) -> None:
        self._key, self._stream, self._made = key, stream, 0
        self._ready: Array = np.empty(0)

    def take(self, count: int) -> Array:
        if count > len(self._ready):
            self._ready = standard_normals(
                self._key, self._stream, self._made, max(count, _AT_ONCE)
            )
        taken, self._ready = self._ready[:count], self._ready[count:]
        self._made += count
        return taken


class Refined:
    """A sum of Markov processes. A new state depends only on its two neighbours in time."""

    def __init__(self, structure: Structure, key: int) -> None:
        self._components, self._column = structure.components, structure.time_column
        self._normals, self._times = Normals(key, Stream.STATES), Times()
        self._rows: dict[float, int] = {}
        self._states = np.empty((64, structure.state_size))
        first, observed_size = 0, list[int]()
        for component in self._components:  # in the order of its weights
            starts = first + component.dynamics.size * np.arange(component.copies)
            observed_size.extend(np.add.outer(range(component.observed_size), starts).flat)
            first += component.dynamics.size * component.copies
        self._seen = np.array(observed_size)
        levels = [
            level for component in self._components for level in component.weights.levels or ()
        ]
        self._weights = np.sqrt(levels) if len(levels) == len(observed_size) else None

    def at(self, points: Array) -> Array:
        times, rows = points[:, self._column].tolist(), self._rows
        new = [time for time in dict.fromkeys(times) if time not in rows]
        for part in slices(len(new), TILE // self._states.shape[1] ** 2):
            self._reveal(new[part])
        observed_size = self._states.take([rows[time] for time in times], axis=0).take(
            self._seen, axis=1
        )
        if self._weights is not None:
            return observed_size.dot(self._weights)
        return (
            observed_size
            * np.concatenate([component.weights.at(points) for component in self._components]).T
        ).sum(axis=1)

    def shift(self, points: Array, weights: Array) -> None:
        """Add the sum of `weights` times the covariance with the points so far, in order.

        That is the path's own mean between them, so it is enough to move the states at them.
        """
        t, column = points[:, self._column], 0
        rows = [self._rows[time] for time in t.tolist()]
        moved = self._states[rows]
        for component in self._components:
            A, Q = steps(component.dynamics, np.append(t[0], t[:-1]), t)
            Q[:, :, :1] = component.dynamics.covariance(t[:1])
            for entry_weights in component.weights_at(points).swapaxes(0, 1):
                add_weighted_means(
                    A,
                    Q,
                    np.multiply(entry_weights, weights, order="C"),
                    column,
                    np.empty((len(t), len(A))),
                    moved,
                )
                column += len(A)
        self._states[rows] = moved

    def _reveal(self, times: list[float]) -> None:
        rows, neighbours, firsts = self._rows, [], []
        starts, ends = list[float](), list[float]()
        for time in times:
            before, after = self._times.add(time)
            if before is None:
                firsts.append(len(starts))
            rows[time] = len(rows)
            starts += time if before is None else before, time
            ends += time, time if after is None else after
            neighbours.append((rows.get(before, -1), rows[time], rows.get(after, -1)))  # type: ignore[arg-type]
        if len(rows) > len(self._states):
            self._states = np.resize(self._states, (2 * len(rows), self._states.shape[1]))
        s, t, table, column = np.array(starts), np.array(ends), np.array(neighbours), 0
        for component in self._components:
            A, Q = steps(component.dynamics, s, t)
            if firsts:
                Q[:, :, firsts] = component.dynamics.covariance(t[firsts])
            cholesky(Q)
            for size, _ in component.blocks:
                bridge(A, Q, table, self._normals.take(size * len(s)), column, self._states)
                column += size


class Sequential:
    """Any covariance: new values are conditioned on all so far, whose Cholesky factor grows.

    It can pivot only within one call, and is stable only if each value is allowed its rounding
    error. A posterior's data come in one call and get none, which their weights would magnify.
    """

    def __init__(self, structure: Structure, key: int, *, data_first: bool) -> None:
        assert structure.full_rank
        self._formula, self._known_psd = structure.full_rank, structure.known_psd
        self._normals, self._is_data = Normals(key, Stream.DENSE), data_first
        self._points: list[Array] = []
        self._z: Array = np.empty(0)
        self._factor: Array = np.empty((0, 0))
        self._shift: tuple[Array, Array] | None = None

    def at(self, points: Array) -> Array:
        values, self._is_data = self._reveal(points), False
        if self._shift:
            values += weighted_sums(self._formula, *self._shift, points)[0]
        return values

    def shift(self, points: Array, weights: Array) -> None:
        """From now on, add the sum of `weights` times the covariance with these points."""
        self._shift = points, weights[None]

    def _reveal(self, points: Array) -> Array:
        old, prior_variance = len(self._z), variances(self._formula, points)
        left = covariance_matrix(self._formula, points, points)
        explained = np.empty((0, len(points)))
        if old:
            self._points = [np.concatenate(self._points)]
            with_old = covariance_matrix(self._formula, points, self._points[0]).T
            explained = lapack.dtrtrs(
                self._factor[:old].T, with_old, trans=1, lda=len(self._factor)
            )[0]
            subtract_gram(left.T, explained)
        allowed = 0.0 if self._is_data else 4 * (old + len(points) + 32) * EPSILON
        block = Cholesky(entries_of(left), allowed * prior_variance, prior_variance)
        root, kept = block.root(), block.order[: block.rank]
        if (
            not self._known_psd
            and abs(root @ root.T.copy() - left).max() > 1e-6 * prior_variance.max()
        ):
            raise KernelError(
                "The kernel is not a covariance at these points and the earlier ones together. "
                "covary.check(kernel, x) shows where."
            )
        if (count := old + len(kept)) > len(self._factor):
            size = max(count, 5 * old // 4 + 16)
            grown = new_matrix(size, size)
            grown[:old, :old], self._factor = self._factor[:old, :old], grown
        self._factor[old:count, :old] = explained.T[kept]
        self._factor[old:count, old:count] = root[kept]
        self._z = np.append(self._z, self._normals.take(len(kept)))
        self._points.append(points[kept])
        return self._z[:old] @ explained + root @ self._z[old:]
