"""Two sets of rows under one kernel, where each may observe other functionals of the process."""

from dataclasses import replace

import numpy as np

from covary.inference.finite_gp import FiniteGP, bind
from covary.inputs.arrays import Array, Index
from covary.kernels import Kernel
from covary.kernels.transformed import Intervals, TransformedKernel
from covary.planner import for_any_points
from covary.solvers.protocol import Factor


def join(first: FiniteGP, second: FiniteGP) -> FiniteGP:
    """The rows of one and then of the other, by the second's method and on its device."""

    def joined(a: Array, b: Array) -> Array:
        return np.append(np.broadcast_to(a, first.count), np.broadcast_to(b, second.count))

    mean, noise = joined(first.mean, second.mean), joined(first.noise, second.noise)
    a, b = aligned(first, second)
    rows, method = np.vstack([a.rows, b.rows]), second.binding.method
    joint = bind(a.kernel, rows, mean, noise, method, a.binding.trend, second.device)
    joint.inherited = _bequest(first)
    return joint


def serves(first: FiniteGP, second: FiniteGP) -> bool:
    """Whether the first's kernel takes the second's rows as it is."""
    if first.kernel is second.kernel:
        return True
    mine, theirs = first.operator, second.operator
    return mine | theirs == mine and not theirs.has_boxes


def aligned(first: FiniteGP, second: FiniteGP) -> tuple[FiniteGP, FiniteGP]:
    """Both, under one kernel that takes the rows of each."""
    if serves(first, second):
        return first, under(second, first.kernel)
    operator, both = first.operator | second.operator, (first, second)
    rows = (operator.adopt(each.rows, each.operator) for each in both)
    kernel = next(each.kernel for each in both if isinstance(each.kernel, TransformedKernel))
    kernel = replace(kernel, operator=operator, intervals=Intervals(operator, *rows))
    return under(first, kernel), under(second, kernel)


def under(prior: FiniteGP, kernel: Kernel | TransformedKernel) -> FiniteGP:
    """The same distribution, with the rows of a kernel that has further functionals."""
    if kernel is prior.kernel or not isinstance(kernel, TransformedKernel):
        return prior
    binding, rows = prior.binding, kernel.operator.adopt(prior.rows, prior.operator)
    trend, method = binding.trend and binding.trend.under(kernel.operator), binding.method
    wider = bind(kernel, rows, prior.mean, prior.noise, for_any_points(method), trend, prior.device)
    wider.inherited = _bequest(prior)
    return wider


def _bequest(prior: FiniteGP) -> tuple[Factor, Index] | None:
    """A factor that is at hand and can be extended, and a row at each of its points."""
    if "factor" in vars(prior) and prior.factor.base.can_extend(prior.structure):
        return prior.factor.base, prior.unique.first_rows
    return prior.inherited
