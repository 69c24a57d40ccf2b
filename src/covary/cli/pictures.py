"""Pictures as files. Matplotlib is imported only when one is drawn."""

import textwrap
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import covary as cv
from covary.cli.output import Ensemble
from covary.cli.places import Columns

KINDS = (".png", ".svg", ".pdf")

_MOST_PLOTTED = 100
_MOST_FIELDS = 3


def of_paths(
    ensemble: Ensemble, title: str, model: cv.Fit | None, path: Path | None, file: BinaryIO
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
    if isinstance(source, cv.Marginal) and len(inputs) > 1:
        axes = _axes(1, len(paths), (2 + 3.3 * len(paths), 4.2), squeeze=False)[0]
        ax = cv.plot.fields(source, paths, axes=axes, names=names)[0]
    else:
        ax, times = _axes(1, 1, (8, 4.5)), source.points.column(inputs[0])
        if model:
            cv.plot.fit(model, source.points, ax=ax)
        for number, component in enumerate(np.moveaxis(np.atleast_3d(paths), 2, 0), bool(model)):
            cv.plot.paths(times, component, ax=ax, color=f"C{number}")
        ax.set_xlabel(names[inputs[0]], parse_math=False)
    ax.figure.suptitle(textwrap.fill(title, 80), fontsize="medium", parse_math=False)
    _save(ax, path, file)


def of_fit(
    model: cv.Fit,
    at: Columns | None,
    path: Path | None,
    file: BinaryIO,
    level: float = 0.95,
    draws: Ensemble | None = None,
) -> None:
    if len(model.input_columns) == 1:
        ax = cv.plot.fit(model, at, level=level, ax=_axes(1, 1, (8, 4)))
        if at and draws and draws.size:
            paths = draws.first(20)
            cv.plot.paths(list(at.values())[model.input_columns[0]], paths, ax=ax, color="C1")
    else:
        ax = cv.plot.maps(model, at, axes=_axes(1, 2, (10, 4.5)))[0]
    _save(ax, path, file)


def of_residuals(model: cv.Fit, path: Path | None, file: BinaryIO) -> None:
    _save(cv.plot.residuals(model, axes=_axes(2, 2, (9, 7)).ravel())[0], path, file)


def of_variogram(model: cv.Fit, path: Path | None, file: BinaryIO) -> None:
    _save(cv.plot.variogram(model, ax=_axes(1, 1, (6, 4))), path, file)


def _axes(rows: int, columns: int, size: tuple[float, float], *, squeeze: bool = True) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained").subplots(rows, columns, squeeze=squeeze)


def _save(ax: Any, path: Path | None, file: BinaryIO) -> None:
    import matplotlib as mpl

    assert path is not None
    with mpl.rc_context({"agg.path.chunksize": 10_000}):  # a long rough path overflows otherwise
        ax.figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
