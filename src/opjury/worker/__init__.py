"""Runs inside a library's own environment. Valid Python 3.9; needs only the standard library and NumPy.

A worker is a fork server (`server`), which imports the library, and its forked children (`executor`), which run the
tasks. Crash fuzzing traces a library's examples to get seeds, which are valid calls, and changes those into mutants.
"""
