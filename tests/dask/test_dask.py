"""On a real cluster of worker processes, on loopback."""

import os
import threading
import time

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import threadpoolctl
from catalogue import many_series
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
import covary.dask
from covary.runtime.threads import thread_count

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

X = np.random.default_rng(0).random((3000, 2))
Y = cv.GP(cv.Matern(lengthscale=0.2))(X, noise=0.05, method=cv.Vecchia()).sample(rng=0)
TIMES = np.linspace(0, 1, 65)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 10}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("marginal", "options"),
    [
        (cv.GP(cv.Wiener(), lambda t: 2 * t)(TIMES), {}),
        (cv.GP(cv.Matern(lengthscale=0.1))(cv.Grid(TIMES[:9], TIMES[:12])), {"antithetic": True}),
        (cv.GP(cv.Matern())([0.5], noise=0.1).condition([3])(TIMES), {"dtype": "f4"}),
        (cv.BrownianMotion(drift=[0, 1])(TIMES), {"sobol": "bridge"}),
    ],
)
@pytest.mark.exhaustive
def test_the_same_paths_for_any_chunks_and_workers(client, marginal, options):
    expected = marginal.sample(50, rng=4, **options)
    for chunks, scheduler in ((7, client), ("auto", client), ({0: 13, 1: 5}, "threads")):
        paths = cv.dask.sample(marginal, 50, rng=4, chunks=chunks, **options)
        assert (paths.shape, paths.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(paths.compute(scheduler=scheduler), expected)


def test_a_generator_moves_on_and_a_lazy_array_does_not(client):
    marginal, ours, theirs = cv.GP(cv.Wiener())(TIMES), *map(np.random.default_rng, (1, 1))
    for _ in range(2):
        assert_array_equal(
            cv.dask.sample(marginal, 9, rng=ours, chunks=2), marginal.sample(9, rng=theirs)
        )
    unseeded = cv.dask.sample(marginal, 9, chunks=2)
    assert_array_equal(unseeded, unseeded)


def test_an_ensemble_beyond_memory_is_lazy_and_goes_to_zarr(client, tmp_path):
    marginal = cv.GP(cv.Wiener())(TIMES)
    paths = cv.dask.sample(marginal, 10**10, rng=0, chunks=10**6)
    last = paths[-3:].compute()
    assert_array_equal(last, marginal.sample(3, rng=0, first=10**10 - 3))
    cv.dask.sample(marginal, 100, rng=0, chunks=30).to_zarr(tmp_path / "paths.zarr")
    assert_array_equal(da.from_zarr(tmp_path / "paths.zarr"), marginal.sample(100, rng=0))


@pytest.mark.parametrize(
    "method", [None, cv.dask.Vecchia(10, partition=100)], ids=["dense", "vecchia"]
)
@pytest.mark.exhaustive
def test_predictions_in_chunks(client, method):
    fit = cv.fit(cv.Matern(), X[:250], Y[:250], method=method)
    grid = cv.Grid(TIMES[::-3], TIMES[::2])
    for x, lazy in ((grid, grid), (X[:99], X[:99]), (X[:99], da.from_array(X[:99], (40, 1)))):
        for law, latent in ((fit.predict(x), False), (fit.posterior(x), True)):
            found = dask.compute(*cv.dask.predict(fit, lazy, chunks=15, latent=latent))
            assert_allclose(found, [law.mean, law.var], rtol=0, atol=1e-10)


def test_a_model_is_opened_once_on_each_worker_and_its_tasks_have_one_thread(client, tmp_path):
    class Witness:
        def __reduce__(self):
            return opened, ()

        def __call__(self, t):
            pools = threadpoolctl.threadpool_info()
            return 0 * t + max(
                thread_count(),
                *(pool["num_threads"] for pool in pools if pool["user_api"] == "blas"),
            )

    def opened():
        witness = Witness()
        with (tmp_path / "opened").open("a") as file:
            print(os.getpid(), file=file)
        return witness

    prediction = cv.dask.predict(cv.GP(cv.Wiener(), Witness()), np.arange(400), chunks=4)
    assert_array_equal(prediction.mean, 1)
    openings = (tmp_path / "opened").read_text().split()
    assert all(openings.count(str(pid)) == 1 for pid in client.run(os.getpid).values())


@pytest.mark.exhaustive
def test_vecchia_in_partitions(client, tmp_path):
    gp = cv.GP(
        cv.Matern(lengthscale=[0.1, 0.3]) + cv.White(0.01) + cv.Cosine(period=2).on(0), cv.Trend(1)
    )
    x, errors = np.vstack([X[:-9], X[:9]]), np.linspace(0.1, 0.2, len(X))
    ours, local = (
        cv.Likelihood(gp, x, Y, noise=0.1, yerr=errors, method=method)
        for method in (cv.dask.Vecchia(8, partition=700), cv.Vecchia(8))
    )
    with distributed.get_task_stream() as stream:
        found = ours.value_and_grad(local.start)
    assert len(stream.data) >= 3 * 5
    assert_allclose(np.append(*found), np.append(*local.value_and_grad(local.start)), rtol=1e-10)
    fit = cv.fit(cv.Matern(), X, Y, method=cv.dask.Vecchia(8, partition=2000))
    fit.save(tmp_path / "model.json")
    assert cv.load(tmp_path / "model.json").loo().rmse == pytest.approx(fit.loo().rmse, rel=1e-10)


def test_a_fit_outlives_its_client(client):
    with distributed.Client(client.cluster):
        fit = cv.fit(cv.Matern(), X[:300], Y[:300], method=cv.dask.Vecchia(8, partition=200))
    local = fit.gp(X[:300], noise=fit.noise, method=cv.Vecchia(8)).condition(Y[:300])
    assert_allclose(fit.posterior(X[-5:]).mean, local(X[-5:]).mean, rtol=1e-10)


def test_one_column_of_a_dask_array_stays_a_column(client):
    posterior = cv.GP(cv.Matern(), lambda x: np.sin(x[:, 0]))(X[:9, :1]).condition(Y[:9])
    found = cv.dask.predict(posterior, da.from_array(X[:50, :1], chunks=20)).mean.compute()
    assert_allclose(found, posterior(X[:50, :1]).mean)


def test_many_series(client):
    times, values, _ = many_series(cv.Matern(), 150)
    values[70] = []
    ours, local = (each(cv.Matern(), times, values) for each in (cv.dask.fit_each, cv.fit_each))
    assert list(ours.failures) == [70]
    for name, column in local.columns.items():
        assert_array_equal(ours.columns[name], column)


@pytest.mark.exhaustive
def test_a_worker_that_is_lost_changes_no_result(client):
    def lose_a_worker():
        """As soon as it is at work."""
        while not (busy := [worker for worker, keys in client.processing().items() if keys]):
            time.sleep(0.005)
        os.kill(pids[busy[0]], 9)

    marginal = cv.GP(cv.Wiener(), lambda t: 0 * t)(np.linspace(0, 1, 1000))
    times, values, _ = many_series(cv.Matern(), 300)
    ll = cv.Likelihood(
        cv.Matern(lengthscale=0.2, variance=1),
        X,
        Y,
        noise=0.1,
        method=cv.dask.Vecchia(60, partition=150),
    )
    for job in (
        lambda: cv.dask.sample(marginal, 200_000, rng=0, chunks=2000).max(axis=1).compute(),
        lambda: cv.dask.fit_each(cv.Matern(), times, values).columns["logpdf"],
        lambda: np.append(*ll.value_and_grad(ll.start)),
    ):
        client.wait_for_workers(2)
        expected, pids = job(), client.run(os.getpid)
        (loser := threading.Thread(target=lose_a_worker, daemon=True)).start()
        assert_array_equal(job(), expected)
        loser.join(5)
        assert set(client.run(os.getpid).values()) != set(pids.values())


def test_no_cluster(python):
    script = (
        "import covary as cv\n"
        "try: cv.dask.fit_each(cv.Matern(), [[1]], [[1]])\n"
        "except cv.InputError as error: print(error)"
    )
    assert "needs a cluster" in python("-c", script)


@pytest.mark.parametrize(
    "x", [np.linspace(0, 9, 7), cv.Grid(np.linspace(0, 9, 7))], ids=["rows", "grid"]
)
def test_predictions_of_several_outputs(x):
    t = np.linspace(0, 9, 30)
    gp = cv.GP(cv.Matern(lengthscale=cv.Fixed(2)) * cv.Coregional(cv.Fixed([[1, 1], [1, 4]])))
    fit = cv.fit(gp, t, np.c_[np.sin(t), 5 + np.cos(t)], noise=cv.Fixed(0.1))
    rows = np.linspace(0, 9, 7)
    for new in (x, cv.Outputs(x, 1), cv.Slopes(x), da.from_array(rows, 3)):
        model = fit.posterior
        expected = model(rows if isinstance(new, da.Array) else new)
        found = dask.compute(*covary.dask.predict(model, new, chunks=3), scheduler="sync")
        assert_allclose(found, [expected.mean, expected.var])
    assert_allclose(covary.dask.predict(fit, x).var.compute(scheduler="sync"), fit.predict(x).var)
