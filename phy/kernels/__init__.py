"""The Numba decorators, and the short vectors and FFTs that kernels share."""
