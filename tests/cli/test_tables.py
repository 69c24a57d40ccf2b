"""Tables as people save them give the right values, or a message that names the remedy."""

import gzip
import os
from pathlib import Path

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from covary.cli.tables import read_table
from covary.errors import InputError

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def column(read):
    """Read these cells from a file in which nothing else hints at their spelling."""

    def column(cells, **options):
        return read("i\ty\n" + "".join(f"1\t{cell}\n" for cell in cells), **options).column("y")

    return column


def with_values(read, values, **options):
    return read("y\n" + "\n".join(map(str, values)), decimal=".", **options)


def dates(*texts):
    return np.array(texts, dtype=np.datetime64(max(texts, key=len)).dtype)


LAYOUTS = {
    "plain": "x,y\n1,2.5\n3,-4\n",
    "BOM and CRLF": "\ufeffx,y\r\n1,2.5\r\n3,-4",
    "mixed line ends": "x,y\r1,2.5\r\n3,-4\n",
    "tabs": "x\ty\n1\t2.5\n3\t-4\n",
    "bars": "x|y\n1|2.5\n3|-4\n",
    "decimal commas": "x;y\n1;2,5\n3;-4\n",
    "quoted decimal commas": 'x,y\n1,"2,5"\n3,-4\n',
    "padding": "x , y \n 1,\t2.5 \n3 , -4\n",
    "quotes": '"x", "y"\n"1", "2.5"\n"3", "-4"\n',
    "trailing separators": "x,y,\n1,2.5,\n3,-4,,,,\n,,\n",
    "empty rows": "\nx,y\n\n1,2.5\n  \n,\n3,-4\n\n",
    "comments": '# from 1958, 5" apart\n#\nx,y\n1,2.5\n# 2,7\n3,-4\n#end',
    "commented header": "# made today\n# x,y\n1,2.5\n3,-4\n",
    "tight comments": "#Means, global\n#x,y\n1,2.5\n3,-4\n",
    "title": "Global means\nx,y\n1,2.5\n3,-4\n",
    "padded title": "Global means,\n,\nx,y\n1,2.5\n3,-4\n",
    "title with a comma": "Means, global\n\nx,y\n1,2.5\n3,-4\n",
    "notes": "Station,72\nExported,2024-01-31\nx,y\n1,2.5\n3,-4\n",
    "Excel's hint": "sep=;\nx;y\n1;2,5\n3;-4\n",
    "text": 'site,x,y\n"a, ""b""\n# c",1,2.5\n#2;d,3,-4\n',
    "index": ",x,y\n0,1,2.5\n1,3,-4\n",
    "short row": "x,y,note\n1,2.5\n3,-4,late\n",
    "gzip": gzip.compress(b"x,y\n1,2.5\n3,-4\n"),
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(read, content):
    table = read(content)
    assert len(table) == 2
    assert_array_equal(table.column("x"), [1, 3])
    assert_array_equal(table.column("y"), [2.5, -4])


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("1;2,5\n3;4\n", [2.5, 4]),
        ("Title\n1.5,2\n3.5,4\n", [2, 4]),
        ("NA,NA\n3,4\n", [NAN, 4]),
        ("#N/A,2\n3,4\n", [2, 4]),
        ("north,NA\nsouth,4\n", [NAN, 4]),
        ("1\n2.5,3\n4.5,5\n", [NAN, 3, 5]),
        ("2015-05-29,2\n2015-05-30,4\n", [2, 4]),
        ("7\n8\n", [7, 8]),
        ("7", [7]),
    ],
)
def test_without_a_header_the_first_row_is_data(read, content, last):
    table = read(content)
    assert table.names == ("column_1", "column_2")[: len(table.names)]
    assert_array_equal(table.column(table.names[-1]), last)


def test_one_column(read):
    assert_array_equal(read("Title, of sorts\n\nt\n0.5\n2\n").column("t"), [0.5, 2])
    assert_array_equal(read("t\n0,5\n2\n", decimal=",").column("t"), [0.5, 2])
    assert_array_equal(read('t\n"May 29, 2015"\n').column("t"), dates("2015-05-29"))
    assert len(read("2015_149\n2015_150\n", date_format="%Y_%j")) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no data rows"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (b"PAR1\0 cut short", "Cannot read"),
        (b"\x1f\x8b cut short", "Cannot read"),
        (b"\x7fELF\0\0", "not UTF-8"),
        ("x,\N{DEGREE SIGN}C\n1,2\n".encode("latin-1"), "not UTF-8"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "data row 2: '3,4,5' has more fields"),
        ("x,y\n1,2,5\n3,4,5\n", "data row 1: '1,2,5' has more fields"),
        ("x,y\n1,2\n3,4,,,5\n", "too many fields in the row '3,4,,,5'"),
        ('x,y\n1,2\n3,"4" m\n5,6\n', "stray quotes"),
        ('x,y,note\n1,2,a\n3,4,"b\n5,6,c\n', "never closed"),
        ("t,400,500\n1,2,3\n4,5,6\n", "may be a header or data"),
        ("x,y\n1,2\n3,4\nTotal,6\n", "row of totals"),
        ("t\n0,5\n2,5\n", "--decimal"),
        ("x y\n1 200\n3 400\n", "spaces between columns, or thousands"),
        ("x,y\noops,oops\n1,2\n3,4\n", "data row 1: 'oops'.*--missing=oops"),
        ("x,y\n1,oops\nand,more\n1,2\n3,4\n", "data row 1: 'oops'"),
    ],
)
def test_files_that_are_refused(read, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(content).column("y")
    assert "table.csv" in str(caught.value)


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_names_are_only_names(read):
    read("x\n9\n", name="a1 +'.csv")
    table = read('"it\'s ""y""; --",Na\n1,it\'s\n2,3\n', name="a[1] +'.csv", missing=["it's"])
    assert_array_equal(table.column('it\'s "y"; --'), [1, 2])
    assert_array_equal(table.column("Na"), [NAN, 3])


def test_the_last_row_of_many_is_read_like_the_first(read):
    table = read("d,y\n" + "01/02/2020,1\n" * 150_000 + "01/13/2020,oops\n")
    assert_array_equal(table.column("d")[[0, -1]], dates("2020-01-02", "2020-01-13"))
    with pytest.raises(InputError, match="column 'y', data row 150001: 'oops'"):
        table.column("y")


def test_resolve(read):
    table = read("t,T,Flow rate,v,v\n1,2,3,4,5\n6,7,8,9,10\n")
    wanted = ["T", " flow RATE", "1", "5", "row"]
    assert [table.resolve(w, "--x") for w in wanted] == ["T", "Flow rate", "t", "v (5)", "row"]
    assert_array_equal(table.column("row"), [1, 2])
    assert_array_equal(read("Row\n7\n").column("row"), [7])
    for unclear in (" t", "v", "0", "6"):
        with pytest.raises(InputError, match=r"--x .*'t', 'T', 'Flow rate'"):
            table.resolve(unclear, "--x")


def test_complete_counts_each_dropped_row_once(read):
    table = read("x;y;z\n1;.;a\n;.;b\n3;-200,0;c\n4;-200;d\n5;6;\n", missing=["-200"])
    kept, reasons = table.complete(["x", "y", "row"])
    assert_array_equal(kept, [False, False, False, False, True])
    assert reasons == [
        "1 row has no x",
        "1 row has '.' for y",
        "2 rows have the missing-value code -200 for y",
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-.18", "+2.", "1E-3", "\N{MINUS SIGN}4"], [-0.18, 2, 0.001, -4]),
        (["", "NA", "n/a", "NaN", "null", ".", "-", "***", "#N/A", "1"], [NAN] * 9 + [1]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234,5", "1\N{NO-BREAK SPACE}234,5"], [1234.5, 1234.5]),
        (["20150529", "20150532"], [20150529, 20150532]),
        (["", ""], [NAN, NAN]),
    ],
)
def test_numbers(column, cells, expected):
    assert_array_equal(column(cells), np.array(expected, dtype=float), strict=True)


def test_what_settles_the_decimal_mark(read, column):
    assert column(["1,234"], decimal=",") == 1.234
    assert column(["1,234"], decimal=".") == 1234
    assert read("x,y\n1,1.234\n").column("y") == 1.234
    assert read("x;y\n0,5;1.234\n").column("y") == 1234
    assert read("x;y\n0.5;1.234\n").column("y") == 1.234
    for content in ('x,y\n1,"1,234"\n', "x;y\n18.30;1,234\n", 'x,y\n"1,2",1.234\n'):
        with pytest.raises(InputError, match="--decimal"):
            read(content).column("y")


def test_nanosecond_stamps_keep_their_digits(column):
    stamps = np.array([1700000000000000001, 1700000000000000002])
    assert_array_equal(column(stamps), stamps, strict=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2015-05-29", "NA", "1500-01-01"], ["2015-05-29", "NaT", "1500-01-01"]),
        (
            ["2015-05-29T10:30", "2015-05-29 10:30:01.5"],
            ["2015-05-29T10:30", "2015-05-29T10:30:01.5"],
        ),
        (["2015-05-29T10:30Z", "2015-05-29T12:30+02:00"], ["2015-05-29T10:30"] * 2),
        (["2015-05-29 05:30:00 -0500"], ["2015-05-29T10:30"]),
        (["2015-05-29T10:30:00.123456789Z", ""], ["2015-05-29T10:30:00.123456789", "NaT"]),
        (["2015-05-29 1:30 PM"], ["2015-05-29T13:30"]),
        (["0001-01-01", "0050-02-01"], ["0001-01-01", "0050-02-01"]),
        (["1958-03", "1958-04"], ["1958-03", "1958-04"]),
        (["2015/05/01"], ["2015-05-01"]),
        (["01.05.2015", "29.05.2015 18.00.00"], ["2015-05-01", "2015-05-29T18"]),
        (["5/1/2015 1:30 PM", "5/29/2015"], ["2015-05-01T13:30", "2015-05-29"]),
        (["01/01/2015", "01/01/2016"], ["2015-01-01", "2016-01-01"]),
        (["1 May 2015", "2 June 2015"], ["2015-05-01", "2015-06-02"]),
        (["Jan 5, 2015 10:30"], ["2015-01-05T10:30"]),
        (["05-JAN-2015"], ["2015-01-05"]),
        (["March 1958"], ["1958-03"]),
        (["20150529", "", "20150601"], ["2015-05-29", "NaT", "2015-06-01"]),
    ],
)
def test_dates(column, cells, expected):
    assert_array_equal(column(cells), dates(*expected))


@pytest.mark.parametrize(
    ("written", "unit", "options"),
    [
        ("{:%Y%m%d}.0", "D", {}),
        ("{:%Y%m%d%H}", "h", {}),
        ("{:%Y%m%d%H%M}", "m", {}),
        ("{:%m.%Y}", "M", {}),
        ("{0.day}{0:%m%Y}", "D", {"date_format": "%d%m%Y"}),
        ("{0.month}.{0.year}", "M", {"date_format": "%m.%Y"}),
    ],
)
def test_dates_that_look_like_numbers(column, written, unit, options):
    times = (np.datetime64("2015-01", unit) + np.arange(14).astype(f"m8[{unit}]")).astype("M8[us]")
    assert_array_equal(column(list(map(written.format, times.tolist())), **options), times)


@pytest.mark.parametrize("options", [{}, {"date_format": "%Y%m%d"}])
def test_one_wrong_date_does_not_turn_the_rest_into_numbers(column, options):
    with pytest.raises(InputError, match="data row 31: '20200431' is not a date like the others"):
        column(range(20200401, 20200432), **options)


def test_stamps_in_seconds_stay_numbers(column):
    stamps = 1_901_011_200.0 + 3600 * np.arange(20)
    assert_array_equal(column(stamps.astype(int)), stamps)


def test_a_date_format_leaves_numbers_and_iso_dates_alone(read):
    table = read("a,b,y\n01/02/20,2020-03-04,5\n", date_format="%d/%m/%y")
    assert [table.column(name)[0] for name in "aby"] == [*dates("2020-02-01", "2020-03-04"), 5]
    table = read("t,y\n202002,20203\n", date_format="%Y%m")
    assert [table.column(name)[0] for name in "ty"] == [*dates("2020-02"), 20203]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "about 2"], {}, "data row 2: 'about 2'.*--missing='about 2'"),
        (["1", "inf"], {}, "data row 2: 'inf' is not a finite number"),
        (["1", "2015_01"], {}, "data row 2"),
        (["0.5", "0,5"], {}, "data row 2"),
        (["0.5"], {"decimal": ","}, "decimal comma"),
        (["1"], {"decimal": ";"}, "--decimal"),
        (["12", "1,234"], {}, "data row 2: '1,234'.*--decimal"),
        (["1.234"], {}, "--decimal"),
        (["01/02/2020 10:30"], {}, "--date-format '%d/%m/%Y %H:%M' or --date-format '%m/%d"),
        (["13/02/2020", "02/13/2020"], {}, "data row 2"),
        (["2015-05-29", "2015-02-30"], {}, "data row 2"),
        (["29/05/15"], {}, "four-digit year.*--date-format"),
        (["29/05/2015", "30/05/15"], {}, "data row 2"),
        (["29/05/15"], {"date_format": "%d/%m/%Y"}, "does not fit --date-format"),
        (["29/05/15"], {"date_format": "%Q"}, "--date-format '%Q'"),
        (["18:00"], {}, "time of day.*--x row"),
        (["18.00.00"], {}, "time of day.*--x row"),
    ],
)
def test_cells_that_are_refused(column, cells, options, message):
    with pytest.raises(InputError, match=message):
        column(cells, **options)


def test_parquet(read, tmp_path):
    duckdb.connect().sql("""
        FROM (VALUES
            (0.1::DOUBLE + 0.2, 1.234::FLOAT, 1700000000000000001, DATE '2015-05-01', true, [1],
             TIMESTAMPTZ '2015-05-01 12:00:00+02', TIMESTAMP_NS '2015-05-01 00:00:00.000000001'),
            (NULL, -99.99::FLOAT, 2, NULL, false, [2], NULL, NULL)
        ) t(double, single, long, day, flag, list, zoned, fine)
    """).write_parquet(str(tmp_path / "written"))
    table = read(
        (tmp_path / "written").read_bytes(), "a[1].parquet", missing=["-99.99"], decimal=","
    )
    expected = {
        "double": [0.1 + 0.2, NAN],
        "single": [1.234, NAN],
        "long": [1700000000000000001, 2],
        "day": dates("2015-05-01", "NaT"),
        "flag": [1, 0],
        "zoned": dates("2015-05-01T10", "NaT"),
        "fine": dates("2015-05-01T00:00:00.000000001", "NaT"),
    }
    for name, values in expected.items():
        assert_array_equal(table.column(name), values)


@pytest.mark.parametrize("code", [-200, -99.99, -999, -9999, 9999, 999.9, -9.99, -1, 1e20])
@pytest.mark.parametrize("copies", [1, 900])
def test_undeclared_codes(read, code, copies):
    values = [*np.random.default_rng(0).uniform(5, 30, 100).round(1), *[code] * copies]
    with pytest.raises(InputError, match=r"data row 101.*--missing none") as caught:
        with_values(read, values).refuse_undeclared_codes("y")
    assert f"--missing={code} " in str(caught.value)
    for missing in (str(code), "none"):
        with_values(read, values, missing=[missing]).refuse_undeclared_codes("y")


def test_one_code_does_not_hide_another(read):
    values = [-9999, -999, 3, 4, 9999]
    with pytest.raises(InputError, match="--missing=-9999 "):
        with_values(read, values).refuse_undeclared_codes("y")
    with pytest.raises(InputError, match="--missing=9999 "):
        with_values(read, values, missing=["-9999", "-999"]).refuse_undeclared_codes("y")


HONEST = {
    "rain": [0] * 200 + [0.2, 1.5, 3, 12, 80],
    "signs": [-1, 0, 1] * 20,
    "labels": [-1, 1] * 20,
    "constant": [-1] * 5,
    "from -1": range(-1, 50),
    "to 999": range(1000),
    "coarse grid": range(-200, 1001, 200),
    "powers": 10.0 ** np.arange(21),
    "correlations": [-1, -0.4, -0.39, -0.38, -0.37, -0.36, 0.5],
    "heavy tail": [1] * 50 + [2, 3, 5, 9, 20, 45, 110, 380, 999],
    "rare and large": [1, 2, 3, 4, 5, 73_512],
}


@pytest.mark.parametrize("values", HONEST.values(), ids=HONEST)
def test_honest_values_are_no_codes(read, values):
    with_values(read, values).refuse_undeclared_codes("y")


@pytest.fixture
def outside():
    if "COVARY_DATA" not in os.environ:
        pytest.skip("set COVARY_DATA to a folder that holds the real data sets")
    return Path(os.environ["COVARY_DATA"])


@pytest.mark.parametrize(
    ("file", "name", "length", "first", "dropped"),
    [
        ("co2_mm_mlo.csv", "decimal date", 798, 1958.2027, []),
        ("SN_m_tot_V2.0.csv", "4", 3257, 96.7, []),
        ("DEXUSEU.csv", "DEXUSEU", 1306, 1.0994, ["55 rows have '.' for DEXUSEU"]),
        ("GLB.Ts+dSST.csv", "J-D", 143, -0.16, []),
        ("AirQualityUCI.csv", "T", 9357, 13.6, ["366 rows have the missing-value code -200 for T"]),
    ],
)
def test_real_files(outside, file, name, length, first, dropped):
    table = read_table(outside / "raw" / file, missing=["-200"])
    table.refuse_undeclared_codes(name)
    assert (len(table), table.column(name)[0], table.complete([name])[1]) == (
        length,
        first,
        dropped,
    )


@pytest.mark.parametrize(
    ("file", "names", "code"),
    [
        ("AirQualityUCI.csv", map(str, range(2, 15)), -200),
        ("SN_m_tot_V2.0.csv", ["5", "6"], -1),
        ("co2_mm_mlo.csv", ["ndays"], -1),
        ("co2_mm_mlo.csv", ["sdev"], -9.99),
        ("co2_mm_mlo.csv", ["unc"], -0.99),
    ],
)
def test_real_codes(outside, file, names, code):
    table = read_table(outside / "raw" / file)
    for name in names:
        with pytest.raises(InputError, match=f"--missing={code} "):
            table.refuse_undeclared_codes(name)


@pytest.mark.exhaustive
def test_clean_real_data_have_no_codes(outside):
    for path in outside.glob("*.csv*"):
        table = read_table(path)
        for name in set(table.names) - {"landuse", "V1"}:  # the columns of text
            table.refuse_undeclared_codes(name)
