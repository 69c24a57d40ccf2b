"""Many series, a batch a task."""

from collections.abc import Callable, Sequence
from typing import Any

import distributed

import covary as cv
from covary.dask.tasks import client_for, in_task, large_tasks
from covary.fitting.many.each import Batch, Outcome


def fit_each(gp: cv.GP | cv.Kernel, x: Any, y: Any, **options: Any) -> cv.Fits:
    """Run `covary.fit_each` on the workers of the current `distributed.Client`.

    Parameters
    ----------
    gp, x, y
        The model, the inputs and the observations, as for `covary.fit_each`.
    **options
        Its keyword arguments, except `run`.

    Returns
    -------
    Fits
        The fits. Series whose task Dask gave up on are listed in `failures`.

    Examples
    --------
    >>> import covary as cv
    >>> import covary.dask
    >>> from distributed import Client
    >>> series = [[1, 3, 2], [0, 2, 4]]
    >>> with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     fits = cv.dask.fit_each(cv.Wiener(), [1, 2, 3], series, noise=0)
    >>> fits.columns["wiener.variance"].round(3)
    array([2.5, 4. ])
    """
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
