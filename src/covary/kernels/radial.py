"""Kernels of r, the Euclidean distance after each column is divided by its length scale."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from covary.errors import DomainError, KernelError
from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.inputs.points import Points
from covary.kernels.distance import distance, squared_distance, weighted_squares
from covary.kernels.geometry import chords, is_latitude_first, on_globe, turned
from covary.kernels.leaf import Scaled
from covary.parameters import (
    LENGTH,
    LeftOut,
    PerColumn,
    Search,
    parameter,
    parametrised,
    per_column,
    positive,
    real,
)
from covary.structures import inner

_ANGLES = Search("angle", usual=(0.0, 180.0), limits=(-360.0, 540.0), optional=True)


@parametrised
class Radial(Scaled):
    """`angle` turns the first two axes anticlockwise, in degrees.

    With `lonlat`, the two columns are longitude and latitude in degrees, r is the straight line
    through the Earth, and the one length scale is in km.
    """

    lengthscale: PerColumn = parameter(per_column, LENGTH, default=1.0)
    angle: float = parameter(real, _ANGLES, default=0.0)
    lonlat: bool | None = None

    stationary = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lonlat and (isinstance(self.lengthscale, tuple) or self._is_turned):
            raise KernelError(
                f"{type(self).__name__}: with lonlat, give one length scale in km, and no angle."
            )

    @property
    def is_even(self) -> bool:
        return not (self.lonlat or self._is_turned)

    @property
    def _is_turned(self) -> bool:
        return not isinstance(self.angle, LeftOut)

    def is_stationary(self, columns: int) -> bool:
        return not self.lonlat

    def require_columns(self, count: int) -> None:
        super().require_columns(count)
        if (self.lonlat and count != 2) or (self._is_turned and count < 2):
            needs = "longitude and latitude" if self.lonlat else "two columns or more for its angle"
            raise DomainError(
                f"{self!r} needs {needs}, but sees {count} columns. Choose them with .on()."
            )

    def require_times(self, points: Points, columns: Sequence[int], name: str) -> None:
        names = points.columns.names
        if self.lonlat and names and is_latitude_first(*(str(names[c]) for c in columns)):
            raise DomainError(
                f"The column {names[columns[0]]} of {name} comes first, where the longitude "
                "belongs. Give longitude first, and then latitude."
            )
        if self.lonlat and abs(latitudes := points.values[:, columns[1]]).max() > 90:
            row = int(np.argmax(abs(latitudes) > 90))
            raise DomainError(
                f"{name} has the latitude {latitudes[row]:g} in row {row}. "
                "Give longitude first, and then latitude, in degrees."
            )

    def distance(self, s: Array, t: Array) -> Array:
        """r."""
        return distance(*self._plain(s, t), self.lengthscale)

    def squared_distance(self, s: Array, t: Array) -> Array:
        return squared_distance(*self._plain(s, t), self.lengthscale)

    def placed(self, points: Array, spans: Array) -> Array:
        plain = on_globe(points) if self.lonlat else self._plain(points, 0 * spans)[0]
        return plain / np.asarray(self.lengthscale)

    def radial_derivative(self, s: Array, t: Array, value: Array) -> Array | None:
        """Minus the derivative of the formula, which is `value`, in r²/2. Finite where r is 0."""
        return None

    def profile(self, order: int, s: Array, t: Array) -> Array:
        """The formula, after `order` derivatives in -r²/2. Finite where r is 0."""
        raise NotImplementedError

    @property
    def smoothness(self) -> tuple[float, str]:
        if self.lonlat:
            return 0, "slopes on the globe are not supported"
        return self._profile_smoothness or super().smoothness

    @property
    def _profile_smoothness(self) -> tuple[float, str] | None:
        return None

    def along_lag(self, axes: Axes, s: Array, t: Array) -> Array:
        return self.lag_derivatives(s, t)(axes)

    def lag_derivatives(self, s: Array, t: Array) -> Callable[[Axes], Array]:
        root = turned(np.eye(s.shape[-1]), self.angle) if self._is_turned else np.eye(s.shape[-1])
        return _ChainRule(self, root / np.square(self.lengthscale) @ root.T, s, t)

    def weighted_derivatives(
        self, name: str, s: Array, t: Array, value: Array, weights: Array
    ) -> Iterable[float]:
        radial_derivative = (
            self.radial_derivative(s, t, value) if name in ("lengthscale", "angle") else None
        )
        if radial_derivative is None:
            return super().weighted_derivatives(name, s, t, value, weights)
        s, t = self._plain(s, t)
        if name == "lengthscale":
            return weighted_squares(s, t, self.lengthscale, weights * radial_derivative)
        first, second = np.resize(self.lengthscale, 2)
        rate = math.radians(self.angle) * (1 / second**2 - 1 / first**2)
        return [rate * inner(weights * radial_derivative, s[..., 0] * s[..., 1])]

    def _plain(self, s: Array, t: Array) -> tuple[Array, Array]:
        """Points whose Euclidean distance is this kernel's."""
        if self.is_even:
            return s, t
        moved = chords(s, t)[..., None] if self.lonlat else turned(s - t, self.angle)
        return moved, np.zeros(moved.shape[-1], like=moved)


class _ChainRule:
    """The derivatives of a profile in the lag, where r² is the quadratic form of the `metric`."""

    def __init__(self, kernel: Radial, metric: Array, s: Array, t: Array) -> None:
        self._metric, self._kernel, self._s, self._t = metric.tolist(), kernel, s, t
        self._found: dict[tuple[Axes, int], Array] = {}
        self._downhill: dict[int, Array] = {}

    def __call__(self, axes: Axes, order: int = 0) -> Array:
        if (axes, order) not in self._found:
            self._found[axes, order] = self._derivative(axes, order)
        return self._found[axes, order]

    def _derivative(self, axes: Axes, order: int) -> Array:
        s, t = self._s, self._t
        if not axes:
            return self._kernel.profile(order, s, t)
        first, others, rates = axes[0], axes[1:], self._metric[axes[0]]
        if first not in self._downhill:
            parts = ((t[..., j] - s[..., j]) * rate for j, rate in enumerate(rates) if rate)
            self._downhill[first] = reduce(np.add, parts)
        value = self._downhill[first] * self(others, order + 1)
        for k, other in enumerate(others):
            if rates[other]:
                value -= rates[other] * self(others[:k] + others[k + 1 :], order + 1)
        return value


@parametrised
class RBF(Radial):
    """The radial basis function kernel, also called the squared exponential or Gaussian kernel.

    The covariance is::

        k(s, t) = v exp(-r² / 2)

    where r is the Euclidean distance between the points s and t after each column is divided by its
    length scale. The sample paths are infinitely differentiable.

    Parameters
    ----------
    lengthscale : float or sequence of float, default 1
        The distance over which the correlation decays. One number is isotropic. One for each input
        column gives anisotropy, or automatic relevance determination (ARD). Positive; a duration
        counts in days. If it is left out, `fit` estimates one for each column.
    angle : float, default 0
        Rotates the first two axes anticlockwise, in degrees, so that the first length scale applies
        in that direction. `fit` holds it fixed unless it is a `Param`.
    lonlat : bool, optional
        If true, the two input columns are longitude and latitude in degrees, and the distance is
        chordal: the straight line through the Earth. There is then one length scale, in km, and no
        angle.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.RBF(lengthscale=2)([0], [0, 2, 4]).round(3)
    array([[1.   , 0.607, 0.135]])
    >>> cv.RBF(lengthscale=[1, 10])([[0, 0]], [[1, 0], [0, 1]]).round(3)
    array([[0.607, 0.995]])
    """

    separable = True
    lag_scale = "lengthscale"
    why_valid = "its spectral density is a Gaussian, which is positive"
    _profile_smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.exp(-0.5 * self.squared_distance(s, t))

    def profile(self, order: int, s: Array, t: Array) -> Array:
        return self.formula(s, t)

    def radial_derivative(self, s: Array, t: Array, value: Array) -> Array:
        return value


@parametrised
class RationalQuadratic(Radial):
    """The rational quadratic kernel: a scale mixture of RBF kernels of many length scales.

    The covariance is::

        k(s, t) = v (1 + r² / (2 alpha))^(-alpha)

    where r is the Euclidean distance between the points s and t after each column is divided by its
    length scale. The sample paths are infinitely differentiable.

    Parameters
    ----------
    alpha : float, default 1
        The shape of the mixture, which is positive. A small value mixes a wide range of length
        scales. As it grows, the kernel tends to `RBF`.
    lengthscale : float or sequence of float, default 1
        The distance over which the correlation decays. One number is isotropic. One for each input
        column gives anisotropy, or automatic relevance determination (ARD). Positive; a duration
        counts in days. If it is left out, `fit` estimates one for each column.
    angle : float, default 0
        Rotates the first two axes anticlockwise, in degrees, so that the first length scale applies
        in that direction. `fit` holds it fixed unless it is a `Param`.
    lonlat : bool, optional
        If true, the two input columns are longitude and latitude in degrees, and the distance is
        chordal: the straight line through the Earth. There is then one length scale, in km, and no
        angle.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.RationalQuadratic(alpha=2)([0], [0, 1, 2]).round(3)
    array([[1.  , 0.64, 0.25]])
    """

    alpha: float = parameter(positive, Search("shape", usual=(0.5, 3.0)), default=1.0)

    lag_scale = "lengthscale"
    why_valid = "it is a mixture of RBF kernels with positive weights"
    _profile_smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.exp(-self.alpha * np.log1p(self._ratio(s, t)))

    def radial_derivative(self, s: Array, t: Array, value: Array) -> Array:
        return value / (1 + self._ratio(s, t))

    def profile(self, order: int, s: Array, t: Array) -> Array:
        rising = math.prod(1 + k / self.alpha for k in range(order))
        return rising * self.formula(s, t) / (1 + self._ratio(s, t)) ** order

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        if name != "alpha":
            return super().slopes(name, s, t, value)
        ratio = self._ratio(s, t)
        return [self.alpha * value * (ratio / (1 + ratio) - np.log1p(ratio))]

    def _ratio(self, s: Array, t: Array) -> Array:
        return self.squared_distance(s, t) / (2 * self.alpha)


@parametrised
class Spherical(Radial):
    """The spherical model of geostatistics, a kernel with compact support.

    The covariance is::

        k(s, t) = v (1 - 1.5 r + 0.5 r³) if r < 1, else 0

    where r is the Euclidean distance between the points s and t after each column is divided by its
    length scale. It is a valid covariance on up to 3 input columns, and more raise `DomainError`.

    Parameters
    ----------
    lengthscale : float or sequence of float, default 1
        The range, beyond which the covariance is 0. One number is isotropic. One for each input
        column gives anisotropy, or automatic relevance determination (ARD). Positive; a duration
        counts in days. If it is left out, `fit` estimates one for each column.
    angle : float, default 0
        Rotates the first two axes anticlockwise, in degrees, so that the first length scale applies
        in that direction. `fit` holds it fixed unless it is a `Param`.
    lonlat : bool, optional
        If true, the two input columns are longitude and latitude in degrees, and the distance is
        chordal: the straight line through the Earth. There is then one length scale, in km, and no
        angle.
    variance : float, default 1
        v, the variance of the process at each point: the partial sill. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Spherical(lengthscale=10)([0], [0, 5, 10, 20]).round(4)
    array([[1.    , 0.3125, 0.    , 0.    ]])
    """

    max_columns = 3
    why_valid = "it is the volume shared by two balls in three dimensions"

    def formula(self, s: Array, t: Array) -> Array:
        r = np.minimum(self.distance(s, t), 1.0)
        return self.variance * (1 - r) ** 2 * (1 + 0.5 * r)

    def radial_derivative(self, s: Array, t: Array, value: Array) -> Array:
        r = np.minimum(self.distance(s, t), 1.0)
        return 1.5 * self.variance * (1 - r * r) / np.where(r > 0, r, np.inf)
