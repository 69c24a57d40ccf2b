"""What Dask adds, on a local cluster with a worker a core: python benchmarks/cluster.py"""

import os

import dask
import distributed
import numpy as np
import scattered
from timing import NOISE, best_times, milliseconds, series

import covary as cv

TASKS = 1000


def contests():
    """Each gives its name, its number of tasks, and the job on the cluster and in this process."""
    short, long = (cv.GP(cv.Wiener())(np.arange(1, count + 1)) for count in (10, 1000))
    yield (
        "one Wiener path of 10 steps a task",
        TASKS,
        lambda: cv.dask.sample(short, TASKS, rng=0, chunks=1).compute(),
        lambda: short.sample(TASKS, rng=0),
    )
    yield (
        "the maxima of 2e6 Wiener paths of 1,000 steps",
        125,
        lambda: cv.dask.sample(long, 2 * 10**6, rng=0, chunks=16_000).max(axis=1).compute(),
        lambda: [paths.max(axis=1) for paths in long.batches(2 * 10**6, rng=0)],
    )

    x, y = scattered.scatter(10**6)
    posterior = scattered.PROCESS(x[:300], noise=NOISE).condition(y[:300])
    grid = cv.Grid(*[np.linspace(0, 1, 1448)] * 2)
    yield (
        "mean and variance on a 1,448² grid, from 300 data",
        16,
        lambda: dask.compute(*cv.dask.predict(posterior, grid, chunks=362)),
        lambda: ((law := posterior(grid)).mean, law.var),
    )
    shared, local = (
        cv.Likelihood(scattered.PROCESS, x, y, noise=NOISE, method=method)
        for method in (cv.dask.Vecchia(30), scattered.METHOD)
    )
    yield (
        "Vecchia value and gradient, n = 1e6",
        60,
        lambda: shared.value_and_grad(local.start),
        lambda: local.value_and_grad(local.start),
    )
    times, values = zip(*(series(1024, seed) for seed in range(64)), strict=True)
    kernel = cv.Matern() + cv.Matern(nu=0.5)
    yield (
        "64 series of 1,024 points, two Matérn terms",
        9,
        lambda: cv.dask.fit_each(kernel, times, values),
        lambda: cv.fit_each(kernel, times, values),
    )


def main():
    print(f"{os.cpu_count()} workers, dask {dask.__version__}\n")
    print("| Work | Tasks | Cluster, ms | One process, ms |\n|---|--:|--:|--:|")
    with distributed.Client(n_workers=os.cpu_count(), threads_per_worker=1, host="127.0.0.1"):
        for name, tasks, shared, local in contests():
            times = best_times({"shared": shared, "local": local}).values()
            print(f"| {name} | {tasks:,} | {' | '.join(map(milliseconds, times))} |", flush=True)


if __name__ == "__main__":
    main()
