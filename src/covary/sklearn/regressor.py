"""`covary.fit` behind scikit-learn's interface."""

import copy
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.gaussian_process.kernels import Kernel as TheirKernel
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import covary as cv
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Array
from covary.inputs.coercion import row_axis
from covary.inputs.frames import as_array, axes_of, columns_of
from covary.kernels.base import Leaf, leaf_names
from covary.kernels.terms import leaves_of
from covary.parameters import LeftOut, numbers_in, searches
from covary.runtime.devices import on_host
from covary.sklearn.kernels import translate

_DEFAULT_KERNEL = cv.Matern(nu=2.5)
_THEIR_ALPHA = 1e-10


@dataclass(frozen=True, eq=False)
class _FittedWith:
    """The rest of the model that a `kernel_` came from. scikit-learn's hold all of theirs."""

    mean: Any
    noise: Any
    alpha: Any


class GPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn Gaussian process regressor that needs no starting values or scaling of data.

    It takes the arguments of scikit-learn's `GaussianProcessRegressor`, and those of `covary.fit`.

    Parameters
    ----------
    kernel
        A covary or scikit-learn kernel. By default, `Matern(nu=2.5)` with a length scale for each
        column.
    mean
        The mean, as for `GP`. By default `Trend(0)`, or 0 for a model that is used as written.
    noise
        The noise variance, as for `fit`. It is estimated, unless `alpha` is given in its place.
    alpha
        A known noise variance of the training rows, which predictions leave out: a number, or one
        for each row.
    method, device, starts
        As for `fit`. Predictions are always NumPy arrays.
    optimizer
        "fmin_l_bfgs_b" estimates the hyperparameters. None uses the model as written, and so does a
        scikit-learn kernel with every value fixed.
    normalize_y
        Whether to standardise each target, so that the kernel, the noise and `alpha` are in units
        of its standard deviation.
    n_restarts_optimizer, copy_X_train, random_state
        Accepted and ignored: the search has its own starting points, and is deterministic.

    Attributes
    ----------
    fits_
        A `covary.Fit` for each target. `fit_` is the first.
    kernel_, noise_
        The fitted kernel and noise variance of the first target. `kernel_` has no noise in its
        covariance, but brings the noise and the mean to an estimator with ``optimizer=None``.
    log_marginal_likelihood_value_
        The log marginal likelihood of the fitted model, summed over the targets.

    Examples
    --------
    >>> import numpy as np
    >>> from covary.sklearn import GPRegressor
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.05, size=40)
    >>> GPRegressor().fit(X, y).predict([[1.6], [4.7]]).round(1)
    array([ 1., -1.])
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        mean: Any = None,
        noise: Any = None,
        alpha: ArrayLike | None = None,
        method: str | cv.Vecchia | None = None,
        device: str | None = None,
        starts: int | None = None,
        optimizer: str | None = "fmin_l_bfgs_b",
        normalize_y: bool = False,
        n_restarts_optimizer: int = 0,
        copy_X_train: bool = True,
        random_state: Any = None,
    ) -> None:
        self.kernel, self.mean, self.noise, self.alpha = kernel, mean, noise, alpha
        self.method, self.device, self.starts, self.optimizer = method, device, starts, optimizer
        self.normalize_y, self.n_restarts_optimizer = normalize_y, n_restarts_optimizer
        self.copy_X_train, self.random_state = copy_X_train, random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Estimate the hyperparameters and condition on the data, for each target independently.

        Parameters
        ----------
        X
            The training inputs, of shape (n_samples, n_features). A data frame may hold dates.
        y
            The targets, of shape (n_samples,) or (n_samples, n_targets).

        Returns
        -------
        GPRegressor
            This estimator, fitted.

        Examples
        --------
        >>> import covary as cv
        >>> from covary.sklearn import GPRegressor
        >>> X, y = [[t] for t in range(20)], [2 * t for t in range(20)]
        >>> model = GPRegressor(cv.Wiener(), noise=0).fit(X, y)
        >>> round(model.fit_.params["wiener.variance"], 3)
        4.0
        """
        if self.optimizer not in (None, "fmin_l_bfgs_b"):
            raise cv.InputError(
                f"optimizer must be 'fmin_l_bfgs_b' or None; got {self.optimizer!r}."
            )
        if axes_of(y):
            y = aligned(y, [row_axis(X)], "y", trailing=1)
        if _needs_own_reading(X):
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(X, "columns"):  # scikit-learn cannot count other tables' columns
                validate_data(self, X, y, skip_check_array=True)
            self.n_features_in_ = len(columns_of(X) or ())
            points, values = X, check_array(y, ensure_2d=False, input_name="y")
        else:
            least = 1 + bool(self.optimizer)
            points, values = validate_data(
                self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=least
            )
            if hasattr(self, "feature_names_in_"):
                points = dict(zip(self.feature_names_in_, points.T, strict=True))
        targets = values.reshape(len(values), -1).T.astype(np.float64)
        self._shift, self._scale = np.zeros(len(targets)), np.ones(len(targets))
        if self.normalize_y:
            self._shift, self._scale = targets.mean(axis=1), targets.std(axis=1)
            self._scale[self._scale == 0] = 1
        self._alpha: Any = self.alpha
        gp, noise = self._model(self.n_features_in_)
        if self.alpha is not None and not np.all(np.asarray(self.alpha) >= 0):
            raise cv.InputError(f"alpha must be a variance, at least 0; got {self.alpha}.")
        if np.size(self.alpha) not in (1, len(values)):  # type: ignore[arg-type]
            raise cv.InputError(
                f"alpha has {np.size(self.alpha)} values, but X has {len(values)} rows. "  # type: ignore[arg-type]
                "Cross-validation does not split it: use covary.fit(...).cross_validate()."
            )
        yerr = None if self._alpha is None else np.sqrt(self._alpha)
        self.fits_ = [
            cv.fit(
                gp,
                points,
                target,
                noise=noise,
                yerr=yerr,
                method=self.method,
                device=self.device,
                starts=self.starts,
            )
            for target in (targets - self._shift[:, None]) / self._scale[:, None]
        ]
        self.fit_, self.noise_ = self.fits_[0], self.fits_[0].noise
        self.kernel_ = copy.copy(self.fit_.gp.kernel)
        vars(self.kernel_)["_fitted_with"] = _FittedWith(self.fit_.gp.mean, self.noise_, self.alpha)
        self.log_marginal_likelihood_value_ = sum(fit.logpdf for fit in self.fits_)
        return self

    def log_marginal_likelihood(self) -> float:
        """The log marginal likelihood of the fitted model, summed over the targets."""
        check_is_fitted(self)
        return self.log_marginal_likelihood_value_

    def predict(
        self, X: ArrayLike, return_std: bool = False, return_cov: bool = False, latent: bool = False
    ) -> Any:
        """Predict the mean, and optionally the standard deviation or the covariance.

        Parameters
        ----------
        X
            The new inputs, of shape (n, n_features).
        return_std, return_cov
            Whether to return the standard deviation, or the covariance, too. At most one may be
            true.
        latent
            Whether to leave the fitted noise out of the standard deviation or the covariance.

        Returns
        -------
        mean : ndarray
            Shape (n,). Several targets add a last axis, here and below.
        std : ndarray
            Shape (n,). Only with `return_std`.
        cov : ndarray
            Shape (n, n). Only with `return_cov`.

        Examples
        --------
        >>> import covary as cv
        >>> from covary.sklearn import GPRegressor
        >>> model = GPRegressor(cv.Wiener(), optimizer=None, noise=0)
        >>> model = model.fit([[1.0], [3.0]], [1.0, 2.0])
        >>> mean, std = model.predict([[2.0]], return_std=True)
        >>> mean.round(3), std.round(3)
        (array([1.5]), array([0.707]))
        """
        if return_std and return_cov:
            raise cv.InputError("Ask for one of return_std and return_cov, not both.")
        marginals = self._marginals(X, latent)
        mean = _by_target([each.mean for each in marginals], self._scale, self._shift)
        if return_std:
            return mean, _by_target([each.std for each in marginals], self._scale)
        if return_cov:
            return mean, _by_target([each.cov for each in marginals], self._scale**2)
        return mean

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draw joint samples from the predictive distribution, fitted noise included.

        Parameters
        ----------
        X
            The new inputs, of shape (n, n_features).
        n_samples
            The number of samples.
        random_state
            A seed, a NumPy `RandomState` or `Generator`, or None for NumPy's global state.

        Returns
        -------
        ndarray
            Shape (n, n_samples), or (n, n_targets, n_samples) for several targets.

        Examples
        --------
        >>> import covary as cv
        >>> from covary.sklearn import GPRegressor
        >>> model = GPRegressor(cv.Wiener(), optimizer=None, noise=0)
        >>> model = model.fit([[1.0], [3.0]], [1.0, 2.0])
        >>> model.sample_y([[2.0], [4.0]], n_samples=5).shape
        (2, 5)
        """
        if not isinstance(random_state, np.random.Generator):
            random_state = np.random.default_rng(check_random_state(random_state).randint(2**31))
        draws = [
            distribution.sample(n_samples, rng=random_state) for distribution in self._marginals(X)
        ]
        return np.moveaxis(_by_target(draws, self._scale, self._shift), 0, -1)

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters, including those of a covary kernel or of `Vecchia`.

        Parameters
        ----------
        **params
            New values by name. A kernel's parameter is written as `kernel__nu` or, among several
            kernels, `kernel__matern__nu`. `method__neighbors` is Vecchia's.

        Returns
        -------
        GPRegressor
            This estimator.

        Examples
        --------
        >>> from covary.sklearn import GPRegressor
        >>> GPRegressor().set_params(kernel__nu=1.5).kernel.nu
        1.5
        """
        kernel = params.get("kernel", self.kernel)
        kernel = _DEFAULT_KERNEL if kernel is None else kernel
        if isinstance(kernel, cv.Kernel):
            for key in [key for key in params if key.startswith("kernel__")]:
                kernel = params["kernel"] = _with_parameter(kernel, key, params.pop(key))
        if isinstance(method := params.get("method", self.method), cv.Vecchia):
            for name in [field.name for field in fields(method) if field.repr]:
                if (key := f"method__{name}") in params:
                    method = params["method"] = _with_setting(method, name, params.pop(key))
        super().set_params(**params)
        return self

    def _model(self, columns: int) -> tuple[cv.GP, Any]:
        kernel = _DEFAULT_KERNEL if self.kernel is None else self.kernel
        noise, as_written = self.noise, self.optimizer is None
        if isinstance(kernel, TheirKernel):
            kernel, white = translate(kernel, columns)
            as_written |= not self.kernel.n_dims
            if white is not None and noise is not None:
                raise cv.InputError("Give a WhiteKernel or noise=, not both.")
            noise = noise if white is None else white
        mean = self.mean
        if as_written and (earlier := getattr(kernel, "_fitted_with", None)):
            mean = earlier.mean if mean is None else mean
            if noise is None and (self.alpha is None or np.array_equal(self.alpha, earlier.alpha)):
                noise = earlier.noise
        if noise is None and (as_written or self.alpha is not None):
            if self.alpha is None and isinstance(self.kernel, TheirKernel):
                self._alpha = _THEIR_ALPHA
            noise = cv.Fixed(0.0)
        if as_written:
            kernel = cv.GP(kernel).kernel.rebuilt(held)
        if self.optimizer is None:
            noise = cv.Fixed(getattr(noise, "value", noise))
        if mean is None:
            return (cv.GP(kernel, 0.0) if as_written else cv.GP(kernel)), noise
        return cv.GP(kernel, mean), noise

    def _marginals(self, X: ArrayLike, latent: bool = False) -> list[cv.Marginal]:
        check_is_fitted(self)
        points = X
        is_own = _needs_own_reading(X)
        if hasattr(X, "columns") or not is_own:
            points = validate_data(self, X, reset=False, skip_check_array=is_own)
        if latent:
            return [fit.posterior(points) for fit in self.fits_]
        return [
            fit.predict(points, yerr=None if self._alpha is None else 0.0) for fit in self.fits_
        ]


def _needs_own_reading(table: Any) -> bool:
    """scikit-learn cannot take dates, reads text as numbers, and sees only a data frame's names."""
    columns = None if issparse(table) else columns_of(table)  # one sparse format is a dict
    if not columns:
        return False
    kinds = {as_array(column, "X").dtype.kind for column in columns.values()}
    return not (hasattr(table, "columns") and kinds <= set("biuf"))


def _by_target(results: list[Array], scale: Array, shift: Array | float = 0.0) -> Array:
    stacked = np.stack(list(map(on_host, results)), axis=-1) * scale + shift
    return stacked[..., 0] if len(results) == 1 else stacked


def held(leaf: Leaf) -> Leaf:
    """With every parameter `Fixed`."""

    def fixed(value: Any) -> Any:
        numbers = [float(number) for number in numbers_in(value)]
        return cv.Fixed(numbers if isinstance(value, tuple) else numbers[0])

    held: dict[str, Any] = {name: fixed(getattr(leaf, name)) for name in searches(type(leaf))}
    optional = [name for name, (search, _) in searches(type(leaf)).items() if search.optional]
    unset = [name for name in optional if isinstance(getattr(leaf, name), LeftOut)]
    return replace(leaf, **{name: value for name, value in held.items() if name not in unset})


def _with_setting(method: cv.Vecchia, name: str, value: Any) -> cv.Vecchia:
    """If `prediction_neighbors` was left to follow `neighbors`, it still does."""
    left_out: dict[str, Any] = {"prediction_neighbors": None}
    follows = left_out if method == replace(method, **left_out) else {}
    return replace(method, **follows | {name: value})


def _with_parameter(kernel: cv.Kernel, key: str, value: Any) -> cv.Kernel:
    leaves = leaves_of(kernel)
    known = {
        f"kernel__{name}__{field.name}": (number, field.name)
        for number, name in enumerate(leaf_names(leaves))
        for field in fields(leaves[number])
    }
    wanted = key.removeprefix("kernel").replace(".", "__")
    matches = [place for full, place in known.items() if full.endswith(wanted)]
    if len(matches) != 1:
        raise cv.InputError(f"{key} must name one of {', '.join(known)}.")
    ((number, field),) = matches
    leaves[number] = replace(leaves[number], **{field: value})
    changed = iter(leaves)
    return kernel.rebuilt(lambda _: next(changed))
