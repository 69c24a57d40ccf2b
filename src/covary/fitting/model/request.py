"""The arguments of a fit, read once."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.fitting.model.model import Model, Noise
from covary.fitting.model.observations import Observations, as_observations
from covary.fitting.noise import FittedNoise, VaryingNoise
from covary.inputs import arrays
from covary.inputs.alignment import aligned
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.frames import as_array, name_of
from covary.inputs.functionals import VALUE
from covary.inputs.grid import Grid
from covary.inputs.observables import axes_in, by_row, named_columns, resolved
from covary.inputs.points import Points
from covary.kernels import Coregional, Kernel
from covary.kernels.base import Leaf, Sum
from covary.kernels.coregional import MOST_OUTPUTS
from covary.kernels.terms import outputs_of
from covary.parameters import Fixed, LeftOut, Param, read_marked, with_values
from covary.planner import Method
from covary.process import GP, Posterior
from covary.runtime.devices import CPU, Device, as_device
from covary.wiener import Motion


@dataclass(frozen=True, eq=False)
class Request:
    gp: GP
    data: Observations
    noise: Noise
    method: Method
    starts: int | None
    device: Device = CPU

    def on(self, rows: Any) -> Request:
        noise = self.noise[rows] if isinstance(self.noise, np.ndarray) else self.noise
        return replace(self, data=self.data.take(rows), noise=noise)

    def hiding(self, rows: Any) -> Request:
        """With these rows unobserved."""
        return replace(self, data=replace(self.data, y=np.where(rows, np.nan, self.data.y)))

    def model(self) -> Model:
        return Model(self.gp, self.data, self.noise, self.method, self.device)


def request_for(
    gp: GP | Kernel,
    x: Inputs | Grid,
    y: ArrayLike,
    noise: Any,
    yerr: ArrayLike | None,
    method: Method,
    starts: int | None,
    device: str | None,
) -> Request:
    places = x if isinstance(x, Grid) else as_points(x)
    process = _with_outputs(as_process(gp), places, y)
    data = as_observations(places, y, yerr, process.outputs, name_of(x))
    starts = None if starts is None else arrays.as_count(starts, "starts", least=1)
    return Request(
        process, data, _as_noise(noise, places, data, process), method, starts, as_device(device)
    )


def as_process(gp: GP | Kernel) -> GP:
    if isinstance(gp, Motion):
        raise InputError("Only fit takes a motion. Call it for each, and compare their .aic.")
    if isinstance(gp, Posterior):
        raise InputError("A posterior cannot be fitted. Fit its .prior, to all the data.")
    if isinstance(gp, GP) and not gp.is_whole:
        raise InputError(
            f"{gp!r} cannot be fitted. Fit its .whole, and say in x what was observed, with "
            "Slopes or Outputs."
        )
    return gp if isinstance(gp, GP) else GP(gp)


def _as_noise(noise: Any, x: Points | Grid, data: Observations, gp: GP) -> Noise:
    if noise is VaryingNoise:
        raise InputError("Write VaryingNoise with its brackets, as in noise=VaryingNoise().")
    if isinstance(noise, list | tuple) and any(isinstance(each, Fixed | Param) for each in noise):
        raise InputError(
            "A list of noises is held whole. Give plain numbers, or one Fixed or Param."
        )
    if noise is None or isinstance(noise, VaryingNoise):
        return noise or LeftOut(1.0)
    value = noise.value if isinstance(noise, Fixed | Param) else noise
    if isinstance(value, FittedNoise):
        return value.of_rows(data.points)
    if value is None or (not np.iterable(value) and np.ndim(value) == 0):
        return read_marked(lambda v, _: arrays.as_noise(v, None, 1).item(), noise, "noise", 1.0)
    if isinstance(noise, Param):
        raise InputError("The noise to fit is one variance. Give error bars as yerr=.")
    value = by_row(value, resolved(x, VALUE, gp.outputs), gp.outputs, "noise")
    return np.zeros(len(data)) + arrays.as_noise(value, None, len(data), ~data.seen)


def _with_outputs(gp: GP, x: Points | Grid, y: Any) -> GP:
    """If the data have several outputs and the kernel has not, each summand gets a covariance."""
    names, kernel = _outputs_in(x, y), gp.kernel
    if not names:
        return gp
    if not (kernel_outputs := outputs_of(kernel)):
        summands = kernel.parts if isinstance(kernel, Sum) else (kernel,)
        return GP(reduce(add, (part * Coregional(names) for part in summands)), gp.mean)

    def named(leaf: Leaf) -> Leaf:
        return with_values(leaf, {"outputs": names}) if isinstance(leaf, Coregional) else leaf

    is_unnamed = kernel_outputs == tuple(map(str, range(len(kernel_outputs))))
    takes_names = is_unnamed and isinstance(names, tuple) and len(names) == len(kernel_outputs)
    return GP(kernel.rebuilt(named), gp.mean) if takes_names else gp


def _outputs_in(x: Points | Grid, y: Any) -> tuple[str, ...] | int:
    """Their names, or how many."""
    functionals = x.operator.functionals if isinstance(x, Points) else ()
    if labels := [kind.output for kind in functionals if kind.output is not None]:
        numbers = [label for label in labels if isinstance(label, int)]
        return (
            max(numbers) + 1
            if len(numbers) == len(labels)
            else tuple(dict.fromkeys(map(str, labels)))
        )
    axes = axes_in(x)
    columns = named_columns(y, axes) if len(x.shape) == len(axes) else None
    # On a grid, the columns of a data frame are an axis.
    if columns and len(columns) > 1 and all(np.ndim(c) == len(axes) for c in columns.values()):
        return tuple(map(str, columns))
    if (
        isinstance(x, Points)
        and x.row_functionals
        and x.row_functionals.parts
        and isinstance(y, list | tuple)
    ):
        return 0
    shape = as_array(aligned(y, axes, "y", trailing=1), "y").shape
    if len(shape) < 2 or not 1 < shape[-1] <= MOST_OUTPUTS:
        return 0
    return shape[-1] if shape[:-1] == x.shape else 0
