"""Python functions on NumPy arrays, as local functions."""
