"""Observations that a process is conditioned on, checked to be possible."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.devices import Device
from covary.errors import ConflictError
from covary.inputs import Array, Index
from covary.planner import Method
from covary.process.law import Mask, Score
from covary.process.prior import Prior

_ROWS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Data:
    """Observed values, and their law under the prior."""

    prior: Prior
    values: Array

    @cached_property
    def score(self) -> Score:
        return self.prior.score(self.values[None])

    @cached_property
    def residuals(self) -> Array:
        """One merged value a site, less the mean: shape (1, sites)."""
        return self.prior.sites.merge(self.values - self.prior.mean)[None]

    @cached_property
    def independent(self) -> "Data | None":
        """The same without the determined points, if that leaves any."""
        keep = ~self.prior.sites.rows_at(self.score.determined)
        if keep.all():
            return self
        return Data(self.prior.subset(keep), self.values[keep]) if keep.any() else None

    def by_method(self, method: Method, device: Device) -> "Data":
        old = self.prior
        if method == old.method and device is old.device:
            return self
        prior = Prior(old.kernel, old.layout, old.mean, old.noise, method, old.trend, device)
        return observe(prior, self.values)


def observe(
    prior: Prior, values: Array, missing: Mask | None = None, earlier: Data | None = None
) -> Data:
    """The values that are not missing, after any earlier ones. Raises if they cannot all hold."""
    if missing is not None:
        prior, values = prior.subset(~missing), values[~missing]
    if earlier:
        data = Data(earlier.prior.join(prior), np.append(earlier.values, values))
    else:
        data = Data(prior, values.copy())
    clashes, impossible = data.score.clashes, data.score.impossible
    if not len(clashes) and not len(impossible):
        return data

    def name(rows: Index) -> str:
        given = np.arange(len(values)) if missing is None else np.flatnonzero(~missing)
        new = rows[:_ROWS_NAMED] - (len(data.values) - len(values))
        labels = [f"row {given[row]}" if row >= 0 else "an earlier observation" for row in new]
        named = [
            f"{label} (y = {data.values[row]})" for label, row in zip(labels, rows, strict=False)
        ]
        if len(rows) > _ROWS_NAMED:
            named.append(f"{len(rows) - _ROWS_NAMED:,} more")
        return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))

    if len(clashes):
        sites = data.prior.sites
        twin = sites.spread(sites.first_rows)[clashes[0]]
        raise ConflictError(
            f"The data have duplicate x with different y and zero noise: "
            f"{name(np.sort([twin, clashes[0]]))}. Give noise=, or drop one of them."
        )
    raise ConflictError(
        f"y conflicts with the model at {name(impossible)}. The model and the other rows leave no "
        f"doubt there: {'the first' if len(impossible) > 1 else 'it'} must be "
        f"{data.score.required[0]:.10g}. Give noise=, or more of it, or change the mean, or take a "
        "kernel that allows rougher paths."
    )
