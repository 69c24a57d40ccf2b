"""One short series, scored again and again under other parameters, with almost no set-up.

A rate or a variance is a product of powers of the parameters. So a structure that was built once,
from tracked parameters of value 1, gives all the others by one matrix product. The loops are the
general solver's. Where more care is needed than they take, this gives None and leaves it to that.
"""

import math
from collections.abc import Callable
from dataclasses import is_dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from covary.compiled.gram import gram_factor
from covary.compiled.kalman import covariance_filter
from covary.compiled.layouts import WORTH_UNROLLING, tuned
from covary.inputs.arrays import Array
from covary.parameters import Gradient, Tracked
from covary.solvers.markov.gradient import backward_pass
from covary.solvers.markov.state_space import (
    ILL_CONDITIONED,
    NO_RECORD,
    Checkpoint,
    StateSpaceModel,
)
from covary.structures import Basis, MarkovComponent, Structure, constant
from covary.structures.features import side_by_side


class _Workspace:
    """The arrays that one call writes to."""

    def __init__(self, state_space: StateSpaceModel, rows: int) -> None:
        chunk, size = state_space.chunk(state_space.spans[0]), state_space.size
        self.weights, self.noise = chunk.weights, np.empty(len(state_space.times))
        components = zip(
            state_space.by_component(chunk.A), state_space.by_component(chunk.Q), strict=True
        )
        self.steps = [(A[0], Q[0], Q[0, :, :, 0], A, Q) for A, Q in components]
        self.states = np.empty((size + rows, size))
        self.factor = np.zeros((rows, rows))
        self.inverse_std, self.rows = np.empty(len(self.noise)), np.empty((rows, len(self.noise)))
        self.arguments = (
            *(state_space.layout, chunk.A, chunk.Q, chunk.weights, self.noise, self.states[:size]),
            *(
                np.empty((len(self.noise), size)),
                self.inverse_std,
                0,
                self.states[size:],
                self.rows,
                NO_RECORD,
            ),
        )


class Prepared:
    """The noise at each point is that of the timeline plus `noise`, which may be tracked."""

    def __init__(
        self, state_space: StateSpaceModel, y: Array, noise: float, trend: Basis | None, slots: int
    ) -> None:
        self._state_space, components = state_space, state_space.structure.components
        self._errors = np.zeros(len(y)) + state_space.noise
        self._rows = np.vstack([trend.values, y]) if trend else y[None].copy()
        self._intervals = state_space.intervals(state_space.spans[0])
        self._least_error, self._spare = float(self._errors.min()), list[_Workspace]()
        self._constant = -0.5 * (len(y) - len(self._rows) + 1) * math.log(math.tau)
        self._constant -= trend.log_scale if trend else 0.0
        self._loop: Callable[..., None] | None = None

        self._traced = [
            noise,
            *(level for component in components for level in component.weights.levels or ()),
        ]
        self._makers = [self._maker(component.dynamics) for component in components]
        self._factors = [float(number) for number in self._traced]
        self._powers = np.zeros((len(self._traced), slots))
        for row, number in zip(self._powers, self._traced, strict=True):
            for slot, power in getattr(number, "powers", {}).items():
                row[slot] = power
        # No coefficient changes a state's own covariance.
        covariances = [component.dynamics.covariance(state_space.times) for component in components]
        self._initial = [covariance[:, :, 0].copy() for covariance in covariances]
        self._peaks = [
            ILL_CONDITIONED * float(covariance[0, 0].max()) * (state_space.size > 1)
            for component, covariance in zip(components, covariances, strict=True)
            for _ in component.blocks
        ]

    @staticmethod
    def serves(state_space: StateSpaceModel) -> bool:
        structure = state_space.structure
        if structure.white or structure.features or len(state_space.spans) > 1:
            return False
        return all(component.weights.levels for component in structure.components)

    def density(self, logarithms: Array, often: bool) -> tuple[float, float] | None:
        """The log density and the Mahalanobis distance. If called `often`, it unrolls at once."""
        if often and not self._loop:
            self._loop = tuned(covariance_filter, self._state_space.blocks, WORTH_UNROLLING)
        found = self._forward(logarithms)
        return found and found[:2]

    def gradient(self, logarithms: Array) -> tuple[float, Array] | None:
        if not (found := self._forward(logarithms)):
            return None
        logpdf, _, numbers, factor = found
        tracked = [Tracked.of(number, {row: 1}) for row, number in enumerate(numbers)]
        old, components, levels = self._state_space, [], iter(tracked[1:])
        for component, make in zip(old.structure.components, self._makers, strict=True):
            weights = side_by_side([constant(next(levels)) for _ in component.blocks])
            assert weights is not None
            components.append(MarkovComponent(make(tracked), weights, component.column))
        state_space = StateSpaceModel(
            Structure(components=tuple(components)), old.points, self._errors + numbers[0]
        )
        mix = np.linalg.inv(factor) if len(factor) > 1 else None
        if mix is not None:  # the trend's terms made orthonormal, and what they leave of y
            mix[-1] *= factor[-1][-1]
        states, gradient = np.zeros((old.size + len(factor), old.size)), Gradient()
        start = Checkpoint(old.spans[0], False, states[: old.size], states[old.size :])
        solved, precision, _ = backward_pass(state_space, [start], self._rows, mix, gradient)
        gradient[0] = 0.5 * numbers[0] * (np.einsum("ij,ij", solved, solved) - precision.sum())
        return logpdf, np.dot([gradient.get(row, 0.0) for row in range(len(numbers))], self._powers)

    def _forward(self, logarithms: Array) -> tuple[float, float, list[float], Any] | None:
        if not sum(map(abs, logarithms.tolist())) < 150:  # so that no product overflows
            return None
        exponents = self._powers.dot(logarithms).tolist()
        numbers = [*map(float.__mul__, self._factors, map(math.exp, exponents))]
        if self._least_error + numbers[0] < sum(map(float.__mul__, self._peaks, numbers[1:])):
            return None
        try:
            work = self._spare.pop()  # each thread at work holds its own
        except IndexError:
            work = _Workspace(self._state_space, len(self._rows))
        for make, initial, (A, Q, first, all_A, all_Q) in zip(
            self._makers, self._initial, work.steps, strict=True
        ):
            make(numbers).step(*self._intervals, A, Q)
            first[:] = initial
            if len(all_A) > 1:
                all_A[1:], all_Q[1:] = A, Q
        for block in range(len(self._peaks)):
            work.weights[block] = math.sqrt(numbers[1 + block])
        np.add(self._errors, numbers[0], work.noise)
        work.states.fill(0)
        work.rows[:] = self._rows
        loop = self._loop or tuned(
            covariance_filter, self._state_space.blocks, len(work.inverse_std)
        )
        loop(*work.arguments)
        logpdf = self._constant + gram_factor(work.rows, work.inverse_std, work.factor)
        factor = work.factor.tolist()
        self._spare.append(work)
        if logpdf != logpdf:
            return None
        for row in range(len(factor) - 1):
            logpdf -= math.log(factor[row][row])
        squares = factor[-1][-1] ** 2
        return logpdf - 0.5 * squares, squares, numbers, factor

    def _maker(self, dynamics: Any) -> Callable[[list[Any]], Any]:
        """A function from the values of the traced numbers to the dynamics, or a part of them."""
        if isinstance(dynamics, Tracked):
            self._traced.append(dynamics)
            return itemgetter(len(self._traced) - 1)
        if not is_dataclass(dynamics):
            return lambda numbers: dynamics
        kind: Any = type(dynamics)
        parts = [self._maker(value) for value in vars(dynamics).values()]
        return lambda numbers: kind(*[part(numbers) for part in parts])
