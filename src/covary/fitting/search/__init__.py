"""Maximising the objective: ranges, starts, L-BFGS-B, and a diagnosis of the optimum."""
