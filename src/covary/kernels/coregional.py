"""The covariance between several outputs."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from covary.errors import InputError, KernelError
from covary.inputs.arrays import Array, Index, as_count, as_floats
from covary.inputs.frames import columns_of, entries_of
from covary.kernels.base import Leaf
from covary.parameters import (
    VARIANCE,
    Fixed,
    Gradient,
    Search,
    non_negative,
    numbers_in,
    parameter,
    parametrised,
    read_marked,
    real,
    value_of,
)
from covary.parameters.readers import Reader
from covary.structures import Features, Structure, features_of

MOST_OUTPUTS = 50

_PARTIALS = Search("correlation", usual=(0.0, 0.0), limits=(-1 + 1e-6, 1 - 1e-6))


def _correlation(value: Any, name: str) -> float:
    if abs(real(value, name)) > 1:
        raise InputError(f"{name} must lie between -1 and 1; got {value}.")
    return float(value)


def _one_or_each(read: Reader, default: float) -> Reader:
    def each(value: Any, name: str) -> Any:
        if isinstance(value, str) or not np.iterable(value):
            return read(value, name)
        return tuple(read_marked(read, number, name, default) for number in value)

    return each


def _in_column_order(columns: dict[Any, Any]) -> Array:
    """A square table, with any labelled rows put in the order of its columns."""

    def ordered(column: Any) -> Any:
        rows = entries_of(column) or {}
        return [rows[name] for name in columns] if rows.keys() == columns.keys() else column

    return as_floats(list(map(ordered, columns.values())), "Coregional's matrix")


@parametrised
class Coregional(Leaf):
    """The coregionalisation kernel: a covariance matrix between several outputs.

    A kernel k that is multiplied by it has q correlated outputs. For outputs i and j, at points s
    and t::

        Cov(f_i(s), f_j(t)) = B[i, j] k(s, t)

    where B is the (q, q) `matrix`. One such product is the intrinsic coregionalisation model (ICM),
    and a sum of them is the linear model of coregionalisation (LMC). A term without this factor is
    the same signal in every output.

    Parameters
    ----------
    outputs : int, sequence of str, or array_like of shape (q, q)
        The number of outputs, from 1 to 50, or their names, or the whole matrix B. A matrix must be
        symmetric and positive semidefinite, and replaces `variance` and `partials`. The columns of
        a data frame name the outputs. `fit` holds a matrix that is given as `Fixed(matrix)`.
    variance : float or sequence of float, default 1
        The diagonal of B: one number, or one for each output.
    partials : float or sequence of float, default 0
        The partial correlations: one number, or one for each of the pairs (1, 0), (2, 0), (2, 1)
        and so on. Each is the correlation of its pair, given the outputs before both. Any values
        between -1 and 1 give a valid matrix.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.Wiener() * cv.Coregional([[1, 0.5], [0.5, 4]]))
    >>> f([1, 2]).var.round(9)
    array([[1., 4.],
           [2., 8.]])
    >>> cv.Coregional(["a", "b"], variance=[1, 4], partials=0.5).matrix.round(9)
    array([[1., 1.],
           [1., 4.]])
    """

    outputs: Any = field(kw_only=False)
    variance: Any = parameter(_one_or_each(non_negative, 1.0), VARIANCE, default=1.0)
    partials: Any = parameter(_one_or_each(_correlation, 0.0), _PARTIALS, default=0.0)

    stationary = True
    why_valid = "its matrix is the product of a factor with itself"
    smoothness = math.inf, ""

    def __post_init__(self) -> None:
        is_fixed = isinstance(self.outputs, Fixed)
        given = self.outputs.value if is_fixed else self.outputs
        is_listed, columns = bool(np.iterable(given)), columns_of(given)
        if columns:  # a covariance matrix whose columns may name the outputs
            given = _in_column_order(columns)
        if is_listed and all(isinstance(name, str) for name in given):
            vars(self)["outputs"] = names = (given,) if isinstance(given, str) else tuple(given)
            if len(set(names)) < len(names):
                raise KernelError(f"Coregional: the names of the outputs must differ; got {names}.")
        elif is_listed:
            variance, partials = _from_matrix(as_floats(given, "Coregional's matrix"))
            values = (Fixed(each) if is_fixed and each else each for each in (variance, partials))
            is_named = columns and all(isinstance(name, str) for name in columns)
            outputs = tuple(columns or ()) if is_named else len(given)
            vars(self).update(zip(("variance", "partials"), values, strict=True), outputs=outputs)
        else:
            vars(self)["outputs"] = as_count(given, "Coregional's outputs")
        if not 1 <= self.count <= MOST_OUTPUTS:
            raise KernelError(f"Coregional takes 1 to {MOST_OUTPUTS} outputs; got {self.count}.")
        super().__post_init__()
        for name in ("variance", "partials"):
            value, count = getattr(self, name), self.length_of(name, 0)
            if isinstance(value, tuple) and len(value) != count:
                raise KernelError(
                    f"Coregional has {len(value)} values of {name}, and its {self.count} outputs "
                    f"need {count}."
                )

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the outputs, as a tuple. Empty if they have none."""
        return self.outputs if isinstance(self.outputs, tuple) else ()

    @property
    def count(self) -> int:
        return len(self.names) if isinstance(self.outputs, tuple) else self.outputs

    @property
    def matrix(self) -> Array:
        """B, the covariance matrix between the q outputs. Shape (q, q)."""
        deviations = np.sqrt(np.broadcast_to(self.variance, self.count))
        return self.correlation * deviations * deviations[:, None]

    @property
    def correlation(self) -> Array:
        """The correlation matrix between the q outputs. Shape (q, q)."""
        root = _unit_root(self._each("partials"), self.count)
        return root @ root.T

    def length_of(self, name: str, columns: int) -> int:
        return self.count if name == "variance" else math.comb(self.count, 2)

    def require_columns(self, count: int) -> None:
        pass

    def formula(self, s: Array, t: Array) -> Array:
        raise KernelError("A kernel of several outputs has no one formula. Use GP(kernel)(x).cov.")

    def structure(self, columns: int) -> Structure:
        raise KernelError("This needs a kernel of one output, and Coregional makes several.")

    def features(self, outputs: Index) -> Features:
        """For rows whose last column is a place in `outputs`."""
        variances, partials = self._each("variance"), self._each("partials")
        deviations = np.sqrt(list(map(value_of, variances)))[:, None]
        correlations, remaining = _partials_and_remainders(
            list(map(value_of, partials)), self.count
        )
        root = deviations * correlations * remaining

        def which(rows: Array) -> Index:
            return outputs[rows[:, -1].astype(np.intp)]

        def vjp(rows: Array, weights: Array, gradient: Gradient) -> None:
            chosen = which(rows)
            in_root = np.array([np.bincount(chosen, each, self.count) for each in weights]).T
            shares = in_root * root
            for variance, part in zip(variances, shares.sum(axis=1), strict=True):
                gradient.add_logarithmic(variance, 0.5 * part)
            # A partial scales its own entry, and shrinks the later ones in its row.
            direct = in_root * deviations * remaining
            for partial, i, j in zip(partials, *np.tril_indices(self.count, -1), strict=True):
                p, later = correlations[i, j], shares[i, j + 1 :].sum()
                gradient.add(partial, direct[i, j] - later * p / (1 - p * p or 1))

        return features_of(self.count, lambda rows: root.T.take(which(rows), axis=1), vjp)

    def _each(self, name: str) -> Sequence[float]:
        value = getattr(self, name)
        return value if isinstance(value, tuple) else numbers_in(value) * self.length_of(name, 0)


def _partials_and_remainders(partials: Sequence[float], count: int) -> tuple[Array, Array]:
    """As a lower triangle, and the standard deviation that the earlier ones in each row leave."""
    table = np.eye(count)
    table[np.tril_indices(count, -1)] = partials
    left = np.sqrt(np.cumprod(1 - table[:, :-1] ** 2, axis=1))
    return table, np.column_stack([np.ones(count), left])


def _unit_root(partials: Sequence[float], count: int) -> Array:
    """The Cholesky factor of the correlations."""
    return np.multiply(*_partials_and_remainders(partials, count))


def _from_matrix(matrix: Array) -> tuple[list[float], list[float]]:
    count = len(matrix)
    if matrix.shape != (count, count) or not np.isfinite(matrix).all() or count > MOST_OUTPUTS:
        raise KernelError(
            f"Coregional takes a count, names, or a finite square matrix of up to {MOST_OUTPUTS} "
            f"rows; got shape {matrix.shape}."
        )
    deviations = np.sqrt(abs(matrix.diagonal()))
    deviations[deviations == 0] = 1
    correlations = left = matrix / deviations / deviations[:, None]
    table = np.zeros((count, count))
    for j in range(count):
        spreads = np.sqrt(np.where(left.diagonal() > 1e-14, left.diagonal(), np.inf))
        table[:, j] = np.clip(left[:, j] / spreads / spreads[j], -1, 1)
        left = left - np.outer(left[:, j], left[:, j]) / spreads[j] ** 2
    partials = table[np.tril_indices(count, -1)].tolist()
    root = _unit_root(partials, count) * (matrix.diagonal() > 0)[:, None]
    if abs(root @ root.T - correlations).max() > 1e-7:
        raise KernelError("Coregional's matrix must be symmetric, with no negative eigenvalue.")
    return matrix.diagonal().tolist(), partials
