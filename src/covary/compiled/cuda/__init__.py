"""The GPU's twin of each `portable` function, under the same module and name. They need CuPy."""
