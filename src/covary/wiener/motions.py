"""The processes of Monte Carlo work, in their usual terms. Each is drawn exactly at any times."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inputs import Array, Seed, as_count, as_floats, as_values
from covary.kernels import Wiener
from covary.kernels.leaf import Leaf
from covary.parameters import instant, parameter, parametrised, positive, real
from covary.planner import Plan
from covary.points import as_dates, as_points
from covary.process import GP, Marginal
from covary.process.ensemble import Drawable
from covary.process.law import Law
from covary.structures import Structure
from covary.structures.dynamics import FromRest
from covary.threads import for_each, row_groups
from covary.wiener import extremes
from covary.wiener.walk import elapsed

_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Motion:
    """A process that is `initial` at the time `start`. Call it on times, to draw its paths there.

    With a `correlation` matrix, or lists of values, it has several components, and a path has shape
    (times, components). With dates, the unit of time is the day.
    Left out, `start` is 0, or the first date.
    """

    _: KW_ONLY
    volatility: ArrayLike = 1.0
    initial: ArrayLike = 0.0
    correlation: ArrayLike | None = None
    start: Any = None

    _each: ClassVar[tuple[str, ...]] = ("volatility", "initial")

    def __post_init__(self) -> None:
        if self.start is not None:
            instant(self.start, "start")
        for name in self._each:
            values = as_floats(getattr(self, name), name)
            if values.ndim > 1 or not values.size or not np.isfinite(values).all():
                raise InputError(f"{name} must be a finite number, or one for each component.")
            object.__setattr__(self, name, values.tolist())
        if np.min(self.volatility) < 0:
            raise InputError(f"volatility must be at least 0; got {self.volatility}.")
        self._mix  # noqa: B018

    def __call__(self, t: ArrayLike, *, device: str | None = None) -> "Paths":
        return Paths(self, t, device)

    @cached_property
    def components(self) -> tuple[int, ...]:
        """The shape of one value."""
        shapes = [np.shape(getattr(self, name)) for name in self._each]
        sizes = {shape[0] for shape in (*shapes, np.shape(self.correlation)) if shape}  # type: ignore[arg-type]
        if len(sizes) > 1:
            raise InputError(
                f"The parameters are for different numbers of components: {sorted(sizes)}."
            )
        return tuple(sizes)

    @cached_property
    def _mix(self) -> Array:
        """Takes independent components of unit volatility to these."""
        count = math.prod(self.components)
        root = np.eye(count) if self.correlation is None else _root_of(self.correlation, count)
        return root * np.asarray(self.volatility, dtype=float)

    def _standard(self) -> GP:
        """One component of unit volatility, less its mean, in the time since the start."""
        return GP(Wiener())

    def _centre(self, elapsed: Array) -> Array:
        """The mean of what `_show` takes, with one row a time."""
        raise NotImplementedError

    def _show(self, heights: Array) -> None:
        """Turn Gaussian values into the process's, in place."""


def _root_of(correlation: ArrayLike, count: int) -> Array:
    matrix = as_floats(correlation, "correlation")
    if matrix.shape != (count, count) or np.ndim(correlation) == 0:
        raise InputError("correlation must be a square matrix, as in [[1, 0.5], [0.5, 1]].")
    if not abs(np.append(matrix - matrix.T, matrix.diagonal() - 1)).max() <= _ROUNDING:
        raise InputError("correlation must be symmetric, with 1 on its diagonal.")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -_ROUNDING:
        raise InputError(
            f"No components can have this correlation: it has the eigenvalue {values[0]:.3g}."
        )
    return vectors * np.sqrt(np.where(values > 1e-15 * count, values, 0)) @ vectors.T


@dataclass(frozen=True, eq=False, kw_only=True)
class BrownianMotion(Motion):
    """dX = drift dt + volatility dW.

    Examples
    --------
    >>> pair = BrownianMotion(drift=[0, 1], correlation=[[1, 0.5], [0.5, 1]])
    >>> pair([1, 2, 3]).sample(100, rng=0).shape
    (100, 3, 2)
    """

    drift: ArrayLike = 0.0

    _each = (*Motion._each, "drift")

    def __call__(self, t: ArrayLike, *, device: str | None = None) -> "BrownianPaths":
        return BrownianPaths(self, t, device)

    def _centre(self, elapsed: Array) -> Array:
        return np.add(self.initial, np.multiply(elapsed[:, None], self.drift))

    def _heights(self, values: Array, name: str) -> Array:
        """The inverse of `_show`."""
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class GeometricBrownianMotion(BrownianMotion):
    """dS = drift S dt + volatility S dW, whose mean is `initial` exp(drift t)."""

    initial: ArrayLike = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._heights(as_floats(self.initial, "initial"), "initial")

    def _centre(self, elapsed: Array) -> Array:
        growth = np.subtract(self.drift, 0.5 * np.square(self.volatility))
        return np.log(self.initial) + elapsed[:, None] * growth

    def _show(self, heights: Array) -> None:
        np.exp(heights, out=heights)

    def _heights(self, values: Array, name: str) -> Array:
        if values.size and values.min() <= 0:
            raise InputError(f"{name} must be positive, for a geometric Brownian motion.")
        return np.log(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanReversion(Motion):
    """Ornstein-Uhlenbeck from a given start: dX = rate (level - X) dt + volatility dW."""

    rate: float = 1.0
    level: ArrayLike = 0.0

    _each = (*Motion._each, "level")

    def __post_init__(self) -> None:
        super().__post_init__()
        positive(self.rate, "rate")

    def _standard(self) -> GP:
        return GP(_Reverting(rate=self.rate))

    def _centre(self, elapsed: Array) -> Array:
        return self.initial - np.subtract(self.level, self.initial) * np.expm1(
            -self.rate * elapsed[:, None]
        )


@parametrised
class _Reverting(Leaf):
    """Ornstein-Uhlenbeck with unit volatility, from 0 at time 0."""

    rate: float = parameter(positive, default=1.0)

    why_valid = "it is the covariance of the solution of a stochastic differential equation"

    def formula(self, s: Array, t: Array) -> Array:
        shared, gap = np.minimum(s, t)[..., 0], abs(s - t)[..., 0]
        return np.exp(-self.rate * gap) * -np.expm1(-2 * self.rate * shared) / (2 * self.rate)

    def structure(self, columns: int) -> Structure:
        return self.markov(FromRest(1, self.rate), 0.5 / self.rate)


class Paths(Drawable):
    """A motion at some times. It has a marginal's `sample` and `batches`."""

    def __init__(self, motion: Motion, t: ArrayLike, device: str | None) -> None:
        self.motion, self.points, self._start = motion, as_points(t, "t"), motion.start
        if self._start is None:
            self._start = self.points.column(0).min() if self.points.columns.dated[0] else 0.0
        self._elapsed = elapsed(t, self._start)
        self._standard: Marginal = motion._standard()(self._elapsed, device=device)
        self._copies = len(motion._mix)

    def __len__(self) -> int:
        return len(self._elapsed)

    def __repr__(self) -> str:
        return f"<Paths of {self.motion!r} at {len(self):,} times>"

    @property
    def x(self) -> NDArray[Any]:
        """The times, as floats or dates."""
        return self.points.labels

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.motion.components

    def plan(self, task: str = "sample") -> Plan:
        return self._standard.plan(task)

    @property
    def _proper(self) -> Law:
        return self._standard._proper

    def _finish(self, paths: Array) -> None:
        motion, device = self.motion, self._device
        centre, mix, initial = map(
            device.put, (motion._centre(self._elapsed), motion._mix, motion.initial)
        )
        at_start = np.flatnonzero(self._elapsed == 0)

        def work(rows: slice) -> None:
            values = paths[rows].reshape(-1, len(self), self._copies)
            if self._copies > 1:
                values[:] = (
                    paths[rows].reshape(-1, self._copies, len(self)).transpose(0, 2, 1) @ mix
                )
            else:
                values *= mix
            values += centre
            motion._show(values)
            values[:, at_start] = initial  # which exp(log(.)) may miss

        for_each(work, row_groups(len(paths), paths.shape[1], device), device)


class BrownianPaths(Paths):
    """It also tells what its paths did between the times, with no bias from their spacing.

    Each method takes paths as `sample` gave them, and covers from the start to the last time.
    `first` is the number of the first path. With one `rng`, a path's maximum passes an upper
    barrier exactly if it has a first passage.
    """

    motion: BrownianMotion

    def maximum(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> Any:
        """Draw each path's highest value."""
        return self._extreme(paths, 1.0, new_key(rng), as_count(first, "first"))

    def minimum(self, paths: ArrayLike, *, rng: Seed = None, first: int = 0) -> Any:
        """Draw each path's lowest value. Its joint law with `maximum` is not exact."""
        return self._extreme(paths, -1.0, new_key(rng), as_count(first, "first"))

    def crossing_probability(self, paths: ArrayLike, barrier: float) -> Any:
        """For each path, the probability that it reached the barrier. Nothing is drawn."""
        return self._each(
            paths, *self._side(barrier), lambda h, v, _: extremes.crossing_probability(h, v)
        )

    def first_passage(
        self, paths: ArrayLike, barrier: float, *, rng: Seed = None, first: int = 0
    ) -> Any:
        """Draw when each path first reached the barrier: infinity, or NaT for dates, if never."""
        key, first, times = new_key(rng), as_count(first, "first"), np.append(0, self._elapsed)
        when = instant(self._start, "start") + self._each(
            paths,
            *self._side(barrier),
            lambda h, v, row: extremes.first_passage(h, v, times, key, first + row),
        )
        if not self.points.columns.dated[0]:
            return when
        return np.where(
            np.isinf(when), np.datetime64("NaT", "us"), as_dates(np.nan_to_num(when, posinf=0))
        )[()]

    def _extreme(self, paths: ArrayLike, sign: float, key: int, first: int) -> Any:
        def find(heights: Array, variances: Array, row: int) -> Array:
            found = sign * extremes.step_maxima(heights, variances, key, first + row).max(axis=1)
            self.motion._show(found)
            return found

        return self._each(paths, sign, 0.0, find)

    def _side(self, barrier: float) -> tuple[float, float]:
        """The sign that puts the barrier above the start, and its height."""
        height = float(self.motion._heights(np.array(real(barrier, "barrier")), "barrier"))
        return 1.0 if np.all(barrier >= np.asarray(self.motion.initial)) else -1.0, height

    def _each(
        self,
        paths: ArrayLike,
        sign: float,
        level: float,
        find: Callable[[Array, Array, int], Array],
    ) -> Any:
        motion = self.motion
        if motion.components:
            raise InputError("Extremes are for one component. Make a motion of that one alone.")
        gaps = np.diff(self._elapsed, prepend=0)
        if gaps.min() < 0:
            raise InputError(f"t goes back in row {np.argmax(gaps < 0)}. Sort the times.")
        given = as_values(paths, len(self), "paths")
        table, variances = np.atleast_2d(given), gaps * np.square(motion.volatility)
        out = np.empty(len(table))

        def work(rows: slice) -> None:
            if not np.isfinite(table[rows]).all():
                raise InputError("paths must be finite.")
            values = np.insert(table[rows], 0, motion.initial, axis=1)
            out[rows] = find(
                sign * (motion._heights(values, "paths") - level), variances, rows.start
            )

        for_each(work, row_groups(len(table), 2 * len(self)))
        return out[0] if given.ndim == 1 else out
