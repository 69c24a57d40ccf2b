"""Pictures as files. Matplotlib is imported only when one is drawn."""

import textwrap
from pathlib import Path
from typing import Any, BinaryIO

import covary as cv
from covary.cli.output import Ensemble
from covary.cli.places import Columns

KINDS = (".png", ".svg", ".pdf")

_MOST_PLOTTED = 100


def of_paths(
    ensemble: Ensemble, title: str, model: cv.Fit | None, path: Path | None, file: BinaryIO
) -> None:
    shown = min(ensemble.size, ensemble.batch_size, _MOST_PLOTTED)
    if shown < ensemble.size:
        title += f"  (the first {shown} of {ensemble.size:,} paths)"
    ax = _axes(1, 1, (8, 4.5))
    if model:
        cv.plot.fit(model, ensemble.marginal.x, ax=ax)
    cv.plot.paths(
        ensemble.marginal,
        ensemble.draw_whole(slice(0, shown)),
        ax=ax,
        color="C1" if model else "C0",
    )
    ax.set_xlabel(next(iter(ensemble.columns)), parse_math=False)
    ax.set_title(textwrap.fill(title, 80), fontsize="medium", parse_math=False)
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
            paths = draws.draw_whole(slice(0, min(draws.size, 20)))
            cv.plot.paths(list(at.values())[model.input_columns[0]], paths, ax=ax, color="C1")
    else:
        ax = cv.plot.maps(model, at, axes=_axes(1, 2, (10, 4.5)))[0]
    _save(ax, path, file)


def of_residuals(model: cv.Fit, path: Path | None, file: BinaryIO) -> None:
    _save(cv.plot.residuals(model, axes=_axes(2, 2, (9, 7)).ravel())[0], path, file)


def _axes(rows: int, columns: int, size: tuple[float, float]) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained").subplots(rows, columns)


def _save(ax: Any, path: Path | None, file: BinaryIO) -> None:
    import matplotlib as mpl

    assert path is not None
    with mpl.rc_context({"agg.path.chunksize": 10_000}):  # a long rough path overflows otherwise
        ax.figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
