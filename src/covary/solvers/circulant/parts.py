"""The ways in which one term of a covariance is drawn on a lattice that covers the points."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from covary.compiled.normals import Stream, normal_rows
from covary.compiled.products import add_product
from covary.compiled.spectra import running_sums
from covary.inputs.arrays import EPSILON, Array, Index
from covary.inputs.lattice import EnclosingGrid, Lattice, rounding
from covary.runtime.devices import Device, device_of, take_columns
from covary.runtime.threads import for_each, row_groups, slices
from covary.solvers.circulant.embedding import Embedding, embed
from covary.solvers.circulant.fields import Fields
from covary.solvers.circulant.off_grid import STENCIL, OffGridPoints
from covary.solvers.kronecker import KroneckerSampler
from covary.solvers.toeplitz import Series
from covary.solvers.toeplitz.solvers import Increments
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, variances

_HIGHEST_RANK = 400
_LONGEST_AXIS = 4096


class Part(Protocol):
    @property
    def account(self) -> tuple[str, int]:
        """How it is drawn, and how many numbers that holds."""

    def draw(self, out: Array, key: int, first: int) -> None: ...


def _on_torus(embedding: Embedding) -> tuple[str, int]:
    sizes = " x ".join(f"{size:,}" for size in embedding.sizes)
    return f"it embeds in a torus of {sizes} cells", embedding.spectrum.size * (
        2 + 2 ** len(embedding.sizes)
    )


@dataclass(frozen=True, eq=False)
class StationaryEmbedding:
    """A stationary term. `cells` place the points in a lattice of this `shape`.

    If there are strays, that lattice is the whole torus, and `join` makes what draws them.
    """

    embedding: Embedding
    shape: tuple[int, ...]
    cells: Index | None
    join: Callable[[], OffGridPoints] | None = None
    _fields: dict[Device, Fields] = field(default_factory=dict, init=False)

    @property
    def account(self) -> tuple[str, int]:
        reason, numbers = _on_torus(self.embedding)
        if self.join:
            return f"{reason}, given which the points off it are drawn", 4 * numbers
        return reason, numbers

    def draw(self, out: Array, key: int, first: int) -> None:
        if (device := device_of(out)) not in self._fields:
            self._fields[device] = Fields(self.embedding, self.shape, device)
        if self.cells is None:
            self._fields[device].draw(out, key, first)
            return
        is_off_grid = self.cells < 0
        if self.join:
            full_rank = np.empty((len(out), is_off_grid.sum()))
            self._off_grid.remainder.draw(full_rank, key, first)
        for rows in slices(len(out), device.batch // math.prod(self.shape)):
            fields = device.xp.empty((len(out[rows]), math.prod(self.shape)))
            self._fields[device].draw(fields, key, first + rows.start)
            take_columns(fields, self.cells, out[rows])
            if self.join:
                solved = np.empty(fields.shape)
                self._solved_fields.draw(solved, key, first + rows.start)
                out[rows, is_off_grid] = full_rank[rows] + list(
                    map(self._off_grid.given, fields, solved, strict=True)
                )

    @cached_property
    def _solved_fields(self) -> Fields:
        """From the same normals, these are the inverse covariance times the fields."""
        return Fields(self.embedding.inverse, self.shape)

    @cached_property
    def _off_grid(self) -> OffGridPoints:
        assert self.join
        return self.join()


def steady(
    term: Covariance, enclosing: EnclosingGrid, points: Array | None, most_cells: float
) -> Part | None:
    """`points` are needed only if some are strays."""
    lattice, cells = enclosing
    assert lattice.steps
    steps, shape = np.array(lattice.steps), lattice.shape
    if cells is None or points is None or cells.min() >= 0:
        embedding = embed(term, shape, lattice.steps, most_cells)
        return StationaryEmbedding(embedding, shape, cells) if embedding else None

    # The lattice grows to take in the strays, and the cells that they lean on.
    spans = np.ptp(np.vstack([points[cells < 0], [axis[0] for axis in lattice.axes]]), axis=0)
    steps = np.where(np.array(shape) > 1, steps, np.maximum(steps[np.argmax(shape)], spans / 16))
    places = (points[cells < 0] - [axis[0] for axis in lattice.axes]) / steps
    are_cells = abs(places - np.rint(places)).max() <= 4 * EPSILON * max(*shape, abs(places).max())
    places, reach = (np.rint(places), [0, 0]) if are_cells else (places, STENCIL[[0, -1]])
    before = -np.minimum(np.floor(places.min(axis=0)) + reach[0], 0)
    sides = np.maximum(np.floor(places.max(axis=0)) + reach[1] + 1, shape) + before
    if sides.prod() > most_cells:
        return None
    wider, places = tuple(map(int, sides)), places + before
    if not (torus := embed(term, wider, steps.tolist(), most_cells, smooth=not are_cells)):
        return None
    indices = np.array(np.unravel_index(np.maximum(cells, 0), shape)) + before.astype(int)[:, None]
    if are_cells:
        indices[:, cells < 0] = places.T
        return StationaryEmbedding(torus, wider, np.ravel_multi_index(tuple(indices), wider))
    cells = np.where(cells < 0, -1, np.ravel_multi_index(tuple(indices), torus.sizes))
    return StationaryEmbedding(
        torus, torus.sizes, cells, partial(OffGridPoints, term, torus, places, steps)
    )


@dataclass(frozen=True, eq=False)
class Summed:
    """A term with stationary increments. It is 0 at the cell `origin`, if there is one."""

    term: Covariance
    embedding: Embedding
    lattice: Lattice
    cells: Index | slice
    origin: int | None
    _fields: dict[Device, Fields] = field(default_factory=dict, init=False)

    @property
    def account(self) -> tuple[str, int]:
        reason, numbers = _on_torus(self.embedding)
        return reason.replace("it embeds", "its increments embed"), numbers

    def draw(self, out: Array, key: int, first: int) -> None:
        count, anchor, device = len(self.lattice), self._anchor, device_of(out)
        if device not in self._fields:
            self._fields[device] = Fields(self.embedding, (count - 1,), device)
        fields = self._fields[device]
        is_whole = isinstance(self.cells, slice) and count == out.shape[1]

        def work(rows: slice) -> None:
            steps = fields.lines(len(out[rows]), key, first + rows.start)
            paths = out[rows] if is_whole else device.xp.empty((len(steps), count))
            running_sums(steps, paths)
            if anchor:
                weights, left = anchor.regression
                normals = normal_rows(
                    key, Stream.WEIGHTS, first + rows.start, len(paths), 1, device
                )
                value = (
                    np.einsum("pi,i->p", steps[:, : count - 1], device.put(weights))[:, None]
                    + math.sqrt(left) * normals
                )
                paths += value - paths[:, [anchor.anchor]]
            elif self.origin:
                paths -= paths[:, [self.origin]]
            if not is_whole:
                out[rows] = paths[:, self.cells]

        fields.for_each_group(work, len(out))

    @cached_property
    def _anchor(self) -> Increments | None:
        return Increments(Series(self.term, self.lattice, 0.0)) if self.origin is None else None


def summed(
    term: Covariance, enclosing: EnclosingGrid, points: Array | None, most_cells: float
) -> Part | None:
    assert term.pinned
    assert enclosing.lattice.steps
    (times,), (step,), cells = enclosing.lattice.axes, enclosing.lattice.steps, enclosing.cells
    # Its origin and any strays must be whole steps away, for the lattice to reach them.
    extra = np.empty(0) if cells is None or points is None else points[cells < 0, 0]
    places = (np.append(term.pinned.origin, extra) - times[0]) / step
    tolerance = rounding(times, step) / step * (1 + abs(places) / len(times))
    is_whole = abs(places - np.rint(places)) <= tolerance
    if not is_whole[1:].all():
        return None
    has_origin = is_whole[0] and -2 * len(times) <= places[0] <= 3 * len(times)
    reached = np.rint(places[0 if has_origin else 1 :])
    before = -int(reached.min(initial=0))
    last = int(reached.max(initial=len(times) - 1))
    embedding = embed(term.pinned.increments(step), [max(2, before + last)], [1.0], most_cells)
    if embedding is None:
        return None
    placed: Index | slice = slice(before, before + len(times))
    if cells is not None:
        placed = cells + before
        placed[cells < 0] = np.rint(places[1:]) + before
    lattice = (
        enclosing.lattice
        if (before, last) == (0, len(times) - 1)
        else Lattice((times[0] + step * np.arange(-before, last + 1),))
    )
    return Summed(
        term, embedding, lattice, placed, before + int(reached[0]) if has_origin else None
    )


@dataclass(frozen=True, eq=False)
class Separable:
    """A term that is a product over the columns."""

    factors: list[Covariance]
    enclosing: EnclosingGrid
    off_grid: Array

    @property
    def account(self) -> tuple[str, int]:
        return "it is a product over the axes", 4 * sum(
            count**2 for count in self.enclosing.lattice.shape
        )

    def draw(self, out: Array, key: int, first: int) -> None:
        self._sampler.draw(out, key, first)

    @cached_property
    def _sampler(self) -> KroneckerSampler:
        return KroneckerSampler(self.factors, self.enclosing, self.off_grid, np.zeros(1))


def separable(term: Covariance, enclosing: EnclosingGrid, points: Array | None) -> Part | None:
    shape = enclosing.lattice.shape
    factors = term.separated(len(shape)) if len(shape) > 1 and max(shape) <= _LONGEST_AXIS else None
    off_grid = (
        np.empty(0) if enclosing.cells is None or points is None else points[enclosing.cells < 0]
    )
    return Separable(factors, enclosing, off_grid) if factors else None


@dataclass(frozen=True, eq=False)
class Factored:
    """A term that a few features give to rounding, as one that never decays must be."""

    features: Array

    @property
    def account(self) -> tuple[str, int]:
        return f"it has rank {len(self.features)}, to rounding", self.features.size

    def draw(self, out: Array, key: int, first: int) -> None:
        out[:], device = 0, device_of(out)
        features = device.put(self.features)

        def work(rows: slice) -> None:
            normals = normal_rows(
                key, Stream.FIELDS, first + rows.start, len(out[rows]), len(features), device
            )
            add_product(out[rows], 0, normals, features)

        for_each(work, row_groups(len(out), out.shape[1], device), device)


def factored(term: Covariance, points: Array, most_cells: float) -> Part | None:
    """By a Cholesky factorisation that pivots, and asks only for the rows that it needs."""
    if len(points) > 8 * _HIGHEST_RANK:  # a sample shows most failures sooner
        sample = np.random.default_rng(0).choice(len(points), 4 * _HIGHEST_RANK, replace=False)
        if factored(term, points[sample], math.inf) is None:
            return None
    left, rank = variances(term, points), 0
    tolerance = 4 * _HIGHEST_RANK * EPSILON * left.max()
    features = np.empty((0, len(points)))
    while left[pivot := int(np.argmax(left >= 0.999 * left.max()))] > tolerance:
        if rank == _HIGHEST_RANK or rank * len(points) > most_cells:
            return None
        if rank == len(features):
            features = np.concatenate([features, np.empty((max(16, rank // 2), len(points)))])
        row = covariance_matrix(term, points[[pivot]], points)
        add_product(row, 0, -features[None, :rank, pivot].copy(), features[:rank])
        features[rank] = row / math.sqrt(left[pivot])
        left -= features[rank] ** 2
        rank += 1
    return Factored(features[:rank])
