"""Many series, a batch a task."""

from collections.abc import Callable, Sequence
from typing import Any

import distributed

import covary as cv
from covary.dask.tasks import client_for, large_tasks, one_thread
from covary.fitting.each import Batch, Outcome


def fit_each(gp: cv.GP | cv.Kernel, x: Any, y: Any, **options: Any) -> cv.Fits:
    """`covary.fit_each`, on the present client's workers."""
    client = client_for("covary.dask.fit_each")

    def run(batches: Sequence[Batch], tick: Callable[[], None]) -> list[list[Outcome]]:
        with large_tasks():
            futures = client.map(_fit, batches, pure=False, batch_size=64)
        for _ in distributed.as_completed(futures):
            tick()
        return [
            future.result()
            if future.status == "finished"
            else [Outcome(error=f"Its task failed: {future.exception()!r}")] * len(batch.series)
            for future, batch in zip(futures, batches, strict=True)
        ]

    return cv.fit_each(gp, x, y, **options, run=run)


def _fit(batch: Batch) -> list[Outcome]:
    with one_thread():
        return batch.fit()
