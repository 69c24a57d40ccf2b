"""One model, fitted to each of many series."""

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import CovaryError, InputError
from covary.fitting import summary
from covary.fitting.many.batched import BatchedFit, BatchOptimum
from covary.fitting.many.series import split
from covary.fitting.model.request import Request, as_process, request_for
from covary.fitting.result import Fit
from covary.fitting.search.estimate import Estimate, estimate, estimate_at
from covary.inputs.arrays import Array, as_count, as_noise, ignore_underflow
from covary.kernels import Kernel
from covary.planner import Method, algorithm_of
from covary.process import GP
from covary.runtime.devices import as_device
from covary.runtime.display import as_html, as_text
from covary.runtime.progress import Progress
from covary.runtime.threads import for_each, slices

_ROWS_A_BATCH = 2**16
_SHOWN = 10


class Outcome(NamedTuple):
    """Of one series. `estimates` has each one's value and standard error."""

    n: int = 0
    logpdf: float = math.nan
    estimates: Mapping[str, tuple[float, float]] = {}
    error: str = ""
    found: Estimate | Array | None = None
    """Or only its coordinates, which are quicker to give."""

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.found.warnings if isinstance(self.found, Estimate) else ()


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
        x, y, yerr = self.series[number]
        return request_for(self.gp, x, y, self.noise, yerr, self.method, self.starts, self.device)

    def cut(self, numbers: Sequence[int], most: int) -> Iterator[Batch]:
        """Those series, in batches of at most `most` and a modest number of rows."""
        series, rows = [], 0
        for number in numbers:
            series.append(self.series[number])
            rows += operator.length_hint(self.series[number][1])
            if rows >= _ROWS_A_BATCH or len(series) == most or number == numbers[-1]:
                yield replace(self, series=series)
                series, rows = [], 0

    @ignore_underflow
    def in_step(self) -> list[Outcome | None]:
        """None for each that needs a search of its own."""
        outcomes: list[Outcome | None] = [None] * len(self.series)
        requests = dict[int, Request]()
        for number in range(len(self.series)):
            with suppress(CovaryError):
                requests[number] = self.request(number)
        if self.starts is None and (batched := _batched_fit_for(list(requests.values()))):
            optima = batched.fit([request.data for request in requests.values()])
            for (number, request), optimum in zip(requests.items(), optima, strict=True):
                outcomes[number] = optimum and _from_optimum(request, batched, optimum)
        return outcomes

    def one_by_one(self) -> list[Outcome]:
        return [self._alone(number) for number in range(len(self.series))]

    def _alone(self, number: int) -> Outcome:
        count = 0
        try:
            request = self.request(number)
            count = int(request.data.seen.sum())
            found = estimate(request, Progress("", False))
            fit = Fit(request, found)
            estimates = summary.estimates(fit.params, fit.stderr, fit.coefficients)
        except Exception as error:  # even a user's own function must not lose the other series
            return Outcome(
                count, error=str(error) if isinstance(error, CovaryError) else repr(error)
            )
        return Outcome(count, found.logpdf, estimates, found=replace(found, posterior=None))


def _batched_fit_for(requests: Sequence[Request]) -> BatchedFit | None:
    """What is free is the same for all series that have a span."""
    if any(request.data.points.row_functionals for request in requests):
        return None
    for request in requests:
        times = request.data.points.values[request.data.seen]
        if len(times) > 2 and np.ptp(times):
            try:
                return BatchedFit.of(request.model())
            except CovaryError:
                return None
    return None


def _from_optimum(request: Request, batched: BatchedFit, optimum: BatchOptimum) -> Outcome:
    values = np.exp(optimum.coordinates)
    pairs = zip(values.tolist(), (values * optimum.errors).tolist(), strict=True)
    estimates = dict(zip((slot.name for slot in batched.model.slots), pairs, strict=True))
    estimates |= {"trend: constant": optimum.level} if optimum.level else {}
    count = int(request.data.seen.sum())
    return Outcome(count, optimum.logpdf, estimates, found=optimum.coordinates)


Runner = Callable[[Callable[[Batch], list[Any]], Sequence[Batch], Callable[[], None]], list[Any]]
"""`run(work, batches, tick)` gives what `work` makes of each batch, and ticks as each is done."""


class Fits:
    """The fits of many independent series. Made by `fit_each`.

    Print it for a table, or take ``pandas.DataFrame(fits.columns)``. ``fits[name]`` is the full
    `Fit` of one series, and iterating gives the names.

    Attributes
    ----------
    columns
        A table of estimates and standard errors, as a dict of arrays with one row a series.
    failures
        The error message of each series that could not be fitted, by name.

    Examples
    --------
    >>> import covary as cv
    >>> fits = cv.fit_each(cv.Wiener(), [1, 2, 3], {"a": [1, 3, 2], "b": [0, 2, 4]}, noise=0)
    >>> list(fits), round(fits["b"].params["wiener.variance"], 3)
    (['a', 'b'], 4.0)
    """

    def __init__(self, names: Sequence[Hashable], whole: Batch, outcomes: list[Outcome]) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._whole, self._outcomes = whole, outcomes

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._numbers)

    def __getitem__(self, name: Hashable) -> Fit:
        outcome = self._outcomes[self._numbers[name]]
        if outcome.found is None:
            raise InputError(f"The series {name!r} has no fit. {outcome.error}")
        request = self._whole.request(self._numbers[name])
        if isinstance(outcome.found, Estimate):
            return Fit(request, outcome.found)
        return Fit(request, estimate_at(request, request.model(), outcome.found, outcome.logpdf))

    def __repr__(self) -> str:
        return as_text(summary.of_many(self.columns, _SHOWN))

    def _repr_html_(self) -> str:
        return as_html(summary.of_many(self.columns, _SHOWN))

    @property
    def failures(self) -> dict[Hashable, str]:
        """Why each series that has no fit has none."""
        return {
            name: one.error for name, one in zip(self, self._outcomes, strict=True) if one.error
        }

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """A table with one row a series, as a dict of arrays.

        The keys are `series`, `n`, `logpdf`, each estimate and its `stderr`, and then `warnings`
        and `error`, which hold text.
        """
        outcomes, missing = self._outcomes, (math.nan, math.nan)
        table: dict[str, NDArray[Any]] = {
            "series": np.fromiter(self._numbers, object),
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
    run: Runner | None = None,
) -> Fits:
    """Fit the same model to each of many series independently, as `fit` does for one.

    A series that fails is recorded in `Fits.failures`, and does not affect the others.

    Parameters
    ----------
    gp
        A `GP` or a kernel, as for `fit`. Each series gets its own hyperparameters.
    x, y, yerr
        The inputs, the observations and any standard errors. With `by`, they are the columns of one
        long table. Otherwise they are lists, or dicts by name, with an array for each series, or a
        data frame with a column for each. `x` may also be one array of times for all, and `yerr`
        one number.
    by
        The name of each row's series.
    noise
        The noise variance, as for `fit`, but not an array.
    method, device, starts, progress
        As for `fit`.
    run
        A function ``run(work, batches, tick)`` that replaces this process's threads. It returns
        ``work(batch)`` for each batch, and calls ``tick()`` as each ends. `covary.dask.fit_each`
        supplies one.

    Returns
    -------
    Fits
        A table of the estimates, which also gives each series' `Fit`.

    Examples
    --------
    >>> import covary as cv
    >>> fits = cv.fit_each(cv.Wiener(), [[1, 2, 3], [1, 2]], [[1, 3, 2], [5, 6, 7]], noise=0)
    >>> fits.columns["wiener.variance"].round(3), list(fits.failures)
    (array([2.5, nan]), [1])
    """
    if np.ndim(variance := getattr(noise, "value", noise)):
        raise InputError("noise is one variance for all series. Give error bars as yerr=.")
    if isinstance(variance, Real):
        as_noise(float(variance), None, 1)
    as_device(device)
    algorithm_of(method)  # which refuses an unknown one
    starts = None if starts is None else as_count(starts, "starts", least=1)
    names, series = split(x, y, yerr, by)
    whole = Batch(series, as_process(gp), noise, method, device, starts)

    def each(work: Any, numbers: Sequence[int], most: int, local: Runner) -> list[Any]:
        batches = list(whole.cut(numbers, most))
        with Progress("Fitting", progress, parts=len(batches), unit="batches") as bar:
            return list(chain.from_iterable((run or local)(work, batches, bar.next_part)))

    outcomes = each(Batch.in_step, range(len(series)), 256, partial(_here, on_threads=True))
    left = [number for number, outcome in enumerate(outcomes) if outcome is None]
    # Several searches on threads would only queue for Python's lock.
    for number, outcome in zip(left, each(Batch.one_by_one, left, 8, _here), strict=True):
        outcomes[number] = outcome
    return Fits(names, whole, outcomes)


def _here(
    work: Callable[[Batch], list[Any]],
    batches: Sequence[Batch],
    tick: Callable[[], None],
    on_threads: bool = False,
) -> list[Any]:
    found: list[Any] = [None] * len(batches)

    def one(number: int) -> None:
        found[number] = work(batches[number])
        tick()

    for numbers in slices(len(batches), len(batches) if on_threads else 1):
        for_each(one, range(len(batches))[numbers])
    return found
