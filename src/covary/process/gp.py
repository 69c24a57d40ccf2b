"""A process, before any data and given some."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inference.data import Data
from covary.inference.finite_gp import FiniteGP, bind
from covary.inputs import arrays
from covary.inputs.arrays import Array, Seed, ignore_underflow
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.functionals import VALUE, Functional
from covary.inputs.grid import Grid
from covary.inputs.lattice import Lattice
from covary.inputs.observables import output_number
from covary.inputs.points import Columns, Points
from covary.kernels import Kernel
from covary.kernels.terms import globe_of, outputs_of, summand_names, terms_named
from covary.kernels.transformed import TransformedKernel, accept, require_smooth
from covary.means import Mean, Regressors, Trend, as_mean, mean_at
from covary.parameters import Fixed, LeftOut, Param
from covary.planner import Method, for_any_points
from covary.process.marginal import Marginal, improper
from covary.process.path import Path
from covary.runtime.devices import CPU, Device, as_device

_NO_MEAN = LeftOut(0.0)


class GP:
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

    def __init__(self, kernel: Kernel, mean: Mean | Fixed | Param = _NO_MEAN) -> None:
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
    def mean(self) -> Mean:
        """The mean function, a number, a `Trend` or a callable. For values, use `gp(x).mean`."""
        return self._only_if_whole("mean")._mean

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

    def _given(self, data: Data, columns: Columns) -> "Posterior":
        return Posterior(self, data, columns)

    def __call__(
        self,
        x: Inputs | Grid,
        *,
        noise: Any = None,
        yerr: ArrayLike | None = None,
        method: Method = None,
        device: str | None = None,
    ) -> "Marginal":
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
        mean = getattr(self._mean, "__name__", self._mean)
        given = "" if isinstance(mean, LeftOut) else f", mean={mean}"
        return f"GP({self._kernel!r}{given}){self._calls}"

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
        if isinstance(self._mean, Trend):
            raise improper(self._mean)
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
            points = places.outline if isinstance(self._mean, float) else places.points
        trend = None
        if isinstance(self._mean, Trend):
            trend = Regressors(self._mean, points, self._outputs, globe_of(self._kernel))
        return bind(kernel, layout, mean_at(self._mean, points), noise, method, trend, device)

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
        return GP(self._kernel, self._mean)._as(self._functional, self._calls)

    @property
    def kernel(self) -> Kernel:
        raise AttributeError("A posterior has no kernel: use post(x).cov, or post.prior.kernel.")

    @property
    def mean(self) -> Mean:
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
