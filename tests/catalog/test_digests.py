"""A record's hash changes with what the record means, and with nothing else."""

import os
import subprocess
import sys

import pytest

from opjury.catalog import digests, operations
from opjury.catalog.digests import record_digest

FAMILY = """
import mpmath as mp
import numpy as np
import scipy
from opjury.catalog.defaults import UNARY
from opjury.catalog.drawing import Domain

SCALE = 2

def _helper(x):
    return x * SCALE

def _shifted(by):
    return lambda x: np.exp(x) + by

OPERATIONS = [
    UNARY("first", lambda x: _helper(np.sin(x)), mp.erf, domain=Domain(-1, 1)),
    UNARY("second", _shifted(3), mp.exp),
    UNARY("third", scipy.special.gamma),
]
"""
PRINT_ALL = "from opjury.catalog import digests, operations; print(*map(digests.record_digest, operations().values()))"


def hashes(source):
    scope = {"__name__": "opjury.catalog.families.planted"}
    exec(source, scope)
    return {each.name: record_digest(each) for each in scope["OPERATIONS"]}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("SCALE = 2", "# A comment.\n\n\nSCALE = 2", []),
        ("SCALE = 2", "SCALE = 2.0", ["first"]),
        ("x * SCALE", "x / SCALE", ["first"]),
        ("np.sin", "np.cos", ["first"]),
        ("mp.erf", "mp.erfc", ["first"]),
        ("Domain(-1, 1)", "Domain(-1, 2)", ["first"]),
        ("_shifted(3)", "_shifted(4)", ["second"]),
        ("mp.exp", "mp.log", ["second"]),
        ("special.gamma", "special.gammaln", ["third"]),
    ],
)
def test_an_edit_changes_the_hashes_of_the_records_that_it_concerns(old, new, changed):
    before, after = hashes(FAMILY), hashes(FAMILY.replace(old, new))
    assert [name for name in before if before[name] != after[name]] == changed


def test_the_hashes_are_the_same_in_every_process():
    printed = subprocess.check_output(
        [sys.executable, "-c", PRINT_ALL], env=os.environ | {"PYTHONHASHSEED": "1"}, text=True
    )
    assert printed.split() == list(map(record_digest, operations().values()))


def test_no_record_depends_on_the_whole_catalog(monkeypatch):
    before = list(map(record_digest, operations().values()))
    monkeypatch.setattr(digests, "catalog_digest", lambda: "edited")
    after = map(record_digest.__wrapped__, operations().values())
    assert [name for name, old, new in zip(operations(), before, after, strict=True) if old != new] == []
