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
from covary.planner import Method, Plan, algorithm_of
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
    """The multivariate normal distribution of a process at n points. Made by ``gp(x)``.

    Noise, if it was given, is included in the variances, the samples and the density.

    Attributes
    ----------
    mean, var, std
        The mean, variance and standard deviation at each point, as arrays of shape `shape`.
    cov
        The covariance matrix, of shape (n, n).
    shape
        The shape of one sample: (n,) or the grid's, then any axis for a gradient or for outputs.
    x
        The input points.

    Examples
    --------
    >>> import covary as cv
    >>> marginal = cv.GP(cv.Wiener())([1, 2, 3])
    >>> marginal.var
    array([1., 2., 3.])
    >>> marginal.sample(5, rng=0).shape
    (5, 3)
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
        self._data = process._data(self._prior.binding.method, device)
        self._distribution: Gaussian = given(self._data, self._prior) if self._data else self._prior
        if method and not self._data and (forced := algorithm_of(method)) and forced.needs_grid:
            self.plan(forced.tasks[0])  # to refuse it at once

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
            self._prior.binding.method,
            self._device,
        )

    @property
    def _device(self) -> Device:
        return self._prior.device

    @property
    def _proper(self) -> Gaussian:
        if (regressors := self._prior.binding.trend) and not self._data:
            raise improper(regressors.trend)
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
        """The shape of one sample. It is (n,) or the grid's, then any gradient or output axis."""
        return self._points.shape

    def _flat(self, values: Any, name: str = "y") -> Any:
        return by_row(values, self._points, self._process._outputs, name)

    def _require_room(self, what: str) -> None:
        count = len(self)
        require_memory(16 * count, f"{what} at {count:,} points", "Take fewer at a time.")

    @property
    @ignore_underflow
    def mean(self) -> Array:
        """The mean at each point. Shape (n,), or in general `shape`."""
        self._require_room("The mean")
        return self._device.put(np.zeros(len(self)) + self._proper.mean).reshape(self.shape)

    @property
    @ignore_underflow
    def var(self) -> Array:
        """The variance at each point, noise included; never negative. Shaped like `mean`."""
        self._require_room("The variance")
        return self._device.put(self._proper.latent_variance() + self._distribution.noise).reshape(
            self.shape
        )

    @property
    def std(self) -> Array:
        """The standard deviation at each point, noise included. Shaped like `mean`."""
        return np.sqrt(self.var)

    @property
    @ignore_underflow
    def cov(self) -> Array:
        """The covariance matrix, with the noise variances added to its diagonal. Shape (n, n)."""
        return self._device.put(self._proper.covariance())

    @cached_property
    @ignore_underflow
    def rank(self) -> int:
        """The numerical rank of `cov`, or how many points are not determined by the others."""
        return self._distribution.density(np.zeros((1, len(self))) + self._proper.mean).rank

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The central credible interval at each point, noise included.

        Parameters
        ----------
        level
            The probability that a value lies in its interval, strictly between 0 and 1.

        Returns
        -------
        lower, upper : ndarray
            The ends of the pointwise intervals, each shaped like `mean`.

        Examples
        --------
        >>> import covary as cv
        >>> lower, upper = cv.GP(cv.Wiener())([1, 4]).interval(0.95)
        >>> upper.round(2)
        array([1.96, 3.92])
        """
        if not 0 < level < 1:
            raise InputError(f"level must lie strictly between 0 and 1, as in 0.95; got {level}.")
        mean, reach = self.mean, -NormalDist().inv_cdf((1 - level) / 2) * self.std
        return mean - reach, mean + reach

    @ignore_underflow
    def plan(self, task: str = "logpdf") -> Plan:
        """Report which solver a task will use, why, and at what cost.

        Parameters
        ----------
        task
            "sample", "logpdf" or "condition".

        Returns
        -------
        Plan
            Print it to read the reasons.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener())(range(1, 1000)).plan("logpdf").method
        'markov'
        """
        return self._distribution.plan(task)

    @ignore_underflow
    def accuracy(self) -> Accuracy:
        """Estimate the error of an approximate method.

        Returns
        -------
        Accuracy
            For a prior, the error of the density. For a posterior, that of the predictions at these
            points.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener())([1, 2]).accuracy()
        exact
        """
        if isinstance(self._distribution, Conditional):
            return accuracy_of(self._distribution.data.prior, self._distribution.query)
        return accuracy_of(self._prior)

    @ignore_underflow
    def karhunen_loeve(self, terms: int | None = None) -> Expansion:
        """The Karhunen-Loève expansion: the eigenvalues and eigenfunctions of the covariance.

        Integrals use the trapezoid rule on times or a grid, and equal weights that sum to 1 on
        scattered points.

        Parameters
        ----------
        terms
            The most terms to keep, largest first. By default, all that are above rounding error.

        Returns
        -------
        Expansion
            The eigenvalues, and the eigenfunctions at these points.

        Examples
        --------
        >>> import covary as cv
        >>> import numpy as np
        >>> cv.GP(cv.Wiener())(np.linspace(0, 1, 101)).karhunen_loeve(2).eigenvalues.round(3)
        array([0.405, 0.045])
        """
        return expand(self._proper, terms, self.shape)

    @ignore_underflow
    def logpdf(self, y: ArrayLike) -> Any:
        """The log probability density of `y`: for a prior, the log marginal likelihood.

        If the covariance is singular, a point that the others determine adds nothing when `y`
        agrees with it, and gives -inf when it does not.

        Parameters
        ----------
        y
            The values, of shape (n,), or (paths, n) to score several. NaN means unobserved.

        Returns
        -------
        float or ndarray
            A float for one path, or an array of shape (paths,).

        Examples
        --------
        >>> import covary as cv
        >>> round(cv.GP(cv.Wiener())([1, 2]).logpdf([0, 0]), 4)
        -1.8379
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
            density = self._distribution.density(paths)
            return density.item() if values.ndim == 1 else self._device.put(density.logpdf)
        return float(logpdf[0]) if values.ndim == 1 else self._device.put(logpdf)

    @ignore_underflow
    def condition(self, y: ArrayLike) -> "GP":
        """Condition the process on observations at these points.

        Parameters
        ----------
        y
            The observed values, of shape (n,). NaN means unobserved.

        Returns
        -------
        Posterior
            The latent process given `y`, to call on new points. If all of `y` is NaN, the process
            is returned unchanged.

        Raises
        ------
        ConflictError
            If noise-free observations are impossible under the model.

        Examples
        --------
        >>> import covary as cv
        >>> posterior = cv.GP(cv.Wiener())([1], noise=1.0).condition([3.0])
        >>> posterior([1]).mean.round(6)
        array([1.5])
        """
        values = arrays.as_values(self._flat(y), len(self))
        if values.ndim > 1:
            raise InputError(f"y has shape {values.shape}. Condition on one path, ({len(self)},).")
        missing = arrays.unobserved(values)
        if missing is not None and missing.all():
            return self._process
        data = observe(self._prior, values, missing, earlier=self._data)
        return self._process._given(data, self._points.columns)
