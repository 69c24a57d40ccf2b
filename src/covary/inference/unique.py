"""From rows in any order, with repeats, to the distinct sorted points that solvers work on."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.inputs.arrays import Array, Index
from covary.inputs.lattice import Lattice, rows_of
from covary.runtime.caching import cached_property
from covary.runtime.threads import in_bands


def _rises(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _taken(rows: Array, chosen: Index) -> Array:
    out = np.empty((len(chosen), rows.shape[1]))
    in_bands(lambda band: rows.take(chosen[band], 0, out[band], "clip"), len(out), out.shape[1])
    return out


class UniqueInputs:
    """The distinct points among some rows, sorted by the `lead` column and then by the others.

    Observations at one site have a precision-weighted mean, which is all that they say about the
    process, and a scatter around it, which is independent of that mean.

    Attributes
    ----------
    layout
        One row a site, or the lattice that they are.
    index
        The site of each row, or None if rows and sites are the same.
    """

    def __init__(self, rows: Array | Lattice, noise: Array, lead: int = 0) -> None:
        self.layout, self._row_noise = rows, noise
        self.index: Index | None = None
        self.repeats = False
        if isinstance(rows, Lattice) and not lead and self._sort_axes(rows):
            return
        rows = rows_of(rows)
        key = rows[:, lead]
        if all(in_bands(lambda band: _rises(key[band.start : band.stop + 1]), len(key), 1)):
            return
        order, is_first = key.argsort(), np.ones(len(rows), dtype=bool)
        ordered = key[order]
        np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
        if (len(noise) > 1 or rows.shape[1] > 1) and not is_first.all():
            is_tied = ~is_first
            is_tied[:-1] |= is_tied[1:]
            tied = np.sort(order[is_tied])
            # The least noisy row of each site comes first, and stands for it.
            keys = [noise[tied]] if len(noise) > 1 else []
            order[is_tied] = tied = tied[
                np.lexsort(np.vstack([*keys, rows[tied].T[::-1], key[tied]]))
            ]
            is_first[np.flatnonzero(is_tied)[1:]] = (rows[tied[1:]] != rows[tied[:-1]]).any(axis=1)
        self._order, self._starts = order, is_first.nonzero()[0]
        self.repeats = len(self._starts) < len(rows)
        self.layout = _taken(rows, order[self._starts] if self.repeats else order)
        self.index = np.empty(len(rows), dtype=np.intp)
        self.index[order] = is_first.cumsum() - 1

    def __len__(self) -> int:
        return len(self.layout)

    @property
    def points(self) -> Array:
        return rows_of(self.layout)

    def _sort_axes(self, lattice: Lattice) -> bool:
        """That sorts its points, unless an axis has repeats."""
        if all(map(_rises, lattice.axes)):
            return True
        axes, places = zip(
            *(np.unique(axis, return_inverse=True) for axis in lattice.axes), strict=True
        )
        if tuple(map(len, axes)) != lattice.shape:
            return False
        self.layout, self._starts = Lattice(axes), np.arange(len(lattice))
        self.index = self._starts.reshape(lattice.shape)[np.ix_(*places)].ravel()
        self._order = np.empty_like(self.index)
        self._order[self.index] = self._starts
        return True

    def with_noise(self, noise: Array) -> "UniqueInputs":
        """The same sites, for a noise that ranks the rows as before."""
        unique = object.__new__(UniqueInputs)
        vars(unique).update(vars(self), _row_noise=noise)
        for name in ("noise", "_each_noise", "_weights"):
            vars(unique).pop(name, None)
        return unique

    @cached_property
    def first_rows(self) -> Index:
        """The least noisy row of each site."""
        if self.index is None:
            return np.arange(len(self))
        return self._order[self._starts] if self.repeats else self._order

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value a site to one a row, along the last axis."""
        return values if self.index is None else values.take(self.index, axis=-1)

    def rows_at(self, unique: Index) -> NDArray[np.bool_]:
        chosen = np.zeros(len(self), dtype=bool)
        chosen[unique] = True
        return self.spread(chosen)

    def merge(self, values: Array) -> Array:
        """From one observation a row to one a site, along the last axis."""
        if self.index is None:
            return values
        first = values.take(self.first_rows, axis=-1)
        if not self.repeats:
            return first
        weighted = self._weights * (values - self.spread(first))
        return first + self._total(weighted) / self._total(self._weights)

    @cached_property
    def noise(self) -> Array:
        """The noise variance of each merged observation, with shape (1,) if all are alike."""
        if self.index is None or (len(self._row_noise) == 1 and not self.repeats):
            return self._row_noise
        least = self._each_noise[self.first_rows]
        return least / self._total(self._weights) if self.repeats else least

    def scatter(self, values: Array, merged: Array) -> tuple[Array, float, Index, Array]:
        """For paths with repeats: the squares and the log determinant of the scatter.

        Also the rows with no noise, which can have no scatter, and what they do have.
        """
        deviations = values - self.spread(merged)
        exact = (self._each_noise == 0).nonzero()[0]
        variances, merged_variances = (
            np.where(noise > 0, math.tau * noise, 1.0) for noise in (self._each_noise, self.noise)
        )
        log_det = np.log(variances).sum() - np.log(merged_variances).sum()
        misfit, deviations[:, exact] = deviations[:, exact], 0
        return math.tau * (deviations**2 / variances).sum(axis=1), log_det, exact, misfit

    def unmerge(self, values: Array, solved: Array, precision: Array) -> tuple[Array, Array]:
        """A `Sensitivity` at rows with repeats, from that of their merged values."""
        first, share = self.first_rows, self._weights / self.spread(self._total(self._weights))
        with np.errstate(divide="ignore", invalid="ignore"):  # rows with no noise
            row_precision = 1 / self._each_noise
            deviations = np.where(
                np.isinf(row_precision),
                0,
                row_precision * (values - self.spread(self.merge(values))),
            )
            rows = deviations + share * self.spread(solved)
            scatter = row_precision * (1 - share)
            # A site's first row may have no noise, so its part is found from the others'.
            rows[first] = row_precision[first] = 0
            rows[first] = solved - self._total(rows)
            scatter[first] = share[first] * self._total(row_precision)
        return rows, scatter + share**2 * self.spread(precision)

    @cached_property
    def _each_noise(self) -> Array:
        return np.zeros(len(self._order)) + self._row_noise

    @cached_property
    def _weights(self) -> Array:
        """Each row's precision, relative to that of its site's first row."""
        noise = self._each_noise
        weights = self.spread(noise[self.first_rows]) / np.where(noise > 0, noise, 1.0)
        weights[self.first_rows] = 1
        return weights

    def _total(self, values: Array) -> Array:
        return np.add.reduceat(values.take(self._order, axis=-1), self._starts, axis=-1)
