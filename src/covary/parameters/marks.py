"""What a user may say of a parameter, beside its value."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from covary.errors import InputError
from covary.parameters.readers import Number, instant


@dataclass(frozen=True, repr=False)
class Fixed:
    """A hyperparameter that `fit` holds at its value, instead of estimating it.

    Write it in place of the number, as in `Periodic(period=Fixed(1))` or `noise=Fixed(0)`. Outside
    `fit`, a kernel treats it as its value.

    Parameters
    ----------
    value : float or array_like
        Any value that the hyperparameter accepts, such as a number, or a list with a length scale
        for each input column.

    Examples
    --------
    >>> import covary as cv
    >>> kernel = cv.RBF(lengthscale=cv.Fixed(2))
    >>> y = [0.0, 0.5, 0.8, 1.0, 0.9, 0.6, 0.1, -0.4, -0.8, -1.0]
    >>> fit = cv.fit(kernel, range(10), y, noise=cv.Fixed(0.01))
    >>> list(fit.params)
    ['rbf.variance']
    >>> fit.gp.kernel.lengthscale
    Fixed(2.0)
    """

    value: Any

    def __repr__(self) -> str:
        return f"Fixed({self.value!r})"


@dataclass(frozen=True, repr=False)
class Param:
    """A hyperparameter that `fit` estimates, with optional bounds, a shared name or a prior.

    It is estimated even where a plain number would be held fixed, as with a Matérn kernel's `nu`.

    Parameters
    ----------
    value : float or sequence of float, optional
        The initial value, which must be within the bounds. By default, `fit` finds one.
    bounds : tuple, optional
        (lowest, highest). Either may be None, for no bound of your own on that side.
    name : str, optional
        Hyperparameters of the same name are tied to one value, and `fit.params` has it under that
        name.
    prior : callable or frozen scipy.stats distribution, optional
        A hyperprior, as a distribution or a function that returns the log density of a value. `fit`
        then finds the maximum a posteriori (MAP) estimate. The support of a distribution also
        bounds the value.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Matern(nu=cv.Param(1.0, bounds=(0.2, 5)))
    Matern(nu=Param(1.0, bounds=(0.2, 5.0)))

    Two kernels that share one length scale:

    >>> scale = cv.Param(name="scale")
    >>> kernel = cv.RBF(lengthscale=scale) + cv.Matern(lengthscale=scale)
    """

    value: Any = None
    _: KW_ONLY
    bounds: tuple[Any, Any] = (-math.inf, math.inf)
    name: str | None = None
    prior: Any = None

    def __post_init__(self) -> None:
        try:
            low, high = (None, None) if self.bounds is None else self.bounds
        except TypeError, ValueError:
            raise InputError(f"bounds must be (lowest, highest); got {self.bounds!r}.") from None
        low, high = _bound(low, -math.inf), _bound(high, math.inf)
        if support := getattr(self.prior, "support", None):
            try:
                low = max(low, float(support()[0]))
                high = min(high, float(support()[1]))
            except TypeError:
                raise InputError("Give the prior its parameters, as in stats.gamma(2).") from None
        if low >= high:
            raise InputError(
                f"bounds must be (lowest, highest); got {self.bounds}, within any prior's "
                "range. To hold a value, use Fixed."
            )
        object.__setattr__(self, "bounds", (low, high))
        if not isinstance(self.name, str | None):
            raise InputError(f"A Param's name must be text; got {self.name!r}.")
        if not (self.prior is None or callable(getattr(self.prior, "logpdf", self.prior))):
            raise InputError(
                "prior must be a function that gives the log density of a value, or a frozen "
                f"scipy.stats distribution; got {self.prior!r}."
            )

    def __repr__(self) -> str:
        arguments = [] if self.value is None else [repr(self.value)]
        if any(map(math.isfinite, self.bounds)):
            arguments.append(f"bounds={self.bounds}")
        if self.name is not None:
            arguments.append(f"name={self.name!r}")
        return f"Param({', '.join(arguments + ['prior=...'] * (self.prior is not None))})"


def _bound(given: Any, none: float) -> float:
    if given is None or (isinstance(given, float) and given == none):
        return none
    return float(instant(given, "each of the bounds"))


class Checked(Number):
    """A parameter's value that needs no checking, and says more than a plain number."""


class LeftOut(Checked):
    """A default, which remembers that nobody chose it."""


class Marked(Checked):
    """A value that was given as a `Fixed` or a `Param`."""

    mark: Fixed | Param
    listed = False
    """Whether it is one of a list that was marked as a whole."""

    def __repr__(self) -> str:
        return repr(self.mark)


def mark_of(number: float) -> Fixed | Param | None:
    return number.mark if isinstance(number, Marked) else None


def is_left_out(number: Any) -> bool:
    return isinstance(number, LeftOut) or (isinstance(number, Marked) and number.mark.value is None)


def numbers_in(value: Any) -> tuple[float, ...]:
    """A parameter's one number, or its number for each column."""
    return value if isinstance(value, tuple) else (value,)
