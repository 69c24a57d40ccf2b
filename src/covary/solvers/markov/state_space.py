"""A discretised state-space model, and the Kalman filter's forward pass through it.

Other threads work out the next chunks' transitions while the recursion, which cannot be shared,
goes through the present one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from covary.compiled.kalman import LANES, covariance_filter, innovate
from covary.compiled.square_root import root_filter
from covary.compiled.transitions import cholesky
from covary.inputs.arrays import EPSILON, Array, at_rows
from covary.runtime.threads import TILE, for_each, prefetch, slices
from covary.solvers.markov.timeline import Timeline
from covary.structures import Structure

ILL_CONDITIONED = 1e-6  # below this ratio of noise to variance, the plain filter loses digits
_TAKEN_ALONG = 4  # paths that go through the filter's own loop
NO_RECORD = np.empty((0, 0, 0))


@dataclass(slots=True)
class Chunk:
    """Consecutive time steps, as `compiled.layouts` describes them.

    `weights` is H again, as each component gives it.
    """

    span: slice
    A: Array
    Q: Array
    H: Array
    weights: list[Array]


@dataclass(slots=True)
class FilterState:
    """The state's covariance, or in `square_root` form its factor, and its mean for each path."""

    covariance: Array
    means: Array
    square_root: bool = False

    def copy(self) -> FilterState:
        return FilterState(self.covariance.copy(), self.means.copy(), self.square_root)

    def to_square_root(self) -> None:
        if not self.square_root:
            cholesky(self.covariance[:, :, None])
            self.covariance, self.square_root = np.tril(self.covariance), True


class StateSpaceModel:
    """A structure's Markov components on a timeline, observed with this `noise`.

    Unless it `continues` from an earlier filter, the state starts at 0 and steps to its prior.
    """

    def __init__(
        self, timeline: Timeline, structure: Structure, noise: Array, continues: bool = False
    ) -> None:
        self.timeline, self.structure, self.noise = timeline, structure, noise
        self.least_noise = noise.item() if len(noise) == 1 else float(np.minimum.reduce(noise))
        self._continues = continues

    @property
    def resolution(self) -> float:
        """A standard deviation this far below the prior's is rounding error.

        Each derivative of the process is a difference of values, and magnifies that error.
        """
        components = self.structure.components
        return 16 * EPSILON * 4.0 ** max(each.dynamics.derivatives for each in components)

    def chunk(self, span: slice) -> Chunk:
        timeline = self.timeline
        (s, t), points = timeline.intervals(span), timeline.points[span]
        count, weights, entry, row = len(t), [], 0, 0
        A, Q = np.empty((timeline.entries, count)), np.empty((timeline.entries, count))
        H = np.empty((timeline.observed, count))
        for component in self.structure.components:
            dynamics, values = component.dynamics, component.weights.values(points)
            shape, end, rank = (dynamics.size, -1, count), entry + dynamics.size**2, len(values)
            a, q = A[entry:end].reshape(shape), Q[entry:end].reshape(shape)
            dynamics.step(s, t, a, q)
            if not (span.start or self._continues):
                q[:, :, :1] = dynamics.covariance(t[:1])
            weights.append(values)
            if rank > component.observed_size:  # copies, each with its rows of H together
                copies = component.copies
                end = entry + copies * dynamics.size**2
                for whole, first in ((A, a), (Q, q)):
                    whole[entry:end].reshape(copies, *shape)[1:] = first
                values = values.reshape(component.observed_size, copies, -1).swapaxes(0, 1)
                values = values.reshape(rank, -1)
            H[row : row + rank] = values
            entry, row = end, row + rank
        return Chunk(span, A, Q, H, weights)

    def factored_chunk(self, span: slice) -> Chunk:
        """The chunk with G, the Cholesky factor of Q, in its place."""
        return self._factor(self.chunk(span))

    def block_of(self, chunk: Chunk, block: int) -> tuple[Array, Array, Array]:
        """Its part of A, Q and H."""
        entries, rows = self.timeline.rows_of_blocks[block]
        return chunk.A[entries], chunk.Q[entries], chunk.H[rows]

    def has_little_noise(
        self, span: slice, ratio: float, weights: list[Array] | None = None
    ) -> bool:
        """Whether the noise is anywhere below `ratio` times the prior variance."""
        last, bound = self.timeline.times.item(-1), 0.0
        for component in self.structure.components:
            bound += component.variance_bound(last)
        if self.least_noise >= ratio * bound:
            return False
        if weights is None:
            points = self.timeline.points[span]
            weights = [each.weights.values(points) for each in self.structure.components]
        return bool((at_rows(self.noise, span) < ratio * self._prior_variance(span, weights)).any())

    def floor(self, chunk: Chunk) -> Array:
        """The variance at which an observation is determined. One with noise never is."""
        variance = self._prior_variance(chunk.span, chunk.weights)
        floor = np.empty(chunk.H.shape[1])
        floor[:] = np.where(at_rows(self.noise, chunk.span) > 0, 0.0, self.resolution**2 * variance)
        return floor

    def rounding(self, chunk: Chunk, floor: Array) -> Array:
        """The variance of a noise-free value's rounding, where it matters, in a factored chunk.

        That is after a step too short to resolve. Taken as exact, the error would pass for a huge
        derivative.
        """
        fresh = np.zeros(1)
        for block, (size, observed) in enumerate(self.timeline.blocks):
            _, G, H = self.block_of(chunk, block)
            for j in range(observed):
                fresh = fresh + (H[j:] * G[j * size + j : observed * size : size]).sum(axis=0) ** 2
        return np.where(fresh < floor, floor / 64, 0.0)

    def initial_state(self, paths: int, square_root: bool = False) -> FilterState:
        size = self.timeline.size
        return FilterState(np.zeros((size, size)), np.zeros((paths, size)), square_root)

    def filter(
        self,
        state: FilterState,
        paths: Array,
        inverse_std: Array,
        checkpoints: list[FilterState] | None = None,
    ) -> Iterator[tuple[Chunk, Array]]:
        """Take `state` through all the steps, replace paths by their innovations, and fill
        `inverse_std`.

        It goes over to square roots from the first chunk that needs them. Yields each chunk with
        its P H', and keeps the state before it in any `checkpoints`.
        """
        for chunk in prefetch(self.chunk, self.timeline.spans):
            span = chunk.span
            may_lose_digits = self.timeline.size > 1 and not state.square_root
            if may_lose_digits and self.has_little_noise(span, ILL_CONDITIONED, chunk.weights):
                state.to_square_root()
            if checkpoints is not None:
                checkpoints.append(state.copy())
            few = paths if len(paths) <= _TAKEN_ALONG else paths[:_TAKEN_ALONG]
            PH = self.advance(chunk, state, few, span.start, inverse_std[span])
            if few is not paths:
                gains, others = (chunk.A, chunk.H, PH, inverse_std[span]), slice(len(few), None)
                self.sweep(innovate, gains, span, state.means[others], paths[others])
            yield chunk, PH

    def advance(
        self,
        chunk: Chunk,
        state: FilterState,
        paths: Array,
        offset: int,
        inverse_std: Array,
        record: Array = NO_RECORD,
        back: Array = NO_RECORD,
    ) -> Array:
        """Take the state and paths[:, offset:] through a chunk, and give its P H'."""
        timeline, steps, noise = self.timeline, len(inverse_std), at_rows(self.noise, chunk.span)
        PH = np.empty((steps, timeline.size))
        model = timeline.layout, chunk.A, chunk.Q, chunk.H
        outputs = (state.covariance, PH, inverse_std, offset, state.means, paths, record)
        if state.square_root:
            floor = self.floor(chunk)
            noise = noise + self.rounding(self._factor(chunk), floor)
            loop = timeline.tuned(root_filter, steps)
            loop(*model, noise, floor, *outputs, back)
        else:
            loop = timeline.tuned(covariance_filter, steps)
            loop(*model, noise, *outputs)
        return PH

    def sweep(
        self,
        loop: Callable[..., None],
        gains: tuple[Array, ...],
        span: slice,
        states: Array,
        paths: Array,
    ) -> None:
        """Take many paths through one chunk, on all threads."""
        steps = span.stop - span.start
        chosen = self.timeline.tuned(loop, len(paths) * steps)
        for_each(
            lambda rows: chosen(
                self.timeline.layout, *gains, span.start, states[rows], paths[rows]
            ),
            slices(len(paths), LANES * (1 + TILE // steps // LANES)),
        )

    def _prior_variance(self, span: slice, weights: list[Array]) -> Array:
        """Its rough size. The shape is (1,) if that never changes."""
        pairs, t = zip(self.structure.components, weights, strict=True), self.timeline.times[span]
        return reduce(np.add, [component.magnitude(values, t) for component, values in pairs])

    def _factor(self, chunk: Chunk) -> Chunk:
        timeline = self.timeline
        for (size, _), (entries, _) in zip(timeline.blocks, timeline.rows_of_blocks, strict=True):
            cholesky(chunk.Q[entries].reshape(size, size, -1))
        return chunk
