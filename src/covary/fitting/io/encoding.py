"""Processes, parameters and arrays as JSON values, and back."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from covary import kernels
from covary.errors import InputError
from covary.fitting.io.priors import prior_from_json
from covary.fitting.model.model import Noise
from covary.fitting.noise import FittedNoise, LogNoiseBasis, VaryingNoise
from covary.inputs.arrays import Array
from covary.inputs.functionals import Functional
from covary.inputs.points import Columns, Points, RowFunctionals
from covary.kernels.base import Kernel, Leaf, Product, Restricted, Sum
from covary.means import Trend
from covary.parameters import Fixed, LeftOut, Marked, Param, read_marked, real
from covary.parameters.readers import Instant
from covary.planner import Method, Vecchia
from covary.process import GP

_LEAVES = {
    name: kind
    for name in kernels.__all__
    if issubclass(kind := getattr(kernels, name), Leaf) and kind is not kernels.Custom
}


def numbers_to_json(values: Any) -> Any:
    """JSON has no NaN or infinity, so those become null and text."""
    if values is None:
        return None
    array = np.asarray(values, dtype=np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    spelled = array.astype(object)
    for special, spelling in ((np.isnan, None), (np.isposinf, "inf"), (np.isneginf, "-inf")):
        spelled[special(array)] = spelling
    return spelled.tolist()


def array_from_json(values: Any) -> Array:
    return np.array(values, dtype=np.float64)


def name_to_json(name: Any) -> Any:
    """A column's name, or a tuple of them."""
    if isinstance(name, tuple):
        return list(map(name_to_json, name))
    if name is None or isinstance(name, str | int) or (isinstance(name, float) and name == name):
        return name
    raise InputError(f"A model file cannot hold the column name {name!r}. Rename it with text.")


def name_from_json(saved: Any) -> Any:
    return tuple(map(name_from_json, saved)) if isinstance(saved, list) else saved


def method_to_json(method: Method) -> Any:
    if isinstance(method, Vecchia):
        return {"vecchia": [method.neighbors, method.prediction_neighbors]}
    return method


def method_from_json(saved: Any) -> Method:
    return Vecchia(*saved["vecchia"]) if isinstance(saved, dict) else saved


def process_to_json(gp: GP, noise: Noise | FittedNoise) -> dict[str, Any]:
    """What was left out is null, or has no entry. Priors are still objects."""
    mean: Any = gp.mean
    if callable(mean) or callable(getattr(mean, "covariates", None)):
        raise InputError(
            "A model whose mean or covariates are a function cannot be saved, as a model file "
            "holds no code. Subtract the mean from y, or give covariates as columns of x."
        )
    return {
        "kernel": _kernel_to_json(gp.kernel),
        "mean": {"trend": vars(mean)} if isinstance(mean, Trend) else _value_to_json(mean),
        "noise": _noise_to_json(noise),
    }


def process_from_json(saved: dict[str, Any], columns: Columns) -> tuple[GP, Any]:
    kernel, mean, noise = _kernel_from_json(saved["kernel"]), saved["mean"], saved["noise"]
    if isinstance(mean, dict) and "trend" in mean:
        gp = GP(kernel, Trend(**mean["trend"]))
    else:
        gp = GP(kernel) if mean is None else GP(kernel, _value_from_json(mean))
    return gp, _noise_from_json(noise, columns, gp.outputs)


def points_to_json(points: Points) -> dict[str, Any]:
    saved = {
        "x": numbers_to_json(points.values.T),
        "x_remainder": numbers_to_json(None if points.remainder is None else points.remainder.T),
    }
    if functionals := points.row_functionals:
        saved["readings"] = {
            "kinds": [kind[:4] for kind in functionals.functionals],
            "numbers": functionals.numbers.tolist(),
            "corners": functionals.corners
            and [points_to_json(corner) for corner in functionals.corners],
            "shape": functionals.shape,
        }
    return saved


def points_from_json(saved: dict[str, Any], columns: Columns, flat: bool) -> Points:
    def table(key: str) -> Array:
        return np.ascontiguousarray(array_from_json(saved[key]).T)

    row_functionals = None
    if saved_functionals := saved.get("readings"):
        corners = saved_functionals["corners"] and tuple(
            points_from_json(c, columns, flat) for c in saved_functionals["corners"]
        )
        functionals = tuple(map(_functional_from_json, saved_functionals["kinds"]))
        numbers = np.array(saved_functionals["numbers"], np.intp)
        row_functionals = RowFunctionals(
            functionals, numbers, corners, tuple(saved_functionals["shape"])
        )
    remainder = None if saved["x_remainder"] is None else table("x_remainder")
    return Points(table("x"), remainder, columns, flat, row_functionals)


def _functional_from_json(saved: list[Any]) -> Functional:
    axes, over, measure, output = saved
    return Functional(tuple(axes), tuple(over), tuple(measure), output)


def _noise_to_json(noise: Noise | FittedNoise) -> Any:
    if isinstance(noise, VaryingNoise):
        return {"varying": vars(noise)}
    if not isinstance(noise, FittedNoise):
        return _value_to_json(noise) if isinstance(noise, float) else numbers_to_json(noise)
    saved: dict[str, Any] = {"levels": [[kind[:4], level] for kind, level in noise.levels.items()]}
    if waves := noise.waves:
        arrays = waves.low, waves.high, noise.weights, noise.spreads
        saved["waves"] = [waves.columns, waves.terms, *map(numbers_to_json, arrays)]
    return saved


def _noise_from_json(saved: Any, columns: Columns, outputs: Sequence[str]) -> Noise | FittedNoise:
    match saved:
        case None:
            return LeftOut(1.0)
        case list():
            return array_from_json(saved)
        case {"varying": given}:
            return VaryingNoise(**given)
        case {"levels": levels}:
            distribution = FittedNoise(
                {_functional_from_json(k): float(v) for k, v in levels}, columns, outputs
            )
            if "waves" not in saved:
                return distribution
            chosen, terms, *arrays = saved["waves"]
            low, high, weights, spreads = map(array_from_json, arrays)
            if not weights.shape == spreads.shape == (terms * len(chosen) * len(levels),):
                raise ValueError("its noise has the wrong number of terms")
            return replace(
                distribution,
                waves=LogNoiseBasis(chosen, low, high, terms, list(distribution.levels)),
                weights=weights,
                spreads=spreads,
            )
    return read_marked(real, _value_from_json(saved), "noise", 1.0)


def _kernel_to_json(kernel: Kernel) -> dict[str, Any]:
    kind = type(kernel).__name__
    if isinstance(kernel, Sum | Product):
        return {"kind": kind, "parts": [_kernel_to_json(part) for part in kernel.parts]}
    if isinstance(kernel, Restricted):
        return {"kind": "On", "columns": kernel.columns, "kernel": _kernel_to_json(kernel.kernel)}
    if not isinstance(kernel, Leaf) or _LEAVES.get(kind) is not type(kernel):
        raise InputError(
            f"A model with a {kind} kernel cannot be saved, as a model file holds no code."
        )
    values = {field.name: _value_to_json(getattr(kernel, field.name)) for field in fields(kernel)}
    return {"kind": kind} | {name: value for name, value in values.items() if value is not None}


def _kernel_from_json(saved: dict[str, Any]) -> Kernel:
    kind = saved["kind"]
    if kind in ("Sum", "Product"):
        return (Sum if kind == "Sum" else Product).of(*map(_kernel_from_json, saved["parts"]))
    if kind == "On":
        return _kernel_from_json(saved["kernel"]).on(saved["columns"])
    if kind not in _LEAVES:
        raise ValueError(f"it has the unknown kernel {kind!r}")
    values = {
        k: v if k in ("name", "lonlat", "outputs") else _value_from_json(v)
        for k, v in saved.items()
        if k != "kind"
    }
    return _LEAVES[kind](**values)


def _value_to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        if value and all(getattr(each, "listed", False) for each in value):
            return _mark_to_json(value[0].mark, [float(each) for each in value])
        return [float(v) if isinstance(v, LeftOut) else _value_to_json(v) for v in value]
    if isinstance(value, Marked):
        return _mark_to_json(value.mark, value.mark.value)
    if isinstance(value, Instant) and value.remainder:
        return {"time": [float(value), value.remainder]}
    if isinstance(value, LeftOut):
        return None
    return numbers_to_json(value) if isinstance(value, float) else value


def _mark_to_json(mark: Fixed | Param, value: Any) -> dict[str, Any]:
    if isinstance(mark, Fixed):
        return {"fixed": numbers_to_json(value)}
    said = {
        "bounds": numbers_to_json(mark.bounds),
        "name": mark.name,
        "prior": mark.prior,
    }
    return {"param": numbers_to_json(value), **said}


def _value_from_json(saved: Any) -> Any:
    match saved:
        case list():
            return [_value_from_json(each) for each in saved]
        case {"fixed": value}:
            return Fixed(_value_from_json(value))
        case {"param": value, "bounds": bounds, "name": name, "prior": saved_prior}:
            prior = prior_from_json(saved_prior)
            return Param(
                _value_from_json(value), bounds=_value_from_json(bounds), name=name, prior=prior
            )
        case {"time": [rounded, remainder]}:
            time = Instant(rounded)
            time.remainder = float(remainder)
            return time
    return float(saved) if isinstance(saved, str) else saved
