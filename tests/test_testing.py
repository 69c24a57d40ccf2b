"""`check_kernel` passes sound kernels, and names the fault in unsound ones."""

import re

import numpy as np
import pytest
from scipy import stats

import covary as cv
from covary.kernels.distance import distance
from covary.kernels.radial import Radial
from covary.structures.dynamics import MaternSDE
from covary.testing import check_kernel


class Triangle(Radial):
    max_columns = 1
    why_valid = "it is the length shared by two intervals"

    def formula(self, s, t):
        return self.variance * np.maximum(0, 1 - distance(s, t, self.lengthscale))


class Exponential(Radial):
    max_columns = 1
    why_valid = "it is a Matern kernel"

    def formula(self, s, t):
        return self.variance * np.exp(-distance(s, t, self.lengthscale))

    def structure(self, columns):
        return self.markov(MaternSDE(1, self.rate()), self.variance)

    def rate(self):
        return 1 / self.lengthscale


class WrongRate(Exponential):
    def rate(self):
        return 1.001 / self.lengthscale


class RightOnlyAtOne(Exponential):
    def rate(self):
        return self.lengthscale


class WrongDerivative(Exponential):
    def slopes(self, name, s, t, value):
        return [value if name == "variance" else 1.01 * value * distance(s, t, self.lengthscale)]


class NaNDerivative(Exponential):
    def slopes(self, name, s, t, value):
        return [np.nan * value]


class NotStationary(Radial):
    max_columns = 1
    why_valid = "it is an RBF kernel on warped points"

    def formula(self, s, t):
        return self.variance * np.exp(-(distance(s**2, t**2, self.lengthscale) ** 2))


class NotSeparable(Radial):
    separable = True
    why_valid = "it is a Matern kernel"

    def formula(self, s, t):
        return self.variance * np.exp(-distance(s, t, self.lengthscale))


SOUND = [
    (cv.White(0.7), "diagonal low_rank markov"),
    (cv.Linear(0.5) + cv.Constant(2), "low_rank markov"),
    (cv.Cosine(period=1.7), "low_rank markov"),
    (cv.Wiener(start=50), "markov toeplitz"),
    (cv.BrownianBridge(start=-3, end=-2), "markov"),
    (cv.Matern(), "markov toeplitz"),
    (cv.Matern(nu=cv.Param(1.5), variance=1e-12), "markov toeplitz"),
    (cv.Oscillator(period=1.3, quality=4, variance=1e12), "markov toeplitz"),
    (cv.RBF(lengthscale=0.8), "kronecker toeplitz"),
    (cv.RBF(lengthscale=[1, 2, 0.5, 3]), "kronecker"),
    (cv.RBF(lengthscale=[0.5, 1], angle=cv.Param(20.0)), ""),
    (cv.Periodic(period=1.5), "kronecker toeplitz"),
    (cv.FractionalBrownian(hurst=0.3), "toeplitz"),
    (cv.Wiener().on(0) * cv.Wiener().on(1), "kronecker"),
    (cv.Wiener(cv.Fixed(2)), "markov toeplitz"),
    (cv.Wiener(cv.Param(2, bounds=(1, 5), prior=stats.gamma(3))), "markov toeplitz"),
    (cv.Custom(lambda s, t: 1 / (1 + (s - t) ** 2), name="cauchy"), ""),
    (Triangle(lengthscale=2), "toeplitz"),
    (Exponential(lengthscale=2), "markov toeplitz"),
]


@pytest.mark.parametrize(("kernel", "fast"), SOUND, ids=[type(k).__name__ for k, _ in SOUND])
def test_a_sound_kernel_passes_by_every_method_that_applies(kernel, fast):
    assert check_kernel(kernel) == ["dense", *fast.split()]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (WrongRate(lengthscale=2), "'markov' on uneven points.* the log density is"),
        (RightOnlyAtOne(lengthscale=1), "'markov'.* Likelihood's value at"),
        (WrongDerivative(lengthscale=2), r"'dense'.* gradient in \w+\.lengthscale at"),
        (NaNDerivative(lengthscale=2), "'dense'.* gradient at .* is not finite"),
        (NotStationary(lengthscale=9), "'toeplitz' on even points"),
        (NotSeparable(lengthscale=2), r"'kronecker' on even points of shape \(20, 2\)"),
        (cv.Custom(lambda s, t: 1.0 * (abs(s - t) < 1)), "negative eigenvalue"),
        (cv.Custom(lambda s, t: np.exp(s - t)), "differs from its transpose"),
    ],
    ids=lambda value: "" if isinstance(value, str) else type(value).__name__,
)
def test_a_fault_is_named(kernel, message):
    with pytest.raises(AssertionError, match=message):
        check_kernel(kernel)


def test_the_message_gives_the_size_of_the_error():
    pattern = r"is (\S+), but .* gives (\S+)\. They differ by (\S+), where"
    with pytest.raises(AssertionError, match=pattern) as caught:
        check_kernel(WrongRate(lengthscale=2))
    actual, expected, error = map(float, re.search(pattern, str(caught.value)).groups())
    assert error == pytest.approx(abs(actual - expected), rel=0.06)  # it has two digits


@pytest.mark.parametrize(("quantity", "word"), [("mean", "mean"), ("var", "variance")])
def test_the_posterior_is_compared(monkeypatch, quantity, word):
    right = getattr(cv.Marginal, quantity).fget
    monkeypatch.setattr(cv.Marginal, quantity, property(lambda self: 1.001 * right(self)))
    with pytest.raises(AssertionError, match=f"the posterior {word} is"):
        check_kernel(cv.Wiener())


def test_the_gradient_is_compared_for_each_method(monkeypatch):
    right = cv.Likelihood.value_and_grad

    def wrong_if_toeplitz(self, theta):
        value, gradient = right(self, theta)
        return value, gradient + 0.01 * (self.plan().method == "toeplitz")

    monkeypatch.setattr(cv.Likelihood, "value_and_grad", wrong_if_toeplitz)
    with pytest.raises(AssertionError, match=r"'toeplitz'.* gradient in wiener\.variance.* 0\.01,"):
        check_kernel(cv.Wiener())


def test_given_points_are_used():
    years = 2000 + np.random.default_rng(0).uniform(size=15)
    bridge = cv.BrownianBridge(start=2000, end=2001)
    with pytest.raises(cv.InputError, match="Give some as x"):
        check_kernel(bridge)
    assert check_kernel(bridge, years) == ["dense", "markov"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": ["a", "b", "c"]}, "array of numbers"),
        ({"x": [1, 1, 2]}, "3 different points"),
        ({"x": [1, 2, np.nan]}, "finite"),
        ({"rtol": 0}, "rtol"),
        ({"kernel": cv.Wiener() * cv.Coregional(2)}, "one output"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(cv.InputError, match=message):
        check_kernel(**{"kernel": cv.Wiener()} | arguments)
