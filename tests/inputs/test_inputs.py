"""What users may pass, and what they are told when they may not."""

import dataclasses
import datetime
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv

F = cv.GP(cv.Matern(lengthscale=2.0), mean=1.0)
X, Y = [0, 1, 3, 7], [0.5, 1.5, 2.0, -1.0]
DATES = np.datetime64("2024-02-27") + np.array(X)
EXPECTED = F(np.array(X, dtype=float), noise=0.25).logpdf(np.array(Y))


@pytest.mark.parametrize(
    "x",
    [
        X,
        np.array(X, dtype=np.float32),
        np.array(X, dtype=np.uint8),
        np.array(X)[:, None],
        np.repeat(X, 2)[::2],
        pd.Series(X, index=[9, 8, 7, 6], dtype="Int64"),
        pd.DataFrame({"t": X}),
        pd.DataFrame({"when": DATES, "site": 2.5}),
        DATES,
        DATES.astype("datetime64[ns]"),
        DATES - DATES[0],
        DATES.tolist(),
        (DATES - DATES[0]).tolist(),
        list(pd.DatetimeIndex(DATES, tz="Asia/Tokyo")),
        pd.DatetimeIndex(DATES),
        pd.Series(pd.DatetimeIndex(DATES, tz="Asia/Tokyo")),
    ],
)
def test_forms_of_x(x):
    assert F(x, noise=0.25).logpdf(Y) == pytest.approx(EXPECTED, rel=1e-14)


@pytest.mark.parametrize("y", [Y, pd.Series(Y), pd.DataFrame({"y": Y}), np.float32(Y)])
def test_forms_of_y(y):
    assert F(X, noise=0.25).logpdf(y) == EXPECTED


@pytest.mark.parametrize(
    "noise", [{"yerr": 0.5}, {"yerr": [0.5] * 4}, {"noise": [0.16] * 4, "yerr": 0.3}]
)
def test_noise_is_a_variance_and_yerr_a_standard_error(noise):
    assert F(X, **noise).logpdf(Y) == pytest.approx(EXPECTED, rel=1e-14)


@pytest.mark.parametrize("method", ["markov", "dense"])
def test_nanosecond_stamps_keep_every_digit(method):
    offsets, new, start = np.array([1, 2, 5, 141]), np.array([3, 77]), 1_735_000_000_123_456_789
    expected = F(offsets).condition(Y)(new).mean
    assert_allclose(F(start + offsets, method=method).condition(Y)(start + new).mean, expected)
    in_days = cv.GP(cv.Matern(lengthscale=2 / 86_400e9), mean=1.0)
    stamps, later = (np.datetime64(start, "ns") + each for each in (offsets, new))
    assert_allclose(in_days(stamps, method=method).condition(Y)(later).mean, expected, rtol=1e-2)


@pytest.mark.parametrize("method", ["markov", "dense"])
def test_nanosecond_stamps_keep_them_under_any_kernel(method):
    offsets, start = np.array([1, 2, 5, 1141]), 1_735_000_000_123_456_789

    def kernel(start):
        bridge = cv.BrownianBridge(start=start, end=start + 2001)
        return cv.Wiener(start=start + 1).on(0) * cv.Matern(lengthscale=9) + bridge

    stamped, plain = cv.GP(kernel(start))(start + offsets, method=method), cv.GP(kernel(0))(offsets)
    assert_allclose(stamped.cov, plain.cov, rtol=1e-14)
    assert stamped.logpdf(Y) == pytest.approx(plain.logpdf(Y), rel=1e-12)
    assert_array_equal(cv.wiener_increments(start + offsets, start=start).var, [1, 1, 3, 1136])
    assert_allclose(cv.GP(cv.Linear() + cv.RBF())(start + offsets).std, float(start))
    with pytest.raises(cv.DomainError, match="before its start"):
        kernel(start)([start])


def test_a_wiener_process_can_start_on_a_date():
    marginal = cv.GP(cv.Wiener(start=datetime.date(2024, 2, 27)))(DATES)
    assert_array_equal(marginal.var, X)
    assert_array_equal(marginal.x, DATES)
    assert_array_equal(cv.wiener_increments(DATES, start=DATES[0]).var, [0, 1, 2, 4])
    assert cv.RandomWalk(start=DATES[0]).sample(DATES)[0] == 0


def test_a_length_can_be_a_duration():
    assert cv.RBF(lengthscale=[pd.Timedelta("36h"), 2]) == cv.RBF(lengthscale=[1.5, 2])
    assert cv.Cosine(period=np.timedelta64(1, "W")) == cv.Cosine(period=7)


def test_named_columns_are_matched_by_name():
    table, kernel = pd.DataFrame({"depth": X, "when": DATES[::-1]}), cv.RBF(lengthscale=[1, 5])
    swapped = table[["when", "depth"]]
    assert_allclose(cv.GP(kernel)(table).condition(Y)(swapped).mean, Y)
    assert_array_equal(kernel(table, swapped), kernel(table))


@pytest.mark.parametrize(
    "y",
    [
        [0.5, np.nan, 2.0, -1.0],
        [0.5, None, 2.0, -1.0],
        [0.5, pd.NA, 2.0, -1.0],
        pd.Series([0.5, None, 2.0, -1.0], dtype="Float64"),
        np.ma.array(Y, mask=[0, 1, 0, 0]),
    ],
)
def test_a_missing_value_is_unobserved(y):
    whole, part = F(X, noise=[1, 2, 3, 4]), F([0, 3, 7], noise=[1, 3, 4])
    assert whole.logpdf(y) == part.logpdf([0.5, 2, -1])
    assert_array_equal(whole.condition(y)(X).mean, part.condition([0.5, 2, -1])(X).mean)


def test_each_path_has_its_own_gaps():
    paths = np.array([Y, [np.nan] * 4, [np.nan, *Y[1:]], Y])
    for marginal in (F(X, noise=0.25), F([2]).condition([0])(X)):
        assert_allclose(marginal.logpdf(paths), [marginal.logpdf(path) for path in paths])
        assert marginal.logpdf(paths[1]) == 0
    assert F(X).condition(paths[1]) is F


def test_shapes():
    marginal = F(X)
    shapes = [marginal.sample(size).shape for size in (None, 0, 1, 3)]
    assert shapes == [(4,), (0, 4), (1, 4), (3, 4)]
    assert type(marginal.logpdf(Y)) is float
    assert marginal.logpdf([Y]).shape == (1,)
    assert F(2.5).var.shape == (1,)


def test_intervals():
    lower, upper = cv.GP(cv.White(3), mean=1)([0], noise=1).interval(0.95)
    assert (lower[0], upper[0]) == pytest.approx((1 - 2 * 1.959963985, 1 + 2 * 1.959963985))


def test_callers_arrays_are_neither_changed_nor_kept():
    x, y, noise = np.array(X, dtype=float), np.array(Y), np.full(4, 0.25)
    marginal = cv.GP(F.kernel)(x, noise=noise)
    logpdf, posterior = marginal.logpdf(y), marginal.condition(y)
    assert_array_equal([x, y], [X, Y])
    for array in (x, y, noise, marginal.mean, marginal.var, marginal.cov):
        array += 1
    assert marginal.logpdf(Y) == logpdf
    assert_array_equal(posterior([2]).mean, cv.GP(F.kernel)(X, noise=0.25).condition(Y)([2]).mean)


def test_everything_can_be_pickled():
    f = cv.GP(2 * cv.Matern().on(0) + cv.Linear() + cv.Wiener(start=-1), mean=np.sin)
    posterior = f(X, noise=0.1).condition(Y)
    for marginal in (f(DATES, yerr=0.5), posterior([2, 5], method="dense")):
        draws = marginal.sample(2, rng=0)
        assert_array_equal(pickle.loads(pickle.dumps(marginal)).sample(2, rng=0), draws)


def test_kernels_are_values():
    kernel = cv.RBF(lengthscale=np.array([1, 2]), name="trend")
    assert {kernel} == {cv.RBF(lengthscale=[1.0, 2.0], name="trend")}
    assert np.float64(2) * kernel == cv.Constant(2) * kernel
    assert sum([kernel, cv.White()]) == kernel + cv.White()
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.variance = 2
    assert kernel / 4 == kernel * 0.25
    with pytest.raises(TypeError):
        cv.RBF(2.0)


def test_a_plan_reads_as_prose():
    text = str(cv.GP(cv.RBF() + cv.Wiener())(X).plan("sample"))
    assert text.startswith("sample: dense (exact)")
    assert "not markov: RBF has no state-space form" in text
    assert "O(n³), n = 4" in text


@pytest.mark.parametrize(
    ("kernel", "columns", "obstacle"),
    [
        (cv.Linear(), 600, "600 features are too many"),
        (math.prod([cv.Matern(nu=2.5)] * 5), 1, "more than 96 entries"),
        (cv.Wiener().on(0) + cv.Wiener().on(1), 2, "different input columns"),
    ],
)
def test_structure_that_does_not_pay_is_dropped(kernel, columns, obstacle):
    plan = cv.GP(kernel)(np.random.default_rng(0).random((9, columns))).plan()
    assert plan.method == "dense"
    assert obstacle in str(plan)


PLANE = np.eye(4)
TABLE = pd.DataFrame({"a": X, "b": Y})
MISTAKES = {
    r"x holds numbers in column 0, but the data hold dates": lambda: F(DATES).condition(Y)([2024]),
    r"x holds dates in column 0, but the data hold numbers": lambda: F(X).condition(Y)(DATES),
    r"columns \['A', 'B'\], but": lambda: F(TABLE).condition(Y)(TABLE.rename(columns=str.upper)),
    r"months or years": lambda: F(np.array(X, dtype="timedelta64[M]")),
    r"start, 2024-02-28, but x is 2024-02-27": lambda: cv.Wiener(start=DATES[1])(DATES),
    r"row 0 \(y = 0.5\).* it must be 3\.": lambda: cv.GP(cv.Wiener(), mean=3)(X).condition(Y),
    r"needs a marginal": lambda: cv.plot.band(F),
    r"check needs a kernel": lambda: cv.check(F),
    r"failed on two numbers": lambda: cv.Custom(lambda s, t: s[0] * t[0])(X),
    r"x contains infinity .* row 2": lambda: F([0, 1, np.inf]),
    r"x contains NaN .* row 1": lambda: F(pd.to_datetime(["2020-01-01", None])),
    r"x holds text.*to_datetime": lambda: F(["2020-01-01"]),
    r"x must hold real numbers": lambda: F(pd.DataFrame({"a": [1], "b": ["one"]})),
    r"x holds values of type complex": lambda: F([1j]),
    r"x has rows of different lengths": lambda: F([[1, 2], [3]]),
    r"x has shape \(0,\)": lambda: F([]),
    r"x has shape \(1, 1, 1\)": lambda: F([[[1]]]),
    r"x has shape \(4,\), but the data have 4": lambda: F(PLANE).condition(Y)(Y),
    r"y has shape \(3,\), but there are 4": lambda: F(X).logpdf(Y[:3]),
    r"y is infinite in row 3": lambda: F(X).condition([0, 0, 0, -np.inf]),
    r"Condition on one path": lambda: F(X).condition([Y, Y]),
    r"noise is -1 in row 1": lambda: F(X, noise=[0, -1, 0, 0]),
    r"yerr is nan": lambda: F(X, yerr=np.nan),
    r"noise has shape \(4, 4\)": lambda: F(X, noise=PLANE),
    r"row 0 \(y = 1.0\) and row 3 \(y = 2.0\)": lambda: F([5, 1, 2, 5]).condition([1, None, 0, 2]),
    r"an earlier observation .* and row 1": lambda: F([5]).condition([1])([0, 5]).condition([0, 2]),
    r"size must be a whole number": lambda: F(X).sample(2.5),
    r"rng must be": lambda: F(X).sample(rng=-1),
    r"level must lie": lambda: F(X).interval(95),
    r"task must be one of": lambda: F(X).plan("fit"),
    r"method must be one of": lambda: F(X, method="kalman"),
    r"Matern is Markov for .* not for 2": lambda: cv.GP(cv.Matern(nu=2))(X, method="markov"),
    r"kernel must be a kernel": lambda: cv.GP(cv.RBF),
    r"not an array": lambda: cv.GP(cv.RBF(), mean=Y),
    r"np.sin rather than math.sin": lambda: cv.GP(cv.RBF(), mean=math.sin)(X),
    r"mean gave shape \(4, 4\)": lambda: cv.GP(cv.RBF(), mean=np.sin)(PLANE),
    r"mean is nan at row 0": lambda: cv.GP(cv.RBF(), mean=lambda t: t * np.nan)(X),
    r"lengthscale must be positive": lambda: cv.RBF(lengthscale=[1, 0]),
    r"nu must be one finite number": lambda: cv.Matern(nu=np.nan),
    r"variance is negative": lambda: -2 * cv.RBF(),
    r"Write Constant\(1\)": lambda: 1 + cv.RBF(),
    r"order must be a whole number": lambda: cv.IntegratedWiener(order=1.5),
    r"end \(1\) must come after": lambda: cv.BrownianBridge(start=2),
    r"after its end, 1, but x is 3 in row 2": lambda: cv.GP(cv.BrownianBridge())(X),
    r"2 values of lengthscale, but sees 4": lambda: cv.RBF(lengthscale=[1, 2])(PLANE),
    r"Spherical .* at most 3 columns": lambda: cv.GP(cv.Spherical())(PLANE),
    r"Wiener\(\).on\(0\)": lambda: cv.GP(cv.Wiener())(PLANE),
    r"asks for column 4": lambda: cv.RBF().on(4)(PLANE),
    r"different columns": lambda: cv.RBF().on([0, 0]),
    r"step must be positive": lambda: cv.RandomWalk(step=0),
    r"negative time, but t is -1 in row 0": lambda: cv.RandomWalk().sample([-1]),
    r"the limit is 1e\+14": lambda: cv.RandomWalk(step=1e-20).sample([1]),
    r"t goes back in row 1": lambda: cv.wiener_increments([2, 1]),
}


@pytest.mark.parametrize(("message", "mistake"), MISTAKES.items(), ids=MISTAKES)
def test_an_error_names_its_cause(message, mistake):
    with pytest.raises(cv.CovaryError, match=message):
        mistake()


def test_pandas_rows_whose_labels_disagree_with_their_order_are_refused():
    table = pd.DataFrame({"t": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 5], "g": list("aabb")})
    gp, turned = cv.GP(cv.Wiener(cv.Fixed(1))), table[::-1]
    for use in (
        lambda: gp(table.t).logpdf(turned.y),
        lambda: gp(table[["t"]], yerr=turned.y),
        lambda: cv.GP(cv.RBF())({"t": table.t, "u": turned.y}),
        lambda: cv.fit(gp, table.t, turned.y),
        lambda: cv.fit(gp, table.t, table.y, noise=0).cross_validate(turned.g),
        lambda: cv.fit_each(gp, table.t, table.y, by=turned.g),
    ):
        with pytest.raises(cv.InputError, match="labels of the points in another order"):
            use()
    expected = gp([1, 2, 3, 4]).logpdf([1, 3, 2, 5])
    assert gp(turned.t).logpdf(turned.y) == pytest.approx(expected)
    assert gp(table.t).logpdf(table.y.set_axis(list("wxyz"))) == pytest.approx(expected)


def test_a_start_that_is_left_out_is_the_first_date():
    days, elapsed = (
        np.array(["2024-03-01", "2024-02-28", "2024-03-05"], "M8[D]"),
        np.array([2.0, 0, 6]),
    )
    for kernel in (cv.Wiener(), cv.IntegratedWiener(), cv.FractionalBrownian(), cv.Linear()):
        assert_allclose(cv.GP(kernel)(days).cov, kernel(elapsed))
        assert_allclose(kernel(days[:1], days), kernel(elapsed[:1], elapsed))
        assert_allclose(cv.GP(kernel).draw(rng=0)(days), cv.GP(kernel).draw(rng=0)(elapsed))
    posterior = cv.GP(cv.Wiener())(days[1:]).condition([0, 3])
    assert_allclose(posterior(days[:1]).mean, 1)
    assert_allclose(cv.GP(cv.Wiener().on(1))(cv.Grid([7], days)).var, [elapsed])
    assert_array_equal(cv.wiener_increments(np.sort(days)).var, [0, 2, 4])
    assert_array_equal(*(cv.RandomWalk().sample(t, rng=0) for t in (days, elapsed)))
    assert_array_equal(*(cv.BrownianMotion()(t).sample(rng=0) for t in (days, elapsed)))
    held = cv.GP(cv.Wiener(cv.Fixed(1)), 0)
    fits = (cv.fit(held, t, [1, 0, 2], noise=cv.Fixed(1)) for t in (days, elapsed))
    assert next(fits).logpdf == pytest.approx(next(fits).logpdf)
