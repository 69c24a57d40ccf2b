"""A Markov process together with its running integrals, which is again Markov."""

import math
from collections.abc import Sequence

import numpy as np

from covary.compiled.lanes import assign_lanes
from covary.compiled.products import add_product
from covary.inputs.arrays import Array, Index
from covary.structures.dynamics import Dynamics, StepDerivatives, drift_of, readout, stepped_drifts

_REACH = 0.5  # the longest step, times the fastest rate, that one series takes
_TERMS = 20


class Lanes:
    """Intervals, dealt out so that those of one lane do not overlap, unless they begin together.

    Attributes
    ----------
    orders, starts
        For each lane: the derivative that it integrates, and when it begins afresh.
    """

    def __init__(self, starts: Array, ends: Array, orders: Index, most: int) -> None:
        """More than `most` lanes are not told apart."""
        self.orders, self.starts = list[int](), list[Array]()
        self._found: dict[int, tuple[Array, Index]] = {}
        for order in np.unique(orders).tolist():
            distinct, places = np.unique(starts[orders == order], return_inverse=True)
            last_ends, lanes = distinct.copy(), np.empty((1, len(distinct)), np.int64)
            np.maximum.at(last_ends, places, ends[orders == order])
            assign_lanes(distinct, last_ends, np.full(most + 1, -np.inf), lanes)
            self._found[order] = distinct, lanes[0] + len(self.orders)
            self.starts += [distinct[lanes[0] == lane] for lane in range(lanes.max() + 1)]
            self.orders += [order] * (lanes.max() + 1)

    def __len__(self) -> int:
        return len(self.orders)

    def of(self, starts: Array, order: int) -> Index:
        distinct, lanes = self._found[order]
        return lanes[np.searchsorted(distinct, starts)]

    def latest(self, t: Array) -> Array:
        """Each lane's last start before each time, or -inf: shape (lanes, times)."""
        places = [np.searchsorted(starts, t) - 1 for starts in self.starts]
        pairs = zip(self.starts, places, strict=True)
        return np.array([np.where(place < 0, -np.inf, starts[place]) for starts, place in pairs])


class AugmentedSDE(Dynamics):
    """The state of `base`, and then each lane's integral since its latest start."""

    def __init__(self, base: Dynamics, lanes: Lanes) -> None:
        self.base, self.lanes = base, lanes
        self.size = base.size + len(lanes)
        self.derivatives = base.derivatives + 1

    def covariance(self, t: Array) -> Array:
        return self._from_the_prior(*drift_of(self.base), t)

    def magnitudes(self, t: Array) -> Array:
        """A bound on each entry's variance, which is quicker to find."""
        state_variance = np.einsum("iin->in", self.base.covariance(t))
        F = drift_of(self.base)[0]
        rates = np.array([readout(F, order) ** 2 @ state_variance for order in self.lanes.orders])
        elapsed = np.nan_to_num(t - self.lanes.latest(t), posinf=0)
        return np.vstack(
            [np.broadcast_to(state_variance, (len(state_variance), len(t))), rates * elapsed**2]
        )

    def step(self, s: Array, t: Array, A: Array, Q: Array) -> None:
        A[:], Q[:] = self._steps(*drift_of(self.base), s, t)

    def step_derivatives(self, s: Array, t: Array, A: Array, is_first: bool) -> StepDerivatives:
        for coefficient, F, W, step in stepped_drifts(self.base):
            moved, Q = self._steps(F, W, s, t)
            if is_first:
                Q[:, :, :1] = self._from_the_prior(F, W, t[:1])
            yield coefficient, moved.imag / step, Q.imag / step

    def _from_the_prior(self, F: Array, W: Array, t: Array) -> Array:
        latest, size = self.lanes.latest(t), self.base.size
        s = np.where(np.isfinite(latest), latest, t).min(axis=0)
        A, Q = self._steps(F, W, s, t)
        return Q + _sandwich(A[:, :size], self.base.covariance(s))

    def _steps(self, F: Array, W: Array, s: Array, t: Array) -> tuple[Array, Array]:
        """A step is cut where lanes begin. Until then, a lane gathers nothing."""
        size = self.base.size
        latest = self.lanes.latest(t)
        orders = sorted({*self.lanes.orders})
        source = [*range(size), *(size + orders.index(order) for order in self.lanes.orders)]
        cuts = np.vstack([s, np.sort(np.maximum(latest, s), axis=0), t])
        lanes, is_open = np.arange(size, self.size), np.isfinite(latest)
        lengths, places = np.unique(np.diff(cuts, axis=0), return_inverse=True)
        a, q = _with_integrals(F, W, orders, lengths)
        a, q = a[source, :size], q[np.ix_(source, source)]
        A, Q = np.zeros((2, self.size, self.size, len(t)), F.dtype)
        A[range(size), range(size)] = 1
        is_fresh = True
        for start, place in zip(cuts, places.reshape(-1, len(t)), strict=False):
            if not (moving := np.flatnonzero(lengths[place])).size:
                continue
            rows = slice(None) if 2 * len(moving) > len(t) else moving
            live = np.vstack([np.ones((size, len(t))), is_open & (latest <= start)])[:, rows]
            piece = a.take(place[rows], axis=2) * live[:, None]
            added = q.take(place[rows], axis=2) * (live * live[:, None])
            if not is_fresh:
                added += _moved(piece, _moved(piece, Q[:, :, rows]).swapaxes(0, 1))
                piece = _moved(piece, A[:, :size, rows])
            A[:, :size, rows], Q[:, :, rows], is_fresh = piece, added, False
        A[lanes, lanes] = is_open & (latest < s)
        return A, Q


def _moved(piece: Array, states: Array) -> Array:
    """Lanes only add to themselves, so a piece has just the columns of the other entries."""
    size = piece.shape[1]
    moved = _product(piece, states[:size])
    moved[size:] += states[size:]
    return moved


def _with_integrals(F: Array, W: Array, orders: Sequence[int], h: Array) -> tuple[Array, Array]:
    """A and Q of dx = F x dt + noise, with the integrals of some derivatives as further entries.

    `h` is sorted. A Taylor series takes a short step, which is then doubled until it is whole.
    """
    size = len(F) + len(orders)
    fastest = abs(F.real).sum(axis=1).max() * np.tril(F).any()
    unit = min(h.max() or 1.0, _REACH / fastest if fastest else math.inf)
    drift, terms = np.zeros((size, size), F.dtype), _TERMS + 2 * size
    drift[:, : len(F)] = unit * np.vstack([F, *(readout(F, order) for order in orders)])
    series = np.zeros((terms, 2, size, size), F.dtype)
    series[0, 0], series[0, 1, : len(F), : len(F)] = drift, unit * W
    for k in range(1, terms):
        series[k] = drift @ series[k - 1] / (k + 1)
        series[k, 1] += series[k, 1].T
    doublings = np.ceil(np.log2(np.maximum(h / unit, 1))).astype(np.intp)
    powers = np.empty((terms, len(h)))
    powers[0] = np.ldexp(h / unit, -doublings)
    for k in range(1, terms):
        np.multiply(powers[k - 1], powers[0], out=powers[k])
    # A less the identity keeps the digits of slow changes.
    table = np.ascontiguousarray(series.reshape(terms, -1).view(np.float64).T)
    add_product(sums := np.zeros((len(table), len(h))), 0, table, powers)
    change, Q = (sums[::2] + 1j * sums[1::2] if np.iscomplexobj(F) else sums).reshape(
        2, size, size, -1
    )
    identity = np.eye(size)[:, :, None]
    for done in range(doublings.max()):
        E, q = (each[:, :, np.searchsorted(doublings, done + 1) :] for each in (change, Q))
        q += _sandwich(E + identity, q)
        E += E + _product(E, E)
    return change + identity, Q


def _product(left: Array, right: Array) -> Array:
    return np.einsum("ikn,kjn->ijn", left, right)


def _sandwich(A: Array, P: Array) -> Array:
    return np.einsum("ikn,jkn->ijn", _product(A, P), A)
