"""What covary raises. Every error is a `ValueError` that names the cause and the remedy."""


class CovaryError(ValueError):
    """The base of all covary's errors."""


class InputError(CovaryError):
    """Points, values, noise or another argument cannot be used as given."""


class KernelError(CovaryError):
    """A kernel has a bad parameter, or does not suit the given points."""


class DomainError(KernelError):
    """A kernel is not a covariance function on so many columns, or at such times."""


class ConflictError(CovaryError):
    """Noise-free observations are impossible under the model."""


class MethodError(CovaryError):
    """The method that was asked for does not apply."""


class DeviceError(CovaryError):
    """The device that was asked for is not there."""


class TooLargeError(CovaryError, MemoryError):
    """The job cannot fit in the memory that is free. Raised before anything is allocated."""


class ModelFileError(CovaryError):
    """A model file is damaged, or from a newer covary."""


class FitWarning(UserWarning):
    """A fit may mislead: it is no better than the mean, say, or has not converged."""
