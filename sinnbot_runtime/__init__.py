"""This package holds the utilities that all the other packages share.

They are compiling with numba, run-time folders, progress reports, the error for bad input, threads, memory checks and
atomic writes.
"""
