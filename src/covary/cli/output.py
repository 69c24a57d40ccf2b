"""Writing an ensemble of paths: in bounded memory, and all or nothing."""

import secrets
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

import covary as cv
from covary.compiled.threads import slices
from covary.inputs import Array
from covary.memory import format_bytes

_BATCH = 2**21  # values in memory at once, unless one path is longer
_TEXT_BATCH = 2**18  # text takes more room, and far more time
_MOST_PLOTTED = 100
_PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Ensemble:
    marginal: cv.Marginal
    size: int
    seed: int

    @property
    def batch_size(self) -> int:
        return max(1, _BATCH // len(self.marginal))

    @property
    def batches(self) -> list[slice]:
        return slices(self.size, self.batch_size)

    @property
    def is_slow(self) -> bool:
        return self.size > 3 * self.batch_size or self.marginal.plan("sample").memory > 2**27

    def draw(self, batch: slice) -> Array:
        return self.marginal.sample(batch.stop - batch.start, rng=self.seed, first=batch.start)


def write(ensemble: Ensemble, out: Path | None, plot: Path | None, title: str) -> None:
    """Write to the files, or print CSV if there are none."""
    jobs: dict[Path, Callable[[BinaryIO], None]] = {}
    for path, allowed in ((out, (*_TABLES, *_PICTURES)), (plot, _PICTURES)):
        if path is None:
            continue
        suffix = path.suffix.lower()
        if suffix not in allowed:
            raise cv.InputError(f"Cannot write {path}: its name must end in {', '.join(allowed)}.")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise cv.InputError(f"Cannot write {path}: {cause}.")
        if suffix in _TABLES:
            writer, bytes_a_value = _TABLES[suffix]
            _require_disk(bytes_a_value * ensemble.size * len(ensemble.marginal), path.parent)
            jobs[path] = partial(writer, ensemble, path.parent)
        else:
            jobs[path] = partial(_write_picture, ensemble, title, suffix[1:])
    if not jobs:
        spool = Path(tempfile.gettempdir())
        _require_disk(8 * ensemble.size * len(ensemble.marginal), spool)
        _write_csv(ensemble, spool, sys.stdout.buffer)
    with ExitStack() as files:
        for job, file in [(job, files.enter_context(_atomic(path))) for path, job in jobs.items()]:
            job(file)
            file.flush()


@contextmanager
def _atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    target = path.resolve()
    draft = target.with_name(f".covary-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def _require_disk(size: int, folder: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise cv.TooLargeError(
            f"The paths need about {format_bytes(size)} of disk, and {folder.resolve()} has "
            f"{format_bytes(free)} free. Draw fewer, or write them elsewhere."
        )


def _progress(pieces: Sequence[slice], action: str, *, wanted: bool) -> Iterable[slice]:
    if not wanted or not sys.stderr.isatty():
        return pieces
    from rich.console import Console
    from rich.progress import track

    return track(pieces, action, console=Console(stderr=True), transient=True)


def _write_npy(ensemble: Ensemble, spool: Path, file: BinaryIO) -> None:
    shape = (ensemble.size, len(ensemble.marginal))
    header = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for batch in _progress(ensemble.batches, "Drawing", wanted=ensemble.is_slow):
        file.write(ensemble.draw(batch).data)


def _write_csv(ensemble: Ensemble, spool: Path, file: BinaryIO) -> None:
    """A row a time and a column a path. Paths come one by one, so they are turned round on disk."""
    times, batches = ensemble.marginal.x, ensemble.batches
    with tempfile.TemporaryFile(dir=spool) as turned:
        for batch in _progress(batches, "Drawing", wanted=ensemble.is_slow):
            turned.write(np.ascontiguousarray(ensemble.draw(batch).T).data)

        def read(rows: slice, batch: slice) -> Array:
            width, height = batch.stop - batch.start, rows.stop - rows.start
            turned.seek(8 * (batch.start * len(times) + rows.start * width))
            return np.frombuffer(turned.read(8 * width * height)).reshape(height, width)

        file.write(b"t")
        for part in slices(ensemble.size, _TEXT_BATCH):
            file.write("".join(f",path_{i}" for i in range(part.start, part.stop)).encode())
        file.write(b"\n")
        pieces = slices(len(times), _TEXT_BATCH // ensemble.size)
        # Printed rows may end up on the terminal, where a bar would be in their way.
        wanted = len(pieces) > 3 and (file is not sys.stdout.buffer or file.seekable())
        for rows in _progress(pieces, "Writing", wanted=wanted):
            if ensemble.size <= _TEXT_BATCH:
                table = np.hstack([times[rows, None], *(read(rows, batch) for batch in batches)])
                file.write("".join(_cells(row) + "\n" for row in table).encode())
                continue
            file.write(_cells(times[rows]).encode())  # even one row is too long to hold
            for batch in batches:
                for part in slices(len(values := read(rows, batch)[0]), _TEXT_BATCH):
                    file.write(f",{_cells(values[part])}".encode())
            file.write(b"\n")


def _cells(values: Array) -> str:
    return ",".join(map(repr, values.tolist()))


def _write_picture(ensemble: Ensemble, title: str, kind: str, file: BinaryIO) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    from covary import plot

    shown = min(ensemble.size, ensemble.batch_size, _MOST_PLOTTED)
    if shown < ensemble.size:
        title += f"  (the first {shown} of {ensemble.size:,} paths)"
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    ax = figure.add_subplot()
    plot.paths(ensemble.marginal, ensemble.draw(slice(0, shown)), ax=ax)
    ax.set_xlabel("t")
    ax.set_title(textwrap.fill(title, 80), fontsize="medium", parse_math=False)
    with mpl.rc_context({"agg.path.chunksize": 10_000}):  # a long rough path overflows otherwise
        figure.savefig(file, format=kind, dpi=150)


_TABLES = {".csv": (_write_csv, 28), ".npy": (_write_npy, 8)}
