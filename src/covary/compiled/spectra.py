"""Giving white noise a spectrum."""

from covary.compiled.jit import In2, Out2, compiled


@compiled
def colour(noise: Out2, root: In2) -> None:
    """Scale rows of complex numbers, stored as pairs. `root` has the lower half of each row's."""
    size, half = noise.shape[1] // 2, root.shape[1]
    for row in range(len(noise)):
        values, scale = noise[row], root[row]
        for k in range(half):
            values[2 * k] *= scale[k]
            values[2 * k + 1] *= scale[k]
        upper, mirrored = values[2 * half :], scale[size - half :: -1]
        for k in range(size - half):
            upper[2 * k] *= mirrored[k]
            upper[2 * k + 1] *= mirrored[k]
