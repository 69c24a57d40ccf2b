"""`covary sample --barrier`: one row a path, on what it did in continuous time."""

from typing import BinaryIO

import numpy as np

import covary as cv
from covary.cli import places
from covary.cli.common import say
from covary.cli.expressions import parse_motion
from covary.cli.output import Ensemble
from covary.wiener.crossings import BrownianPaths


def write_passages(ensemble: Ensemble, barrier: float, file: BinaryIO) -> None:
    source, total = ensemble.source, 0.0
    if not isinstance(source, BrownianPaths):
        raise cv.InputError("--barrier is for a BrownianMotion or a GeometricBrownianMotion.")
    is_above = barrier >= np.asarray(source.motion.initial).max()
    name, extreme = ("maximum", source.maximum) if is_above else ("minimum", source.minimum)
    header = f"path,last,{name},first_passage,crossing_probability\n"
    for batch, drawn in ensemble.draws("Drawing"):
        paths = drawn[:, :, 0]
        chances = source.crossing_probability(paths, barrier)
        columns = (
            np.arange(batch.start, batch.stop),
            paths[:, -1],
            extreme(paths, rng=ensemble.seed, first=batch.start),
            source.first_passage(paths, barrier, rng=ensemble.seed, first=batch.start),
            chances,
        )
        rows = zip(*(map(repr, column.tolist()) for column in columns), strict=True)
        lines = "".join(",".join(row) + "\n" for row in rows).replace("inf", "")
        file.write((header + lines).encode())
        header, total = "", total + chances.sum()
    say(f"The chance of reaching {barrier:g} is about {total / ensemble.size:.4g}.")


def of_motion(text: str, grid: list[str], paths: int, seed: int, device: str | None) -> Ensemble:
    motion, (times,) = parse_motion(text), places.read_grid(grid, ["t"], [False]).axes
    columns = {"t": times}
    for count in motion.components:
        columns = {"t": times.repeat(count), "component": np.tile(np.arange(count), len(times))}
    return Ensemble(motion(times, device=device), paths, seed, columns)
