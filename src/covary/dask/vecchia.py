"""Vecchia's sums, a partition of the points a task."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.sizeof import sizeof

import covary as cv
from covary.dask.tasks import client_for, in_task, large_tasks
from covary.errors import InputError
from covary.inputs.arrays import Array, Index, as_count, at_rows
from covary.parameters import Gradient
from covary.runtime.devices import CPU
from covary.runtime.threads import ALONE, slices
from covary.solvers.vecchia.graph import Graph
from covary.solvers.vecchia.regressions import Derivatives, Partition, Regressions, Sums


@dataclass(frozen=True)
class Vecchia(cv.Vecchia):
    """`covary.Vecchia`, with the likelihood and its gradient summed on a Dask cluster.

    It uses the workers of the current `distributed.Client`.

    Parameters
    ----------
    neighbors, prediction_neighbors, graph
        As for `covary.Vecchia`.
    partition
        The number of points in one task. Data with no more than that stay in this process.

    Examples
    --------
    >>> import covary as cv
    >>> import covary.dask
    >>> method = cv.dask.Vecchia(neighbors=30, partition=50_000)
    >>> round(cv.GP(cv.Wiener())([1, 2], method=method).logpdf([0, 0]), 4)  # needs no cluster
    -1.8379
    """

    partition: int = 50_000
    _clients: set[str] = field(default_factory=set, kw_only=True, repr=False, compare=False)
    """Those that it has used. A fit outlives its cluster, and then does its sums here."""

    def __post_init__(self) -> None:
        super().__post_init__()
        as_count(self.partition, "partition", least=1)

    def shared_out(self, whole: Regressions, graph: Graph) -> Sums:
        if len(graph.order) <= self.partition or ALONE.get():  # a task must not wait for tasks
            return whole
        if whole.device is not CPU:
            raise InputError("Give a cluster's Vecchia or device='cuda', not both.")
        try:
            client = client_for("covary.dask.Vecchia")
        except InputError:
            if self._clients:
                return whole
            raise
        self._clients.add(client.id)
        if (key := (client.id, self.partition)) not in graph.kept:
            parts = slices(len(graph.order), self.partition)
            graph.kept[key] = [_Partition(client, whole.partition, part) for part in parts]
        return _Summed(client, graph.kept[key], whole)


class _Partition:
    """Nearby points, and then those of their neighbours that are elsewhere. It is sent once."""

    def __init__(self, client: Any, whole: Partition, part: slice) -> None:
        self.responses = whole.visits[part]
        neighbours = whole.neighbours[self.responses]
        places = np.full(len(whole.visits) + 1, -1, np.int32)
        places[neighbours] = 0
        places[self.responses] = places[-1] = -1  # the last is for missing neighbours
        self.rows: Index = np.append(self.responses, np.flatnonzero(places == 0))
        places[self.rows] = np.arange(len(self.rows))
        arrays = (
            whole.columns.take(self.rows, axis=1),
            places[neighbours],
            np.arange(len(self.responses)),
        )
        with large_tasks():
            self.partition = client.submit(Partition, *arrays, pure=False)


class _Summed:
    def __init__(self, client: Any, partitions: list[_Partition], whole: Regressions) -> None:
        self._client, self._partitions, count = client, partitions, len(partitions)
        self._whole = whole
        self._regressions = client.map(
            in_task,
            [_regress] * count,
            [part.partition for part in partitions],
            [at_rows(whole.diagonal, part.rows) for part in partitions],
            [whole.formula] * count,
            pure=False,
        )

    def innovations(self, paths: Array) -> tuple[Array, Array]:
        if self._client.status != "running":
            return self._whole.innovations(paths)
        innovations, scale = np.empty(paths.shape), np.empty(paths.shape[1])
        for part, found in self._each(Regressions.innovations, paths):
            innovations[:, part.responses], scale[part.responses] = found
        return innovations, scale

    def derivatives(self, paths: Array, in_kernel: bool) -> Derivatives:
        if self._client.status != "running":
            return self._whole.derivatives(paths, in_kernel)
        precision, in_noise = np.zeros((2, paths.shape[1]))
        total = Derivatives(np.zeros(paths.shape), precision, in_noise, Gradient())
        for part, found in self._each(Regressions.derivatives, paths, in_kernel):
            for whole, addend in zip(total[:-1], found, strict=False):
                whole[..., part.rows] += addend
            total.gradient.merge(found.gradient)
        return total

    def _each(self, method: Any, paths: Array, *options: bool) -> Any:
        """In order, so that the number of workers changes no bit."""
        shares = [paths.take(part.rows, axis=1) for part in self._partitions]
        with large_tasks():
            methods = [method] * len(shares)
            others = ([each] * len(shares) for each in options)
            futures = self._client.map(
                in_task, methods, self._regressions, shares, *others, pure=False
            )
        return zip(self._partitions, self._client.gather(futures), strict=True)


def _regress(partition: Partition, diagonal: Array, formula: Any) -> Regressions:
    regressions = Regressions(formula, partition, diagonal)
    regressions.found  # noqa: B018 (for both of the calls that follow)
    return regressions


# So that the scheduler takes tasks to these, and not the other way round.
sizeof.register(Partition)(lambda partition: partition.neighbours.nbytes + partition.columns.nbytes)
sizeof.register(Regressions)(lambda regressions: 3 * sizeof(regressions.partition))
