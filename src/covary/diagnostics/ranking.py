"""Several kernels on one data set."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.fitting import summary
from covary.fitting.model.request import request_for
from covary.fitting.result import Fit, warn_of
from covary.fitting.search.estimate import estimate
from covary.inputs.coercion import Inputs
from covary.inputs.grid import Grid
from covary.kernels import Kernel
from covary.planner import Method
from covary.process import GP
from covary.runtime.display import as_html, as_text
from covary.runtime.progress import Progress


class Ranking(Sequence[Fit]):
    """Fits in order of BIC, the best first. Print it for a table.

    AIC would be too lenient here: some period always fits the noise well enough to pay for itself.

    Attributes
    ----------
    names
        Of each kernel, in the same order.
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
        return as_text(summary.of_ranking(self.names, self._fits))

    def _repr_html_(self) -> str:
        return as_html(summary.of_ranking(self.names, self._fits))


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
    """Fit each kernel, as `fit` does, and rank them. Only the best one's warnings are raised.

    They share one `mean`, since densities under different trends cannot be compared.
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
