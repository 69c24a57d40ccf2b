"""Piecewise polynomials."""

from covary.compiled.jit import In2, Out1, compiled, fma


@compiled
def evaluate_pieces(coefficients: In2, places: Out1) -> None:
    """In place. Piece k spans [k, k + 1], with powers of 2 (place - k) - 1, the highest first."""
    for i in range(len(places)):
        piece = min(int(places[i]), len(coefficients) - 1) if places[i] > 0 else 0
        x, total = 2 * (places[i] - piece) - 1, 0.0
        for power in range(coefficients.shape[1]):
            total = fma(total, x, coefficients[piece, power])
        places[i] = total
