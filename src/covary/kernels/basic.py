"""The linear and white covariances."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.kernels.leaf import Leaf, Started
from covary.parameters import VARIANCE, Gradient, is_left_out, non_negative, parameter, parametrised
from covary.structures import Features, Structure, features_of, inner


@parametrised
class Linear(Started):
    """A line or plane with unknown slopes, which is 0 at `start`: v <s - start, t - start>."""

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
        scale = math.sqrt(self.variance)

        def values(axes: Axes, x: Array) -> Array:
            shifted = self._derived(axes, x) if axes or self.start else x
            return np.multiply(shifted.T, scale, order="C")

        def vjp(axes: Axes, x: Array, weights: Array, gradient: Gradient) -> None:
            gradient.add(self.variance, 0.5 * scale * inner(weights, self._derived(axes, x).T))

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
class White(Leaf):
    """Independent values: v where s equals t exactly, else 0.

    A repeated input is the same variable. For the error of each observation, use `noise=`.
    """

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    stationary = True
    why_valid = "it is the covariance of independent values"
    smoothness = 0, "its values are independent. For the errors of observations, use noise="

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * (s == t).all(axis=-1)

    def structure(self, columns: int) -> Structure:
        return Structure(white=self.covariance)
