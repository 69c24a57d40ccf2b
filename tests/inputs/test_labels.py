"""Every container, and every order of labelled columns or axes, gives what plain arrays give."""

import datetime as dt
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
import covary.dask
from covary import Fixed
from covary.sklearn import GPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::covary.FitWarning")


def data_array(columns):
    return xr.DataArray(
        np.column_stack(list(columns.values())), dims=("row", "column")
    ).assign_coords(column=list(columns))


# Each makes a table from a dict of arrays, and a series from one array.
CONTAINERS = {
    "dict": (dict, list),
    "records": (lambda c: np.rec.fromarrays(list(c.values()), names=list(c)), np.ma.masked_invalid),
    "pandas": (pd.DataFrame, pd.Series),
    "nullable pandas": (
        lambda c: pd.DataFrame(c).convert_dtypes(),
        lambda v: pd.Series(v).convert_dtypes(),
    ),
    "pandas on Arrow": (
        lambda c: pd.DataFrame(c).convert_dtypes(dtype_backend="pyarrow"),
        lambda v: pd.Series(v).convert_dtypes(dtype_backend="pyarrow"),
    ),
    "polars": (
        lambda c: pl.DataFrame(c, nan_to_null=True),
        lambda v: pl.Series(v, nan_to_null=True),
    ),
    "Arrow": (pa.table, lambda v: pa.array(v, from_pandas=True)),
    "Arrow batch": (pa.record_batch, lambda v: pa.chunked_array([v[:1], v[1:]])),
    "Dataset": (
        lambda c: xr.Dataset({k: ("row", v) for k, v in c.items()}),
        lambda v: xr.DataArray(v, dims="row"),
    ),
    "DataArray": (data_array, lambda v: xr.DataArray(v, dims="row")),
}

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(0, 3, (24, 3)), RNG.uniform(0, 3, (6, 3))
Y = np.sin(X[:, 0]) + X[:, 1] - 0.2 * X[:, 2] ** 2 + RNG.normal(0, 0.05, 24)
GAPPY, ERRORS = np.where(np.arange(24) == 5, np.nan, Y), RNG.uniform(0.05, 0.1, 24)
BOTH, GROUPS = np.c_[GAPPY, np.cos(Y)], np.arange(24) % 2 * 1.0
KERNEL = cv.RBF(lengthscale=Fixed([1, 2, 4]), variance=Fixed(2))
GP, PAIR = (
    cv.GP(KERNEL),
    cv.GP(KERNEL * cv.Coregional(["u", "v"], partials=Fixed([0.5]), variance=Fixed([1, 3]))),
)


class Given:
    """Data in one container. Only the first table of a call sets the order of the columns."""

    def __init__(self, container=None, order=(0, 1, 2)):
        self.make, self.order = container and CONTAINERS[container], order

    def x(self, rows=X):
        return self.table(rows, "abc", range(3))

    def new(self, rows=NEW):
        return self.table(rows, "abc", self.order)

    def outputs(self, rows):
        return self.table(rows, "uv", [j for j in self.order if j < 2])

    def table(self, rows, names, order):
        return self.make[0]({names[j]: rows[:, j].copy() for j in order}) if self.make else rows

    def series(self, values):
        return self.make[1](values.copy()) if self.make else values

    def posterior(self):
        return GP(self.x(), yerr=self.series(ERRORS)).condition(self.series(GAPPY))

    def fit(self):
        return cv.fit(GP, self.x(), self.series(GAPPY), yerr=self.series(ERRORS), noise=Fixed(0.01))


def saved(fit, folder):
    fit.save(folder / "model.json")
    return cv.load(folder / "model.json")


T = np.sort(X[:, 0])
CALLS = {
    "kernel": lambda d: KERNEL(d.x(), d.new()),
    "logpdf": lambda d: GP(d.x(), noise=d.series(ERRORS)).logpdf(d.series(GAPPY)),
    "posterior": lambda d: d.posterior()(d.new()).cov,
    "condition again": lambda d: (
        d.posterior()(d.new(), noise=1).condition(d.series(Y[:6]))(d.new(X)).mean
    ),
    "draw": lambda d: d.posterior().draw(rng=0)(d.new()),
    "one slope": lambda d: d.posterior()(cv.Slopes(d.new(), 0)).mean,
    "gradient": lambda d: d.posterior()(cv.Slopes(d.new())).mean[:, np.argsort(d.order)],
    "observed gradient": lambda d: GP(cv.Slopes(d.x()), noise=1).logpdf(d.new(X**2)),
    "averages": lambda d: (
        d.posterior()(cv.Averages(d.new(), d.x(NEW + np.array([0.5, 0, 0])))).mean
    ),
    "together": lambda d: GP(cv.Together(d.x(), cv.Slopes(d.new(), 1)), noise=1).logpdf(
        [d.series(Y), d.series(Y[:6])]
    ),
    "outputs": lambda d: PAIR(d.x(), yerr=d.outputs(np.c_[ERRORS, 2 * ERRORS])).logpdf(
        d.outputs(BOTH)
    ),
    "fit of outputs": lambda d: (
        cv.fit(PAIR, d.x(), d.outputs(BOTH), noise=Fixed(0.1)).predict(d.new()).mean
    ),
    "predict": lambda d: d.fit().predict(d.new(), yerr=d.series(ERRORS[:6])).interval(),
    "update": lambda d: d.fit().update(d.new(), d.series(Y[:6])).logpdf,
    "folds": lambda d: d.fit().cross_validate(d.series(GROUPS)).mean,
    "pickle": lambda d: pickle.loads(pickle.dumps(d.fit())).predict(d.new()).mean,
    "Likelihood": lambda d: cv.Likelihood(GP, d.x(), d.series(GAPPY), noise=0.1).value_and_grad(
        [0]
    )[1],
    "compare": lambda d: (
        cv.compare([KERNEL], d.x(), d.series(Y), noise=Fixed(0.1)).best.predict(d.new()).mean
    ),
    "variogram": lambda d: cv.variogram(d.new(X), d.series(GAPPY), reach=3, bins=3).semivariance,
    "long table": lambda d: (
        cv.fit_each(GP, d.x(), d.series(Y), by=d.series(GROUPS), noise=Fixed(0.1))[1]
        .predict(d.new())
        .mean
    ),
    "wide table": lambda d: (
        cv.fit_each(
            cv.Wiener(),
            d.series(T),
            d.outputs(BOTH) if d.make else dict(zip("uv", BOTH.T, strict=True)),
            noise=0,
        )["v"].logpdf
    ),
    "dask": lambda d: covary.dask.predict(d.fit(), d.new(), chunks=4).mean.compute(
        scheduler="sync"
    ),
    "check": lambda d: cv.check(KERNEL, d.x()).rank,
    "wiener_logpdf": lambda d: cv.wiener_logpdf(d.series(T), d.series(Y)),
    "motion": lambda d: cv.BrownianMotion()(d.series(T)).crossing_probability(d.series(Y / 9), 1),
    "picture": lambda d: (
        cv.plot.paths(d.series(T), d.series(Y), ax=Figure().subplots()).lines[0].get_xydata()
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("call", CALLS)
@settings(max_examples=3)
@given(order=st.permutations(range(3)).filter(lambda order: order != [0, 1, 2]))
@pytest.mark.exhaustive
def test_any_container_and_order_of_columns(call, container, order):
    assert_allclose(CALLS[call](Given(container, order)), CALLS[call](Given()), rtol=1e-9)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_saved_model_matches_columns_by_name(container, tmp_path):
    data = Given(container, (2, 0, 1))
    assert_allclose(
        saved(data.fit(), tmp_path).predict(data.new()).mean, Given().fit().predict(NEW).mean
    )


@pytest.mark.parametrize("container", ["pandas", "polars", "Arrow", "DataArray", "Dataset", "dict"])
def test_the_estimator_matches_columns_by_name_or_refuses(container):
    data, model = Given(container, (2, 0, 1)), GPRegressor(KERNEL, noise=Fixed(0.1))
    expected = model.fit(X, Y).predict(NEW)
    model.fit(data.x(), data.series(Y))
    assert_allclose(model.predict(data.x(NEW)), expected)
    if container in ("DataArray", "Dataset", "dict"):
        assert_allclose(model.predict(data.new()), expected)
    else:
        with pytest.raises(ValueError, match="same order"):
            model.predict(data.new())


def test_outputs_take_their_names_from_any_table():
    for make, _ in CONTAINERS.values():
        y = make({"u": BOTH[:, 0].copy(), "v": BOTH[:, 1].copy()})
        assert cv.fit(KERNEL, X, y, starts=1).outputs == ("u", "v")


def test_a_covariance_frame_is_a_matrix_with_names():
    matrix = pd.DataFrame([[0.5, 4], [1, 0.5]], index=["v", "u"], columns=["u", "v"])
    for table in (matrix, pl.from_pandas(matrix.loc[["u", "v"]])):
        factor = cv.Coregional(table)
        assert factor.names == ("u", "v")
        assert_allclose(factor.matrix, [[1, 0.5], [0.5, 4]])


HOURS = [dt.datetime(2024, 3, 30, 12), dt.datetime(2024, 3, 31, 12)]
TOKYO = pd.DatetimeIndex(HOURS, tz="Asia/Tokyo")
DAYS = 19812.5 + np.arange(2)


@pytest.mark.parametrize(
    ("column", "days", "zone"),
    [
        *((pl.Series(HOURS).cast(pl.Datetime(unit)), DAYS, None) for unit in ("ms", "us", "ns")),
        (pl.Series(HOURS).dt.date(), DAYS - 0.5, None),
        (pa.array([time.date() for time in HOURS]), DAYS - 0.5, None),
        (pa.array(HOURS, pa.timestamp("s")), DAYS, None),
        (pl.Series([dt.timedelta(hours=6), dt.timedelta(days=2)]), [0.25, 2], None),
        (pd.period_range("2024Q1", periods=2, freq="Q"), [19723, 19814], None),
        (pd.Series(pd.period_range("2024-01", periods=2, freq="M")), [19723, 19754], None),
        (TOKYO, DAYS - 9 / 24, "Asia/Tokyo"),
        (pd.Series(TOKYO), DAYS - 9 / 24, "Asia/Tokyo"),
        (pd.Series(TOKYO).convert_dtypes(dtype_backend="pyarrow"), DAYS - 9 / 24, "Asia/Tokyo"),
        (xr.DataArray(TOKYO, dims="time"), DAYS - 9 / 24, "Asia/Tokyo"),
        (list(TOKYO.to_pydatetime()), DAYS - 9 / 24, "Asia/Tokyo"),
        (pa.array(TOKYO), DAYS - 9 / 24, "Asia/Tokyo"),
        (
            pl.Series(HOURS).dt.replace_time_zone("Europe/Berlin"),
            DAYS - np.array([1, 2]) / 24,
            "Europe/Berlin",
        ),
    ],
)
def test_times_count_in_days_in_any_container(column, days, zone):
    for x in (column, {"when": column, "height": [0.5, 0.5]}):
        points = cv.GP(cv.White())(x).points
        assert_allclose(points.values[:, 0], days, rtol=1e-15)
        assert points.columns.zone == zone


def test_times_with_a_zone_and_without_do_not_mix(tmp_path):
    times = pd.date_range("2024-01-01", periods=48, freq="h")
    y, zoned = np.sin(np.arange(48) * np.pi / 12), times.tz_localize("Asia/Tokyo")
    gp = cv.GP(cv.RBF(lengthscale=Fixed(0.2), variance=Fixed(1)), 0)
    fit, naive = (cv.fit(gp, t, y, noise=Fixed(1e-6)) for t in (zoned, times))
    each = cv.fit_each(gp, pd.Series(zoned), y, by=np.zeros(48), noise=Fixed(1e-6))[0]
    for model in (fit, saved(fit, tmp_path), pickle.loads(pickle.dumps(fit)), each):
        for new in (zoned[[6]], zoned[[6]].tz_convert("UTC"), model.x[[6]], cv.Grid(zoned[[6]])):
            assert model.predict(new).mean == pytest.approx([1], abs=1e-3)
        for new in (times[[6]], times[[6]].to_numpy(), cv.Grid(times[[6]])):
            with pytest.raises(cv.InputError, match="data have a zone, and those of x have none"):
                model.predict(new)
    for use in (
        lambda: naive.predict(zoned),
        lambda: naive.update(zoned, y),
        lambda: cv.Wiener(start=times[0])(zoned + pd.Timedelta(days=1)),
        lambda: cv.BrownianMotion(start=zoned[0])(times),
        lambda: gp([HOURS[0], TOKYO[1].to_pydatetime()]),
    ):
        with pytest.raises(cv.InputError, match="zone"):
            use()


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pd.Series([1, 2, 3, 1], dtype="category"), "categories"),
        (pd.Categorical([1, 2, 3, 1]), "categories"),
        (pl.Series(list("1231"), dtype=pl.Categorical), "categories"),
        (pa.array([1, 2, 3, 1]).dictionary_encode(), "categories"),
        (pd.Series(["20200131", "20200229", "20200331", "20200430"]), "text"),
        (pd.Series(list("1231"), dtype=object), "text"),
        (pl.Series(list("1231")), "text"),
        (pa.array(list("1231")), "text"),
    ],
)
def test_labels_that_look_like_numbers_are_refused(column, cause):
    t, gp = [1.0, 2, 3, 4], cv.GP(cv.RBF().on(0), cv.Trend(0, covariates=[1]))
    for use in (
        lambda: gp({"t": t, "soil": column}),
        lambda: cv.GP(cv.RBF())(column),
        lambda: cv.GP(cv.RBF())(t).logpdf(column),
    ):
        with pytest.raises(cv.InputError, match=cause):
            use()


def test_categories_name_series_folds_and_outputs():
    names = np.array(["b", "a"] * 12)
    for labels in (pd.Series(names, dtype="category"), pl.Series(names, dtype=pl.Categorical)):
        assert list(cv.fit_each(cv.Wiener(), T, Y, by=labels)) == ["b", "a"]
        assert cv.fit(cv.Wiener(), cv.Outputs(T, labels), Y, starts=1).outputs == ("a", "b")
        fit = Given().fit()
        assert_array_equal(fit.cross_validate(labels).mean, fit.cross_validate(names).mean)


def test_masks_are_kept():
    marginal, masked = GP(X, noise=0.1), np.ma.array(Y, mask=np.isnan(GAPPY))
    assert_allclose(marginal.logpdf([masked, Y]), marginal.logpdf(np.array([GAPPY, Y])))
    with pytest.raises(cv.InputError, match=r"NaN .* row 1"):
        cv.GP(cv.RBF())(np.ma.array(np.array(HOURS, "M8[s]"), mask=[0, 1]))


def test_a_lazy_table_is_refused():
    with pytest.raises(cv.InputError, match="lazy"):
        GP(pl.LazyFrame({"a": [1.0]}))


LON, LAT = np.linspace(0, 1.1, 6), 40 + np.linspace(0, 2, 6)
FIELD = np.sin(3 * LON)[:, None] + 0.3 * LAT
MAP = xr.DataArray(FIELD, coords={"lon": LON, "lat": LAT})
SHEET = cv.GP(cv.RBF(lengthscale=Fixed([0.5, 3]), variance=Fixed(1)), 12)
FORMS = {
    "transposed": MAP.T,
    "north up": MAP.T[::-1],
    "renamed": MAP.T.rename(lon="i", lat="j"),
    "single precision": MAP.T.assign_coords(lon=LON.astype("f4"), lat=LAT.astype("f4")).rename(
        lon="i", lat="j"
    ),
    "pivot table": MAP.T[::-1].to_pandas(),
    "unnamed frame": pd.DataFrame(FIELD.T, index=LAT, columns=LON),
    "plain frame": pd.DataFrame(FIELD),
    "long series": MAP.T.to_series().sample(frac=1, random_state=0),
    "stacked": MAP.stack(cell=["lat", "lon"]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "grid", [cv.Grid(LON, LAT), cv.Grid(MAP.lon, MAP.lat)], ids=["bare", "named"]
)
def test_values_on_a_grid_go_by_their_labels(grid, form):
    values, rows = FORMS[form], cv.Grid(LON, LAT).points.values
    expected = SHEET(rows, yerr=FIELD.ravel() / 99).logpdf(FIELD.ravel())
    assert SHEET(grid, yerr=values / 99).logpdf(values) == pytest.approx(expected)
    assert cv.fit(SHEET, grid, values, noise=Fixed((values / 99) ** 2)).logpdf == pytest.approx(
        expected
    )


def test_dimension_names_alone_will_do():
    grid, bare = cv.Grid(MAP.lon / 2, MAP.lat), xr.DataArray(FIELD.T, dims=["lat", "lon"])
    marginal = SHEET(grid, noise=0.1)
    paths = xr.concat([bare, 2 * bare], "path").transpose("lat", "path", "lon")
    assert_allclose(marginal.logpdf(paths), marginal.logpdf(np.array([FIELD, 2 * FIELD])))
    assert marginal.logpdf(MAP.T[::-1]) == pytest.approx(marginal.logpdf(FIELD))


def test_named_axes_and_named_columns_are_matched():
    table = MAP.to_series().reset_index(name="z")
    fit = cv.fit(SHEET, table[["lon", "lat"]], table.z, noise=Fixed(0.1))
    expected = fit.predict(cv.Grid(LON[:4], LAT)).mean
    assert_allclose(fit.predict(cv.Grid(MAP.lat, MAP.lon[:4])).mean, expected.T)
    lazy = covary.dask.predict(fit, cv.Grid(MAP.lat, MAP.lon[:4]), chunks=3).mean
    assert_allclose(lazy.compute(scheduler="sync"), expected.T)
    assert_allclose(
        fit.predict(cv.Grid(MAP.lon[:4].rename("x"), MAP.lat.rename("y"))).mean, expected
    )
    on_grid = cv.fit(SHEET, cv.Grid(MAP.lon, MAP.lat), MAP, noise=Fixed(0.1))
    assert_allclose(on_grid.predict(table[["lat", "lon"]][:24]).mean, expected.ravel())


def test_several_fields_as_a_dataset():
    fields, grid = xr.Dataset({"v": 2 * MAP.T, "u": MAP}), cv.Grid(MAP.lon, MAP.lat)
    marginal = cv.GP(SHEET.kernel * cv.Coregional(["u", "v"]))(grid, noise=0.1)
    expected = marginal.logpdf(np.stack([FIELD, 2 * FIELD], axis=-1))
    assert marginal.logpdf(fields) == pytest.approx(expected)
    assert marginal.logpdf(fields.to_dataarray()) == pytest.approx(expected)


def test_a_series_goes_by_its_coordinates():
    times = pd.date_range("2020-01-01", periods=24)
    series, order = xr.DataArray(Y, coords={"time": times}), RNG.permutation(24)
    gp = cv.GP(cv.Matern(lengthscale=Fixed(3), variance=Fixed(1)), 0)
    expected = gp(times, noise=0.1).logpdf(Y)
    for x in (series.time, times, times.to_numpy(), pl.Series(times), cv.Grid(times)):
        for y in (series[order], series[order].to_series()):
            assert gp(x, noise=0.1).logpdf(y) == pytest.approx(expected)
            assert cv.fit(gp, x, y, noise=Fixed(0.1)).logpdf == pytest.approx(expected)
    paths = xr.concat([series, series], "path")[:, order].T
    assert_allclose(gp(series.time, noise=0.1).logpdf(paths), [expected] * 2)
    fits = cv.fit_each(gp, series.time, paths, noise=Fixed(0.1))
    assert_allclose(fits.columns["logpdf"], [expected] * 2)


def test_row_numbers_are_not_coordinates():
    shuffled, steps = pd.Series(Y).sample(frac=1, random_state=0), np.arange(24)
    marginal = cv.GP(cv.Matern())(steps, noise=0.1)
    assert marginal.logpdf(shuffled) == marginal.logpdf(shuffled.to_numpy())
    with pytest.raises(cv.InputError, match="in another order"):
        marginal.logpdf(shuffled.rename_axis("id"))


def test_pandas_rows_in_another_order_are_refused_in_every_call():
    x, turned = pd.DataFrame(X), pd.DataFrame(BOTH, columns=["u", "v"])[::-1]
    for use in (
        lambda: PAIR(x).logpdf(turned),
        lambda: cv.fit(KERNEL, x, turned),
        lambda: cv.Outputs(x, pd.Series(["u", "v"] * 12)[::-1]),
        lambda: cv.Averages(x, x[::-1] + 9),
        lambda: GP(cv.Together(x, NEW)).logpdf([turned.v, Y[:6]]),
        lambda: cv.variogram(x, turned.v),
        lambda: GPRegressor().fit(x, turned.v),
    ):
        with pytest.raises(cv.InputError, match="in another order"):
            use()


@pytest.mark.parametrize(
    "names",
    [
        ("dec_lat_va", "dec_long_va"),
        ("decimalLatitude", "decimalLongitude"),
        ("XLAT", "XLONG"),
        ("y", "station_lon"),
    ],
)
def test_latitude_first_is_refused_under_any_usual_name(names):
    kernel, places = cv.Matern(nu=0.5, lengthscale=100, lonlat=True), [[10.0, 60], [12, 60]]
    table = pd.DataFrame(places, columns=names[::-1])
    assert -100 * np.log(kernel(table)[0, 1]) == pytest.approx(111.2, abs=0.05)
    with pytest.raises(cv.DomainError, match="Give longitude first"):
        kernel(table[list(names)])


DATES = pd.date_range("2020-01-01", periods=24)
SERIES = pd.Series(Y, DATES)
ARRAY = xr.DataArray(Y, coords={"time": DATES})
LINE = cv.GP(cv.Matern(lengthscale=Fixed(3), variance=Fixed(1)).on(0), 0)


def logpdf(x, y, gp=LINE):
    return cv.fit(gp, x, y, noise=Fixed(0.1)).logpdf


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (ARRAY.time[:20], ARRAY[4:], "other coordinates along 'time'"),
        (ARRAY.time[:12], ARRAY[12:], "other coordinates along 'time'"),
        (DATES[:20], SERIES[4:], "only some of the points' dates"),
        (DATES[:20], {"u": SERIES[:20], "v": SERIES[4:]}, "only some of the points' dates"),
        ({"t": DATES[:20], "z": Y[:20]}, SERIES[4:], "only some of the points' dates"),
        (DATES + pd.Timedelta(hours=1), SERIES[::-1], "nearly the coordinates"),
        (cv.Grid(MAP.lon, MAP.lat), MAP.assign_coords(lat=LAT[::-1] + 0.01), "along 'lat'"),
        (cv.Grid(LON, LAT), MAP.assign_coords(lat=LAT[::-1] + 0.01), "nearly the coordinates"),
    ],
)
def test_labels_that_contradict_the_points_are_refused(x, y, cause):
    with pytest.raises(cv.InputError, match=rf"{cause}.*to_numpy"):
        logpdf(x, y)


def test_labels_that_do_not_claim_to_be_the_points_go_by_position():
    rows = pd.Series(Y)
    hourly = pd.Series(Y, pd.date_range("2020-01-01 12:00", periods=24, freq="h", tz="Asia/Tokyo"))
    for x, y in (
        (T[:20], rows[4:]),
        (rows[:20], rows[4:]),
        (SERIES[:-1], SERIES[1:]),  # a lagged value as the input
        (DATES + pd.DateOffset(years=1), SERIES),
        (hourly.index.tz_localize(None), hourly),
        (hourly.index.normalize(), hourly),
        (ARRAY.time, ARRAY.drop_vars("time")),
        (cv.Averages(DATES[:-1], DATES[1:]), SERIES[1:]),
        (cv.Averages(ARRAY.time[:-1], ARRAY.time[1:]), ARRAY[1:]),
        (cv.Grid(MAP.lon * 111, MAP.lat), MAP.assign_coords(lon=LON.astype("f4"))),
        (pd.Series(T), rows.groupby([np.arange(24) // 6, np.arange(24) % 6]).mean()),
    ):
        assert logpdf(x, y) == logpdf(x, y.to_numpy())


def test_dates_pair_values_in_every_call():
    expected = logpdf(DATES, Y)
    table = pd.DataFrame({"t": DATES, "z": T})
    assert logpdf(table, SERIES.sample(frac=1, random_state=0)) == pytest.approx(expected)
    each = cv.fit_each(LINE, DATES, SERIES[::-1], by=["a"] * 24, noise=Fixed(0.1))
    assert each["a"].logpdf == pytest.approx(expected)
    for x in (table, table[["t"]]):
        assert_array_equal(GPRegressor(optimizer=None, noise=1).fit(x, SERIES[::-1]).fit_.y, Y)
    twice = pd.concat([SERIES, SERIES])
    with pytest.raises(cv.InputError, match="in another order"):
        cv.fit_each(LINE, twice.index, twice[::-1], by=np.arange(48) // 24)


def test_the_levels_of_an_index_go_by_name():
    stack = MAP.stack(p=["lon", "lat"])
    table = MAP.to_series().index.to_frame()
    expected = logpdf(table.to_numpy(), FIELD.ravel(), SHEET)
    for x in ({"lon": stack.lon, "lat": stack.lat}, table, table.index, pl.from_pandas(table)):
        for y in (MAP.stack(p=["lat", "lon"]), MAP.T.to_series()):
            assert logpdf(x, y, SHEET) == pytest.approx(expected)
    unnamed = pd.MultiIndex.from_product([LON, LAT])
    assert logpdf(unnamed, FIELD.ravel(), SHEET) == pytest.approx(expected)


def test_the_fields_of_a_struct_go_by_name():
    fit = Given("polars").fit()
    struct = Given("polars", (2, 0, 1)).new().to_struct()
    for new in (struct, struct.to_arrow()):
        assert_allclose(fit.predict(new).mean, fit.predict(NEW).mean)
    model = GPRegressor(KERNEL, noise=Fixed(0.1)).fit(Given("polars").x(), Y)
    assert_allclose(model.predict(struct), model.fit_.predict(NEW).mean)


@pytest.mark.parametrize("values", [[1, 2**53 + 1], [1, 2**70]])
def test_integers_of_128_bits(values):
    assert_array_equal(LINE(pl.Series(values, dtype=pl.Int128)).x, np.array(values, float))


@pytest.mark.parametrize("x", [DATES, T])
def test_outputs_keep_integer_labels(x):
    y = xr.DataArray(BOTH, coords={"time": DATES, "station": [10, 20]})
    for each in (y, y.T):
        assert cv.fit(LINE, x, each, starts=1).outputs == ("10", "20")
        assert_array_equal(cv.fit_each(LINE, x, each)[20].y, BOTH[:, 1])


def test_zoned_times_come_back_in_a_type_that_has_a_zone(monkeypatch, tmp_path):
    zoned = DATES.tz_localize("Asia/Tokyo")
    fit = cv.fit(LINE, zoned, Y, noise=Fixed(0.1))
    expected = fit.predict(zoned[1:4]).mean
    for x in (fit.predict(zoned[:3]).x, cv.Grid(zoned[:3]).axes[0]):
        assert list(pd.DatetimeIndex(x)) == list(zoned[:3])
        assert_allclose(fit.predict(x + np.timedelta64(1, "D")).mean, expected)
        assert_allclose(fit.predict(x[1]).mean, expected[0])
        np.save(tmp_path / "x", x)
    table = fit.predict({"t": zoned[1:4]})
    assert_allclose(fit.predict(table.x).mean, expected)
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert list(fit.x) == list(zoned)
