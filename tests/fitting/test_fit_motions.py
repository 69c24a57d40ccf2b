"""Fits of motions, against their textbook estimators."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import covary, table
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from real_data import outside_path
from scipy import optimize, stats

import covary as cv

T = np.cumsum(np.random.default_rng(0).exponential(0.1, 400))
Y = cv.MeanReversion(rate=2, level=5, volatility=0.5, initial=5)(T).sample(rng=1)


def assert_as_in_textbooks(y, dt):
    t, returns, n = dt * np.arange(len(y)), np.diff(np.log(y)), len(y) - 1
    sigma = returns.std() / dt**0.5
    fit = cv.fit(cv.GeometricBrownianMotion(), t, y)
    assert list(fit.params) == ["drift", "volatility"]
    assert_allclose(list(fit.params.values()), [returns.mean() / dt + sigma**2 / 2, sigma], 1e-9)
    errors = np.sqrt(sigma**2 / (n * dt) + sigma**4 / (2 * n)), sigma / np.sqrt(2 * n)
    assert_allclose(list(fit.stderr.values()), errors, rtol=1e-4)
    densities = stats.lognorm.logpdf(y[1:], returns.std(), scale=y[:-1] * np.exp(returns.mean()))
    assert_allclose(fit.logpdf, densities.sum(), rtol=1e-9)

    line = stats.linregress(y[:-1], y[1:])
    rate, variance = -np.log(line.slope) / dt, np.var(y[1:] - line.slope * y[:-1])
    sigma = np.sqrt(2 * rate * variance / (1 - line.slope**2))
    fit = cv.fit(cv.MeanReversion(), t, y)
    assert list(fit.params) == ["rate", "level", "volatility"]
    assert_allclose(
        list(fit.params.values()), [rate, line.intercept / (1 - line.slope), sigma], 1e-5
    )
    assert_allclose(fit.stderr["rate"], line.stderr * (1 - 2 / n) ** 0.5 / (line.slope * dt), 1e-3)


@pytest.mark.parametrize(("dt", "scale"), [(0.1, 1), (1e6, 1e-9)])
def test_even_steps(dt, scale):
    assert_as_in_textbooks(scale * Y, dt)


@pytest.mark.filterwarnings("ignore:.*little mean reversion")
@pytest.mark.parametrize("currency", ["usd", "jpy", "gbp"])
def test_the_ecb_rates(currency):
    assert_as_in_textbooks(pd.read_csv(outside_path("ecb_fx_daily.csv"))[currency].values, 1 / 252)


@pytest.mark.parametrize(
    "marks",
    [{}, {"level": cv.Fixed(4.8)}, {"volatility": cv.Fixed(1)}, {"rate": cv.Fixed(1)}],
    ids=str,
)
def test_uneven_times_in_any_order_reach_the_maximum(marks):
    y, order = (
        np.where(np.arange(400) % 7 == 3, np.nan, Y),
        np.random.default_rng(2).permutation(400),
    )
    fit = cv.fit(cv.MeanReversion(**marks), T[order], y[order])
    assert not fit.params.keys() & marks
    t, y = T[~np.isnan(y)], y[~np.isnan(y)]

    def loss(free):
        values = {name: mark.value for name, mark in marks.items()}
        values |= dict(zip(fit.params, free, strict=True))
        rate, level, decay = values["rate"], values["level"], np.exp(-values["rate"] * np.diff(t))
        deviation = values["volatility"] * np.sqrt((1 - decay**2) / (2 * rate))
        return -stats.norm.logpdf(y[1:], level + decay * (y[:-1] - level), deviation).sum()

    start = 1.1 * np.array(list(fit.params.values()))
    best = optimize.minimize(loss, start, method="Nelder-Mead", options={"xatol": 1e-7})
    assert_allclose([*fit.params.values(), fit.logpdf], [*best.x, -best.fun], rtol=1e-5)


def test_bounds_priors_and_a_known_start():
    with pytest.warns(cv.FitWarning, match="level of y ended on a bound"):
        fit = cv.fit(cv.MeanReversion(level=cv.Param(bounds=(0, 4.9))), T, Y)
    assert fit.params["level"] == pytest.approx(4.9)
    assert np.isnan(fit.stderr["level"])
    motion = cv.BrownianMotion(
        drift=cv.Param(prior=stats.norm(0, 0.5)), volatility=cv.Fixed(1), initial=cv.Fixed(1)
    )
    fit = cv.fit(motion, [1, 2, 4], [3, 2, 9])
    assert_allclose([fit.params["drift"], fit.stderr["drift"]], [1, 8**-0.5], rtol=1e-6)


def test_correlated_components_and_their_errors():
    truth = {"rate": [1, 8], "level": [0, 3], "volatility": [1, 2]}
    t, R = np.arange(20_000) / 4, [[1, 0.7], [0.7, 1]]
    y = cv.MeanReversion(**truth, correlation=R)(t).sample(rng=0)
    y[[0, 5], [0, 1]] = np.nan
    fit = cv.fit(cv.MeanReversion(), t, pd.DataFrame(y, columns=["slow", "fast"]))
    assert fit.outputs == ("slow", "fast")
    for name, value in (truth | {"correlation": R}).items():
        assert (abs(fit.params[name] - value) <= 4 * fit.stderr[name]).all()
    assert fit.stderr["correlation"][0, 1] < 0.006


def test_a_portfolio_is_printed_and_forecast():
    y = cv.GeometricBrownianMotion(initial=[1] * 120, volatility=0.1)(T).sample(rng=0)
    fit = cv.fit(cv.GeometricBrownianMotion(), T, y)
    assert "volatility[119]" in repr(fit)
    assert_allclose(fit.predict([T[-1] + 1]).mean[0], y[-1] * np.exp(fit.params["drift"]))


def test_a_random_walk_is_not_taken_for_mean_reversion():
    with pytest.warns(cv.FitWarning, match="little mean reversion"):
        cv.fit(cv.MeanReversion(), T, cv.BrownianMotion(drift=1)(T).sample(rng=0))


@pytest.mark.parametrize("columns", [1, 2])
def test_saved_and_simulated_from(tmp_path, columns):
    dates = pd.date_range("2020-01-01", periods=400, freq="B", tz="Asia/Tokyo")
    y = pd.DataFrame({"a": Y, "b": Y[::-1]}, dates).iloc[:, :columns]
    fit = cv.fit(cv.GeometricBrownianMotion(time_unit="year"), dates, y)
    fit.save(path := tmp_path / "m.json")
    loaded, ahead = cv.load(path), dates[-1] + pd.to_timedelta([0, 365.25], "D")
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.predict(ahead).sample(3, rng=0), fit.predict(ahead).sample(3, rng=0))
    growth = np.exp(np.outer([0, 1], fit.params["drift"]))
    assert_allclose(loaded.predict(ahead).mean.reshape(2, -1), y.values[-1] * growth)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"motion": "Path"}))
    with pytest.raises(cv.ModelFileError, match="damaged"):
        cv.load(path)


@pytest.mark.parametrize("columns", ["a", "a,b"])
def test_from_the_command_line(tmp_path, monkeypatch, columns):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=400), "a": Y, "b": Y[::-1]})
    frame.to_csv("d.csv", index=False)
    process = "\"MeanReversion(time_unit='year')\""
    covary(f"fit d.csv --x day --y {columns} --process {process} -o m.json --plot fit.png")
    fit = cv.fit(cv.MeanReversion(time_unit="year"), frame["day"], frame[columns.split(",")])
    assert_allclose(cv.load("m.json").params["rate"], fit.params["rate"], rtol=1e-6)
    found = table(covary("predict m.json --horizon 3d --draws 2 --plot ahead.png"))
    expected = fit.predict(pd.to_datetime(found["day"]))
    assert_allclose(found.filter(like="mean"), expected.mean.reshape(3, -1), rtol=1e-6)
    covary("sample m.json --horizon 3d --paths 5 --seed 1 -o p.npy --plot paths.png")
    assert_allclose(np.load("p.npy"), expected.sample(5, rng=1), rtol=1e-6)
    assert all(imread(picture).std() > 0.05 for picture in Path().glob("*.png"))
    assert "goes only with" in covary(f"fit d.csv --process {process} --log", 2).stderr


def test_a_formula_in_time_on_the_command_line():
    line = "sample --process 'BrownianMotion(drift=[2 * t, 1], volatility=0)' --grid 0:2:3"
    assert_allclose(table(covary(line))["path_0"], [0, 0, 1, 1, 4, 2])
    process = "BrownianMotion(drift=1, volatility=0, time_unit='week')"
    found = table(covary(f'sample --process "{process}" --grid 2026-01-01:2026-01-15:3'))
    assert_allclose(found["path_0"], [0, 1, 2])


@pytest.mark.parametrize(
    ("motion", "t", "y", "message"),
    [
        (cv.BrownianMotion(drift=np.sin), T, Y, "depends on time"),
        (cv.LinearSDE(), T, Y, "not a LinearSDE"),
        (cv.BrownianMotion(), T[:3], Y[:3], "at least 4"),
        (cv.BrownianMotion(), T, Y[1:], "one row a time"),
        (cv.BrownianMotion(), T, 0 * Y, "constant rate"),
        (cv.BrownianMotion(), [0, 1, 1, 2, 3], Y[:5], "rows 1 and 2"),
        (cv.BrownianMotion(drift=[0, 0]), T, Y, "2 components"),
        (cv.GeometricBrownianMotion(), T, -Y, "must be positive"),
    ],
)
def test_mistakes(motion, t, y, message):
    with pytest.raises(cv.CovaryError, match=message):
        cv.fit(motion, t, y)
