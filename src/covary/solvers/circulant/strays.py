"""Points off the lattice, drawn given the field on it.

Each is a weighted sum of the field, plus a remainder that is independent of it. The nearest cells
screen off the others for most kernels. That is tested, and if it holds to rounding, only they
get weights. Otherwise every cell of the torus does (Dietrich and Newsam, 1996).
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from covary.compiled.threads import for_each, slices
from covary.errors import MethodError
from covary.inputs import Array
from covary.lattice import Lattice
from covary.memory import require_memory
from covary.solvers.cholesky import Cholesky
from covary.solvers.circulant.embedding import Embedding, lag_table
from covary.solvers.dense import Dense
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, variances

SCREENED = 1e-12
"""The largest error in a covariance with a far cell, relative to the variance."""

_WINDOW_CELLS = (128, 512, 1500, 4096)
_NO_NOISE = np.zeros(1)


class Strays(Protocol):
    remainder: Cholesky

    def given(self, fields: Array) -> Array:
        """Their means, for one flattened field a row."""


def screening_window(
    formula: Covariance, shape: Sequence[int], steps: Sequence[float]
) -> Dense | None:
    """The cells around a point that leave it no covariance with any further one, if some do."""
    from scipy.signal import fftconvolve

    for cells in _WINDOW_CELLS:
        half = max(1, round(cells ** (1 / len(steps)) / 2))
        window = Lattice(tuple(step * np.arange(1.0 - half, half + 1) for step in steps))
        solver = Dense(formula, window.rows, _NO_NOISE, proven=True)
        # By symmetry, it is enough to look one way along each axis.
        reaches = list(zip(steps, (max(count, 2 * half) + half for count in shape), strict=True))
        table = lag_table(
            formula, [step * np.arange(-half, far + half - 1.0) for step, far in reaches]
        )

        def error(part: float) -> float:
            weights = _weights(solver, part * np.array([steps]))  # noqa: B023
            exact = lag_table(formula, [step * (np.arange(far) - part) for step, far in reaches])  # noqa: B023
            return abs(exact - fftconvolve(table, weights.reshape(window.shape), "valid")).max()  # noqa: B023

        if all(error(part) <= SCREENED * table.max() for part in (0.5, 0.2)):
            return solver
    return None


def _weights(window: Dense, offsets: Array) -> Array:
    weights = np.zeros((len(offsets), len(window.points)))
    weights[:, window.order] = window.solve(
        covariance_matrix(window.formula, offsets, window.points[window.order])
    )
    return weights


def half_width(window: Dense) -> int:
    return round(len(window.points) ** (1 / window.points.shape[1]) / 2)


class Screened:
    """`places` are in steps from the first cell, and lie half a window inside the lattice."""

    def __init__(self, window: Dense, places: Array, shape: Sequence[int], steps: Array) -> None:
        corners, half = np.floor(places), half_width(window)
        self.weights = _weights(window, (places - corners) * steps)
        strides = np.cumprod([1, *shape[:0:-1]])[::-1]
        self.corners = corners.astype(np.intp) @ strides
        self.around = np.rint(window.points / steps).astype(np.intp) @ strides
        left = np.zeros((len(places), len(places)))

        def work(row: int) -> None:
            near = np.flatnonzero(abs(places - corners[row] - 0.5).max(axis=1) < half + 1)
            offsets = (places[near] - corners[row]) * steps
            with_window = window.formula(offsets[:, None], window.points[None])
            own = window.formula(offsets, (places[row : row + 1] - corners[row]) * steps)
            left[row, near] = own - np.einsum("ij,j->i", with_window, self.weights[row])

        for_each(work, range(len(places)))
        self.remainder = _remainder((left + left.T) / 2, window.formula, places)

    def given(self, fields: Array) -> Array:
        cells = self.corners[:, None] + self.around
        return np.array([np.einsum("ij,ij->i", field[cells], self.weights) for field in fields])


class Unscreened:
    """For fields that cover the whole torus. It holds one of those for each point."""

    def __init__(self, formula: Covariance, torus: Embedding, places: Array, steps: Array) -> None:
        from scipy import fft

        sizes, cells = torus.sizes, math.prod(torus.sizes)
        require_memory(
            8 * cells * (len(places) + 64),
            f"Joining {len(places):,} points that are off the grid to it, under this kernel,",
            "Move them onto points of the grid, or take a coarser grid or a Matern kernel.",
        )
        mirrors = [np.minimum(np.arange(size), size - np.arange(size)) for size in sizes[:-1]]
        spectrum = torus.spectrum[np.ix_(*mirrors, np.arange(sizes[-1] // 2 + 1))]
        inverse = 1 / np.where(spectrum > 0, spectrum, np.inf)

        def with_torus(place: Array) -> Array:
            nodes = [
                np.arange(math.ceil(at - r.reach), math.floor(at + r.reach) + 1)
                for at, r in zip(place, torus.rings, strict=True)
            ]
            table = lag_table(
                formula, [(n - at) * step for n, at, step in zip(nodes, place, steps, strict=True)]
            )
            for axis, ring in enumerate(torus.rings):
                tapered = np.moveaxis(table, axis, -1) * ring.taper(nodes[axis] - place[axis])
                table = np.zeros((*tapered.shape[:-1], ring.size))
                for lap in slices(len(nodes[axis]), ring.size):
                    table[..., nodes[axis][lap] % ring.size] += tapered[..., lap]
                table = np.moveaxis(table, -1, axis)
            return table

        def weigh(row: int) -> None:
            self.weights[row] = fft.irfftn(
                fft.rfftn(with_torus(places[row])) * inverse, sizes
            ).ravel()

        self.weights = np.empty((len(places), cells))
        for_each(weigh, range(len(places)))
        left = covariance_matrix(formula, places * steps, places * steps)
        for rows in slices(len(places), 64):
            left[rows] -= (
                np.array([with_torus(place).ravel() for place in places[rows]]) @ self.weights.T
            )
        self.remainder = _remainder((left + left.T) / 2, formula, places)

    def given(self, fields: Array) -> Array:
        return np.array([self.weights @ field for field in fields])


def _remainder(left: Array, formula: Covariance, places: Array) -> Cholesky:
    reference = variances(formula, 0 * places)
    factor = Cholesky(lambda i, j: left[np.ix_(i, j)], _NO_NOISE, reference)
    root = factor.root()
    if factor.rank < len(left) and abs(root @ root.T - left).max() > 100 * SCREENED * reference[0]:
        raise MethodError(
            "Points off the grid cannot be joined to it exactly under this kernel. "
            "Move them onto points of the grid, or give method='dense'."
        )
    return factor
