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
        The same in words.
    points, vector, variance
        The witness of an invalid covariance: with C its matrix at `points`, `variance` is
        ``vector @ C @ vector``, and is negative. A function that is asymmetric or inconsistent
        has only `points`.
    rank, singular
        Of a valid matrix at the points that were given, if any. A singular one is still valid.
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
