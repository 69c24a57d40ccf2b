"""An orthonormal basis for a few long vectors."""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

import numpy as np
lazy from scipy.linalg import lapack, qr, solve_triangular

from covary.compiled.products import add_product, rowwise_product
from covary.inputs.arrays import Array, Index

_WELL_APART = 1e-2  # the Gram matrix loses as many digits as its condition number has


@dataclass(frozen=True)
class Span:
    """Orthonormal rows Q = `weights` @ [the `blocks` side by side], never written out."""

    blocks: list[Array]
    weights: Array

    def remove_from(self, rows: Array) -> Array:
        """In place. Gives rows @ Q', as they were."""
        starts = [0, *accumulate(block.shape[1] for block in self.blocks)]
        products = np.zeros((len(rows), len(self.weights)))
        for block, low, high in zip(self.blocks, starts, starts[1:], strict=False):
            products += np.einsum("pn,jn->pj", rows[:, low:high], block)
        projection = rowwise_product(products, self.weights.T)
        shares = -rowwise_product(projection, self.weights)
        for block, low in zip(self.blocks, starts, strict=False):
            add_product(rows, low, shares, block)
        return projection


def orthogonalise(blocks: list[Array]) -> tuple[Span, Array, float]:
    """For a design D, in blocks side by side: Q = M @ D, M, and the log determinant of D @ D'."""
    is_few = len(blocks[0]) <= 8  # then BLAS's threads would take longer to wake
    gram = reduce(np.add, [np.einsum("in,jn->ij", b, b) if is_few else b @ b.T for b in blocks])
    lengths, identity = np.sqrt(gram.diagonal()), np.eye(len(gram))
    if np.isfinite(lengths).all() and lengths.all():
        cosines = gram / lengths / lengths[:, None]
        if not lapack.dpotrf(cosines - _WELL_APART * identity)[1]:  # no eigenvalue is below that
            root = lapack.dpotrf(cosines, lower=1)[0]
            mix = np.divide(lapack.dtrtri(root, lower=1)[0], lengths, order="C")
            return Span(blocks, mix), mix, 2 * float(np.log(root.diagonal() * lengths).sum())
    orthogonal, root, order = _stiff_qr(np.hstack(blocks))
    mix = solve_triangular(root, identity[order], trans="T")
    return Span([orthogonal], identity), mix, 2 * float(np.log(abs(root.diagonal())).sum())


def _stiff_qr(design: Array) -> tuple[Array, Array, Index]:
    """Q', R and the column order of design' = Q R, accurate even if its rows differ hugely in size.

    Householder QR has that accuracy when it pivots columns and meets the heaviest rows first.
    """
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
