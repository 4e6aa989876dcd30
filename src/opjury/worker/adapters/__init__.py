"""One file per library, holding all that is particular to it. Workers load them by path."""
