"""The Karhunen-Loève expansion of a marginal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import Array, as_count, as_floats
from covary.inputs.lattice import Lattice, lattice_in
from covary.process.constructions import principal_components
from covary.runtime.devices import on_host


@dataclass(frozen=True, eq=False, repr=False)
class Expansion:
    """The mean, plus the sum over k of z[k] sqrt(eigenvalues[k]) functions[k], for normals z.

    Attributes
    ----------
    eigenvalues, functions
        Of the covariance as an integral operator. The functions are orthonormal over the domain.
    explained
        The share of the whole variance in the first 1, 2, ... terms.
    """

    mean: Array
    eigenvalues: Array
    functions: Array
    explained: Array

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def __repr__(self) -> str:
        share = self.explained.max(initial=0)
        return f"<Expansion in {len(self)} terms, with {share:.4%} of the variance>"

    def paths(self, normals: ArrayLike) -> Array:
        """One path for each row of standard normals, which has one number a term."""
        z = as_floats(normals, "normals")
        if z.shape[-1:] != (len(self),):
            raise InputError(f"normals has shape {z.shape}. Give {len(self)} for each path.")
        return self.mean + np.tensordot(z * np.sqrt(self.eigenvalues), self.functions, 1)


def expand(distribution: Gaussian, terms: int | None, shape: tuple[int, ...]) -> Expansion:
    terms = None if terms is None else as_count(terms, "terms", least=1)
    roots = np.sqrt(_weights(distribution))
    covariance = on_host(distribution.covariance())
    covariance *= roots
    covariance *= roots[:, None]
    values, vectors = principal_components(covariance, terms)
    mean = (np.zeros(distribution.count) + distribution.mean).reshape(shape)
    functions = (vectors / roots).reshape(-1, *shape)
    return Expansion(mean, values, functions, np.cumsum(values) / (covariance.trace() or 1.0))


def _weights(distribution: Gaussian) -> Array:
    """The trapezoid rule on times or a grid. Scattered points count equally, and sum to 1."""
    unique = distribution.unique
    lattice = lattice_in(unique.layout)
    if lattice is None:
        return np.full(distribution.count, 1 / distribution.count)
    widths = (
        np.convolve(np.diff(axis), [0.5, 0.5]) if len(axis) > 1 else np.ones(1)
        for axis in lattice.axes
    )
    rows_at = 1 if unique.index is None else np.bincount(unique.index)
    return unique.spread(Lattice(tuple(widths)).rows.prod(axis=1) / rows_at)
