"""Drawing paths of a state-space model. `layouts` describes the arguments."""

from covary.compiled.jit import In2, Out2, Table, compiled, fma, portable, scratch
from covary.compiled.layouts import FIXED, layout_of, observed, tuned
from covary.compiled.normals import U, standard_normals
from covary.inputs.arrays import Array

_LANES = 2  # paths that go in step, as each one waits on its own last result


@portable
def add_block(
    paths: Array,
    states: Array,
    model: tuple[Array, Array, Array],
    normals: tuple[int, int, int],
    offset: int,
    overwrite: bool,
) -> None:
    """`model` is A, G and the weights. `normals` are a key, a stream and the first path's number.

    On the CPU they must adjoin in that stream: those of whole paths, or of a part of one.
    """
    z = block_normals(paths.shape, states.shape[1], model[2].shape[1], normals, offset)
    add_driven(paths, states, model, z, offset, overwrite)


def block_normals(
    shape: tuple[int, ...], size: int, steps: int, normals: tuple[int, int, int], offset: int
) -> Array:
    """Those that `add_block` takes for paths of this `shape`."""
    (paths, count), (key, stream, first) = shape, normals
    z = standard_normals(key, stream, (first * count + offset) * size, paths * steps * size)
    return z.reshape(paths, steps * size)


def add_driven(
    paths: Array,
    states: Array,
    model: tuple[Array, Array, Array],
    z: Array,
    offset: int,
    overwrite: bool,
) -> None:
    """`add_block`, by normals that are at hand."""
    block, steps = ((states.shape[1], len(model[2])),), len(paths) * model[2].shape[1]
    tuned(simulate, block, steps)(layout_of(block), *model, z, offset, overwrite, states, paths)


@compiled
def simulate(
    layout: Table,
    A: In2,
    G: In2,
    H: In2,
    normals: In2,
    offset: int,
    overwrite: bool,
    states: Out2,
    paths: Out2,
) -> None:
    """Run a single block forward, x = A x + G z, and add what is seen to paths[:, offset:]."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    x, moved = scratch(_LANES, d), scratch(1, d)[0]
    for low in range(0, len(paths), _LANES):
        count = min(_LANES, len(paths) - low)
        for lane in range(_LANES):
            for i in range(d):
                x[lane, i] = states[low + min(lane, count - 1), i]
        for k in range(H.shape[1]):
            for lane in range(_LANES):
                if lane < count:
                    path, column = U(low + lane), U(offset + k)  # unsigned: no test for wrapping
                    for i in range(d):
                        total = -0.0
                        for j in range(i + 1):
                            total = fma(G[i * d + j, k], normals[path, U(k * d + j)], total)
                        for j in range(d):
                            total = fma(A[i * d + j, k], x[lane, j], total)
                        moved[i] = total
                    for i in range(d):
                        x[lane, i] = moved[i]
                    before = 0.0 if overwrite else paths[path, column]
                    paths[path, column] = observed(layout, H, k, moved, before)
        for lane in range(_LANES):
            for i in range(d if lane < count else 0):
                states[low + lane, i] = x[lane, i]
