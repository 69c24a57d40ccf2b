"""What a solver may know about a covariance, with one rule for sums and one for products."""

from covary.structures.algebra import (
    Chain,
    Features,
    Formula,
    Structure,
    add,
    constant,
    multiply,
)

__all__ = ["Chain", "Features", "Formula", "Structure", "add", "constant", "multiply"]
