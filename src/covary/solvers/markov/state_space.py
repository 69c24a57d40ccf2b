"""A state-space model at sorted times, cut into runs, and the forward pass through them.

Other threads work out the next runs' transitions while the recursion, which cannot be shared,
goes through the present one.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from covary.compiled.kalman import LANES, covariance_filter, innovate
from covary.compiled.layouts import layout_of, tuned
from covary.compiled.square_root import root_filter
from covary.compiled.transitions import cholesky
from covary.inputs.arrays import EPSILON, Array, at_rows
from covary.runtime.threads import TILE, for_each, prefetch, slices
from covary.structures import Structure
from covary.structures.accumulation import AugmentedSDE

ILL_CONDITIONED = (
    1e-6  # below this ratio of noise to variance, the plain filter loses too many digits
)
_TAKEN_ALONG = 4  # paths that go through the filter's own loop
NO_RECORD = np.empty((0, 0, 0))


class Chunk(NamedTuple):
    """Consecutive time steps, as `compiled.layouts` describes them."""

    span: slice
    A: Array
    Q: Array
    weights: Array
    component_weights: list[Array]
    """The same, as each chain gives them."""


class Checkpoint(NamedTuple):
    """The filter as a run begins. If it is `square_root`, `state` is a factor of the covariance."""

    span: slice
    square_root: bool
    state: Array
    means: Array


class FilterState(NamedTuple):
    """The state at an earlier time: a factor of its covariance, and its mean for each path."""

    time: float
    root: Array
    means: Array


class StateSpaceModel:
    def __init__(
        self, structure: Structure, points: Array, noise: Array, initial: FilterState | None = None
    ) -> None:
        self.structure, self.points, self.noise, self.initial = structure, points, noise, initial
        self.times = points[:, structure.time_column]
        self.blocks = sum((component.blocks for component in structure.components), ())
        self.layout = layout_of(self.blocks)
        self.size = int(self.layout[0, -1])
        # A standard deviation this far below the prior's is rounding error. Each derivative of
        # the process is a difference of values, and magnifies that error.
        derivatives = max(component.dynamics.derivatives for component in structure.components)
        self.resolution = 16 * EPSILON * 4.0**derivatives
        # Setting bit 3 rules out a power of two, whose rows would share the same cache lines.
        self.spans = slices(len(points), max(256, 2 * TILE // int(self.layout[1, -1] + 2)) | 8)

    def intervals(self, span: slice) -> tuple[Array, Array]:
        """When each step begins and ends. With no past, the very first takes no time."""
        t = self.times[span]
        if span.start:
            return self.times[span.start - 1 : span.stop - 1], t
        return np.concatenate([[self.initial.time] if self.initial else t[:1], t[:-1]]), t

    def by_component(self, entries: Array) -> Iterator[Array]:
        """Each chain's part of A or Q, with shape (copies, size, size, steps)."""
        for component in self.structure.components:
            copies, size = component.copies, component.dynamics.size
            yield entries[: copies * size * size].reshape(copies, size, size, -1)
            entries = entries[copies * size * size :]

    def weights_by_component(self, weights: Array) -> Iterator[Array]:
        """Each chain's part, with shape (seen, copies, steps), which is the order of its own."""
        for component in self.structure.components:
            yield (
                weights[: component.weights.rank]
                .reshape(component.copies, component.observed_size, -1)
                .swapaxes(0, 1)
            )
            weights = weights[component.weights.rank :]

    def block_of(self, chunk: Chunk, block: int) -> tuple[Array, Array, Array]:
        """Its part of A, Q and the weights."""
        entries, observed_size = (
            slice(*ends) for ends in self.layout[1:, block : block + 2].tolist()
        )
        return chunk.A[entries], chunk.Q[entries], chunk.weights[observed_size]

    def step_derivatives(self, chunk: Chunk) -> list[list[tuple[float, Array, Array]]]:
        s, t = self.intervals(chunk.span)
        return [
            list(
                component.dynamics.step_derivatives(s, t, A[0], is_first=chunk.span.start == 0)
                if isinstance(component.dynamics, AugmentedSDE)
                else component.dynamics.step_derivatives(s, t, A[0])
            )
            for component, A in zip(
                self.structure.components, self.by_component(chunk.A), strict=True
            )
        ]

    def chunk(self, span: slice) -> Chunk:
        given, (s, t) = self.weights_at(span), self.intervals(span)
        A, Q = np.empty((2, self.layout[1, -1], len(t)))
        weights = np.empty((self.layout[2, -1], len(t)))
        parts = (
            self.by_component(A),
            self.by_component(Q),
            self.weights_by_component(weights),
            given,
        )
        for component, a, q, H, values in zip(self.structure.components, *parts, strict=True):
            component.dynamics.step(s, t, a[0], q[0])
            # The state starts at zero, and its first step is to the prior.
            if span.start == 0 and not self.initial:
                q[0, :, :, :1] = component.dynamics.covariance(t[:1])
            if len(a) > 1:
                a[1:], q[1:] = a[0], q[0]
            H[:] = values
        return Chunk(span, A, Q, weights, given)

    def weights_at(self, span: slice) -> list[Array]:
        return [component.weights_at(self.points[span]) for component in self.structure.components]

    def prior_variance(self, span: slice, weights: list[Array]) -> Array:
        """Its rough size. The shape is (1,) if that never changes."""
        each = zip(self.structure.components, weights, strict=True)
        return reduce(np.add, [component.magnitude(H, self.times[span]) for component, H in each])

    def has_little_noise(self, span: slice, weights: list[Array], ratio: float) -> bool:
        return bool((at_rows(self.noise, span) < ratio * self.prior_variance(span, weights)).any())

    def noise_at(self, span: slice) -> Array:
        return (
            self.noise[span] if len(self.noise) > 1 else self.noise.repeat(span.stop - span.start)
        )

    def floor(self, chunk: Chunk) -> Array:
        """The variance at which an observation is determined. One with noise never is."""
        variance = self.prior_variance(chunk.span, chunk.component_weights)
        return np.where(self.noise_at(chunk.span) > 0, 0.0, self.resolution**2 * variance)

    def rounding(self, chunk: Chunk, floor: Array) -> Array:
        """The variance of a noise-free value's rounding, where it matters, in a factored run.

        That is after a step too short to resolve. Taken as exact, the error would pass for a huge
        derivative.
        """
        fresh = 0
        for G, H in zip(
            self.by_component(chunk.Q), self.weights_by_component(chunk.weights), strict=True
        ):
            for j in range(len(H)):
                effects = (H[j:] * G[0, j : len(H), j, None]).sum(axis=0)
                fresh = fresh + (effects**2).sum(axis=0)
        return np.where(fresh < floor, floor / 64, 0.0)

    def factored_chunk(self, span: slice) -> Chunk:
        """The run with G in place of Q."""
        return self._factor(self.chunk(span))

    def filter(
        self,
        paths: Array,
        inverse_std: Array,
        *,
        square_root: bool = False,
        wants_end: bool = False,
    ) -> Iterator[tuple[Chunk, Array, Checkpoint]]:
        """Replace one or more paths by their innovations, and fill `inverse_std`.

        It goes over to square roots from the first run that needs them. Yields each run, its
        `PH`, and how it began. If it `wants_end`, it leaves its last state in `end`.
        """
        state: Array = np.zeros((self.size, self.size))
        means: Array = np.zeros((len(paths), self.size))
        if self.initial:
            state = self.initial.root.copy()
            means = self.initial.means.copy()
            square_root = True
        few, others = slice(_TAKEN_ALONG), slice(_TAKEN_ALONG, None)
        for chunk, ill_conditioned in prefetch(self._chunk_and_conditioning, self.spans):
            span = chunk.span
            if ill_conditioned and not square_root:
                state, square_root = _root(state), True
            start = Checkpoint(span, square_root, state.copy(), means.copy())
            PH = self.advance(
                chunk, square_root, state, means, paths[few], span.start, inverse_std[span]
            )
            if len(paths) > _TAKEN_ALONG:
                gains = (chunk.A, chunk.weights, PH, inverse_std[span])
                self.sweep(innovate, gains, span, means[others], paths[others])
            yield chunk, PH, start
        if wants_end:
            self.end = FilterState(
                float(self.times[-1]), state if square_root else _root(state), means
            )

    def advance(
        self,
        chunk: Chunk,
        square_root: bool,
        state: Array,
        means: Array,
        paths: Array,
        offset: int,
        inverse_std: Array,
        record: Array = NO_RECORD,
        back: Array = NO_RECORD,
    ) -> Array:
        """Take the state and paths[:, offset:] through a run, and give its `PH`."""
        PH, noise = np.empty((len(inverse_std), self.size)), self.noise_at(chunk.span)
        model = (self.layout, chunk.A, chunk.Q, chunk.weights)
        outputs: tuple[Any, ...] = (state, PH, inverse_std, offset, means, paths, record)
        if square_root:
            floor = self.floor(chunk)
            noise = noise + self.rounding(self._factor(chunk), floor)
            loop = tuned(root_filter, self.blocks, len(inverse_std))
            loop(*model, noise, floor, *outputs, back)  # type: ignore[call-arg]
        else:
            tuned(covariance_filter, self.blocks, len(inverse_std))(*model, noise, *outputs)
        return PH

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
            slices(len(paths), LANES * (1 + TILE // steps // LANES)),
        )

    def _chunk_and_conditioning(self, span: slice) -> tuple[Chunk, bool]:
        chunk = self.chunk(span)
        return chunk, self.size > 1 and self.has_little_noise(
            span, chunk.component_weights, ILL_CONDITIONED
        )

    def _factor(self, chunk: Chunk) -> Chunk:
        for (size, _), entry in zip(self.blocks, self.layout[1], strict=False):
            cholesky(chunk.Q[entry : entry + size * size].reshape(size, size, -1))
        return chunk


def _root(covariance: Array) -> Array:
    """Uses it up."""
    cholesky(covariance[:, :, None])
    return np.tril(covariance)
