"""Longitudes as plain numbers, whatever their convention."""

import numpy as np

from covary.inputs.arrays import Array

_OPEN_SEA = 30.0  # degrees with no data. If there is no such gap, the data's own seam is kept.


def seam_of(longitudes: Array) -> float:
    """Where the globe is best cut open: midway through the widest gap between these."""
    around = longitudes.min() + np.append(np.sort((longitudes - longitudes.min()) % 360), 360)
    gaps = np.diff(around)
    widest = gaps.argmax() if gaps.max() > _OPEN_SEA else len(gaps) - 1
    return float(around[widest] + gaps[widest] / 2 - 360)


def east_of(seam: float, longitudes: Array) -> Array:
    """The same places, within one turn from the seam."""
    return longitudes - 360 * np.floor((longitudes - seam) / 360)
