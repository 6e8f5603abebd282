"""Compiled inner loops: Numba on the CPU, Triton on the GPU."""
