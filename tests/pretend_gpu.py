"""A stand-in for CuPy, so that machines with no GPU still run the GPU's Python, on small inputs.

Its arrays refuse to mix with NumPy's, as CuPy's do, and each kernel runs as one thread. It says
nothing of CuPy's compiler, of races or of speed.
"""

import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import scipy.fft
from scipy.linalg import lapack, solve_triangular

from covary.runtime import devices


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, values):
        self.values = values

    def __array__(self, *arguments, **options):
        raise TypeError("A device array was taken for a NumPy array.")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return on_device(getattr(ufunc, method))(*arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        return on_device(function)(*arguments, **options)

    def __getattr__(self, name):
        found = getattr(self.values, name)
        return on_device(found) if callable(found) else wrapped(found)

    def __getitem__(self, index):
        return wrapped(self.values[bare(index, strict=False)])

    def __setitem__(self, index, value):
        self.values[bare(index, strict=False)] = bare(value)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.values)

    def __float__(self):
        return float(self.values)

    def get(self, order="C"):
        return self.values.copy(order)


def bare(thing, strict=True):
    if type(thing) in (tuple, list):
        return type(thing)(bare(each, strict) for each in thing)
    if strict and isinstance(thing, np.ndarray):
        raise TypeError("A NumPy array was mixed with device arrays.")
    return thing.values if isinstance(thing, DeviceArray) else thing


def wrapped(thing):
    if type(thing) in (tuple, list):
        return type(thing)(map(wrapped, thing))
    return DeviceArray(np.asarray(thing)) if isinstance(thing, np.ndarray | np.generic) else thing


def on_device(function):
    def call(*arguments, **options):
        return wrapped(function(*bare(arguments), **{k: bare(v) for k, v in options.items()}))

    return call


class Cupy:
    int32, int64, float64, pi = np.int32, np.int64, np.float64, np.pi
    log, sqrt = np.log, np.sqrt  # which only kernels call
    free = 2**33
    cuda = SimpleNamespace(runtime=SimpleNamespace(memGetInfo=lambda: (Cupy.free, Cupy.free)))

    def __getattr__(self, name):
        return on_device(getattr(np, name))

    def empty(self, shape, dtype=float):
        return DeviceArray(np.full(shape, np.nan, dtype))

    def asarray(self, values, dtype=None):
        return values if isinstance(values, DeviceArray) else wrapped(np.array(values, dtype))

    def asnumpy(self, array):
        return array.get()

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0)


def rawkernel(mode, device):
    def launcher(kernel):
        return lambda grid, threads, arguments: kernel(*bare(arguments))

    return (lambda helper: helper) if device else launcher


JIT = SimpleNamespace(
    rawkernel=rawkernel,
    grid=lambda axes: 0 if axes == 1 else (0, 0),
    gridsize=lambda axes: 1 if axes == 1 else (1, 1),
    threadIdx=SimpleNamespace(x=0, y=0),
    blockIdx=SimpleNamespace(x=0),
    gridDim=SimpleNamespace(x=1),
    range=lambda count, unroll: range(count),
    blockDim=SimpleNamespace(x=1, y=1),
    shared_memory=lambda dtype, size: np.full(size, np.nan),
    syncthreads=lambda: None,
)


def _in_lapack_order(*matrices):
    assert all(min(m.shape) == 0 or len(m) == 1 or m.strides[0] == 8 for m in matrices)
    return bare(matrices)


def subtract_product(out, a, b, transposed=""):
    out, a, b = _in_lapack_order(out, a, b)
    out -= (a.T if "a" in transposed else a) @ (b.T if "b" in transposed else b)


def divide(out, factor, on_right=False, transposed=False):
    out, factor = _in_lapack_order(out, factor)
    out = out.T if on_right else out
    if factor.diagonal().all():
        out[:] = solve_triangular(
            factor, out, int(on_right != transposed), True, check_finite=False
        )


def factorise(matrix, failure):
    (matrix,) = _in_lapack_order(matrix)
    matrix[:], failure[0] = lapack.dpotrf(matrix, lower=1, clean=0)


@contextmanager
def installed():
    """With pieces so small that small inputs take several."""
    fft = SimpleNamespace(ifft=on_device(scipy.fft.ifft), irfft=on_device(scipy.fft.irfft))
    modules = {
        "cupy": Cupy(),
        "cupyx": SimpleNamespace(jit=JIT),
        "cupyx.scipy": SimpleNamespace(fft=fft),
        "covary.compiled.cuda.blas": sys.modules[__name__],
    }
    sys.modules.update(modules)
    try:
        with (
            mock.patch.multiple(devices.GPU, tile=1024, batch=2048, band=5, widest=7),
            mock.patch("covary.compiled.cuda.triangular._PANEL", 4),
            np.errstate(over="ignore"),
        ):
            yield
    finally:
        devices._cupy.cache_clear()
        for name in modules:
            del sys.modules[name]
