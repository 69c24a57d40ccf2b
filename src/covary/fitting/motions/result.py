"""A fitted motion."""

import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.fitting import summary
from covary.fitting.frozen import frozen
from covary.fitting.io import storage
from covary.fitting.io.encoding import array_from_json, numbers_to_json
from covary.fitting.model.observations import Labels
from covary.inputs.arrays import Array
from covary.inputs.points import Points
from covary.parameters import Instant, since
from covary.planner import Plan
from covary.runtime.display import Block, Table, as_html, as_text
from covary.runtime.files import atomic
from covary.wiener import BrownianMotion, GeometricBrownianMotion, MeanReversion, Motion
from covary.wiener.paths import ConditionedMotion, Paths

_MOST_SCORED = 16  # components, in a summary: the time for a density grows as their fourth power
_CLASSES = {
    each.__name__: each for each in (BrownianMotion, GeometricBrownianMotion, MeanReversion)
}


class MotionFit:
    """A motion with fitted parameters, and its data. Made by `fit` or `load`.

    Attributes
    ----------
    motion
        The fitted motion. It starts from the first row that has every component.
    stderr
        The standard errors of `params`, from the curvature of the likelihood. NaN on a bound.
    points, y
        The data's times, and its values: shape (n,), or (n, m) for m components.
    outputs
        The names of the components, if there are several.
    warnings
        The reasons to doubt the fit, which `fit` raised as `FitWarning`.

    Examples
    --------
    >>> import covary as cv
    >>> fit = cv.fit(cv.BrownianMotion(), [0, 1, 2, 3, 4], [0, 2, 2, 4, 4])
    >>> fit.params
    {'drift': 1.0, 'volatility': 1.0}
    >>> fit.predict([5, 8]).mean
    array([5., 8.])
    """

    def __init__(
        self,
        motion: Motion,
        points: Points,
        y: Array,
        labels: Labels,
        outputs: tuple[str, ...],
        stderr: dict[str, Any],
        warnings: tuple[str, ...],
    ) -> None:
        self.motion, self.points, self.labels, self.outputs = motion, points, labels, outputs
        self.y: Array = frozen(y)
        self.stderr: dict[str, Any] = frozen(stderr)
        self.warnings = warnings
        self.input_columns = [0]

    def __repr__(self) -> str:
        return as_text(self._summary())

    def _repr_html_(self) -> str:
        return as_html(self._summary())

    def __reduce__(self) -> tuple[Any, ...]:
        data = self.points, self.y, self.labels, self.outputs
        return MotionFit, (self.motion, *data, self.stderr, self.warnings)

    def summary(self) -> str:
        """The estimates as text, as printing the fit gives them."""
        return repr(self)

    @property
    def params(self) -> dict[str, Any]:
        """What was fitted, by name. With m components, each is an array."""
        values = {name: getattr(self.motion, name) for name in self.stderr}
        return frozen({name: np.array(v) if np.ndim(v) else v for name, v in values.items()})

    @property
    def x(self) -> NDArray[Any]:
        """The times of the data, as floats or dates."""
        return self.points.labels

    @cached_property
    def logpdf(self) -> float:
        """The log density of the data from the start of `motion` on, given the value there."""
        paths, y = self._from_start
        return float(paths.logpdf(y))

    @property
    def aic(self) -> float:
        """The Akaike information criterion, to compare motions. Lower is better."""
        return 2 * self._count - 2 * self.logpdf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, to compare motions. Lower is better."""
        return math.log(np.isfinite(self.y).sum()) * self._count - 2 * self.logpdf

    @cached_property
    def posterior(self) -> ConditionedMotion:
        """The fitted motion given the data. Call it on times."""
        paths, y = self._from_start
        return paths._conditioned(y)

    def predict(self, t: ArrayLike | Points) -> Paths:
        """The distribution at some times, given the data: a forecast, or the filling of gaps.

        Parameters
        ----------
        t
            Times or dates, as the data's were. Shape (n,).

        Returns
        -------
        Paths
            It has moments, quantiles and draws, at the fitted parameters.
        """
        return self.posterior(t)

    def plan(self) -> Plan:
        """Report which solver computes `logpdf`, and why."""
        return self._from_start[0].plan("logpdf")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the motion and its data as JSON, for `load`.

        Parameters
        ----------
        path
            The file, which is replaced atomically.
        """
        with atomic(Path(path)) as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        """Write the JSON of `save` to a file that is open for bytes."""
        motion, start = self.motion, self.motion.start
        numbers = (*motion._each, "correlation")
        model = {
            "motion": type(motion).__name__,
            "values": {name: numbers_to_json(getattr(motion, name)) for name in numbers},
            "start": [
                float(start),
                getattr(start, "remainder", 0),
                getattr(start, "is_zoned", None),
            ],
            "time_unit": motion.time_unit
            if isinstance(motion.time_unit, str | None)
            else motion._unit,
            "stderr": [[name, numbers_to_json(error)] for name, error in self.stderr.items()],
            "outputs": self.outputs,
            "warnings": self.warnings,
        }
        storage.write_signed(file, model | storage.data_to_json(self.points, self.y, self.labels))

    @cached_property
    def _from_start(self) -> tuple[Paths, Array]:
        origin, start = self.points.columns.origin, self.motion.start
        first = start if origin is None else since(origin[0], start)
        rows = self.points.from_origin[:, 0] >= first
        return self.motion(self.points.take(rows)), self.y[rows]  # type: ignore[arg-type]

    @property
    def _count(self) -> int:
        size = max(1, len(self.outputs))
        return sum(size * (size - 1) // 2 if key == "correlation" else size for key in self.stderr)

    def _summary(self) -> Iterator[Block]:
        motion, unit, names = self.motion, self.motion.time_unit, self.outputs
        count = np.isfinite(self.y).sum()
        yield f"{self.labels.y} against {self.labels.x[0]}: {count:,} observations"
        yield f"process: {type(motion).__name__}, by maximum likelihood given its first value"
        if unit is not None:
            yield f"the unit of time: {unit}"
        elif self.points.columns.dated[0]:
            yield "the unit of time: day. For another, give time_unit='year'."
        yield ""
        yield from summary.of_estimates(
            {
                f"{key}[{name}]" if name else key: (value, error)
                for key, values in self.params.items()
                if key != "correlation"
                for name, value, error in zip(
                    names or [""], np.ravel(values), np.ravel(self.stderr[key]), strict=True
                )
            }
        )
        if "correlation" in self.stderr:
            rows = zip(names, self.params["correlation"], strict=True)
            cells = [[name, *map("{:.3f}".format, row)] for name, row in rows]
            yield from (Table(["correlation", *names], cells), "")
        if len(names) <= _MOST_SCORED:
            scored = np.isfinite(self._from_start[1]).sum()
            part = f", of the {scored:,} values from the first complete row on" * int(
                scored < count
            )
            yield f"logpdf {self.logpdf:.4f}, AIC {self.aic:.2f}{part}"
        yield from (f"Warning: {message}" for message in self.warnings)


def motion_from_json(model: dict[str, Any]) -> MotionFit:
    points, y, labels = storage.data_from_json(model)
    start = Instant(model["start"][0])
    start.remainder, start.is_zoned = float(model["start"][1]), model["start"][2]
    outputs = tuple(map(str, model["outputs"]))
    settings = {"start": start, "time_unit": model["time_unit"], "names": outputs or None}
    motion = _CLASSES[model["motion"]](**settings, **model["values"])
    errors = {name: array_from_json(error) for name, error in model["stderr"]}
    shapes = {name: np.shape(model["values"][name]) for name in errors}
    if (
        points.values.shape != (len(y), 1)
        or not y.shape[1:] == motion.components == (len(outputs),) * bool(outputs)
        or any(errors[name].shape != shape for name, shape in shapes.items())
    ):
        raise ValueError("its parts have different shapes")
    stderr = {name: error if error.ndim else error.item() for name, error in errors.items()}
    return MotionFit(motion, points, y, labels, outputs, stderr, tuple(model["warnings"]))
