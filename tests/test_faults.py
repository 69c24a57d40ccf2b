"""Damaged or huge input, interruptions and full disks end plainly, and lose nothing."""

import contextlib
import copy
import functools
import io
import json
import operator
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import covary as cv
from covary.cli.expressions import (
    parse_kernel,
    parse_mean,
    parse_method,
    parse_motion,
    parse_setting,
)
from covary.fitting.io import storage

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

T = np.linspace(0.1, 3, 12)
NAMES = [name for name in cv.__all__ if name[0].isupper()] + ["sin", "exp", "max", "t", "pi", "inf"]
KEYWORDS = [
    *(
        "variance",
        "lengthscale",
        "nu",
        "period",
        "quality",
        "hurst",
        "order",
        "start",
        "end",
        "rate",
    ),
    *(
        "angle",
        "lonlat",
        "name",
        "bounds",
        "partials",
        "columns",
        "covariates",
        "neighbors",
        "drift",
    ),
]
ATOMS = [
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "1e308",
    "1e-320",
    "9" * 400,
    "None",
    "True",
    "'a'",
    "[]",
    "1j",
]


def _compounds(parts):
    arguments = st.lists(
        parts | st.builds("{}={}".format, st.sampled_from(KEYWORDS), parts), max_size=3
    )
    return st.one_of(
        st.builds("{}({})".format, st.sampled_from(NAMES), arguments.map(", ".join)),
        st.builds(
            "({} {} {})".format, parts, st.sampled_from(["+", "*", "/", "**", "-", "%"]), parts
        ),
        st.builds("({}).on({})".format, parts, parts),
        st.builds("[{}, {}]".format, parts, parts),
    )


texts = st.recursive(
    st.sampled_from([*ATOMS, *NAMES, "RBF()", "Matern()", "Wiener()", "Coregional(2)"]),
    _compounds,
    max_leaves=6,
) | st.text(max_size=20)


@settings(max_examples=1000)
@given(texts)
def test_any_text_gives_an_object_or_a_plain_error(text):
    for use in (
        lambda: cv.GP(parse_kernel(text))(T, noise=1).logpdf(np.sin(T)),
        lambda: cv.GP(cv.Wiener(), parse_mean(text))(T).mean,
        lambda: cv.Likelihood(cv.GP(cv.Wiener(), parse_setting(text, "mean")), T, np.sin(T)),
        lambda: cv.Likelihood(cv.Wiener(), T, np.sin(T), noise=parse_setting(text, "noise")),
        lambda: parse_motion(text)(T).sample(),
        lambda: parse_method(text),
    ):
        with contextlib.suppress(cv.CovaryError), np.errstate(all="ignore"):
            use()


@functools.cache
def saved_models():
    kernel = (
        cv.Matern(nu=cv.Fixed(2.5), lengthscale=cv.Param(1, bounds=(0.1, 9))).on(0) + cv.Wiener()
    )
    y = np.c_[np.sin(T), np.cos(T)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cv.FitWarning)
        fits = [
            cv.fit(
                cv.GP(kernel, cv.Trend(1)), T, y[:, 0], yerr=0.1, method=cv.Vecchia(3), starts=1
            ),
            cv.fit(cv.Matern(), cv.Averages(T, T + 0.1), y, noise=cv.VaryingNoise(2), starts=1),
        ]
    texts = []
    for fit in fits:
        fit.write(file := io.BytesIO())
        texts.append(json.loads(file.getvalue()))
    return texts


JUNK = [None, True, -1, 0, 10**9, 1e308, "inf", "x", [], [[]], [1, 2], {}, {"fixed": []}, ...]


def entries(owner, path=()):
    """The way to each value, and to the first and the last of a long list's."""
    keys = owner if isinstance(owner, dict) else range(len(owner))
    for key in keys if len(keys) < 7 or keys is owner else (0, -1):
        yield (*path, key)
        if isinstance(owner[key], dict | list):
            yield from entries(owner[key], (*path, key))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # sums of 1e308 overflow
@pytest.mark.parametrize("junk", JUNK, ids=str)
@pytest.mark.exhaustive
def test_a_file_that_is_wrong_but_signed_is_refused_or_usable(tmp_path, junk):
    crashes = []
    for saved in saved_models():
        head = {key: saved[key] for key in ("format", "version")}
        body = {key: value for key, value in saved.items() if key not in (*head, "sha256")}
        for *way, key in entries(body):
            owner = functools.reduce(operator.getitem, way, model := copy.deepcopy(body))
            owner[key] = junk
            if junk is ...:
                del owner[key]
            head["sha256"] = storage._digest({k: storage._text(v) for k, v in model.items()})
            (tmp_path / "model.json").write_text(json.dumps(head | model))
            try:
                fit = cv.load(tmp_path / "model.json")
                assert fit.predict([1.0]).std.size
                assert str(fit)
            except cv.CovaryError:
                pass
            except Exception as error:
                crashes.append((*way, key, repr(error)))
    assert not crashes, "\n".join(map(str, crashes))


HUGE = """
import resource, functools, numpy as np, covary as cv
from covary.cli.expressions import parse_kernel
cv.GP(cv.RBF())([0, 1]).logpdf([0, 1])
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
x = np.random.default_rng(0).random((30_000, 2))
line = cv.Linear() + cv.Constant()
for job in [
    lambda: cv.GP(cv.RBF())(x, noise=1).logpdf(x[:, 0]),
    lambda: cv.fit(cv.RBF(), x, x[:, 0]),
    lambda: cv.GP(cv.Wiener())(x[:, 0]).sample(10**6),
    lambda: cv.GP(cv.Wiener())(x[:, 0]).cov,
    lambda: cv.GP(cv.RBF())(cv.Grid(*[np.arange(5000)] * 3)).sample(),
    lambda: cv.GP(cv.RBF())(x, method=cv.Vecchia(20_000)).sample(),
    lambda: cv.GP(cv.RBF(), cv.Trend(12))(np.zeros((5, 30))),
    lambda: sum([cv.RBF()] * 100_000),
    lambda: functools.reduce(lambda k, _: (k + k) * k, range(99), cv.RBF()),
    lambda: functools.reduce(lambda k, _: k.on(0), range(5000), cv.RBF()),
    lambda: cv.fit(np.prod([line] * 40), x[:9], x[:9, 0]),
    lambda: cv.GP(np.prod([cv.Matern() + cv.Wiener() + line] * 40))(x[:, 0]).sample(),
    lambda: parse_kernel("(" * 5000 + ")" * 4000),
    lambda: parse_kernel("9**9**9**9 * RBF()"),
    lambda: cv.Coregional(10**6),
]:
    try:
        job()
    except cv.CovaryError as error:
        print(type(error).__name__)
"""


@on_posix
def test_huge_jobs_are_refused_within_a_cap_on_memory_and_time(python):
    expected = ["TooLargeError"] * 6 + ["InputError"] + ["KernelError"] * 4
    expected += ["TooLargeError", "InputError", "KernelError", "KernelError"]
    assert python("-c", HUGE).split() == expected


@pytest.mark.parametrize("combine", [sum, np.prod, lambda ks: sum(k * cv.Cosine() for k in ks)])
@pytest.mark.exhaustive
def test_kernels_near_the_limits_work(combine):
    parts = [cv.Matern(lengthscale=1 + k) for k in range(500)]
    kernel = combine(np.array(parts, dtype=object))
    law = pickle.loads(pickle.dumps(cv.GP(kernel)))(T, noise=0.1)
    matrix = kernel(T) + 0.1 * np.eye(12)
    assert law.logpdf(0 * T) == pytest.approx(-0.5 * np.linalg.slogdet(2 * np.pi * matrix)[1])
    ll = cv.Likelihood(kernel.rebuilt(lambda leaf: leaf), T, np.sin(T), noise=0.1)
    assert np.isfinite(ll.value_and_grad(np.zeros(len(ll.names)))[1]).all()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib(backend, tmp_path):
    fit = cv.fit(cv.Matern(), T, np.sin(3 * T), noise=cv.Fixed(0.01))
    joblib.dump(fit, tmp_path / "fit.joblib")
    loaded, ll = joblib.load(tmp_path / "fit.joblib"), cv.Likelihood(fit.gp, T, np.sin(3 * T))

    def use(seed):
        return loaded.posterior.derivative()([1, 2]).sample(rng=seed) + ll(ll.start + seed)

    with joblib.Parallel(2, backend=backend) as parallel:
        found = parallel(map(joblib.delayed(use), range(4)))
    assert_allclose(found, list(map(use, range(4))), rtol=1e-12)


LONG = """
import sys, numpy as np, covary as cv
x = np.random.default_rng(0).random((300_000, 2))
jobs = {{
    "draws": lambda n: [0 for _ in cv.GP(cv.Matern())(np.arange(1000)).batches(30 * n)],
    "fit": lambda n: cv.fit(cv.Matern() + cv.Oscillator(), x[:n, 0], x[:n, 1], starts=n // 50),
    "vecchia": lambda n: cv.GP(cv.Matern())(x[:n], method=cv.Vecchia(150)).logpdf(x[:n, 0]),
}}
before = jobs["{job}"](50)
print("ready", flush=True)
try:
    jobs["{job}"](300_000)
except KeyboardInterrupt:
    print(str(jobs["{job}"](50)) == str(before))
"""


@on_posix
@pytest.mark.parametrize("job", ["draws", "fit", "vecchia"])
@pytest.mark.exhaustive
def test_ctrl_c_stops_a_long_run_and_leaves_the_library_usable(job):
    script = "import signal; signal.signal(2, signal.default_int_handler)\n" + LONG.format(job=job)
    command = [sys.executable, "-W", "ignore", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0] == "True\n"


@on_posix
def test_a_full_disk_leaves_the_old_file(python, tmp_path):
    script = """
import resource, numpy as np, covary as cv
t = np.arange(2000.0)
fit = cv.fit(cv.Wiener(), t, np.sin(t / 9), noise=0)
fit.save("model.json")
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
try:
    fit.update([2000], [1]).save("model.json")
except OSError as error:
    print(error)
"""
    assert python("-B", "-c", script).startswith("Cannot write model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
    assert len(cv.load(tmp_path / "model.json").y) == 2000
