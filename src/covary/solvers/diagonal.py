"""Independent values: O(n)."""

from dataclasses import dataclass

import numpy as np

from covary.compiled.normals import Stream, add_normals
from covary.inputs.arrays import Array
from covary.parameters import Gradient
from covary.runtime.threads import for_each, row_groups
from covary.solvers.protocol import (
    Backward,
    Factor,
    Predictor,
    Sensitivity,
    Whitened,
    from_innovations,
    mixed,
)
from covary.structures.matrices import new_matrix


@dataclass(frozen=True)
class Diagonal(Factor):
    diagonal: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        add_normals(out, self.diagonal, key, Stream.WHITE, first, overwrite=True)

    def whiten(self, paths: Array) -> Whitened:
        free = self.diagonal > 0
        scale = 1 / np.sqrt(np.where(free, self.diagonal, 1.0))
        groups = row_groups(*paths.shape)
        for_each(lambda rows: np.multiply(paths[rows], scale, out=paths[rows]), groups)
        return from_innovations(paths, np.full(paths.shape[1], scale * free))

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            precision = np.zeros(paths.shape[1]) + 1 / np.where(
                self.diagonal, self.diagonal, np.inf
            )
            return Sensitivity(mixed(mix, paths) * precision, precision)

        return self.whiten(paths.copy()), backward

    def predictor(self, points: Array) -> Predictor:
        return _Nothing(len(points))


@dataclass(frozen=True)
class _Nothing:
    """There is no correlated part to predict."""

    count: int

    def mean(self, paths: Array) -> Array:
        return np.zeros((len(paths), self.count))

    def variance(self) -> Array:
        return np.zeros(self.count)

    def covariance(self) -> Array:
        return new_matrix(self.count, self.count)

    def rounding(self) -> Array:
        return np.zeros(1)

    def magnitude(self) -> Array:
        return np.zeros(self.count)
