"""A state-space model at sorted times, cut into runs, and the forward pass through them.

Other threads work out the next runs' transitions while the recursion, which cannot be shared,
goes through the present one.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from covary.compiled.kalman import ABREAST, covariance_filter, innovate
from covary.compiled.layouts import layout_of, tuned
from covary.compiled.square_root import root_filter
from covary.compiled.transitions import cholesky
from covary.inputs import EPSILON, Array, at_rows
from covary.structures import Structure
from covary.structures.accumulation import Accumulating
from covary.threads import TILE, for_each, prefetch, slices

DELICATE = 1e-6  # below this ratio of noise to variance, the plain filter loses too many digits
_TAKEN_ALONG = 4  # paths that go through the filter's own loop
NO_RECORD = np.empty((0, 0, 0))


class Run(NamedTuple):
    """Consecutive time steps, as `compiled.layouts` describes them."""

    span: slice
    A: Array
    Q: Array
    weights: Array
    chain_weights: list[Array]
    """The same, as each chain gives them."""


class Start(NamedTuple):
    """The filter as a run begins. If it is `rooted`, `state` is a factor of the covariance."""

    span: slice
    rooted: bool
    state: Array
    means: Array


class Past(NamedTuple):
    """The state at an earlier time: a factor of its covariance, and its mean for each path."""

    time: float
    root: Array
    means: Array


class Timeline:
    def __init__(
        self, structure: Structure, points: Array, noise: Array, past: Past | None = None
    ) -> None:
        self.structure, self.points, self.noise, self.past = structure, points, noise, past
        self.times = points[:, structure.time_column]
        self.blocks = sum((chain.blocks for chain in structure.chains), ())
        self.layout = layout_of(self.blocks)
        self.size = int(self.layout[0, -1])
        # A standard deviation this far below the prior's is rounding error. Each derivative of
        # the process is a difference of values, and magnifies that error.
        derivatives = max(chain.dynamics.derivatives for chain in structure.chains)
        self.resolution = 16 * EPSILON * 4.0**derivatives
        # Setting bit 3 rules out a power of two, whose rows would share the same cache lines.
        self.spans = slices(len(points), max(256, 2 * TILE // int(self.layout[1, -1] + 2)) | 8)

    def intervals(self, span: slice) -> tuple[Array, Array]:
        """When each step begins and ends. With no past, the very first takes no time."""
        t = self.times[span]
        if span.start:
            return self.times[span.start - 1 : span.stop - 1], t
        return np.concatenate([[self.past.time] if self.past else t[:1], t[:-1]]), t

    def by_chain(self, entries: Array) -> Iterator[Array]:
        """Each chain's part of A or Q, with shape (copies, size, size, steps)."""
        for chain in self.structure.chains:
            copies, size = chain.copies, chain.dynamics.size
            yield entries[: copies * size * size].reshape(copies, size, size, -1)
            entries = entries[copies * size * size :]

    def weights_by_chain(self, weights: Array) -> Iterator[Array]:
        """Each chain's part, with shape (seen, copies, steps), which is the order of its own."""
        for chain in self.structure.chains:
            yield weights[: chain.weights.rank].reshape(chain.copies, chain.seen, -1).swapaxes(0, 1)
            weights = weights[chain.weights.rank :]

    def block_of(self, run: Run, block: int) -> tuple[Array, Array, Array]:
        """Its part of A, Q and the weights."""
        entries, seen = (slice(*ends) for ends in self.layout[1:, block : block + 2].tolist())
        return run.A[entries], run.Q[entries], run.weights[seen]

    def slopes(self, run: Run) -> list[list[tuple[float, Array, Array]]]:
        s, t = self.intervals(run.span)
        return [
            list(
                chain.dynamics.slopes(s, t, A[0], is_first=run.span.start == 0)
                if isinstance(chain.dynamics, Accumulating)
                else chain.dynamics.slopes(s, t, A[0])
            )
            for chain, A in zip(self.structure.chains, self.by_chain(run.A), strict=True)
        ]

    def run(self, span: slice) -> Run:
        given, (s, t) = self.weights_at(span), self.intervals(span)
        A, Q = np.empty((2, self.layout[1, -1], len(t)))
        weights = np.empty((self.layout[2, -1], len(t)))
        parts = self.by_chain(A), self.by_chain(Q), self.weights_by_chain(weights), given
        for chain, a, q, own, values in zip(self.structure.chains, *parts, strict=True):
            chain.dynamics.step(s, t, a[0], q[0])
            # The state starts at zero, and its first step is to the prior.
            if span.start == 0 and not self.past:
                q[0, :, :, :1] = chain.dynamics.covariance(t[:1])
            if len(a) > 1:
                a[1:], q[1:] = a[0], q[0]
            own[:] = values
        return Run(span, A, Q, weights, given)

    def weights_at(self, span: slice) -> list[Array]:
        return [chain.weights_at(self.points[span]) for chain in self.structure.chains]

    def prior_variance(self, span: slice, weights: list[Array]) -> Array:
        """Its rough size. The shape is (1,) if that never changes."""
        each = zip(self.structure.chains, weights, strict=True)
        return reduce(np.add, [chain.magnitude(own, self.times[span]) for chain, own in each])

    def has_little_noise(self, span: slice, weights: list[Array], ratio: float) -> bool:
        return bool((at_rows(self.noise, span) < ratio * self.prior_variance(span, weights)).any())

    def noise_at(self, span: slice) -> Array:
        return (
            self.noise[span] if len(self.noise) > 1 else self.noise.repeat(span.stop - span.start)
        )

    def floor(self, run: Run) -> Array:
        """The variance at which an observation is determined. One with noise never is."""
        variance = self.prior_variance(run.span, run.chain_weights)
        return np.where(self.noise_at(run.span) > 0, 0.0, self.resolution**2 * variance)

    def rounding(self, run: Run, floor: Array) -> Array:
        """The variance of a noise-free value's rounding, where it matters, in a factored run.

        That is after a step too short to resolve. Taken as exact, the error would pass for a huge
        derivative.
        """
        fresh = 0
        for G, own in zip(self.by_chain(run.Q), self.weights_by_chain(run.weights), strict=True):
            for j in range(len(own)):
                effects = (own[j:] * G[0, j : len(own), j, None]).sum(axis=0)
                fresh = fresh + (effects**2).sum(axis=0)
        return np.where(fresh < floor, floor / 64, 0.0)

    def factored_run(self, span: slice) -> Run:
        """The run with G in place of Q."""
        return self._factor(self.run(span))

    def filter(
        self, paths: Array, scale: Array, *, rooted: bool = False, wants_end: bool = False
    ) -> Iterator[tuple[Run, Array, Start]]:
        """Replace one or more paths by their innovations, and fill `scale`.

        It goes over to square roots from the first run that needs them. Yields each run, its
        `cross`, and how it began. If it `wants_end`, it leaves its last state in `end`.
        """
        state: Array = np.zeros((self.size, self.size))
        means: Array = np.zeros((len(paths), self.size))
        if self.past:
            state, means, rooted = self.past.root.copy(), self.past.means.copy(), True
        few, others = slice(_TAKEN_ALONG), slice(_TAKEN_ALONG, None)
        for run, delicate in prefetch(self._run_and_caution, self.spans):
            span = run.span
            if delicate and not rooted:
                state, rooted = _root(state), True
            start = Start(span, rooted, state.copy(), means.copy())
            cross = self.advance(run, rooted, state, means, paths[few], span.start, scale[span])
            if len(paths) > _TAKEN_ALONG:
                gains = (run.A, run.weights, cross, scale[span])
                self.sweep(innovate, gains, span, means[others], paths[others])
            yield run, cross, start
        if wants_end:
            self.end = Past(float(self.times[-1]), state if rooted else _root(state), means)

    def advance(
        self,
        run: Run,
        rooted: bool,
        state: Array,
        means: Array,
        paths: Array,
        offset: int,
        scale: Array,
        record: Array = NO_RECORD,
        back: Array = NO_RECORD,
    ) -> Array:
        """Take the state and paths[:, offset:] through a run, and give its `cross`."""
        cross, noise = np.empty((len(scale), self.size)), self.noise_at(run.span)
        model = (self.layout, run.A, run.Q, run.weights)
        outputs: tuple[Any, ...] = (state, cross, scale, offset, means, paths, record)
        if rooted:
            floor = self.floor(run)
            noise = noise + self.rounding(self._factor(run), floor)
            loop = tuned(root_filter, self.blocks, len(scale))
            loop(*model, noise, floor, *outputs, back)  # type: ignore[call-arg]
        else:
            tuned(covariance_filter, self.blocks, len(scale))(*model, noise, *outputs)
        return cross

    def sweep(
        self,
        loop: Callable[..., None],
        gains: tuple[Array, ...],
        span: slice,
        states: Array,
        paths: Array,
    ) -> None:
        """Take many paths through one run, on all threads."""
        steps = span.stop - span.start
        chosen = tuned(loop, self.blocks, len(paths) * steps)
        for_each(
            lambda rows: chosen(self.layout, *gains, span.start, states[rows], paths[rows]),
            slices(len(paths), ABREAST * (1 + TILE // steps // ABREAST)),
        )

    def _run_and_caution(self, span: slice) -> tuple[Run, bool]:
        run = self.run(span)
        return run, self.size > 1 and self.has_little_noise(span, run.chain_weights, DELICATE)

    def _factor(self, run: Run) -> Run:
        for (size, _), entry in zip(self.blocks, self.layout[1], strict=False):
            cholesky(run.Q[entry : entry + size * size].reshape(size, size, -1))
        return run


def _root(covariance: Array) -> Array:
    """Uses it up."""
    cholesky(covariance[:, :, None])
    return np.tril(covariance)
