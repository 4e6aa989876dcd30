"""Checks the kernels of one file, and prints a line of JSON for each: `python run.py FILE [NAME]...`.

With `--peers` first, it tries the usual tests on each kernel's example in place of `opjury.check`.
"""

import contextlib
import importlib
import io
import json
import os
import sys
import time
from pathlib import Path

import psutil
from cases import CASES

import opjury


def cpu_seconds():
    workers = sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children(recursive=True))
    return time.process_time() + sum(os.times()[2:4]) + workers


def verdict(case):
    keywords = {key: case[key] for key in ("like", "reference") if key in case}
    args, before = case["args"](), cpu_seconds()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            is_blamed, text = False, str(opjury.check(case["function"], args, **keywords))
    except AssertionError as error:
        is_blamed, text = True, str(error)
    return {"blamed": is_blamed, "seconds": cpu_seconds() - before, "text": text}


def main(*words):
    judge = importlib.import_module("peers").verdict if words[0] == "--peers" else verdict
    file, *names = (each for each in words if each != "--peers")
    sys.path.insert(0, str(Path(file).parent))
    for case in getattr(importlib.import_module(Path(file).stem), "CASES", CASES):
        if not names or case["name"] in names:
            print(json.dumps({"name": case["name"], "wrong": case["wrong"], **judge(case)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
