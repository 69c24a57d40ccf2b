"""What a solver may know about a covariance, with one rule for sums and one for products."""

from covary.structures.algebra import Chain, Structure, add, multiply
from covary.structures.formulas import (
    Basis,
    Covariance,
    Features,
    Formula,
    constant,
    features_of,
    inner,
)

__all__ = [
    "Basis",
    "Chain",
    "Covariance",
    "Features",
    "Formula",
    "Structure",
    "add",
    "constant",
    "features_of",
    "inner",
    "multiply",
]
