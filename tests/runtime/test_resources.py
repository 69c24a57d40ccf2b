"""Large matrices, limits on memory and cores, and threads that users bring."""

import os
import sys
import threading
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from covary.compiled import triangular
from covary.runtime import cgroups
from covary.runtime.threads import for_each, prefetch, thread_count

RNG = np.random.default_rng(0)
X, Y = RNG.random((70, 2)), RNG.normal(size=70)


@pytest.fixture(params=[16, 23, 69])
def panels(request, monkeypatch):
    """Small matrices go the way of those that are too large for OpenBLAS."""
    from scipy.linalg import lapack

    monkeypatch.setattr(triangular, "_LARGEST_WHOLE", 10)
    monkeypatch.setattr(triangular, "_PANEL", request.param)
    monkeypatch.setattr(lapack, "dpotrf", None)
    monkeypatch.setattr(lapack, "dpotri", None)


@pytest.mark.usefixtures("panels")
def test_a_matrix_in_panels():
    gp = cv.GP(cv.Matern(lengthscale=0.3, variance=2), 0)
    signal = gp.kernel(X)
    inverse = np.linalg.inv(covariance := signal + 0.1 * np.eye(70))
    value, gradient = (ll := cv.Likelihood(gp, X, Y, noise=0.1)).value_and_grad(ll.start)
    weights = 0.5 * (np.outer(inverse @ Y, inverse @ Y) - inverse)
    assert value == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(Y))
    assert_allclose(gradient[[0, 2]], [(weights * signal).sum(), 0.1 * weights.trace()])
    posterior = gp(X, noise=0.1).condition(Y)(X)
    assert_allclose(posterior.mean, signal @ inverse @ Y, atol=1e-12)
    assert_allclose(posterior.cov, signal - signal @ inverse @ signal, atol=1e-12)


@pytest.mark.usefixtures("panels")
def test_a_singular_or_invalid_matrix_in_panels():
    x = np.sort(X[:, 0])
    assert_allclose(cv.GP(cv.RBF())(x).condition(np.sin(x))([0.5]).mean, np.sin(0.5), rtol=1e-6)
    with pytest.raises(cv.KernelError, match="not a covariance"):
        cv.GP(cv.Custom(lambda s, t: 1.0 * (abs(s - t) < 0.3)))(x).logpdf(x)


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def lay(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        cgroups.cpu_quota.cache_clear()

    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    yield lay
    cgroups.cpu_quota.cache_clear()


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step\n",
            {
                "slurm/job/step/memory.max": "max\n",
                "slurm/job/memory.max": "1000000000\n",
                "slurm/job/memory.current": "900000000\n",
                "slurm/job/memory.stat": "anon 7\ninactive_file 200000000\n",
            },
        ),
        (
            "4:memory:/job/step\n1:cpu,cpuacct:/\n",
            {
                "memory/job/memory.limit_in_bytes": "1000000000\n",
                "memory/job/memory.usage_in_bytes": "900000000\n",
                "memory/job/memory.stat": "total_inactive_file 200000000\n",
            },
        ),
    ],
)
def test_a_schedulers_limit_and_the_memory_in_use_count(groups, membership, files):
    groups(membership, files)
    with pytest.raises(cv.TooLargeError, match="needs 512 MB of memory, and only 300 MB is free"):
        cv.GP(cv.RBF())(RNG.random((8000, 2)), noise=1).logpdf(np.zeros(8000))


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_the_address_space_in_use_counts(python):
    script = """
import resource, numpy as np, psutil, covary as cv
marginal = cv.GP(cv.RBF())(np.random.default_rng(0).random((9000, 2)), noise=1)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 600_000_000,) * 2)
try: marginal.logpdf(np.zeros(9000))
except cv.TooLargeError as error: print(error)
"""
    assert "needs 648 MB" in python("-c", script)


def test_sizes_that_cannot_be_held_are_refused():
    marginal = cv.GP(cv.RBF())(cv.Grid(*[np.arange(30_000.0)] * 3))
    for name in ("mean", "var", "std"):
        with pytest.raises(cv.TooLargeError):
            getattr(marginal, name)
    with pytest.raises(cv.InputError, match="bins can be at most"):
        cv.variogram(X, Y, bins=10**10)


@pytest.mark.parametrize(
    ("membership", "files", "variables", "count"),
    [
        ("0::/\n", {"cpu.max": "max 100000\n"}, {}, 8),
        ("0::/a/b\n", {"a/cpu.max": "250000 100000\n"}, {}, 3),
        (
            "1:cpu:/\n",
            {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            {},
            1,
        ),
        ("1:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, {}, 8),
        ("", {}, {"OMP_NUM_THREADS": "1"}, 1),
        ("", {}, {"OMP_NUM_THREADS": "4,2"}, 4),
        ("", {}, {"OMP_NUM_THREADS": "1", "COVARY_NUM_THREADS": "5"}, 5),
    ],
)
def test_limits_on_cores(groups, monkeypatch, membership, files, variables, count):
    groups(membership, files)
    monkeypatch.setattr("covary.runtime.threads._visible_cores", lambda: 8)
    monkeypatch.setattr(os, "environ", variables)
    assert thread_count() == count


def test_a_kernel_may_use_another_posterior(python):
    script = """
import numpy as np, covary as cv
inner = cv.GP(cv.Matern())([0, 1, 2], noise=0.1).condition([1, 2, 1])
def scale(t): return inner(t).mean.reshape(np.shape(t))
x = np.random.default_rng(0).uniform(0, 2, 1000)
kernel = cv.Custom(lambda s, t: scale(s) * scale(t) * np.exp(-abs(s - t)))
found = cv.GP(kernel)(x, noise=1).condition(x)([0.5]).mean.item()
K = np.outer(scale(x), scale(x)) * np.exp(-abs(x[:, None] - x)) + np.eye(1000)
print(found / (scale(0.5) * scale(x) * np.exp(-abs(x - 0.5)) @ np.linalg.solve(K, x)))
"""
    assert float(python("-c", script, COVARY_NUM_THREADS="3")) == pytest.approx(1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_is_at_work(python):
    script = """
import multiprocessing, threading, numpy as np, covary as cv
inside, done = threading.Event(), threading.Event()
def waiting(s, t):
    inside.set(), done.wait()
    return np.exp(-abs(s - t))
def score(): return cv.GP(cv.RBF())([0, 1], noise=1).logpdf([0, 1])
thread = threading.Thread(target=cv.GP(cv.Custom(waiting))([0, 1]).logpdf, args=([0, 1],))
thread.start(), inside.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    try: found = pool.apply_async(score).get(100)
    finally: done.set()
print(found == score())
"""
    assert python("-c", script) == "True\n"


@pytest.mark.parametrize("first", ["", "work()"])
@pytest.mark.exhaustive
def test_a_thread_that_outlives_the_script(python, first):
    script = f"""
import threading, numpy as np, covary as cv
gp = cv.GP(cv.Wiener())
def work(): return gp(np.arange(200_000.0)).sample(4, rng=0)[3, -1]
{first}
threading.Thread(target=lambda: (threading.main_thread().join(), print(work()))).start()
"""
    expected = cv.GP(cv.Wiener())(np.arange(200_000.0)).sample(4, rng=0)[3, -1]
    assert float(python("-c", script, COVARY_NUM_THREADS="3")) == expected


def test_errstate_reaches_every_thread(monkeypatch):
    monkeypatch.setenv("COVARY_NUM_THREADS", "4")
    x = np.arange(1500.0)
    kernel = cv.Custom(lambda s, t: np.where(s == t, 1, np.sin(s - t) / (s - t)))
    with np.errstate(invalid="ignore"):
        assert_allclose(kernel(x), np.sinc((x[:, None] - x) / np.pi), atol=1e-14)


@pytest.mark.parametrize("kernel", [cv.RBF(), cv.Matern(), cv.Matern(nu=1.2)], ids=repr)
def test_underflow_is_no_error(kernel):
    x = np.sort(np.append(X[:, 0] * 10, X[:, 1] * 10 + 1e4))
    y = np.sin(x) + 0.1 * np.cos(x**2)

    def results():
        fit, ll = cv.fit(kernel, x, y), cv.Likelihood(kernel, x, y)
        new, prior = fit.predict([3.0, 5e3]), cv.GP(kernel)(x, noise=0.1)
        return [
            *(fit.summary(), kernel(x).sum(), prior.logpdf(y), prior.sample(rng=0)[0], prior.rank),
            *(new.std[1], new.cov.sum(), new.sample(rng=0)[0], fit.posterior.draw(rng=0)(1.0)),
            *(ll([0, -3, 0]), cv.variogram(fit).model[0], fit.cross_validate(2).crps),
        ]

    expected = results()
    with np.errstate(all="raise"):
        assert results() == expected


def test_work_that_a_busy_pool_never_started_is_freed():
    everyone, is_freed = threading.Barrier(thread_count()), []

    def work(_):
        everyone.wait(60)
        reference = weakref.ref(array := np.arange(9))
        assert list(prefetch(partial(np.take, array), range(9))) == list(range(9))
        del array
        is_freed.append(reference() is None)
        everyone.wait(60)

    for_each(work, range(thread_count()))
    assert all(is_freed)
