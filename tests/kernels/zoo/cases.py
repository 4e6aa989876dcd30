"""Kernels whose verdict is known. Each `*_kernels.py` adds its own to `CASES`, and `run.py` checks them."""

CASES = []


def _adding(is_wrong):
    def add(function, args, name=None, **keywords):
        name = name or getattr(function, "__name__", type(function).__name__)
        CASES.append({"name": name, "wrong": is_wrong, "function": function, "args": args, **keywords})

    return add


right, wrong = _adding(False), _adding(True)
