"""The estimator, against scikit-learn's checks and its own regressor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as k
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import covary as cv
from covary.sklearn import GPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::covary.FitWarning")

RNG = np.random.default_rng(0)
X, NEW = RNG.random((60, 2)), RNG.random((5, 2))
Y = 4 + np.sin(X @ [6, 2]) + 0.1 * RNG.normal(size=60)


@parametrize_with_checks([GPRegressor(), GPRegressor(k.RBF() + k.WhiteKernel())])
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    "kernel",
    [
        2.0 * k.RBF([0.3, 2]) + k.WhiteKernel(0.1),
        k.Matern(0.4, nu=0.5) * k.RationalQuadratic(2, 0.7) + 3,
        k.Matern(0.4, nu=np.inf) + 0.5 * k.DotProduct(2) ** 2,
        k.ExpSineSquared(0.8, 1.3) * k.RBF(2),
    ],
    ids=str,
)
def test_their_kernels_as_written_give_their_answers(kernel, normalize):
    columns = slice(1 if "ExpSine" in str(kernel) else 2)
    options = {"alpha": np.linspace(0.01, 0.1, 60), "optimizer": None, "normalize_y": normalize}
    for y in (Y, np.c_[Y, 10 * Y**2]):
        ours, theirs = (
            kind(kernel, **options).fit(X[:, columns], y)
            for kind in (GPRegressor, GaussianProcessRegressor)
        )
        assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood())
        for wanted in ({"return_std": True}, {"return_cov": True}):
            results = (model.predict(NEW[:, columns], **wanted) for model in (ours, theirs))
            for own, expected in zip(*results, strict=True):
                assert_allclose(own, expected, rtol=1e-7, atol=1e-10)
        assert ours.sample_y(NEW[:, columns], 3).shape == theirs.sample_y(NEW[:, columns], 3).shape


def test_their_optimum_in_units_where_they_fail():
    kernel = 1.0 * k.RBF([1, 1]) + k.WhiteKernel()
    theirs = GaussianProcessRegressor(1.0 * k.RBF([0.3, 1]) + k.WhiteKernel(0.01)).fit(X, Y)
    ours = GPRegressor(kernel, mean=0).fit(1e7 * X, 1e6 * Y)
    assert_allclose(
        np.divide(ours.predict(1e7 * NEW, True), 1e6), theirs.predict(NEW, True), rtol=1e-3
    )


def test_their_bounds_and_fixed_values_hold():
    kernel = k.ConstantKernel(2, "fixed") * k.RBF(0.05, (0.01, 0.1)) + k.WhiteKernel(0.3, "fixed")
    model = GPRegressor(kernel).fit(X, Y)
    assert (model.fit_.params, model.noise_) == (pytest.approx({"rbf.lengthscale": 0.1}), 0.3)


def test_draws_have_the_predicted_law():
    model = GPRegressor().fit(X, Y)
    mean, cov = model.predict(NEW, return_cov=True)
    draws = model.sample_y(NEW, 20_000, random_state=1)
    assert_allclose(draws.mean(axis=1), mean, atol=0.005)
    assert_allclose(np.cov(draws), cov, atol=0.04 * cov.max())
    assert_array_equal(draws[:, :2], model.sample_y(NEW, 2, random_state=1))


@pytest.mark.parametrize(
    ("kernel", "key", "values"),
    [
        (cv.Matern(), "kernel__nu", [0.5, 2.5]),
        (cv.Linear() + cv.Matern(), "kernel__matern__nu", [0.5, 2.5]),
        (k.Matern(), "kernel__nu", [0.5, 2.5]),
        (None, "kernel", [cv.Linear(), cv.RBF()]),
    ],
)
def test_grid_search_in_a_pipeline(kernel, key, values):
    pipeline = make_pipeline(StandardScaler(), GPRegressor(kernel))
    search = GridSearchCV(pipeline, {f"gpregressor__{key}": values}, cv=3, error_score="raise").fit(
        X, Y
    )
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (k.ExpSineSquared(), "no covariance"),
        (k.PairwiseKernel(), "no such kernel"),
        (k.RBF() ** 0.5, "whole powers"),
    ],
)
def test_kernels_that_are_refused(kernel, message):
    with pytest.raises(cv.KernelError, match=message):
        GPRegressor(kernel).fit(X, Y)


def test_latent_predictions_are_in_the_units_of_y():
    model = GPRegressor(normalize_y=True).fit(X, 100 * Y)
    (mean, std), latent = model.predict(NEW, True), model.predict(NEW, True, latent=True)
    assert_allclose(latent[0], mean)
    assert_allclose(std**2 - latent[1] ** 2, model.noise_ * np.var(100 * Y))


def test_a_fitted_model_can_be_used_again_with_no_search():
    m = GPRegressor(1.0 * k.RBF() + k.WhiteKernel(), normalize_y=True).fit(X, Y)
    again = clone(m).set_params(
        kernel=m.kernel_, noise=m.noise_, mean=m.fit_.gp.mean, optimizer=None
    )
    again.fit(X, Y)
    assert_allclose(again.predict(NEW, True), m.predict(NEW, True), rtol=1e-10)


def test_a_frame_keeps_its_names_and_may_have_dates():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = GPRegressor().fit(frame, Y)
    assert_allclose(model.fit_.posterior(frame[["b", "a"]]).mean, model.predict(frame))
    dated = frame.assign(a=pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.a, "D"))
    assert_allclose(GPRegressor().fit(dated, Y).predict(dated), model.predict(frame), rtol=1e-5)


def test_a_search_reaches_the_neighbours():
    model = GPRegressor(method=cv.Vecchia(5, 40)).set_params(method__neighbors=7)
    assert model.method == cv.Vecchia(7, 40)
    assert GPRegressor(method=cv.Vecchia()).set_params(method__neighbors=200).method == cv.Vecchia(
        200
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": cv.RBF() + k.WhiteKernel()}, "cannot be mixed"),
        ({"kernel": k.WhiteKernel() + cv.RBF()}, "cannot be mixed"),
        ({"alpha": np.ones(7)}, "alpha has 7 values"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        GPRegressor(**options).fit(X, Y)


@pytest.mark.parametrize(
    "options",
    [{}, {"normalize_y": True}, {"alpha": 0.01}, {"alpha": 0.5, "normalize_y": True}],
    ids=str,
)
def test_a_fitted_kernel_gives_the_same_predictions_again(options):
    x = np.random.default_rng(0).random((60, 2))
    y = 20 + np.sin(4 * x[:, 0]) + 0.2 * np.cos(1e3 * x[:, 1])
    first = GPRegressor(1.0 * k.RBF() + k.WhiteKernel(), **options).fit(x[:50], y[:50])
    again = clone(GPRegressor(first.kernel_, optimizer=None, **options)).fit(x[:50], y[:50])
    assert_allclose(again.predict(x, return_std=True), first.predict(x, return_std=True))
