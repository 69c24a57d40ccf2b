"""What a check found."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from covary.inputs.arrays import Array


@dataclass(frozen=True, eq=False)
class Report:
    """The outcome of `check` or `check_consistency`. It is true unless the verdict is "invalid".

    Attributes
    ----------
    verdict
        "valid" if that is proven, "invalid", or "no violation found", which is not a proof.
    reason
        An explanation of the verdict.
    points, vector, variance
        The counterexample for an invalid covariance: with C its matrix at `points`, `variance` is
        ``vector @ C @ vector``, and is negative. A function that is asymmetric or inconsistent has
        only `points`.
    rank, singular
        The rank of a valid matrix at the points that were given, if any, and whether it is
        singular. A singular one is still valid.

    Examples
    --------
    >>> import covary as cv
    >>> report = cv.check(cv.Wiener(), [0, 1, 2])
    >>> report.verdict, report.rank, report.singular
    ('valid', 2, True)
    """

    verdict: Literal["valid", "invalid", "no violation found"]
    reason: str
    points: Array | None = None
    vector: Array | None = None
    variance: float | None = None
    rank: int | None = None
    singular: bool | None = None

    @property
    def valid(self) -> bool:
        """False only if it was refuted. `verdict` says whether it was proved."""
        return self.verdict != "invalid"

    def __bool__(self) -> bool:
        return self.valid

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.reason}"]
        for name, array in (("points", self.points), ("vector", self.vector)):
            if array is not None:
                text = np.array2string(array, precision=6, threshold=48, prefix=f"{name} = ")
                lines.append(f"{name} = {text}")
        return "\n".join(lines)
