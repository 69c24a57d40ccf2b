"""A state-space model at sorted times, cut into runs, and the forward pass through them.

Other threads work out the next runs' transitions while the recursion, which cannot be shared,
goes through the present one.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from covary.compiled.kalman import covariance_filter, innovate
from covary.compiled.layouts import layout_of, tuned
from covary.compiled.square_root import root_filter
from covary.compiled.threads import TILE, for_each, prefetch, row_groups, slices
from covary.compiled.transitions import cholesky
from covary.inputs import EPSILON, Array
from covary.structures import Structure

_DELICATE = 1e-6  # below this ratio of noise to variance, the plain filter loses too many digits
_NO_RECORD = np.empty((0, 0, 0))


class Run(NamedTuple):
    """Consecutive time steps, as `compiled.layouts` describes them."""

    span: slice
    A: Array
    Q: Array
    weights: Array
    noise: Array
    prior_variance: Array


class Timeline:
    def __init__(self, structure: Structure, points: Array, noise: Array) -> None:
        self.structure, self.points, self.noise = structure, points, noise
        self.times = points[:, structure.time_column]
        self.blocks = sum((chain.blocks for chain in structure.chains), ())
        self.layout, self.size = layout_of(self.blocks), sum(self.blocks)
        # A standard deviation this far below the prior's is rounding error. Each derivative of
        # the process is a difference of values, and magnifies that error.
        derivatives = max(chain.dynamics.derivatives for chain in structure.chains)
        self.resolution = 16 * EPSILON * 4.0**derivatives
        # Setting bit 3 rules out a power of two, whose rows would share the same cache lines.
        self.spans = slices(len(points), max(256, 2 * TILE // int(self.layout[1, -1] + 2)) | 8)

    def run(self, span: slice) -> Run:
        points, t = self.points[span], self.times[span]
        s = self.times[span.start - 1 : span.stop - 1] if span.start else np.append(t[0], t[:-1])
        A, Q = np.empty((2, self.layout[1, -1], len(t)))
        weights, variance, block = np.empty((len(self.blocks), len(t))), np.zeros(1), 0
        for chain in self.structure.chains:
            dynamics, copies = chain.dynamics, chain.weights.rank
            entries = slice(self.layout[1, block], self.layout[1, block + copies])
            a, q = (M[entries].reshape(copies, dynamics.size, dynamics.size, -1) for M in (A, Q))
            dynamics.step(s, t, a[0], q[0])
            if span.start == 0:  # the state starts at zero, and its first step is to the prior
                q[0, :, :, :1] = dynamics.covariance(t[:1])
            a[1:], q[1:] = a[0], q[0]
            weights[block : block + copies] = values = chain.weights.values(points)
            variance = variance + chain.variance(values, t)
            block += copies
        return Run(span, A, Q, weights, self.noise_at(span), variance)

    def noise_at(self, span: slice) -> Array:
        return (
            self.noise[span] if len(self.noise) > 1 else np.full(len(self.times[span]), self.noise)
        )

    def floor(self, run: Run) -> Array:
        """The variance at which an observation is determined. One with noise never is."""
        return np.where(run.noise > 0, 0.0, self.resolution**2 * run.prior_variance)

    def rounding(self, run: Run) -> Array:
        """The variance of a noise-free value's rounding, where it matters, in a factored run.

        That is after a step too short to resolve. Taken as exact, the error would pass for a huge
        derivative.
        """
        floor, fresh = self.floor(run), ((run.weights * run.Q[self.layout[1, :-1]]) ** 2).sum(0)
        return np.where(fresh < floor, floor / 64, 0.0)

    def factored_run(self, span: slice) -> Run:
        """The run with G in place of Q."""
        return self._factor(self.run(span))

    def filter(
        self, paths: Array, scale: Array, *, rooted: bool = False
    ) -> Iterator[tuple[Run, Array, Array | None]]:
        """Replace one or more paths by their innovations, and fill `scale`.

        It goes over to square roots from the first run that needs them. Yields each run, its
        `cross`, and the root that it began with, if any.
        """
        state, means = np.zeros((self.size, self.size)), np.zeros((len(paths), self.size))
        for run, delicate in prefetch(self._run_and_caution, self.spans):
            span, root = run.span, None
            if delicate and not rooted:
                cholesky(state[:, :, None])
                state, rooted = np.tril(state), True
            if rooted:
                root, waiting = state.copy(), slice(0, None)
                cross = self.filter_roots(self._factor(run), state, scale[span])
            else:
                cross, waiting = np.empty((len(run.noise), self.size)), slice(1, None)
                model = (self.layout, run.A, run.Q, run.weights, run.noise)
                tuned(covariance_filter, self.blocks, len(cross))(
                    *model, state, means[0], cross, scale[span], paths[0, span]
                )
            gains = (run.A, run.weights, cross, scale[span])
            self.sweep(innovate, gains, span, means[waiting], paths[waiting])
            yield run, cross, root

    def filter_roots(self, run: Run, root: Array, scale: Array, back: Array = _NO_RECORD) -> Array:
        cross, noise = np.empty((len(scale), self.size)), run.noise + self.rounding(run)
        model = (self.layout, run.A, run.Q, run.weights, noise, self.floor(run))
        tuned(root_filter, self.blocks, len(scale))(*model, root, cross, scale, back)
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
        if len(paths):
            steps = span.stop - span.start
            chosen = tuned(loop, self.blocks, len(paths) * steps)
            for_each(
                lambda rows: chosen(self.layout, *gains, span.start, states[rows], paths[rows]),
                row_groups(len(paths), steps),
            )

    def _run_and_caution(self, span: slice) -> tuple[Run, bool]:
        run = self.run(span)
        return run, self.size > 1 and bool((run.noise < _DELICATE * run.prior_variance).any())

    def _factor(self, run: Run) -> Run:
        for size, entry in zip(self.blocks, self.layout[1], strict=False):
            cholesky(run.Q[entry : entry + size * size].reshape(size, size, -1))
        return run
