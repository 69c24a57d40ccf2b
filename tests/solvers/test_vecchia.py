"""Vecchia's approximation: exact with all neighbours, and its own textbook form with few."""

import pickle

import numpy as np
import oracle
import pytest
from catalogue import MODELS
from commands import covary, table
from gradient_oracle import assert_right, by_oracle
from numpy.testing import assert_allclose, assert_array_equal
from real_data import outside
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.stats import Covariance, multivariate_normal

import covary as cv
from covary.fitting.search import subsets
from covary.planner import algorithm_of
from covary.sklearn import GPRegressor
from covary.solvers.vecchia.graph import Graph

X = np.random.default_rng(0).random((1500, 2))


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.exhaustive
def test_with_all_neighbours_it_is_exact(model):
    x, new, y = model.points(9, seed=1), model.points(4, seed=2), np.arange(9.0) % 4
    x[2], new[0], noise, method = x[6], x[0], np.linspace(0.05, 0.2, 9), cv.Vecchia(neighbors=12)
    logpdf, mean, cov = oracle.kriging(model.kernel, lambda *point: [1], x, y, noise, new)
    f = cv.GP(model.kernel, cv.Trend(0))
    observed = f(x, noise=noise, method=method)
    assert observed.logpdf(y) == pytest.approx(logpdf, rel=1e-10)
    posterior = observed.condition(y)(new)
    assert (posterior.plan("sample").method, observed.plan().exact) == ("vecchia", False)
    assert_allclose([posterior.mean, posterior.var], [mean, cov.diagonal()], atol=1e-9)
    assert_allclose(posterior.cov, cov, atol=1e-9)
    assert_allclose(oracle.law_of(lambda: posterior.sample(rng=0))[1], cov, atol=1e-9)
    ll = cv.Likelihood(f, x, y, noise=cv.Param(0.1), yerr=noise**0.5, method=method)
    assert_right(ll, by_oracle(ll, x, y, noise), np.linspace(-0.4, 0.5, len(ll.names)))


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_neighbours_are_the_nearest_earlier_points(columns):
    places = np.random.default_rng(0).random((900, columns)) ** 3
    graph = Graph.of(places, 10)
    assert sorted(graph.order) == list(range(900))
    for rank, row in enumerate(graph.order):
        earlier = graph.order[:rank]
        nearest = earlier[np.argsort(np.linalg.norm(places[earlier] - places[row], axis=1))][:10]
        assert graph.neighbours[row].tolist() == [*nearest, *[-1] * (10 - len(nearest))]


def test_the_order_covers_the_domain_nearly_as_max_min_does():
    order = Graph.of(X, 10).order
    for count in (16, 64, 256):
        assert KDTree(X[order[:count]]).query(X)[0].max() < 1.2 / np.sqrt(count)


def test_few_neighbours_give_the_product_of_conditionals_in_the_kernels_metric():
    kernel, x = cv.Matern(lengthscale=[0.05, 2]), X[np.argsort(X[:80, 0])]
    marginal, K = cv.GP(kernel)(x, noise=0.1, method=cv.Vecchia(4)), kernel(x) + 0.1 * np.eye(80)
    order, root = marginal._prior.factor.graph.order, np.eye(80)
    for rank, row in enumerate(order):
        near = order[:rank][np.argsort(-K[row, order[:rank]])][:4]
        root[row, near] = -np.linalg.solve(K[np.ix_(near, near)], K[near, row])
        root[row] /= np.sqrt(root[row] @ K[row])
    y = np.sin(9 * x.sum(axis=1))
    expected = (
        np.log(root.diagonal()).sum() - 0.5 * np.sum((root @ y) ** 2) - 40 * np.log(2 * np.pi)
    )
    assert marginal.logpdf(y) == pytest.approx(expected, rel=1e-12)
    held = cv.Matern(lengthscale=cv.Fixed([0.05, 2]), variance=cv.Fixed(1))
    loo = cv.fit(cv.GP(held, 0), x, y, noise=cv.Fixed(0.1), method=cv.Vecchia(4)).loo()
    assert_allclose(loo.var, 1 / (root**2).sum(axis=0))


@pytest.mark.parametrize("noise", [0, cv.Param(0.1)])
def test_the_gradient_of_the_approximation_itself(noise):
    kernel = (
        cv.Matern(lengthscale=[0.2, 0.4], angle=cv.Param(30))
        + cv.White(0.01)
        + cv.Cosine(period=1).on(0)
    )
    x = np.vstack([X[:400], X[: 5 if noise else 0]])
    ll = cv.Likelihood(
        cv.GP(kernel, cv.Trend(1)), x, np.sin(5 * x[:, 0]), noise=noise, method=cv.Vecchia(6)
    )
    assert_right(ll, ll, ll.start + 0.05)


@pytest.mark.parametrize(
    ("kernel", "noise", "most"),
    [
        (cv.Matern(nu=0.5, lengthscale=0.2), 0, 2e-4),
        (cv.Matern(nu=0.5, lengthscale=0.2), 0.1, 1e-3),
        (cv.Matern(nu=2.5, lengthscale=0.1), 0, 0.03),
        (cv.Matern(nu=2.5, lengthscale=0.1), 0.1, 0.01),
        (cv.RBF(lengthscale=0.1), 0.1, 0.02),
    ],
    ids=str,
)
def test_thirty_neighbours_are_close_and_the_diagnostic_says_how_close(kernel, noise, most):
    rough, exact = (
        cv.GP(kernel)(X, noise=noise, method=method) for method in (cv.Vecchia(30), None)
    )
    divergence = (exact.logpdf(0 * X[:, 0]) - rough.logpdf(0 * X[:, 0])) / len(X)
    assert 0 < divergence < most
    assert rough.accuracy().divergence == pytest.approx(divergence, rel=0.4)
    assert repr(exact.accuracy()) == "exact"


@pytest.mark.parametrize(
    "kernel", [cv.RBF(lengthscale=0.1), cv.RBF(), cv.Matern(nu=4.5, lengthscale=0.3)], ids=repr
)
@pytest.mark.exhaustive
def test_draws_of_a_smooth_kernel_do_not_blow_up(kernel):
    x, method = np.random.default_rng(1).random((8000, 2)), cv.Vecchia(30)
    paths = cv.GP(kernel)(x, method=method).sample(400, rng=0)
    assert paths.std() == pytest.approx(1, abs=0.1)
    posterior = cv.GP(kernel)(x, noise=0.01, method=method).condition(paths[0])(X)
    spread = (posterior.sample(100, rng=0) - posterior.mean) / posterior.std
    assert spread.std() == pytest.approx(1, abs=0.1)
    exact = cv.GP(kernel)(x, method=method).condition(np.sin(x[:, 0]))(X)
    assert_allclose(exact.mean, np.sin(X[:, 0]), atol=1e-3)


def test_a_pickled_likelihood_keeps_its_neighbours():
    ll = cv.Likelihood(cv.Matern(), X[:200], np.sin(9 * X[:200, 0]), method=cv.Vecchia(5))
    assert pickle.loads(pickle.dumps(ll))(np.zeros(4)) == ll(np.zeros(4))


def test_a_function_that_is_no_covariance_is_refused():
    with pytest.raises(cv.KernelError, match="not a covariance"):
        cv.GP(cv.Custom(lambda s, t: 1.0 * (abs(s - t) < 0.1)))(
            X[:, 0], method=cv.Vecchia()
        ).sample()


def test_predictions_reach_across_a_hole():
    x = np.random.default_rng(0).random((6000, 2))
    x, new = x[np.hypot(*(x - 0.5).T) > 0.25], [[0.4, 0.5], [0.5, 0.65]]
    f = cv.GP(cv.Matern(nu=0.5, lengthscale=0.5), cv.Trend(1))
    ours, exact = (f(x, method=m).condition(x[:, 0])(new) for m in (cv.Vecchia(), None))
    assert_allclose(ours.std, exact.std, rtol=0.03)
    assert 0 < ours.accuracy().worst < 0.03


@pytest.mark.filterwarnings("ignore:noise ended:covary.FitWarning")
@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.exhaustive
def test_a_large_fit_with_turned_axes_is_saved_validated_and_drawn(noise, tmp_path):
    x, method = np.random.default_rng(1).random((6000, 2)), cv.Vecchia(15)
    y = cv.GP(cv.Matern(nu=0.5, lengthscale=[0.12, 0.03], angle=30))(
        x, noise=noise, method=cv.Vecchia(40)
    ).sample(rng=0)
    fit = cv.fit(cv.Matern(nu=0.5, angle=cv.Param(bounds=(0, 90))), x, y, method=method)
    assert fit.params["matern.angle"] == pytest.approx(30, abs=3 * fit.stderr["matern.angle"])
    assert np.divide(*fit.params["matern.lengthscale"]) == pytest.approx(4, rel=0.1)
    assert fit.noise == pytest.approx(noise, abs=0.01)
    assert fit.logpdf == pytest.approx(fit.gp(x, noise=fit.noise, method=method).logpdf(y))
    assert "vecchia method (approximate)\n" in fit.summary()
    assert fit.cross_validate(3, refit=False).coverage == pytest.approx(0.95, abs=0.015)
    fit.save(tmp_path / "model.json")
    ours, theirs = fit.posterior(X), cv.load(tmp_path / "model.json").posterior(X)
    draws = ours.sample(50, rng=0)
    assert_array_equal(theirs.sample(3, rng=0, first=7), draws[7:10])
    assert np.std((draws - ours.mean) / ours.std) == pytest.approx(1, abs=0.03)


def test_the_estimator_and_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = X[:300] * [360, 120] - [180, 60]
    y = cv.GP(cv.Matern(lengthscale=4000, lonlat=True))(x, noise=0.01).sample(rng=0)
    np.savetxt("globe.csv", np.c_[x, y], delimiter=",", header="lon,lat,y", comments="")
    printed = covary(
        "fit globe.csv --x lon,lat --y y --lonlat --method 'Vecchia(neighbors=8)' "
        "-o m.json --variogram v.png"
    ).stdout
    assert "approximation: standard deviations" in printed
    kernel = cv.load("m.json").gp.kernel
    model = GPRegressor(cv.Matern(nu=kernel.nu, lonlat=True), method=cv.Vecchia(8)).fit(x, y)
    assert_allclose(table(covary("predict m.json --at globe.csv"))["mean"], model.predict(x))
    assert "(approximate)" in covary("sample m.json --grid 0:9:3 --grid 0:9:3").stderr


def test_an_exact_job_that_is_too_large_names_it():
    x = np.random.default_rng(0).random((10**6, 2))
    with pytest.raises(cv.TooLargeError, match=r"method=Vecchia\(neighbors=30\)"):
        cv.fit(cv.Matern(), x, x[:, 0])


@pytest.mark.filterwarnings("ignore::covary.FitWarning")
@pytest.mark.exhaustive
def test_the_argo_floats_have_no_seam():
    data = outside("argo2016.csv.gz")
    x, y, held = np.c_[data["lon"], data["lat"]], data["temp100"], np.arange(len(data)) % 10 == 0
    fit = cv.fit(cv.Matern(nu=0.5, lonlat=True), x[~held], y[~held], method=cv.Vecchia(15))
    law = fit.predict(x[held])
    assert cv.Validation(y[held], law.mean, law.var).coverage == pytest.approx(0.95, abs=0.02)
    assert np.ptp(fit.posterior([[179.9999, -30], [-179.9999, -30], [540, -30]]).mean) < 1e-3


@pytest.mark.parametrize("count", [499, 500, 501, 850, 874, 875, 4300])
@pytest.mark.parametrize("neighbours", [60, 100])
def test_predictions_at_sizes_where_the_thinnest_sample_is_small(count, neighbours):
    x, method = np.random.default_rng(0).random((count, 2)), cv.Vecchia(10, neighbours)
    law = cv.GP(cv.Matern())(x, noise=1e-4, method=method).condition(x[:, 0])([[0.5, 0.5]])
    assert law.mean.item() == pytest.approx(0.5, abs=0.01)
    assert law.accuracy().worst < 0.1


@pytest.mark.exhaustive
def test_a_fit_warns_where_noise_makes_the_posterior_poor():
    t = np.random.default_rng(0).uniform(0, 2, 3000)
    gp = cv.GP(cv.Matern(lengthscale=cv.Fixed(1), variance=cv.Fixed(1)), 0)
    y = gp(t, noise=1).sample(rng=0)
    with pytest.warns(cv.FitWarning, match="poor for the posterior.*prediction_neighbors"):
        fit = cv.fit(gp, t, y, method=cv.Vecchia(10))
    exact = gp(t, noise=fit.noise).condition(y)
    for ours, noise in ((fit.posterior(t[:50]), 0), (fit.predict(t[:50]), fit.noise)):
        excess = np.log(ours.std / exact(t[:50], noise=noise).std).mean()
        assert 0.5 * excess < ours.accuracy().divergence < excess


def test_a_point_far_beyond_the_data_has_the_prior():
    law = cv.GP(cv.Matern())(X, noise=1, method=cv.Vecchia()).condition(X[:, 0])([[1e200, 0]])
    assert_allclose([law.mean, law.var], [[0], [1]], atol=1e-12)


@pytest.mark.parametrize("variance", [1e-10, 1e-3])
def test_a_faint_term_with_wild_scales_does_not_choose_the_neighbours(variance):
    kernel = cv.Matern(lengthscale=0.1) + cv.Matern(lengthscale=[1e-4, 1e3], variance=variance)
    y = cv.GP(kernel)(X, noise=0.01).sample(4, rng=0)
    exact = multivariate_normal(cov=kernel(X) + 0.01 * np.eye(len(X))).logpdf(y)
    near = cv.GP(kernel)(X, noise=0.01, method=cv.Vecchia()).logpdf(y)
    assert abs(exact - near).mean() < 0.005 * len(X)
    ll = cv.Likelihood(cv.GP(kernel, 0), X, y[0], noise=cv.Param(0.01), method=cv.Vecchia())
    assert abs(exact[0] - ll(ll.start)) < 0.005 * len(X)


@pytest.mark.parametrize("method", ["dense", cv.Vecchia()], ids=["dense", "vecchia"])
def test_a_fit_in_stages_ends_at_the_dense_optimum(monkeypatch, method):
    monkeypatch.setattr(type(algorithm_of(method)), "trial_rows", (100, 100))
    monkeypatch.setattr(type(algorithm_of(method)), "stages", (2, 2))
    x, gp = X[:600], cv.GP(cv.Matern(nu=0.5, lengthscale=0.2), 0)
    y, sizes, sample = gp(x, noise=0.1).sample(rng=0), [], subsets._sample
    monkeypatch.setattr(subsets, "_sample", lambda *given: sizes.append(given[1]) or sample(*given))
    fit, distances = cv.fit(gp, x, y, method=method), cdist(x, x)
    assert sizes == [100, 300]

    def loss(logs):
        variance, scale, noise = np.exp(logs)
        cov = variance * np.exp(-distances / scale) + noise * np.eye(len(x))
        return -multivariate_normal(
            0 * y, Covariance.from_cholesky(np.linalg.cholesky(cov))
        ).logpdf(y)

    found = np.log(list(fit.params.values()))
    assert loss(found) - minimize(loss, found, method="L-BFGS-B").fun < 0.01
