"""The points in order from coarse to fine, and their neighbours, in the kernel's metric."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.spatial import KDTree

from covary.compiled.cells import cell_codes, cell_levels
from covary.compiled.jit import Rows
from covary.inputs.arrays import Array, Index
from covary.runtime.threads import TILE, for_each, slices

_DEPTH = 62
_GROWTH = 1.25  # of the part of the order that one search tree holds
_THINNINGS, _THINNER_BY, _FINEST_SHARE = 3, 5, 0.3


def coarse_to_fine(places: Array) -> tuple[Index, Index]:
    """An order much like max-min's, and one in which points that follow each other are close.

    Cells are halved across their longest side, and each new one gives the point nearest its centre.
    """
    sizes, axes = [np.maximum(places.max(axis=0), 1e-30) * (1 + 1e-9)], []
    for _ in range(_DEPTH):
        axes.append(int(np.argmax(np.round(np.log2(sizes[-1]), 6))))
        sizes.append(sizes[-1] / (1 + (np.arange(places.shape[1]) == axes[-1])))
    codes, sides = np.empty((1, len(places)), np.int64), np.array(sizes)
    cell_codes(places, np.array([axes]), sides[None, np.arange(1, _DEPTH + 1), axes], codes)
    nearby, levels = np.argsort(codes[0], kind="stable"), np.full(codes.shape, _DEPTH)
    cell_levels(places[nearby], codes[:, nearby], sides, levels)
    shuffle = np.random.default_rng(0).permutation(len(places))
    return nearby[shuffle[np.argsort(levels[0, shuffle].astype(np.int8), kind="stable")]], nearby


def search_tree(places: Array) -> Any:
    return KDTree(places, leafsize=24, balanced_tree=False)


@dataclass(frozen=True, eq=False)
class Graph:
    """`places` are the points in the metric. -1 pads a list of neighbours."""

    places: Array
    order: Index
    nearby: Index
    count: int
    kept: dict[Any, Any] = field(default_factory=dict, init=False)
    """What solvers have made of it, such as its copy on another device."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kept": {}}

    @classmethod
    def of(cls, places: Array, count: int) -> Graph:
        return cls(places, *coarse_to_fine(places), max(1, min(count, len(places) - 1)))

    def is_like(self, places: Array) -> bool:
        """Whether the same points in another metric would have much the same neighbours."""
        pairs = self.nearby[1 :: 1 + len(places) // 500], self.nearby[: -1 : 1 + len(places) // 500]
        mine, other = (
            np.linalg.norm(p[pairs[0]] - p[pairs[1]], axis=1) + 1e-9 for p in (self.places, places)
        )
        return not len(mine) or bool(np.ptp(np.log(mine / other)) < 0.2)

    @cached_property
    def neighbours(self) -> Rows:
        """Of each point, among those before it, the nearest first."""
        return self.earlier(self.nearby, self.count, np.arange(len(self.order)))

    @cached_property
    def ranks(self) -> Index:
        ranks = np.empty_like(self.order)
        ranks[self.order] = np.arange(len(ranks))
        return ranks

    def earlier(self, rows: Index, count: int, slots: Index) -> Rows:
        """For each of `rows`, in row `slots[row]`. Each search has a few later points too."""
        out, ordered = np.full((len(rows), count), -1, np.int32), self.places[self.order]
        ranks, ends = self.ranks[rows], [len(ordered)]
        while ends[-1] > 4 * count:
            ends.append(int(ends[-1] / _GROWTH))

        def search(ends: tuple[int, int]) -> None:
            wanted = rows[(ranks < ends[0]) & (ranks >= ends[1])]
            if not len(wanted):
                return
            tree = search_tree(ordered[: ends[0]])

            def work(part: slice) -> None:
                left, asked = wanted[part], int(1.25 * count) + 3
                while len(left):
                    asked = min(asked, ends[0])
                    found = tree.query(self.places[left], asked)[1].reshape(len(left), -1)
                    is_earlier = found < self.ranks[left, None]
                    done = (is_earlier.sum(axis=1) >= count) | (asked == ends[0])
                    first = np.argsort(~is_earlier[done], axis=1, kind="stable")[:, :count]
                    chosen = np.take_along_axis(
                        np.where(is_earlier, self.order[found], -1)[done], first, 1
                    )
                    out[slots[left[done]], : chosen.shape[1]] = chosen
                    left, asked = left[~done], 2 * asked

            for_each(work, slices(len(wanted), TILE // count))

        for_each(search, list(zip(ends, [*ends[1:], 0], strict=True)))
        return out


class ConditioningSets:
    """The data to predict from: the nearest, and the nearest of ever thinner samples of them.

    Those reach across a hole, where the nearest all lie on one side.
    """

    def __init__(self, graph: Graph, count: int) -> None:
        size = len(graph.order)
        self.count, ends = min(count, size), [size]
        while len(ends) <= _THINNINGS and size > _THINNER_BY * count >= 100:
            if ends[-1] // _THINNER_BY < count / _THINNINGS:
                break
            ends.append(ends[-1] // _THINNER_BY)
        coarse = [int(self.count * (1 - _FINEST_SHARE) / (len(ends) - 1)) for _ in ends[1:]]
        bands = [graph.order[low:high] for high, low in zip(ends, [*ends[1:], 0], strict=True)]
        coarse = [min(k, len(rows)) for k, rows in zip(coarse, bands[1:], strict=True)]
        shares = [self.count - sum(coarse), *coarse]
        self._bands = [
            (rows, search_tree(graph.places[rows]), k)
            for rows, k in zip(bands, shares, strict=True)
        ]

    def of(self, places: Array) -> Rows:
        out = np.empty((len(places), self.count), np.int32)

        def work(part: slice) -> None:
            out[part] = np.hstack(
                [
                    rows[tree.query(places[part], k)[1].reshape(-1, k)]
                    for rows, tree, k in self._bands
                ]
            )

        for_each(work, slices(len(places), 2 * TILE // self.count))
        return out
