"""From rows in any order, with repeats, to the distinct sorted points that solvers work on."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.compiled import replicates
from covary.compiled.jit import Table
from covary.inputs.arrays import Array, Index, all_true, at_rows
from covary.inputs.lattice import Lattice, rows_of
from covary.runtime.threads import in_bands


def _rises(values: Array) -> bool:
    return all_true(values[1:] > values[:-1])


def _taken(rows: Array, chosen: Index) -> Array:
    out = np.empty((len(chosen), rows.shape[1]))
    in_bands(lambda band: rows.take(chosen[band], 0, out[band], "clip"), len(out), out.shape[1])
    return out


class UniqueInputs:
    """The distinct points among some rows, sorted by the `lead` column and then by the others.

    Attributes
    ----------
    layout
        One row an input, or the lattice that they are.
    index
        The input of each row, or None if the rows are distinct and sorted.
    """

    def __init__(self, rows: Array | Lattice, noise: Array, lead: int = 0) -> None:
        self.layout = rows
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
            # The least noisy row of each input comes first, and stands for it.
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

    @cached_property
    def first_rows(self) -> Index:
        """The least noisy row of each input."""
        if self.index is None:
            return np.arange(len(self))
        return self._order[self._starts] if self.repeats else self._order

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value an input to one a row, along the last axis."""
        return values if self.index is None else values.take(self.index, axis=-1)

    def rows_at(self, unique: Index) -> NDArray[np.bool_]:
        chosen = np.zeros(len(self), dtype=bool)
        chosen[unique] = True
        return self.spread(chosen)

    @cached_property
    def tables(self) -> tuple[Table, Table]:
        """The first and the later rows, as `compiled.replicates` takes them."""
        assert self.index is not None
        is_later = np.ones(len(self._order), dtype=bool)
        is_later[self._starts] = False
        later = self._order[is_later]
        return self.first_rows[None].astype(np.int64), np.array([later, self.index[later]])


class Merged:
    """Noisy observations, as one for each unique input.

    Those at one input have a precision-weighted mean, which is all that they say about the process,
    and a scatter around it, which is independent of that mean.

    Attributes
    ----------
    noise
        The variance of each mean's error, with shape (1,) if all are alike.
    log_det
        The scatter's part of the log determinant, with its factors of 2 pi.
    """

    log_det = 0.0

    def __init__(self, unique: UniqueInputs, noise: Array) -> None:
        self._unique, self._row_noise, self.noise = unique, noise, noise
        self.count = len(unique.layout)
        if unique.repeats:
            firsts, later = unique.tables
            self.noise, self._gains = np.empty(firsts.shape[1]), np.empty(later.shape)
            self.log_det = replicates.merge_noise(firsts, later, noise, self.noise, self._gains)
        elif unique.index is not None and len(noise) > 1:
            self.noise = noise[unique.first_rows]

    def values(self, paths: Array) -> tuple[Array, Array | None]:
        """Each path's means, and the Mahalanobis distance of any scatter."""
        unique = self._unique
        if not unique.repeats:
            return paths if unique.index is None else paths.take(unique.first_rows, axis=1), None
        means, squares = np.empty((len(paths), len(self.noise))), np.empty(len(paths))
        replicates.merge_values(*unique.tables, self._gains, paths, means, squares)
        return means, squares

    @property
    def copies(self) -> Index:
        """The noise-free rows that repeat an earlier one. They can have no scatter."""
        later = self._unique.tables[1][0]
        if np.count_nonzero(self._row_noise) == len(self._row_noise):
            return later[:0]
        return np.sort(later[np.zeros(len(later)) + at_rows(self._row_noise, later) == 0])

    def by_row(self, residuals: Array, solved: Array, precision: Array) -> tuple[Array, Array]:
        """From K⁻¹y and the diagonal of K⁻¹ for the means, to the same two for one path's rows."""
        if not self._unique.repeats:
            return self._unique.spread(solved), self._unique.spread(precision)
        out, means = np.empty((2, len(residuals))), self.values(residuals[None])[0][0]
        arrays = self._row_noise, self.noise, residuals, means, solved, precision
        replicates.unmerge(*self._unique.tables, *map(np.ascontiguousarray, arrays), out)  # type: ignore[call-arg]
        return out[0], out[1]
