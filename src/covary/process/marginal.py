"""The law of a process at finitely many points, as users hold it."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inference.accuracy import Accuracy, accuracy_of
from covary.inference.conditional import Conditional, given
from covary.inference.data import observe
from covary.inference.gaussian import Gaussian
from covary.inputs import arrays
from covary.inputs.arrays import Array, ignore_underflow
from covary.inputs.grid import Grid
from covary.inputs.observables import by_row, resolved
from covary.inputs.points import Points
from covary.means import Trend
from covary.parameters import Fixed, Param
from covary.planner import ON_LATTICES, Method, Plan
from covary.process.ensemble import Drawable
from covary.process.expansion import Expansion, expand
from covary.runtime.caching import cached_property
from covary.runtime.devices import Device
from covary.runtime.memory import require_memory

if TYPE_CHECKING:
    from covary.process.gp import GP


def improper(trend: Trend) -> InputError:
    return InputError(
        f"The coefficients of {trend!r} could be anything, so this process has no mean, variance "
        "or draws until it is conditioned on data. "
        "Condition it, or give a number or a function as its mean."
    )


class Marginal(Drawable):
    """The multivariate normal law of a process at finitely many points. Made by ``gp(x)``.

    Noise, if it was given, is part of the variances, the draws and the density.
    """

    @ignore_underflow
    def __init__(
        self,
        process: "GP",
        points: Points | Grid,
        noise: Any,
        yerr: ArrayLike | None,
        method: Method,
        device: Device,
    ) -> None:
        self._process, self._given = process, points
        self._points = points = resolved(points, process._functional, process._outputs)
        noise = noise.value if isinstance(noise, Fixed | Param) else noise
        if hasattr(noise, "of_rows"):  # as fitted
            noise = noise.of_rows(self.points)
        variances = arrays.as_noise(
            self._flat(noise, "noise"), self._flat(yerr, "yerr"), len(points)
        )
        self._prior = process._prior(points, variances, method, device)
        self._data = process._data(self._prior.method, device)
        self._distribution: Gaussian = given(self._data, self._prior) if self._data else self._prior
        if method in ON_LATTICES and not self._data:
            self.plan("logpdf" if method == "toeplitz" else "sample")  # to refuse it at once

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<Marginal of {self._process!r} at {len(self):,} points>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Marginal, (
            self._process,
            self._given,
            self._prior.noise.squeeze(),
            None,
            self._prior.method,
            self._device,
        )

    @property
    def _device(self) -> Device:
        return self._prior.device

    @property
    def _proper(self) -> Gaussian:
        if self._prior.trend and not self._data:
            raise improper(self._prior.trend.trend)
        return self._distribution

    @property
    def points(self) -> Points:
        """The points, with what is known of their columns."""
        return self._points.points if isinstance(self._points, Grid) else self._points

    @property
    def x(self) -> NDArray[Any]:
        """The points, as floats or dates, one a row."""
        return self.points.labels

    @property
    def grid(self) -> Grid | None:
        """The points, if they were given as a `Grid`."""
        return self._given if isinstance(self._given, Grid) else None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one path: (n,) or the grid's, and then any axis for a gradient or for outputs."""
        return self._points.shape

    def _flat(self, values: Any, name: str = "y") -> Any:
        return by_row(values, self._points, self._process._outputs, name)

    def _require_room(self, what: str) -> None:
        count = len(self)
        require_memory(16 * count, f"{what} at {count:,} points", "Take fewer at a time.")

    @property
    @ignore_underflow
    def mean(self) -> Array:
        """One value a point."""
        self._require_room("The mean")
        return self._device.put(np.zeros(len(self)) + self._proper.mean).reshape(self.shape)

    @property
    @ignore_underflow
    def var(self) -> Array:
        """Never negative."""
        self._require_room("The variance")
        return self._device.put(self._proper.latent_variance() + self._distribution.noise).reshape(
            self.shape
        )

    @property
    def std(self) -> Array:
        """The standard deviation at each point."""
        return np.sqrt(self.var)

    @property
    @ignore_underflow
    def cov(self) -> Array:
        """Shape (n, n)."""
        return self._device.put(self._proper.covariance())

    @cached_property
    @ignore_underflow
    def rank(self) -> int:
        """How many points are not determined by the others, to rounding: the rank of `cov`."""
        return self._distribution.density(np.zeros((1, len(self))) + self._proper.mean).rank

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval at each point."""
        if not 0 < level < 1:
            raise InputError(f"level must lie strictly between 0 and 1, as in 0.95; got {level}.")
        mean, reach = self.mean, -NormalDist().inv_cdf((1 - level) / 2) * self.std
        return mean - reach, mean + reach

    @ignore_underflow
    def plan(self, task: str = "logpdf") -> Plan:
        """How "sample", "logpdf" or "condition" will be done, and why."""
        return self._distribution.plan(task)

    @ignore_underflow
    def accuracy(self) -> Accuracy:
        """How far an approximate method is from exact: for the density, or a posterior's points."""
        if isinstance(self._distribution, Conditional):
            return accuracy_of(self._distribution.data.prior, self._distribution.query)
        return accuracy_of(self._prior)

    @ignore_underflow
    def karhunen_loeve(self, terms: int | None = None) -> Expansion:
        """The first `terms` of the expansion in eigenfunctions, or all that are above rounding."""
        return expand(self._proper, terms, self.shape)

    @ignore_underflow
    def logpdf(self, y: ArrayLike) -> Any:
        """The log density: a float for `y` of shape (n,), or an array for shape (paths, n).

        NaN means unobserved. A determined point adds nothing if `y` agrees with it, and gives
        -inf if not.
        """
        values = arrays.as_values(self._flat(y), len(self))
        paths = values.reshape(-1, len(self))
        missing = arrays.unobserved(paths)
        logpdf: Array = np.zeros(len(paths))
        if missing is not None:
            alike: dict[bytes, list[int]] = {}
            for path, pattern in enumerate(missing):
                alike.setdefault(pattern.tobytes(), []).append(path)
            for group in alike.values():
                if (seen := ~missing[group[0]]).any():
                    logpdf[group] = (
                        self._distribution.subset(seen).density(paths[group][:, seen]).logpdf
                    )
        elif len(paths):
            logpdf = self._distribution.density(paths).logpdf
        return float(logpdf[0]) if values.ndim == 1 else self._device.put(logpdf)

    @ignore_underflow
    def condition(self, y: ArrayLike) -> "GP":
        """The process given the observations `y`, of shape (n,). NaN means unobserved."""
        values = arrays.as_values(self._flat(y), len(self))
        if values.ndim > 1:
            raise InputError(f"y has shape {values.shape}. Condition on one path, ({len(self)},).")
        missing = arrays.unobserved(values)
        if missing is not None and missing.all():
            return self._process
        data = observe(self._prior, values, missing, earlier=self._data)
        return self._process._given(data, self._points.columns)
