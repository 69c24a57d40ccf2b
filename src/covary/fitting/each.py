"""One model, fitted to each of many series."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.compiled.threads import for_each
from covary.devices import as_device
from covary.errors import CovaryError, InputError
from covary.fitting import summary
from covary.fitting.cohort import Cohort, Optimum
from covary.fitting.estimate import Request, estimate, estimate_at
from covary.fitting.model import as_noise, as_process
from covary.fitting.observations import as_observations
from covary.fitting.progress import Progress
from covary.fitting.result import Fit
from covary.fitting.series import split
from covary.inputs import Array, as_count
from covary.kernels import Kernel
from covary.planner import Method
from covary.process import GP

_ROWS_A_BATCH = 2**16
_SHOWN = 10


class Outcome(NamedTuple):
    """Of one series. `estimates` has each one's value and standard error."""

    n: int = 0
    logpdf: float = math.nan
    estimates: Mapping[str, tuple[float, float]] = {}
    warnings: tuple[str, ...] = ()
    error: str = ""
    coordinates: Array = np.empty(0)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some series, each as x, y and yerr, and what is asked of them all. It can be sent away."""

    series: Sequence[tuple[Any, Any, Any]]
    gp: GP
    noise: Any
    method: Method
    device: str | None
    starts: int | None

    def request(self, number: int) -> Request:
        data = as_observations(*self.series[number])
        noise, device = as_noise(self.noise, data), as_device(self.device)
        return Request(self.gp, data, noise, self.method, self.starts, device)

    def fit(self) -> list[Outcome]:
        outcomes, requests = dict[int, Outcome](), dict[int, Request]()
        for number in range(len(self.series)):
            try:
                requests[number] = self.request(number)
            except CovaryError as error:
                outcomes[number] = Outcome(error=str(error))
        if self.starts is None and (cohort := _cohort_of(list(requests.values()))):
            optima = cohort.fit([request.data for request in requests.values()])
            for (number, request), optimum in zip(requests.items(), optima, strict=True):
                if optimum:
                    outcomes[number] = _from_optimum(request, cohort, optimum)
        return [outcomes.get(n) or _alone(requests[n]) for n in range(len(self.series))]


def _cohort_of(requests: Sequence[Request]) -> Cohort | None:
    """What is free is the same for all series that have a span, as the longest will."""
    try:
        longest = max(requests, key=lambda request: request.data.seen.sum())
        return (
            Cohort.of(longest.model())
            if np.ptp(longest.data.points.values[longest.data.seen])
            else None
        )
    except ValueError:
        return None


def _from_optimum(request: Request, cohort: Cohort, optimum: Optimum) -> Outcome:
    values = np.exp(optimum.coordinates)
    pairs = zip(values.tolist(), (values * optimum.errors).tolist(), strict=True)
    estimates = dict(zip((slot.name for slot in cohort.model.slots), pairs, strict=True))
    estimates |= {"trend: constant": optimum.level} if optimum.level else {}
    count = int(request.data.seen.sum())
    return Outcome(count, optimum.logpdf, estimates, coordinates=optimum.coordinates)


def _alone(request: Request) -> Outcome:
    count = int(request.data.seen.sum())
    try:
        found = estimate(request, Progress("", False))
        estimates = summary.estimates(Fit(request, found))
    except Exception as error:  # even a user's own function must not lose the other series
        return Outcome(count, error=str(error) if isinstance(error, CovaryError) else repr(error))
    return Outcome(count, found.logpdf, estimates, found.warnings, "", found.coordinates)


class Fits:
    """The result of `fit_each`. Print it, or take ``pandas.DataFrame(fits.columns)``.

    ``fits[name]`` is the whole `Fit` of one series. Iterating gives the names.
    """

    def __init__(
        self, names: Sequence[Hashable], batches: Sequence[Batch], found: Sequence[list[Outcome]]
    ) -> None:
        self._outcomes = [outcome for outcomes in found for outcome in outcomes]
        places = ((batch, number) for batch in batches for number in range(len(batch.series)))
        self._series = dict(zip(names, zip(places, self._outcomes, strict=True), strict=True))

    def __len__(self) -> int:
        return len(self._series)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._series)

    def __getitem__(self, name: Hashable) -> Fit:
        (batch, number), outcome = self._series[name]
        if outcome.error:
            raise InputError(f"The series {name!r} has no fit. {outcome.error}")
        request = batch.request(number)
        found = estimate_at(request, request.model(), outcome.coordinates, outcome.logpdf)
        return Fit(request, replace(found, warnings=outcome.warnings))

    def __repr__(self) -> str:
        return summary.of_many(self.columns, _SHOWN)

    @property
    def failures(self) -> dict[Hashable, str]:
        """Why each series that has no fit has none."""
        return {name: found.error for name, (_, found) in self._series.items() if found.error}

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """One row a series: `series`, `n`, `logpdf`, each estimate and its `stderr`, and then
        `warnings` and `error` as text."""
        outcomes, missing = self._outcomes, (math.nan, math.nan)
        table: dict[str, NDArray[Any]] = {
            "series": np.fromiter(self._series, object),
            "n": np.array([outcome.n for outcome in outcomes]),
            "logpdf": np.array([outcome.logpdf for outcome in outcomes]),
        }
        for name in dict.fromkeys(name for outcome in outcomes for name in outcome.estimates):
            pairs = [outcome.estimates.get(name, missing) for outcome in outcomes]
            table[name], table[f"{name} stderr"] = np.transpose(pairs)
        table["warnings"] = np.array([" ".join(outcome.warnings) for outcome in outcomes], object)
        table["error"] = np.array([outcome.error for outcome in outcomes], object)
        return table


def fit_each(
    gp: GP | Kernel,
    x: Any,
    y: Any,
    *,
    by: ArrayLike | None = None,
    noise: Any = None,
    yerr: Any = None,
    method: Method = None,
    device: str | None = None,
    starts: int | None = None,
    progress: bool | None = None,
    run: Callable[[Sequence[Batch], Callable[[], None]], list[list[Outcome]]] | None = None,
) -> Fits:
    """Fit each of many series on its own, as `fit` does. One that fails loses nothing else.

    Parameters
    ----------
    x, y, yerr
        With `by`, the columns of one long table. Otherwise lists, or dicts by name, with an array
        for each series. `yerr` may also be one number.
    by
        The name of each row's series.
    noise
        As for `fit`, but not an array.
    run
        What runs the batches, in the place of this process's threads. `covary.dask` gives one.

    Examples
    --------
    >>> import covary as cv
    >>> fits = cv.fit_each(cv.Wiener(), [[1, 2, 3], [1, 2]], [[1, 3, 2], [5, 6, 7]], noise=0)
    >>> fits.columns["wiener.variance"].round(3), list(fits.failures)
    (array([2.5, nan]), [1])
    """
    if np.ndim(getattr(noise, "value", noise)):
        raise InputError("noise is one variance for all series. Give error bars as yerr=.")
    as_device(device)
    starts = None if starts is None else as_count(starts, "starts", least=1)
    names, series = split(x, y, yerr, by)
    batches = [
        Batch(some, as_process(gp), noise, method, device, starts) for some in _batched(series)
    ]
    with Progress("Fitting", progress, parts=len(batches), unit="batches") as bar:
        return Fits(names, batches, (run or _on_threads)(batches, bar.next_part))


def _batched(series: Sequence[tuple[Any, Any, Any]]) -> Iterator[Sequence[tuple[Any, Any, Any]]]:
    start = rows = 0
    for end, (_, y, _) in enumerate(series, 1):
        rows += max(len(y), 512) if hasattr(y, "__len__") else 0
        if rows >= _ROWS_A_BATCH or end == len(series):
            yield series[start:end]
            start, rows = end, 0


def _on_threads(batches: Sequence[Batch], tick: Callable[[], None]) -> list[list[Outcome]]:
    found: list[list[Outcome]] = [[] for _ in batches]

    def work(number: int) -> None:
        found[number] = batches[number].fit()
        tick()

    for_each(work, range(len(batches)))
    return found
