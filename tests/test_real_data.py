"""Reference results on real series."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary as cv

SHIPPED = Path(__file__).parents[1] / "examples" / "data"


def read(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def outside(name):
    """A data set whose terms keep it out of this repository."""
    if "COVARY_DATA" not in os.environ:
        pytest.skip(f"set COVARY_DATA to a folder that holds {name}")
    return read(Path(os.environ["COVARY_DATA"]) / name)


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
    data, grid = outside("meuse.csv"), outside("meuse_grid.csv")[:5]
    f = cv.GP(cv.Spherical(variance=0.59060780, lengthscale=897.0209) + cv.Constant(1e12))
    posterior = f(np.c_[data["x"], data["y"]], noise=0.05066243).condition(np.log(data["zinc"]))
    at_grid = posterior(np.c_[grid["x"], grid["y"]], noise=0.05066243)
    means = [6.499624, 6.622356, 6.505166, 6.387590, 6.764492]
    variances = [0.3198084, 0.2520205, 0.2729855, 0.2955290, 0.1779424]
    assert_allclose(at_grid.mean, means, rtol=0, atol=5e-7)
    assert_allclose(at_grid.var, variances, rtol=0, atol=5e-8)
