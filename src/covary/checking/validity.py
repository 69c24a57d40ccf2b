"""The first condition: every covariance matrix is symmetric and positive semi-definite."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.checking.report import Report
from covary.checking.search import point_sets, refute_on_ball
from covary.checking.witness import examine, is_rounding
from covary.errors import DomainError, InputError, KernelError
from covary.inputs.arrays import as_count, as_floats, ignore_underflow
from covary.inputs.coercion import as_points
from covary.inputs.points import Points
from covary.kernels import Custom, Kernel
from covary.process import GP
from covary.structures.matrices import rounding_allowance

_MOST_DIMS = 1000
_USUAL_DIMS = (1, 2, 3)
_CLEAR_VIOLATION = 1e-6  # the search visits extreme scales, where a user's formula loses digits


@ignore_underflow
def check(
    kernel: Kernel | Callable[[Any, Any], Any],
    x: ArrayLike | None = None,
    *,
    dims: int | None = None,
    domain: tuple[float, float] = (-math.inf, math.inf),
) -> Report:
    """Check that a kernel, or any function of two points, is symmetric positive semidefinite.

    That is what makes it a valid covariance function.

    Parameters
    ----------
    kernel
        A kernel or a function. Built-in kernels, with their sums and products, are valid by
        construction. A function takes two numbers, or two arrays of shape (d,).
    x
        The points to check, of shape (n,) or (n, d). By default, covary searches for points where
        it fails.
    dims
        The number of coordinates of a point. By default, a function is tried on one, two and three,
        as far as it accepts them, and a kernel on the fewest that it needs.
    domain
        The lowest and highest coordinate to search.

    Returns
    -------
    Report
        The verdict, with any counterexample that was found.

    Examples
    --------
    >>> import covary as cv
    >>> report = cv.check(lambda s, t: float(abs(s - t) < 1), [0, 0.6, 1.2])
    >>> report.valid, round(report.variance, 3)
    (False, -0.828)
    """
    if isinstance(kernel, GP | type) or not callable(kernel):
        raise InputError(
            "check needs a kernel, such as RBF() or gp.kernel, or a function of two points; "
            f"got {type(kernel).__name__}."
        )
    kernel = kernel if isinstance(kernel, Kernel) else Custom(kernel)
    given = None if x is None else as_points(x)
    if dims is not None and as_count(dims, "dims", least=1) > _MOST_DIMS:
        raise InputError(f"dims can be at most {_MOST_DIMS}; got {dims}.")
    columns = len(given.columns) if given else dims or _fewest_columns(kernel)
    if dims not in (None, columns):
        raise InputError(f"dims is {dims}, but x has {columns} columns. Leave dims out.")
    limits = as_floats(domain, "domain")
    if limits.shape != (2,) or not limits[0] < limits[1]:
        raise InputError(f"domain must be (lowest, highest); got {domain!r}.")

    ends = np.tile(limits[np.isfinite(limits), None], columns)
    probes = given or (as_points(ends) if len(ends) else None)
    leaves = list(kernel.leaves(range(columns)))
    try:
        for leaf, seen in leaves:
            leaf.require_columns(len(seen))
        if probes:
            kernel.accept(probes, "x" if given else "domain")
    except DomainError as error:
        return _outside_domain(kernel, probes, columns, str(error))

    if all(leaf.why_valid for leaf, _ in leaves):
        reasons = {type(leaf).__name__: leaf.why_valid for leaf, _ in leaves}
        lines = [f"{name}: {reason}." for name, reason in reasons.items()]
        if len(leaves) > 1:
            lines.append("Sums and products of covariance functions are covariance functions.")
        report = Report("valid", "\n  ".join(["it is a covariance by construction.", *lines]))
        if x is None:
            return report
        marginal = GP(kernel)(x)
        return _with_rank(report, marginal.rank, len(marginal))

    if given:
        report = examine(kernel.formula, given.values, rounding_allowance(len(given)))
        if report.rank is None:
            return report
        reason = "the matrix at these points is a covariance matrix. Other points may differ."
        return _with_rank(replace(report, reason=reason), report.rank, len(given))
    low = max(limits[0], *(leaf.interval[0] for leaf, _ in leaves))
    high = min(limits[1], *(leaf.interval[1] for leaf, _ in leaves))
    open_ended = dims is None and isinstance(kernel, Custom)
    return _search(kernel, _USUAL_DIMS if open_ended else (columns,), low, high)


def _fewest_columns(kernel: Kernel) -> int:
    for columns in range(1, _MOST_DIMS + 1):
        try:
            for leaf, seen in kernel.leaves(range(columns)):
                leaf.require_columns(len(seen))
        except DomainError:
            pass
        except KernelError:
            continue
        return columns
    return 1


def _with_rank(report: Report, rank: int, count: int) -> Report:
    state = "singular, which is allowed" if rank < count else "positive definite"
    remark = f"At the given points it has rank {rank:,} of {count:,}: {state}."
    return replace(report, reason=f"{report.reason}\n  {remark}", rank=rank, singular=rank < count)


def _outside_domain(kernel: Kernel, points: Points | None, columns: int, cause: str) -> Report:
    """A kernel that is known not to apply is invalid. Look for a witness all the same."""
    found: Report | None = None
    if points is not None and len(points) <= 2000:
        found = examine(kernel.formula, points.values, rounding_allowance(len(points)))
    if (found is None or found.valid) and kernel.is_stationary(columns):
        found = _search(kernel, (columns,), 0.0, math.inf)
        if found.valid and columns >= 4:
            found = refute_on_ball(kernel.formula, columns)
    if found is None or found.valid:
        return Report("invalid", cause)
    return replace(found, reason=f"{found.reason}\n  {cause}")


def _search(kernel: Kernel, dims: tuple[int, ...], low: float, high: float) -> Report:
    passed: dict[int, int] = {}
    failures: dict[int, list[KernelError]] = {}
    for columns in dims:
        with np.errstate(all="ignore"):
            for points in point_sets(kernel.formula, columns, low, high):
                try:
                    report = examine(kernel.formula, points, _CLEAR_VIOLATION)
                    if is_rounding(report, kernel.formula, low, high):
                        continue
                except KernelError as error:
                    failures.setdefault(columns, []).append(error)
                    continue
                if not report.valid:
                    return _with_scope(report, [d for d in passed if d < columns])
                passed[columns] = passed.get(columns, 0) + 1
    if not passed:
        failure = next(iter(failures.values()))[0]
        raise KernelError(
            f"The function failed on every set of points that was tried. {failure} "
            "It must take two points. If only some will do, give x, dims= or domain=."
        ) from failure
    reason = (
        f"{sum(passed.values())} sets of points in dimension {', '.join(map(str, passed))} all "
        "gave covariance matrices. That is evidence, not proof."
    )
    if skipped := [error for columns in passed for error in failures.get(columns, [])]:
        reason += f"\n  {len(skipped)} other sets were skipped. {skipped[0]}"
    return Report("no violation found", reason)


def _with_scope(report: Report, sound_dims: list[int]) -> Report:
    """Say where the function held, in case that is all that it was meant for."""
    remarks = [report.reason]
    if sound_dims:
        remarks.append(f"It held in fewer dimensions. If that is all, give dims={sound_dims[-1]}.")
    if report.points is not None and report.points.min() < 0:
        remarks.append("If it is not meant for negative inputs, give domain=(0, inf).")
    return replace(report, reason="\n  ".join(remarks))
