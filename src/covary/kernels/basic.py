"""The linear and white covariances."""

import math
from dataclasses import replace

import numpy as np

from covary.inputs import Array
from covary.kernels.base import Leaf, Started
from covary.parameters import (
    VARIANCE,
    Gradient,
    is_left_out,
    non_negative,
    parameter,
    parametrised,
)
from covary.structures import Features, Structure, inner


@parametrised
class Linear(Started):
    """A line or plane with unknown slopes, which is 0 at `start`: v <s - start, t - start>."""

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    why_valid = "it is an inner product, so its quadratic form is a squared length"

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * np.einsum("...j,...j", s - self.start, t - self.start)

    def structure(self, columns: int) -> Structure:
        scale = math.sqrt(self.variance)

        def pull(x: Array, weights: Array, gradient: Gradient) -> None:
            gradient.add(self.variance, 0.5 * scale * inner(weights, x.T - self.start))

        return Structure(
            features=Features(columns, lambda x: scale * (x.T - self.start), pull, self.covariance)
        )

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

    def formula(self, s: Array, t: Array) -> Array:
        return self.variance * (s == t).all(axis=-1)

    def structure(self, columns: int) -> Structure:
        return Structure(white=self.covariance)
