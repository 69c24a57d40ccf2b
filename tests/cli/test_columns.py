"""How the commands take a table's columns."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import T, Y, covary, table
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv

HEIGHT = 1000 + T * 37 % 48 * 40
YEARS = pd.date_range("1950", periods=48, freq="YS")

pytestmark = pytest.mark.filterwarnings("ignore::covary.FitWarning")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_format_for_years_leaves_covariates_and_errors_as_numbers():
    y = 5000 * Y + 3 * HEIGHT
    columns = {"year": 1950 + T, "height": HEIGHT, "y": y, "error": 1000 + T}
    pd.DataFrame(columns).to_csv("s.csv", index=False)
    options = "--yerr error --date-format %Y"
    covary(f"fit s.csv --x year --y y --covariate height {options} --kernel 'RBF()' -o m.json")
    x = {"year": YEARS, "height": HEIGHT}
    fit = cv.fit(cv.GP(cv.RBF().on(0), cv.Trend(covariates=[1])), x, y, yerr=1000 + T)
    found = table(covary(f"predict m.json --at s.csv {options}"))
    assert_array_equal(found["height"], HEIGHT)
    assert_allclose(found["mean"], fit.predict(x).mean, rtol=1e-6)
    assert_allclose(found["std"], fit.predict(x, yerr=1000 + T).std, rtol=1e-6)
    assert "fits each of" in covary(f"fit s.csv --x year,height --y y {options}", 2).stderr


@pytest.mark.parametrize(
    ("form", "option"),
    [("%Y-%m-%d", ""), ("%Y%m%d", ""), ("%d%m%Y", "--date-format %d%m%Y")],
)
def test_a_covariate_that_is_a_date(form, option):
    pd.DataFrame({"x": HEIGHT, "day": YEARS.strftime(form), "y": Y}).to_csv("s.csv", index=False)
    covary(f"fit s.csv --x x --y y --covariate day {option} --kernel 'RBF()' -o m.json")
    found = table(covary(f"predict m.json --at s.csv {option}"))
    assert found["day"].tolist() == YEARS.strftime("%Y-%m-%d").tolist()


def test_parquet_columns_that_differ_in_case():
    pd.DataFrame({"x": T, "t": HEIGHT, "T": Y}).to_parquet("s.parquet")
    covary("fit s.parquet --x x --y T --kernel 'RBF()' -o m.json")
    assert_array_equal(cv.load("m.json").y, Y)


def test_a_series_whose_name_starts_with_a_hash():
    columns = {"id": np.repeat(["# two", "one"], 48), "t": np.tile(T, 2), "y": np.r_[Y, 2 * Y]}
    pd.DataFrame(columns).to_csv("s.csv", index=False)
    found = pd.read_csv(io.StringIO(covary("fit s.csv --by id").stdout))
    assert sorted(found["id"]) == ["# two", "one"]


@pytest.mark.parametrize(
    "file", ["s.txt --sep : --skip 1", "s.tsv --sep tab", "s.xlsx --sheet Data"]
)
def test_every_command_takes_the_options_for_tables(file):
    frame = pd.DataFrame({"t": T, "y": Y})
    Path("s.txt").write_text("1:2\n" + frame.to_csv(sep=":", index=False))
    frame.to_csv("s.tsv", sep="\t", index=False)
    with pd.ExcelWriter("s.xlsx") as book:
        (frame + 1).to_excel(book, sheet_name="Old", index=False)
        frame.to_excel(book, sheet_name="Data", index=False)
    covary(f"fit {file} --kernel 'RBF()' -o m.json")
    assert_allclose(cv.load("m.json").y, Y)
    for command in ("predict", "sample"):
        assert_array_equal(table(covary(f"{command} m.json --at {file}"))["t"], T)
