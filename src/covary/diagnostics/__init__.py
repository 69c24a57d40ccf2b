"""Tools that judge fitted models: variograms, and a ranking of kernels."""
