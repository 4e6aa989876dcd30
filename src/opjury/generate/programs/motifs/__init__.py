"""Motifs: the kinds of statement, and the patterns of several, that compilers rewrite. Each adds to a `Draft`."""
