"""Exact Gaussian inference at finitely many points, written once above the solvers."""
