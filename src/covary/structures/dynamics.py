"""State-space forms: how a small state vector moves from one time to the next.

The process is the state's first entry. Arrays have shape (size, size, times).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from covary.compiled import transitions
from covary.inputs.arrays import Array
from covary.parameters import is_dual, value_of

StepDerivatives = Iterator[tuple[float, Array, Array]]
"""Each free coefficient, with the derivatives of A and Q with respect to its logarithm."""


class Drift(NamedTuple):
    """A term of dx = F x dt + noise. Both arrays are proportional to the coefficient.

    `noise` is its part of the covariance that a unit of time adds, or None if that changes.
    """

    coefficient: float
    F: Array
    noise: Array | None


class Dynamics(ABC):
    """A linear SDE, as its exact discretisation: x(t) = A x(s) + N(0, Q), for times s <= t.

    Attributes
    ----------
    size
        The dimension of the state.
    derivatives
        How many the process has.
    """

    size: int
    derivatives: int

    @abstractmethod
    def covariance(self, t: Array) -> Array:
        """The state's covariance at each time. The last axis has length 1 if it never changes."""

    @abstractmethod
    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        """Write the transition and the step covariance from each s to its t."""

    def step_derivatives(self, s: Array, t: Array, A: Array, is_first: bool) -> StepDerivatives:
        """Of the steps whose transitions are A. If one `is_first`, its Q is the prior's."""
        return iter(())

    def drift(self) -> list[Drift]:
        """The terms of the SDE. Empty if F changes with time."""
        return []

    def variance_bound(self, last: float) -> float:
        """An upper bound on the process's variance until the `last` time, if one is at hand."""
        return math.inf


def drift_of(dynamics: Dynamics) -> tuple[Array, Array]:
    """F, and the noise as far as it is steady."""
    terms, zero = dynamics.drift(), np.zeros((dynamics.size,) * 2)
    noises = (term.noise for term in terms if term.noise is not None)
    return sum((term.F for term in terms), zero), sum(noises, zero)


def stepped_drifts(dynamics: Dynamics) -> Iterator[tuple[float, Any, Any, float]]:
    """The same after a tiny imaginary step in each free coefficient's logarithm.

    The imaginary part of whatever is made from them, over that step, is its exact derivative.
    """
    (F, W), step = drift_of(dynamics), 1e-20
    for coefficient, F_term, noise in dynamics.drift():
        if is_dual(coefficient):
            yield (
                coefficient,
                F + 1j * step * F_term,
                W + 1j * step * (0 if noise is None else noise),
                step,
            )


def readout(F: Array, order: int) -> Array:
    """The weights of the state in a derivative that the process has."""
    return np.linalg.matrix_power(F, order)[0]


def _driving_the_last(size: int, intensity: float) -> Array:
    return np.diag([0.0] * (size - 1) + [intensity])


class MaternSDE(Dynamics):
    """White noise through `size` equal low-pass filters: Matérn with nu = size - 1/2."""

    def __init__(self, size: int, rate: float) -> None:
        self.size = size
        self.derivatives = size - 1
        self.rate = rate

    def covariance(self, t: Array) -> Array:
        return _matern_covariance(self.size)

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        transitions.matern(t - s, value_of(self.rate), _matern_covariance(self.size), A, Q)

    def step_derivatives(self, s: Array, t: Array, A: Array, is_first: bool) -> StepDerivatives:
        if is_dual(self.rate):
            tau = (t - s) * value_of(self.rate)
            yield self.rate, *_in_rate(*_matern_drift(self.size), tau, A)

    def drift(self) -> list[Drift]:
        (F, intensity), rate = _matern_drift(self.size), value_of(self.rate)
        return [Drift(self.rate, rate * F, _driving_the_last(self.size, rate * intensity))]

    def variance_bound(self, last: float) -> float:
        return 1.0


class MaternSDEFromZero(MaternSDE):
    """The same, started from 0 at time 0."""

    def covariance(self, t: Array) -> Array:
        return steps(self, np.zeros(1), t)[1]


def _in_rate(F: Array, intensity: float, tau: Array, A: Array) -> tuple[Array, Array]:
    """The derivatives of A and Q in the logarithm of the rate at which time passes."""
    dA, dQ = np.empty(A.shape), np.empty(A.shape)
    transitions.rate_derivatives(F, intensity, tau, A, dA, dQ)
    return dA, dQ


@cache
def _matern_drift(size: int) -> tuple[Array, float]:
    """F, and the intensity of the noise, at a rate of 1."""
    return np.eye(size, k=1) - np.eye(size), 2 * _matern_covariance(size)[-1, -1].item()


@cache
def _matern_covariance(size: int) -> Array:
    depths = range(size - 1, -1, -1)
    covariance = np.array([[math.comb(a + b, a) / 2 ** (a + b) for b in depths] for a in depths])
    return (covariance / covariance[0, 0])[:, :, None].copy()


class OscillatorSDE(Dynamics):
    """Position and velocity of a damped, noise-driven oscillator, both of variance 1."""

    size = 2
    derivatives = 1
    _covariance = np.eye(2)[:, :, None]

    def __init__(self, frequency: float, quality: float) -> None:
        self.frequency = frequency
        self.quality = quality

    def covariance(self, t: Array) -> Array:
        return self._covariance

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        transitions.oscillator(self._phase(s, t), 1 / value_of(self.quality), A, Q)

    def step_derivatives(self, s: Array, t: Array, A: Array, is_first: bool) -> StepDerivatives:
        tau, friction = self._phase(s, t), 1 / value_of(self.quality)
        if is_dual(self.frequency):
            F = np.array([[0.0, 1.0], [-1.0, -friction]])
            yield self.frequency, *_in_rate(F, 2 * friction, tau, A)
        if is_dual(self.quality):
            # More friction feeds the impulse response g through the oscillator once more.
            g, c = A[0, 1], _echo(A, tau, friction)
            dc = 0.5 * (tau * g - friction * c)
            dA = -friction * np.array([[c, -dc], [dc, friction * dc + c - g]])
            half = np.einsum("ikn,jkn->ijn", dA, A)  # Q is I - A A'
            yield self.quality, dA, -(half + half.transpose(1, 0, 2))

    def drift(self) -> list[Drift]:
        friction = self.frequency / self.quality
        damping = _driving_the_last(2, value_of(friction))
        turning = value_of(self.frequency) * np.array([[0.0, 1.0], [-1.0, 0.0]])
        return [Drift(self.frequency, turning, 0 * turning), Drift(friction, -damping, 2 * damping)]

    def variance_bound(self, last: float) -> float:
        return 1.0

    def _phase(self, s: Array, t: Array) -> Array:
        quality = value_of(self.quality)
        forgotten = 600 * max(quality, 1 / quality)
        return np.minimum((t - s) * value_of(self.frequency), forgotten)


_ECHO_SERIES = [(-1) ** k * (k + 1) / math.factorial(2 * k + 3) for k in range(8, -1, -1)]


def _echo(A: Array, tau: Array, friction: float) -> Array:
    """The oscillator's impulse response, convolved with itself."""
    ringing = (1 - friction / 2) * (1 + friction / 2)
    z = ringing * tau * tau
    series = np.polyval(_ECHO_SERIES, np.clip(z, -1, 1)) * tau**3 * np.exp(-0.5 * friction * tau)
    closed = (A[0, 1] - 0.5 * tau * (A[0, 0] + A[1, 1])) / (2 * ringing or 1.0)
    return np.where(abs(z) < 1, series, closed)


class IntegratedWienerSDE(Dynamics):
    """White noise integrated `size` times from rest at `start`. Once gives the Wiener process."""

    def __init__(self, size: int, start: float) -> None:
        self.size = size
        self.derivatives = size - 1
        self.start = start

    def variance_bound(self, last: float) -> float:
        order = self.derivatives
        return math.prod([last - self.start] * (2 * order + 1)) / math.factorial(order) ** 2

    def covariance(self, t: Array) -> Array:
        return steps(self, np.array(self.start), t)[1]

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        transitions.integrated_wiener(t - s, A, Q)

    def drift(self) -> list[Drift]:
        return [Drift(1.0, np.eye(self.size, k=1), _driving_the_last(self.size, 1.0))]


@dataclass
class BridgeSDE(Dynamics):
    """The Wiener process held at zero at both `start` and `end`."""

    start: float
    end: float
    size = 1
    derivatives = 0

    def covariance(self, t: Array) -> Array:
        return ((t - self.start) * ((self.end - t) / (self.end - self.start)))[None, None]

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        A[0, 0] = (self.end - t) / np.where(s < self.end, self.end - s, 1.0)
        Q[0, 0] = A[0, 0] * (t - s)

    def variance_bound(self, last: float) -> float:
        return (self.end - self.start) / 4


class StaticState(Dynamics):
    """A number that never changes. Its distribution comes with a filter's initial state."""

    size, derivatives = 1, 0

    def covariance(self, t: Array) -> Array:
        return np.zeros((1, 1, 1))

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        A[:], Q[:] = 1, 0


class ProductSDE(Dynamics):
    """The form whose covariance function is the product of two others."""

    def __init__(self, left: Dynamics, right: Dynamics) -> None:
        self.left, self.right = left, right
        self.size = left.size * right.size
        self.derivatives = min(left.derivatives, right.derivatives)

    def variance_bound(self, last: float) -> float:
        return self.left.variance_bound(last) * self.right.variance_bound(last)

    def covariance(self, t: Array) -> Array:
        return _kron(self.left.covariance(t), self.right.covariance(t))

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        (A1, Q1), (A2, Q2) = steps(self.left, s, t), steps(self.right, s, t)
        A[:] = _kron(A1, A2)
        # P1 - Q1 is A1 P1(s) A1'. Where that cancels, it is negligible beside the first term.
        carried = self.left.covariance(t) - Q1
        np.add(_kron(Q1, self.right.covariance(t)), _kron(carried, Q2), out=Q)

    def step_derivatives(self, s: Array, t: Array, A: Array, is_first: bool) -> StepDerivatives:
        (A1, Q1), (A2, Q2) = steps(self.left, s, t), steps(self.right, s, t)
        for coefficient, dA, dQ in self.left.step_derivatives(s, t, A1, is_first):
            yield coefficient, _kron(dA, A2), _kron(dQ, self.right.covariance(t) - Q2)
        for coefficient, dA, dQ in self.right.step_derivatives(s, t, A2, is_first):
            yield coefficient, _kron(A1, dA), _kron(self.left.covariance(t) - Q1, dQ)

    def drift(self) -> list[Drift]:
        left, right = self.left.drift(), self.right.drift()
        P1, P2 = (side.covariance(np.zeros(2)) for side in (self.left, self.right))
        is_steady = P1.shape[2] == P2.shape[2] == 1

        def term(drift: Drift, widen: Callable[[Array, Array], Array], P: Array) -> Drift:
            noise = (
                widen(drift.noise, P[:, :, 0]) if is_steady and drift.noise is not None else None
            )
            return Drift(drift.coefficient, widen(drift.F, np.eye(len(P))), noise)

        terms = [term(drift, np.kron, P2) for drift in left]
        terms += [term(drift, lambda a, b: np.kron(b, a), P1) for drift in right]
        return terms if left and right else []


def steps(dynamics: Dynamics, s: Array, t: Array) -> tuple[Array, Array]:
    """A and Q, in new arrays."""
    shape = dynamics.size, dynamics.size, len(t)
    A, Q = np.empty(shape), np.empty(shape)
    dynamics.step(s, t, A, Q)
    return A, Q


def _kron(left: Array, right: Array) -> Array:
    size = len(left) * len(right)
    return (left[:, None, :, None] * right[None, :, None, :]).reshape(size, size, -1)
