"""Matrix factorisation on Numba kernels."""
