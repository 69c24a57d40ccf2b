"""The law of a process at some rows, given observations at others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covary.compiled.normals import Stream, add_normals, other_key
from covary.errors import KernelError
from covary.inference.data import Data, Streamed
from covary.inference.finite_gp import FiniteGP
from covary.inference.gaussian import Density, Gaussian, Mask
from covary.inference.unique import UniqueInputs
from covary.inputs.arrays import ZERO, Array, Index, at_rows
from covary.planner import ON_LATTICES, Plan, keeps_structure, make_plan, matrix_is_cheap
from covary.runtime.caching import cached_property
from covary.runtime.devices import CPU, Device, device_of, to_device_of
from covary.runtime.threads import slices
from covary.solvers.cholesky import Cholesky
from covary.solvers.protocol import Predictor
from covary.solvers.vecchia import Vecchia
from covary.structures.matrices import entries_of, new_matrix


class _Overlap(NamedTuple):
    """New sites that are also data sites, where the observation shares their white part.

    There the value is `share` times the observation, plus the rest times the correlated part,
    plus an independent error. With no noise, `share` is 1.
    """

    new: Index
    old: Index
    share: Array
    variance: Array
    """Of the independent error, at every new site."""


class Conditional(Gaussian):
    def __init__(self, data: Data, query: FiniteGP) -> None:
        self.data, self.query = data.aligned(query)
        self.count, self.noise, self.device = query.count, query.noise, query.device

    @cached_property
    def mean(self) -> Array:
        return self.query.mean + self.unique.spread(self._predict(self.data.residuals)[0])

    @property
    def unique(self) -> UniqueInputs:
        return self.query.unique

    def plan(self, task: str) -> Plan:
        prior, count = self.data.prior, len(self.unique)
        if task == "condition":
            plan = prior.join(self.query).plan(task)
            route = "the prior is conditioned anew, on all the data"
        elif self._needs_matrix(task):
            plan = make_plan(replace(prior.problem, new=self.unique.points), "condition")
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
            plan = prior.join(self.query).plan(task)
            route = "the joint density of the data and the new points is divided by the data's"
        return replace(plan, reasons=(plan.reasons[0], route, *plan.reasons[1:]))

    def subset(self, keep: Mask) -> "Conditional":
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
        noise = old.noise + self._predictor.rounding()
        # Without structure, each batch takes all the covariances with the data again.
        values = CPU.batch * (1 if self._keeps_structure else 8)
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
        joint = data.prior.join(self.query)
        scores = [
            joint.density(np.hstack([np.tile(data.values, (len(paths[batch]), 1)), paths[batch]]))
            for batch in slices(len(paths), CPU.batch // joint.count)
        ]
        logpdf = np.concatenate([density.logpdf for density in scores]) - data.density.logpdf
        old, new = np.split(joint.unique.rows_at(scores[0].determined), [data.prior.count])
        if (old & (data.prior.noise == 0)).any():
            # The solver kept new points in the place of data, so the densities do not divide.
            # The new points that it dropped still add nothing, and seldom leave many.
            keep, possible = ~new | (self.noise > 0), np.isfinite(logpdf)
            logpdf[possible] = 0
            if keep.any():
                logpdf += self.subset(keep)._density_by_matrix(paths[:, keep]).logpdf
        return Density(logpdf, max(0, scores[0].rank - data.density.rank))

    def _density_by_matrix(self, paths: Array) -> Density:
        return self.density_by(self._factor(self.unique.noise).whiten, paths)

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
        if self._keeps_structure and self.query.method not in ON_LATTICES:
            return False
        if task != "sample" or self.query.method == "dense":
            return True
        if isinstance(self.query.method, Vecchia):
            return False
        if self.query.method is None and matrix_is_cheap(
            len(self.data.prior.unique), len(self.unique)
        ):
            return True
        return self._joint.plan("sample").method == "dense"

    @cached_property
    def _keeps_structure(self) -> bool:
        return keeps_structure(self.data.prior.plan("condition"))

    @cached_property
    def _predictor(self) -> Predictor:
        return self.data.prior.solver_to_predict(self.unique.points).predictor(self.unique.points)

    @cached_property
    def _joint(self) -> FiniteGP:
        """The centred, noise-free prior at the data's sites and then the new ones."""
        prior, method = self.data.prior, self.query.method
        rows = np.vstack([prior.unique.points, self.unique.points])
        if method is None and self._keeps_structure:
            method = prior.plan("condition").method
        device = self.device if isinstance(method, Vecchia) else CPU
        return FiniteGP(
            prior.kernel, rows, ZERO, ZERO, method, None, device, core=self.unique.layout
        )

    @cached_property
    def _overlap(self) -> _Overlap:
        prior, variance = self.data.prior, np.zeros(len(self.unique)) + self.query.white
        old = new = np.empty(0, dtype=np.intp)
        if prior.white.any() or not prior.unique.noise.all():
            index = self._joint.unique.index
            if index is not None:
                count = len(prior.unique)
                _, old, new = np.intersect1d(index[:count], index[count:], True, True)
        white, noise = variance[new], at_rows(prior.unique.noise, old)
        share = np.divide(white, white + noise, out=np.ones(len(new)), where=noise > 0)
        variance[new] = share * noise
        return _Overlap(new, old, share, variance)


class Forecast(Conditional):
    """At rows that the data precede. Moments and densities take no time that grows with those."""

    @cached_property
    def mean(self) -> Array:
        return self.query.mean + self.unique.spread(self._moments[0])

    def latent_variance(self) -> Array:
        return self.unique.spread(self._moments[1] + self.query.white)

    def subset(self, keep: Mask) -> "Forecast":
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
