"""How loops are compiled and cached. Every Numba option lives here."""

import gc
import hashlib
import importlib
import inspect
import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, cast, get_args

import llvmlite.binding
import llvmlite.ir
import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from covary.errors import CovaryError
from covary.inputs.arrays import Array
from covary.runtime.devices import CPU, device_of

# A loop's annotations are its one signature: In is read, Out is written, the digit counts axes.
In1 = Annotated[Array, types.Array(types.float64, 1, "C", readonly=True)]
In2 = Annotated[Array, types.Array(types.float64, 2, "C", readonly=True)]
In3 = Annotated[Array, types.Array(types.float64, 3, "C", readonly=True)]
Out1 = Annotated[Array, types.Array(types.float64, 1, "C")]
Out2 = Annotated[Array, types.Array(types.float64, 2, "C")]
Out3 = Annotated[Array, types.Array(types.float64, 3, "C")]
Table = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "C", readonly=True)]
OutTable = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "C")]
Rows = Annotated[NDArray[np.int32], types.Array(types.int32, 2, "C", readonly=True)]
Word = Annotated[int, types.uint64]
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# No fast-math: it would assume away NaN, and let vector and scalar code round differently.
# Loops never allocate, so they can do without Numba's reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_BUILDING = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child would inherit the compiler's lock, held for ever
    os.register_at_fork(
        before=_BUILDING.acquire,
        after_in_parent=_BUILDING.release,
        after_in_child=_BUILDING.release,
    )


def compiled[**P, R](loop: Callable[P, R], **constants: Any) -> Callable[P, R]:
    """Compile `loop` at its first call, for the signature in its annotations.

    `constants` replace globals of the same name, which the compiler can then fold away.
    """
    machine_code: Callable[P, R] | None = None

    @wraps(loop)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal machine_code
        if machine_code is None:
            with _BUILDING:
                machine_code = machine_code or _build(inspect.unwrap(loop), constants)
        return machine_code(*args, **kwargs)

    return call


def portable[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """If the first argument is on the GPU, call the twin in `compiled.cuda` instead."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if device_of(args[0]) is CPU:
            return function(*args, **kwargs)
        twins = importlib.import_module(function.__module__.replace("compiled", "compiled.cuda"))
        return getattr(twins, function.__name__)(*args, **kwargs)

    return call


def inlined[**P, R](helper: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper that compiled loops call, and that disappears into them."""
    options = _OPTIONS | {"inline": "always", "no_cpython_wrapper": True}
    return cast("Callable[P, R]", numba.njit(helper, **options))


def _build(loop: Any, constants: dict[str, Any]) -> Any:
    if numba.config.DISABLE_JIT:
        raise CovaryError("covary's loops cannot run uncompiled. Unset NUMBA_DISABLE_JIT.")
    signature = tuple(
        _SCALARS.get(parameter.annotation) or get_args(parameter.annotation)[1]
        for parameter in inspect.signature(loop).parameters.values()
    )
    # Numba names cache files after __qualname__ and numbers the variants within a name, so two
    # processes that compile different variants at once can swap them. One name per variant
    # leaves nothing to swap, and the source digest retires code whose helpers have changed.
    identity = repr((_source_digest(), numba.__version__, _processor(), constants))
    variant = FunctionType(loop.__code__, loop.__globals__ | constants)
    variant.__qualname__ += "_" + hashlib.sha256(identity.encode()).hexdigest()[:16]
    was_collecting = gc.isenabled()
    gc.disable()  # Numba makes so many objects that collecting them takes a sixth of its time
    try:
        return _cached(variant, signature)
    except RuntimeError, OSError:  # no writable folder, or a full disk
        return numba.njit(signature, **_OPTIONS)(variant)
    finally:
        if was_collecting:
            gc.enable()


def _cached(loop: Any, signature: tuple[Any, ...]) -> Any:
    dispatcher = numba.njit(cache=True, **_OPTIONS)(loop)
    try:
        dispatcher.compile(signature)
    except Exception:  # a damaged cache file can fail in any way
        dispatcher.recompile()  # which empties this loop's cache
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _processor() -> str:
    return str(llvmlite.binding.get_host_cpu_name())


@intrinsic
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # For Intel's processors, LLVM would fill only half of each register. llvmlite's own `add`
        # knows no attribute with a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        double = args[0].type
        prototype = llvmlite.ir.FunctionType(double, [double] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [double], prototype), args
        )

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def _scratch(context: Any, rows: Any, columns: Any) -> Any:
    matrix = types.Array(types.float64, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        item = shape[0].type(8)
        array = context.make_array(matrix)(context, builder)
        data = builder.alloca(context.get_data_type(types.float64), builder.mul(*shape))
        data.align = 64  # so that no vector straddles two cache lines
        strides = [builder.mul(shape[1], item), item]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None
        )
        return array._getvalue()

    return matrix(types.int64, types.int64), emit


@intrinsic
def _interleave(context: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        module = builder.module
        hint = module.add_metadata(["llvm.loop.interleave.count", llvmlite.ir.IntType(32)(4)])
        loop = llvmlite.ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = loop, hint  # LLVM knows a loop's hints by their reference to themselves

        def branch_back(header: Any) -> None:
            del builder.branch
            builder.branch(header).set_metadata("llvm.loop", loop)

        builder.branch = branch_back  # the hints go on the next branch, which is yet to be emitted
        return context.get_dummy_value()

    return types.none(), emit


fma = cast("Callable[[float, float, float], float]", _fma)
"""a * b + c, in one instruction where the processor has it."""

scratch = cast("Callable[[int, int], Out2]", _scratch)
"""A small uninitialised matrix on the stack. One of constant size can live in registers."""

interleave = cast("Callable[[], None]", _interleave)
"""As a loop's last statement: work on four vectors at once, to hide each one's latency.

The compiler does that unasked only for short loops. No value changes.
"""
