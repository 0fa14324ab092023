"""Compiled loops: the only code that imports Numba.

Kernels release the GIL, allocate nothing, write into the caller's arrays and return scalars.
"""
