"""The files of particular fields and programs, workbooks, and the options for the rest."""

import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from test_tables import column, dates, read  # noqa: F401

from covary.errors import InputError

# ruff: noqa: F811

POLYGON = "POLYGON((" + ", ".join(f"{i}.5 {i}.25" for i in range(200_000)) + "))"

KINDS = {
    "spaces and text": "x y tel\n1 2.5 marvels\n3 -4 apf\n",
    "spaces, text first": "tel x y\nnorth 1 2.5\nsouth 3 -4\n",
    "aligned": "RV data, 2 rows\n\n   x     y  tel\n   1   2.5  a\n   3    -4  b\n",
    "spaces and quotes": 'x y site\n1 2.5 "north, pit"\n3 -4 "south pit"\n',
    "spaces and dates": "day x y\n2020-01-01T10:00 1 2.5\n2020-01-02T10:00 3 -4.0\n",
    "spaces, commented header": "# x  y  tel\n1 2.5 a\n3 -4 b\n",
    "rdb": "x\ty\n-\t-----\n1\t2.5\n3\t-4\n",
    "USGS": "# NWIS\n#\nagency\tx\ty\tcd\n5s\t15s\t14n\t10s\nUSGS\t1\t2.5\tA\nUSGS\t3\t-4\tP\n",
    "GSLIB": "Holes, 1998\n2\nx\ny\n 1  2.5\n 3  -4\n",
    "GSLIB grid": "3 grades\n3  2 1 1\nx\ny\nAu ppm\n1 2.5 7\n3 -4 8\n",
    "GSLIB, CRLF": "\r\n2\r\nx  \r\ny\r\n1 2.5\r\n3 -4\r\n",
    "yfinance": "Price,x,y\nTicker,ABC,ABC\nDate,,\n2024-01-02,1,2.5\n2024-01-03,3,-4\n",
    "by ticker": "Ticker,7203.T,7203.T\nPrice,x,y\nDate,,\n2024-01-02,1,2.5\n2024-01-03,3,-4\n",
    "quoted polygon": f'shape,x,y\n"{POLYGON}",1,2.5\n"{POLYGON}",3,-4\n',
    "bare polygon": f"x\ty\tshape\n1\t2.5\t{POLYGON}\n3\t-4\t{POLYGON}\n",
    "hexadecimal shape": f"x,y,wkb\n1,2.5,{'01A3' * 10**6}\n3,-4,{'01A3' * 10**6}\n",
    "thousands": "x;y;z\n1;2.5;1,000.5\n3;-4;2,000.5\n",
    "exponents": "x|y\n1,0e0|2,5e0\n3,0e0|-4,0e0\n",
    "all quoted": 'Title\n"x","y"\n"1","2.5"\n"3","-4"\n',
    "a year in the title": "Survey;2020\n\nx;y\n1;2.5\n3;-4\n",
    "late polygon": "x,y,shape\n1,2.5,\n" + "\n" * 400 + f'3,-4,"{POLYGON}"\n',
    "commas in words": "x;y;place\n1;2,5;Paris, Texas, USA\n3;-4,0;Paris, Maine, USA\n",
    "semicolons in words": "x,y,tags\n1,2.5,a;b;c;d\n3,-4,a;b;c;e\n",
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds(read, kind):
    table = read(KINDS[kind])
    assert_array_equal(table.column("x"), [1, 3])
    assert_array_equal(table.column("y"), [2.5, -4])


def test_spaces_and_text_with_no_header(read):
    table = read("2459000.5 3.5 0.1 HARPS\n2459001.5 -2 0.2 FEROS\n")
    assert_array_equal(table.column("2"), [3.5, -2])
    assert table.texts("column_4").tolist() == ["HARPS", "FEROS"]


def test_spaces_do_not_show_which_cell_is_missing(read):
    content = "x    y   z\n1.5  2   3\n2.5      4\n3.5  5   6\n"
    with pytest.raises(InputError, match=r"data row 2 is short.*--sep space"):
        read(content)
    assert_array_equal(read(content, sep=" ").column("y"), [2, 4, 5])


@pytest.mark.parametrize("cell", ["1 April 2015", "Apr 2015", "Q2 2015", "2015-04-01 00:00 +0000"])
def test_spaces_within_the_only_column(read, cell):
    assert_array_equal(read(f"the day\n{cell}\n{cell}\n").column("1"), dates("2015-04", "2015-04"))


def test_one_column_with_a_gap_is_not_split_at_its_decimal_commas(read):
    content = 't\n0,5\n""\nNA\n2,5\n'
    with pytest.raises(InputError, match="--decimal"):
        read(content)
    assert_array_equal(read(content, decimal=",").column("t"), [0.5, np.nan, 2.5])


def test_yfinance_with_several_tickers(read):
    names = pd.MultiIndex.from_product([["Close", "Open"], ["A", "B"]], names=["Price", "Ticker"])
    days = pd.date_range("2024-01-02", periods=2, name="Date")
    frame = pd.DataFrame([[1, 2, 3, 4], [5, 6, 7, 8]], days, names)
    for written in (frame, frame.swaplevel(axis=1)):
        table = read(written.to_csv())
        assert table.names == ("Date", "Close A", "Close B", "Open A", "Open B")
        assert_array_equal(table.column("Close B"), [2, 6])
        assert_array_equal(table.column("Date"), days)


@pytest.mark.parametrize(
    "form", ["{y}-Q{q}", "{y}Q{q}", "{y}q{q}", "{y} Q{q}", "Q{q} {y}", "Q{q}-{y}", "{q}Q{y}"]
)
def test_quarters(column, form):
    cells = [form.format(y=2010, q=4), "NA", form.format(y=2011, q=1)]
    assert_array_equal(column(cells), dates("2010-10", "NaT", "2011-01"))
    with pytest.raises(InputError, match="data row 4"):
        column([*cells, form.format(y=2011, q=5)])


NOTES = '"Data Source","Indicators",\n\n"Last Updated Date","2020-01-01",\n\n'


@pytest.mark.parametrize("notes", ["", NOTES])
@pytest.mark.parametrize(
    ("content", "last"),
    [
        ('"Name","Code","1970","2010",\n"A","a","1.5","2",\n"B","b","3","4.5",\n', [2, 4.5]),
        ("Name,1970,2010\nA,1.5,2\nB,3,\n", [2, np.nan]),
        ("Name,Code,2010\nA,a,2\nB,b,4.5\n", [2, 4.5]),
        ("Name,Area,2010,1970\nA,1,2,3\nB,4,5,6\n", [2, 5]),
        ("Name,2007,2008,2009,2010\nA,1,2,3,1950\nB,1,2,3,2010\n", [1950, 2010]),
    ],
)
def test_a_header_of_years(read, notes, content, last):
    assert_array_equal(read(notes + content).column("2010"), last)


def test_years_that_are_data(read):
    assert len(read("north,1990,2.5\nsouth,1991,3.5\n")) == 2
    assert len(read("north,1990\nsouth,950\n")) == 2
    assert len(read("site,built,closed\nnorth,1990,1995\nsouth,1980,2001\n")) == 2


@pytest.mark.parametrize("header", ["t,400,500", "site,1990,1995"])
def test_skip_settles_a_row_that_may_be_a_header(read, header):
    first = "1" if header[0] == "t" else "north"
    content = f"Title\n{header}\n{first},1200,1300\n{first},1400,1500\n"
    with pytest.raises(InputError, match=r"may be a header or data.*--skip"):
        read(content)
    table = read(content, skip=1)
    assert (table.names, len(table)) == (tuple(header.split(",")), 2)


def test_sep_and_skip(read):
    table = read('1:2:"3\n4:5\nx:y\n1:2.5\n3:-4\n', sep=":", skip=2)
    assert_array_equal(table.column("y"), [2.5, -4])
    assert_array_equal(read("Title\nnorth,1\nsouth,2\n", skip=1).column("2"), [1, 2])
    assert_array_equal(read("x y\n1 200\n3 400\n", sep=" ").column("y"), [200, 400])
    assert_array_equal(read("x y\n1 200\n3 400\n", sep="\t").column("x y"), [1200, 3400])
    with pytest.raises(InputError, match="is empty"):
        read("x,y\n1,2", skip=9)


def test_rows_that_start_with_a_hash(read, capsys):
    content = "# made today\nid,t,y\n# two,1,2\none,1,3\n# checked, twice\n# two,2,4\n"
    assert read(content, by="ID").texts("id").tolist() == ["# two", "one", "# two"]
    assert not capsys.readouterr().err
    assert read(content).texts("id").tolist() == ["one"]
    assert "taken for comments" in capsys.readouterr().err
    assert len(read("# 2,1,2\n# 3,1,3\nfour,1,4\n", by="1")) == 3


def test_a_long_comment_above_a_wide_table(read):
    table = read("# " + "1, " * 60 + "\n" + "1," * 99 + "2\n")
    assert (len(table), table.column("100")[0]) == (1, 2)


def test_zones_by_name(read):
    content = "t\n2020-06-01 12:00 {}\n"
    for zone, hour in (("UTC", "12"), ("Europe/London", "11")):
        table = read(content.format(zone), date_format="%Y-%m-%d %H:%M %Z")
        assert_array_equal(table.column("t"), dates(f"2020-06-01T{hour}"))
        assert table.is_zoned("t")
    for zone in ("BST", "IST", "CST"):
        with pytest.raises(InputError, match=f"{zone}' needs a zone .*ambiguous"):
            read(content.format(zone), date_format="%Y-%m-%d %H:%M %Z").column("t")


def test_parquet_names_that_differ_in_case(read):
    file = io.BytesIO()
    pq.write_table(pa.table({"t": [1], "nest": [{"T": [2]}], "T": [3], "T_1": [4]}), file)
    table = read(file.getvalue())
    assert table.names == ("t", "nest", "T", "T_1")
    assert [table.column(name)[0] for name in ("t", "T", "T_1")] == [1, 3, 4]


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_a_workbook(read):
    rows = [
        [],
        [None, "Flow, in m³/s"],
        [],
        [None, "day", "y", "flag", "note"],
        [None, datetime.date(2015, 5, 1), 1.234, True, 'a, "b"\nc'],
        [None, datetime.datetime(2015, 5, 2, 10, 30), "#N/A", False],
        [None, datetime.datetime(2015, 5, 3), 1e-20, False],
    ]
    for options in ({}, {"decimal": ","}, {"skip": 3}, {"date_format": "%d/%m/%Y"}):
        table = read(workbook(Data=rows), "book.xlsx", **options)
        assert table.names == ("day", "y", "flag", "note")
        assert_array_equal(
            table.column("day"), dates("2015-05-01", "2015-05-02T10:30", "2015-05-03")
        )
        assert_array_equal(table.column("y"), [1.234, np.nan, 1e-20])
        assert_array_equal(table.column("flag"), [1, 0, 0])


def test_several_sheets(read):
    content = workbook(Notes=[["About"]], Data=[["Country", 1970, 2010], ["A", 1.5, 2.5]])
    assert_array_equal(read(content, sheet="Data").column("2010"), [2.5])
    for sheet in (None, "Date"):
        with pytest.raises(InputError, match=r"--sheet.*'Notes', 'Data'"):
            read(content, sheet=sheet)
    with pytest.raises(InputError, match="not a workbook"):
        read("x\n1\n", sheet="Data")


def test_an_open_document_spreadsheet(read):
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    rows = [
        cell("string", "string-value", "day") + cell("string", "string-value", "y"),
        cell("date", "date-value", "2015-05-01") + cell("float", "value", 2.5),
    ]
    sheet = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="A">{sheet}</table:table>')
    table = read(file.getvalue(), "book.ods")
    assert (table.column("day")[0], table.column("y")[0]) == (np.datetime64("2015-05-01"), 2.5)


@pytest.mark.parametrize("decimal", [None, ","])
def test_numeric_cells_do_not_depend_on_the_decimal_mark_of_text(read, decimal):
    rows = [
        ["t", "a", "b", "c"],
        [1, 2.005, 1.125, "1.500"],
        [2, "2,5", 1.5, 1.5],
        [3, 2.255, 3, 2],
    ]
    table = read(workbook(Data=rows), decimal=decimal)
    assert_array_equal(table.column("a"), [2.005, 2.5, 2.255])
    assert_array_equal(table.column("b"), [1.125, 1.5, 3])
    assert list(table.texts("b")) == ["1.125", "1.5", "3"]
    if decimal:
        assert_array_equal(table.column("c"), [1500, 1.5, 2])
    else:
        with pytest.raises(InputError, match="--decimal"):
            table.column("c")


def test_durations_footnotes_formulas_and_early_dates_in_a_workbook(read):
    rows = [
        ["day", "lag", "y"],
        [datetime.date(1850, 1, 1), datetime.timedelta(0), "=1+1"],
        [datetime.date(1950, 1, 1), datetime.timedelta(hours=36), "=2+2"],
        [],
        ["Note: provisional"],
    ]
    table = read(workbook(Data=rows))
    assert_array_equal(table.column("lag"), [0, 1.5])
    assert "formulas" in table.complete(["y"])[1][0]
    with pytest.raises(InputError, match=r"row 1.*before 1900"):
        table.column("day")
    assert len(read(workbook(Data=[["t", "y"], [1, 2], [], ["May 2020"]]))) == 2


def test_a_hidden_sheet_is_read_only_by_name(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Data=[["y"], [1]], Old=[["y"], [2]])))
    book["Old"].sheet_state = "hidden"
    book.save(file := io.BytesIO())
    assert [read(file.getvalue(), sheet=name).column("y")[0] for name in (None, "Old")] == [1, 2]
    with pytest.raises(InputError, match="no sheet named 'data'"):
        read(file.getvalue(), sheet="data")


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "2M", "W", "D", "h", "min", "s"])
def test_periods_in_parquet_are_their_starts(read, frequency):
    periods = pd.PeriodIndex(["1961-05-17 10:20:30", "2024-02-29", None], freq=frequency)
    fiscal = pd.period_range("2020", periods=3, freq="Q-MAR")
    table = read(pd.DataFrame({"t": periods, "fiscal": fiscal}, periods.rename("i")).to_parquet())
    for name in "ti":
        assert_array_equal(table.column(name), periods.start_time.to_numpy())
    with pytest.raises(InputError, match=r"period\[Q-MAR\]"):
        table.column("fiscal")
