"""Observations that a process is conditioned on, checked to be possible."""

from typing import Any, NamedTuple

import numpy as np

from covary.caching import cached_property
from covary.devices import Device
from covary.errors import ConflictError
from covary.inputs import Array, Index
from covary.planner import Method
from covary.process.law import Mask, Score
from covary.process.prior import Prior
from covary.solvers.markov.frontier import Frontier
from covary.solvers.protocol import Whitened

_ROWS_NAMED = 5


class Data:
    """Observed values, and their law under the prior.

    Attributes
    ----------
    first
        The law of the first of them, which has the kernel, the method and the device of all.
    """

    def __init__(self, prior: Prior, values: Array) -> None:
        self.prior = self.first = prior
        self.values, self.count = values, prior.count

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self.prior, self.values)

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
        if method == self.first.method and device is self.first.device:
            return self
        old = self.prior
        prior = Prior(old.kernel, old.layout, old.mean, old.noise, method, old.trend, device)
        return observe(prior, self.values)

    def aligned(self, query: Prior) -> tuple["Data", Prior]:
        """These data and some new rows, under one kernel."""
        if self.first.serves(query):
            return self, query.under(self.first.kernel)
        prior, query = self.prior.aligned(query)
        return Data(prior, self.values), query

    def precedes(self, later: Prior) -> bool:
        """Whether the data's frontier is all that some new rows need."""
        first = self.first
        if not (first.structure.chains and first.serves(later)):
            return False
        if (first.method, first.device) != (later.method, later.device):
            return False
        # A value at the last time itself must not share a white part, or be determined.
        time, last = later.rows[:, first.structure.time_column].min(), self.last_time
        is_later = time > last or (time == last and later.noise.all() and not first.structure.white)
        return bool(is_later) and self.frontier is not None

    @property
    def last_time(self) -> float:
        return self.prior.sites.points[-1, self.prior.structure.time_column]

    @cached_property
    def frontier(self) -> Frontier | None:
        return Frontier.of(self.prior.solver, self.residuals)

    def follow(self, later: Prior, paths: Array) -> tuple[Score, Frontier]:
        """Score some rows that it `precedes`. Also gives the frontier after them."""
        frontier, later = self.frontier, later.under(self.first.kernel)

        def whiten(merged: Array) -> Whitened:
            nonlocal frontier
            assert frontier
            whitened, frontier = frontier.whiten(later.sites.points, later.problem.diagonal, merged)
            return whitened

        score = later.score_by(whiten, paths)
        assert frontier
        return score, frontier


class _Piece(NamedTuple):
    before: "_Piece | None"
    rows: Array
    mean: Array
    noise: Array
    values: Array


class Streamed(Data):
    """Data that came in order of time. They are joined only if something needs them all."""

    def __init__(self, earlier: Data, later: Prior, values: Array, frontier: Frontier) -> None:
        self.first, self.count, self.frontier = earlier.first, earlier.count + len(values), frontier
        before = (
            earlier._last
            if isinstance(earlier, Streamed)
            else self._piece(None, earlier.prior, earlier.values)
        )
        self._last: _Piece = self._piece(before, later, values.copy())

    @property
    def last_time(self) -> float:
        assert self.frontier
        return self.frontier.past.time

    @cached_property
    def prior(self) -> Prior:  # type: ignore[override]
        first, (rows, mean, noise) = self.first, map(self._joined, ("rows", "mean", "noise"))
        return Prior(first.kernel, rows, mean, noise, first.method, first.trend, first.device)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return self._joined("values")

    def _piece(self, before: _Piece | None, prior: Prior, values: Array) -> _Piece:
        rows = self.first.scheme.adopt(prior.rows, prior.scheme)
        return _Piece(before, rows, *np.broadcast_arrays(prior.mean, prior.noise, values))

    def _joined(self, name: str) -> Array:
        parts, piece = [], self._last
        while piece.before:
            parts.append(getattr(piece, name))
            piece = piece.before
        return np.concatenate([getattr(piece, name), *parts[::-1]])


def observe(
    prior: Prior, values: Array, missing: Mask | None = None, earlier: Data | None = None
) -> Data:
    """The values that are not missing, after any earlier ones. Raises if they cannot all hold."""
    if missing is not None:
        prior, values = prior.subset(~missing), values[~missing]
    if earlier and earlier.precedes(prior):
        score, frontier = earlier.follow(prior, values[None])
        if not (len(score.determined) or len(score.clashes)):
            return Streamed(earlier, prior, values, frontier)
    if earlier:
        data = Data(earlier.prior.join(prior), np.append(earlier.values, values))
    else:
        data = Data(prior, values.copy())
    if data.prior.allows_any_values:
        return data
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
