"""What covary raises. Every error is a `ValueError` that names the cause and the remedy."""


class CovaryError(ValueError):
    """The base class of all covary's errors. It is a `ValueError`.

    Examples
    --------
    >>> import covary as cv
    >>> try:
    ...     cv.RBF(lengthscale=-1)
    ... except cv.CovaryError as error:
    ...     print(type(error).__name__)
    KernelError
    """


class InputError(CovaryError):
    """Points, values, noise or another argument cannot be used as given.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.RBF())([0, 1]).interval(95)
    Traceback (most recent call last):
    covary.errors.InputError: level must lie strictly between 0 and 1, as in 0.95; got 95.
    """


class KernelError(CovaryError):
    """A kernel has an invalid parameter, or does not suit the given points.

    Examples
    --------
    >>> import covary as cv
    >>> cv.RBF(lengthscale=-1)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covary.errors.KernelError: ...lengthscale...
    """


class DomainError(KernelError):
    """A kernel is not a covariance function in this many dimensions, or at these times.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.Wiener())([-1.0])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covary.errors.DomainError: ...
    """


class ConflictError(CovaryError):
    """Noise-free observations are impossible under the model.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.RBF())([1, 1]).condition([2, 3])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covary.errors.ConflictError: The data have duplicate x with different y and zero noise...
    """


class MethodError(CovaryError):
    """The solver named by `method=` does not apply to this kernel or these points.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.RBF())([0, 1], method="markov").logpdf([0, 0])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covary.errors.MethodError: ...
    """


class DeviceError(CovaryError):
    """The device named by `device=` is unknown or unavailable, as "cuda" is without CuPy.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.RBF())([0, 1], device="tpu")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covary.errors.DeviceError: device must be 'cpu' or 'cuda'; got 'tpu'...
    """


class TooLargeError(CovaryError, MemoryError):
    """The job needs more memory than is free. Raised before that memory is allocated.

    It is also a `MemoryError`.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.Wiener())([1, 2]).sample(10**15)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covary.errors.TooLargeError: Drawing 1,000,000,000,000,000 paths of 2 points...
    """


class ModelFileError(CovaryError):
    """A model file is damaged, or was written by a newer version of covary.

    Examples
    --------
    >>> import covary as cv
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:  # doctest: +ELLIPSIS
    ...     path = pathlib.Path(folder, "model.json")
    ...     _ = path.write_text("not a model")
    ...     cv.load(path)
    Traceback (most recent call last):
    covary.errors.ModelFileError: ...
    """


class FitWarning(UserWarning):
    """A fit may mislead: it is no better than the mean, say, or has not converged.

    The messages are also kept in `Fit.warnings`.

    Examples
    --------
    >>> import covary as cv
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", cv.FitWarning)
    ...     fit = cv.fit(cv.Wiener(), range(6), [1, -1, 1, -1, 1, -1], noise=0)
    >>> fit.warnings[0][:34]
    'The fit is no better than the mean'
    """
