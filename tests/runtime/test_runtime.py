"""The compile cache and the thread pool, as new processes meet them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import covary as cv
from covary.runtime.threads import for_each, prefetch

SCORE = """
import covary as cv, numpy as np
t = np.arange(250_000.0)
print(repr(cv.GP(cv.IntegratedWiener(order={order}, variance=1e-12))(t, noise=1).logpdf(np.sin(t))))
"""


def expected(order):
    t = np.arange(250_000.0)
    return cv.GP(cv.IntegratedWiener(order=order, variance=1e-12))(t, noise=1).logpdf(np.sin(t))


@pytest.mark.exhaustive
def test_concurrent_first_starts_leave_a_cache_that_is_right_and_used(python, tmp_path):
    def score(order):
        return float(python("-c", SCORE.format(order=order), NUMBA_CACHE_DIR=str(tmp_path)))

    def cached():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, [0, 1, 0, 1])) == [expected(0), expected(1)] * 2
    before = cached()
    assert [score(0), score(1)] == [expected(0), expected(1)]
    assert before
    assert cached() == before


@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbc", 0.5)])
@pytest.mark.exhaustive
def test_a_damaged_cache_is_compiled_again(python, tmp_path, pattern, kept):
    script = "import covary as cv; print(cv.GP(cv.White())([1, 2]).sample(rng=0)[1])"
    first = python("-c", script, NUMBA_CACHE_DIR=str(tmp_path))
    damaged = {path: int(kept * path.stat().st_size) for path in tmp_path.rglob(pattern)}
    for path, size in damaged.items():
        os.truncate(path, size)
    assert python("-c", script, NUMBA_CACHE_DIR=str(tmp_path)) == first
    assert damaged
    assert all(path.stat().st_size > size for path, size in damaged.items())


def test_running_uncompiled_is_refused_in_words(python):
    script = (
        "import covary as cv\n"
        "try: cv.GP(cv.Wiener())([1, 2]).sample()\n"
        "except cv.CovaryError as error: print(error)"
    )
    assert "Unset NUMBA_DISABLE_JIT" in python("-c", script, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("home_is_writable", [True, False])
@pytest.mark.exhaustive
def test_an_install_that_cannot_be_written_to(python, tmp_path, home_is_writable):
    package = tmp_path / "covary"
    shutil.copytree(Path(cv.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the place of a folder stops even root, as permissions would not.
    (package / "compiled" / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if home_is_writable else home.touch()
    places = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    assert float(python("-c", SCORE.format(order=0), **places)) == expected(0)
    assert bool(list(tmp_path.rglob("*.nbc"))) == home_is_writable


def test_importing_loads_nothing_heavy_that_may_go_unused(python):
    loaded = python("-c", "import sys, covary; covary.GP; print(*sys.modules)").split()
    assert not {"matplotlib", "scipy.linalg", "scipy.special", "typer", "pandas", "narwhals"} & set(
        loaded
    )


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["--version"]], ids=str)
def test_help_loads_no_numerical_library(python, arguments):
    script = (
        "import sys; from covary.cli import app; app(standalone_mode=False); print(*sys.modules)"
    )
    loaded = python("-c", script, *arguments).split()
    assert "typer" in loaded
    assert not {"numpy", "numba", "scipy", "duckdb", "matplotlib"} & set(loaded)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_its_own_threads(python):
    script = """
import multiprocessing, covary as cv, numpy as np
def total(seed):
    return cv.GP(cv.Wiener())(np.arange(50_000)).sample(8, rng=seed).sum()
here = total(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(total, [0]) == here)
"""
    assert python("-c", script, COVARY_NUM_THREADS="3") == "True\n"


@pytest.mark.parametrize("kernel", [cv.Matern() + cv.Linear(), cv.RBF()], ids=str)
def test_users_threads_can_share_a_posterior(kernel):
    x = np.linspace(0, 50, 400)
    marginal = cv.GP(kernel)(x, noise=0.1).condition(np.sin(x))(x + 0.05)

    def use(seed):
        return marginal.sample(200, rng=seed).sum() + marginal.var.sum() + marginal.mean.sum()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(use, range(12))) == pytest.approx(list(map(use, range(12))), rel=1e-9)


def test_an_error_on_any_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("COVARY_NUM_THREADS", "4")
    with pytest.raises(ZeroDivisionError):
        for_each(lambda item: 1 / (item - 37), range(100))
    with pytest.raises(ZeroDivisionError):
        list(prefetch(lambda item: 1 / (item - 37), range(100)))
    assert list(prefetch(lambda item: -item, range(100))) == [-item for item in range(100)]


def test_a_device_that_is_not_there_is_named(python):
    with pytest.raises(cv.DeviceError, match="must be 'cpu' or 'cuda'"):
        cv.GP(cv.Wiener())([1], device="tpu")
    script = (
        "import covary as cv\n"
        "try: cv.fit(cv.Wiener(), [1, 2, 3], [1, 3, 2], device='cuda')\n"
        "except cv.DeviceError as error: print(error)"
    )
    assert "device='cuda' needs" in python("-c", script, CUDA_VISIBLE_DEVICES="")


def test_the_order_of_reading_changes_no_bit():
    x, new = np.random.default_rng(0).random(60), np.linspace(0, 1, 20)
    posterior = cv.GP(cv.RBF(lengthscale=0.2), cv.Trend(0))(x, noise=0.01).condition(np.sin(5 * x))
    first, second = posterior(new), posterior(new)
    mean, var = first.mean, first.var
    assert_array_equal([var, mean], [second.var, second.mean])
    assert_array_equal(first.sample(rng=1), posterior(new).sample(rng=1))


def test_a_variance_that_overflows_is_refused():
    with np.errstate(all="ignore"), pytest.raises(cv.KernelError, match="must be finite"):
        cv.GP(cv.IntegratedWiener())([1e200, 2e200], noise=0.1).condition([1, 2])
