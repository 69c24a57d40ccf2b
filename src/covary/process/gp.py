"""The three types that users hold: a process, its marginal at some points, and a posterior."""

from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary import inputs
from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inputs import Array, Seed
from covary.kernels import Kernel
from covary.means import Mean, Regressors, Trend, as_mean, mean_at
from covary.memory import require_memory
from covary.parameters import Fixed, LeftOut, Param
from covary.planner import Plan
from covary.points import Columns, Inputs, Points, as_points
from covary.process.conditional import Conditional
from covary.process.data import Data, observe
from covary.process.law import Law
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
        x: Inputs,
        *,
        noise: ArrayLike | None = None,
        yerr: ArrayLike | None = None,
        method: str | None = None,
    ) -> "Marginal":
        """The joint law of the process at the points `x`, as seen through noise.

        Parameters
        ----------
        x
            Shape (n,) or (n, d), in any order, with or without repeats. Dates count in days.
        noise, yerr
            The variance and the standard error of each observation: a number, or one per point.
            Given both, the variances add.
        method
            "diagonal", "low_rank", "markov" or "dense". Left out, the fastest that is exact.
        """
        return Marginal(self, self._matched(as_points(x)), noise, yerr, method)

    def __repr__(self) -> str:
        mean = getattr(self._mean, "__name__", self._mean)
        return f"GP({self._kernel!r}{'' if isinstance(mean, LeftOut) else f', mean={mean}'})"

    def _matched(self, points: Points) -> Points:
        return points

    def _prior(self, points: Points, noise: Array, method: str | None) -> Prior:
        kernel, rows = self._kernel.accept(points)
        trend = Regressors(self._mean, points) if isinstance(self._mean, Trend) else None
        return Prior(kernel, rows, mean_at(self._mean, points), noise, method, trend)

    def _data(self, method: str | None) -> Data | None:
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

    def _matched(self, points: Points) -> Points:
        return points.matched_to(self._columns, "x", "the data")

    def _prior(self, points: Points, noise: Array, method: str | None) -> Prior:
        return super()._prior(points, noise, method or self.data.prior.method)

    def _data(self, method: str | None) -> Data:
        return self.data.by_method(method)


class Marginal:
    """The multivariate normal law of a process at finitely many points. Made by ``gp(x)``.

    Noise, if it was given, is part of the variances, the draws and the density.
    """

    def __init__(
        self,
        process: GP,
        points: Points,
        noise: ArrayLike | None,
        yerr: ArrayLike | None,
        method: str | None,
    ) -> None:
        self._process, self._points = process, points
        self._prior = process._prior(
            points,
            inputs.as_noise(
                noise.value if isinstance(noise, Fixed | Param) else noise, yerr, len(points)
            ),
            method,
        )
        self._data = process._data(self._prior.method)
        self._law: Law = Conditional(self._data, self._prior) if self._data else self._prior

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<Marginal of {self._process!r} at {len(self):,} points>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Marginal, (self._process, self._points, self._prior.noise, None, self._prior.method)

    @property
    def _proper(self) -> Law:
        if self._prior.trend and not self._data:
            raise InputError(
                f"The coefficients of {self._prior.trend.trend!r} could be anything, so this "
                "process has no mean, variance or draws until it is conditioned on data. "
                "Condition it, or give a number or a function as its mean."
            )
        return self._law

    @property
    def x(self) -> NDArray[Any]:
        """The points, as floats or dates."""
        return self._points.labels

    @property
    def mean(self) -> Array:
        """Shape (n,)."""
        return np.zeros(len(self)) + self._proper.mean

    @property
    def var(self) -> Array:
        """Shape (n,). Never negative."""
        return self._proper.latent_variance() + self._law.noise

    @property
    def std(self) -> Array:
        """Shape (n,)."""
        return np.sqrt(self.var)

    @property
    def cov(self) -> Array:
        """Shape (n, n)."""
        covariance = self._proper.latent_covariance()
        covariance.flat[:: len(self) + 1] += self._law.noise
        return covariance

    @cached_property
    def rank(self) -> int:
        """How many points are not determined by the others, to rounding: the rank of `cov`."""
        return self._law.score(self.mean[None]).rank

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval at each point."""
        if not 0 < level < 1:
            raise InputError(f"level must lie strictly between 0 and 1, as in 0.95; got {level}.")
        mean, reach = self.mean, -NormalDist().inv_cdf((1 - level) / 2) * self.std
        return mean - reach, mean + reach

    def plan(self, task: str = "logpdf") -> Plan:
        """How "sample", "logpdf" or "condition" will be done, and why."""
        return self._law.plan(task)

    def sample(self, size: int | None = None, *, rng: Seed = None, first: int = 0) -> Array:
        """Draw paths, with shape (size, n), or (n,) if `size` is left out.

        For one seed, path number i is the same however many are drawn, on any number of threads.
        `first` is the number of the first one, so a large ensemble can be made in batches.
        """
        paths = 1 if size is None else inputs.as_count(size, "size")
        first = inputs.as_count(first, "first")
        if (first + paths) * len(self) > 2**56:
            raise InputError("(first + size) times the number of points can be at most 2**56.")
        require_memory(
            8 * paths * len(self),
            f"Drawing {paths:,} paths of {len(self):,} points",
            "Draw them in batches, with one seed: sample(size, rng=seed, first=...).",
        )
        out = np.empty((paths, len(self)))
        self._proper.draw(out, new_key(rng), first)
        return out[0] if size is None else out

    def logpdf(self, y: ArrayLike) -> Any:
        """The log density: a float for `y` of shape (n,), or an array for shape (paths, n).

        NaN means unobserved. A determined point adds nothing if `y` agrees with it, and gives
        -inf if not.
        """
        values = inputs.as_values(y, len(self))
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
        return float(logpdf[0]) if values.ndim == 1 else logpdf

    def condition(self, y: ArrayLike) -> GP:
        """The process given the observations `y`, of shape (n,). NaN means unobserved."""
        values = inputs.as_values(y, len(self))
        if values.ndim > 1:
            raise InputError(f"y has shape {values.shape}. Condition on one path, ({len(self)},).")
        missing = inputs.unobserved(values)
        if missing is not None and missing.all():
            return self._process
        data = observe(self._prior, values, missing, earlier=self._data)
        process = self._process
        prior = process.prior if isinstance(process, Posterior) else process
        return Posterior(prior, data, self._points.columns)
