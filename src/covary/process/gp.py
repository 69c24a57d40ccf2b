"""A process, its posterior and its marginals. They make one another, so they share a module."""

import copy
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inference.accuracy import Accuracy, accuracy_of
from covary.inference.conditional import Conditional, given
from covary.inference.data import Data, observe
from covary.inference.finite_gp import FiniteGP, bind
from covary.inference.gaussian import Gaussian
from covary.inputs import arrays
from covary.inputs.arrays import Array, Seed, ignore_underflow
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.frames import axes_of, columns_of
from covary.inputs.functionals import VALUE, Functional
from covary.inputs.grid import Grid
from covary.inputs.lattice import Lattice
from covary.inputs.noise import NoiseFunction
from covary.inputs.observables import by_row, output_number, resolved
from covary.inputs.points import Columns, Points
from covary.kernels import Kernel
from covary.kernels.terms import globe_of, outputs_of, summand_names, terms_named
from covary.kernels.transformed import TransformedKernel, accept, require_smooth
from covary.means import MeanLike, Trend, as_mean, combination
from covary.parameters import Fixed, LeftOut, Param
from covary.planner import Method, Plan, algorithm_of, for_any_points
from covary.process.arithmetic import Summable
from covary.process.expansion import Expansion, expand
from covary.process.path import Path
from covary.process.pointwise import Pointwise
from covary.runtime.devices import CPU, Device, as_device
from covary.runtime.memory import require_memory

_NO_MEAN = LeftOut(0.0)


class GP(Summable["GP"]):
    """A Gaussian process prior, defined by a mean function and a covariance function.

    It holds no data. Call it on points to get their joint distribution, a `Marginal`, which can be
    sampled, scored, or conditioned on observations.

    Parameters
    ----------
    kernel
        The covariance function.
    mean
        A number, a `Trend`, or a function that takes all the points at once, as an array of shape
        (n,) or (n, d), and returns one number a point. If it is left out, the mean is 0, but `fit`
        estimates a constant, as with `Trend(0)`.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.Wiener())
    >>> f([1, 4]).std
    array([1., 2.])
    >>> f([4]).condition([2.0])([1, 2]).mean
    array([0.5, 1. ])
    """

    def __init__(self, kernel: Kernel, mean: MeanLike | Fixed | Param = _NO_MEAN) -> None:
        if not isinstance(kernel, Kernel):
            raise InputError(
                "kernel must be a kernel, such as Matern() with its brackets, or "
                f"Custom(function) for a function of your own; got {kernel!r}."
            )
        self._kernel, self._mean = kernel, as_mean(mean)
        self._outputs, self._functional, self._calls = outputs_of(kernel), VALUE, ""

    @property
    def kernel(self) -> Kernel:
        """The covariance function. For a derivative, component or output, use `whole.kernel`."""
        return self._only_if_whole("kernel")._kernel

    @property
    def mean(self) -> MeanLike:
        """The mean function, a number, a `Trend` or a callable. For values, use `gp(x).mean`."""
        return self._only_if_whole("mean")._mean.given

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs of a multi-output process. Empty for a single output."""
        return self._outputs if self._functional.output is None else ()

    @property
    def components(self) -> list[str]:
        """A name for each summand, as `component` takes it. They and "mean" add up to the whole."""
        return summand_names(self._kernel)

    @property
    def is_whole(self) -> bool:
        """False if this is a derivative, a component or one output of another process."""
        return not self._calls

    @property
    def whole(self) -> Self:
        """The process that this is a derivative, component or output of, given the same data."""
        return self._as(VALUE, "")

    def derivative(self, axis: int = 0) -> Self:
        """The partial derivative along an input column, which is again a Gaussian process.

        Parameters
        ----------
        axis
            The index of the input column. Along a column of dates, the derivative is per day.

        Returns
        -------
        GP
            The derivative process, conditioned on the same data if this is a posterior.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.RBF(lengthscale=2)).derivative()([0]).std
        array([0.5])
        """
        functional = Functional((arrays.as_count(axis, "axis"),)).of(self._functional)
        require_smooth(self._kernel, [functional])
        return self._as(functional, f"{self._calls}.derivative({axis or ''})")

    def component(self, *names: str) -> Self:
        """An additive component: the sum of the terms that have any named kernel as a factor.

        Parameters
        ----------
        *names
            A kernel goes by its `name=`, or by its name in `fit.params`. The mean or the trend is
            "mean". `components` has a name for each summand.

        Returns
        -------
        GP
            The component, conditioned on the same data if this is a posterior.

        Examples
        --------
        >>> import covary as cv
        >>> f = cv.GP(cv.Constant(3, name="level") + cv.Wiener())
        >>> f([1]).condition([4]).component("level")([1]).mean.round(9)
        array([3.])
        """
        functional = Functional(terms=terms_named(self._kernel, names)).of(self._functional)
        return self._as(functional, f"{self._calls}.component({', '.join(map(repr, names))})")

    def output(self, which: int | str) -> Self:
        """One output of a multi-output process.

        Parameters
        ----------
        which
            The output's name, or its index from 0.

        Returns
        -------
        GP
            A single-output process, conditioned on the same data if this is a posterior.

        Examples
        --------
        >>> import covary as cv
        >>> f = cv.GP(cv.RBF() * cv.Coregional(["zinc", "lead"]))
        >>> f([0, 1, 2]).shape, f.output("lead")([0, 1, 2]).shape
        ((3, 2), (3,))
        """
        functional = Functional(output=output_number(which, self._outputs)).of(self._functional)
        return self._as(functional, f"{self._calls}.output({which!r})")

    def _as(self, functional: Functional, calls: str) -> Self:
        other = copy.copy(self)
        other._functional, other._calls = functional, calls
        return other

    def _only_if_whole(self, name: str) -> Self:
        if not self.is_whole:
            raise AttributeError(f"{self!r} has no {name} of its own. Use .whole.{name}.")
        return self

    def _given(self, data: Data, columns: Columns) -> Posterior:
        return Posterior(self, data, columns)

    def __call__(
        self,
        x: Inputs | Grid,
        *,
        noise: Any = None,
        yerr: ArrayLike | None = None,
        method: Method = None,
        device: str | None = None,
    ) -> Marginal:
        """The joint distribution of the process at the points `x`, plus observation noise.

        Parameters
        ----------
        x
            The input points, of shape (n,) or (n, d), in any order, with or without repeats, or a
            `Grid`. Dates count in days. `Slopes`, `Averages`, `Integrals` and `Outputs` ask for
            derivatives, means over boxes, integrals and chosen outputs instead.
        noise
            The variance of independent Gaussian noise: a number, or one per point. By default 0.
        yerr
            The standard error of each observation: a number, or one per point. Given both, the
            noise variance is ``noise + yerr**2``.
        method
            The solver: "diagonal", "low_rank", "markov", "kronecker", "circulant", "toeplitz" or
            "dense". By default, the fastest that is exact. `Vecchia()` is an approximation.
        device
            "cuda" computes on the GPU, and leaves the results there. By default "cpu", but a
            posterior uses the device of its data.

        Returns
        -------
        Marginal
            A multivariate normal distribution over the n points.

        Examples
        --------
        >>> import covary as cv
        >>> cv.GP(cv.Wiener())([1, 2], noise=0.5).cov
        array([[1.5, 1. ],
               [1. , 2.5]])
        """
        points = self._matched(x if isinstance(x, Grid) else as_points(x))
        where = self._device if device is None else as_device(device)
        return Marginal(self._started_by(points), points, noise, yerr, method, where)

    def __repr__(self) -> str:
        given_mean = getattr(self._mean.given, "func", self._mean.given)
        mean = getattr(given_mean, "__name__", given_mean)
        given = "" if isinstance(mean, LeftOut) else f", mean={mean}"
        return f"GP({self._kernel!r}{given}){self._calls}"

    def __add__(self, other: GP | float) -> GP:
        """The sum with an independent process, or with a number."""
        if isinstance(other, Real):
            level = as_mean(float(other))
            return GP(self._summand.kernel, combination((1, self._mean), (1, level)))
        if not isinstance(other, GP):
            return NotImplemented
        kernel = self._summand.kernel + other._summand.kernel
        return GP(kernel, combination((1, self._mean), (1, other._mean)))

    def __mul__(self, factor: float) -> GP:
        """A multiple, whose covariance is multiplied by the square."""
        if not isinstance(factor, Real):
            return NotImplemented
        kernel = self._summand.kernel
        kernel = kernel if abs(factor) == 1 else float(factor) ** 2 * kernel
        return GP(kernel, combination((float(factor), self._mean)))

    @property
    def _summand(self) -> GP:
        if isinstance(self, Posterior) or not self.is_whole:
            raise InputError(
                f"Sums and multiples are for whole prior processes, and not for {self!r}. "
                "Combine their draws, or condition the sum and take its .component()."
            )
        return self

    def draw(self, *, rng: Seed = None) -> Path:
        """Draw one sample path, as a function that can be evaluated at any points, repeatedly.

        Parameters
        ----------
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.

        Returns
        -------
        Path
            A callable whose values are consistent from one call to the next.

        Examples
        --------
        >>> import covary as cv
        >>> path = cv.GP(cv.Wiener()).draw(rng=0)
        >>> path(1.0) == path([0.5, 1.0])[1].item()
        True
        """
        if self._mean.trend:
            raise _improper(self._mean.trend)
        return Path(self._kernel, self._mean, self._functional, new_key(rng), None, None)

    @property
    def _device(self) -> Device:
        return CPU

    def _matched(self, points: Points | Grid) -> Points | Grid:
        return points

    def _started_by(self, x: Points | Grid) -> Self:
        """A posterior keeps the starts that its data's dates have set."""
        if not any(x.columns.dated):
            return self
        started = copy.copy(self)
        started._kernel = self._kernel.started_by(x.outline if isinstance(x, Grid) else x)
        return self if started._kernel is self._kernel else started

    def _prior(
        self, places: Points | Grid, noise: Array, method: Method, device: Device
    ) -> FiniteGP:
        kernel: Kernel | TransformedKernel
        layout: Array | Lattice
        if isinstance(places, Points):
            (kernel, layout), points = accept(self._kernel, places), places
        else:  # its points are listed only if the mean needs them
            kernel, layout = self._kernel.accept(places.outline)[0], places.lattice
            points = places.outline if self._mean.level is not None else places.points
        trend = None
        if self._mean.trend:
            trend = self._mean.regressors(points, self._outputs, globe_of(self._kernel))
        return bind(kernel, layout, self._mean.at(points), noise, method, trend, device)

    def _data(self, method: Method, device: Device) -> Data | None:
        return None


class Posterior(GP):
    """A Gaussian process conditioned on observations, from `Marginal.condition` or a `Fit`.

    It is used like any other `GP`: call it on new points to predict the latent function there, or
    condition it again on more data. With a known mean function m, its mean at new points z is
    ``m(z) + K(z, x) C^-1 (y - m(x))`` and its covariance is ``K(z, z) - K(z, x) C^-1 K(x, z)``.
    Here y holds the observations at the points x, K is the kernel, and C is K(x, x) plus the noise
    variances on the diagonal.

    Attributes
    ----------
    prior
        The `GP` before any of the observations.

    Examples
    --------
    >>> import covary as cv
    >>> posterior = cv.GP(cv.Wiener())([4]).condition([2.0])
    >>> posterior([2]).mean.round(6), posterior([2]).var.round(6)
    (array([1.]), array([1.]))
    """

    def __init__(self, prior: GP, data: Data, columns: Columns) -> None:
        vars(self).update(vars(prior), data=data, _columns=columns)
        self.data: Data
        self._columns: Columns

    @property
    def prior(self) -> GP:
        """The process before any of the observations."""
        return GP(self._kernel, self._mean.given)._as(self._functional, self._calls)

    @property
    def kernel(self) -> Kernel:
        raise AttributeError("A posterior has no kernel: use post(x).cov, or post.prior.kernel.")

    @property
    def mean(self) -> MeanLike:
        raise AttributeError("A posterior's mean needs points: use post(x).mean.")

    @ignore_underflow
    def coefficients(self, names: Sequence[str] | None = None) -> dict[str, tuple[float, float]]:
        """The generalised least squares estimates of the coefficients of a `Trend`.

        Parameters
        ----------
        names
            A name for each input column, used to label the terms. By default "x0", "x1" and so on.

        Returns
        -------
        dict
            For each term, its estimate and its standard error. Empty if the mean is not a `Trend`.

        Examples
        --------
        >>> import covary as cv
        >>> posterior = cv.GP(cv.White(), cv.Trend(0))([1, 2, 3, 4]).condition([1, 3, 2, 4])
        >>> estimate, error = posterior.coefficients()["constant"]
        >>> round(estimate, 6), round(error, 6)
        (2.5, 0.5)
        """
        prior = self.data.prior
        if not (trend := prior.binding.trend):
            return {}
        names = names or [f"x{column}" for column in range(len(self._columns))]
        terms, convert = trend.plain_terms(prior.unique.points, names)
        mean, spread, proper = prior.factor.feature_weights(self.data.residuals)
        weights = mean[0, proper:] @ convert
        errors = np.linalg.norm(spread[:, proper:] @ convert, axis=0)
        return dict(zip(terms, zip(weights.tolist(), errors.tolist(), strict=True), strict=True))

    def __repr__(self) -> str:
        return f"<Posterior of {self.prior!r}, given {self.data.count:,} observations>"

    def draw(self, *, rng: Seed = None) -> Path:
        data = (
            self.data
            if self.data.prior.plan("logpdf").exact
            else self.data.by_method(None, self._device)
        )
        return Path(self._kernel, self._mean, self._functional, new_key(rng), data, self._columns)

    @property
    def _device(self) -> Device:
        return self.data.first.device

    def _matched(self, points: Points | Grid) -> Points | Grid:
        return points.matched_to(self._columns, "x", "the data")

    # What suits the data's lattice need not suit the new points', nor the other way round.
    def _prior(
        self, places: Points | Grid, noise: Array, method: Method, device: Device
    ) -> FiniteGP:
        method = method or for_any_points(self.data.first.binding.method)
        return super()._prior(places, noise, method, device)

    def _data(self, method: Method, device: Device) -> Data:
        return self.data.by_method(for_any_points(method) or self.data.first.binding.method, device)


class Marginal(Pointwise):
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
        process: GP,
        points: Points | Grid,
        noise: Any,
        yerr: ArrayLike | None,
        method: Method,
        device: Device,
    ) -> None:
        self._process, self._given = process, points
        self._points = points = resolved(points, process._functional, process._outputs)
        noise = noise.value if isinstance(noise, Fixed | Param) else noise
        if isinstance(noise, NoiseFunction):
            noise = noise.of_rows(self.points)
        self._count = len(points)
        noise = by_row(noise, points, process._outputs, "noise")
        yerr = by_row(yerr, points, process._outputs, "yerr")
        variances = arrays.as_noise(noise, yerr, self._count)
        self._prior = process._prior(points, variances, method, device)
        self._data = process._data(self._prior.binding.method, device)
        self._distribution: Gaussian = given(self._data, self._prior) if self._data else self._prior
        if method and not self._data and (forced := algorithm_of(method)) and forced.needs_grid:
            self.plan(forced.tasks[0])  # to refuse it at once

    def __len__(self) -> int:
        return self._count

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
            raise _improper(regressors.trend)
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

    def _flat(self, values: Any) -> Any:
        return by_row(values, self._points, self._process._outputs, "y")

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
    @ignore_underflow
    def cov(self) -> Array:
        """The covariance matrix, with the noise variances added to its diagonal. Shape (n, n)."""
        return self._device.put(self._proper.covariance())

    @cached_property
    @ignore_underflow
    def rank(self) -> int:
        """The numerical rank of `cov`, or how many points are not determined by the others."""
        return self._distribution.density(np.zeros((1, len(self))) + self._proper.mean).rank

    def _normal(self) -> tuple[Array, Array]:
        return self.mean, self.std

    def _by_point(self, values: ArrayLike, name: str) -> Array:
        if not (axes_of(values) or columns_of(values)):
            return arrays.as_floats(values, name)
        flat = arrays.as_floats(by_row(values, self._points, self._process._outputs, name), name)
        return flat.reshape(*flat.shape[:-1], *self.shape) if flat.shape[-1] == len(self) else flat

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
        values = arrays.as_values(self._flat(y), self._count)
        paths = values.reshape(-1, self._count)
        missing = arrays.unobserved(paths)
        if missing is None and len(paths):
            density = self._distribution.density(paths)
            return density.item() if values.ndim == 1 else self._device.put(density.logpdf)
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
        return float(logpdf[0]) if values.ndim == 1 else self._device.put(logpdf)

    @ignore_underflow
    def condition(self, y: ArrayLike) -> GP:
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


def _improper(trend: Trend) -> InputError:
    return InputError(
        f"The coefficients of {trend!r} could be anything, so this process has no mean, variance "
        "or draws until it is conditioned on data. "
        "Condition it, or give a number or a function as its mean."
    )
