"""The three types that users hold: a process, its marginal at some points, and a posterior."""

from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary import inputs
from covary.compiled.normals import new_key
from covary.devices import CPU, Device, as_device
from covary.errors import InputError
from covary.inputs import Array, Seed
from covary.kernels import Kernel
from covary.lattice import Grid, Lattice, flattened
from covary.means import Mean, Regressors, Trend, as_mean, mean_at
from covary.parameters import Fixed, LeftOut, Param
from covary.planner import ON_LATTICES, Method, Plan
from covary.points import Columns, Inputs, Points, as_points
from covary.process.accuracy import Accuracy, accuracy_of
from covary.process.conditional import Conditional
from covary.process.data import Data, observe
from covary.process.ensemble import Drawable
from covary.process.expansion import Expansion, expand
from covary.process.law import Law
from covary.process.path import Path
from covary.process.prior import Prior
from covary.solvers.low_rank import LowRank

_NO_MEAN = LeftOut(0.0)


class GP:
    """A Gaussian process: a covariance and a mean. It holds no data.

    Parameters
    ----------
    kernel
        The covariance function.
    mean
        A number, a `Trend`, or a function that takes all the points at once, as an array of shape
        (n,) or (n, d), and gives one number a point. Left out it is 0, and `fit` takes `Trend(0)`.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.Wiener())
    >>> f([1, 4]).std
    array([1., 2.])
    >>> f([4]).condition([2.0])([1, 2]).mean
    array([0.5, 1. ])
    """

    def __init__(self, kernel: Kernel, mean: Mean | Fixed | Param = _NO_MEAN) -> None:
        if not isinstance(kernel, Kernel):
            raise InputError(
                "kernel must be a kernel, such as Matern() with its brackets, or "
                f"Custom(function) for a function of your own; got {kernel!r}."
            )
        self._kernel, self._mean = kernel, as_mean(mean)

    @property
    def kernel(self) -> Kernel:
        return self._kernel

    @property
    def mean(self) -> Mean:
        return self._mean

    def __call__(
        self,
        x: Inputs | Grid,
        *,
        noise: ArrayLike | None = None,
        yerr: ArrayLike | None = None,
        method: Method = None,
        device: str | None = None,
    ) -> "Marginal":
        """The joint law of the process at the points `x`, as seen through noise.

        Parameters
        ----------
        x
            Shape (n,) or (n, d), in any order, with or without repeats, or a `Grid`.
            Dates count in days.
        noise, yerr
            The variance and the standard error of each observation: a number, or one per point.
            Given both, the variances add.
        method
            "diagonal", "low_rank", "markov", "kronecker", "circulant", "toeplitz" or "dense".
            Left out, the fastest that is exact. `Vecchia()` is an approximation.
        device
            "cuda" works on the GPU, and leaves its results there. A posterior keeps its data's.
        """
        points = self._matched(x if isinstance(x, Grid) else as_points(x))
        where = self._device if device is None else as_device(device)
        return Marginal(self, points, noise, yerr, method, where)

    def __repr__(self) -> str:
        mean = getattr(self._mean, "__name__", self._mean)
        return f"GP({self._kernel!r}{'' if isinstance(mean, LeftOut) else f', mean={mean}'})"

    def draw(self, *, rng: Seed = None) -> Path:
        """One path, as a function that can be asked for any points, again and again.

        >>> import covary as cv
        >>> path = cv.GP(cv.Wiener()).draw(rng=0)
        >>> path(1.0) == path([0.5, 1.0])[1].item()
        True
        """
        if isinstance(self._mean, Trend):
            raise improper(self._mean)
        return Path(self._kernel, self._mean, new_key(rng), None, None)

    @property
    def _device(self) -> Device:
        return CPU

    def _matched(self, points: Points | Grid) -> Points | Grid:
        return points

    def _prior(self, places: Points | Grid, noise: Array, method: Method, device: Device) -> Prior:
        layout: Array | Lattice
        if isinstance(places, Points):
            (kernel, layout), points = self._kernel.accept(places), places
        else:  # its points are listed only if the mean needs them
            kernel, layout = self._kernel.accept(places.outline)[0], places.lattice
            points = places.outline if isinstance(self._mean, float) else places.points
        trend = Regressors(self._mean, points) if isinstance(self._mean, Trend) else None
        return Prior(kernel, layout, mean_at(self._mean, points), noise, method, trend, device)

    def _data(self, method: Method, device: Device) -> Data | None:
        return None


class Posterior(GP):
    """A process given some observations. It is used as any other `GP` is.

    Attributes
    ----------
    prior
        The process before any of the observations.
    """

    def __init__(self, prior: GP, data: Data, columns: Columns) -> None:
        super().__init__(prior.kernel, prior.mean)
        self.prior, self.data, self._columns = prior, data, columns

    @property
    def kernel(self) -> Kernel:
        raise AttributeError("A posterior has no kernel: use post(x).cov, or post.prior.kernel.")

    @property
    def mean(self) -> Mean:
        raise AttributeError("A posterior's mean needs points: use post(x).mean.")

    def coefficients(self, names: Sequence[str] | None = None) -> dict[str, tuple[float, float]]:
        """Each term of a `Trend`, with its estimate and error. `names` are for the columns."""
        prior = self.data.prior
        if not prior.trend:
            return {}
        solver = prior.solver
        assert isinstance(solver, LowRank)
        names = names or [f"x{column}" for column in range(len(self._columns))]
        terms, convert = prior.trend.plain_terms(prior.sites.points, names)
        weights = solver.regress(self.data.residuals.copy())[0][0, solver.proper :] @ convert
        errors = np.linalg.norm(
            solver.constraints.free_spread[:, solver.proper :] @ convert, axis=0
        )
        return dict(zip(terms, zip(weights.tolist(), errors.tolist(), strict=True), strict=True))

    def __repr__(self) -> str:
        return f"<Posterior of {self.prior!r}, given {self.data.prior.count:,} observations>"

    def draw(self, *, rng: Seed = None) -> Path:
        data = (
            self.data
            if self.data.prior.plan("logpdf").exact
            else self.data.by_method(None, self._device)
        )
        return Path(self._kernel, self._mean, new_key(rng), data, self._columns)

    @property
    def _device(self) -> Device:
        return self.data.prior.device

    def _matched(self, points: Points | Grid) -> Points | Grid:
        return points.matched_to(self._columns, "x", "the data")

    # What suits the data's lattice need not suit the new points', nor the other way round.
    def _prior(self, places: Points | Grid, noise: Array, method: Method, device: Device) -> Prior:
        own = self.data.prior.method
        return super()._prior(
            places, noise, method or (None if own in ON_LATTICES else own), device
        )

    def _data(self, method: Method, device: Device) -> Data:
        is_open = method in (None, *ON_LATTICES)
        return self.data.by_method(self.data.prior.method if is_open else method, device)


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

    def __init__(
        self,
        process: GP,
        points: Points | Grid,
        noise: ArrayLike | None,
        yerr: ArrayLike | None,
        method: Method,
        device: Device,
    ) -> None:
        self._process, self._points = process, points
        noise = noise.value if isinstance(noise, Fixed | Param) else noise
        variances = inputs.as_noise(self._flat(noise), self._flat(yerr), len(points))
        self._prior = process._prior(points, variances, method, device)
        self._data = process._data(self._prior.method, device)
        self._law: Law = Conditional(self._data, self._prior) if self._data else self._prior
        if method in ON_LATTICES and not self._data:
            self.plan("logpdf" if method == "toeplitz" else "sample")  # to refuse it at once

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<Marginal of {self._process!r} at {len(self):,} points>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Marginal, (
            self._process,
            self._points,
            self._prior.noise,
            None,
            self._prior.method,
            self._device,
        )

    @property
    def _device(self) -> Device:
        return self._prior.device

    @property
    def _proper(self) -> Law:
        if self._prior.trend and not self._data:
            raise improper(self._prior.trend.trend)
        return self._law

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
        return self._points if isinstance(self._points, Grid) else None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one path: (n,), or the grid's."""
        return self._points.shape if isinstance(self._points, Grid) else (len(self),)

    def _flat(self, values: Any) -> Any:
        return flattened(values, self.shape)

    @property
    def mean(self) -> Array:
        """One value a point."""
        return self._device.put(np.zeros(len(self)) + self._proper.mean).reshape(self.shape)

    @property
    def var(self) -> Array:
        """Never negative."""
        return self._device.put(self._proper.latent_variance() + self._law.noise).reshape(
            self.shape
        )

    @property
    def std(self) -> Array:
        return np.sqrt(self.var)

    @property
    def cov(self) -> Array:
        """Shape (n, n)."""
        return self._device.put(self._proper.covariance())

    @cached_property
    def rank(self) -> int:
        """How many points are not determined by the others, to rounding: the rank of `cov`."""
        return self._law.score(np.zeros((1, len(self))) + self._proper.mean).rank

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval at each point."""
        if not 0 < level < 1:
            raise InputError(f"level must lie strictly between 0 and 1, as in 0.95; got {level}.")
        mean, reach = self.mean, -NormalDist().inv_cdf((1 - level) / 2) * self.std
        return mean - reach, mean + reach

    def plan(self, task: str = "logpdf") -> Plan:
        """How "sample", "logpdf" or "condition" will be done, and why."""
        return self._law.plan(task)

    def accuracy(self) -> Accuracy:
        """How far an approximate method is from exact: for the density, or a posterior's points."""
        if self._data:
            return accuracy_of(self._data.prior.solver, self._prior.sites.points)
        return accuracy_of(self._prior.solver)

    def karhunen_loeve(self, terms: int | None = None) -> Expansion:
        """The first `terms` of the expansion in eigenfunctions, or all that are above rounding."""
        return expand(self._proper, terms, self.shape)

    def logpdf(self, y: ArrayLike) -> Any:
        """The log density: a float for `y` of shape (n,), or an array for shape (paths, n).

        NaN means unobserved. A determined point adds nothing if `y` agrees with it, and gives
        -inf if not.
        """
        values = inputs.as_values(self._flat(y), len(self))
        paths = np.atleast_2d(values)
        missing = inputs.unobserved(paths)
        logpdf: Array = np.zeros(len(paths))
        if missing is not None:
            alike: dict[bytes, list[int]] = {}
            for path, pattern in enumerate(missing):
                alike.setdefault(pattern.tobytes(), []).append(path)
            for group in alike.values():
                if (seen := ~missing[group[0]]).any():
                    logpdf[group] = self._law.subset(seen).score(paths[group][:, seen]).logpdf
        elif len(paths):
            logpdf = self._law.score(paths).logpdf
        return float(logpdf[0]) if values.ndim == 1 else self._device.put(logpdf)

    def condition(self, y: ArrayLike) -> GP:
        """The process given the observations `y`, of shape (n,). NaN means unobserved."""
        values = inputs.as_values(self._flat(y), len(self))
        if values.ndim > 1:
            raise InputError(f"y has shape {values.shape}. Condition on one path, ({len(self)},).")
        missing = inputs.unobserved(values)
        if missing is not None and missing.all():
            return self._process
        data = observe(self._prior, values, missing, earlier=self._data)
        process = self._process
        prior = process.prior if isinstance(process, Posterior) else process
        return Posterior(prior, data, self._points.columns)
