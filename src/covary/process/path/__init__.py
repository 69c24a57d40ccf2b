"""One path of a process, as a function."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from covary.compiled.normals import Stream, other_key
from covary.errors import InputError
from covary.inference.data import Data
from covary.inference.joining import under
from covary.inputs.arrays import Array, ignore_underflow
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.functionals import Functional
from covary.inputs.grid import Grid
from covary.inputs.observables import resolved
from covary.inputs.points import Columns, Points
from covary.kernels import Kernel
from covary.kernels.terms import outputs_of
from covary.kernels.transformed import Intervals, TransformedKernel, accept
from covary.means import MeanFunction
from covary.process.path.parts import Normals, Refined, Sequential
from covary.structures import Basis
from covary.structures.matrices import variances


class Path:
    """One sample path of a process, as a function. Made by `GP.draw`.

    Call it on any points, in any order, as often as you like. Values that it has returned never
    change, and all of them together have the process's joint distribution. The same seed gives the
    same values for the same sequence of calls.

    Examples
    --------
    >>> import covary as cv
    >>> path = cv.GP(cv.Wiener()).draw(rng=0)
    >>> path([1.0, 2.0, 3.0]).shape
    (3,)
    >>> path(2.5) == path(2.5)
    True
    """

    @ignore_underflow
    def __init__(
        self,
        kernel: Kernel,
        mean: MeanFunction,
        functional: Functional,
        key: int,
        data: Data | None,
        columns: Columns | None,
    ) -> None:
        self._kernel, self._mean, self._key, self._columns = kernel, mean, key, columns
        self._recipe = (kernel, mean, functional, key, data, columns)
        self._asked = list[Points | float]()
        self._functional = functional
        self._outputs = outputs_of(kernel)
        self._has_data = data is not None
        self._known: dict[Any, float] = {}
        self._lock, self._plain_times = threading.Lock(), (math.inf, -math.inf)
        if data and columns:
            self._key = other_key(key, data.count)  # the data may be a draw with this seed
            first = data.prior.operator.upper(data.prior.rows[:1])
            query = self._resolved(Points(first, None, replace(columns, origin=None), False))
            if not (operator := data.prior.operator | query.operator).is_plain:
                intervals = Intervals(
                    operator, operator.adopt(data.prior.rows, data.prior.operator)
                )
                data = Data(
                    under(
                        data.prior, TransformedKernel(kernel, columns.origin, operator, intervals)
                    ),
                    data.values,
                )
            self._operator = operator
            self._begin(data.prior.kernel, data.prior.rows.shape[1])
            self._condition(data)

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, self._recipe, self._asked

    def __setstate__(self, asked: list[Points | float]) -> None:
        for points in asked:  # the same calls give the same values
            self(points)

    def __repr__(self) -> str:
        return f"<Path of {self._kernel!r}, known at {len(self._known):,} points>"

    @ignore_underflow
    def __call__(self, x: Inputs | Grid) -> Any:
        """Evaluate the path.

        Parameters
        ----------
        x
            One number or date, points of shape (n,) or (n, d), or a `Grid`.

        Returns
        -------
        float or ndarray
            A float for one number or date, or else an array of shape (n,) or the grid's. Several
            outputs add a last axis.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener(), mean=5).draw(rng=0)(0.0)
        5.0
        """
        with self._lock:
            if isinstance(x, float) and self._plain_times[0] <= x <= self._plain_times[1]:
                if x not in self._known:  # as an adaptive solver asks, with nothing to check
                    self._asked.append(x)
                    self._known[x] = self._new_values(np.array([[x]])).item()
                return self._known[x] + (self._mean.level or 0.0)
            points = x.points if isinstance(x, Grid) else as_points(x)
            values = self._at(points)
        shape = x.shape if isinstance(x, Grid) else points.shape
        if not isinstance(x, Grid | Points) and points.flat and np.ndim(x) == 0:  # type: ignore[arg-type]
            shape = ()
        if self._outputs and self._functional.output is None:
            shape += (len(self._outputs),)
        return values.reshape(shape) if shape else values.item()

    def _at(self, points: Points) -> Array:
        if not points.operator.is_plain:
            raise InputError(
                "A path takes plain points. For its slope, use gp.derivative().draw()."
            )
        if self._columns is None:
            self._kernel = self._kernel.started_by(points)
            kernel, rows = accept(self._kernel, asked := self._resolved(points))
            self._begin(kernel, rows.shape[1])
            self._columns, self._operator = points.columns, asked.operator
        points = points.matched_to(self._columns, "x", "the path's earlier points")
        asked = self._resolved(points)
        rows = self._operator.adopt(accept(self._kernel, asked)[1], asked.operator)
        mean = self._mean.at(asked)
        if (
            self._operator.is_plain
            and self._columns.origin is None
            and len(self._columns) == 1
            and self._mean.level is not None
        ):
            lows, highs = zip(*(leaf.interval for leaf, _ in self._kernel.leaves([0])), strict=True)
            self._plain_times = max(-1e300, *lows), min(1e300, *highs)
        keys = _keys(rows)
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            self._asked.append(points)
            self._known.update(
                zip(new, self._new_values(rows[list(new.values())]).tolist(), strict=True)
            )
        return np.array([self._known[key] for key in keys]) + mean

    def _resolved(self, points: Points) -> Points:
        return as_points(resolved(points, self._functional, self._outputs))

    def _begin(self, kernel: Kernel | TransformedKernel, columns: int) -> None:
        structure, key = kernel.kept_structure(columns), self._key
        self._white, self._features = structure.white, structure.features
        self._full_rank: Refined | Sequential | None = None
        if structure.components:
            self._full_rank = Refined(structure, key)
        elif structure.full_rank:
            self._full_rank = Sequential(structure, key, data_first=self._has_data)
        self._noise = Normals(key, Stream.WHITE)
        self._trend: Basis | None = None
        self._weights = Normals(key, Stream.WEIGHTS).take(structure.rank).copy()

    def _new_values(self, rows: Array) -> Array:
        values = self._full_rank.at(rows) if self._full_rank else np.zeros(len(rows))
        if self._features:
            values += self._weights[: self._features.rank] @ self._features.at(rows)
        if self._trend:
            values += self._weights[-len(self._trend.values) :] @ self._trend.at(rows)
        if self._white:
            values += np.sqrt(variances(self._white, rows)) * self._noise.take(len(rows))
        return values

    def _condition(self, data: Data) -> None:
        """Matheron's rule: add what the posterior mean makes of this path's misfit."""
        prior, unique = data.prior, data.prior.unique
        noise = np.sqrt(prior.merged.noise) * Normals(self._key, Stream.DATA_NOISE).take(
            len(unique)
        )
        misfit = data.residuals - self._new_values(unique.points) - noise
        (weights,), of_features = prior.factor.solve(misfit), prior.factor.feature_weights(misfit)
        self._trend, found = prior.binding.basis, of_features.mean[0].copy()
        if self._features and not of_features.proper:
            found = np.append(self._features.at(unique.points) @ weights, found)
        found[: len(self._weights)] += self._weights
        self._weights = found
        if self._full_rank:
            self._full_rank.shift(unique.points, weights)
        at_data = data.residuals[0] - noise - prior.merged.noise * weights
        self._known.update(zip(_keys(unique.points), at_data.tolist(), strict=True))


def _keys(rows: Array) -> list[Any]:
    return rows[:, 0].tolist() if rows.shape[1] == 1 else list(map(tuple, rows.tolist()))
