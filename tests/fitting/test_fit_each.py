"""Many series in one call give what `fit` gives for each."""

import io
import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from catalogue import many_series
from commands import covary
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.fitting.many import each


def assert_as_by_fit(fits, gp, times, values, errors=None, **options):
    for row, (t, y) in enumerate(zip(times, values, strict=True)):
        with warnings.catch_warnings(action="ignore", category=cv.FitWarning):
            expected = cv.fit(gp, t, y, yerr=errors and errors[row], **options)
        found = {name: column[row] for name, column in fits.columns.items()}
        assert found["logpdf"] == pytest.approx(expected.logpdf, abs=1e-5)
        assert found["warnings"] == " ".join(expected.warnings)
        pairs = {name: (value, expected.stderr[name]) for name, value in expected.params.items()}
        pairs |= {f"trend: {name}": pair for name, pair in expected.coefficients.items()}
        for name, (value, error) in pairs.items():
            assert found[name] == pytest.approx(value, abs=0.01 * np.nan_to_num(error))
            assert found[f"{name} stderr"] == pytest.approx(error, rel=0.02, nan_ok=True)


@pytest.mark.parametrize(
    ("gp", "noise", "has_errors"),
    [
        (cv.Matern(), None, False),
        (cv.GP(cv.Matern(nu=2.5), 3), None, True),
        (cv.OrnsteinUhlenbeck(), 0, True),
        (cv.Matern(nu=0.5, lengthscale=cv.Fixed(2)), cv.Fixed(0.1), False),
        (cv.Matern(variance=cv.Fixed(1), lengthscale=3, name="slow"), None, False),
    ],
    ids=repr,
)
def test_series_in_step(gp, noise, has_errors, monkeypatch):
    times, values, errors = many_series(cv.Matern(), 8)
    times[0][5], values[1][7], errors = times[0][9], np.nan, errors if has_errors else None
    times[2] += 2.45e6
    with monkeypatch.context() as patch:
        patch.setattr(each.Batch, "_alone", None)
        fits = cv.fit_each(gp, times, values, noise=noise, yerr=errors)
    assert_as_by_fit(fits, gp, times, values, errors, noise=noise)
    alone = cv.fit_each(gp, times[4:5], values[4:5], noise=noise, yerr=errors and errors[4:5])
    assert alone.columns["logpdf"][0] == fits.columns["logpdf"][4]


def test_the_table_against_the_oracle():
    times, values, _ = many_series(cv.Matern(lengthscale=0.5), 1, (40, 41))
    fits = cv.fit_each(cv.Matern(), times, values)
    fit = fits[0]
    logpdf = oracle.kriging(fit.gp.kernel, lambda t: [1], times[0], values[0], fit.noise, [0.0])[0]
    assert fits.columns["logpdf"][0] == fit.logpdf == pytest.approx(logpdf, rel=1e-10)


@pytest.mark.parametrize(
    ("truth", "model"),
    [
        (cv.White(0.01), cv.Matern()),
        (cv.Matern(lengthscale=0.1, variance=0.3) + cv.Matern(lengthscale=9), cv.Matern(nu=2.5)),
        (cv.Cosine(period=2) + cv.Matern(lengthscale=9), cv.Matern(nu=2.5)),
        (cv.Wiener(), cv.Wiener() + cv.Matern()),
    ],
    ids=repr,
)
@pytest.mark.exhaustive
def test_awkward_series_and_other_models(truth, model):
    times, values, _ = many_series(truth, 8)
    values[0][3] += 60
    assert_as_by_fit(cv.fit_each(model, times, values), model, times, values)


def test_a_series_that_fails_loses_nothing_else():
    times, values, _ = many_series(cv.Matern(), 6)
    x, y = (dict(zip("abcdef", arrays, strict=True)) for arrays in (times, values))
    x["a"], y["b"], y["c"], x["d"], y["d"] = x["a"] * np.nan, y["b"] * np.nan, y["c"][1:], [1], [2]
    fits = cv.fit_each(cv.Matern(), x, y)
    causes = ["contains NaN", "NaN in every row", "y has shape", "uses up all 1"]
    assert all(cause in text for cause, text in zip(causes, fits.failures.values(), strict=True))
    assert_array_equal(
        fits.columns["noise"][4:], cv.fit_each(cv.Matern(), times, values).columns["noise"][4:]
    )
    assert "6 series: 4 failed" in str(fits)
    with pytest.raises(cv.InputError, match="'b' has no fit"):
        fits["b"]
    broken = cv.GP(cv.Matern(), lambda t: {len(times[0]): t}[len(t)])
    assert "KeyError" in cv.fit_each(broken, times[:2], values[:2]).failures[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"by": [1, None, 2]}, "by is missing in row 1"),
        ({"by": [1, 2]}, "x has 3 rows, but by has 2"),
        ({}, "unless by= is given"),
        ({"by": [1, 1, 1], "noise": [1, 2, 3]}, "noise is one variance"),
    ],
)
def test_a_wrong_call_is_refused(arguments, cause):
    with pytest.raises(cv.InputError, match=cause):
        cv.fit_each(cv.Matern(), [1, 2, 3], [1, 2, 3], **arguments)


def test_a_long_table_in_python_and_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times, values, _ = many_series(cv.Matern(), 4)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.concatenate(times), "D").round("s")
    names = np.repeat(["NA", "007", "=cmd", "empty"], list(map(len, times)))
    frame = pd.DataFrame({"id": names, "t": days, "y": np.concatenate(values)}).sample(
        frac=1, random_state=0
    )
    frame.loc[frame["id"] == "empty", "y"] = np.nan
    fits = cv.fit_each(cv.Matern(), frame[["t"]], frame["y"], by=frame["id"])
    assert fits["007"].logpdf == pytest.approx(
        cv.fit(cv.Matern(), times[1], values[1]).logpdf, abs=0.01
    )
    frame.to_csv("long.csv", index=False)
    result = covary("fit long.csv --by ID")
    table = pd.read_csv(
        io.StringIO(result.stdout), dtype={"id": str}, keep_default_na=False, na_values=[""]
    )
    assert list(table["id"]) == [name.replace("=", "'=") for name in fits]
    assert_allclose(table["matern.lengthscale"], fits.columns["matern.lengthscale"], rtol=1e-6)
    assert "empty failed: y is NaN in every row" in result.stderr
    covary("fit long.csv --by id -o fits.csv")
    assert (tmp_path / "fits.csv").read_text() == result.stdout


def test_later_changes_to_the_arrays_change_no_fit():
    times, values, _ = many_series(cv.Matern(), 2)
    fits = cv.fit_each(cv.Matern(), times, values)
    before = fits[0].predict([5]).mean
    values[0] *= 100
    times[0] += 10
    assert_array_equal(fits[0].predict([5]).mean, before)


def test_series_may_share_their_times():
    t = np.arange(80.0)
    paths = cv.GP(cv.Matern(lengthscale=6))(t, noise=0.1).sample(2, rng=0)
    expected = cv.fit_each(cv.Matern(), [t, t], paths).columns["logpdf"]
    assert_array_equal(cv.fit_each(cv.Matern(), t, paths).columns["logpdf"], expected)
    wide = pd.DataFrame(paths.T, pd.date_range("2020", periods=80), ["a", "b"])
    fits = cv.fit_each(cv.Matern(), wide.index, wide)
    assert list(fits) == ["a", "b"]
    assert_allclose(fits.columns["logpdf"], expected)


@pytest.mark.parametrize("option", [{"noise": -1}, {"method": "vecchia"}])
def test_an_option_that_no_series_could_take_is_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        cv.fit_each(cv.Matern(), [[1, 2, 3]], [[1, 3, 2]], **option)


def test_series_may_be_readings_or_come_from_any_collection():
    t = np.linspace(0, 10, 40)
    spans, values = cv.Averages(t, t + 0.2), {"a": np.sin(t), "b": np.cos(t)}
    listed = cv.fit_each(cv.Wiener(), [spans, spans], values.values(), noise=cv.Fixed(0.1))
    shared = cv.fit_each(cv.Wiener(), spans, values, noise=cv.Fixed(0.1))
    assert not listed.failures
    assert_array_equal(listed.columns["logpdf"], shared.columns["logpdf"])
