"""Point sets on which a would-be covariance is likely to fail."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from covary.checking.report import Report
from covary.checking.witness import refutation
from covary.errors import KernelError
from covary.inputs.arrays import Array
from covary.structures import Formula
from covary.structures.matrices import covariance_matrix

_LATTICE_SHAPES = {1: (48,), 2: (9, 9), 3: (4, 4, 4), 4: (3, 3, 3, 3)}
_WIDE_PLANE = (21, 21)
_CLOUD = 32
_BALL_RADIUS = 5.5  # in lattice steps: about 4,800 points in four dimensions


def point_sets(formula: Formula, columns: int, low: float, high: float) -> Iterator[Array]:
    """Lattices scaled to the function's own range, then random clouds at every scale.

    All lie between `low` and `high`, and those with no negative coordinate come first.
    """
    rng = np.random.default_rng(0)
    anchor = float(np.clip(0, low, high))
    heading = 1 if anchor < high else -1
    ranges = _ranges(formula, columns, anchor, heading, high - low)
    lattice = _lattice(_LATTICE_SHAPES[min(columns, 4)], columns)

    def clouds(signs: Array | int) -> Iterator[Array]:
        sizes = [ranges * factor for factor in (1, 3, 10)]
        for size in [*sizes, *10.0 ** np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, 6])]:
            yield anchor + signs * size * rng.random((_CLOUD, columns))

    def candidates() -> Iterator[Array]:
        for spacing in np.geomspace(2, 1 / 16, 26).tolist():
            yield anchor + heading * spacing * ranges * lattice
        yield from clouds(heading)
        yield anchor + heading * 20 * ranges * rng.random((8 * _CLOUD, columns))
        if high - low < np.inf:
            yield rng.uniform(low, high, (3 * _CLOUD, columns))
        if low < anchor < high:
            yield from clouds(rng.choice([-1.0, 1.0], (_CLOUD, columns)))
        # A smooth factor blurs the spectrum, whose dips then show only on a wider lattice.
        for spacing in (0.34, 0.22) if columns > 1 else ():
            yield anchor + heading * spacing * ranges * _lattice(_WIDE_PLANE, columns)

    for points in candidates():
        inside = ((low <= points) & (points <= high)).all(axis=1)
        if inside.sum() > 1:
            yield points[inside]


def refute_on_ball(formula: Formula, columns: int) -> Report | None:
    """Try thousands of lattice points in four dimensions, as the spherical model needs.

    Points that a symmetry of the lattice exchanges get one weight, which leaves a small
    eigenproblem. What that suggests is then verified on all the points.
    """
    reach = int(_BALL_RADIUS)
    ball = _lattice((2 * reach + 1,) * 4, columns)
    ball[:, :4] -= reach
    ball = ball[np.linalg.norm(ball, axis=1) <= _BALL_RADIUS]
    _, first, orbit, sizes = np.unique(np.sort(abs(ball), axis=1), True, True, True, axis=0)
    members = (orbit.reshape(-1, 1) == np.arange(len(sizes))) / np.sqrt(sizes)
    ranges = _ranges(formula, columns, 0.0, 1, np.inf)
    for spacing in np.geomspace(2.5, 0.5, 80):
        points = spacing * ranges * ball
        reduced = np.sqrt(sizes)[:, None] * covariance_matrix(formula, points[first], points)
        values, vectors = np.linalg.eigh(reduced @ members)
        if values[0] < -1e-6 * values[-1]:
            vector = members @ vectors[:, 0]
            variance = float(vector @ covariance_matrix(formula, points, points) @ vector)
            if variance < -1e-6 * values[-1]:
                return refutation(points, vector, variance)
    return None


def _lattice(shape: tuple[int, ...], columns: int) -> Array:
    points = np.indices(shape, dtype=np.float64).reshape(len(shape), -1).T
    return np.pad(points, ((0, 0), (0, columns - len(shape))))


def _ranges(formula: Formula, columns: int, anchor: float, heading: int, width: float) -> Array:
    """Along each axis, the distance at which the covariance first falls to half, if it does."""
    ranges, start = np.full(columns, min(1.0, width / 4)), np.full((1, columns), anchor)
    lags = np.append(0, np.geomspace(1e-12, 1e18, 400))
    lags = lags[lags <= width]
    for column, axis in enumerate(heading * np.eye(columns)):
        with suppress(KernelError):
            values = formula(start, start + lags[:, None] * axis)
            # A nugget drops at once, so measure from just beside zero.
            halved = np.flatnonzero(values[2:] < 0.5 * values[1]) + 2
            if values[1] > 0 and len(halved):
                fine = np.linspace(lags[halved[0] - 1], lags[halved[0]], 32)
                below = formula(start, start + fine[:, None] * axis) < 0.5 * values[1]
                ranges[column] = fine[below.argmax()]
    return ranges
