"""One Wiener path that stores nothing, for solvers of stochastic differential equations."""

import math
import sys
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.compiled.normals import new_key
from covary.compiled.tree import descend
from covary.errors import InputError
from covary.inputs.arrays import Array, Seed, all_true, as_count, as_floats
from covary.parameters import real
from covary.runtime.memory import require_memory
from covary.runtime.threads import for_each, slices

_TASK = 2048  # values for one thread at a time: each takes up to a hundred pairs of normals
_FARTHEST = 1e300  # so that the ends of every node, and their sums, are finite
_NO_AREAS = np.empty((0, 0))


class BrownianTree:
    """A standard Wiener path whose values depend on the seed and the time alone.

    It is a virtual Brownian tree: each query rebuilds the part of the path that it needs, so memory
    does not grow, and the answers are the same in any order, on any thread and after pickling.
    Values, increments and space-time Lévy areas have their exact joint distribution at all
    float64 times.

    The tree can be given to torchsde's solvers as `bm`. Times that are tensors give tensors.

    Parameters
    ----------
    t0, t1
        The span of time. The path is 0 at `t0`. Its increments do not depend on the span.
    shape
        The shape of one value. Its components are independent. For torchsde, it is
        (batch size, number of Brownian motions).
    rng
        A seed or a `numpy.random.Generator`. By default, fresh entropy.
    like
        A PyTorch tensor, whose dtype and device all results then have.

    Examples
    --------
    >>> import covary as cv
    >>> W = cv.BrownianTree(0, 1, shape=(3,), rng=0)
    >>> W(0.3).shape
    (3,)
    >>> bool((W([0.9, 0.3])[1] == W(0.3)).all())
    True
    """

    levy_area_approximation = "space-time"
    """Tells torchsde which of its methods apply. The areas are exact, despite the name."""

    def __init__(
        self,
        t0: float,
        t1: float,
        shape: int | tuple[int, ...] = (),
        *,
        rng: Seed = None,
        like: Any = None,
    ) -> None:
        self.t0 = real(_from_tensor(t0), "t0")
        self.t1 = real(_from_tensor(t1), "t1")
        if not self.t0 < self.t1:
            raise InputError(f"t1 must be later than t0; got t0={self.t0} and t1={self.t1}.")
        if max(-self.t0, self.t1) > _FARTHEST:
            raise InputError(f"t0 and t1 must lie within ±{_FARTHEST}; got {t0} and {t1}.")
        if like is not None and not (_is_tensor(like) and like.is_floating_point()):
            raise InputError(f"like must be a PyTorch tensor of floats; got {like!r}.")
        lengths = shape if isinstance(shape, tuple | list) else (shape,)
        self.shape = tuple(as_count(length, "Each length in shape") for length in lengths)
        self._like = None if like is None else like.new_empty(0)
        self._key = new_key(rng)

    def __repr__(self) -> str:
        return f"BrownianTree({self.t0}, {self.t1}, shape={self.shape})"

    def __call__(
        self,
        s: ArrayLike,
        t: ArrayLike | None = None,
        /,
        return_U: bool = False,
        return_A: bool = False,
    ) -> Any:
        """`W(t)` is the value at t, and `W(s, t)` is the increment from s to t.

        An increment keeps its digits however short the interval is, which ``W(t) - W(s)`` does not.

        Parameters
        ----------
        s, t
            Times in the span, or arrays of them that broadcast together, with s <= t.
        return_U
            Also return U, the integral of W(u) - W(s) over u from s to t, as torchsde asks.
        return_A
            torchsde's request for the Lévy area between components. It is refused.

        Returns
        -------
        ndarray, or a pair of them
            The shape is that of the times, followed by `shape`.

        Examples
        --------
        >>> import covary as cv
        >>> W = cv.BrownianTree(0, 1, shape=(3,), rng=0)
        >>> W([0.0, 0.5], [0.5, 1.0]).shape
        (2, 3)
        """
        if return_A:
            raise InputError(
                "BrownianTree has space-time Lévy areas, but none between components (return_A). "
                "Use a method that does without them, such as 'srk' or 'midpoint'."
            )
        like = self._template(s, t)
        intervals = self._intervals(self.t0, s) if t is None else self._intervals(s, t)
        increment, area = self._descend(intervals, with_area=return_U)
        if not return_U:
            return _result(increment, like)
        length = intervals[..., 1] - intervals[..., 0]
        integral = (area + increment / 2) * length.reshape(length.shape + (1,) * len(self.shape))
        return _result(increment, like), _result(integral, like)

    def increment_and_area(self, s: ArrayLike, t: ArrayLike) -> tuple[Any, Any]:
        """The increment from s to t, and the space-time Lévy area H.

        H is the average over the interval of the path's height above its chord. It is normal with
        variance (t - s) / 12, and independent of the increment.

        Parameters
        ----------
        s, t
            Times in the span, or arrays of them that broadcast together, with s <= t.

        Returns
        -------
        increment, area : ndarray
            The shape of each is that of the times, followed by `shape`.

        Examples
        --------
        >>> import covary as cv
        >>> W = cv.BrownianTree(0, 12, shape=100_000, rng=0)
        >>> increment, area = W.increment_and_area(0, 12)
        >>> print(f"{increment.var():.0f} {area.var():.1f}")
        12 1.0
        """
        like = self._template(s, t)
        increment, area = self._descend(self._intervals(s, t), with_area=True)
        return _result(increment, like), _result(area, like)

    def _template(self, s: Any, t: Any) -> Any:
        """The tensor that results should be like, if there is one."""
        for each in (self._like, t, s):
            if each is not None and _is_tensor(each):
                return each if each.is_floating_point() else each.double()
        return None

    def _intervals(self, s: Any, t: Any) -> Array:
        """The checked times, with s and t along a new last axis."""
        starts, ends = self._times(s), self._times(t)
        if isinstance(starts, float) and isinstance(ends, float) and starts <= ends:
            return np.array((starts, ends))
        try:
            intervals = np.stack(np.broadcast_arrays(starts, ends), axis=-1)
        except ValueError:
            raise InputError(
                f"s has shape {np.shape(starts)} and t has {np.shape(ends)}, "
                "which do not broadcast together."
            ) from None
        if len(backwards := intervals[intervals[..., 0] > intervals[..., 1]]):
            start, end = backwards[0]
            raise InputError(f"An interval goes back from {start} to {end}. Give s <= t.")
        return np.ascontiguousarray(intervals)

    def _times(self, given: Any) -> float | Array:
        times = _from_tensor(given)
        if isinstance(times, float | int) and self.t0 <= times <= self.t1:
            return float(times)
        times = as_floats(times, "The time")
        inside = (self.t0 <= times) & (times <= self.t1)
        if _is_tensor(given) and given.is_floating_point():
            # In float32, the end of a span such as (0, 0.1) rounds to just outside it.
            inside |= np.isin(times, given.new_tensor([self.t0, self.t1]).tolist())
        if not all_true(inside):
            raise InputError(
                f"The time {times[~inside][0]} is not in the tree's span, "
                f"from {self.t0} to {self.t1}."
            )
        return np.clip(times, self.t0, self.t1)

    def _descend(self, intervals: Array, *, with_area: bool) -> tuple[Array, Array]:
        pairs = intervals.reshape(-1, 2)
        count, size = len(pairs), math.prod(self.shape)
        require_memory(
            8 * count * size * (1 + with_area), "This query", "Ask for fewer times at once."
        )
        increments = np.empty((count, size))
        areas = np.empty((count, size)) if with_area else _NO_AREAS

        def work(tile: tuple[slice, slice]) -> None:
            rows, span = tile
            descend(pairs[rows], self._key, span.start, span.stop, increments[rows], areas[rows])

        if count * size <= _TASK:
            descend(pairs, self._key, 0, size, increments, areas)
        else:
            for_each(work, list(product(slices(count, _TASK // size), slices(size, _TASK))))
        shape = intervals.shape[:-1] + self.shape
        return increments.reshape(shape), areas.reshape(shape) if with_area else areas


def _is_tensor(value: Any) -> bool:
    """Whoever holds a tensor has imported PyTorch, so covary never needs to."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _from_tensor(value: Any) -> Any:
    return value.tolist() if _is_tensor(value) else value


def _result(values: Array, like: Any) -> Any:
    if like is None:
        return values[()]
    return sys.modules["torch"].as_tensor(values, dtype=like.dtype, device=like.device)
