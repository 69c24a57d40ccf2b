"""Running the command line, and a short series to run it on."""

import io
import shlex

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from covary.cli import app

T = np.arange(48)
Y = 5 + np.sin(T / 4) + 0.1 * np.cos(T**2)


def covary(line, code=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))
