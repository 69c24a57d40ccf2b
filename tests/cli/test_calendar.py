"""`--horizon` continues the data's own rule, and `--width` gives each row one meaning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import Y, covary, table
from numpy.testing import assert_allclose

import covary as cv
from covary.cli.zones import infer_zone

pytestmark = pytest.mark.filterwarnings("ignore::covary.FitWarning")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(times):
    fit = cv.fit(cv.Matern(), {"t": times}, np.resize(Y, len(times)))
    fit.save("m.json")
    return fit


def forecast(options):
    return table(covary(f"predict m.json {options}"))["t"].tolist()


@pytest.mark.parametrize("day", [28, 29, 30, 31])
def test_a_day_of_the_month_outlasts_february(day):
    times = pd.DatetimeIndex(
        [pd.Timestamp(2019, 1, day) + pd.DateOffset(months=i) for i in range(29)]
    )
    save(times[:26])
    assert forecast("--horizon 3mo") == times[26:].strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    ("start", "step", "zone", "past", "horizon", "count"),
    [
        ("2021-03-01", "MS", "Europe/Berlin", 24, "12mo", 12),
        ("2021-03-31", "ME", "America/New_York", 24, "1y", 12),
        ("2021-01-01", "QS", "Australia/Sydney", 12, "1y", 4),
        ("2022-10-01", "D", "Europe/Berlin", 170, "20", 20),
        ("2022-10-01", "D", "Europe/London", 170, "1mo", 31),
        ("2022-10-03", "7D", "America/Los_Angeles", 20, "40w", 40),
        ("2022-10-03 16:00", "B", "America/New_York", 110, "2w", 10),
        ("2022-10-01", "h", "Europe/Berlin", 4220, "12h", 12),
        ("2022-04-01", "MS", "Europe/Berlin", 6, "3mo", 3),  # only the name tells of the change
        ("2021-01-01", "BMS", None, 24, "6mo", 6),
    ],
)
def test_local_times_outlast_a_change_of_the_clocks(start, step, zone, past, horizon, count):
    times = pd.date_range(start, periods=past + count, freq=step, tz=zone)
    save(times[:past])
    assert pd.to_datetime(forecast(f"--horizon {horizon}")).tolist() == times[past:].tolist()


def test_times_that_no_zone_explains():
    days = np.arange("2023-01-01", "2023-02-20", dtype="M8[D]").astype("M8[us]")
    assert infer_zone(days) is None
    assert infer_zone(days + np.arange(50) % 2 * np.timedelta64(1, "h")) is None


def test_quarters_step_by_quarters():
    quarters = pd.period_range("2010Q1", periods=48, freq="Q")
    pd.DataFrame({"t": quarters, "y": Y}).to_csv("q.csv", index=False)
    covary("fit q.csv --kernel 'Matern()' -o m.json")
    assert forecast("--horizon 1y") == ["2022-01-01", "2022-04-01", "2022-07-01", "2022-10-01"]


STAMPS = 1_700_000_000_000_000_001 + 10**9 * np.arange(48)


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (STAMPS, "--horizon 1e19 --step 5e18"),
        (STAMPS.astype("M8[ns]").astype("M8[s]"), "--horizon 1e9 --step 5e8"),
        (STAMPS.astype("M8[ns]").astype("M8[s]"), "--horizon 1e19y --step 5e18y"),
        (STAMPS.astype("M8[ns]").astype("M8[s]"), "--horizon 1s --width 1e12"),
    ],
)
def test_times_that_would_overflow(times, options):
    save(times)
    assert "goes beyond" in covary(f"predict m.json {options}", 2).stderr


def test_integer_stamps_keep_their_digits_within_range():
    save(STAMPS)
    assert forecast("--horizon 5e18 --step 5e18") == [STAMPS[-1] + 5 * 10**18]


@pytest.mark.parametrize(
    ("width", "rows"),
    [
        (
            "1mo",
            {
                "2020-01-01": ("2020-01-01", "2020-02-01"),
                "2020-02-29": ("2020-02-01", "2020-03-01"),
                "2020-06-15": ("2020-05-30T18:45:27", "2020-06-30T05:14:33"),
            },
        ),
        ("3mo", {"2020-01-01": ("2020-01", "2020-04"), "2020-02-29": ("2019-12", "2020-03")}),
        (
            "1d",
            {
                "2020-01-01": ("2020-01-01", "2020-01-02"),
                "2020-01-05T06:00": ("2020-01-04T18:00", "2020-01-05T18:00"),
            },
        ),
        ("24h", {"2020-01-02": ("2020-01-01T12:00", "2020-01-02T12:00")}),
    ],
)
def test_a_rows_interval_does_not_depend_on_the_others(width, rows):
    fit = save(pd.date_range("2019-10-01", periods=48, freq="7D"))
    for chosen in (list(rows), *([row] for row in rows)):
        Path("at.csv").write_text("t\n" + "\n".join(chosen))
        found = table(covary(f"predict m.json --at at.csv --width {width}"))
        starts, ends = np.array([rows[row] for row in chosen], "M8[s]").T
        assert (found["t_start"].to_numpy("M8[s]") == starts).all()
        assert (found["t_end"].to_numpy("M8[s]") == ends).all()
        assert_allclose(found["mean"], fit.predict(cv.Averages(starts, ends)).mean)


def test_the_ends_of_numbers_and_of_an_empty_row():
    save(np.arange(48.0))
    Path("at.csv").write_text("t,note\n3,a\n,b\n")
    found = table(covary("predict m.json --at at.csv --width 2"))
    assert_allclose(found[["t_start", "t_end"]], [[2, 4], [np.nan, np.nan]])


def test_a_fit_does_not_mix_periods_with_middles():
    days = [pd.Timestamp(2019, 1, 30) + pd.DateOffset(months=i) for i in range(48)]
    pd.DataFrame({"t": days, "y": Y}).to_csv("s.csv", index=False)
    assert "--width 730.485h centres" in covary("fit s.csv --width 1mo", 2).stderr


@pytest.mark.parametrize(
    ("zone", "suffix", "message"), [("Asia/Tokyo", "", "none"), (None, "Z", "one")]
)
def test_a_query_has_a_zone_if_the_data_had_one(zone, suffix, message):
    save(pd.date_range("2024-04-01", periods=48, freq="h", tz=zone))
    time = f"2024-04-02T10:00{suffix}"
    Path("at.csv").write_text(f"t\n{time}\n")
    for where in ("--at at.csv", f"--grid {time}:{time}:1"):
        assert f"have {message}." in covary(f"predict m.json {where}", 2).stderr
