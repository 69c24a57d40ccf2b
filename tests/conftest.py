import os
import subprocess
import sys

# The tests already run on every core, and BLAS's threads would spin while they wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import matplotlib as mpl
import pytest
from hypothesis import settings

import covary as cv

mpl.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def _has_gpu():
    try:
        return bool(cv.GP(cv.White())([0], device="cuda"))
    except cv.DeviceError:
        return False


HAS_GPU = _has_gpu()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs CuPy and a GPU")


@pytest.fixture
def python(tmp_path):
    """Run a new interpreter in an empty folder, and give what it printed."""

    def run(*arguments, **environment):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"MPLBACKEND": "agg"} | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
