"""The Gaussian law of some rows. Drawing and scoring are written here, once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from covary.compiled.normals import Stream, add_normals
from covary.devices import Device, device_of, take_columns
from covary.inputs import EPSILON, Array, Index
from covary.planner import Plan
from covary.process.sites import Sites
from covary.solvers.protocol import Whitened
from covary.structures.matrices import add_to_diagonal
from covary.threads import for_each, row_groups, slices

Mask = NDArray[np.bool_]

_NO_ROWS = np.empty(0, dtype=np.intp)


class Score(NamedTuple):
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


class Law(ABC):
    """A process at some rows, plus independent noise. `mean` and `noise` may have shape (1,)."""

    count: int
    noise: Array
    device: Device

    @property
    @abstractmethod
    def mean(self) -> Array: ...

    @property
    @abstractmethod
    def sites(self) -> Sites: ...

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
        """The device whose arrays `draw_sites` fills."""

    @abstractmethod
    def draw_sites(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths at the sites, without the mean or the noise."""

    @abstractmethod
    def score(self, paths: Array) -> Score: ...

    def covariance(self) -> Array:
        covariance = self.latent_covariance()
        add_to_diagonal(covariance, self.noise)
        return covariance

    def draw_centred(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths number `first`, `first` + 1, and so on, less the mean."""
        source, index = self.where_drawn(len(out)), self.sites.index
        if index is None and source is device_of(out):
            self.draw_sites(out, key, first)
        else:
            for batch in slices(len(out), self.device.batch // len(self.sites)):
                at_sites = source.xp.empty((len(out[batch]), len(self.sites)))
                self.draw_sites(at_sites, key, first + batch.start)
                if index is None:
                    out[batch] = device_of(out).put(at_sites)
                else:
                    take_columns(at_sites, index, out[batch])
        if self.noise.any():
            add_normals(out, self.noise, key, Stream.NOISE, first)

    def add_mean(self, out: Array) -> None:
        if self.mean.any():
            device = device_of(out)
            mean, groups = device.put(self.mean), row_groups(len(out), self.count, device)
            for_each(lambda rows: np.add(out[rows], mean, out=out[rows]), groups, device)

    def score_by(self, whiten: Callable[[Array], Whitened], paths: Array) -> Score:
        """Score paths, given the means to whiten their merged residuals."""
        sites, residuals = self.sites, np.subtract(paths, self.mean, order="C")
        merged = sites.merge(residuals)
        squares: Array = np.zeros(len(paths))
        log_det, rank = 0.0, len(sites)
        clashes: Index = _NO_ROWS
        if sites.repeats:
            squares, log_det, exact_rows, deviations = sites.scatter(residuals, merged)
            rank = self.count - len(exact_rows) + int((sites.noise == 0).sum())
            if len(exact_rows):
                wrong = abs(deviations) > self._rounding(paths)
                squares[wrong.any(axis=1)], clashes = np.inf, exact_rows[wrong[0]]

        white = whiten(merged)
        squares += np.einsum("ij,ij->i", white.residuals, white.residuals)
        free = len(sites) - len(white.determined)
        logpdf = -0.5 * (squares + (log_det + white.log_det + free * math.log(math.tau)))
        score = Score(logpdf, rank - len(white.determined), squares, white.determined, clashes)
        if not len(white.determined):
            return score
        tolerance = 10 * white.slack * self._amplitude(paths) + self._rounding(paths)
        wrong = abs(white.misfit) > tolerance
        logpdf[wrong.any(axis=1)] = -np.inf
        rows, misfit = sites.first_rows[white.determined[wrong[0]]], white.misfit[0, wrong[0]]
        order = np.argsort(rows)
        return score._replace(impossible=rows[order], required=(paths[0, rows] - misfit)[order])

    def _rounding(self, paths: Array) -> Array:
        return 8 * EPSILON * (abs(paths).max(axis=1, keepdims=True) + abs(self.mean).max())

    def _amplitude(self, paths: Array) -> Array:
        """How many times larger than expected each path is, and so are its rounding errors."""
        expected = math.sqrt(self.largest_prior_variance()) or math.inf
        return np.maximum(1, abs(paths - self.mean).max(axis=1, keepdims=True) / expected)

    @abstractmethod
    def largest_prior_variance(self) -> float: ...
