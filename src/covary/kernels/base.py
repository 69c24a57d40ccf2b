"""What every kernel is, and the three ways to build one from others."""

import math
import operator
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from covary import structures
from covary.errors import DomainError, InputError, KernelError
from covary.inputs.arrays import Array, as_count, ignore_underflow
from covary.inputs.coercion import as_points
from covary.inputs.points import Points, stacked
from covary.kernels.domain import require_within
from covary.parameters import (
    VARIANCE,
    Fixed,
    Param,
    describe,
    is_left_out,
    later_by,
    non_negative,
    parameter,
    parametrised,
    positive,
    read_parameters,
    searches,
    with_values,
)
from covary.runtime.devices import to_device_of
from covary.runtime.display import Table, as_html
from covary.structures import Structure
from covary.structures.formulas import combined
from covary.structures.matrices import covariance_matrix

_MOST_LEAVES, _DEEPEST = 1000, 40
ANY_COLUMNS = range(2**31)
"""For `leaves`, before any points are known."""


class Kernel(ABC):
    """A covariance function k(s, t) = Cov(f(s), f(t)), for a process f and two points s and t.

    This is the abstract base class of all kernels. Kernels are immutable. They combine with `+`,
    for a sum of independent processes, and with `*`, for the elementwise product of covariances. A
    kernel can also be multiplied by a non-negative number, or divided by a positive one.

    A hyperparameter of a built-in kernel is a number, a `Fixed` or a `Param`. For `fit`, a plain
    number is the initial value of the search, unless the kernel says that it is held.

    Examples
    --------
    >>> import covary as cv
    >>> k = 2 * cv.Wiener() + cv.White(0.5)
    >>> k([1, 3])
    array([[2.5, 2. ],
           [2. , 6.5]])
    """

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel comes to __rmul__

    __slots__ = ("_structure", "_undifferentiated")  # caches, which no copy gets
    _leaf_count, _depth = 1, 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _require_modest(self, parts: Sequence[Kernel]) -> None:
        count = sum(k._leaf_count for k in parts)
        depth = 1 + max((k._depth for k in parts), default=0)
        if count > _MOST_LEAVES or depth > _DEEPEST:
            raise KernelError(
                f"A kernel can be made of at most {_MOST_LEAVES:,} others, nested {_DEEPEST} deep."
            )
        vars(self).update(_leaf_count=count, _depth=depth)

    @abstractmethod
    def formula(self, s: Array, t: Array) -> Array:
        """Covariances between points of shape (..., d) that broadcast against each other."""

    @abstractmethod
    def structure(self, columns: int) -> Structure:
        """What the solvers can use, for points with this many columns."""

    @abstractmethod
    def leaves(self, columns: Sequence[int]) -> Iterator[tuple[Leaf, Sequence[int]]]:
        """Each elementary kernel in this one, with those of the input `columns` that it sees."""

    @abstractmethod
    def rebuilt(self, change: Callable[[Leaf], Leaf]) -> Kernel:
        """The same combination of changed leaves, which are taken in the order of `leaves`."""

    def kept_structure(self, columns: int) -> Structure:
        """`structure`, which is found once for the data and all the new points."""
        kept = getattr(self, "_structure", None)
        if not kept or kept[0] != columns:
            object.__setattr__(self, "_structure", kept := (columns, self.structure(columns)))
        return kept[1]

    def measured_from(self, origin: Array) -> Kernel:
        """The same covariance, for points from which `origin` has been subtracted."""
        return self if self.is_stationary(len(origin)) else _Moved(self, origin)

    @ignore_underflow
    def __call__(self, x: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Evaluate the covariance matrix (Gram matrix) between two sets of points.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, d)
            n points with d input columns. For the covariances of derivatives, integrals or several
            outputs, use `GP(kernel)(x).cov` instead.
        y : array_like of shape (m,) or (m, d), optional
            m points with the same columns. By default, `x`.

        Returns
        -------
        ndarray
            Shape (n, m). Entry (i, j) is `k(x[i], y[j])`.

        Examples
        --------
        >>> import covary as cv
        >>> cv.Wiener()([1, 2], [1, 2, 3])
        array([[1., 1., 1.],
               [1., 2., 2.]])
        """
        rows = as_points(x)
        others = (
            rows if y is None else as_points(y, "y").matched_to(rows.columns, "y", "the points x")
        )
        if rows.row_functionals or others.row_functionals:
            raise InputError("A kernel takes plain points. For others, use GP(kernel)(x).cov.")
        started = self.started_by(stacked([rows, others])) if any(rows.columns.dated) else self
        (kernel, s), (_, t) = started.accept(rows), started.accept(others, "y")
        return covariance_matrix(kernel.formula, s, t)

    def _repr_html_(self) -> str:
        leaves = [leaf for leaf, _ in self.leaves(ANY_COLUMNS)]
        rows = [
            [f"{name}.{key}", repr(value := getattr(leaf, key)), "left out" * is_left_out(value)]
            for name, leaf in zip(leaf_names(leaves), leaves, strict=True)
            for key in searches(type(leaf))
            if key != "angle" or not is_left_out(getattr(leaf, key))
        ]
        return as_html([repr(self), Table(["parameter", "value", ""], rows)])

    def on(self, columns: int | Sequence[int]) -> Kernel:
        """Restrict this kernel to some of the input columns, its active dimensions.

        Parameters
        ----------
        columns : int or sequence of int
            One or more different columns, counted from 0. The kernel sees them in this order.

        Returns
        -------
        Kernel
            A kernel that takes the whole points, and ignores their other columns.

        Examples
        --------
        The Brownian sheet is a product of Wiener kernels, one on each column.

        >>> import covary as cv
        >>> sheet = cv.Wiener().on(0) * cv.Wiener().on(1)
        >>> sheet([[2, 3]])
        array([[6.]])
        """
        listed = np.ravel(columns).tolist()
        chosen = tuple(as_count(column, "each column given to .on()") for column in listed)
        if not chosen or len(set(chosen)) < len(chosen):
            raise KernelError(f".on() needs one or more different columns; got {columns!r}.")
        return Restricted(self, chosen)

    def is_stationary(self, columns: int) -> bool:
        """Whether the covariance k(s, t) depends only on the difference s - t.

        Parameters
        ----------
        columns : int
            The number of input columns.

        Returns
        -------
        bool
            True if every elementary kernel in this one is stationary. A `Custom` kernel, or one
            with `lonlat=True`, never counts as stationary.

        Examples
        --------
        >>> import covary as cv
        >>> cv.RBF().is_stationary(1)
        True
        >>> (cv.RBF() + cv.Wiener()).is_stationary(1)
        False
        """
        return all(leaf.is_stationary(len(seen)) for leaf, seen in self.leaves(range(columns)))

    def started_by(self, points: Points) -> Kernel:
        """Set each `start` that was left out to the earliest of these points, if they are dates.

        This applies to each elementary kernel that sees a single column, of dates. Calling a kernel
        does it automatically, as the example shows.

        Parameters
        ----------
        points : Points
            The points, as in a marginal's `points`.

        Returns
        -------
        Kernel
            A copy with those starts, or this kernel if there is none to set.

        Examples
        --------
        >>> import numpy as np
        >>> import covary as cv
        >>> days = np.array(["2020-01-01", "2020-01-04"], dtype="datetime64[D]")
        >>> cv.Wiener()(days).diagonal()
        array([0., 3.])
        >>> started = cv.Wiener().started_by(cv.GP(cv.RBF())(days).points)
        >>> started(days[1:])
        array([[3.]])
        """
        if not any(dated := points.columns.dated):
            return self
        lower, leaves = points.corners[0], list(self.leaves(range(len(dated))))
        origin = np.zeros(len(dated)) if lower.columns.origin is None else lower.columns.origin
        firsts = list(
            map(later_by, origin.tolist(), lower.from_origin.min(axis=0).tolist(), strict=True)
        )
        started = [
            leaf.started_at(firsts[seen[0]]) if len(seen) == 1 and dated[seen[0]] else leaf
            for leaf, seen in leaves
        ]
        if all(new is old for new, (old, _) in zip(started, leaves, strict=True)):
            return self
        return self.rebuilt(lambda _: started.pop(0))

    def accept(self, points: Points, name: str = "x") -> tuple[Kernel, Array]:
        """This kernel and the points, both measured from the points' origin, if they have one.

        Raises unless the points are in the domain.
        """
        for leaf, columns in self.leaves(range(len(points.columns))):
            leaf.require_columns(len(columns))
            leaf.require_times(points, columns, name)
        origin = points.columns.origin
        return self if origin is None else self.measured_from(origin), points.from_origin

    def __add__(self, other: Kernel) -> Kernel:
        if isinstance(other, Real):
            raise KernelError(
                f"A number cannot be added to a kernel. Write Constant({other}) for an unknown "
                f"level, White({other}) for a nugget, or GP(kernel, mean={other}) for a mean."
            )
        if not isinstance(other, Kernel):
            return NotImplemented
        return Sum.of(self, other)

    def __radd__(self, other: Any) -> Kernel:
        return self if other == 0 else self.__add__(other)  # the built-in sum starts from 0

    def __mul__(self, other: Kernel | float | Fixed | Param) -> Kernel:
        return Product.of(self, _as_factor(other))

    def __rmul__(self, other: float | Fixed | Param) -> Kernel:
        return Product.of(_as_factor(other), self)

    def __truediv__(self, divisor: float) -> Kernel:
        return self * (1 / positive(divisor, "A kernel's divisor"))


@parametrised
class Leaf(Kernel):
    """An elementary kernel: a leaf of the tree of sums and products. Its fields are parameters."""

    name: str | None = field(default=None, kw_only=True)

    stationary: ClassVar[bool] = False
    max_columns: ClassVar[float] = math.inf
    why_valid: ClassVar[str] = ""
    """Why this is a covariance function. Empty if that is not known."""

    def __post_init__(self) -> None:
        read_parameters(self)

    def __repr__(self) -> str:
        return describe(self)

    @property
    def interval(self) -> tuple[float, float]:
        """The times at which a kernel of one column is defined."""
        return -math.inf, math.inf

    @property
    def smoothness(self) -> tuple[float, str]:
        """How many derivatives its paths have, and why no more can be taken."""
        return 0, "its paths have no slope" if self.why_valid else "its derivatives are not known"

    def length_of(self, name: str, columns: int) -> int | None:
        """How many numbers `fit` finds for a parameter that is given as one, if it makes a list."""
        is_open = searches(type(self))[name][1] and is_left_out(getattr(self, name))
        return columns if is_open and columns > 1 and not getattr(self, "lonlat", None) else None

    def as_state_space(self) -> Leaf:
        """The same covariance, with a state-space form in place of any features that vary."""
        return self

    def leaves(self, columns: Sequence[int]) -> Iterator[tuple[Leaf, Sequence[int]]]:
        yield self, columns

    def rebuilt(self, change: Callable[[Leaf], Leaf]) -> Kernel:
        return change(self)

    def is_stationary(self, columns: int) -> bool:
        return self.stationary

    def anchored(self, start: float, remoteness: float) -> Leaf:
        """For use beside an unknown level: with this `start`, if it has one that was left out.

        `remoteness` is the first time in the data, divided by their span.
        """
        return self

    def started_at(self, first_date: float) -> Leaf:
        """With this `start`, if it has one that was left out."""
        return self

    def require_columns(self, count: int) -> None:
        kind = type(self).__name__
        if count > self.max_columns:
            most = "one input column" if self.max_columns == 1 else f"{self.max_columns} columns"
            raise DomainError(
                f"{kind} is a covariance function on at most {most}, but the points have {count}. "
                f"Choose columns with .on(), as in {kind}().on(0)."
            )
        for name, value in vars(self).items():
            if isinstance(value, tuple) and len(value) != count:
                raise KernelError(
                    f"{kind} has {len(value)} values of {name}, but sees {count} input "
                    "columns. Give one number, or one per column."
                )

    def require_times(self, points: Points, columns: Sequence[int], name: str) -> None:
        if (interval := self.interval) != (-math.inf, math.inf):
            require_within(interval, points, columns[0], name, type(self).__name__)


@parametrised
class Constant(Leaf):
    """The constant (bias) kernel: one unknown level, shared by all points.

    For any points s and t::

        k(s, t) = v

    Multiplying a kernel by a number multiplies it by a `Constant`. For a level with a flat prior,
    use a `Trend`.

    Parameters
    ----------
    variance : float, default 1
        v, the prior variance of the level. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Constant(4)([0, 10])
    array([[4., 4.],
           [4., 4.]])
    """

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    stationary = True
    why_valid = "it is the covariance of one random level"
    smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        return structures.ConstantFeature(self.variance).formula(s, t)

    def structure(self, columns: int) -> Structure:
        return Structure(features=structures.ConstantFeature(self.variance))


def leaf_names(leaves: list[Leaf]) -> list[str]:
    """Each leaf's own name or its class's, numbered if there are several."""
    names = [
        leaf.name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(leaf).__name__).lower()
        for leaf in leaves
    ]
    totals, so_far = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        while totals[name] > 1 and names[position] in totals:
            so_far[name] += 1
            names[position] = f"{name}_{so_far[name]}"
    return names


def _as_factor(factor: Any) -> Kernel:
    return factor if isinstance(factor, Kernel) else Constant(factor)


@dataclass(frozen=True, repr=False)
class _Combination(Kernel):
    parts: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        self._require_modest(self.parts)

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        groups = [kernel.parts if isinstance(kernel, cls) else (kernel,) for kernel in kernels]
        return cls(sum(groups, ()))

    def leaves(self, columns: Sequence[int]) -> Iterator[tuple[Leaf, Sequence[int]]]:
        for part in self.parts:
            yield from part.leaves(columns)

    def rebuilt(self, change: Callable[[Leaf], Leaf]) -> Kernel:
        return with_values(self, {"parts": tuple([part.rebuilt(change) for part in self.parts])})

    def measured_from(self, origin: Array) -> Kernel:
        return with_values(
            self, {"parts": tuple(part.measured_from(origin) for part in self.parts)}
        )


class Sum(_Combination):
    """The covariance of a sum of independent processes."""

    def formula(self, s: Array, t: Array) -> Array:
        return reduce(operator.add, (part.formula(s, t) for part in self.parts))

    def structure(self, columns: int) -> Structure:
        return structures.add([part.structure(columns) for part in self.parts])

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(_Combination):
    """The entry-by-entry product of covariances."""

    def formula(self, s: Array, t: Array) -> Array:
        return reduce(operator.mul, (part.formula(s, t) for part in self.parts))

    def structure(self, columns: int) -> Structure:
        return combined(structures.multiply, [part.structure(columns) for part in self.parts])

    def __repr__(self) -> str:
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in self.parts)


@dataclass(frozen=True, repr=False)
class Restricted(Kernel):
    """A kernel that sees only some input columns."""

    kernel: Kernel
    columns: tuple[int, ...]

    def __post_init__(self) -> None:
        self._require_modest([self.kernel])

    def formula(self, s: Array, t: Array) -> Array:
        return self.kernel.formula(s[..., self.columns], t[..., self.columns])

    def structure(self, columns: int) -> Structure:
        return self.kernel.structure(len(self.columns)).on(self.columns, columns)

    def leaves(self, columns: Sequence[int]) -> Iterator[tuple[Leaf, Sequence[int]]]:
        if max(self.columns) >= len(columns):
            raise KernelError(
                f"{self!r} asks for column {max(self.columns)}, but the last input column is "
                f"{len(columns) - 1}. Columns count from 0."
            )
        return self.kernel.leaves([columns[column] for column in self.columns])

    def rebuilt(self, change: Callable[[Leaf], Leaf]) -> Kernel:
        return with_values(self, {"kernel": self.kernel.rebuilt(change)})

    def measured_from(self, origin: Array) -> Kernel:
        return Restricted(self.kernel.measured_from(origin[list(self.columns)]), self.columns)

    def __repr__(self) -> str:
        inner = f"({self.kernel!r})" if isinstance(self.kernel, _Combination) else repr(self.kernel)
        return f"{inner}.on({list(self.columns) if len(self.columns) > 1 else self.columns[0]})"


@dataclass(frozen=True, eq=False)
class _Moved(Kernel):
    """A kernel with no times of its own, whose points get their origin back."""

    kernel: Kernel
    origin: Array

    def formula(self, s: Array, t: Array) -> Array:
        return self.kernel.formula(self._restored(s), self._restored(t))

    def structure(self, columns: int) -> Structure:
        return self.kernel.structure(columns).after(self._restored)

    def leaves(self, columns: Sequence[int]) -> Iterator[tuple[Leaf, Sequence[int]]]:
        return self.kernel.leaves(columns)

    def rebuilt(self, change: Callable[[Leaf], Leaf]) -> Kernel:
        return _Moved(self.kernel.rebuilt(change), self.origin)

    def _restored(self, points: Array) -> Array:
        return points + to_device_of(self.origin, points)
