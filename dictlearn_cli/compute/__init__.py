"""Threads, devices, compiling and SIMD."""
