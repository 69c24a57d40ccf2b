"""Reference results on real series."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from real_data import SHIPPED, outside, read

import covary as cv


def test_co2_with_the_kernel_of_rasmussen_and_williams():
    data = read(SHIPPED / "co2_monthly.csv")
    kernel = (
        66**2 * cv.RBF(lengthscale=67)
        + 2.4**2 * cv.RBF(lengthscale=90) * cv.Periodic(period=1, lengthscale=1.3)
        + 0.66**2 * cv.RationalQuadratic(lengthscale=1.2, alpha=0.78)
        + 0.18**2 * cv.RBF(lengthscale=0.134)
    )
    marginal = cv.GP(kernel, mean=data["co2"].mean())(data["t"], noise=0.0361)
    assert marginal.logpdf(data["co2"]) == pytest.approx(-117.0226, abs=5e-5)


def test_the_nile_as_a_wiener_process_from_an_unknown_level():
    data = read(SHIPPED / "nile_flow.csv")
    f = cv.GP(cv.Wiener(1469.1, start=1871) + cv.Constant(1e16))
    posterior = f(data["year"], noise=15099).condition(data["volume"])
    assert_allclose(posterior([1871, 1970]).mean, [1111.668, 798.370], rtol=0, atol=5e-4)
    assert_allclose(posterior([1871, 1970]).var, 4032.158, rtol=0, atol=5e-4)
    assert posterior([1971], noise=15099).var == pytest.approx(20600.258, abs=5e-4)


def test_a_kepler_light_curve():
    data = outside("kepler_kic1430163.csv")
    B, L, P, C = 0.05, 5, 3.8, 0.01
    kernel = (
        B / (2 + C) * cv.Matern(nu=0.5, lengthscale=L) * (cv.Cosine(period=P) + cv.Constant(1 + C))
    )
    marginal = cv.GP(kernel)(data["bjd"], yerr=data["flux_err_ppt"])
    assert marginal.plan("logpdf").method == "markov"
    assert marginal.logpdf(data["flux_ppt"]) == pytest.approx(9604.43374, abs=5e-6)


def test_meuse_zinc_as_gstat_kriges_it():
    data, grid = outside("meuse.csv"), outside("meuse_grid.csv")
    kernel = cv.Spherical(variance=cv.Fixed(0.59060780), lengthscale=cv.Fixed(897.0209))
    x, y = np.c_[data["x"], data["y"]], np.log(data["zinc"])
    fit = cv.fit(cv.GP(kernel), x, y, noise=cv.Fixed(0.05066243))
    at_grid = fit.predict(np.c_[grid["x"], grid["y"]])
    means = [6.499624, 6.622356, 6.505166, 6.387590, 6.764492]
    variances = [0.3198084, 0.2520205, 0.2729855, 0.2955290, 0.1779424]
    assert_allclose(at_grid.mean[:5], means, rtol=0, atol=5e-7)
    assert_allclose(at_grid.var[:5], variances, rtol=0, atol=5e-8)
    assert_allclose([at_grid.mean.mean(), at_grid.var.mean()], [5.707229, 0.185332], atol=5e-7)
    assert fit.loo().rmse == pytest.approx(0.3918035, abs=5e-8)


@pytest.mark.parametrize(("nu", "best"), [(0.5, -99.129), (1.5, -97.377)])
def test_meuse_by_maximum_likelihood_from_a_start_in_the_wrong_units(nu, best):
    data = outside("meuse.csv")
    f = cv.GP(cv.Matern(nu=nu, lengthscale=1.0), mean=cv.Param())
    fit = cv.fit(f, np.c_[data["x"], data["y"]], np.log(data["zinc"]))
    assert fit.logpdf == pytest.approx(best, abs=5e-4)


def test_fitting_the_nile():
    data = read(SHIPPED / "nile_flow.csv")
    fit = cv.fit(cv.GP(cv.Wiener()), data["year"], data["volume"])
    assert fit.params == pytest.approx({"wiener.variance": 1469.18, "noise": 15098.52}, abs=0.05)
    assert fit.logpdf == pytest.approx(-632.5456, abs=5e-5)
    assert_allclose(fit.posterior([1871, 1970]).mean, [1111.668, 798.370], rtol=0, atol=5e-3)
    assert fit.predict([1971]).var == pytest.approx(20600.258, abs=0.5)


@pytest.mark.exhaustive
def test_fitting_co2_with_no_hint_of_its_period():
    data = read(SHIPPED / "co2_monthly.csv")
    kernel = cv.RBF() + cv.RBF() * cv.Periodic() + cv.RationalQuadratic() + cv.RBF()
    fit = cv.fit(cv.GP(kernel, mean=data["co2"].mean()), data["t"], data["co2"])
    assert fit.logpdf > -115.06  # the optimum with the period held at 1
    assert fit.params["periodic.period"] == pytest.approx(1, abs=1e-3)


def test_fitting_the_rotation_of_a_kepler_star():
    data = outside("kepler_kic1430163.csv")
    f = cv.GP(cv.Matern(nu=0.5) * (cv.Cosine() + cv.Constant()))
    fit = cv.fit(f, data["bjd"], data["flux_ppt"], yerr=data["flux_err_ppt"])
    assert fit.params["cosine.period"] == pytest.approx(3.80, abs=0.15)
    assert 0.05 < fit.stderr["cosine.period"] < 0.3


def test_fitting_that_star_within_the_bounds_of_the_celerite_paper():
    data = outside("kepler_kic1430163.csv")
    decay = cv.Matern(nu=0.5, lengthscale=cv.Param(bounds=np.exp([1.5, 5])))
    level = cv.Constant(cv.Param(bounds=1 + np.exp([-5, 5])))
    f = cv.GP(decay * (cv.Cosine(variance=cv.Fixed(1)) + level), mean=0)
    with pytest.warns(cv.FitWarning, match="lower bound"):
        fit = cv.fit(f, data["bjd"], data["flux_ppt"], yerr=data["flux_err_ppt"], noise=0)
    assert fit.params["cosine.period"] == pytest.approx(3.796, abs=1e-3)
    assert fit.logpdf == pytest.approx(10306.11, abs=5e-3)


@pytest.mark.exhaustive
def test_fitting_concrete():
    data = outside("uci_concrete.csv")
    x, y = np.column_stack([data[f"x{j}"] for j in range(1, 9)]), data["y"]
    held_out = cv.fit(cv.GP(cv.RBF()), x, y).cross_validate(data["fold"])
    squares = (held_out.mean - y) ** 2
    assert np.mean([np.sqrt(squares[data["fold"] == k].mean()) for k in range(10)]) <= 4.95


def test_fitting_the_hurst_exponent_of_the_nile_minima():
    data = outside("nile_minima.csv")
    f = cv.GP(cv.FractionalNoise(), mean=data["level"].mean())
    fit = cv.fit(f, data["year"], data["level"], noise=cv.Fixed(0))
    assert fit.params["fractional_noise.hurst"] == pytest.approx(0.8314782, abs=1e-6)
    assert fit.logpdf == pytest.approx(-3757.4643, abs=5e-5)


def test_lime_is_not_said_to_be_level():
    data = outside("meuse.csv")
    fit = cv.fit(cv.Matern(nu=0.5), {"x": data["x"], "y": data["y"]}, data["lime"])
    assert "drifts" in " ".join(fit.notes)
    assert "hardly varies" not in " ".join(fit.notes)
