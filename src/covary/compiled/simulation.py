"""Drawing paths of a state-space model. `layouts` describes the arguments."""

from covary.compiled.jit import In1, In2, Out2, Table, compiled, fma, portable, scratch
from covary.compiled.layouts import FIXED, layout_of, observed, tuned
from covary.compiled.normals import standard_normals
from covary.inputs.arrays import Array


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
    return standard_normals(key, stream, (first * count + offset) * size, paths * steps * size)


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
    normals: In1,
    offset: int,
    overwrite: bool,
    states: Out2,
    paths: Out2,
) -> None:
    """Run a single block forward, x = A x + G z, and add what is seen to paths[:, offset:]."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    x, moved = scratch(1, d)[0], scratch(1, d)[0]
    for path in range(len(paths)):
        target, z = paths[path, offset:], normals[path * H.shape[1] * d :]
        for i in range(d):
            x[i] = states[path, i]
        for k in range(H.shape[1]):
            for i in range(d):
                total = -0.0
                for j in range(i + 1):
                    total = fma(G[i * d + j, k], z[k * d + j], total)
                for j in range(d):
                    total = fma(A[i * d + j, k], x[j], total)
                moved[i] = total
            for i in range(d):
                x[i] = moved[i]
            target[k] = observed(layout, H, k, x, 0.0 if overwrite else target[k])
        for i in range(d):
            states[path, i] = x[i]
