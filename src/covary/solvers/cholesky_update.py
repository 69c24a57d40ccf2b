"""A dense factor with k further rows, in O(k n²). It shares the earlier one, unchanged."""

import numpy as np

from covary.compiled import triangular
from covary.inputs.arrays import Array, Index
from covary.runtime.devices import CPU
from covary.solvers.dense import Dense
from covary.solvers.protocol import Backward, Whitened
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, variances

_LARGEST_SHARE = 0.25  # past it, factoring anew adds only O(n²) to each row's cost
_LEAST_PIVOT = 1e3  # times the tolerance. Any nearer to singular, and it takes pivoting.


class UpdatedCholesky(Dense):
    """The factor is [[`factor`, 0], [`_side`, `_corner`]].

    A point that is seen again has less noise. It comes in once more, with the noise that makes up
    the difference, so `order` may have repeats.
    """

    _side: Array
    _corner: Array
    _surplus: float
    """What those repeats add to the log determinant."""

    @classmethod
    def of(
        cls, old: Dense, places: Index, formula: Covariance, points: Array, diagonal: Array
    ) -> UpdatedCholesky | None:
        """`places` are those of the old points among the new. None if factoring anew is better."""
        if old.device is not CPU or not 0 < old.rank == len(old.order):
            return None
        noise, before = np.zeros(len(points)) + diagonal, np.full(len(points), np.inf)
        before[places] = old.diagonal
        new, head = np.flatnonzero(noise < before * (1 - 1e-15)), len(old.factor)
        if (
            old.rank + len(new) > head * (1 + _LARGEST_SHARE)
            or np.isin(new, places[old.certain]).any()
        ):
            return None
        grown = object.__new__(cls)
        vars(grown).update(
            {"_side": np.empty((0, head)), "_corner": np.eye(0), "_surplus": 0.0} | vars(old)
        )
        grown.formula, grown.points, grown.diagonal = formula, points, diagonal
        grown.order, grown.certain = places[old.order], places[old.certain]
        if not len(new):
            return grown
        added = noise[new] / (1 - noise[new] / before[new])
        sums = (added + before[new])[np.isfinite(before[new])]
        grown._surplus += float(np.log(sums).sum())
        return grown if grown._add(new, added) else None

    def _add(self, new: Index, noise: Array) -> bool:
        points, head = self.points[new], len(self.factor)
        scale = np.sqrt(variances(self.formula, points) + noise)
        if not scale.all():
            return False
        with_old = covariance_matrix(self.formula, points, self.points[self.order])
        rows = self.forward(with_old) / scale[:, None]
        left = (
            (covariance_matrix(self.formula, points, points) + np.diag(noise))
            / scale
            / scale[:, None]
        )
        corner = triangular.regular_factor((left - rows @ rows.T).T, 0.0)
        if corner is None or corner.diagonal().min() ** 2 < _LEAST_PIVOT * self.tolerance:
            return False
        above = np.zeros((len(self._corner), len(new)))
        self._corner = np.asfortranarray(
            np.block([[self._corner, above], [rows[:, head:], corner]])
        )
        self._side = np.vstack([self._side, rows[:, :head]])
        self.order, self.scale = np.append(self.order, new), np.append(self.scale, scale)
        self.rank += len(new)
        return True

    def whiten(self, paths: Array) -> Whitened:
        whitened = super().whiten(paths)
        whitened.log_det -= self._surplus
        return whitened

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        return Dense(self.formula, self.points, self.diagonal, known_psd=True).vjp(paths)

    def _pivots(self) -> Array:
        return np.append(self.factor.diagonal(), self._corner.diagonal())

    def _solve(self, rows: Array, *, transposed: bool) -> Array:
        if not (len(self._corner) and rows.size):
            return super()._solve(rows, transposed=transposed)
        head, tail = np.split(rows, [len(self.factor)], axis=1)
        if transposed:
            tail = triangular.solved(self._corner, tail.T, True).T
            head = super()._solve(head - tail @ self._side, transposed=True)
        else:
            head = super()._solve(np.ascontiguousarray(head), transposed=False)
            tail = triangular.solved(self._corner, (tail - head @ self._side.T).T, False).T
        return np.hstack([head, tail])
