"""Observations that a process is conditioned on, checked to be possible."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covary.errors import ConflictError
from covary.inference.finite_gp import FiniteGP, bind
from covary.inference.gaussian import Density, Mask
from covary.inference.joining import aligned, join, serves, under
from covary.inputs.arrays import Array, Index
from covary.planner import Method
from covary.runtime.devices import Device
from covary.solvers.protocol import Online, Whitened
from covary.structures.matrices import variances

_ROWS_NAMED = 5


class Data:
    """Observed values, and their distribution under the prior.

    Attributes
    ----------
    first
        The distribution of the first of them, whose kernel, method and device serve all.
    """

    def __init__(self, prior: FiniteGP, values: Array) -> None:
        self.prior = self.first = prior
        self.values, self.count = values, prior.count

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self.prior, self.values)

    @cached_property
    def density(self) -> Density:
        return self.prior.density(self.values[None])

    @cached_property
    def residuals(self) -> Array:
        """One merged value a unique input, less the mean: shape (1, inputs)."""
        return self.prior.merged.values((self.values - self.prior.mean)[None])[0]

    @cached_property
    def independent(self) -> Data | None:
        """The same without the determined points, if that leaves any."""
        keep = ~self.prior.unique.rows_at(self.density.determined)
        if keep.all():
            return self
        return Data(self.prior.subset(keep), self.values[keep]) if keep.any() else None

    def by_method(self, method: Method, device: Device) -> Data:
        if method == self.first.binding.method and device is self.first.device:
            return self
        old = self.prior
        prior = bind(
            old.kernel, old.binding.layout, old.mean, old.noise, method, old.binding.trend, device
        )
        return observe(prior, self.values)

    def aligned(self, query: FiniteGP) -> tuple[Data, FiniteGP]:
        """These data and some new rows, under one kernel."""
        if serves(self.first, query):
            return self, under(query, self.first.kernel)
        prior, query = aligned(self.prior, query)
        return Data(prior, self.values), query

    def precedes(self, later: FiniteGP) -> bool:
        """Whether the data's online summary is all that some new rows need."""
        first = self.first
        if not (first.structure.components and serves(first, later)):
            return False
        if (first.binding.method, first.device) != (later.binding.method, later.device):
            return False
        # A value at the last time itself must not share a white part, or be determined.
        time, last = later.rows[:, first.structure.time_column].min(), self.last_time
        is_later = time > last or (time == last and later.noise.all() and not first.structure.white)
        return bool(is_later) and self.online is not None

    @property
    def last_time(self) -> float:
        return self.prior.unique.points[-1, self.prior.structure.time_column]

    @cached_property
    def online(self) -> Online | None:
        return self.prior.factor.online(self.residuals)

    def follow(self, later: FiniteGP, paths: Array) -> tuple[Density, Online]:
        """The density of some rows that it `precedes`, and the online summary after them."""
        online, later = self.online, under(later, self.first.kernel)

        def whiten(merged: Array) -> Whitened:
            nonlocal online
            assert online
            whitened, online = online.whiten(later.unique.points, later.diagonal, merged)
            return whitened

        density = later.density_by(whiten, paths)
        assert online
        return density, online


class _Piece(NamedTuple):
    before: _Piece | None
    rows: Array
    mean: Array
    noise: Array
    values: Array


class Streamed(Data):
    """Data that came in order of time. They are joined only if something needs them all."""

    def __init__(self, earlier: Data, later: FiniteGP, values: Array, online: Online) -> None:
        self.first, self.count, self.online = earlier.first, earlier.count + len(values), online
        before = (
            earlier._last
            if isinstance(earlier, Streamed)
            else self._piece(None, earlier.prior, earlier.values)
        )
        self._last: _Piece = self._piece(before, later, values.copy())

    @property
    def last_time(self) -> float:
        assert self.online
        return self.online.time

    @cached_property
    def prior(self) -> FiniteGP:  # type: ignore[override]
        first, (rows, mean, noise) = self.first, map(self._joined, ("rows", "mean", "noise"))
        return first.on_rows(rows, mean, noise)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return self._joined("values")

    def _piece(self, before: _Piece | None, prior: FiniteGP, values: Array) -> _Piece:
        rows = self.first.operator.adopt(prior.rows, prior.operator)
        return _Piece(before, rows, *np.broadcast_arrays(prior.mean, prior.noise, values))

    def _joined(self, name: str) -> Array:
        parts, piece = [], self._last
        while piece.before:
            parts.append(getattr(piece, name))
            piece = piece.before
        return np.concatenate([getattr(piece, name), *parts[::-1]])


def _allows_any_values(prior: FiniteGP) -> bool:
    """Whether that is sure without their density. A matrix can lose noise in its rounding."""
    if np.count_nonzero(prior.noise) < len(prior.noise) or not prior.diagonal.all():
        return False
    if (formula := prior.structure.full_rank) and not formula.stationary:
        variances(formula, prior.unique.points[[0, -1]])  # which refuses any that overflow
    prior.factor  # noqa: B018 (what cannot be factored is refused now)
    return prior.choice("logpdf").algorithm.is_recursive


def observe(
    prior: FiniteGP, values: Array, missing: Mask | None = None, earlier: Data | None = None
) -> Data:
    """The values that are not missing, after any earlier ones. Raises if they cannot all hold."""
    if missing is not None:
        prior, values = prior.subset(~missing), values[~missing]
    if earlier and earlier.precedes(prior):
        density, online = earlier.follow(prior, values[None])
        if not (len(density.determined) or len(density.clashes)):
            return Streamed(earlier, prior, values, online)
    if earlier:
        data = Data(join(earlier.prior, prior), np.append(earlier.values, values))
    else:
        data = Data(prior, values.copy())
    if _allows_any_values(data.prior):
        return data
    clashes, impossible = data.density.clashes, data.density.impossible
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
        unique = data.prior.unique
        twin = unique.spread(unique.first_rows)[clashes[0]]
        raise ConflictError(
            f"The data have duplicate x with different y and zero noise: "
            f"{name(np.sort([twin, clashes[0]]))}. Give noise=, or drop one of them."
        )
    raise ConflictError(
        f"y conflicts with the model at {name(impossible)}. The model and the other rows leave no "
        f"doubt there: {'the first' if len(impossible) > 1 else 'it'} must be "
        f"{data.density.required[0]:.10g}. Give noise=, or more of it, or change the mean, "
        "or take a kernel that allows rougher paths."
    )
