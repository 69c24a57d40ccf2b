"""A fitted model."""

import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.fitting import summary, trends
from covary.fitting.frozen import frozen
from covary.fitting.holdout import cross_validated, left_out
from covary.fitting.io import storage
from covary.fitting.model.conditioning import conditioned, noise_by_row
from covary.fitting.model.observations import Labels
from covary.fitting.model.request import Request
from covary.fitting.new_data import new_noise, updated
from covary.fitting.noise import FittedNoise, observation_groups
from covary.fitting.search.estimate import Estimate, standard_errors
from covary.fitting.validation import Validation, folds_of
from covary.inference.accuracy import Accuracy, accuracy_of
from covary.inputs.arrays import Array, ignore_underflow
from covary.inputs.coercion import Inputs
from covary.inputs.functionals import VALUE, Functional
from covary.inputs.grid import Grid
from covary.inputs.longitudes import east_of, seam_of
from covary.inputs.observables import output_number
from covary.inputs.points import Points
from covary.kernels.terms import globe_of
from covary.planner import Plan
from covary.process import GP, Marginal, Posterior
from covary.runtime.display import Block, as_html, as_text
from covary.runtime.files import atomic


class Fit:
    """A Gaussian process with fitted hyperparameters, and its data. Made by `fit` or `load`.

    Print it for a summary. It is immutable, apart from its `labels`.

    Attributes
    ----------
    params, stderr
        The estimated hyperparameters and their standard errors, as dicts by name.
    gp, noise
        The fitted prior and the fitted noise variance.
    posterior
        The latent function given the data. `predict` adds the noise to it.
    logpdf, aic, bic
        The maximised objective, and the information criteria.
    labels
        The names of the data's columns, used in summaries and plots.

    Examples
    --------
    >>> import covary as cv
    >>> fit = cv.fit(cv.Wiener(), range(20), range(0, 40, 2), noise=0)
    >>> round(fit.params["wiener.variance"], 3)
    4.0
    >>> fit.predict([1.5]).mean.round(3)
    array([3.])
    """

    def __init__(self, request: Request, found: Estimate) -> None:
        self._request, self._found, self._fitted_to = request, found, request
        self.labels: Labels = request.data.labels

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "labels" and not name.startswith("_"):
            raise AttributeError(
                f"The {name} of a fit cannot be set. To hold a parameter, fit again with Fixed."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return as_text(self._summary())

    def _repr_html_(self) -> str:
        return as_html(self._summary())

    def summary(self) -> str:
        """Summarise the fit as text, as printing it does.

        Returns
        -------
        str
            The hyperparameters with their standard errors, the scores, and any warnings.

        Examples
        --------
        >>> import covary as cv
        >>> "wiener.variance" in cv.fit(cv.Wiener(), range(20), range(20), noise=0).summary()
        True
        """
        return repr(self)

    @property
    def gp(self) -> GP:
        """The process before the data, with the fitted parameters."""
        return self._found.gp

    @property
    def noise(self) -> float | Array | FittedNoise:
        """The noise variance, beside any error bars.

        If it differs between kinds of row, or varies, it is a function of points.
        """
        return frozen(self._found.noise)

    @property
    def params(self) -> dict[str, Any]:
        """What was fitted, by name. A parameter with a value for each column is an array."""
        return frozen(self._found.params)

    @property
    def logpdf(self) -> float:
        """The maximised log marginal likelihood, plus the log density of any priors."""
        return self._found.logpdf

    @property
    def warnings(self) -> tuple[str, ...]:
        """The reasons to doubt the fit, which `fit` raised as `FitWarning`."""
        return self._found.warnings

    @property
    def notes(self) -> tuple[str, ...]:
        """What else the summary remarks on, such as an input column that does not matter."""
        return self._found.notes

    @property
    def points(self) -> Points:
        """The points of the data, with what is known of their columns."""
        return self._request.data.points

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs of a multi-output model. Empty for a single output."""
        return self.gp.outputs

    @property
    def input_columns(self) -> list[int]:
        """The indices of the input columns that are not covariates of the trend."""
        covariates = getattr(self.gp.mean, "covariates", ())
        columns = range(len(self.labels.x))
        return [column for column in columns if callable(covariates) or column not in covariates]

    @property
    def x(self) -> NDArray[Any]:
        """The points of the data, as floats or dates."""
        return self._request.data.points.labels

    @property
    def y(self) -> Array:
        """A copy of the observed values, with NaN where unobserved. Shape (n,)."""
        return self._request.data.y.copy()

    @property
    def yerr(self) -> Array:
        """Each row's error bar, or 0."""
        return np.sqrt(np.zeros(len(self._request.data)) + self._request.data.errors)

    @property
    def noise_of_rows(self) -> Array:
        """The fitted noise variance of each row, beside its error bar."""
        return noise_by_row(self.noise, self._request.data)

    def rows_of(self, output: int | str | None = None) -> NDArray[np.bool_]:
        """Select the rows of the data that are observed values or averages of one output.

        Parameters
        ----------
        output
            The output's name or index. By default the first, or the only one.

        Returns
        -------
        ndarray
            A Boolean mask of shape (n,).

        Examples
        --------
        >>> import covary as cv
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> cv.fit(gp, [1, 2, 3, 4], [1, 3, float("nan"), 4], noise=0).rows_of()
        array([ True,  True, False,  True])
        """
        number = output_number(0 if output is None and self.outputs else output, self.outputs)
        return (
            observation_groups(self.points, [Functional(output=number)])[1] == 0
        ) & self._request.data.seen

    @cached_property
    def stderr(self) -> dict[str, Any]:
        """The standard errors of `params`, from the curvature of the objective at the optimum.

        An error is NaN for a parameter on a bound, and inf where the objective is flat.
        """
        return frozen(standard_errors(self._fitted_to, self._found))

    @property
    def aic(self) -> float:
        """The Akaike information criterion, to compare kernels and trends. Lower is better."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, to compare kernels and trends. Lower is better.

        Its penalty for each parameter is log(n), for n observations, where that of `aic` is 2.
        """
        return self._criterion(math.log(self._request.data.seen.sum()))

    def _criterion(self, price: float) -> float:
        count = sum(int(np.isfinite(value).sum()) for value in self._found.params.values())
        trend = self.posterior.data.prior.binding.trend
        log_likelihood = trends.profiled(self._found.log_likelihood, self.posterior)
        return price * (count + (trend.rank if trend else 0)) - 2 * log_likelihood

    @property
    def coefficients(self) -> dict[str, tuple[float, float]]:
        """Each term of the trend, with its estimate and its standard error."""
        seen = self.points.take(self._request.data.seen)
        return trends.coefficients(self.posterior, self._request.gp.kernel, seen, self.labels.x)

    @cached_property
    def posterior(self) -> Posterior:
        """The latent function given the data, as in ``fit.posterior(x_new).mean``."""
        return self._found.posterior or conditioned(self._request, self.gp, self.noise)

    def plan(self) -> Plan:
        """Report which solver computed the likelihood, and why.

        Returns
        -------
        Plan
            Print it to read the reasons.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> fit.plan().exact
        True
        """
        return self.posterior.data.prior.plan("logpdf")

    def accuracy(self) -> Accuracy:
        """Estimate the error of an approximate method on these data.

        Returns
        -------
        Accuracy
            All zeros if the method is exact.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> fit.accuracy()
        exact
        """
        return accuracy_of(self.posterior.data.prior)

    def predict(
        self, x: Inputs | Grid, *, yerr: ArrayLike | None = None, output: int | str | None = None
    ) -> Marginal:
        """The predictive distribution of new observations: the latent function plus noise.

        For the latent function alone, use ``fit.posterior(x)``.

        Parameters
        ----------
        x
            The new points, of shape (m,) or (m, d), or a `Grid`.
        yerr
            The standard errors of the new observations, in addition to the fitted noise: a number,
            or one per point. If the data had error bars, the default is their root mean square,
            without any that are over ten times the median.
        output
            The name or index of one output. By default, several outputs lie along a last axis.

        Returns
        -------
        Marginal
            Its `mean`, `var` and `std` have shape (m,) or the grid's, then any axis for outputs.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> prediction = fit.predict([1.5, 8])
        >>> prediction.mean.round(6), prediction.std.round(6)
        (array([2., 4.]), array([0.5, 2. ]))
        """
        noise_model = new_noise(
            self._request.data, self.noise, self.outputs, with_errors=yerr is None
        )
        process = self.posterior if output is None else self.posterior.output(output)
        if list(noise_model.levels) == [VALUE] and not (
            noise_model.waves or getattr(x, "row_functionals", None)
        ):
            # As one number, it spares a grid the listing of its points.
            return process(x, noise=noise_model.of_rows(self.points.take(np.arange(1))), yerr=yerr)
        return process(x, noise=noise_model, yerr=yerr)

    def update(self, x: Inputs | Grid, y: ArrayLike, *, yerr: ArrayLike | None = None) -> Fit:
        """Condition on more observations, without estimating the hyperparameters again.

        Parameters
        ----------
        x
            The new points, of shape (m,) or (m, d), or a `Grid`.
        y
            The values observed there, of shape (m,). NaN means unobserved.
        yerr
            Their standard errors. As for `predict`, the default is the data's typical error bar.

        Returns
        -------
        Fit
            A new fit with the old and the new data. This one is unchanged.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> fit.update([5], [7.0]).predict([6]).mean.round(6)
        array([7.])
        """
        result = Fit(*updated(self._request, self._found, self.posterior, x, y, yerr))
        result._fitted_to, result.labels = self._fitted_to, self.labels
        return result

    def loo(self) -> Validation:
        """Leave-one-out cross-validation, in closed form, at the fitted hyperparameters.

        Returns
        -------
        Validation
            The prediction of each observation from all the others, and the scores.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> fit.loo().mean.round(6)
        array([1.5, 1.5, 3.5, 2. ])
        """
        return self._loo

    def cross_validate(
        self,
        folds: int | ArrayLike = 10,
        *,
        blocked: bool = False,
        refit: bool = True,
        rng: int = 0,
        progress: bool | None = None,
    ) -> Validation:
        """K-fold cross-validation: predict each fold from the others.

        Parameters
        ----------
        folds
            The number of folds, or a fold label for each point, or for each value.
        blocked
            Whether the folds are stretches of time or regions of space, instead of random.
        refit
            Whether to estimate the hyperparameters again for each fold, so that they too have not
            seen it.
        rng
            The seed that assigns rows to random folds.
        progress
            Whether to show a progress bar. By default it appears in a terminal or a notebook once
            the job has run for 1.5 seconds.

        Returns
        -------
        Validation
            The held-out prediction of each observation, and the scores.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> fit.cross_validate(2, blocked=True, refit=False).mean.round(3)
        array([0.667, 1.333, 3.   , 3.   ])
        """
        request = self._request
        labels = folds_of(folds, request.data, self._places if blocked else None, rng)
        return cross_validated(request, None if refit else self._found, labels, progress)

    def save(self, path: str | os.PathLike[str], *, priors: bool = True) -> None:
        """Save the model and its data as JSON, for `load`.

        Parameters
        ----------
        path
            The file to write. The write is atomic: the file appears only once it is complete.
        priors
            Whether to save the hyperparameters' priors. A prior that is a function cannot be saved.
            With ``priors=False`` it is left out, and the loaded model predicts the same, but cannot
            be fitted again.

        Examples
        --------
        >>> import covary as cv
        >>> import tempfile
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/model.json")
        """
        with atomic(Path(path)) as file:
            self.write(file, priors=priors)

    def write(self, file: BinaryIO, *, priors: bool = True) -> None:
        """Write the JSON of `save` to an open file.

        Parameters
        ----------
        file
            A file object that is open for writing bytes.
        priors
            As for `save`.

        Examples
        --------
        >>> import covary as cv
        >>> import io
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> fit.write(buffer := io.BytesIO())
        >>> buffer.getvalue()[:1]
        b'{'
        """
        storage.write(file, self._request, self._found, self.stderr, self.labels, priors=priors)

    def _summary(self) -> Iterator[Block]:
        data = self._request.data
        yield from summary.of_data(data, self.labels, self.posterior.data.prior)
        yield from summary.of_process(self.gp)
        yield from summary.of_noise(self.noise, data, self.params)
        yield ""
        estimates = summary.estimates(self.params, self.stderr, self.coefficients)
        yield from summary.of_estimates(estimates)
        yield from summary.of_correlations(self.gp)
        yield from summary.of_scores(self.logpdf, self.aic, str(self.loo()))
        yield from (f"Note: {message}" for message in self.notes)
        yield from (f"Warning: {message}" for message in self.warnings)

    @cached_property
    @ignore_underflow
    def _loo(self) -> Validation:
        return left_out(self._request.data, self.posterior)

    @property
    def _places(self) -> Array:
        """Where the rows are: without covariates, and with no seam among any longitudes."""
        places = self.points.from_origin.copy()
        for column in globe_of(self.gp.kernel)[:1]:
            places[:, column] = east_of(seam_of(places[:, column]), places[:, column])
        return places[:, self.input_columns or slice(None)]
