"""A linear SDE: its mean, its covariance, and the kernel that hands it to the solvers."""

from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property, partial

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import Array, Index
from covary.inputs.points import Points
from covary.kernels import Kernel, Wiener
from covary.kernels.leaf import FormulaKernel
from covary.parameters import parametrised
from covary.runtime.devices import on_host, to_device_of
from covary.structures import MarkovComponent, Structure, features_of
from covary.structures.algebra import MAX_STATE_SIZE
from covary.structures.dynamics import Dynamics
from covary.wiener.transitions import Steps, accumulated, by_collocation, by_series

Coefficient = Array | Callable[[Array], Array]
"""A constant, or a function from n times to n of them."""


class Equation(Dynamics):
    """dX = (matrix X + drift) dt + N(0, intensity dt), from the `initial` value at time 0.

    Attributes
    ----------
    rates
        Each component's rate of decay, if the matrix is constant and diagonal. Closed forms then
        serve for whatever else is constant.
    """

    derivatives = 0

    def __init__(
        self, matrix: Coefficient, drift: Coefficient, intensity: Coefficient, initial: Array
    ) -> None:
        self.matrix, self.shift, self.intensity = matrix, drift, intensity
        self.initial, self.size = initial, len(initial)
        self.rates: Array | None = None
        if not callable(matrix) and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
            self.rates = -matrix.diagonal()

    @cached_property
    def kernel(self) -> Kernel:
        """Of the solution. Its columns are the time and, if there are several, the component."""
        if self.size == 1 and self.rates == 0 and not callable(self.intensity):
            return Wiener(self.intensity.item())
        return Solution(equation=self)

    def mean(self, t: Array) -> Array:
        """With shape (times, components)."""
        if self.rates is not None and not callable(self.shift):
            slope = self.shift - self.rates * self.initial
            return self.initial + slope * decayed_time(self.rates, t[:, None])
        times, places = np.unique(t, return_inverse=True)
        totals = accumulated(self._between(times))
        return (totals.A @ self.initial + totals.shift)[places]

    def mean_at(self, x: Array) -> Array:
        """At points of the `kernel`."""
        if x.ndim == 1 or self.size == 1:
            return self.mean(x.ravel())[:, 0]
        times, places = np.unique(x[:, 0], return_inverse=True)
        return self.mean(times)[places, x[:, 1].astype(np.intp)]

    def covariance(self, t: Array) -> Array:
        components = np.arange(self.size)
        return self.between_points(t, components[:, None, None], t, components[:, None])

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        if self.rates is None or callable(self.intensity):
            steps = self._solved(*np.broadcast_arrays(s, t))
            A[:], Q[:] = np.moveaxis(steps.A, 0, -1), np.moveaxis(steps.Q, 0, -1)
        else:
            A[:] = np.eye(self.size)[:, :, None] * np.exp(-self.rates[:, None] * (t - s))
            Q[:] = self.covariance(t - s)

    def between_points(self, s: Array, i: Index, t: Array, j: Index) -> Array:
        """The covariance of component i at time s with component j at time t. They broadcast."""
        if self.rates is not None and not callable(self.intensity):
            shared = decayed_time(self.rates[i] + self.rates[j], np.minimum(s, t))
            decay = np.where(s > t, self.rates[i] * (s - t), self.rates[j] * (t - s))
            return self.intensity[i, j] * shared * np.exp(-decay)
        times = np.union1d(s, t)
        steps = self._between(times)
        variances = accumulated(steps).Q
        low, high, i, j = np.broadcast_arrays(times.searchsorted(s), times.searchsorted(t), i, j)
        early, late = np.where(low > high, j, i), np.where(low > high, i, j)
        place, left = np.minimum(low, high), abs(high - low)
        if not left.any():
            return variances[place, late, early]
        # Each covariance with the earlier point is carried forward by jumps of 1, 2, 4, ... steps.
        carried, jumps = variances[place, :, early], steps.A[1:]
        for level in range(int(left.max()).bit_length()):
            jumping, length = left >> level & 1 == 1, 1 << level
            carried[jumping] = np.matvec(jumps[place[jumping]], carried[jumping])
            place[jumping] += length
            jumps = jumps[length:] @ jumps[:-length]
        return np.take_along_axis(carried, late[..., None], axis=-1)[..., 0]

    def _between(self, times: Array) -> Steps:
        return self._solved(np.append(0, times[:-1]), times)

    def _solved(self, s: Array, t: Array) -> Steps:
        F, b, W = self.matrix, self.shift, self.intensity
        if not (callable(F) or callable(b) or callable(W)):
            return by_series(F, b, W, t - s)
        return by_collocation(
            lambda u: (values_at(F, u), values_at(b, u), values_at(W, u)), self.size, s, t
        )


def values_at(coefficient: Coefficient, times: Array) -> Array:
    if callable(coefficient):
        return coefficient(times)
    return np.broadcast_to(coefficient, (len(times), *coefficient.shape))


def combined(rule: Callable[..., Array], *coefficients: Coefficient) -> Coefficient:
    """A coefficient made of others, by a `rule` that takes any leading axis."""
    if not any(map(callable, coefficients)):
        return rule(*coefficients)
    return partial(_combined_at, rule, coefficients)


def _combined_at(rule: Callable[..., Array], parts: Sequence[Coefficient], times: Array) -> Array:
    return rule(*(values_at(each, times) for each in parts))


def decayed_time(rate: Array | float, time: Array) -> Array:
    """The integral of exp(-rate u) from 0 to `time`."""
    if not np.any(rate):
        return time + 0 * rate
    return np.where(rate == 0, time, -np.expm1(-rate * time) / np.where(rate == 0, 1, rate))


@parametrised
class Solution(FormulaKernel):
    """The covariance of an equation's solution."""

    equation: Equation = field(kw_only=True)

    why_valid = "it is the covariance of the solution of a stochastic differential equation"

    def __repr__(self) -> str:
        return "<covariance of a motion>"

    @property
    def interval(self) -> tuple[float, float]:
        return 0.0, np.inf

    def require_times(self, points: Points, columns: Sequence[int], name: str) -> None:
        if any(points.columns.dated):
            raise InputError("As a GP, a motion takes numbers. Give the time since its start.")
        super().require_times(points, columns, name)

    def formula(self, s: Array, t: Array) -> Array:
        pairs = (part for x in map(on_host, (s, t)) for part in (x[..., 0], self._components(x)))
        return to_device_of(self.equation.between_points(*pairs), s)

    def structure(self, columns: int) -> Structure:
        size = self.equation.size
        if size == 1:
            return self.markov(self.equation, 1.0)
        if size > MAX_STATE_SIZE:
            return super().structure(columns)
        chosen = features_of(size, lambda x: 1.0 * (np.arange(size)[:, None] == x[:, 1]))
        component = MarkovComponent(self.equation, chosen, observed_size=size)
        return Structure(full_rank=self.covariance, components=(component,))

    def _components(self, x: Array) -> Index:
        return x[..., 1].astype(np.intp) if self.equation.size > 1 else np.zeros((), np.intp)
