"""One file per library, holding all that is particular to it. Workers load them by path.

`worker/adapter.py` lists the names that a file may define, and `Dialect` in `calls/printing.py` explains the templates.
"""
