"""`covary sample` for fields, motions and Monte Carlo work."""

import numpy as np
import pandas as pd
import pytest
from commands import covary, table
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv

STOCK = "GeometricBrownianMotion(drift=0.05, volatility=0.3, initial=100)"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_field_as_an_array_a_table_and_a_picture(axes):
    grids = " ".join(f"--grid 0:{count - 1}:{count}" for count in (12, 9, 5)[:axes])
    command = (
        f"sample --kernel 'Matern(lengthscale=2)' --mean 'x - 2 * y' {grids} --paths 2 --seed 4"
    )
    assert "by the circulant method" in covary(f"{command} -o f.npy --plot f.png").stderr
    marginal = cv.GP(cv.Matern(lengthscale=2), lambda p: p[:, 0] - 2 * p[:, 1])(
        cv.Grid(*map(range, (12, 9, 5)[:axes]))
    )
    assert_array_equal(np.load("f.npy"), marginal.sample(2, rng=4))
    found = table(covary(command))
    assert list(found) == [*"xyz"[:axes], "path_0", "path_1"]
    assert_allclose(found, np.c_[marginal.x, np.load("f.npy").reshape(2, -1).T])
    assert imread("f.png").std() > 0.05


def test_conditional_fields_from_a_saved_model():
    wells = pd.DataFrame(
        np.random.default_rng(0).uniform(0, 50, (30, 2)), columns=["east", "north"]
    )
    fit = cv.fit(cv.Matern(lengthscale=cv.Fixed(9)), wells, np.sin(wells.sum(axis=1) / 9), noise=0)
    fit.save("m.json")
    covary("sample m.json --grid 0:49:50 --grid 0:39:40 --paths 4 --seed 0 -o f.npy --plot f.png")
    assert_array_equal(
        np.load("f.npy"), fit.posterior(cv.Grid(range(50), range(40))).sample(4, rng=0)
    )


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--antithetic", {"antithetic": True}),
        ("--sobol pca --float32", {"sobol": "pca", "dtype": "float32"}),
    ],
)
def test_correlated_components_drawn_as_in_python(flags, options):
    text = "BrownianMotion(drift=[0, 1], correlation=[[1, 0.5], [0.5, 1]])"
    command = f"sample --process '{text}' --grid 0:1:5 --paths 4 --seed 1 {flags}"
    motion = cv.BrownianMotion(drift=[0, 1], correlation=[[1, 0.5], [0.5, 1]])
    expected = motion(np.linspace(0, 1, 5)).sample(4, rng=1, **options)
    covary(f"{command} -o p.npy --plot p.png")
    assert_array_equal(np.load("p.npy"), expected, strict=True)
    found = table(covary(command))
    assert found[["t", "component"]].values[:3].tolist() == [[0, 0], [0, 1], [0.25, 0]]
    assert_allclose(found.iloc[:, 2:].T, expected.reshape(4, -1), rtol=1e-7)


def test_a_barrier():
    result = covary(f"sample --process '{STOCK}' --grid 0:1:9 --paths 500 --seed 2 --barrier 90")
    stock = cv.GeometricBrownianMotion(drift=0.05, volatility=0.3, initial=100)(
        np.linspace(0, 1, 9)
    )
    found, paths = table(result), stock.sample(500, rng=2)
    assert_allclose(found["first_passage"].fillna(np.inf), stock.first_passage(paths, 90, rng=2))
    assert_array_equal(found["minimum"] <= 90, found["first_passage"].notna())
    assert f"is about {found['crossing_probability'].mean():.4g}" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give one of"),
        ("--kernel 'Wiener()' --barrier 1", "--barrier goes with --process"),
        ("--process 'MeanReversion()' --barrier 1", "--barrier is for a BrownianMotion"),
        ("--process 'BrownianMotion()' --noise 1", "--noise or --method goes with"),
        ("--process 'BrownianMotion(sigma=1)'", "takes volatility="),
        ("--process 'Wiener()'", "It can use BrownianMotion"),
        ("--kernel 'Wiener()' --grid 0:1:3 --grid 0:1:3", "at most one input column"),
    ],
)
def test_mistakes(options, message):
    assert message in covary(f"sample {options}", 2).stderr
