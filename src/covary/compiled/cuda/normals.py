"""The CPU's generator, compiled for the GPU. Only the logarithm is the GPU's own."""

from typing import Any

import cupy
from cupyx import jit

from covary.compiled import normals
from covary.compiled.cuda.launch import helper, launch, ported, rawkernel
from covary.compiled.normals import COSINE, MANTISSA, SINC, U
from covary.inputs.arrays import Array


def _polynomial(coefficients: list[float]) -> Any:
    """Highest first. A kernel can hold no array, so each coefficient has its own helper."""
    last = coefficients[-1]

    def constant(x: float) -> float:
        return last

    if len(coefficients) == 1:
        return helper(constant)
    others = _polynomial(coefficients[:-1])

    def nested(x: float) -> float:
        return others(x) * x + last

    return helper(nested)


@helper
def _from_one_to_two(bits: U) -> float:
    return 1 + cupy.float64(bits & MANTISSA) * 2.0**-52


normal_pair = ported(
    normals.normal_pair,
    philox=ported(normals.philox),
    box_muller=ported(
        normals.box_muller,
        math=cupy,
        logarithm=cupy.log,
        _as_float=_from_one_to_two,
        _cosine=_polynomial(COSINE.tolist()),
        _sinc=_polynomial(SINC.tolist()),
    ),
)


@rawkernel
def _fill_pairs(out: Array, key: U, stream: U, first_pair: U) -> None:
    for k in range(jit.grid(1), len(out) >> 1, jit.gridsize(1)):
        out[2 * k], out[2 * k + 1] = normal_pair(key, stream, first_pair + U(k))


def _fill(out: Array, key: int, stream: int, first_pair: int) -> None:
    launch(_fill_pairs, (len(out) // 2,), (256,), out, U(key), U(stream), U(first_pair))
