"""The second condition: the marginals agree with each other."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from covary.checking.report import Report
from covary.errors import InputError
from covary.inputs.arrays import Array, Index, as_floats, ignore_underflow
from covary.inputs.coercion import as_points

Builder = Callable[[Array], ArrayLike]

_COUNT = 12
_TOLERANCE = 1e-9


@ignore_underflow
def check_consistency(matrix: Builder, x: ArrayLike | None = None) -> Report:
    """Check a function that builds covariance matrices for Kolmogorov consistency.

    For the matrices to describe one process, reordering the points must reorder the matrix, and
    dropping some must leave the rest of it as it was. That fails if, say, a length scale is taken
    from the spread of the points.

    Parameters
    ----------
    matrix
        A function from n points to an n-by-n matrix.
    x
        The points to try, at least three. By default, random ones are tried at several scales, in
        the first of the shapes (n,), (n, 1), (n, 2) and (n, 3) that the function accepts.

    Returns
    -------
    Report
        The verdict is "invalid", with the points that show it, or "no violation found".

    Examples
    --------
    >>> import covary as cv
    >>> import numpy as np
    >>> cv.check_consistency(lambda t: np.minimum.outer(t, t)).valid
    True
    >>> cv.check_consistency(lambda t: np.minimum.outer(t, t) / t.max()).valid
    False
    """
    rng = np.random.default_rng(0)
    sets = _random_sets(matrix, rng) if x is None else [as_points(x).as_given]
    if len(sets[0]) < 3:
        raise InputError("x must have at least three points, so that some can be dropped.")
    trials = 0
    for points in sets:
        whole = _build(matrix, points)
        scale = np.sqrt(abs(whole.diagonal()))
        tolerance = _TOLERANCE * (np.outer(scale, scale) + abs(whole))
        for action, rows in _selections(points, rng):
            trials += 1
            part, block = _build(matrix, points[rows]), np.ix_(rows, rows)
            excess = abs(part - whole[block]) - tolerance[block]
            if excess.max() > 0:
                i, j = np.unravel_index(excess.argmax(), excess.shape)
                reason = (
                    f"the marginals are inconsistent: {action} changes the covariance of points "
                    f"{rows[i]} and {rows[j]} from {whole[block][i, j]:.9g} to {part[i, j]:.9g}. "
                    f"The points had shape {points.shape}."
                )
                return Report("invalid", reason, points)
    reason = f"{trials} ways to reorder or drop points changed no covariance."
    return Report("no violation found", reason)


def _selections(points: Array, rng: np.random.Generator) -> Iterator[tuple[str, Index]]:
    rows, lead = np.arange(len(points)), points.reshape(len(points), -1)[:, 0]
    yield "reversing the points", rows[::-1]
    yield "sorting the points", np.argsort(lead)
    yield "shuffling the points", rng.permutation(rows)
    for row in dict.fromkeys([lead.argmin(), lead.argmax(), *rng.permutation(rows)[:_COUNT]]):
        yield f"dropping point {row}", np.delete(rows, row)
    yield "keeping only the even-numbered points", rows[::2]


def _random_sets(matrix: Builder, rng: np.random.Generator) -> list[Array]:
    failures, accepted = [], []
    for shape in ((_COUNT,), (_COUNT, 1), (_COUNT, 2), (_COUNT, 3)):
        sets: list[Array] = []
        for size in (1.0, 10.0, 0.1, 1e3, 1e-3):
            points = size * rng.random(shape)
            try:
                with np.errstate(all="ignore"):
                    _build(matrix, points)
                sets.append(points)
            except (ArithmeticError, IndexError, TypeError, ValueError) as error:
                failures.append(error)
        # On shape (n,), a recipe such as x @ x.T gives one number, which may then be broadcast.
        if any(np.ptp(_build(matrix, x)[np.triu_indices(_COUNT, 1)]) for x in sets):
            return sets
        accepted += [sets] if sets else []
    if accepted:
        return accepted[0]
    raise InputError(
        f"The function failed on every set of points that was tried: {failures[0]} Give x."
    ) from failures[0]


def _build(matrix: Builder, points: Array) -> Array:
    result = as_floats(matrix(points.copy()), "The function's result")
    if result.shape != (len(points),) * 2 or not np.isfinite(result).all():
        raise InputError(
            f"For {len(points)} points the function must give a finite {len(points)} x "
            f"{len(points)} matrix. It gave shape {result.shape}, or an entry that is not finite."
        )
    return result
