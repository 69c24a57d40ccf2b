"""The linear and white covariances."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.kernels.base import Leaf
from covary.kernels.leaf import FormulaKernel, Started
from covary.parameters import (
    VARIANCE,
    Gradient,
    is_left_out,
    non_negative,
    parameter,
    parametrised,
    value_of,
)
from covary.structures import Features, Structure, features_of, inner


@parametrised
class Linear(Started):
    """The linear (dot-product) kernel: a line or plane with unknown slopes.

    For points s and t, with the sum over their columns j::

        k(s, t) = v sum_j (s_j - start) (t_j - start)

    This is Bayesian linear regression with no intercept: the function is 0 at `start`. Add a
    `Constant` for an intercept, or use a `Trend` for a flat prior on the coefficients.

    Parameters
    ----------
    variance : float, default 1
        v, the prior variance of each slope. At least 0.
    start : float or date, default 0
        The origin, at which the process is 0. The same number is subtracted from every column. If
        it is left out and the input is one column of dates, it is the first of them. Where a trend
        makes it immaterial, `fit` may choose another.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Linear(2, start=1)([2, 4])
    array([[ 2.,  6.],
           [ 6., 18.]])
    """

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    why_valid = "it is an inner product, so its quadratic form is a squared length"
    smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.einsum("...j,...j", s - self.start, t - self.start)

    def partial(self, a: Axes, b: Axes, s: Array, t: Array) -> Array:
        left, right = (self._derived(axes, x) for axes, x in ((a, s), (b, t)))
        return self.variance * np.einsum("...j,...j", left, right)

    def _derived(self, axes: Axes, x: Array) -> Array:
        if not axes:
            return x - self.start
        return np.broadcast_to(np.eye(x.shape[-1])[axes[0]] * (len(axes) == 1), x.shape)

    def structure(self, columns: int) -> Structure:
        scale = math.sqrt(value_of(self.variance))

        def values(axes: Axes, x: Array) -> Array:
            shifted = self._derived(axes, x) if axes or self.start else x
            return np.multiply(shifted.T, scale, order="C")

        def vjp(axes: Axes, x: Array, weights: Array, gradient: Gradient) -> None:
            gradient.add_logarithmic(
                self.variance, 0.5 * scale * inner(weights, self._derived(axes, x).T)
            )

        def derived(axes: Axes) -> Features:
            return features_of(columns, partial(values, axes), partial(vjp, axes))

        shifted = partial(values, ()), partial(vjp, ())
        return Structure(features=Features(columns, *shifted, self.covariance, None, derived))

    def anchored(self, start: float, remoteness: float) -> Leaf:
        # A far origin changes nothing then, but costs digits.
        return (
            replace(self, start=start)
            if is_left_out(self.start) and abs(remoteness) > 100
            else self
        )


@parametrised
class White(FormulaKernel):
    """The white-noise kernel, or nugget effect: independent values at distinct points.

    For points s and t::

        k(s, t) = v if s equals t exactly, else 0

    A repeated input is the same random variable. For an independent error in each observation, use
    `noise=` instead.

    Parameters
    ----------
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.White(2)([0, 1, 1])
    array([[2., 0., 0.],
           [0., 2., 2.],
           [0., 2., 2.]])
    """

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    stationary = True
    why_valid = "it is the covariance of independent values"
    smoothness = 0, "its values are independent. For the errors of observations, use noise="

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * (s == t).all(axis=-1)

    def structure(self, columns: int) -> Structure:
        return Structure(white=self.covariance)
