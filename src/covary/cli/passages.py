"""`covary sample --barrier`: one row a path, on what it did in continuous time."""

import re
from typing import BinaryIO

import numpy as np

import covary as cv
from covary.cli import places
from covary.cli.common import say
from covary.cli.expressions import parse_motion
from covary.cli.output import Ensemble
from covary.inputs.arrays import Array
from covary.wiener.crossings import BrownianPaths


def write_passages(ensemble: Ensemble, barriers: list[float], file: BinaryIO) -> None:
    source, total = ensemble.source, 0.0
    if not isinstance(source, BrownianPaths):
        raise cv.InputError("--barrier is for a BrownianMotion or a GeometricBrownianMotion.")
    if len(barriers) > 2:
        raise cv.InputError("Give --barrier once for a level, or twice for an interval.")
    barriers = sorted(barriers)
    for batch, drawn in ensemble.draws("Drawing"):
        paths = drawn[:, :, 0]
        chances = source.crossing_probability(paths, barriers)
        columns = {
            "path": np.arange(batch.start, batch.stop),
            "last": paths[:, -1],
            **_drawn_columns(source, paths, barriers, rng=ensemble.seed, first=batch.start),
            "crossing_probability": chances,
        }
        if batch.start == 0:
            file.write((",".join(columns) + "\n").encode())
        rows = zip(*map(_cells, columns.values()), strict=True)
        file.write("".join(",".join(row) + "\n" for row in rows).encode())
        total += chances.sum()
    levels = " or ".join(f"{barrier:g}" for barrier in barriers)
    say(f"The chance of reaching {levels} is about {total / ensemble.size:.4g}.")


def _cells(column: Array) -> list[str]:
    """Empty for a time that never came."""
    texts = column.astype(str).tolist() if column.dtype.kind == "M" else map(repr, column.tolist())
    return ["" if text in ("inf", "NaT") else text for text in texts]


def _drawn_columns(
    source: BrownianPaths, paths: Array, barriers: list[float], **seed: int
) -> dict[str, Array]:
    if len(barriers) == 2:
        low, high = source.extremes(paths, **seed)
        time, side = source.first_exit(paths, barriers, **seed)
        return {"minimum": low, "maximum": high, "first_exit": time, "side": side}
    (barrier,) = barriers
    is_above = barrier >= source._initial()
    name, extreme = ("maximum", source.maximum) if is_above else ("minimum", source.minimum)
    return {
        name: extreme(paths, **seed),
        "first_passage": source.first_passage(paths, barrier, **seed),
    }


def of_motion(text: str, grid: list[str], paths: int, seed: int, device: str | None) -> Ensemble:
    motion, is_dated = parse_motion(text), bool(re.match(r"\s*\d{4}-\d\d", grid[0]))
    (times,) = places.read_grid(grid, ["t"], [is_dated]).axes
    columns = {"t": times}
    for count in motion.components:
        columns = {"t": times.repeat(count), "component": np.tile(np.arange(count), len(times))}
    return Ensemble(motion(times, device=device), paths, seed, columns)
