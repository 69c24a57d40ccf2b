"""Writing results: in bounded memory, and all or nothing."""

import csv
import io
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
lazy from rich.console import Console
lazy from rich.progress import track

import covary as cv
from covary.fitting.model.observations import Labels
from covary.inputs.arrays import Array
from covary.inputs.frames import zone_of
from covary.runtime.devices import on_host
from covary.runtime.files import atomic, follow_links
from covary.runtime.memory import format_bytes
from covary.runtime.threads import slices
from covary.wiener.paths import Paths

_TEXT_BATCH = 2**18  # text takes more room, and far more time
_PLAIN = Labels(())

Writer = Callable[[BinaryIO], None]


@dataclass(frozen=True)
class Ensemble:
    """Paths to write, after some `columns`. Rows that are not `whole` are left empty."""

    source: cv.Marginal | Paths
    size: int
    seed: int
    columns: Mapping[str, NDArray[Any]]
    whole: NDArray[np.bool_] | None = None
    labels: Labels = _PLAIN
    noun: str = "path"
    options: Mapping[str, Any] = field(default_factory=dict)
    """For `sample`."""
    outputs: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return math.prod(self.source.shape) if self.whole is None else len(self.whole)

    @property
    def width(self) -> int:
        """How many values a path has in each row."""
        return max(1, len(self.outputs))

    def name(self, column: int) -> str:
        path, output = divmod(column, self.width)
        name = f"{self.noun}_{path}"
        return _header([f"{self.outputs[output]}_{name}"]) if self.outputs else name

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.options.get("dtype", np.float64))

    @property
    def batches(self) -> list[slice]:
        return slices(self.size, self.source.batch_size)

    def first(self, most: int) -> Array:
        """As many paths as are wanted, and fit in a batch."""
        count = min(most, self.size, self.source.batch_size)
        return self._shown(on_host(self.source.sample(count, rng=self.seed, **self.options)))

    def draws(self, action: str) -> Iterator[tuple[slice, Array]]:
        """Each batch, with shape (paths, rows, width)."""
        is_slow = len(self.batches) > 3 or (
            self.size > 0 and self.source.plan("sample").memory > 2**27
        )
        drawn = self.source.batches(self.size, rng=self.seed, **self.options)
        for batch in _progress(self.batches, action, wanted=is_slow):
            paths = self._shown(on_host(next(drawn))).reshape(
                batch.stop - batch.start, -1, self.width
            )
            if paths.shape[1] < self.rows:
                whole = paths
                paths = np.full((len(paths), self.rows, self.width), np.nan, self.dtype)
                paths[:, self.whole] = whole
            yield batch, paths

    def _shown(self, paths: Array) -> Array:
        return np.exp(paths, out=paths) if self.labels.log else paths


def require_writable(
    wanted: Sequence[tuple[Path | None, Sequence[str]]], inputs: Sequence[Path | None]
) -> None:
    """Refuse, before any work, a file of the wrong type or one that would replace another's."""
    taken = [follow_links(path) for path in inputs if path]
    for path, allowed in wanted:
        if path is None:
            continue
        try:
            target = follow_links(path)
        except OSError as error:
            raise cv.InputError(f"Cannot write {path}: {error.strerror}.") from None
        if path.suffix.lower() not in allowed:
            cause = f"its name must end in {', '.join(allowed)}"
        elif target.is_dir():
            cause = "it is a folder"
        elif not target.parent.is_dir():
            cause = f"there is no folder {(target if path.is_symlink() else path).parent}"
        elif not os.access(target.parent, os.W_OK):
            cause = "its folder is read-only"
        elif target in taken:
            cause = "this command also reads or writes that file"
        else:
            taken.append(target)
            continue
        raise cv.InputError(f"Cannot write {path}: {cause}.")


def write_all(jobs: Mapping[Path | None, Writer]) -> None:
    """Those that have a path. None takes an old file's place until all are whole."""
    with ExitStack() as files:
        opened = [(job, files.enter_context(atomic(path))) for path, job in jobs.items() if path]
        for job, file in opened:
            job(file)
            file.flush()


def table_writer(ensemble: Ensemble, path: Path | None) -> Writer:
    def write(file: BinaryIO) -> None:
        assert path is not None
        writer, bytes_a_value = TABLES[path.suffix.lower()]
        _require_disk(bytes_a_value * ensemble.size * ensemble.rows * ensemble.width, path.parent)
        writer(ensemble, path.parent, file)

    return write


def print_table(ensemble: Ensemble) -> None:
    spool = Path(tempfile.gettempdir())
    _require_disk(8 * ensemble.size * ensemble.rows * ensemble.width, spool)
    print_with(partial(_write_csv, ensemble, spool))


def print_with(writer: Writer) -> None:
    writer(sys.stdout.buffer)


def _require_disk(size: int, folder: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise cv.TooLargeError(
            f"The paths need about {format_bytes(size)} of disk, and {folder.resolve()} has "
            f"{format_bytes(free)} free. Draw fewer, or write them elsewhere."
        )


def _progress(pieces: Sequence[slice], action: str, *, wanted: bool) -> Iterable[slice]:
    if not wanted or not sys.stderr.isatty():
        return pieces
    return track(pieces, action, console=Console(stderr=True), transient=True)


def _write_npy(ensemble: Ensemble, spool: Path, file: BinaryIO) -> None:
    shape = ensemble.source.shape
    if ensemble.rows * ensemble.width > math.prod(shape):
        shape = (ensemble.rows, *shape[1:])
    shape = (ensemble.size, *shape)
    header = {"descr": ensemble.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for _, paths in ensemble.draws("Drawing"):
        file.write(paths.data)


def _write_csv(ensemble: Ensemble, spool: Path, file: BinaryIO) -> None:
    """A row a time and a column a path. Paths come one by one, so they are turned round on disk."""
    columns, count = list(ensemble.columns.values()), ensemble.size * ensemble.width
    batches = slices(count, ensemble.source.batch_size * ensemble.width)
    formats = list(map(_format_of, columns))
    with tempfile.TemporaryFile(dir=spool) as turned:
        for _, paths in ensemble.draws("Drawing"):
            turned.write(np.ascontiguousarray(paths.swapaxes(0, 1)).data)

        def read(rows: slice, batch: slice) -> Array:
            width, height = batch.stop - batch.start, rows.stop - rows.start
            size = ensemble.dtype.itemsize
            turned.seek(size * (batch.start * ensemble.rows + rows.start * width))
            return np.frombuffer(turned.read(size * width * height), ensemble.dtype).reshape(
                height, width
            )

        file.write(_header(ensemble.columns).encode())
        for part in slices(count, _TEXT_BATCH):
            file.write(
                "".join(f",{ensemble.name(i)}" for i in range(part.start, part.stop)).encode()
            )
        file.write(b"\n")
        pieces = slices(ensemble.rows, _TEXT_BATCH // (count + len(columns)))
        # Printed rows may end up on the terminal, where a bar would be in their way.
        wanted = len(pieces) > 3 and (file is not sys.stdout.buffer or file.seekable())
        for rows in _progress(pieces, "Writing", wanted=wanted):
            texts = [form(column[rows]) for form, column in zip(formats, columns, strict=True)]
            if count <= _TEXT_BATCH:
                if batches:
                    texts.append(map(_cells, np.hstack([read(rows, batch) for batch in batches])))
                lines = map(",".join, zip(*texts, strict=True))
                file.write(("\n".join(lines) + "\n").replace("nan", "").replace("NaT", "").encode())
                continue
            file.write(",".join(map("".join, texts)).encode())  # even one row is too long to hold
            for batch in batches:
                for part in slices(len(values := read(rows, batch)[0]), _TEXT_BATCH):
                    file.write(f",{_cells(values[part])}".encode())
            file.write(b"\n")


def _cells(values: Array) -> str:
    return ",".join(map(repr, values.tolist()) if values.dtype == np.float64 else map(str, values))


def as_text(text: str) -> str:
    """What a spreadsheet would run as a formula is marked as text."""
    return "'" * text.startswith(tuple("=+-@\t\r")) + text


def _header(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(as_text, names))
    return line.getvalue().removesuffix("\r\n")


def _format_of(column: NDArray[Any]) -> Callable[[NDArray[Any]], Iterable[str]]:
    """Numbers with every digit, and dates with as many as any of them needs."""
    if column.dtype.kind != "M":
        return lambda values: map(repr, values.tolist())
    known = column[~np.isnat(column)]
    utc = bool(zone_of(column))
    units: tuple[Any, ...] = ("D", "s", "ms", "us", "ns")[utc:]
    unit = next(unit for unit in units if (known.astype(f"M8[{unit}]") == known).all())
    return lambda values: np.datetime_as_string(values, unit, "UTC" if utc else "naive").tolist()


TABLES = {".csv": (_write_csv, 28), ".npy": (_write_npy, 8)}
