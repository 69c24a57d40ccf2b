"""State-space forms: how a small state vector moves from one time to the next.

The process is the state's first entry. Arrays have shape (size, size, times).
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from covary.compiled import transitions
from covary.inputs import Array


class Dynamics(Protocol):
    """x(t) = A x(s) + N(0, Q), for times s <= t."""

    @property
    def size(self) -> int: ...

    @property
    def derivatives(self) -> int:
        """How many the process has."""

    def covariance(self, t: Array) -> Array:
        """The state's covariance at each time. The last axis has length 1 if it never changes."""

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        """Write the transition and the step covariance from each s to its t."""


@dataclass(frozen=True)
class Cascade:
    """White noise through `size` equal low-pass filters: Matérn with nu = size - 1/2."""

    size: int
    rate: float

    @property
    def derivatives(self) -> int:
        return self.size - 1

    def covariance(self, t: Array) -> Array:
        return _cascade_covariance(self.size)[:, :, None]

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        tau = t - s
        tau *= self.rate
        transitions.cascade(tau, np.exp(-tau), _cascade_covariance(self.size), A, Q)


@cache
def _cascade_covariance(size: int) -> Array:
    depths = range(size - 1, -1, -1)
    covariance = np.array([[math.comb(a + b, a) / 2 ** (a + b) for b in depths] for a in depths])
    return covariance / covariance[0, 0]


@dataclass(frozen=True)
class Oscillation:
    """Position and velocity of a damped, noise-driven oscillator, both of variance 1."""

    frequency: float
    quality: float
    size = 2
    derivatives = 1

    def covariance(self, t: Array) -> Array:
        return np.eye(2)[:, :, None]

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        forgotten = 600 * max(self.quality, 1 / self.quality)
        tau = np.minimum((t - s) * self.frequency, forgotten)
        transitions.oscillator(tau, 1 / self.quality, A, Q)


@dataclass(frozen=True)
class Integrator:
    """White noise integrated `size` times from rest at `start`. Once gives the Wiener process."""

    size: int
    start: float

    @property
    def derivatives(self) -> int:
        return self.size - 1

    def covariance(self, t: Array) -> Array:
        A, Q = np.empty((2, self.size, self.size, len(t)))
        self.step(np.array(self.start), t, A, Q)
        return Q

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        gap = t - s
        taylor: list[Array | float] = [1.0]
        for order in range(1, self.size):
            taylor.append(taylor[-1] * gap / order)
        for i, j in np.ndindex(self.size, self.size):
            a, b = self.size - 1 - i, self.size - 1 - j
            A[i, j] = taylor[j - i] if j >= i else 0.0
            np.multiply(taylor[a] * taylor[b] / (a + b + 1), gap, out=Q[i, j])


@dataclass(frozen=True)
class Bridge:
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


@dataclass(frozen=True)
class Kronecker:
    """The form whose covariance function is the product of two others."""

    left: Dynamics
    right: Dynamics

    @property
    def size(self) -> int:
        return self.left.size * self.right.size

    @property
    def derivatives(self) -> int:
        return min(self.left.derivatives, self.right.derivatives)

    def covariance(self, t: Array) -> Array:
        return _kron(self.left.covariance(t), self.right.covariance(t))

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        A1, Q1 = np.empty((2, self.left.size, self.left.size, len(t)))
        A2, Q2 = np.empty((2, self.right.size, self.right.size, len(t)))
        self.left.step(s, t, A1, Q1)
        self.right.step(s, t, A2, Q2)
        A[:] = _kron(A1, A2)
        # P1 - Q1 is A1 P1(s) A1'. Where that cancels, it is negligible beside the first term.
        carried = self.left.covariance(t) - Q1
        np.add(_kron(Q1, self.right.covariance(t)), _kron(carried, Q2), out=Q)


def _kron(left: Array, right: Array) -> Array:
    size = len(left) * len(right)
    return (left[:, None, :, None] * right[None, :, None, :]).reshape(size, size, -1)
