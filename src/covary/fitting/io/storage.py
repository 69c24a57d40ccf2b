"""Model files: versioned JSON with the data inside. Nothing in one is ever run."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from covary.errors import ModelFileError
from covary.fitting.io import migration
from covary.fitting.io.encoding import (
    array_from_json,
    method_from_json,
    method_to_json,
    name_from_json,
    name_to_json,
    numbers_to_json,
    points_from_json,
    points_to_json,
    process_from_json,
    process_to_json,
)
from covary.fitting.io.priors import with_priors_as_json
from covary.fitting.io.soundness import require_sound
from covary.fitting.model.observations import Labels, Observations
from covary.fitting.model.request import Request
from covary.fitting.noise import FittedNoise, VaryingNoise
from covary.fitting.search.estimate import Estimate
from covary.inputs.arrays import Array
from covary.inputs.points import Columns, Points

FORMAT, VERSION = "covary model", 2


def write(
    file: BinaryIO,
    request: Request,
    found: Estimate,
    stderr: dict[str, Any],
    labels: Labels,
    *,
    priors: bool,
) -> None:
    model = {
        "fitted": process_to_json(found.gp, found.noise),
        "params": [
            {"name": key, "value": numbers_to_json(value), "stderr": numbers_to_json(stderr[key])}
            for key, value in found.params.items()
        ],
        "logpdf": found.logpdf,
        "log_likelihood": found.log_likelihood,
        "warnings": list(found.warnings),
        "notes": list(found.notes),
        "given": process_to_json(request.gp, request.noise),
        "method": method_to_json(request.method),
        "starts": request.starts,
        **data_to_json(request.data.points, request.data.y, labels),
        "error_variances": numbers_to_json(request.data.errors),
    }
    model["given"] = with_priors_as_json(model["given"], required=priors)
    model["fitted"] = with_priors_as_json(model["fitted"], required=False)
    write_signed(file, model)


def write_signed(file: BinaryIO, model: dict[str, Any]) -> None:
    texts = {key: _text(value) for key, value in model.items()}
    head = {"format": FORMAT, "version": VERSION, "sha256": _digest(texts)}
    entries = {key: _text(value) for key, value in head.items()} | texts
    lines = ",\n".join(f'"{key}": {text}' for key, text in entries.items())
    file.write(f"{{\n{lines}\n}}\n".encode())


def load[Loaded](path: str | os.PathLike[str], read: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """`read` gets the contents in the present format. Its errors mean that the file is damaged."""
    try:
        model = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{path} is damaged, or is no model file: it is not JSON ({error})."
        ) from None
    if not isinstance(model, dict) or model.pop("format", None) != FORMAT:
        raise ModelFileError(f"{path} is JSON, but not a covary model file.")
    version, digest = model.pop("version", None), model.pop("sha256", None)
    if isinstance(version, int) and version > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this covary reads up to {VERSION}. "
            "It was saved by a newer covary: upgrade to open it."
        )
    try:
        if version not in (1, VERSION) or digest != _digest(
            {k: _text(v) for k, v in model.items()}
        ):
            raise ValueError("its contents have changed since it was saved")
        if version == 1:
            migration.from_version_1(model)
        return read(model)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelFileError(f"{path} is damaged: {error}. Restore it, or fit again.") from None


def fit_from_json(model: dict[str, Any]) -> tuple[Request, Estimate]:
    def by_key(entry: str) -> dict[str, Any]:
        arrays = {each["name"]: array_from_json(each[entry]) for each in model["params"]}
        return {key: array if array.ndim else array.item() for key, array in arrays.items()}

    points, y, labels = data_from_json(model)
    columns = points.columns
    data = Observations(points, y, array_from_json(model["error_variances"]), labels)
    if points.values.shape != (len(data), len(columns)) or len(data.errors) not in (1, len(data)):
        raise ValueError("its data have different lengths")
    (given, given_noise), (gp, noise) = (
        process_from_json(model[key], columns) for key in ("given", "fitted")
    )
    require_sound(model, data)
    if isinstance(noise, FittedNoise):
        noise.of_rows(points.take(data.seen))
    elif np.shape(noise) not in ((), (len(data),)) or isinstance(noise, VaryingNoise):
        raise ValueError("its noise has the wrong shape")
    scores = float(model["logpdf"]), float(model["log_likelihood"])
    remarks = tuple(model["warnings"]), tuple(model["notes"])
    found = Estimate(gp, noise, by_key("value"), *scores, *remarks, by_key("stderr"))
    return Request(
        given, data, given_noise, method_from_json(model["method"]), model["starts"]
    ), found


def data_to_json(points: Points, y: Array, labels: Labels) -> dict[str, Any]:
    columns = {
        "dated": points.columns.dated,
        "names": points.columns.names and name_to_json(points.columns.names),
        "zone": points.columns.zone,
        "origin": numbers_to_json(points.columns.origin),
        "flat": points.flat,
    }
    data = points_to_json(points) | {"y": numbers_to_json(y)}
    return {"labels": labels._asdict(), "columns": columns, **data}


def data_from_json(model: dict[str, Any]) -> tuple[Points, Array, Labels]:
    saved = model["columns"]
    origin = None if saved["origin"] is None else array_from_json(saved["origin"])
    columns = Columns(tuple(saved["dated"]), name_from_json(saved["names"]), origin, saved["zone"])
    labels = Labels(**model["labels"] | {"x": tuple(model["labels"]["x"])})
    return points_from_json(model, columns, saved["flat"]), array_from_json(model["y"]), labels


def _text(value: Any) -> str:
    return json.dumps(value, allow_nan=False, sort_keys=True)


def _digest(texts: dict[str, str]) -> str:
    return hashlib.sha256("".join(key + texts[key] for key in sorted(texts)).encode()).hexdigest()
