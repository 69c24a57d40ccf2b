"""Many series, a batch a task."""

from collections.abc import Callable, Sequence
from typing import Any

import distributed

import covary as cv
from covary.dask.tasks import client_for, in_task, large_tasks
from covary.fitting.many.each import Batch, Outcome


def fit_each(gp: cv.GP | cv.Kernel, x: Any, y: Any, **options: Any) -> cv.Fits:
    """`covary.fit_each`, on the present client's workers."""
    client = client_for("covary.dask.fit_each")

    def run(work: Any, batches: Sequence[Batch], tick: Callable[[], None]) -> list[Any]:
        with large_tasks():
            futures = client.map(in_task, [work] * len(batches), batches, pure=False, batch_size=64)
        for _ in distributed.as_completed(futures):
            tick()
        finished = [future for future in futures if future.status == "finished"]
        results = dict(zip(finished, client.gather(finished), strict=True))
        return [
            results[future] if future in results else _lost(work, batch, future)
            for future, batch in zip(futures, batches, strict=True)
        ]

    return cv.fit_each(gp, x, y, **options, run=run)


def _lost(work: Any, batch: Batch, future: Any) -> list[Outcome | None]:
    """For a batch that Dask has given up, such as one that keeps killing its worker."""
    failure = Outcome(error=f"Its task failed: {future.exception()!r}")
    return [None if work is Batch.in_step else failure] * len(batch.series)
