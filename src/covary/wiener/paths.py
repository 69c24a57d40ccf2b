"""A motion at some times, and a motion given its values at some times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import ConflictError, DomainError, InputError
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import Array, ignore_underflow
from covary.inputs.coercion import as_points
from covary.inputs.points import Points
from covary.parameters import instant
from covary.planner import Plan
from covary.process import GP, Marginal
from covary.process.pointwise import Pointwise
from covary.runtime.devices import as_device, on_host
from covary.runtime.threads import for_each, row_groups
from covary.wiener.clock import elapsed, start_of
from covary.wiener.coefficients import as_table, in_order, require_dates
from covary.wiener.equation import Equation


class MotionLike(Protocol):
    """What `Paths` needs of a motion. `Motion` implements it, and documents each member."""

    _is_geometric: ClassVar[bool]

    @property
    def start(self) -> Any: ...
    @property
    def initial(self) -> Any: ...
    @property
    def volatility(self) -> Any: ...
    @property
    def time_unit(self) -> Any: ...
    @property
    def names(self) -> Sequence[str] | None: ...
    @property
    def components(self) -> tuple[int, ...]: ...
    @property
    def _unit(self) -> float: ...
    @property
    def _root(self) -> Array: ...
    def _equation(self, clock: float) -> Equation: ...
    def _restarted(self, start: Any, initial: Array, clock: float) -> Self: ...
    def _show(self, heights: Array) -> None: ...
    def _heights(self, values: Array, name: str) -> Array: ...


@dataclass(eq=False)
class Given:
    """What a motion has been conditioned on: the `heights` of its Gaussian process at some `paths`.

    Attributes
    ----------
    times
        Those that have any value, since the start. They include what the `paths` were given.
    end, last
        The last of them as it was given, and the values there, some of which may be NaN.
    """

    paths: Paths
    heights: Array
    times: Array
    end: float
    last: Array

    @cached_property
    def process(self) -> GP:
        """The posterior of the Gaussian process. A forecast does without it."""
        try:
            return self.paths._joint.condition(self.heights)
        except ConflictError:
            raise ConflictError(
                f"The motion cannot have these values. It starts at {self.paths.motion.initial}, "
                "has one value at each time, and does not stray where its volatility is 0. If y "
                "begins at the start, give its first value as initial=."
            ) from None


class Paths(Pointwise):
    """The distribution of a motion at n times. Made by calling the motion on those times.

    Like a `Marginal`, it has moments, quantiles, a density, draws and `condition`.

    Attributes
    ----------
    motion
        The process that it came from.
    x
        The times, of shape (n,).
    shape
        The shape of one path: (n,), or (n, m) for m components.

    Examples
    --------
    >>> import covary as cv
    >>> cv.MeanReversion(level=[0, 1])([1, 2, 3]).sample(10, rng=0).shape
    (10, 3, 2)
    """

    def __init__(
        self,
        motion: MotionLike,
        t: ArrayLike | Points,
        device: str | None,
        given: Given | None = None,
    ) -> None:
        self.motion, self.points, self._given = motion, as_points(t, "t"), given
        self._start: float = given.paths._start if given else start_of(self.points, motion.start)
        require_dates(motion.time_unit, self.points)
        try:
            self._elapsed = elapsed(self.points, self._start) / motion._unit
        except DomainError as error:
            message = str(error).replace("The Wiener process", "The motion")
            raise DomainError(message.partition(" Shift")[0] if given else message) from None
        clock = 0.0 if self.points.columns.dated[0] else self._start / motion._unit
        self._equation, self._device_name = motion._equation(clock), device
        # Components that differ only by a constant mixing are drawn as independent copies.
        self._mix: Array | None = None
        rates = self._equation.rates
        if not (given or rates is None or callable(self._equation.intensity) or np.ptp(rates)):
            self._mix = motion._root * np.asarray(motion.volatility)
            self._copies = len(rates)
        as_device(device)
        self._whole: Paths | None = None
        """For a forecast that was started anew: the same times, given all the data."""

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.motion, self.points, self._device_name, self._given
        return type(self), arguments, {"_whole": self._whole}

    def __len__(self) -> int:
        return len(self._elapsed)

    def __repr__(self) -> str:
        given = f", given {len(self._given.times):,} others" if self._given else ""
        return f"<Paths of {self.motion!r} at {len(self):,} times{given}>"

    @property
    def x(self) -> NDArray[Any]:
        """The times, as floats or dates."""
        return self.points.labels

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.motion.components

    @property
    @ignore_underflow
    def mean(self) -> Array:
        """The mean at each time. Shape (n,), or (n, m) for m components."""
        if self.motion._is_geometric:
            return np.exp(self._location + 0.5 * self._variance)
        return self._location.copy()

    @property
    @ignore_underflow
    def var(self) -> Array:
        """The variance at each time. Shaped like `mean`."""
        if self.motion._is_geometric:
            return self.mean**2 * np.expm1(self._variance)
        return self._variance.copy()

    @property
    @ignore_underflow
    def cov(self) -> Array:
        """The covariance matrix of a flattened path. Shape (n m, n m), for m components."""
        covariance = self._joint.cov
        if self.motion._is_geometric:
            mean = self.mean.ravel()
            return np.expm1(covariance, out=covariance) * mean * mean[:, None]
        return covariance

    @ignore_underflow
    def logpdf(self, y: ArrayLike) -> Any:
        """The log density of paths.

        A value that the others determine, such as that at the start, adds nothing if it agrees
        with them, and gives -inf if it does not.

        Parameters
        ----------
        y
            One path of this `shape`, or several along a leading axis. NaN means unobserved.

        Returns
        -------
        float or ndarray
            One number for each path.

        Examples
        --------
        >>> import covary as cv
        >>> round(cv.BrownianMotion(drift=1)([0, 1]).logpdf([0, 1]), 4)
        -0.9189
        """
        values = self._read(y)
        paths = values.reshape(-1, len(self), self._equation.size)
        is_outside = (paths <= 0) & self.motion._is_geometric
        heights = self.motion._heights(np.where(is_outside, np.nan, paths), "y")
        logpdf = on_host(self._joint.logpdf(heights.reshape(len(paths), -1)))
        if self.motion._is_geometric:
            logpdf = logpdf - self._log_jacobians(heights.reshape(len(paths), -1))
            logpdf[is_outside.any(axis=(1, 2))] = -np.inf
        return float(logpdf[0]) if values.shape == self.shape else self._device.put(logpdf)

    @ignore_underflow
    def condition(self, y: ArrayLike) -> ConditionedMotion:
        """The motion given its values at these times, as for a Brownian bridge.

        Parameters
        ----------
        y
            One path of this `shape`. NaN means unobserved.

        Returns
        -------
        ConditionedMotion
            Call it on times, as the motion is called.

        Examples
        --------
        >>> import covary as cv
        >>> bridge = cv.BrownianMotion(initial=1)([4]).condition([3])
        >>> bridge([0, 2, 4]).mean, bridge([0, 2, 4]).std
        (array([1., 2., 3.]), array([0., 1., 0.]))
        """
        conditioned = (self._whole or self)._conditioned(self._read(y))
        if conditioned._given:
            conditioned._given.process  # noqa: B018 (values that cannot be are refused now)
        return conditioned

    def _conditioned(self, values: Array) -> ConditionedMotion:
        if values.shape != self.shape:
            raise InputError(f"y has shape {values.shape}. Condition on one path, {self.shape}.")
        values, given = values.reshape(len(self), -1), self._given
        if len(seen := np.flatnonzero(~np.isnan(values).all(axis=1))):
            row = seen[self._elapsed[seen].argmax()]
            end, last = instant(self.points.take(np.array([row])), "t"), values[row].copy()
            times = np.union1d(self._elapsed[seen], given.times if given else [])
            if given and times[-1] > self._elapsed[row]:
                end, last = given.end, given.last
            given = Given(self, self.motion._heights(values, "y").flatten(), times, end, last)
        return ConditionedMotion(self.motion, given, type(self), self._device_name)

    def plan(self, task: str = "sample") -> Plan:
        """Report which solver the Gaussian process behind these paths uses, and why.

        Parameters
        ----------
        task
            As for `Marginal.plan`.

        Returns
        -------
        Plan
            Print it to read the reasons.

        Examples
        --------
        >>> import covary as cv
        >>> cv.BrownianMotion()(range(1000)).plan().method
        'markov'
        """
        return (self._drawn if task == "sample" else self._joint).plan(task)

    @cached_property
    def _drawn(self) -> Marginal:
        """What is drawn: one of the copies that are mixed, or else all the values."""
        if self._mix is None or (rates := self._equation.rates) is None:
            return self._joint
        one = Equation(-rates[:1, None], np.zeros(1), np.ones((1, 1)), np.zeros(1))
        return GP(one.kernel)(self._elapsed, device=self._device_name)

    def _log_jacobians(self, heights: Array) -> Array:
        """Of the exponential. Each value has a factor, unless the others determine it."""
        patterns, numbers = np.unique(~np.isnan(heights), axis=0, return_inverse=True)
        totals = np.zeros(len(heights))
        for number, seen in enumerate(patterns & (on_host(self._variance).ravel() > 0)):
            if seen.any():
                prior, chosen = self._joint._prior.subset(seen), heights[numbers == number][:, seen]
                free = np.delete(prior.unique.first_rows, prior.density(chosen[:1]).determined)
                totals[numbers == number] = chosen[:, free].sum(axis=1)
        return totals

    @cached_property
    def _joint(self) -> Marginal:
        """Of the Gaussian process behind it, with one row for each value."""
        process = (
            self._given.process
            if self._given
            else GP(self._equation.kernel, self._equation.mean_at)
        )
        rows, count = self._elapsed, self._equation.size
        if count > 1:
            rows = np.column_stack([rows.repeat(count), np.tile(np.arange(count), len(rows))])
        return process(rows, device=self._device_name)

    @cached_property
    def _location(self) -> Array:
        return self._joint.mean.reshape(self.shape)

    @cached_property
    def _variance(self) -> Array:
        return self._joint.var.reshape(self.shape)

    def _normal(self) -> tuple[Array, Array]:
        return self._location, np.sqrt(self._variance)

    def _from_normal(self, values: Array) -> Array:
        self.motion._show(values)
        return values

    def _to_normal(self, values: Array) -> Array:
        if not self.motion._is_geometric:
            return values
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0))

    def _by_point(self, values: ArrayLike, name: str) -> Array:
        axes, trailing = self.points.axes, len(self.motion.components)
        return as_table(in_order(values, self.motion.names, axes), axes, name, trailing=trailing)

    def _read(self, y: ArrayLike) -> Array:
        values = np.atleast_1d(self._by_point(y, "y"))
        if values.shape == (*self.shape, 1) and len(self) > 1:
            values = values[..., 0]
        if self.shape not in (values.shape, values.shape[1:]):
            raise InputError(
                f"y has shape {values.shape}, but a path at these times has shape {self.shape}."
            )
        return values

    @cached_property
    def _centre(self) -> Array:
        """What is added to the draws, with one row a time."""
        if self._mix is None:
            return on_host(self._location).reshape(len(self), -1)
        return self._equation.mean(self._elapsed)

    @property
    def _proper(self) -> Gaussian:
        return self._drawn._proper

    def _finish(self, paths: Array) -> None:
        motion, device, count = self.motion, self._device, self._equation.size
        centre, initial = device.put(self._centre), device.put(motion.initial)
        mix = None if self._mix is None else device.put(self._mix)
        at_start = np.flatnonzero(self._elapsed == 0)

        def work(rows: slice) -> None:
            values = paths[rows].reshape(-1, len(self), count)
            if mix is not None and count > 1:
                values[:] = paths[rows].reshape(-1, count, len(self)).transpose(0, 2, 1) @ mix
            elif mix is not None:
                values *= mix
            values += centre
            motion._show(values)
            values[:, at_start] = initial  # which exp(log(.)) may miss

        for_each(work, row_groups(len(paths), paths.shape[1], device), device)


class ConditionedMotion:
    """A motion given its values at some times. Made by `condition`, and called as a motion is."""

    def __init__(
        self, motion: MotionLike, given: Given | None, paths: type[Paths], device: str | None
    ) -> None:
        self.motion, self._given, self._paths, self._device = motion, given, paths, device

    def __repr__(self) -> str:
        return f"<{self.motion!r}, given {len(self._given.times) if self._given else 0:,} times>"

    def __call__(self, t: ArrayLike | Points, *, device: str | None = None) -> Paths:
        """The distribution at the times `t`.

        Parameters
        ----------
        t
            Times or dates, as the data's were. Shape (n,).
        device
            "cpu" or "cuda". By default, that of the data.

        Returns
        -------
        Paths
            If all the times follow the last observation, those of the motion started anew from
            there, by the Markov property.
        """
        motion, given, device = self.motion, self._given, device or self._device
        if not given:
            return self._paths(motion, t, device)
        points = as_points(t, "t").matched_to(given.paths.points.columns, "t", "the data")
        whole, end = self._paths(motion, points, device, given), given.times[-1]
        if whole._elapsed.min() <= end or np.isnan(given.last).any():
            return whole
        clock = end if points.columns.dated[0] else 0.0
        ahead = self._paths(motion._restarted(given.end, given.last, clock), points, device)
        ahead._whole = whole
        return ahead
