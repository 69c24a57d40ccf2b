"""A covariance function that the user writes."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from covary.errors import KernelError
from covary.inputs.arrays import Array
from covary.kernels.distance import squared_distance
from covary.kernels.leaf import Scaled
from covary.parameters import parametrised
from covary.runtime.devices import CPU, device_of, on_host, to_device_of

_PROBES = 6


@parametrised
class Custom(Scaled):
    """A kernel made from your own covariance function.

    For points s and t::

        k(s, t) = v function(s, t)

    covary checks that the matrix is a valid covariance (symmetric and positive semidefinite) at the
    points where a process uses it. To test the function beyond those points, use `check`.

    Parameters
    ----------
    function : callable
        Takes two numbers, or two arrays of shape (d,) if there are several input columns, and
        returns one finite real number. A function that also broadcasts over a leading axis is
        called on many pairs at once, which is far faster.
    variance : float, default 1
        v, a factor that `fit` can estimate. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cauchy = cv.Custom(lambda s, t: 1 / (1 + (s - t) ** 2))
    >>> cauchy([0, 1])
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    function: Callable[[Any, Any], Any] = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise KernelError(f"Custom needs a function of two points; got {self.function!r}.")

    def formula(self, s: Array, t: Array) -> Array:
        if device_of(s) is not CPU:
            return to_device_of(self.formula(on_host(s), on_host(t)), s)
        gaps = squared_distance(s, t, 1.0)
        left, right = (
            np.broadcast_to(x, (*gaps.shape, x.shape[-1])).reshape(gaps.size, -1) for x in (s, t)
        )
        if s.shape[-1] == 1:
            left, right = left[:, 0], right[:, 0]
        values = self._all_at_once(left, right, gaps.ravel())
        if values is None:
            values = self._one_by_one(left, right)
        if not np.isfinite(values).all():
            pair = np.argmin(np.isfinite(values))
            raise KernelError(
                f"The covariance function gave {values[pair]} for the points {left[pair]} and "
                f"{right[pair]}. It must give a finite number for every pair."
            )
        return self.variance * values.reshape(gaps.shape)

    def _one_by_one(self, left: Array, right: Array) -> Array:
        try:
            values = [self.function(a.copy(), b.copy()) for a, b in zip(left, right, strict=True)]
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            given = "numbers" if left.ndim == 1 else f"arrays of shape {left.shape[1:]}"
            raise KernelError(f"The covariance function failed on two {given}: {error}.") from error
        if np.size(values[0]) != 1 or np.asarray(values[0]).dtype.kind not in "biuf":
            raise KernelError(
                f"The covariance function gave {values[0]!r} for the points {left[0]} and "
                f"{right[0]}. It must give one real number."
            )
        return np.array(values, dtype=np.float64).ravel()

    def _all_at_once(self, left: Array, right: Array, gaps: Array) -> Array | None:
        """One call on all the pairs, if the function takes that and single calls agree with it."""
        # A few come first, as a function that takes outer products would square their number.
        for count in (min(_PROBES, len(gaps)), len(gaps)):
            try:
                values = np.asarray(self.function(left[:count].copy(), right[:count].copy()))
            except Exception:  # a function of single points may fail in any way
                return None
            if values.shape != (count,) or values.dtype.kind not in "biuf":
                return None
        spread = np.linspace(0, len(gaps) - 1, _PROBES).astype(int)
        probes = [*spread, gaps.argmin(), gaps.argmax(), values.argmin(), values.argmax()]
        single = self._one_by_one(left[probes], right[probes])
        agree = np.allclose(values[probes], single, rtol=1e-12, atol=1e-14 * abs(single).max())
        return values.astype(np.float64) if agree else None
