"""What the data must hold of each output, for a fit of several."""

from collections.abc import Sequence

import numpy as np

from covary.errors import InputError
from covary.fitting.model.observations import Observations
from covary.fitting.noise import name_of, observation_groups


def require_variation(data: Observations, outputs: Sequence[str]) -> None:
    """One output that can be fitted perfectly would decide the others' parameters."""
    if not outputs:
        return
    groups, numbers = observation_groups(data.points)
    if unseen := set(range(len(outputs))) - {group.output for group in groups}:
        raise InputError(
            f"The output {outputs[min(unseen)]} is never observed. Drop it, or if the "
            "outputs are codes that do not count from 0, give them as text."
        )
    for number, group in enumerate(groups if len(outputs) > 1 else ()):
        values = data.y[numbers == number]
        if len(values) > 1 and not np.ptp(values) and not data.errors.any():
            name = name_of(group, outputs)
            raise InputError(f"The output {name} is {values[0]:g} in every row. Drop it.")


def require_more_values(data: Observations, outputs: Sequence[str], parameters: int) -> None:
    """An output with no more values than `parameters` is matched exactly, and seems certain."""
    groups, numbers = observation_groups(data.points)
    counts = np.bincount(np.array([group.output for group in groups])[numbers])
    for name, count in zip(outputs, counts.tolist(), strict=True):
        if count <= parameters:
            raise InputError(
                f"The output {name} has {count} value{'s' * (count > 1)}, too few for its "
                f"{parameters} parameters: its band would be far too narrow. Give more values, or "
                "drop it, or hold the outputs' covariance with Coregional(Fixed(matrix))."
            )
