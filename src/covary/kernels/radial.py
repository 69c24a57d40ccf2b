"""Kernels of r, the Euclidean distance after each column is divided by its length scale."""

from collections.abc import Iterable

import numpy as np

from covary.inputs import Array
from covary.kernels.base import Scaled
from covary.kernels.distance import distance, squared_distance, weighted_squares
from covary.parameters import (
    LENGTH,
    PerColumn,
    Search,
    parameter,
    parametrised,
    per_column,
    positive,
)


@parametrised
class Radial(Scaled):
    lengthscale: PerColumn = parameter(per_column, LENGTH, default=1.0)

    stationary = True

    def steepness(self, s: Array, t: Array, value: Array) -> Array | None:
        """Minus the derivative of the formula, which is `value`, in r²/2. Finite where r is 0."""
        return None

    def weighted_slopes(
        self, name: str, s: Array, t: Array, value: Array, weights: Array
    ) -> Iterable[float]:
        steepness = self.steepness(s, t, value) if name == "lengthscale" else None
        if steepness is None:
            return super().weighted_slopes(name, s, t, value, weights)
        return weighted_squares(s, t, self.lengthscale, weights * steepness)


@parametrised
class RBF(Radial):
    """The squared exponential, whose paths are infinitely smooth: v exp(-r²/2)."""

    separable = True
    why_valid = "its spectral density is a Gaussian, which is positive"

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.exp(-0.5 * squared_distance(s, t, self.lengthscale))

    def steepness(self, s: Array, t: Array, value: Array) -> Array:
        return value


@parametrised
class RationalQuadratic(Radial):
    """A mixture of RBFs of many length scales: v (1 + r²/(2 alpha))^-alpha."""

    alpha: float = parameter(positive, Search("shape", usual=(0.5, 3.0)), default=1.0)

    why_valid = "it is a mixture of RBF kernels with positive weights"

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.exp(-self.alpha * np.log1p(self._ratio(s, t)))

    def steepness(self, s: Array, t: Array, value: Array) -> Array:
        return value / (1 + self._ratio(s, t))

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name != "alpha":
            return super().slopes(name, s, t, value)
        ratio = self._ratio(s, t)
        return [self.alpha * value * (ratio / (1 + ratio) - np.log1p(ratio))]

    def _ratio(self, s: Array, t: Array) -> Array:
        return squared_distance(s, t, self.lengthscale) / (2 * self.alpha)


@parametrised
class Spherical(Radial):
    """The geostatisticians' model: v (1 - 1.5 r + 0.5 r³) for r < 1, else 0. Up to 3 columns."""

    max_columns = 3
    why_valid = "it is the volume shared by two balls in three dimensions"

    def formula(self, s: Array, t: Array) -> Array:
        r = np.minimum(distance(s, t, self.lengthscale), 1.0)
        return self.variance * (1 - r) ** 2 * (1 + 0.5 * r)

    def steepness(self, s: Array, t: Array, value: Array) -> Array:
        r = np.minimum(distance(s, t, self.lengthscale), 1.0)
        return 1.5 * self.variance * (1 - r * r) / np.where(r > 0, r, np.inf)
