"""The log density of fixed data as a function of unconstrained parameters."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.fitting.model.objective import Objective
from covary.fitting.model.request import request_for
from covary.fitting.search.multistart import MultiStart
from covary.inputs.arrays import Array, as_floats, ignore_underflow
from covary.inputs.coercion import Inputs
from covary.inputs.grid import Grid
from covary.kernels import Kernel
from covary.planner import Method, Plan
from covary.process import GP

_INSIDE = 1e-6  # a start that lies on a bound is moved this far in


class Likelihood:
    """The log marginal likelihood as a function of the hyperparameters, for optimisers and MCMC.

    The data are prepared once. The argument `theta` has one unconstrained number for each of
    `names`: the logarithm of a positive parameter, and a logit or inverse softplus of that where it
    has bounds. A parameter with a prior adds the log of its prior density over `theta`, Jacobian
    included, so a sampler needs nothing more.

    Parameters
    ----------
    gp
        A `GP` or a kernel. As for `fit`, every parameter that is not `Fixed` is free.
    x
        The input points, of shape (n,) or (n, d), or a `Grid`.
    y
        The observations, of shape (n,). NaN means unobserved.
    noise
        The noise variance, which is free unless it is `Fixed`, 0 or an array.
    yerr, method, device
        As for `fit`.

    Examples
    --------
    >>> import covary as cv
    >>> ll = cv.Likelihood(cv.GP(cv.Wiener(2.0), mean=0), [1, 2], [1, 3], noise=cv.Fixed(0))
    >>> ll.names, ll.params(ll.start)
    (['wiener.variance'], {'wiener.variance': 2.0})
    >>> value, gradient = ll.value_and_grad(ll.start)
    >>> round(value, 4), gradient
    (-3.781, array([0.25]))
    """

    @ignore_underflow
    def __init__(
        self,
        gp: GP | Kernel,
        x: Inputs | Grid,
        y: ArrayLike,
        *,
        noise: Any = None,
        yerr: ArrayLike | None = None,
        method: Method = None,
        device: str | None = None,
    ) -> None:
        self._model = model = request_for(gp, x, y, noise, yerr, method, None, device).model()
        self._objective = Objective(model, model.data, exact=True, often=True)
        self._shape = (len(model.slots),)
        self._bounded = [
            (number, *slot.bounds)
            for number, slot in enumerate(model.slots)
            if any(map(math.isfinite, slot.bounds))
        ]
        if not self._objective.plan.exact:
            self._objective.fix_neighbors(self._constrained(self._start)[0])
        self._with_priors = [number for number, _ in model.table.priors] + model.noise.wave_slots

    def __repr__(self) -> str:
        return f"<Likelihood of {len(self._model.data):,} observations in {self.names}>"

    @property
    def names(self) -> list[str]:
        """The name of each entry of `theta`."""
        return [slot.name for slot in self._model.slots]

    @property
    def start(self) -> Array:
        """A starting `theta`, from the values that were given and guesses at the others."""
        return self._start.copy()

    def plan(self) -> Plan:
        """Report which solver computes the likelihood, and why.

        Returns
        -------
        Plan
            Print it to read the reasons.

        Examples
        --------
        >>> import covary as cv
        >>> ll = cv.Likelihood(cv.GP(cv.Wiener(2.0), mean=0), [1, 2], [1, 3], noise=0)
        >>> ll.plan().exact
        True
        """
        return self._objective.plan

    def __call__(self, theta: ArrayLike) -> float:
        """The log marginal likelihood, plus the log density of any priors.

        Parameters
        ----------
        theta
            The unconstrained parameters, one for each of `names`. Shape (p,).

        Returns
        -------
        float
            It is -inf where the covariance is numerically singular.

        Examples
        --------
        >>> import covary as cv
        >>> ll = cv.Likelihood(cv.GP(cv.Wiener(2.0), mean=0), [1, 2], [1, 3], noise=0)
        >>> round(ll([0.0]), 4)  # a variance of exp(0) = 1
        -4.3379
        """
        coordinates = self._read(theta)
        if not (self._bounded or self._with_priors):
            return self._objective.log_likelihood(coordinates)[0]
        return self._log_posterior(coordinates)

    @ignore_underflow
    def _log_posterior(self, theta: Array) -> float:
        coordinates, slopes, _ = self._constrained(theta)
        logpdf = self._objective.log_likelihood(coordinates)[0]
        if logpdf == -math.inf or not self._with_priors:
            return logpdf
        return logpdf + self._model.log_prior(coordinates) + self._jacobian(coordinates, slopes)

    @ignore_underflow
    def value_and_grad(self, theta: ArrayLike) -> tuple[float, Array]:
        """The value of calling this object, and its gradient with respect to `theta`.

        Parameters
        ----------
        theta
            The unconstrained parameters, one for each of `names`. Shape (p,).

        Returns
        -------
        value : float
            The log marginal likelihood, plus the log density of any priors.
        gradient : ndarray
            Shape (p,).

        Examples
        --------
        >>> import covary as cv
        >>> ll = cv.Likelihood(cv.GP(cv.Wiener(2.0), mean=0), [1, 2], [1, 3], noise=0)
        >>> value, gradient = ll.value_and_grad([0.0])
        >>> round(value, 4), gradient.round(4)
        (-4.3379, array([1.5]))
        """
        if not (self._bounded or self._with_priors):
            return self._objective.value_and_grad(self._read(theta))
        coordinates, slopes, curvatures = self._constrained(self._read(theta))
        value, gradient = self._objective.value_and_grad(coordinates)
        if value == -math.inf:
            return value, gradient
        chosen = self._with_priors
        gradient[chosen] += self._model.table.logarithmic[chosen]
        gradient *= slopes
        gradient[chosen] += curvatures[chosen]
        return value + self._jacobian(coordinates, slopes), gradient

    def params(self, theta: ArrayLike) -> dict[str, Any]:
        """Transform `theta` to the hyperparameters in their own units.

        Parameters
        ----------
        theta
            Shape (p,), or (draws, p) for a chain of MCMC samples.

        Returns
        -------
        dict
            The hyperparameters by name. For a chain, each has one value for each draw.

        Examples
        --------
        >>> import covary as cv
        >>> ll = cv.Likelihood(cv.GP(cv.Wiener(2.0), mean=0), [1, 2], [1, 3], noise=0)
        >>> ll.params([[0.0], [1.0]])["wiener.variance"].round(3)
        array([1.   , 2.718])
        """
        table = as_floats(theta, "theta")
        rows = [self._values(row) for row in np.atleast_2d(table)]
        return self._model.table.by_key(rows[0] if table.ndim < 2 else np.array(rows))

    def gp(self, theta: ArrayLike) -> GP:
        """Build the prior process that has the hyperparameters `theta`.

        Parameters
        ----------
        theta
            The unconstrained parameters, one for each of `names`. Shape (p,).

        Returns
        -------
        GP
            The kernel and the mean. The noise variance is not part of it: see `params`.

        Examples
        --------
        >>> import covary as cv
        >>> ll = cv.Likelihood(cv.GP(cv.Wiener(2.0), mean=0), [1, 2], [1, 3], noise=0)
        >>> ll.gp(ll.start)([3]).var.round(6)
        array([6.])
        """
        values = self._values(theta).tolist()
        return self._model.gp_at(values)

    def _values(self, theta: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return self._model.table.values(self._constrained(self._read(theta))[0])

    def _read(self, theta: ArrayLike) -> Array:
        values = as_floats(theta, "theta")
        if values.shape != self._shape:
            raise InputError(
                f"theta has shape {values.shape}. Give one number each for {self.names}."
            )
        return values

    def _constrained(self, theta: Array) -> tuple[Array, Array, Array]:
        """The coordinates, their slopes in `theta`, and the slopes of the logarithms of those."""
        coordinates = theta.copy()
        slopes = np.ones(len(theta))
        curvatures = np.zeros(len(theta))
        for number, low, high in self._bounded:
            free = float(theta[number])
            rising, falling = math.exp(-_softplus(-free)), math.exp(-_softplus(free))
            if high == math.inf:
                result = low + _softplus(free), rising, falling
            elif low == -math.inf:
                result = high - _softplus(-free), falling, -rising
            else:
                result = (
                    low + (high - low) * rising,
                    (high - low) * rising * falling,
                    falling - rising,
                )
            coordinates[number], slopes[number], curvatures[number] = result
        return coordinates, slopes, curvatures

    def _jacobian(self, coordinates: Array, slopes: Array) -> float:
        return sum(
            (math.log(slopes[number]) if slopes[number] else -math.inf)
            + float(coordinates[number] * self._model.table.logarithmic[number])
            for number in self._with_priors
        )

    @cached_property
    def _start(self) -> Array:
        slots = self._model.slots
        theta = np.array([np.nan if s.start is None else s.coordinate(s.start) for s in slots])
        if np.isnan(theta).any():
            theta = np.where(np.isnan(theta), MultiStart(self._objective).best_guess(), theta)
        for number, low, high in self._bounded:
            above, below = (
                max(gap, _INSIDE) for gap in (theta[number] - low, high - theta[number])
            )
            if high == math.inf:
                theta[number] = above + math.log(-math.expm1(-above))
            elif low == -math.inf:
                theta[number] = -below - math.log(-math.expm1(-below))
            else:
                theta[number] = math.log(above / below)
        return theta


def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
