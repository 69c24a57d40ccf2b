"""`covary fit`, `covary predict`, and `covary sample` from a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import T, Y, covary, table
from matplotlib.image import imread
from numpy.testing import assert_allclose
from real_data import SHIPPED, outside_path

import covary as cv


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    months = pd.date_range("2020-01-01", periods=48, freq="MS")
    columns = {"month": months, "t": T, "u": T * 7 % 11, "y": Y, "error": 0.02 + T / 1000}
    pd.DataFrame(columns).to_csv("data.csv", index=False)


def test_the_nile_needs_no_options_and_predicts_as_python_does():
    printed = covary(f"fit {SHIPPED / 'nile_flow.csv'} -o nile.json").stdout
    assert "Took " in printed
    assert "-632.55" in printed  # Wiener() is in the ranking
    Path("new.csv").write_text("note,YEAR\na,1975\nb,\nc,1900\n")
    result = covary("predict nile.json --at new.csv --level 0.8 --draws 2 --seed 1")
    expected, found = cv.load("nile.json").predict([1975, 1900]), table(result)
    assert list(found) == ["year", "mean", "std", "lower", "upper", "draw_0", "draw_1"]
    assert found.iloc[1].isna().all()
    assert "1 of 3 rows" in result.stderr
    columns = [expected.mean, expected.std, *expected.interval(0.8), *expected.sample(2, rng=1)]
    assert_allclose(found.iloc[[0, 2], 1:].T, columns, rtol=1e-14)


@pytest.mark.filterwarnings("ignore::covary.FitWarning")
def test_error_bars_a_covariate_and_a_logarithm():
    covary("fit data.csv --x t --y y --yerr error --covariate u --log --kernel 'RBF()' -o m.json")
    x, f = np.c_[T, T * 7 % 11], cv.GP(cv.RBF().on(0), cv.Trend(covariates=[1]))
    expected = cv.fit(f, x, np.log(Y), yerr=(0.02 + T / 1000) / Y).posterior(x)
    found = table(covary("predict m.json --at data.csv --latent"))
    assert_allclose(found["median"], np.exp(expected.mean), rtol=1e-6)
    assert_allclose(found["mean"], np.exp(expected.mean + expected.var / 2), rtol=1e-6)
    paths = table(covary("sample m.json --at data.csv --paths 2000 --seed 0")).iloc[:, 2:]
    assert_allclose(paths.mean(axis=1), found["mean"], rtol=1e-3)
    assert_allclose(paths.std(axis=1), found["std"], rtol=0.1)


@pytest.mark.parametrize(
    ("dates", "where", "expected"),
    [
        ("MS", "--horizon 3mo", "2024-01-01 2024-02-01 2024-03-01"),
        ("ME", "--horizon 90", "2024-01-31 2024-02-29 2024-03-31"),
        ("MS", "--horizon 2y --step 1y", "2024-12-01 2025-12-01"),
        ("B", "--horizon 6", "2020-03-09 2020-03-10 2020-03-11 2020-03-12"),
        ("B", "--horizon 1d", "2020-03-09"),
        ("D", "--horizon 1mo --step 29d", "2020-03-17"),
        ("MS", "--grid 2021-01:2021-03:3", "2021-01-01 2021-02-01 2021-03-01"),
        ("7D", "--horizon 2w", "2020-12-02 2020-12-09"),
        ("h", "--horizon 2h", "2020-01-03T00:00:00 2020-01-03T01:00:00"),
        ("D", "--grid 2020-02-27:2020-03-02:3", "2020-02-27 2020-02-29 2020-03-02"),
        (
            "D",
            "--grid 2020-03-01T06:00:2020-03-01T07:30:2",
            "2020-03-01T06:00:00 2020-03-01T07:30:00",
        ),
    ],
)
def test_dates_in_and_dates_out(dates, where, expected):
    days = pd.date_range("2020-01-01", periods=48, freq=dates)
    pd.DataFrame({"day": days, "y": Y}).to_csv("days.tsv", index=False, sep="\t")
    covary("fit days.tsv --kernel 'Matern()' -o m.json")
    found = table(covary(f"predict m.json {where}"))
    assert found["day"].tolist() == expected.split()
    fit = cv.fit(cv.Matern(), days, Y)
    assert_allclose(found["mean"], fit.predict(pd.to_datetime(found["day"])).mean, rtol=1e-9)


def test_times_with_a_zone_come_out_in_utc():
    times = pd.date_range("2024-04-01", periods=48, freq="h", tz="Europe/Berlin")
    pd.DataFrame({"y": Y, "time": times}).to_csv("zoned.csv", index=False)
    covary("fit zoned.csv --kernel 'RBF()' -o m.json")
    for where in ("--horizon 1h", "--grid 2024-04-03T00:00+02:00:2024-04-02T22:00Z:1"):
        assert table(covary(f"predict m.json {where}"))["time"].tolist() == ["2024-04-02T22:00:00Z"]
    Path("naive.csv").write_text("time\n2024-04-03 00:00\n")
    assert "have none" in covary("predict m.json --at naive.csv", 2).stderr


@pytest.mark.parametrize(
    ("last", "step", "zone", "horizon", "count", "end"),
    [
        ("2023-12-31", "D", None, "1mo", 31, "2024-01-31"),
        ("2023-12-31", "D", None, "1y", 366, "2024-12-31"),
        ("2024-03-08", "B", "Asia/Tokyo", "1w", 5, "2024-03-14T15:00:00Z"),
        ("2023-01-31", "ME", "Europe/Berlin", "2mo", 2, "2023-03-30T22:00:00Z"),
        ("2023-09-29", "BME", None, "3mo", 3, "2023-12-29"),
        ("2024-03-20", "D", "America/New_York", "9", 9, "2024-03-29T04:00:00Z"),
    ],
)
def test_a_horizon_follows_the_calendar(last, step, zone, horizon, count, end):
    days = pd.date_range(end=last, periods=48, freq=step, tz=zone, name="day")
    cv.fit(cv.Matern(), days, Y).save("m.json")
    found = table(covary(f"predict m.json --horizon {horizon}"))["day"]
    assert (len(found), found.iloc[-1]) == (count, end)


@pytest.mark.parametrize(
    "form", [pd.Series, pd.DataFrame, lambda t: {"x": t}, lambda t: list(t.to_pydatetime())]
)
def test_a_model_saved_from_python_remembers_that_its_times_had_a_zone(form):
    times = pd.date_range("2024-04-01", periods=48, freq="h", tz="America/New_York")
    cv.fit(cv.Matern(), form(times), Y).save("m.json")
    assert table(covary("predict m.json --horizon 1h")).iloc[0, 0] == "2024-04-03T04:00:00Z"


@pytest.mark.parametrize(
    ("labels", "periods", "width"),
    [("MS", "MS", "1mo"), ("ME", "MS", "1mo"), ("QS", "QS", "3mo"), ("D", "D", "1d")],
)
def test_dates_that_name_periods_stand_for_the_whole_of_them(labels, periods, width):
    days, edges = (pd.date_range("2020-01-01", periods=49, freq=freq) for freq in (labels, periods))
    pd.DataFrame({"day": days[:48], "y": Y}).to_csv("days.csv", index=False)
    covary(f"fit days.csv --kernel 'Matern()' --width {width} -o m.json")
    fit = cv.fit(cv.Matern(), cv.Averages(edges[:-1], edges[1:]), Y)
    assert_allclose(cv.load("m.json").predict(edges).mean, fit.predict(edges).mean, rtol=1e-9)
    found = table(covary(f"predict m.json --horizon {width} --width {width}"))
    assert found["day"].tolist() == [str(edges[-1].date())]
    following = cv.Averages(edges[-1:], edges[-1:].shift(1))
    assert_allclose(found["mean"], fit.predict(following).mean, rtol=1e-9)


def test_a_width_in_days_is_centred_on_each_month():
    covary("fit data.csv --x month --y y --kernel 'Matern()' -o m.json")
    found = table(covary("predict m.json --grid 2021-01:2021-02:2 --width 365.2425"))
    days, half = pd.to_datetime(found["month"]), pd.Timedelta(days=365.2425 / 2)
    assert_allclose(
        found["mean"], cv.load("m.json").predict(cv.Averages(days - half, days + half)).mean
    )


def test_months_with_a_zone_are_not_shifted_by_half_a_width():
    months = pd.date_range("2020-01-01", periods=48, freq="MS", tz="Europe/Berlin")
    pd.DataFrame({"month": months, "y": Y}).to_csv("zoned.csv", index=False)
    assert "plain dates" in covary("fit zoned.csv --width 1mo", 2).stderr


def test_a_date_format_is_for_the_inputs_and_must_fit_one():
    pd.DataFrame({"year": 1950 + T, "rain": (300 * Y).astype(int)}).to_csv("r.csv", index=False)
    line = "fit r.csv --x year --y rain --kernel 'RBF()' -o m.json --date-format"
    covary(f"{line} %Y")
    assert (cv.load("m.json").y == (300 * Y).astype(int)).all()
    assert "fits none of the input columns" in covary(f"{line} %Y%m%d", 2).stderr


def test_a_mean_of_logarithms_does_not_pass_for_a_mean():
    line = "fit data.csv --x t --y y --kernel 'Matern()' --log"
    covary(f"{line} -o m.json")
    for refused in (line, "predict m.json --horizon 1"):
        assert "mean of logarithms" in covary(f"{refused} --width 2", 2).stderr


def test_blocked_folds_are_stretches_of_time_whatever_the_covariates():
    printed = covary(
        "fit data.csv --x t --y y --covariate u --kernel 'RBF()' --folds 4 --blocked -o m.json"
    )
    assert str(cv.load("m.json").cross_validate(T // 12)) in printed.stdout


def test_a_table_with_spaces_and_no_header_and_what_is_predicted_from_it():
    np.savetxt("curve.dat", np.c_[Y, T, T / 1000])
    assert (
        "column_1 against column_2"
        in covary("fit curve.dat --x 2 --y 1 --kernel 'RBF()' -o m.json").stdout
    )
    covary("predict m.json --horizon 2 -o p.csv")
    assert covary("predict m.json --at p.csv").stdout == Path("p.csv").read_text()
    assert "Say which" in covary("predict m.json --at data.csv", 2).stderr
    found = table(covary("predict m.json --at data.csv --x t --yerr u"))
    assert_allclose(found["std"], cv.load("m.json").predict(T, yerr=T * 7 % 11).std)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.exhaustive
def test_a_random_walk_is_given_no_cycles(seed):
    np.savetxt(
        "walk.csv",
        np.c_[range(500), np.random.default_rng(seed).normal(size=500).cumsum()],
        delimiter=",",
    )
    assert "Took Wiener()" in covary("fit walk.csv").stdout


def test_a_grid_of_two_columns_and_all_the_pictures():
    covary("fit data.csv --x t,u --y y --kernel 'RBF()' -o m.json --plot a.png --residuals b.png")
    covary("predict m.json --grid 0:40:3 --grid 0:10:2 -o p.csv --plot c.png")
    assert pd.read_csv("p.csv")[["t", "u"]].values.tolist() == [
        [t, u] for t in (0, 20, 40) for u in (0, 10)
    ]
    printed = covary(
        "fit data.csv --x month --y y --kernel 'RBF()' --horizon 1y --plot d.png --folds 3 "
        "-o m.json"
    )
    assert "3 folds: RMSE" in printed.stdout
    covary("sample m.json --paths 3 -o e.png")
    covary("fit data.csv --x t --y y --covariate u --kernel 'RBF()' -o m.json --plot f.png")
    covary("predict m.json --at data.csv --draws 2 --plot g.png")
    assert all(imread(f"{name}.png").std() > 0.05 for name in "abcdefg")


def test_marks_in_expressions():
    kernel = "RBF(lengthscale=[Param(3, bounds=(1, None)), Fixed(50)], variance=Fixed(1))"
    covary(
        f"fit data.csv --x t --x u --y y --kernel '{kernel}' --mean 'Param()' "
        "--noise 'Fixed(0.01)' -o m.json"
    )
    fit = cv.load("m.json")
    assert (list(fit.params), fit.noise, fit.gp.kernel.lengthscale[1]) == (
        ["rbf.lengthscale", "mean"],
        0.01,
        50,
    )


def test_column_names_stay_text():
    pd.DataFrame({"=1+1, $x^$": T, "$\\nothing$": Y}).to_csv("odd.csv", index=False)
    covary("fit odd.csv --kernel 'RBF()' -o m.json --plot a.png --residuals b.png")
    assert table(covary("predict m.json --horizon 1")).columns[0] == "'=1+1, $x^$"


def test_a_missing_value_code_must_be_declared():
    pd.DataFrame({"t": T, "y": np.where(T % 20 == 3, -99.99, Y)}).to_csv("coded.csv", index=False)
    assert "--missing=-99.99" in covary("fit coded.csv", 2).stderr
    result = covary("fit coded.csv --missing=-99.99 --kernel 'RBF()'")
    assert "Dropped 3 of 48 rows" in result.stderr
    assert "45 observations" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv", "Choose --x and --y among the columns month, t, u"),
        ("fit data.csv --x t --y t", "named twice"),
        ("fit data.csv --x t --y month", "holds dates"),
        ("fit data.csv --x t --y u --log", "u is 0 in row 1, but --log needs positive"),
        ("fit data.csv --x t --y y --covariate u --mean 0", "--covariate needs a trend"),
        ("fit data.csv --x t --y y --mean Trend", "must be one value"),
        ("fit data.csv --x t --y y --horizon 1y --plot a.png", "in the units of x"),
        ("fit data.csv --x t,u,month --y y --plot a.png", "there are 3"),
        ("fit data.csv --x t --y y -o data.csv", "must end in .json"),
        ("fit nothing.csv", "nothing.csv"),
        ("predict nothing.json --horizon 1", "Cannot read nothing.json"),
        ("predict data.csv --horizon 1", "no model file"),
        ("predict m.json", "Say where"),
        ("predict m.json --horizon 1 --grid 0:1:2", "only one of"),
        ("predict m.json --horizon 1e15", "of memory"),
        ("predict m.json --at data.csv -o data.csv", "also reads"),
        ("predict m.json --at data.csv", "Say which they are with --x"),
        ("sample m.json --kernel 'RBF()'", "one of a saved model, --kernel"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(line, message):
    cv.fit(cv.RBF(), {"time": T}, Y).save("m.json")
    assert message in covary(line, 2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "m.json"]


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("co2_mm_mlo.csv", "--x 'decimal date' --y average", 798),
        ("SN_m_tot_V2.0.csv", "--x 3 --y 4", 3257),
        ("DEXUSEU.csv", "--log", 1251),
        ("GLB.Ts+dSST.csv", "--x Year --y J-D", 143),
        ("AirQualityUCI.csv", "--x row --y T --missing=-200", 8991),
    ],
)
def test_files_as_their_publishers_saved_them(name, options, rows):
    assert (
        f"{rows:,} observations"
        in covary(f"fit '{outside_path(f'raw/{name}')}' {options} --kernel 'Matern()'").stdout
    )
