"""A Gaussian distribution on some rows. Draws and densities are written here, once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from covary.compiled.normals import Stream, add_normals
from covary.inference.unique import Merged, UniqueInputs
from covary.inputs.arrays import EPSILON, ZERO, Array
from covary.planner import Plan
from covary.runtime.devices import Device, device_of, take_columns
from covary.runtime.threads import for_each, row_groups, slices
from covary.solvers.protocol import NO_POINTS, Whitened
from covary.structures.matrices import add_to_diagonal

Mask = NDArray[np.bool_]

_LOG_TAU = math.log(math.tau)


class Density:
    """The log density of each path, `constant` - `squares` / 2.

    Attributes
    ----------
    squares
        Each path's squared Mahalanobis distance, which is infinite if it is impossible.
    rank
        How many rows are not determined.
    determined
        The unique inputs whose values follow from the others'.
    clashes
        The first path's noise-free rows that differ from an earlier one at the same input.
    impossible, required
        Its other rows whose values the model rules out, and the values that the model has there.
    """

    determined = clashes = impossible = NO_POINTS
    required: Array = np.empty(0)

    def __init__(self, squares: Array, constant: float, rank: int) -> None:
        self.squares, self.constant, self.rank = squares, constant, rank

    @property
    def logpdf(self) -> Array:
        return self.constant - 0.5 * self.squares

    def item(self) -> float:
        """The log density of the only path."""
        return self.constant - 0.5 * self.squares.item()


class Gaussian(ABC):
    """A process at some rows, plus independent noise. `mean` and `noise` may have shape (1,)."""

    count: int
    noise: Array
    device: Device
    mean: Array
    unique: UniqueInputs
    merged: Merged

    @abstractmethod
    def plan(self, task: str) -> Plan: ...

    @abstractmethod
    def subset(self, keep: Mask) -> Self: ...

    @abstractmethod
    def latent_variance(self) -> Array:
        """At each row, without the noise."""

    @abstractmethod
    def latent_covariance(self) -> Array:
        """Between the rows, without the noise."""

    @abstractmethod
    def where_drawn(self, paths: int) -> Device:
        """The device whose arrays `draw_unique` fills."""

    @abstractmethod
    def draw_unique(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths at the unique inputs, without the mean or the noise."""

    @abstractmethod
    def density(self, paths: Array) -> Density: ...

    def covariance(self) -> Array:
        covariance = self.latent_covariance()
        add_to_diagonal(covariance, self.noise)
        return covariance

    def draw_centred(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths number `first`, `first` + 1, and so on, less the mean."""
        source, index = self.where_drawn(len(out)), self.unique.index
        if index is None and source is device_of(out):
            self.draw_unique(out, key, first)
        else:
            for batch in slices(len(out), self.device.batch // len(self.unique)):
                at_unique = source.xp.empty((len(out[batch]), len(self.unique)))
                self.draw_unique(at_unique, key, first + batch.start)
                if index is None:
                    out[batch] = device_of(out).put(at_unique)
                else:
                    take_columns(at_unique, index, out[batch])
        if np.count_nonzero(self.noise):
            add_normals(out, self.noise, key, Stream.NOISE, first)

    def add_mean(self, out: Array) -> None:
        if np.count_nonzero(self.mean):
            device = device_of(out)
            mean = device.put(self.mean)
            groups = row_groups(len(out), self.count, device)
            for_each(lambda rows: np.add(out[rows], mean, out=out[rows]), groups, device)

    def density_by(self, whiten: Callable[[Array], Whitened], paths: Array) -> Density:
        """The density of some paths, given the means to whiten their merged residuals."""
        mean = self.mean
        residuals = paths.copy() if mean is ZERO else np.subtract(paths, mean, order="C")
        means, scatter = self.merged.values(residuals)
        return self.density_from(whiten(means), scatter, paths)

    def density_from(self, white: Whitened, scatter: Array | None, paths: Array) -> Density:
        """From their whitened means, and the squares of any scatter around those."""
        merged = self.merged
        free = merged.count - len(white.determined)
        constant = -0.5 * (merged.log_det + white.log_det + free * _LOG_TAU)
        density = Density(white.squares, constant, self.count - len(white.determined))
        if scatter is not None:
            density.squares = density.squares + scatter
            if len(copies := merged.copies):
                residuals = paths - self.mean
                firsts = self.unique.spread(self.unique.first_rows)[copies]
                wrong = abs(residuals[:, copies] - residuals[:, firsts]) > self._rounding(paths)
                density.squares[wrong.any(axis=1)], density.clashes = np.inf, copies[wrong[0]]
                density.rank -= len(copies)
        if len(white.determined):
            self._check_determined(density, white, paths)
        return density

    def _check_determined(self, density: Density, white: Whitened, paths: Array) -> None:
        tolerance = 10 * white.slack * self._amplitude(paths) + self._rounding(paths)
        wrong = abs(white.misfit) > tolerance
        density.squares[wrong.any(axis=1)], density.determined = np.inf, white.determined
        rows = self.unique.first_rows[white.determined[wrong[0]]]
        order = np.argsort(rows)
        density.impossible = rows[order]
        density.required = (paths[0, rows] - white.misfit[0, wrong[0]])[order]

    def _rounding(self, paths: Array) -> Array:
        return 8 * EPSILON * (abs(paths).max(axis=1, keepdims=True) + abs(self.mean).max())

    def _amplitude(self, paths: Array) -> Array:
        """How many times larger than expected each path is, and so are its rounding errors."""
        expected = math.sqrt(self.largest_prior_variance()) or math.inf
        return np.maximum(1, abs(paths - self.mean).max(axis=1, keepdims=True) / expected)

    @abstractmethod
    def largest_prior_variance(self) -> float: ...
