"""The globe, turned axes and variograms."""

import mpmath as mp
import numpy as np
import pytest
from gradient_oracle import assert_right
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import covary as cv

RNG = np.random.default_rng(0)
GLOBE = np.vstack(
    [RNG.uniform([-400, -90], [400, 90], (12, 2)), [[10, 90], [70, 90], [5, 5], [365, 5.00001]]]
)
KINDS = [cv.RBF, cv.Matern, cv.RationalQuadratic, cv.Spherical]


def in_space(lon, lat):
    a, b = mp.radians(lon), mp.radians(lat)
    return [float(6371.0088 * v) for v in (mp.cos(b) * mp.cos(a), mp.cos(b) * mp.sin(a), mp.sin(b))]


@pytest.mark.parametrize("kind", KINDS)
def test_on_the_globe_distances_are_chords_in_km(kind):
    expected = kind(lengthscale=9000)([in_space(*point) for point in GLOBE])
    assert_allclose(kind(lengthscale=9000, lonlat=True)(GLOBE), expected, atol=1e-14)


def test_a_metre_on_the_globe_keeps_its_digits():
    near = cv.Matern(nu=0.5, lengthscale=1e-3, lonlat=True)([[179.5, 0]], [[179.5 + 2**-17, 0]])
    assert -np.log(near.item()) == pytest.approx(6371008.8 * np.radians(2**-17), rel=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_the_first_length_scale_lies_along_the_angle(kind):
    along, across = [np.cos(0.5), np.sin(0.5), 0], [-np.sin(0.5), np.cos(0.5), 0]
    kernel = kind(lengthscale=[3, 2, 4], angle=np.degrees(0.5))
    assert_allclose(
        kernel([[0, 0, 0]], [along, across, [0, 0, 1]]), kind()([0], [1 / 3, 1 / 2, 1 / 4])
    )
    assert cv.GP(kernel)(cv.Grid(range(4), range(4), range(4))).plan("sample").method == "dense"


@pytest.mark.parametrize(
    "kernel",
    [
        cv.Matern(lengthscale=5000, lonlat=True).on([0, 1]) * cv.RBF(lengthscale=9).on(2),
        cv.RBF(lengthscale=[100, 40, 9], angle=cv.Param(0)),
        cv.Spherical(lengthscale=[300, 90], angle=cv.Param(-70)).on([0, 1]),
    ],
    ids=repr,
)
def test_gradients(kernel):
    x, y = np.c_[GLOBE, range(16)], np.cos(np.arange(16))
    ll = cv.Likelihood(cv.GP(kernel, 0), x, y, noise=0.1)
    assert_right(ll, lambda u: ll.gp(u)(x, noise=ll.params(u)["noise"]).logpdf(y), ll.start)


def test_a_variogram_of_all_pairs():
    x, y = RNG.random((80, 2)), RNG.normal(size=80)
    found, distances = cv.variogram(x, y, bins=4, reach=0.8), pdist(x)
    chosen = [(distances // 0.2) == k for k in range(4)]
    assert found.pairs.tolist() == [each.sum() for each in chosen]
    assert_allclose(
        found.semivariance, [0.5 * pdist(y[:, None], "sqeuclidean")[c].mean() for c in chosen]
    )
    kernel = cv.RBF(lengthscale=cv.Fixed(0.3), variance=cv.Fixed(2))
    fit = cv.fit(kernel, x, y, noise=cv.Fixed(0.5))
    expected = 2.5 - 2 * np.exp(-0.5 * (distances / 0.3) ** 2)
    assert_allclose(
        cv.variogram(fit, bins=4, reach=0.8).model, [expected[c].mean() for c in chosen]
    )
    assert len(cv.plot.variogram(fit).lines) == 2


def test_a_variograms_model_loses_to_the_trend_what_the_data_do():
    x, y = RNG.random((60, 2)), RNG.normal(size=60)
    kernel = cv.Matern(lengthscale=cv.Fixed(0.6), variance=cv.Fixed(2))
    fit = cv.fit(cv.GP(kernel, cv.Trend(1)), x, y, noise=cv.Fixed(0.3))
    terms, found = np.c_[np.ones(60), x], cv.variogram(fit, bins=4, reach=0.8)
    residual = np.eye(60) - terms @ np.linalg.pinv(terms)
    root = residual @ np.linalg.cholesky(kernel(x) + 0.3 * np.eye(60))
    for own, rows in ((found.model, root), (found.semivariance, residual @ y[:, None])):
        halves = 0.5 * pdist(rows, "sqeuclidean")
        assert_allclose(own, [halves[pdist(x) // 0.2 == k].mean() for k in range(4)])


def test_blocked_folds_are_the_same_in_any_convention():
    x, y = RNG.uniform([-10, 30], [10, 50], (40, 2)), RNG.normal(size=40)
    kernel = cv.Matern(variance=cv.Fixed(1), lengthscale=cv.Fixed(900), lonlat=True)
    signed, east = (
        cv.fit(kernel, each, y, noise=cv.Fixed(1)).cross_validate(4, blocked=True)
        for each in (x, x % 360)
    )
    assert_allclose(signed.mean, east.mean)


@pytest.mark.parametrize(("west", "width"), [(-110, 20), (170, 20), (-100, 200)])
def test_a_trend_on_the_globe_takes_longitudes_in_any_convention(west, width):
    x = RNG.uniform([west, 30], [west + width, 50], (20, 2))
    new = np.array([[west + width + 5, 40]])
    kernel, y = cv.Matern(lonlat=True, lengthscale=500), x[:, 0] / 5 + RNG.normal(size=20)
    terms = np.c_[np.ones(20), x]
    system = np.block([[kernel(x) + np.eye(20), terms], [terms.T, np.zeros((3, 3))]])
    weights = np.linalg.solve(system, np.r_[y, 0, 0, 0])
    expected = np.r_[kernel(new, x)[0], 1, new[0]] @ weights
    for seam in (-180, 0):
        data = np.c_[(x[:, 0] - seam) % 360 + seam, x[:, 1]]
        posterior = cv.GP(kernel, cv.Trend(1))(data, noise=1).condition(y)
        assert_allclose(posterior(new + np.array([[0, 0], [360, 0], [-360, 0]])).mean, expected)
        assert posterior.coefficients()["x0"][0] == pytest.approx(weights[-2])


def test_a_variogram_of_many_points_samples_them():
    t = np.arange(200_000.0)
    found = cv.variogram(t, cv.GP(cv.Wiener(2))(t).sample(rng=0), reach=300)
    assert found.pairs.sum() < 3e6
    assert_allclose(found.semivariance, found.distance, rtol=0.15)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: cv.RBF(lonlat=True)([[40, 120]]), "latitude 120 in row 0. Give longitude first"),
        (lambda: cv.RBF(lonlat=True)([[1, 2, 3]]), "sees 3 columns"),
        (lambda: cv.RBF(lonlat=True, lengthscale=[1, 2]), "one length scale in km"),
        (lambda: cv.RBF(angle=30)([1, 2]), "two columns or more"),
        (lambda: cv.variogram([1, 2]), "a fit, or x and y"),
        (lambda: cv.RBF(lonlat=True)({"Lat": [50], "lon": [8]}), "Lat of x comes first"),
        (
            lambda: cv.variogram(
                cv.fit(
                    cv.GP(cv.Wiener(cv.Fixed(1)), 0), cv.Integrals([0, 1], [1, 2]), [1, 2], noise=0
                )
            ),
            "needs values or averages",
        ),
        (lambda: cv.Vecchia(neighbors=0), "at least 1"),
    ],
)
def test_mistakes(use, message):
    with pytest.raises(cv.CovaryError, match=message):
        use()
