"""Kernels of r, the Euclidean distance after each column is divided by its length scale."""

import numpy as np

from covary.inputs import Array
from covary.kernels.base import Scaled
from covary.kernels.distance import distance, squared_distance
from covary.parameters import PerColumn, parameter, parametrised, per_column, positive


@parametrised
class Radial(Scaled):
    lengthscale: PerColumn = parameter(per_column, default=1.0)

    stationary = True


@parametrised
class RBF(Radial):
    """The squared exponential, whose paths are infinitely smooth: v exp(-r²/2)."""

    why_valid = "its spectral density is a Gaussian, which is positive"

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.exp(-0.5 * squared_distance(s, t, self.lengthscale))


@parametrised
class RationalQuadratic(Radial):
    """A mixture of RBFs of many length scales: v (1 + r²/(2 alpha))^-alpha."""

    alpha: float = parameter(positive, default=1.0)

    why_valid = "it is a mixture of RBF kernels with positive weights"

    def formula(self, s: Array, t: Array) -> Array:
        ratio = squared_distance(s, t, self.lengthscale) / (2 * self.alpha)
        return self.variance * np.exp(-self.alpha * np.log1p(ratio))


@parametrised
class Spherical(Radial):
    """The geostatisticians' model: v (1 - 1.5 r + 0.5 r³) for r < 1, else 0. Up to 3 columns."""

    max_columns = 3
    why_valid = "it is the volume shared by two balls in three dimensions"

    def formula(self, s: Array, t: Array) -> Array:
        r = np.minimum(distance(s, t, self.lengthscale), 1.0)
        return self.variance * (1 - r) ** 2 * (1 + 0.5 * r)
