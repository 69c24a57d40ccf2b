"""scikit-learn's kernel objects as covary's."""

from functools import reduce
from itertools import count
from operator import add, mul
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

import covary as cv

_DEFAULT_BOUNDS = (1e-5, 1e5)  # these suit only data of unit size, so they are not kept


def translate(kernel: theirs.Kernel, columns: int) -> tuple[cv.Kernel, Any]:
    """The kernel, and the noise that its `WhiteKernel` term stands for, if it has one."""
    terms, translator = _operands(kernel, theirs.Sum), _Translator(columns)
    white = [term for term in terms if isinstance(term, theirs.WhiteKernel)]
    if len(white) > 1:
        raise cv.KernelError(f"{kernel} has several WhiteKernel terms. Keep one.")
    parts = [translator.kernel(term) for term in terms if not isinstance(term, theirs.WhiteKernel)]
    noise = translator.value(white[0], "noise_level") if white else None
    return reduce(add, parts) if parts else cv.Constant(0.0), noise


def _operands(kernel: Any, operation: Any) -> list[theirs.Kernel]:
    if type(kernel) is not operation:
        return [kernel]
    return _operands(kernel.k1, operation) + _operands(kernel.k2, operation)


class _Translator:
    def __init__(self, columns: int) -> None:
        self.columns, self._ties = columns, count(1)

    def kernel(self, kernel: theirs.Kernel, *, scaled: bool = False, tie: str = "") -> cv.Kernel:
        """Theirs have no variance. Ours is fitted unless a constant factor has `scaled` it."""
        kind = type(kernel)
        if kind in (theirs.Sum, theirs.Product):
            parts = _operands(kernel, kind)
            if kind is theirs.Product:
                scaled |= any(isinstance(part, theirs.ConstantKernel) for part in parts)
            ours = [
                self.kernel(k, scaled=scaled, tie=tie and f"{tie}_{i}") for i, k in enumerate(parts)
            ]
            return reduce(add if kind is theirs.Sum else mul, ours)
        if kind is theirs.Exponentiation and kernel.exponent in range(1, 9):
            factor = self.kernel(kernel.kernel, scaled=True, tie=tie or f"power_{next(self._ties)}")
            return reduce(mul, [factor] * int(kernel.exponent) + [cv.Constant(1.0)] * (not scaled))

        def value(name: str, power: int = 1) -> Any:
            return self.value(kernel, name, power, tie and f"{tie}.{name}")

        variance: Any = cv.Fixed(1.0) if scaled else 1.0
        if isinstance(getattr(kernel, "constant_value", None), cv.Kernel):  # as their + wraps it
            raise cv.KernelError(
                "covary's kernels and scikit-learn's cannot be mixed. Beside covary's, the noise "
                "is fitted without a WhiteKernel."
            )
        if kind is theirs.ConstantKernel:
            return cv.Constant(value("constant_value"))
        if kind is theirs.DotProduct:
            return cv.Constant(value("sigma_0", 2)) + cv.Linear(variance)
        scales: dict[str, Any] = {"variance": variance}
        if hasattr(kernel, "length_scale"):
            scales["lengthscale"] = value("length_scale")
        if kind is theirs.RBF:
            return cv.RBF(**scales)
        if kind is theirs.Matern:
            return cv.Matern(nu=kernel.nu, **scales)
        if kind is theirs.RationalQuadratic:
            return cv.RationalQuadratic(alpha=value("alpha"), **scales)
        if kind is theirs.ExpSineSquared and self.columns == 1:
            return cv.Periodic(period=value("periodicity"), **scales)
        reason = {
            theirs.ExpSineSquared: "on several columns it is no covariance. Use covary.Periodic",
            theirs.WhiteKernel: "it stands for noise only as a term of the whole sum",
            theirs.Exponentiation: "only whole powers, from 1 to 8, are taken",
        }.get(kind, "covary has no such kernel. Write it with covary.Custom")
        raise cv.KernelError(f"{kernel} cannot be used: {reason}.")

    @staticmethod
    def value(kernel: theirs.Kernel, name: str, power: int = 1, tie: str = "") -> Any:
        value = (np.squeeze(getattr(kernel, name)).astype(float) ** power).tolist()
        said = getattr(kernel, f"hyperparameter_{name}")
        if said.fixed:
            return cv.Fixed(value)

        def marked(number: Any, ends: Any, label: str) -> Any:
            if tuple(ends) == _DEFAULT_BOUNDS:
                return cv.Param(number, name=label) if label else number
            low, high = (float(end) ** power for end in ends)
            return cv.Param(min(max(number, low), high), bounds=(low, high), name=label or None)

        if not isinstance(value, list):
            return marked(value, said.bounds[0], tie)
        pairs = enumerate(zip(value, said.bounds, strict=True))
        return [marked(number, ends, tie and f"{tie}_{i}") for i, (number, ends) in pairs]
