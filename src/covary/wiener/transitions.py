"""The transitions of a linear SDE whose coefficients have no closed-form solution.

If they change with time, each step is solved by Chebyshev collocation, and bisected until that
agrees with its two halves to rounding. So they may have jumps and kinks.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from covary.errors import InputError
from covary.inputs.arrays import Array
from covary.runtime.threads import slices

Coefficients = Callable[[Array], tuple[Array, Array, Array]]
"""From n times to F, b and W in dX = (F X + b) dt + N(0, W dt): shapes (n, m, m) and (n, m)."""

_NODES = 12
_TOLERANCE = 1e-13
_FEWEST_PIECES = 64  # of the whole span, so that a short-lived change is not stepped over
_MOST_PIECES = 2**21  # beyond those of the steps themselves
_LARGEST_DECAY = 4.0  # over one piece. Collocation does not damp a much faster one.


class Steps(NamedTuple):
    """X(t) = A X(s) + shift + N(0, Q), with one step along the first axis.

    `size` is what `shift` would be if nothing cancelled in it.
    """

    A: Array
    shift: Array
    Q: Array
    size: Array

    def take(self, chosen: Any) -> Steps:
        return Steps(*(part[chosen] for part in self))

    def put(self, chosen: Any, others: Steps) -> None:
        for part, other in zip(self, others, strict=True):
            part[chosen] = other

    def then(self, later: Steps) -> Steps:
        A = later.A
        return Steps(
            A @ self.A,
            np.matvec(A, self.shift) + later.shift,
            A @ self.Q @ A.mT + later.Q,
            np.matvec(abs(A), self.size) + later.size,
        )


def accumulated(steps: Steps) -> Steps:
    """From the start of the first step to the end of each, by a prefix scan in linear time."""
    count, totals = len(steps.A), steps.take(np.arange(len(steps.A)))
    if count > 1:
        pairs = steps.take(slice(0, count - 1, 2)).then(steps.take(slice(1, None, 2)))
        totals.put(slice(1, None, 2), accumulated(pairs))
        later = totals.take(slice(1, count - 1, 2)).then(steps.take(slice(2, None, 2)))
        totals.put(slice(2, None, 2), later)
    return totals


def by_series(F: Array, b: Array, W: Array, gaps: Array) -> Steps:
    """Steps of these lengths at constant coefficients: Taylor's series, scaled and squared."""
    gaps, places = np.unique(gaps, return_inverse=True)
    speed = max(float(abs(np.linalg.eigvals(abs(F))).max()), 1 / float(gaps[-1] or 1))
    halvings = np.ceil(np.log2(np.maximum(1, speed * gaps))).astype(int)
    # An entry may begin as late as the power 2 m, where noise goes through a chain of components.
    terms = [(np.eye(len(F)), 0 * b, 0 * W), (F / speed, b / speed, W / speed)]
    for power in range(2, 25 + 2 * len(F)):
        A, shift, Q = (F @ each / (speed * power) for each in terms[-1])
        terms.append((A, shift, Q + Q.T))
    powers = np.ldexp(speed * gaps, -halvings)[:, None] ** np.arange(len(terms))
    A, shift, Q = (np.tensordot(powers, np.array(each), 1) for each in zip(*terms, strict=True))
    steps = Steps(A, shift, Q, abs(shift))
    for level in range(halvings.max()):
        part = steps.take(halvings > level)
        steps.put(halvings > level, part.then(part))
    return steps.take(places)


def by_collocation(coefficients: Coefficients, size: int, s: Array, t: Array) -> Steps:
    """The step from each s to its t, for `size` components."""
    matrices, vectors = (len(t), size, size), (len(t), size)
    steps = Steps(np.zeros(matrices) + np.eye(size), *map(np.zeros, (vectors, matrices, vectors)))
    moving = np.flatnonzero(t > s)
    solver = _Bisection(
        coefficients, (t.max() - s.min()) / _FEWEST_PIECES, _MOST_PIECES + 4 * len(t)
    )
    for batch in slices(len(moving), solver.batch(size)):
        rows = moving[batch]
        whole = _collocated(coefficients, s[rows], t[rows])[0]
        steps.put(rows, solver.refined(s[rows], t[rows], whole, _TOLERANCE, [0.0] * 3))
    return steps


class _Bisection:
    def __init__(self, coefficients: Coefficients, widest: float, pieces: int) -> None:
        self._coefficients, self._widest, self._pieces_left = coefficients, widest, pieces

    @staticmethod
    def batch(size: int) -> int:
        """How many steps are solved at once."""
        return max(1, 2**20 // (_NODES * size) ** 2)

    def refined(
        self, s: Array, t: Array, whole: Steps, tolerance: float, outer: list[Any]
    ) -> Steps:
        """A half is allowed twice the relative error, so the bisection of a jump ends.

        An error is negligible too beside the `outer` scales, of a longer piece that holds this one.
        """
        self._pieces_left -= 2 * len(s)
        if self._pieces_left < 0:
            raise InputError(
                "The coefficients change too quickly, or a rate is too high, for such long steps. "
                "Each must be a fixed function of time that is smooth between a few jumps."
            )
        count, middle = len(s), (s + t) / 2
        starts, ends = np.append(s, middle), np.append(middle, t)
        halves, is_slow = _collocated(self._coefficients, starts, ends)
        first, second = halves.take(slice(count)), halves.take(slice(count, None))
        joined = first.then(second)
        deviations = np.sqrt(abs(joined.Q.diagonal(axis1=1, axis2=2)))
        scales = (
            abs(second.A) @ abs(first.A),
            joined.size,
            deviations[:, None] * deviations[..., None],
        )
        is_slow = is_slow[:count] & is_slow[count:]
        is_done, inner = is_slow & (t - s <= self._widest), []
        for fine, coarse, scale, floor in zip(joined, whole, scales, outer, strict=False):
            allowed = tolerance * scale + 0.01 * _TOLERANCE * floor
            is_done &= (abs(fine - coarse) <= allowed).reshape(count, -1).all(axis=1)
            inner.append((np.maximum(scale, floor).T * is_slow).T)
        unsettled = np.flatnonzero(~is_done & (s < middle) & (middle < t) & (tolerance < 1))
        for batch in slices(len(unsettled), self.batch(whole.A.shape[1])):
            rows = unsettled[batch]
            both = np.append(rows, rows + count)
            floors = [each[both % count] for each in inner]
            parts = self.refined(starts[both], ends[both], halves.take(both), 2 * tolerance, floors)
            joined.put(rows, parts.take(slice(len(rows))).then(parts.take(slice(len(rows), None))))
        return joined


def _collocated(coefficients: Coefficients, s: Array, t: Array) -> tuple[Steps, Any]:
    """Also whether each step is short enough for its F.

    The transition G(u) from u to t solves G(u) = I + the integral of G F from u to t.
    """
    nodes, integrals = _rule()
    count, widths = len(s), (t - s)[:, None, None]
    times = np.minimum(s[:, None] + widths[:, 0] * nodes, t[:, None])
    F, b, W = (each.reshape(count, _NODES, *each.shape[1:]) for each in coefficients(times.ravel()))
    size, unknowns = F.shape[2], _NODES * F.shape[2]
    system = np.einsum("ij,njab->nibja", integrals, F).reshape(count, unknowns, unknowns)
    identities = np.tile(np.eye(size), (_NODES, 1))
    G = np.linalg.solve(np.eye(unknowns) - widths * system, identities)
    G = G.reshape(count, _NODES, size, size).mT
    weights = widths[:, 0] * integrals[0]
    steps = Steps(
        G[:, 0].copy(),
        np.einsum("ni,nia->na", weights, np.matvec(G, b)),
        np.einsum("ni,niab->nab", weights, G @ W @ G.mT),
        np.einsum("ni,nia->na", weights, np.matvec(abs(G), abs(b))),
    )
    return steps, _speed(F).max(axis=1) * (t - s) <= _LARGEST_DECAY


def _speed(F: Array) -> Array:
    """About its largest eigenvalue, whatever the units of the components."""
    return np.sqrt(abs(F * F.mT).sum(axis=(-1, -2)))


@cache
def _rule() -> tuple[Array, Array]:
    """Chebyshev points from 0 to 1, and the weights of the integral from each to 1."""
    x = chebyshev.chebpts2(_NODES)
    lagrange = np.linalg.inv(chebyshev.chebvander(x, _NODES - 1))
    integrals = -chebyshev.chebval(x, chebyshev.chebint(lagrange, lbnd=1)).T / 2
    integrals[-1] = 0
    return (x + 1) / 2, integrals
