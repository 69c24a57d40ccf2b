"""Paths from scrambled Sobol points. The first coordinates, which are the best, matter most."""

import math

import numpy as np

from covary.compiled.normals import normal_quantiles
from covary.compiled.threads import TILE
from covary.errors import InputError
from covary.inputs import EPSILON, Array
from covary.process.law import Law
from covary.solvers.protocol import tie_breaks

_BITS = 32


def bridge_root(covariance: Array) -> Array:
    """Each row fixes the value that is least known so far. For a Wiener path, that bisects."""
    from scipy.linalg import lapack

    scale = tie_breaks(len(covariance))
    tolerance = (len(covariance) + 32) * EPSILON * covariance.diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(covariance / scale / scale[:, None], tol=tolerance)
    root = np.empty((rank, len(covariance)))
    root[:, pivots - 1] = np.triu(factor[:rank])
    return root * scale


def principal_components(covariance: Array, terms: int | None = None) -> tuple[Array, Array]:
    """Eigenvalues above rounding, the largest first, and their vectors as rows."""
    from scipy.linalg import eigh

    size, free = len(covariance), covariance.diagonal() > 0
    wanted = None if terms is None or terms >= size else (size - terms, size - 1)
    values, columns = eigh(covariance, subset_by_index=wanted)
    kept = values[::-1] > 8 * EPSILON * values[-1]
    values, vectors = values[::-1][kept], columns.T[::-1][kept] * free
    # An eigenvector's sign is arbitrary, so make its first large entry positive.
    leading = np.argmax(
        abs(vectors) > 0.3 * abs(vectors).max(axis=1, keepdims=True, initial=0), axis=1
    )
    return values, vectors * np.sign(vectors[np.arange(len(vectors)), leading])[:, None]


class SobolPaths:
    """A path is made of `copies` independent ones, which take the coordinates in turn."""

    def __init__(self, law: Law, construction: str, copies: int, key: int) -> None:
        from scipy.stats import qmc

        if construction not in ("bridge", "pca"):
            raise InputError(f"sobol must be 'bridge' or 'pca'; got {construction!r}.")
        if law.count * copies > qmc.Sobol.MAXDIM:
            raise InputError(
                f"Sobol points have at most {qmc.Sobol.MAXDIM:,} coordinates, and a path has "
                f"{law.count * copies:,} values. Take fewer points, or leave sobol out."
            )
        if construction == "bridge":
            self._root = bridge_root(law.covariance())
        else:
            values, vectors = principal_components(law.covariance())
            self._root = np.sqrt(values)[:, None] * vectors
        self._copies, dimensions = copies, max(1, len(self._root) * copies)
        self._engine = qmc.Sobol(dimensions, bits=_BITS, rng=key)
        # A path always has the same place in a product of the same shape, and so the same bits.
        self._batch = 2 ** int(math.log2(max(64, 16 * TILE // dimensions / 4)))

    def fill(self, out: Array, first: int) -> None:
        engine, batch, last = self._engine, self._batch, first + len(out)
        if last > 2**_BITS - batch:
            raise InputError(f"There are only 2**{_BITS} Sobol points.")
        begin = first - first % batch
        if engine.num_generated > begin:
            engine.reset()
        if engine.num_generated < begin:
            engine.fast_forward(begin - engine.num_generated)
        for start in range(begin, last, batch):
            normals = engine.random(batch)
            normal_quantiles(normals.reshape(-1), 2.0 ** -(_BITS + 1))
            by_copy = normals[:, : len(self._root) * self._copies].reshape(batch, -1, self._copies)
            paths = by_copy.transpose(0, 2, 1).reshape(batch * self._copies, -1) @ self._root
            low, high = max(start, first), min(start + batch, last)
            out[low - first : high - first] = paths.reshape(batch, -1)[low - start : high - start]
