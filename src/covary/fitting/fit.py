"""The two ways to get a `Fit`: from data, and from a file."""

import os
import warnings
from dataclasses import replace
from typing import Any, overload

from numpy.typing import ArrayLike

from covary.errors import FitWarning, InputError
from covary.fitting.io import storage
from covary.fitting.model.request import Request, request_for
from covary.fitting.motions import MotionFit, fit_motion, motion_from_json
from covary.fitting.result import Fit
from covary.fitting.search.estimate import estimate
from covary.inputs.coercion import Inputs
from covary.inputs.grid import Grid
from covary.kernels import Kernel
from covary.planner import Method
from covary.process import GP
from covary.runtime.devices import as_device
from covary.runtime.progress import Progress
from covary.wiener import Motion


@overload
def fit(gp: Motion, x: Inputs, y: ArrayLike) -> MotionFit: ...
@overload
def fit(
    gp: GP | Kernel,
    x: Inputs | Grid,
    y: ArrayLike,
    *,
    noise: Any = None,
    yerr: ArrayLike | None = None,
    method: Method = None,
    device: str | None = None,
    starts: int | None = None,
    progress: bool | None = None,
) -> Fit: ...
def fit(
    gp: GP | Kernel | Motion,
    x: Inputs | Grid,
    y: ArrayLike,
    *,
    noise: Any = None,
    yerr: ArrayLike | None = None,
    method: Method = None,
    device: str | None = None,
    starts: int | None = None,
    progress: bool | None = None,
) -> Fit | MotionFit:
    """Estimate the hyperparameters of a Gaussian process by maximum marginal likelihood.

    The search runs L-BFGS-B from several starting points, and is deterministic: the same call gives
    the same fit. The coefficients of a `Trend` are integrated out, which gives restricted maximum
    likelihood (REML). With priors, the estimate is maximum a posteriori.

    Parameters
    ----------
    gp
        A `GP` or a kernel. Parameters that are left out get starting values from the data. A number
        is a starting value, `Fixed` holds a value, and `Param` bounds or ties one. A mean that is
        left out is `Trend(0)`, an unknown constant. A motion, such as `MeanReversion()`, is fitted
        in its own parameters, given its first value, and takes no options.
    x
        The input points, of shape (n,) or (n, d), or anything else that a `GP` can be called on.
    y
        The observations, of shape (n,). NaN means unobserved. Several columns are correlated
        outputs: unless the kernel has a `Coregional` factor, each of its summands gets one.
    noise
        The noise variance, which is estimated unless it is `Fixed`, 0 or an array. Each output, and
        each axis of `Slopes`, has its own. `VaryingNoise()` lets it change with the input.
    yerr
        Known standard errors, in addition to the noise: a number, or one per observation.
    method
        The solver, as for calling a `GP`. By default, the fastest that is exact.
    device
        "cpu" (the default), or "cuda" to fit on the GPU, where predictions then stay.
    starts
        The number of starting points to optimise from. By default 2 to 8, depending on the kernel.
        With 1, the search stays at the optimum nearest to the given values.
    progress
        Whether to show a progress bar. By default it appears in a terminal or a notebook once the
        job has run for 1.5 seconds.

    Returns
    -------
    Fit or MotionFit
        The fitted model, which holds the estimates and makes predictions.

    Warns
    -----
    FitWarning
        If the fit is no better than the mean, has a gross outlier, ends on a bound that was given,
        has not converged, or rests on a poor approximation.

    Examples
    --------
    >>> import covary as cv
    >>> result = cv.fit(cv.GP(cv.Wiener()), range(40), [t * t for t in range(40)], noise=0)
    >>> round(result.params["wiener.variance"], 1)
    2027.7
    """
    result: Fit | MotionFit
    if not isinstance(gp, Motion):
        result = fit_quietly(request_for(gp, x, y, noise, yerr, method, starts, device), progress)
    elif all(option is None for option in (noise, yerr, method, device, starts)):
        result = fit_motion(gp, x, y)
    else:
        raise InputError(
            "A motion is fitted to exact values, with no further options. For noisy values, fit a "
            "kernel such as Wiener() or OrnsteinUhlenbeck()."
        )
    warn_of(result)
    return result


def fit_quietly(request: Request, progress: bool | None) -> Fit:
    with Progress("Fitting", progress) as bar:
        return Fit(request, estimate(request, bar))


def warn_of(result: Fit | MotionFit) -> None:
    for message in result.warnings:
        warnings.warn(message, FitWarning, stacklevel=3)


def load(path: str | os.PathLike[str], *, device: str | None = None) -> Fit | MotionFit:
    """Load a model that `Fit.save` wrote. It predicts exactly as the saved one did.

    Parameters
    ----------
    path
        The JSON file to read.
    device
        Where the model computes: "cpu" (the default) or "cuda".

    Returns
    -------
    Fit
        The fitted model, with its data.

    Raises
    ------
    ModelFileError
        If the file is damaged, or was written by a newer version of covary.

    Examples
    --------
    >>> import covary as cv
    >>> import tempfile
    >>> fit = cv.fit(cv.Wiener(), range(20), range(20), noise=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     loaded = cv.load(f"{folder}/model.json")
    >>> loaded.params == fit.params
    True
    """
    where = as_device(device)

    def read(model: dict[str, Any]) -> Fit | MotionFit:
        if "motion" in model:
            return motion_from_json(model)
        request, found = storage.fit_from_json(model)
        return Fit(replace(request, device=where), found)

    return storage.load(path, read)
