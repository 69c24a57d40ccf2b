"""How Python functions become GPU kernels. Each strides over its grid, so any grid will do."""

import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

from cupyx import jit

_MOST_BLOCKS = 2**15


def rawkernel(function: Callable[..., Any], *, device: bool = False) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return jit.rawkernel(mode="numpy", device=device)(function)


def helper(function: Callable[..., Any]) -> Any:
    """For kernels to call."""
    return rawkernel(function, device=True)


def ported(inlined: Any, **replacements: Any) -> Any:
    """A helper from the source of the CPU's, with some of its globals replaced."""
    source = inlined.py_func
    return helper(FunctionType(source.__code__, source.__globals__ | replacements))


def launch(kernel: Any, extent: tuple[int, ...], threads: tuple[int, ...], *arguments: Any) -> None:
    """With about one thread for each place in the `extent`."""
    if all(extent):
        grid = (min(-(-a // b), _MOST_BLOCKS) for a, b in zip(extent, threads, strict=True))
        # CuPy's compiler warns of decorators that it does not know.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            kernel(tuple(grid), threads, arguments)
