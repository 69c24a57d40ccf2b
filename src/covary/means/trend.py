"""A mean with unknown coefficients, as users write it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from covary.inputs.arrays import as_count
from covary.means.calls import Function
from covary.parameters import whole_up_to

_HIGHEST_DEGREE = 12


@dataclass(frozen=True, repr=False)
class Trend:
    """A mean function with unknown coefficients, which are integrated out under a flat prior.

    At a point x, the mean is::

        m(x) = sum_j b_j h_j(x)

    where the b_j are the coefficients, and the basis functions h_j are the monomials of total
    degree up to `degree`, and any covariates. Degree 0 alone gives ordinary kriging, and anything
    more gives universal kriging. Predictions include the uncertainty of the coefficients.

    Parameters
    ----------
    degree : int, default 0
        The degree of the polynomial in the input columns, from 0 to 12.
    columns : sequence of int, optional
        The input columns that the polynomial is in, counted from 0. By default, all but the
        covariates.
    covariates : sequence of int or callable, optional
        More linear terms (external drift): the numbers of input columns, or a function that takes
        all n points and returns shape (n,) or (n, k), for k terms. Keep such columns from the
        kernel with `.on()`.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.Wiener(), mean=cv.Trend(1))
    >>> f([1, 2, 3]).condition([10, 13, 14])([5]).mean
    array([18.])
    """

    degree: int = 0
    _: KW_ONLY
    columns: Sequence[int] | None = None
    covariates: Sequence[int] | Function = ()

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "degree", whole_up_to(_HIGHEST_DEGREE)(self.degree, "A Trend's degree")
        )
        if self.covariates is None:
            vars(self)["covariates"] = ()
        for name in ("columns", "covariates"):
            if (given := getattr(self, name)) is not None and not callable(given):
                role = f"A Trend's {name} are columns of x, by number: each"
                listed = tuple(as_count(column, role) for column in np.ravel(given).tolist())
                object.__setattr__(self, name, listed)

    def __repr__(self) -> str:
        text = f"Trend({self.degree}"
        if self.columns is not None:
            text += f", columns={list(self.columns)}"
        if callable(self.covariates):
            return f"{text}, covariates={getattr(self.covariates, '__name__', self.covariates)})"
        return f"{text}, covariates={list(self.covariates)})" if self.covariates else f"{text})"
