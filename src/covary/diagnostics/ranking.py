"""Several kernels on one data set."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.fitting.fit import warn_of
from covary.fitting.model.request import request_for
from covary.fitting.result import Fit
from covary.fitting.search.estimate import estimate
from covary.inputs.coercion import Inputs
from covary.inputs.grid import Grid
from covary.kernels import Kernel
from covary.planner import Method
from covary.process import GP
from covary.runtime.display import Block, Table, as_html, as_text
from covary.runtime.progress import Progress


class Ranking(Sequence[Fit]):
    """A sequence of fits, sorted by the Bayesian information criterion (BIC). Made by `compare`.

    The best comes first. Print it for a table. AIC would be too lenient here: some period always
    fits the noise well enough to pay for itself.

    Attributes
    ----------
    names
        The name of each kernel, in the same order.
    best
        The `Fit` with the lowest BIC.

    Examples
    --------
    >>> import covary as cv
    >>> kernels = {"white": cv.White(), "wiener": cv.Wiener()}
    >>> ranking = cv.compare(kernels, range(20), [t * t for t in range(20)], noise=0)
    >>> ranking.best is ranking[0], ranking[0].bic < ranking[1].bic
    (True, True)
    """

    def __init__(self, named: Iterable[tuple[str, Fit]]) -> None:
        ordered = sorted(named, key=lambda pair: pair[1].bic)
        self.names, self._fits = [name for name, _ in ordered], [fit for _, fit in ordered]

    def __len__(self) -> int:
        return len(self._fits)

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | Sequence[Fit]:
        return self._fits[index]

    @property
    def best(self) -> Fit:
        """The first in the ranking."""
        return self._fits[0]

    def __repr__(self) -> str:
        return as_text(_table(self.names, self._fits))

    def _repr_html_(self) -> str:
        return as_html(_table(self.names, self._fits))


def compare(
    kernels: Iterable[Kernel] | Mapping[str, Kernel],
    x: Inputs | Grid,
    y: ArrayLike,
    *,
    mean: Any = None,
    noise: Any = None,
    yerr: ArrayLike | None = None,
    method: Method = None,
    device: str | None = None,
    starts: int | None = None,
    progress: bool | None = None,
) -> Ranking:
    """Model selection: fit several kernels to the same data, and rank them by BIC.

    Only the best fit's warnings are raised.

    Parameters
    ----------
    kernels
        A list of kernels, or a dict of them by name.
    x
        The input points, of shape (n,) or (n, d), or a `Grid`.
    y
        The observations, of shape (n,). NaN means unobserved.
    mean
        The mean, as for `GP`. By default `Trend(0)`. All the models share it, since restricted
        likelihoods under different trends cannot be compared.
    noise, yerr, method, device, starts, progress
        As for `fit`.

    Returns
    -------
    Ranking
        The fits, the best first.

    Examples
    --------
    >>> import covary as cv
    >>> kernels = {"white": cv.White(), "wiener": cv.Wiener()}
    >>> cv.compare(kernels, range(20), [t * t for t in range(20)], noise=0).names
    ['wiener', 'white']
    """
    if isinstance(kernels, Kernel | GP):
        raise InputError("Give compare a list of kernels, or a dict of them by name.")
    named = list(
        kernels.items() if isinstance(kernels, Mapping) else ((repr(k), k) for k in kernels)
    )
    if not named:
        raise InputError("compare needs at least one kernel.")
    processes = [GP(kernel) if mean is None else GP(kernel, mean) for _, kernel in named]
    fits = []
    with Progress("Comparing", progress, parts=len(named)) as bar:
        for (name, _), gp in zip(named, processes, strict=True):
            request = request_for(gp, x, y, noise, yerr, method, starts, device)
            fits.append((str(name), Fit(request, estimate(request, bar))))
            bar.next_part()
    ranking = Ranking(fits)
    warn_of(ranking.best)
    return ranking


def _table(names: Sequence[str], fits: Sequence[Fit]) -> Iterator[Block]:
    def row(name: str, fit: Fit) -> list[str]:
        loo, criteria = fit.loo(), (f"{number:.2f}" for number in (fit.logpdf, fit.aic, fit.bic))
        # Errors in different units have no mean.
        errors = (f"{number:.4g}" * (len(loo.groups) == 1) for number in (loo.rmse, loo.crps))
        return [name, *criteria, *errors, f"{loo.coverage:.1%}", str(len(fit.warnings) or "")]

    header = ["kernel", "logpdf", "AIC", "BIC", "LOO RMSE", "CRPS", "coverage", "warnings"]
    yield Table(header, list(map(row, names, fits, strict=True)))
