"""Where arrays live. NumPy's functions also take CuPy's arrays, so most code serves both."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from covary.errors import DeviceError


@dataclass(eq=False)
class Device:
    """One of `CPU` and `GPU`.

    Attributes
    ----------
    tile
        Values in one piece of work: enough to be worth a call, and on the CPU few enough to stay in
        cache.
    batch
        Values held at once where paths cannot be made in their place.
    band, widest
        The rows and columns of one piece of a matrix.
    """

    name: str
    tile: int
    batch: int
    band: int
    widest: int

    def __reduce__(self) -> str:
        return "CPU" if self is CPU else "GPU"

    @property
    def xp(self) -> Any:
        """The module that makes its arrays."""
        return np if self is CPU else _cupy()

    def put(self, array: Any) -> Any:
        """The array itself if it is here, else a copy."""
        return on_host(array) if self is CPU else _cupy().asarray(array)


CPU = Device("cpu", tile=2**16, batch=2**21, band=64, widest=512)
GPU = Device("cuda", tile=2**25, batch=2**26, band=1024, widest=2**14)


def as_device(device: str | Device | None) -> Device:
    """Read `device=`. Raises at once if it is not there."""
    if isinstance(device, Device):
        return device
    if device is None or str(device) == "cpu":
        return CPU
    if str(device) != "cuda":
        raise DeviceError(
            f"device must be 'cpu' or 'cuda'; got {device!r}. "
            "To choose among GPUs, set CUDA_VISIBLE_DEVICES."
        )
    _cupy()
    return GPU


def device_of(array: Any) -> Device:
    is_host = isinstance(array, np.ndarray) or not hasattr(array, "__cuda_array_interface__")
    return CPU if is_host else GPU


def on_host(array: Any) -> Any:
    return array if device_of(array) is CPU else _cupy().asarray(array).get(order="A")


def to_device_of(array: Any, other: Any) -> Any:
    """The array, on the other's device."""
    return device_of(other).put(array)


def take_columns(table: Any, index: Any, out: Any) -> None:
    """out[:] = table[:, index], with no temporary. Where the index is -1, any value will do."""
    if device_of(out) is CPU:
        on_host(table).take(index, axis=1, out=out, mode="clip")
    else:
        GPU.put(table).take(GPU.put(index), axis=1, out=out)


@cache
def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise DeviceError(
            "device='cuda' needs CuPy. Install covary's cuda12 or cuda13 extra, whichever suits "
            "your driver, or leave device out."
        ) from None
    try:
        cupy.cuda.runtime.memGetInfo()
    except RuntimeError as error:
        raise DeviceError(
            f"device='cuda' needs an NVIDIA GPU, and CuPy can use none ({error}). "
            "Leave device out to use the CPU."
        ) from None
    return cupy
