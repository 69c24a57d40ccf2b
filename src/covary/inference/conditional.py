"""The distribution of a process at some rows, given observations at others."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.compiled.normals import Stream, add_normals, other_key
from covary.errors import KernelError
from covary.inference.data import Data, Streamed
from covary.inference.finite_gp import FiniteGP, bind
from covary.inference.gaussian import Density, Gaussian, Mask
from covary.inference.joining import join
from covary.inference.unique import Merged, UniqueInputs
from covary.inputs.arrays import ZERO, Array, Index, at_rows
from covary.planner import Choice, Plan, algorithm_of, matrix_is_cheap
from covary.runtime.devices import CPU, Device, device_of, to_device_of
from covary.runtime.threads import slices
from covary.solvers.cholesky import Cholesky
from covary.solvers.protocol import Predictor
from covary.structures.matrices import entries_of, new_matrix


class _Overlap(NamedTuple):
    """New inputs that are also the data's, where the observation shares their white part.

    There the value is `share` times the observation, plus the rest times the correlated part,
    plus an independent error. With no noise, `share` is 1.
    """

    new: Index
    old: Index
    share: Array
    variance: Array
    """Of the independent error, at every new input."""


class Conditional(Gaussian):
    def __init__(self, data: Data, query: FiniteGP) -> None:
        self.data, self.query = data.aligned(query)
        self.count, self.noise, self.device = query.count, query.noise, query.device

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        return self.query.mean + self.unique.spread(self._predict(self.data.residuals)[0])

    @property
    def unique(self) -> UniqueInputs:  # type: ignore[override]
        return self.query.unique

    @property
    def merged(self) -> Merged:  # type: ignore[override]
        return self.query.merged

    def plan(self, task: str) -> Plan:
        prior, count = self.data.prior, len(self.unique)
        if task == "condition":
            plan = join(prior, self.query).plan(task)
            route = "the prior is conditioned anew, on all the data"
        elif self._needs_matrix(task):
            plan = Choice(replace(prior.problem, new=self.unique.points), "condition").plan
            route = f"the posterior's matrix at the m = {count:,} new points is factored"
            cost = f"{plan.cost}, and O(m (n + m)²)"
            plan = replace(
                plan,
                task=task,
                cost=cost,
                memory=plan.memory + 16 * count**2,
                device=self.device.name,
            )
        elif task == "sample":
            plan = self._joint.plan(task)
            route = "a prior draw at the data and the new points is corrected by one solve"
            route += ", on the CPU" * (self.device is not CPU)
        else:
            plan = join(prior, self.query).plan(task)
            route = "the joint density of the data and the new points is divided by the data's"
        return replace(plan, reasons=(plan.reasons[0], route, *plan.reasons[1:]))

    def subset(self, keep: Mask) -> Conditional:
        return Conditional(self.data, self.query.subset(keep))

    def latent_variance(self) -> Array:
        return self.unique.spread(self._unique_variance)

    def latent_covariance(self) -> Array:
        covariance, index = self._unique_covariance(), self.unique.index
        if index is None:
            return covariance
        device = device_of(covariance)
        out = new_matrix(self.count, self.count, device)
        for rows in slices(self.count, device.band):
            out[rows] = entries_of(covariance)(index[rows], index)
        return out

    def largest_prior_variance(self) -> float:
        return self.query.largest_prior_variance()

    def where_drawn(self, paths: int) -> Device:
        return self.device if self.device is not CPU and self._needs_matrix("sample") else CPU

    def draw_unique(self, out: Array, key: int, first: int) -> None:
        # The data may be a draw with this same seed, and must not share its normals.
        key = other_key(key, self.data.count)
        if self._needs_matrix("sample"):
            self._sampler.draw(out, key, first)
            return
        old = self.data.prior.unique
        noise = self.data.prior.merged.noise + self._predictor.rounding()
        # Without structure, each batch takes all the covariances with the data again.
        values = CPU.batch * (1 if self._recursion else 8)
        for batch in slices(len(out), values // self._joint.count):  # Matheron's rule
            joint = np.empty((len(out[batch]), self._joint.count))
            self._joint.draw_centred(joint, key, first + batch.start)
            observed = joint[:, : len(old)].copy()
            if noise.any():
                add_normals(observed, noise, key, Stream.DATA_NOISE, first + batch.start)
            np.subtract(joint[:, len(old) :], self._predict(observed), out=out[batch])
        overlap = self._overlap
        out[:, overlap.new[(overlap.share == 1) & (overlap.variance[overlap.new] == 0)]] = 0

    def density(self, paths: Array) -> Density:
        if self._needs_matrix("logpdf"):
            return self._density_by_matrix(paths)
        data = self.data.independent
        if data is None:
            return self.query.density(paths)
        joint = join(data.prior, self.query)
        batches = [
            joint.density(np.hstack([np.tile(data.values, (len(paths[batch]), 1)), paths[batch]]))
            for batch in slices(len(paths), CPU.batch // joint.count)
        ]
        squares = np.concatenate([batch.squares for batch in batches]) - data.density.squares
        constant = batches[0].constant - data.density.constant
        old, new = np.split(joint.unique.rows_at(batches[0].determined), [data.prior.count])
        if (old & (data.prior.noise == 0)).any():
            # The solver kept new points in the place of data, so the densities do not divide.
            # The new points that it dropped still add nothing, and seldom leave many.
            squares[np.isfinite(squares)] = constant = 0
            if (keep := ~new | (self.noise > 0)).any():
                kept = self.subset(keep)._density_by_matrix(paths[:, keep])
                squares, constant = squares + kept.squares, kept.constant
        return Density(squares, constant, max(0, batches[0].rank - data.density.rank))

    def _density_by_matrix(self, paths: Array) -> Density:
        return self.density_by(self._factor(self.merged.noise).whiten, paths)

    def _predict(self, observed: Array) -> Array:
        mean, overlap = self._predictor.mean(observed), self._overlap
        mean[:, overlap.new] *= 1 - overlap.share
        mean[:, overlap.new] += overlap.share * observed[:, overlap.old]
        return mean

    @cached_property
    def _unique_variance(self) -> Array:
        variance, overlap = self._predictor.variance(), self._overlap
        structure = self.query.structure
        if not structure.known_psd and variance.min() < -1e-6 * self.largest_prior_variance():
            raise KernelError(
                "The Custom kernel is not a covariance at the data and the new points together: "
                "a posterior variance is negative. covary.check(kernel, x) shows where."
            )
        variance[overlap.new] *= (1 - overlap.share) ** 2
        return np.maximum(variance, 0) + overlap.variance

    def _unique_covariance(self) -> Array:
        covariance, overlap = self._predictor.covariance(), self._overlap
        kept = to_device_of(1 - overlap.share, covariance)
        covariance[overlap.new] *= kept[:, None]
        covariance[:, overlap.new] *= kept
        for rows in slices(len(covariance), device_of(covariance).band):
            covariance[rows.stop :, rows] = covariance[rows, rows.stop :].T
            corner = np.triu(covariance[rows, rows])
            covariance[rows, rows] = corner + corner.T
        np.fill_diagonal(covariance, to_device_of(self._unique_variance, covariance))
        return covariance

    def _factor(self, diagonal: Array) -> Cholesky:
        covariance = self._unique_covariance()
        reference = np.maximum(self._predictor.magnitude(), self._unique_variance)
        return Cholesky(entries_of(covariance), diagonal, reference, self.device)

    @cached_property
    def _sampler(self) -> Cholesky:
        return self._factor(ZERO)

    def _needs_matrix(self, task: str) -> bool:
        """Otherwise it goes through the prior at the data and the new points together."""
        forced = algorithm_of(self.query.binding.method)
        if self._recursion and not (forced and forced.needs_grid):
            return False
        if task != "sample" or (forced and forced.forms_matrix):
            return True
        if not forced and matrix_is_cheap(len(self.data.prior.unique), len(self.unique)):
            return True
        return self._joint.choice("sample").algorithm.forms_matrix

    @cached_property
    def _recursion(self) -> str | None:
        """The data's method, if it serves them and any new points together."""
        algorithm = self.data.prior.choice("condition").algorithm
        return algorithm.name if algorithm.is_recursive else None

    @cached_property
    def _predictor(self) -> Predictor:
        return self.data.prior.factor_to_predict(self.unique.points).predictor(self.unique.points)

    @cached_property
    def _joint(self) -> FiniteGP:
        """The centred, noise-free prior at the data's inputs and then the new ones."""
        prior, method = self.data.prior, self.query.binding.method or self._recursion
        rows, forced = np.vstack([prior.unique.points, self.unique.points]), algorithm_of(method)
        device = self.device if forced and not forced.exact else CPU
        return bind(prior.kernel, rows, ZERO, ZERO, method, None, device, core=self.unique.layout)

    @cached_property
    def _overlap(self) -> _Overlap:
        prior, variance = self.data.prior, np.zeros(len(self.unique)) + self.query.white
        old = new = np.empty(0, dtype=np.intp)
        if prior.white.any() or not prior.merged.noise.all():
            index = self._joint.unique.index
            if index is not None:
                count = len(prior.unique)
                _, old, new = np.intersect1d(index[:count], index[count:], True, True)
        white, noise = variance[new], at_rows(prior.merged.noise, old)
        share = np.divide(white, white + noise, out=np.ones(len(new)), where=noise > 0)
        variance[new] = share * noise
        return _Overlap(new, old, share, variance)


class Forecast(Conditional):
    """At rows that the data precede. Moments and densities take no time that grows with those."""

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        return self.query.mean + self.unique.spread(self._moments[0])

    def latent_variance(self) -> Array:
        return self.unique.spread(self._moments[1] + self.query.white)

    def subset(self, keep: Mask) -> Forecast:
        return Forecast(self.data, self.query.subset(keep))

    def density(self, paths: Array) -> Density:
        density = self.data.follow(self.query, paths)[0]
        return super().density(paths) if len(density.determined) else density

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        assert self.data.online
        return self.data.online.forecast(self.unique.points)


def given(data: Data, query: FiniteGP) -> Conditional:
    return (Forecast if isinstance(data, Streamed) and data.precedes(query) else Conditional)(
        data, query
    )
