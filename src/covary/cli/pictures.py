"""Pictures as files. Matplotlib is imported only when one is drawn."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy import matplotlib as mpl
lazy from matplotlib.figure import Figure

import covary as cv
from covary.cli.output import Ensemble
from covary.cli.places import Columns

KINDS = (".png", ".svg", ".pdf")

_MOST_PLOTTED = 100
_MOST_FIELDS = 3


def of_paths(
    ensemble: Ensemble,
    title: str,
    model: cv.Fit | cv.MotionFit | None,
    path: Path | None,
    file: BinaryIO,
) -> None:
    source, names = ensemble.source, list(ensemble.columns)
    inputs = (
        model.input_columns
        if model
        else range(len(names) if isinstance(source, cv.Marginal) else 1)
    )
    paths = ensemble.first(_MOST_PLOTTED if len(inputs) == 1 else _MOST_FIELDS)
    if len(paths) < ensemble.size:
        title += f"  (the first {len(paths)} of {ensemble.size:,})"
    outputs: Sequence[Any] = ensemble.outputs or [None]
    if isinstance(source, cv.Marginal) and len(inputs) > 1:
        table = _axes(
            len(outputs), len(paths), (2 + 3.3 * len(paths), 4.2 * len(outputs)), squeeze=False
        )
        plain = cv.GP(cv.White())(
            source.grid or source.points.take(np.arange(0, len(source), ensemble.width)).plain
        )
        for number, (output, axes) in enumerate(zip(outputs, table, strict=True)):
            ax = cv.plot.fields(
                plain, paths[..., number] if output else paths, axes=axes, names=names
            )[0]
            if output:
                ax.set_title(output, loc="left", fontsize="medium", parse_math=False)
    else:
        times = source.points.column(inputs[0])[:: len(source) // paths.shape[1]]
        for number, (output, ax) in enumerate(zip(outputs, _stack(len(outputs)), strict=True)):
            if model:
                cv.plot.fit(model, source.points, output=output, ax=ax)
            elif output:
                ax.set_ylabel(output, parse_math=False)
            chosen_paths = paths[..., number] if output else paths
            for colour, component in enumerate(
                np.moveaxis(np.atleast_3d(chosen_paths), 2, 0), bool(model)
            ):
                cv.plot.paths(times, component, ax=ax, color=f"C{colour}")
        ax.set_xlabel(names[inputs[0]], parse_math=False)
    ax.figure.suptitle(textwrap.fill(title, 80), fontsize="medium", parse_math=False)
    _save(ax, path, file)


def of_fit(
    model: cv.Fit | cv.MotionFit,
    at: Columns | None,
    path: Path | None,
    file: BinaryIO,
    level: float = 0.95,
    draws: Ensemble | None = None,
) -> None:
    outputs: Sequence[Any] = model.outputs or [None]
    if len(model.input_columns) == 1:
        paths = draws.first(20) if at and draws and draws.size else None
        for number, (output, ax) in enumerate(zip(outputs, _stack(len(outputs)), strict=True)):
            cv.plot.fit(model, at, level=level, output=output, ax=ax)
            if number:
                ax.get_legend().remove()
            if at and paths is not None:
                times = list(at.values())[model.input_columns[0]]
                cv.plot.paths(times, paths[..., number] if output else paths, ax=ax, color="C1")
    else:
        table = _axes(len(outputs), 2, (10, 4.5 * len(outputs)), squeeze=False)
        for output, axes in zip(outputs, table, strict=True):
            ax = cv.plot.maps(model, at, output=output, axes=axes)[0]
    _save(ax, path, file)


def of_reading(
    process: cv.GP, at: Columns, title: str, path: Path | None, file: BinaryIO, level: float
) -> None:
    """A component or a slope."""
    outputs: Sequence[Any] = process.outputs or [None]
    for output, ax in zip(outputs, _stack(len(outputs)), strict=True):
        distribution = (process.output(output) if output else process)(at)
        if len(at) > 1:
            cv.plot.fields(distribution, distribution.mean, axes=[ax], names=list(at))
        else:
            cv.plot.band(distribution, level, ax=ax)
            ax.set_xlabel(next(iter(at)), parse_math=False)
        ax.set_title(output or "", loc="left", fontsize="medium", parse_math=False)
    ax.figure.suptitle(title, fontsize="medium", parse_math=False)
    _save(ax, path, file)


def of_components(model: cv.Fit, at: Columns | None, path: Path | None, file: BinaryIO) -> None:
    outputs: Sequence[Any] = model.outputs or [None]
    count = len(model.gp.components) + 1
    table = _axes(count, len(outputs), (3 + 5 * len(outputs), 1 + 1.6 * count), squeeze=False)
    for output, axes in zip(outputs, table.T, strict=True):
        cv.plot.components(model, at, output=output, axes=axes)
    _save(table[0, 0], path, file)


def of_residuals(model: cv.Fit, path: Path | None, file: BinaryIO) -> None:
    outputs: Sequence[Any] = model.outputs or [None]
    table = _axes(2 * len(outputs), 2, (9, 7 * len(outputs))).reshape(-1, 4)
    for output, axes in zip(outputs, table, strict=True):
        cv.plot.residuals(model, output=output, axes=axes)
    _save(table[0, 0], path, file)


def of_variogram(model: cv.Fit, path: Path | None, file: BinaryIO) -> None:
    outputs: Sequence[Any] = model.outputs or [None]
    for output, ax in zip(outputs, _stack(len(outputs)), strict=True):
        cv.plot.variogram(cv.variogram(model, output=output), ax=ax)
        ax.set_title(output or "", fontsize="medium", parse_math=False)
    _save(ax, path, file)


def _stack(count: int) -> Any:
    return _axes(count, 1, (8, 1.5 + 2.5 * count), squeeze=False)[:, 0]


def _axes(rows: int, columns: int, size: tuple[float, float], *, squeeze: bool = True) -> Any:
    return Figure(figsize=size, layout="constrained").subplots(rows, columns, squeeze=squeeze)


def _save(ax: Any, path: Path | None, file: BinaryIO) -> None:
    assert path is not None
    with mpl.rc_context({"agg.path.chunksize": 10_000}):  # a long rough path overflows otherwise
        ax.figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
