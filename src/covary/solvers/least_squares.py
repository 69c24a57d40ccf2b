"""An orthonormal basis for a few long vectors."""

import numpy as np

from covary.compiled.products import add_product
from covary.inputs import Array, Index

_WELL_APART = 1e-2  # the Gram matrix loses as many digits as its condition number has


def orthogonalise(design: Array) -> tuple[Array, Array, float]:
    """Orthonormal rows Q = M @ design. Gives Q, M and the log determinant of design @ design'."""
    from scipy.linalg import solve_triangular

    is_few = len(design) <= 8  # then BLAS's threads would take longer to wake
    gram = np.einsum("in,jn->ij", design, design) if is_few else design @ design.T
    lengths = np.sqrt(gram.diagonal())
    if np.isfinite(lengths).all() and lengths.all():
        values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        if values[0] > _WELL_APART:
            mix = np.ascontiguousarray((vectors / np.sqrt(values)).T / lengths)
            orthogonal: Array = np.zeros(design.shape) if is_few else mix @ design
            if is_few:
                add_product(orthogonal, 0, mix, design)
            return orthogonal, mix, float(np.log(values).sum() + 2 * np.log(lengths).sum())
    orthogonal, root, order = _stiff_qr(design.copy())
    mix = solve_triangular(root, np.eye(len(design))[order], trans="T")
    return orthogonal, mix, 2 * float(np.log(abs(root.diagonal())).sum())


def _stiff_qr(design: Array) -> tuple[Array, Array, Index]:
    """Q', R and the column order of design' = Q R, accurate even if its rows differ hugely in size.

    Householder QR has that accuracy when it pivots columns and meets the heaviest rows first.
    """
    from scipy.linalg import qr

    sizes = np.einsum("ij,ij->j", design, design)
    heaviest = np.argpartition(-sizes, len(design) - 1)[: len(design)]
    heaviest = heaviest[np.argsort(-sizes[heaviest])]
    front = np.arange(len(design))
    sources = np.concatenate([heaviest, np.setdiff1d(front, heaviest)])
    places = np.concatenate([front, np.setdiff1d(heaviest, front)])
    design[:, places] = design[:, sources]
    q, r, columns = qr(design.T, True, mode="economic", pivoting=True, check_finite=False)
    q[sources] = q[places]
    return np.ascontiguousarray(q.T), r, columns
