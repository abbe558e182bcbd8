"""Kernels that pack table values into bit planes and count the set bits."""
