"""Ways to make paths from normals, such that the first few normals decide the most."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
lazy from scipy.linalg import eigh

from covary.compiled.bridges import bisect
from covary.compiled.triangular import pivoted_factor
from covary.inference.conditional import Conditional
from covary.inference.finite_gp import FiniteGP
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import EPSILON, Array
from covary.kernels.transformed import TransformedKernel
from covary.runtime.devices import on_host
from covary.solvers.protocol import tie_breaks
from covary.structures.dynamics import steps


class Construction(Protocol):
    least_block: int
    """How many paths it takes to be efficient."""
    shares_threads: bool
    """False if BLAS has threads of its own at work."""

    @property
    def rank(self) -> int: ...

    def values(self, normals: Array) -> Array:
        """With one column a path, in both."""


@dataclass
class _ByMatrix:
    root: Array
    least_block: int = 512
    shares_threads: bool = False

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def values(self, normals: Array) -> Array:
        return self.root @ normals[: self.rank]


class _Bisection:
    """For a Markov process with one state: each value from the two around it, in O(n)."""

    least_block, shares_threads = 16, True

    def __init__(self, prior: FiniteGP) -> None:
        (component,), self._unique = prior.structure.components, prior.unique
        t, count = prior.unique.points[:, component.column], len(prior.unique)
        # -1 is a further row of zeros, which stands for no neighbour.
        levels, (left, right) = [([count - 1], [-1], [-1])], np.array([[-1], [count - 1]])
        while (wide := right - left > 1).any():
            left, right = left[wide], right[wide]
            middle = (left + right) // 2
            levels.append((middle.tolist(), left.tolist(), right.tolist()))
            left = np.column_stack([left, middle]).ravel()
            right = np.column_stack([middle, right]).ravel()
        rows, left, right = np.hstack(levels)
        ((a,),), ((q,),) = steps(component.dynamics, t[np.where(left < 0, rows, left)], t[rows])
        ((b,),), ((r,),) = steps(component.dynamics, t[rows], t[right])
        q = np.where(left < 0, component.dynamics.covariance(t[rows])[0, 0], q)
        b = np.where(right < 0, 0, b)
        whole = b * b * q + r
        gain = q * b / np.where(whole > 0, whole, np.inf)
        kept = np.divide(r, whole, out=np.ones(count), where=whole > 0)
        self._weights = np.column_stack([a * kept, gain, np.sqrt(q * kept)])
        used = np.cumsum(self._weights[:, 2] > 0)
        self._order = np.column_stack([rows, left, right, np.maximum(used - 1, 0)])
        self.rank = int(used[-1])
        self._scale = component.weights.at(prior.unique.points).T

    def values(self, normals: Array) -> Array:
        values = np.empty((len(self._order) + 1, normals.shape[1]))
        values[-1] = 0
        bisect(self._order, self._weights, normals, values)
        values = np.multiply(values[:-1], self._scale, out=values[:-1])
        return values if self._unique.index is None else values[self._unique.index]


def _bridge(distribution: Gaussian) -> Construction:
    """Each normal fixes the value that is least known so far. For a Wiener path, that bisects."""
    if isinstance(distribution, FiniteGP) and not distribution.noise.any():
        structure = distribution.structure
        if structure.state_size == 1 and not (structure.white or structure.features):
            return _Bisection(distribution)
    covariance = on_host(distribution.covariance())
    units = _units(distribution, covariance.diagonal())
    scale = units * tie_breaks(distribution.count)
    tolerance = (distribution.count + 32) * EPSILON * (covariance.diagonal() / units**2).max()
    factor, pivots, rank = pivoted_factor((covariance / scale / scale[:, None]).T, tolerance)
    root = np.empty((distribution.count, rank))
    root[pivots] = np.tril(factor[:, :rank])
    return _ByMatrix(root * scale[:, None])


def _units(distribution: Gaussian, variance: Array) -> Array:
    """For each row, the largest standard deviation of its output, or other functional.

    In these units the outputs share the best coordinates, whatever their scales. They are at
    least the prior's, since an output's posterior variance may be all rounding error.
    """
    prior = distribution.query if isinstance(distribution, Conditional) else distribution
    if not (isinstance(prior, FiniteGP) and isinstance(prior.kernel, TransformedKernel)):
        return np.ones(len(variance))
    kinds = prior.kernel.operator.numbers(prior.rows)
    largest = np.zeros(kinds.max() + 1)
    np.maximum.at(largest, kinds, np.maximum(variance, on_host(prior.latent_variance())))
    return np.sqrt(np.where(largest > 0, largest, 1))[kinds]


def _principal(distribution: Gaussian) -> Construction:
    values, vectors = principal_components(on_host(distribution.covariance()))
    return _ByMatrix(vectors.T * np.sqrt(values))


def principal_components(covariance: Array, terms: int | None = None) -> tuple[Array, Array]:
    """Eigenvalues above rounding, the largest first, and their vectors as rows."""
    size, free = len(covariance), covariance.diagonal() > 0
    wanted = None if terms is None or terms >= size else (size - terms, size - 1)
    values, columns = eigh(covariance, subset_by_index=wanted)
    kept = values[::-1] > 8 * EPSILON * values[-1]
    values, vectors = values[::-1][kept], columns.T[::-1][kept] * free
    # An eigenvector's sign is arbitrary, so make its first large entry positive.
    is_large = abs(vectors) > 0.3 * abs(vectors).max(axis=1, keepdims=True, initial=0)
    return values, vectors * np.sign(vectors[np.arange(len(vectors)), is_large.argmax(axis=1)])[
        :, None
    ]


CONSTRUCTIONS: dict[str, Callable[[Gaussian], Construction]] = {
    "bridge": _bridge,
    "pca": _principal,
}
