"""Arithmetic on a free hyperparameter has the right gradient, or raises."""

import math
import operator

import numpy as np
import pytest
from gradient_oracle import assert_right, differences
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import covary as cv
from covary.kernels.distance import distance
from covary.kernels.leaf import Scaled
from covary.kernels.radial import Radial
from covary.parameters import (
    LENGTH,
    Dual,
    Gradient,
    Search,
    parameter,
    parametrised,
    positive,
    real,
    with_values,
)
from covary.structures.dynamics import MaternSDE

RNG = np.random.default_rng(0)
TIMES = np.sort(RNG.uniform(0, 10, 40))
SERIES = np.sin(TIMES) + 0.1 * RNG.normal(size=(3, 40))
PLANE = RNG.uniform(0, 2, (6, 2))
NOISE = 0.1
SIGNED = Search("weight", usual=(-1.0, 1.0), limits=(-5.0, 5.0))


@parametrised
class Decay(Scaled):
    lengthscale: float = parameter(positive, LENGTH, default=1.0)
    stationary, why_valid = True, "it is an Ornstein-Uhlenbeck process"

    def formula(self, s, t):
        return self.variance * np.exp(-abs(s - t)[..., 0] * (0.1 + 1 / self.lengthscale))

    def structure(self, columns):
        return self.markov(MaternSDE(1, 0.1 + 1 / self.lengthscale), self.variance)


@parametrised
class LogRate(Scaled):
    power: float = parameter(real, SIGNED, default=0.0)
    stationary, why_valid = True, "it is an Ornstein-Uhlenbeck process"
    exp = staticmethod(np.exp)

    def formula(self, s, t):
        return self.variance * np.exp(-abs(s - t)[..., 0] * math.exp(self.power))

    def structure(self, columns):
        return self.markov(MaternSDE(1, self.exp(self.power)), self.variance)


class Triangle(Radial):
    max_columns = 1
    why_valid = "it is the length shared by two intervals"

    def formula(self, s, t):
        return self.variance * np.maximum(0, 1 - distance(s, t, self.lengthscale))


@parametrised
class Tilted(Scaled):
    tilt: float = parameter(real, SIGNED, default=0.0)
    why_valid = "it is a covariance between two copies of one function"

    def formula(self, s, t):
        s, t = s[..., 0], t[..., 0]
        return self.variance * np.exp(self.tilt * (s + t) / 10 - abs(s - t))

    def slopes(self, name, s, t, value):
        if name != "tilt":
            return super().slopes(name, s, t, value)
        return [self.tilt * (s + t)[..., 0] / 10 * value]


@parametrised
class Blurred(Scaled):
    """An RBF kernel whose length is not proportional to its parameter."""

    width: float = parameter(positive, LENGTH, default=1.0)
    stationary, why_valid, max_columns = True, "it is an RBF kernel", 1
    smoothness = math.inf, ""

    def formula(self, s, t):
        return self.along_lag((), s, t)

    def along_lag(self, axes, s, t):
        length = 0.5 + self.width
        r = (s - t)[..., 0] / length
        hermite = np.polynomial.HermiteE.basis(len(axes))(r)
        return self.variance * (-1 / length) ** len(axes) * hermite * np.exp(-0.5 * r * r)


@parametrised
class Widened(Radial):
    """An RBF kernel with a second length, which does not simply stretch it."""

    width: float = parameter(positive, LENGTH, default=1.0)
    why_valid = "it is an RBF kernel"
    smoothness = math.inf, ""

    def formula(self, s, t):
        return self.profile(0, s, t)

    def profile(self, order, s, t):
        rate = 1 / (0.5 + self.width) ** 2
        return self.variance * rate**order * np.exp(-0.5 * rate * self.squared_distance(s, t))


def dense_logpdf(ll, matrix, y):
    """`matrix` gives the covariance from a kernel's attributes."""

    def logpdf(theta):
        noise = ll.params(theta).get("noise", NOISE) * np.eye(len(y))
        return multivariate_normal(cov=matrix(ll.gp(theta).kernel) + noise).logpdf(y)

    return logpdf


def rbf_with_slopes(x, variance, metric):
    """The covariance of the values, and then of each point's slopes."""
    lags = x[:, None] - x
    downhill = lags @ metric
    values = variance * np.exp(-0.5 * np.sum(lags * downhill, axis=-1))
    mixed = (values[..., None] * downhill).reshape(len(x), -1)
    slopes = values[..., None, None] * (metric - downhill[..., None] * downhill[..., None, :])
    return np.block([[values, mixed], [mixed.T, slopes.swapaxes(1, 2).reshape(x.size, x.size)]])


def assert_right_on_times(kernel, matrix, method=None):
    ll = cv.Likelihood(cv.GP(kernel, 0), TIMES, SERIES[0], noise=NOISE, method=method)
    for theta in (ll.start, ll.start + 0.3):
        assert_right(ll, dense_logpdf(ll, matrix, SERIES[0]), theta)


def assert_right_with_slopes(kernel, x, metric):
    y = np.sin(np.arange(len(x) + x.size))
    ll = cv.Likelihood(cv.GP(kernel, 0), cv.Together(x, cv.Slopes(x)), y, noise=cv.Fixed(NOISE))
    logpdf = dense_logpdf(ll, lambda k: rbf_with_slopes(x, k.variance, metric(k)), y)
    assert_right(ll, logpdf, ll.start)


def by_formula(kernel):
    return kernel.formula(TIMES[:, None, None], TIMES[None, :, None])


@pytest.mark.parametrize("method", ["markov", "dense"])
def test_a_sum_in_structure_keeps_its_gradient(method):
    def matrix(k):
        return k.variance * np.exp(-abs(TIMES[:, None] - TIMES) * (0.1 + 1 / k.lengthscale))

    assert_right_on_times(Decay(lengthscale=2.0, variance=1.0), matrix, method)


@pytest.mark.parametrize("angle", [0.0, 1e-9, -25.0, 10.0])
def test_the_gradient_in_an_angle_with_slopes(angle):
    def metric(k):
        cos, sin = math.cos(math.radians(k.angle)), math.sin(math.radians(k.angle))
        axes = np.array([[cos, -sin], [sin, cos]])
        return axes / np.square(k.lengthscale) @ axes.T

    assert_right_with_slopes(cv.RBF(lengthscale=[0.5, 1], angle=cv.Param(angle)), PLANE, metric)


@pytest.mark.parametrize("method", ["markov", "dense"])
@pytest.mark.parametrize("power", [-0.7, 0.0, 0.7])
def test_a_signed_parameter_in_structure(power, method):
    assert_right_on_times(LogRate(power=power), by_formula, method)


@pytest.mark.parametrize("tilt", [-0.4, 0.0, 0.4])
def test_a_kernel_with_its_own_slopes(tilt):
    assert_right_on_times(Tilted(tilt=tilt), by_formula)


def test_a_kernel_with_only_a_formula():
    assert_right_on_times(Triangle(lengthscale=2.0), by_formula)


def test_a_length_in_along_lag_need_not_be_a_scale():
    assert_right_with_slopes(
        Blurred(width=0.7), PLANE[:, :1], lambda k: np.eye(1) / (0.5 + k.width) ** 2
    )


def test_a_length_in_a_profile_need_not_be_a_scale():
    def metric(k):
        return np.diag(1 / np.square(k.lengthscale)) / (0.5 + k.width) ** 2

    assert_right_with_slopes(Widened(lengthscale=[0.5, 1], width=0.7), PLANE, metric)


def test_a_kernel_that_was_used_before_keeps_its_gradient():
    kernel = Triangle(lengthscale=2.0, variance=1.0)
    cv.GP(kernel)(TIMES, noise=NOISE).logpdf(SERIES[0])
    assert_right_on_times(kernel, by_formula)


def test_a_copy_has_its_own_floats():
    kernel = with_values(cv.RBF(), {"lengthscale": Dual(2.0, {0: 1.0})})
    assert kernel.with_floats().lengthscale == 2
    assert with_values(kernel, {"lengthscale": Dual(3.0, {0: 1.0})}).with_floats().lengthscale == 3


@pytest.mark.parametrize(
    "lossy",
    [math.exp, lambda x: np.exp(float(x)), lambda x: np.exp([x])[0], np.cosh],
    ids=["math", "float", "array", "ufunc"],
)
def test_losing_the_gradient_in_structure_raises(lossy):
    class Lossy(LogRate):
        exp = staticmethod(lossy)

    def gradient():
        ll = cv.Likelihood(cv.GP(Lossy(power=0.5), 0), TIMES, SERIES[0], noise=NOISE)
        return ll.value_and_grad(ll.start)

    with pytest.raises(cv.KernelError, match="would lose the gradient"):
        gradient()
    with pytest.raises(cv.KernelError, match="would lose the gradient"):
        cv.fit(Lossy(power=0.5), TIMES, SERIES[0])


def test_fit_each_agrees_with_fit():
    gp, noise = cv.GP(Decay(), 0), cv.Fixed(0.01)
    fits = cv.fit_each(gp, TIMES, list(SERIES), noise=noise)
    for row, y in enumerate(SERIES):
        fit = cv.fit(gp, TIMES, y, noise=noise)
        density = multivariate_normal(cov=by_formula(fit.gp.kernel) + 0.01 * np.eye(len(y)))
        assert_allclose(fit.logpdf, density.logpdf(y), rtol=1e-9)
        assert_allclose(fits.columns["logpdf"][row], fit.logpdf, atol=1e-5)
        for name in ("decay.lengthscale", "decay.variance"):
            assert_allclose(fits.columns[name][row], fit.params[name], rtol=1e-2)


# Each is smooth on the whole line, and mild enough that differences resolve any short composition.
UNARY = [
    operator.neg,
    operator.pos,
    np.sin,
    np.cos,
    np.tanh,
    np.arctan,
    lambda x: 2 - x,
    lambda x: np.float64(0.5) * x - 1,
    lambda x: 1 / (2 + x**2),
    lambda x: np.sin(x) ** 3 + x**0,
    lambda x: 2 ** np.sin(x),
    lambda x: np.exp(np.sin(x)),
    lambda x: np.expm1(np.sin(x)),
    lambda x: np.tan(np.sin(x) / 2),
    lambda x: np.sqrt(1 + np.square(x)),
    lambda x: np.log(2 + np.sin(x)),
    lambda x: np.log1p(x * x),
    lambda x: abs(np.sin(x) - 2),
    lambda x: np.maximum(np.sin(x), -2) + np.minimum(np.cos(x), -2),
]
BINARY = [
    operator.add,
    operator.sub,
    np.subtract,
    lambda x, y: x * np.tanh(y),
    lambda x, y: x / (np.sin(y) - 3),
    lambda x, y: (2 + np.sin(x)) ** np.cos(y),
]


def applied(function, *arguments):
    return lambda point: function(*(argument(point) for argument in arguments))


EXPRESSIONS = st.recursive(
    st.sampled_from([operator.itemgetter(0), operator.itemgetter(1)]),
    lambda inner: (
        st.builds(applied, st.sampled_from(UNARY), inner)
        | st.builds(applied, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=5,
)
COORDINATES = st.integers(-16, 16).map(lambda eighths: eighths / 8)


def assert_differentiates(expression, point):
    result = expression([Dual(value, {slot: 1.0}) for slot, value in enumerate(point)])
    assert_allclose(result.value, expression(point), rtol=1e-12, atol=1e-12)
    gradient = [result.partials.get(slot, 0.0) for slot in range(len(point))]
    assert_allclose(gradient, differences(expression, np.array(point)), rtol=1e-6, atol=1e-7)


@given(EXPRESSIONS, st.tuples(COORDINATES, COORDINATES))
def test_expressions_match_central_differences(expression, point):
    assert_differentiates(expression, point)


@pytest.mark.parametrize("at", [-1.3, 0.0, 0.6])
def test_each_operation_below_at_and_above_zero(at):
    for function in UNARY:
        assert_differentiates(lambda point, f=function: f(*point), (at,))
    for function in BINARY:
        assert_differentiates(lambda point, f=function: f(*point), (at, 0.5 * at))


def test_a_scale_of_zero_raises():
    with pytest.raises(cv.KernelError, match="exactly 0"):
        Gradient().add_logarithmic(Dual(1.0, {0: 1.0}) - 1, 0.0)
