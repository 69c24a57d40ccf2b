"""Fits to slopes, averages and several outputs, and with noise that varies."""

import csv
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from real_data import outside
from scipy.stats import multivariate_normal
from typer.testing import CliRunner

import covary as cv
from covary.cli import app

T = np.sort(np.random.default_rng(0).uniform(0, 100, 500))
SMOOTH = cv.Matern(nu=2.5, lengthscale=3, variance=4)
BETWEEN = np.array([[1e4, -70], [-70, 1]])
DEVIATION = 0.05 + 0.5 / (1 + np.exp(-(T - 60) / 4))

CASES = {
    "slopes": (SMOOTH, cv.Together(T[::4], cv.Slopes(T)), [0.25, 0.01], None),
    "averages": (SMOOTH, cv.Averages(T, T + 0.7), 0.04, None),
    "integrals": (SMOOTH, cv.Integrals(T[:-1], T[1:]), 0.01, None),
    "outputs": (SMOOTH * cv.Coregional(BETWEEN), T, [400, 0.01], None),
    "varying": (SMOOTH, T, DEVIATION**2, cv.VaryingNoise()),
}


@pytest.fixture(params=CASES)
def fitted(request):
    kernel, x, noise, given = CASES[request.param]
    y = cv.GP(kernel, 7)(x, noise=noise).sample(rng=1)
    return (
        cv.fit(cv.Matern(nu=2.5), x, y, noise=given),
        cv.GP(kernel, cv.Trend(0))(x, noise=noise),
        y,
    )


def test_the_truth_is_found(fitted):
    fit, truth, y = fitted
    assert abs(fit.params["matern.lengthscale"] - 3) < 3 * fit.stderr["matern.lengthscale"] < 1.5
    reached = fit.gp(fit.points, noise=fit.noise).logpdf(y)
    assert truth.logpdf(y) - 1e-6 < reached < truth.logpdf(y) + 20
    assert 0.92 < fit.loo().coverage < 0.98
    assert 0.9 < fit.cross_validate(3, refit=False).coverage < 0.99


@pytest.mark.exhaustive
def test_saving_and_drawing(fitted, tmp_path):
    fit = fitted[0]
    fit.save(tmp_path / "model.json")
    loaded = cv.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    x = fit.points.take(np.arange(0, 400, 50))
    assert_array_equal(
        [loaded.predict(x).mean, loaded.predict(x).var], [fit.predict(x).mean, fit.predict(x).var]
    )
    curve = cv.plot.fit(loaded).lines[-1].get_xydata()
    first = fit.posterior.output(0) if fit.outputs else fit.posterior
    assert_allclose(curve[:, 1], first(curve[:, 0]).mean, atol=1e-7)
    assert_allclose(cv.plot.components(loaded)[0].lines[0].get_ydata(), curve[:, 1], atol=1e-7)
    assert cv.plot.residuals(loaded)[0].lines
    plt.close("all")


def test_correlated_wiener_processes_have_the_covariance_of_their_steps():
    t, between = np.arange(1.0, 301), np.array([[1, 0.8, -0.5], [0.8, 2, 0], [-0.5, 0, 9]])
    y = cv.GP(cv.Wiener() * cv.Coregional(between))(t).sample(rng=0)
    fit, steps = cv.fit(cv.Wiener(), t, y, noise=0), np.diff(y, axis=0)
    expected = steps.T @ steps / len(steps)
    assert_allclose(fit.gp.kernel.parts[1].matrix, expected, atol=1e-4)
    assert fit.logpdf == pytest.approx(multivariate_normal(cov=expected).logpdf(steps).sum())


def test_the_units_of_each_output_change_nothing():
    y = cv.GP(SMOOTH * cv.Coregional(2, partials=0.6))(T[:150], noise=0.1).sample(rng=0)
    a, b = (
        cv.fit(cv.RBF(), T[:150], y * unit + 50 * unit)
        for unit in (np.ones(2), np.array([1e-6, 1e5]))
    )
    assert_allclose(b.predict([5, 40]).std, a.predict([5, 40]).std * [1e-6, 1e5], rtol=1e-4)


@pytest.mark.parametrize("method", ["markov", "dense", cv.Vecchia(10)], ids=str)
@pytest.mark.exhaustive
def test_the_gradient_in_outputs_and_in_varying_noise(method):
    t = np.round(T[:40], 1)  # with repeats
    y = np.random.default_rng(0).standard_normal((40, 3))
    y[::3, 1] = np.nan
    kernel = cv.Matern() + cv.Linear()
    ll = cv.Likelihood(kernel, t, y, noise=cv.VaryingNoise(3), yerr=0.1, method=method)
    theta = ll.start + np.random.default_rng(1).uniform(-0.4, 0.4, len(ll.names))
    expected = [(ll(theta + step) - ll(theta - step)) / 2e-5 for step in 1e-5 * np.eye(len(theta))]
    value, gradient = ll.value_and_grad(theta)
    assert value == pytest.approx(ll(theta))
    assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


def test_varying_noise_follows_the_data_and_invents_nothing():
    errors = np.random.default_rng(2).standard_normal(500)
    fit = cv.fit(cv.Matern(), T, np.sin(T / 5) + DEVIATION * errors, noise=cv.VaryingNoise())
    assert abs(np.log(np.sqrt(fit.noise(T)) / DEVIATION)).mean() < 0.15
    assert_allclose(fit.predict([10, 90]).var, fit.posterior([10, 90]).var + fit.noise([10, 90]))
    steady = cv.fit(cv.Matern(), T, np.sin(T / 5) + 0.2 * errors, noise=cv.VaryingNoise())
    assert np.ptp(np.sqrt(steady.noise(T))) < 0.05


def test_the_noise_of_values_is_not_given_to_slopes():
    fit = cv.fit(cv.Matern(), T, np.sin(T) + np.random.default_rng(0).normal(0, 0.1, 500))
    with pytest.raises(cv.InputError, match=r"slope_0\), so their noise is not known"):
        fit.predict(cv.Slopes([1]))


def test_cokriging_meuse_zinc_beats_kriging():
    soil = outside("meuse.csv")
    x, held = np.c_[soil["x"], soil["y"]], np.arange(155) % 3 > 0
    zinc = np.log(soil["zinc"])
    metals = {"zinc": np.where(held, np.nan, zinc), "lead": np.log(soil["lead"])}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cv.FitWarning)
        alone = cv.fit(cv.Matern(nu=0.5), x, metals["zinc"]).predict(x[held])
        together = cv.fit(cv.Matern(nu=0.5), x, metals).predict(x[held], output="zinc")
    errors = [np.std(law.mean - zinc[held]) for law in (alone, together)]
    assert errors[1] < 0.6 * errors[0]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.output


def columns_of(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


@pytest.mark.exhaustive
def test_several_columns_from_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = cv.GP(SMOOTH * cv.Coregional(BETWEEN))(T, noise=[400, 0.01]).sample(rng=0)
    y[100:200, 1] = np.nan
    rows = np.c_[T, y].tolist()
    (tmp_path / "in.csv").write_text(
        "t,=a,banana\n" + "\n".join(",".join(map(str, r)).replace("nan", "") for r in rows)
    )
    pictures = [
        "--plot",
        "a.png",
        "--components",
        "b.png",
        "--residuals",
        "c.png",
        "--variogram",
        "d.png",
    ]
    said = run(
        "fit",
        "in.csv",
        "--x",
        "t",
        "--y",
        "=a,banana",
        "--kernel",
        "Matern()",
        "-o",
        "m.json",
        *pictures,
    )
    assert "Dropped 100 of 500 rows for banana" in said
    fit, x = cv.fit(cv.Matern(), T, y), np.linspace(10, 30, 5)
    run(
        "predict",
        "m.json",
        "--grid",
        "10:30:5",
        "--draws",
        2,
        "--seed",
        3,
        "-o",
        "p.csv",
        "--plot",
        "e.png",
    )
    found, law = columns_of(tmp_path / "p.csv"), fit.predict(x)
    assert_allclose([found["'=a_mean"], found["banana_std"]], [law.mean[:, 0], law.std[:, 1]])
    assert_allclose(found["banana_draw_1"], law.sample(2, rng=3)[1, :, 1])
    run(
        "predict",
        "m.json",
        "--grid",
        "10:30:5",
        "--derivative",
        "T",
        "-o",
        "p.csv",
        "--plot",
        "f.png",
    )
    assert_allclose(
        columns_of(tmp_path / "p.csv")["banana_mean"], fit.posterior.derivative()(x).mean[:, 1]
    )
    run(
        "sample",
        "m.json",
        "--grid",
        "10:30:5",
        "--paths",
        3,
        "--seed",
        1,
        "-o",
        "s.npy",
        "--plot",
        "g.png",
    )
    assert_allclose(np.load("s.npy"), fit.posterior(x).sample(3, rng=1))
    assert all(imread(f"{name}.png").std() > 0.03 for name in "abcdefg")


@pytest.mark.exhaustive
def test_exposures_and_varying_noise_from_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = cv.Averages(T - 0.125, T + 0.125)
    y = cv.GP(SMOOTH)(x, yerr=DEVIATION).sample(rng=0)
    np.savetxt("in.csv", np.c_[T, y], delimiter=",", header="t,y", comments="")
    run(
        "fit",
        "in.csv",
        "--kernel",
        "Matern()",
        "--width",
        0.25,
        "--noise",
        "VaryingNoise(4)",
        "-o",
        "m.json",
    )
    expected = cv.fit(cv.Matern(), x, y, noise=cv.VaryingNoise(4)).predict([5, 95]).std
    assert_allclose(cv.load("m.json").predict([5, 95]).std, expected)


@pytest.mark.exhaustive
def test_each_output_has_its_own_varying_noise():
    deviations = np.c_[DEVIATION, 10 * DEVIATION[::-1]]
    y = np.c_[np.sin(T / 5), 9 * np.sin(T / 6)] + np.random.default_rng(0).normal(0, deviations)
    fit = cv.fit(cv.Matern(), T, y, noise=cv.VaryingNoise())
    assert abs(np.log(np.sqrt(fit.noise(T)) / deviations)).mean() < 0.15
    assert fit.cross_validate(np.arange(500) % 2, refit=False).coverage > 0.9
    assert fit.update([101], [[np.nan, np.nan]]).logpdf == fit.logpdf
    with pytest.raises(cv.InputError, match="The output 1 is 3 in every row"):
        cv.fit(cv.Matern(), T, np.c_[y[:, 0], np.full(500, 3)])
