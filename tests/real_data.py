"""The data sets that tests use."""

import os
from pathlib import Path

import numpy as np
import pytest

SHIPPED = Path(__file__).parents[1] / "examples" / "data"
OUTSIDE = Path(os.environ["COVARY_DATA"]).resolve() if "COVARY_DATA" in os.environ else None


def read(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def outside_path(name):
    """Of a data set whose terms keep it out of this repository."""
    if OUTSIDE is None:
        pytest.skip(f"set COVARY_DATA to a folder that holds {name}")
    return OUTSIDE / name


def outside(name):
    return read(outside_path(name))
