"""What `fit` frees, what it finds, and what it says."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from covary import Fixed, Param

T = np.sort(np.random.default_rng(0).uniform(0, 50, 120))
Y = 3 + cv.GP(cv.Matern(lengthscale=4, variance=2))(T, noise=0.1).sample(rng=1)
X = np.c_[T, np.cos(T)]


@pytest.mark.parametrize(
    ("gp", "x", "options", "names"),
    [
        (cv.Matern(), T, {}, "matern.variance matern.lengthscale noise"),
        (cv.RBF(), X, {"noise": Fixed(1)}, "rbf.variance rbf.lengthscale[0] rbf.lengthscale[1]"),
        (cv.RBF(lengthscale=1), X, {"noise": T}, "rbf.variance rbf.lengthscale"),
        (
            cv.RBF(lengthscale=[Fixed(1), 2], variance=Fixed(1)),
            X,
            {"noise": 0},
            "rbf.lengthscale[1]",
        ),
        (cv.RBF(), np.c_[0 * T, T], {"noise": 0}, "rbf.variance rbf.lengthscale[1]"),
        (cv.Wiener() + cv.White(), T, {}, "wiener.variance white.variance"),
        (cv.Wiener() + cv.White(), T // 1, {}, "wiener.variance white.variance noise"),
        (cv.Wiener(), T, {"yerr": 0.1}, "wiener.variance noise"),
        (2 * cv.Wiener() * cv.Wiener(), T, {}, "constant.variance noise"),
        (
            cv.Wiener() * (cv.Linear() + cv.Constant()),
            T,
            {},
            "linear.variance constant.variance noise",
        ),
        (
            cv.Wiener() + cv.Wiener(name="late", start=-1) * cv.Linear(),
            T,
            {"noise": 0},
            "wiener.variance late.variance",
        ),
        (cv.Wiener() + cv.Constant() + cv.Linear(), T, {}, "wiener.variance linear.variance noise"),
        (cv.GP(cv.Wiener() + cv.Linear(), cv.Trend(1)), T, {}, "wiener.variance noise"),
        (cv.GP(cv.Wiener() + cv.Constant(), 0), T, {}, "wiener.variance constant.variance noise"),
        (
            cv.GP(cv.FractionalNoise(variance=Fixed(1)), Param()),
            T,
            {"noise": 0},
            "fractional_noise.hurst mean",
        ),
        (
            cv.RBF(lengthscale=Param(name="l")) + cv.RBF(lengthscale=Param(name="l")).on(0),
            T,
            {"noise": 0},
            "rbf_1.variance l rbf_2.variance",
        ),
        (cv.RBF(lengthscale=[Param(1, name="l"), Param(name="l")]), X, {}, "rbf.variance l noise"),
        (cv.Matern(nu=Param(), lengthscale=Fixed(1)), T, {}, "matern.variance matern.nu noise"),
    ],
)
def test_what_is_freed(gp, x, options, names):
    assert cv.Likelihood(gp, x, Y, **options).names == names.split()


def test_a_closed_form_with_its_standard_error():
    fit = cv.fit(cv.GP(cv.Wiener()), T, Y, noise=Fixed(0))
    variance = np.mean(np.diff(Y) ** 2 / np.diff(T))
    assert fit.params == pytest.approx({"wiener.variance": variance}, rel=1e-5)
    assert fit.stderr == pytest.approx({"wiener.variance": variance * np.sqrt(2 / 119)}, rel=1e-3)
    assert fit.aic == pytest.approx(2 * 2 - 2 * fit.logpdf)
    assert fit.logpdf == pytest.approx(fit.gp(T).logpdf(Y))


def test_least_squares_is_a_special_case():
    fit, line = cv.fit(cv.GP(cv.Constant(), cv.Trend(1)), T, Y), stats.linregress(T, Y)
    expected = [(line.intercept, line.intercept_stderr), (line.slope, line.stderr)]
    assert list(fit.coefficients) == ["constant", "x"]
    assert_allclose(list(fit.coefficients.values()), expected, rtol=1e-5)


def test_standard_errors_are_those_of_the_curvature():
    fit, ll = cv.fit(cv.Matern(), T, Y), cv.Likelihood(cv.Matern(), T, Y)
    theta, steps = np.log(list(fit.params.values())), 1e-3 * np.eye(3)
    corners = [
        [
            ll(theta + a + b) + ll(theta - a - b) - ll(theta + a - b) - ll(theta - a + b)
            for a in steps
        ]
        for b in steps
    ]
    expected = np.sqrt(np.linalg.inv(-np.array(corners) / 4e-6).diagonal()) * np.exp(theta)
    assert_allclose(list(fit.stderr.values()), expected, rtol=2e-3)


@pytest.mark.filterwarnings("ignore::covary.FitWarning")
@settings(max_examples=30)
@given(
    st.sampled_from(
        [
            cv.Matern(nu=2.5),
            cv.RBF(),
            cv.Wiener(),
            cv.IntegratedWiener(),
            cv.FractionalBrownian(),
            cv.OrnsteinUhlenbeck(),
            cv.Matern(nu=0.5) * cv.Cosine(),
        ]
    ),
    st.integers(-9, 12),
    st.integers(-12, 12),
    st.sampled_from([0, -100, 2_450_000]),
)
def test_units_and_origins_change_nothing(kernel, x_digits, y_digits, shift):
    a, b, new = 1.3 * 10.0**x_digits, -0.7 * 10.0**y_digits, np.array([7.0, 55.0])
    plain, moved = cv.fit(kernel, T, Y), cv.fit(kernel, a * (T + shift), b * (Y - shift / 100))
    assert moved.logpdf + 119 * np.log(-b) == pytest.approx(plain.logpdf, abs=1e-5)
    theirs = moved.predict(a * (new + shift))
    assert_allclose(theirs.mean / b + shift / 100, plain.predict(new).mean, rtol=1e-3)
    assert_allclose(theirs.std / -b, plain.predict(new).std, rtol=1e-3)


def test_the_same_call_gives_the_same_bits_and_row_order_hardly_matters():
    order, kernel = np.random.default_rng(0).permutation(120), cv.RBF()
    assert cv.fit(kernel, T, Y).params == cv.fit(kernel, T, Y).params
    assert cv.fit(kernel, T[order], Y[order]).params == pytest.approx(cv.fit(kernel, T, Y).params)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("true", "blank", "name"),
    [
        (cv.Periodic(period=2.3, lengthscale=0.8), cv.Periodic(), "periodic.period"),
        (cv.Oscillator(period=2.3, quality=50), cv.Oscillator(), "oscillator.period"),
        (cv.Cosine(period=2.3) + cv.Wiener(1), cv.Cosine() + cv.Wiener(), "cosine.period"),
    ],
)
def test_a_period_is_found_at_irregular_times(true, blank, name, seed):
    y = cv.GP(true)(T, noise=0.01).sample(rng=seed)
    assert cv.fit(blank, T, y).params[name] == pytest.approx(2.3, rel=0.05)


def test_a_given_period_is_kept_to_even_if_another_is_stronger():
    y = 3 * np.sin(T) + np.sin(2.9 * T) + 0.1 * np.cos(1000 * T)
    fit = cv.fit(cv.Cosine(period=2.15), T, y)
    assert fit.params["cosine.period"] == pytest.approx(2 * np.pi / 2.9, rel=0.02)


@pytest.mark.parametrize(("kernel", "rows"), [(cv.Matern(), 40_000), (cv.RBF(), 900)])
def test_trials_on_fewer_rows_end_at_the_optimum_of_all(kernel, rows):
    t = np.random.default_rng(0).uniform(0, rows / 10, rows)
    y = cv.GP(type(kernel)(lengthscale=2))(t, noise=0.1).sample(rng=0)
    fit = cv.fit(kernel, t, y)
    gradient = cv.Likelihood(kernel, t, y).value_and_grad(np.log(list(fit.params.values())))[1]
    assert abs(gradient).max() < 1e-3 * np.sqrt(rows)
    assert_allclose(list(fit.params.values()), [1, 2, 0.1], rtol=0.3)


def test_clusters_or_a_far_row_do_not_hide_a_short_scale():
    rng = np.random.default_rng(0)
    clusters = (rng.uniform(0, 1000, (6, 1, 2)) + rng.random((6, 25, 2))).reshape(-1, 2)
    for x in (clusters, np.vstack([rng.random((149, 2)), [-999, 0]])):
        y = np.sin(5 * x[:, 0]) + np.cos(5 * x[:, 1]) + 0.1 * rng.normal(size=150)
        told = cv.fit(cv.Matern(nu=2.5, lengthscale=[1, 1]), x, y, starts=1)
        assert cv.fit(cv.Matern(nu=2.5), x, y).logpdf == pytest.approx(told.logpdf, abs=1e-3)


def test_an_event_that_the_trial_rows_miss():
    t, y = np.arange(800.0), 0.01 * np.random.default_rng(0).normal(size=800)
    y[300:303] += 1, 2, 1
    told = cv.GP(cv.RBF(lengthscale=1, variance=0.01), cv.Trend())(t, noise=1e-4).logpdf(y)
    with pytest.warns(cv.FitWarning, match="row 301 "):
        assert cv.fit(cv.RBF(), t, y).logpdf > told


@pytest.mark.parametrize(
    ("kernel", "options"),
    [(cv.White(), {"noise": 50}), (cv.White(0), {}), (cv.White(Fixed(1e-9)), {})],
)
def test_white_and_noise_share_one_freedom(kernel, options):
    plain = cv.fit(cv.Matern(), T, Y).logpdf
    assert cv.fit(cv.Matern() + kernel, T, Y, **options).logpdf == pytest.approx(plain, abs=1e-4)


@pytest.mark.filterwarnings("ignore::covary.FitWarning")
@pytest.mark.parametrize(
    "kernel",
    [cv.Linear(), cv.FractionalBrownian(), cv.IntegratedWiener(), cv.Oscillator()],
    ids=repr,
)
def test_nanosecond_stamps(kernel):
    steps = np.arange(120)
    plain, stamped = cv.fit(kernel, steps, Y), cv.fit(kernel, 1_577_836_800 * 10**9 + steps, Y)
    assert stamped.logpdf == pytest.approx(plain.logpdf, abs=1e-5)
    assert stamped.stderr == pytest.approx(plain.stderr, rel=1e-2, nan_ok=True)


def test_a_tiny_noise_and_a_huge_error_bar():
    scatter = 1e-5 * np.random.default_rng(0).normal(size=120)
    assert cv.fit(cv.Linear(), T, T + scatter).noise == pytest.approx(1e-10, rel=0.3)
    fit = cv.fit(cv.RBF(), [*T, 60], [*Y, 1e6], yerr=[0.1] * 120 + [1e7])
    assert fit.params == pytest.approx(cv.fit(cv.RBF(), T, Y, yerr=0.1).params, rel=1e-3)


def test_a_priors_range_bounds_its_parameter():
    with pytest.warns(cv.FitWarning, match="lower bound, 20"):
        cv.fit(cv.Matern(lengthscale=Param(prior=stats.uniform(20, 10))), T, Y)


def test_a_prior_gives_the_posterior_mode():
    variance = Param(prior=stats.invgamma(50, scale=20))
    fit = cv.fit(cv.Wiener(variance), T, Y, noise=0)
    mode = (20 + np.sum(np.diff(Y) ** 2 / np.diff(T)) / 2) / (50 + 119 / 2 + 1)
    assert fit.params["wiener.variance"] == pytest.approx(mode, rel=1e-5)


def test_error_bars_and_missing_rows():
    yerr, y = np.linspace(0.05, 0.2, 120), Y.copy()
    y[7] = yerr[7] = np.nan
    fit, seen = cv.fit(cv.Matern(), T, y, yerr=yerr), ~np.isnan(y)
    assert fit.params == cv.fit(cv.Matern(), T[seen], y[seen], yerr=yerr[seen]).params
    latent = fit.posterior([60]).var
    assert fit.predict([60], yerr=2).var == pytest.approx(latent + fit.noise + 4)
    assert fit.predict([60]).var == pytest.approx(latent + fit.noise + np.nanmean(yerr**2))


def test_a_noise_for_each_row_stays_in_predictions():
    fit = cv.fit(cv.Matern(), T, Y, noise=np.full(120, 0.1))
    assert fit.predict([60], yerr=2).var == pytest.approx(fit.posterior([60]).var + 4.1)


def test_dates_before_1970_and_names_from_pandas():
    days = pd.Series(pd.Timestamp("1900-01-01") + pd.to_timedelta(T, unit="D"), name="day")
    fit = cv.fit(cv.Wiener(), days, pd.Series(Y, name="level"))
    assert fit.params == pytest.approx(cv.fit(cv.Wiener(), T, Y).params, rel=1e-6)
    assert str(fit).startswith("level against day: 120 observations, by the markov method")
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize(
    ("kernel", "y", "options", "message"),
    [
        (cv.Matern(), np.random.default_rng(3).normal(size=120), {}, "no better than the mean"),
        (cv.Matern(), 0 * Y + 5, {}, "never differs from its mean"),
        (cv.RBF(lengthscale=Param(bounds=(0.1, 1))), Y, {}, "upper bound, 1: .* that you gave"),
        (cv.RBF(), np.sin(T / 3).round(3), {"noise": 0}, "rougher than .* Leave the noise"),
        (
            cv.Matern(),
            np.where(T[40] == T, 15, Y),
            {},
            r"value 15 at x = 19\.5\d+ \(row 40 ",
        ),
    ],
)
def test_warnings(kernel, y, options, message):
    with pytest.warns(cv.FitWarning) as caught:
        fit = cv.fit(kernel, T, y, **options)
    assert [str(each.message) for each in caught] == list(fit.warnings)
    assert len(fit.warnings) == 1
    assert re.search(message, fit.warnings[0])
    assert {each.filename for each in caught} == {__file__}
    assert "Warning: " in fit.summary()


def test_a_column_that_does_not_matter_is_named():
    frame = pd.DataFrame({"time": np.tile(T, 2), "junk": np.repeat([0, 1], 120)})
    fit = cv.fit(cv.RBF(), frame, np.tile(Y, 2), noise=Fixed(0.1))
    assert re.search(r"Note: rbf.lengthscale\[1\] .* hardly varies\s+along junk", fit.summary())
    assert np.isnan(fit.stderr["rbf.lengthscale"]).tolist() == [False, True]


def test_many_columns_that_do_not_matter_get_one_note():
    rng = np.random.default_rng(0)
    x = rng.random((150, 20))
    fit = cv.fit(cv.Matern(nu=2.5), x, np.sin(5 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.01, 150))
    (note,) = (note for note in fit.notes if "hardly varies" in note)
    named = set(re.findall(r"x\d+", note))
    assert len(named) > 5
    assert not named & {"x0", "x1"}


def test_a_long_scale_with_a_large_variance_is_not_said_to_have_no_effect():
    x = np.random.default_rng(0).random((80, 2))
    y = cv.GP(cv.FractionalBrownian())(x, noise=0.01).sample(rng=0)
    fit = cv.fit(cv.Matern(nu=0.5, variance=Fixed(2e4)), x, y)
    assert np.ptp(fit.posterior([[0, 0.5], [1, 0.5]]).mean) > 0.2 * y.std()
    assert "drifts" in " ".join(fit.notes)
    assert "hardly varies" not in " ".join(fit.notes)


def test_a_good_seasonal_fit_has_no_warning():
    t = np.arange(120.0)
    y = 10 * np.sin(np.pi * t / 6) + 0.1 * t + np.random.default_rng(0).normal(size=120)
    fit = cv.fit(cv.Matern(nu=2.5) + cv.Matern(nu=0.5) + cv.Oscillator(), t, y)
    assert fit.params["oscillator.period"] == pytest.approx(12, rel=0.01)
    assert "the cycle never fades" in " ".join(fit.notes)


def test_an_outlier_is_named_by_its_row_among_all_and_by_fit_each_too():
    y = np.where(np.arange(120) < 3, np.nan, Y)[:45]
    y[30] += 30
    with pytest.warns(cv.FitWarning, match="row 30 ") as caught:
        cv.fit(cv.Matern(), T[:45], y)
    assert cv.fit_each(cv.Matern(), T[:45], [y]).columns["warnings"][0] == str(caught[0].message)


def test_flagged_error_bars_do_not_set_the_band():
    yerr = np.where(np.arange(120) % 40 == 7, 99.99, 0.3)
    fit = cv.fit(cv.Matern(), T, Y, yerr=yerr)
    assert fit.predict([25]).var == pytest.approx(fit.predict([25], yerr=0.3).var)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_an_output_with_too_few_values_is_refused(count):
    y = {"a": Y, "b": np.where(np.arange(120) % 30 == 0, np.cos(T), np.nan)}
    y["b"][30 * count :] = np.nan
    with pytest.raises(cv.InputError, match=f"output b has {count} values?, too few"):
        cv.fit(cv.Matern(), T, y)
    held = cv.GP(cv.Matern() * cv.Coregional(Fixed([[2, 0], [0, 1]])), 0)
    assert np.median(cv.fit(held, T, y, noise=Fixed(0.1)).predict(T, output="b").std) > 0.5


def test_a_fit_cannot_be_changed():
    fit = cv.fit(cv.RBF(), X, Y, noise=np.full(120, 0.1))
    before = fit.summary()
    for name in ("noise", "gp", "params", "logpdf", "warnings", "stderr", "posterior"):
        with pytest.raises(AttributeError, match="cannot be set"):
            setattr(fit, name, 5.0)
    for table in (fit.params, fit.stderr, pickle.loads(pickle.dumps(fit.params))):
        with pytest.raises(TypeError, match="cannot be changed"):
            table["rbf.variance"] = 1
    for array in (fit.loo().mean, fit.loo().var, fit.noise, fit.params["rbf.lengthscale"]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert fit.summary() == before


def test_ranking():
    ranking = cv.compare([cv.Wiener(), cv.Matern(), cv.RBF()], T, Y)
    assert ranking.names[0] == "Matern()"
    assert ranking.best.params == cv.fit(cv.Matern(), T, Y).params
    assert [fit.bic for fit in ranking] == sorted(fit.bic for fit in ranking)
    assert len(str(ranking).splitlines()) == 4


def test_progress_goes_to_standard_error_only_on_request(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    cv.fit(cv.Matern(), T, Y)
    assert capsys.readouterr() == ("", "")
    cv.fit(cv.Matern(), T, Y, progress=True)
    assert "evaluations" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: cv.fit(cv.RBF(), T, Y[1:]), "y has shape"),
        (lambda: cv.fit(cv.RBF(), T, [Y, Y]), "Fit one series"),
        (lambda: cv.fit(cv.RBF(), T, np.nan * Y), "nothing to fit"),
        (lambda: cv.fit(cv.RBF(), [1], [2]), "uses up all 1"),
        (lambda: cv.fit(cv.RBF(), [1, 1, 2], [1, 2, 3], noise=0), "duplicate x with different y"),
        (lambda: cv.fit(cv.RBF(), T, Y, noise=-1), "noise is -1"),
        (lambda: cv.fit(cv.RBF(), T, Y, method="markov"), "does not apply"),
        (lambda: cv.fit(cv.RBF, T, Y), "with its brackets"),
        (lambda: cv.fit(cv.GP(cv.RBF())([0]).condition([1]), T, Y), r"\.prior"),
        (
            lambda: cv.fit(cv.Wiener(Param(1, name="v")) + cv.White(Param(2, name="v")), T, Y),
            "start at 1 and 2",
        ),
        (lambda: cv.RBF(lengthscale=Param(5, bounds=(1, 2))), "outside its bounds"),
        (lambda: cv.RBF(lengthscale=Fixed(-1)), "must be positive"),
        (lambda: cv.Wiener(start=Param(0)), "cannot be fitted"),
        (lambda: Param(bounds=(2, 2)), "use Fixed"),
        (lambda: Param(prior=3), "prior must be"),
    ],
)
def test_mistakes(use, message):
    with pytest.raises(cv.CovaryError, match=message):
        use()
