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
    """A truncated Karhunen-Loève expansion. Made by `Marginal.karhunen_loeve`.

    A path is ``mean + sum(z[k] * sqrt(eigenvalues[k]) * functions[k])``, summed over the terms k,
    where the z[k] are independent standard normal variables.

    Attributes
    ----------
    mean
        The mean at each point. Shape (n,), or in general the marginal's `shape`.
    eigenvalues
        The eigenvalues of the covariance as an integral operator, largest first. Shape (terms,).
    functions
        The eigenfunctions at the points, orthonormal over the domain. Shape ``(terms, *shape)``.
    explained
        The fraction of the total variance in the first 1, 2, ... terms. Shape (terms,).

    Examples
    --------
    >>> import covary as cv
    >>> import numpy as np
    >>> expansion = cv.GP(cv.Wiener())(np.linspace(0, 1, 101)).karhunen_loeve(2)
    >>> expansion.explained.round(2), expansion.functions.shape
    (array([0.81, 0.9 ]), (2, 101))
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
        """Build paths from given values of the expansion's standard normal coefficients.

        Parameters
        ----------
        normals
            The coefficients z, of shape (terms,) or (size, terms).

        Returns
        -------
        ndarray
            One path for each row of `normals`. Shape `shape` or ``(size, *shape)``.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener())([1, 2, 3]).karhunen_loeve(2).paths([[1, 0], [0, 1]]).shape
        (2, 3)
        """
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
