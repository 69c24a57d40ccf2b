"""What a solver may know about a covariance, with one rule for sums and one for products."""

from covary.structures.algebra import MarkovComponent, Structure, add, multiply
from covary.structures.features import Basis, ConstantFeature, Features, features_of
from covary.structures.formulas import Covariance, Formula, inner

__all__ = [
    "Basis",
    "ConstantFeature",
    "Covariance",
    "Features",
    "Formula",
    "MarkovComponent",
    "Structure",
    "add",
    "features_of",
    "inner",
    "multiply",
]
