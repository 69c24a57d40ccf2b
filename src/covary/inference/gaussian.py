"""The Gaussian law of some rows. Drawing and scoring are written here, once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from covary.compiled.normals import Stream, add_normals
from covary.inference.unique import UniqueInputs
from covary.inputs.arrays import EPSILON, Array, Index
from covary.planner import Plan
from covary.runtime.devices import Device, device_of, take_columns
from covary.runtime.threads import for_each, row_groups, slices
from covary.solvers.protocol import Whitened
from covary.structures.matrices import add_to_diagonal

Mask = NDArray[np.bool_]

_NO_ROWS = np.empty(0, dtype=np.intp)


class Density(NamedTuple):
    """The log density of each path, and what stands in the way of the first.

    Attributes
    ----------
    rank
        How many rows are not determined.
    squares
        Each path's Mahalanobis distance.
    determined
        The sites whose values follow from the others'.
    clashes
        Noise-free rows that differ from an earlier one at the same point.
    impossible
        Other rows whose values the model rules out.
    required
        The values that it has for those.
    """

    logpdf: Array
    rank: int
    squares: Array = np.empty(0)
    determined: Index = _NO_ROWS
    clashes: Index = _NO_ROWS
    impossible: Index = _NO_ROWS
    required: Array = np.empty(0)


class Gaussian(ABC):
    """A process at some rows, plus independent noise. `mean` and `noise` may have shape (1,)."""

    count: int
    noise: Array
    device: Device

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def unique(self) -> UniqueInputs: ...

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
        """Fill `out` with paths at the sites, without the mean or the noise."""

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
        if self.noise.any():
            add_normals(out, self.noise, key, Stream.NOISE, first)

    def add_mean(self, out: Array) -> None:
        if self.mean.any():
            device = device_of(out)
            mean = device.put(self.mean)
            groups = row_groups(len(out), self.count, device)
            for_each(lambda rows: np.add(out[rows], mean, out=out[rows]), groups, device)

    def density_by(self, whiten: Callable[[Array], Whitened], paths: Array) -> Density:
        """Score paths, given the means to whiten their merged residuals."""
        unique, residuals = self.unique, np.subtract(paths, self.mean, order="C")
        merged = unique.merge(residuals)
        squares: Array = np.zeros(len(paths))
        log_det, rank = 0.0, len(unique)
        clashes: Index = _NO_ROWS
        if unique.repeats:
            squares, log_det, exact_rows, deviations = unique.scatter(residuals, merged)
            rank = self.count - len(exact_rows) + int((unique.noise == 0).sum())
            if len(exact_rows):
                wrong = abs(deviations) > self._rounding(paths)
                squares[wrong.any(axis=1)], clashes = np.inf, exact_rows[wrong[0]]

        white = whiten(merged)
        squares += np.einsum("ij,ij->i", white.residuals, white.residuals)
        free = len(unique) - len(white.determined)
        logpdf = -0.5 * (squares + (log_det + white.log_det + free * math.log(math.tau)))
        density = Density(logpdf, rank - len(white.determined), squares, white.determined, clashes)
        if not len(white.determined):
            return density
        tolerance = 10 * white.slack * self._amplitude(paths) + self._rounding(paths)
        wrong = abs(white.misfit) > tolerance
        logpdf[wrong.any(axis=1)] = -np.inf
        rows, misfit = unique.first_rows[white.determined[wrong[0]]], white.misfit[0, wrong[0]]
        order = np.argsort(rows)
        return density._replace(impossible=rows[order], required=(paths[0, rows] - misfit)[order])

    def _rounding(self, paths: Array) -> Array:
        return 8 * EPSILON * (abs(paths).max(axis=1, keepdims=True) + abs(self.mean).max())

    def _amplitude(self, paths: Array) -> Array:
        """How many times larger than expected each path is, and so are its rounding errors."""
        expected = math.sqrt(self.largest_prior_variance()) or math.inf
        return np.maximum(1, abs(paths - self.mean).max(axis=1, keepdims=True) / expected)

    @abstractmethod
    def largest_prior_variance(self) -> float: ...
