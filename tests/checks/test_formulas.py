"""The formulas with which scripts work out the right answer."""

import math

import numpy as np
import pytest

from opjury.catalog import operations
from opjury.catalog.values import canonical_cases
from opjury.checks.formulas import formula
from opjury.oracles.expectation import Expectation


def printed(name):
    operation = operations()[name]
    case = canonical_cases(operation)[0]
    return case, formula(operation.reference, case.args, dict.fromkeys(case.structure.operands, "float64"), 0)


@np.errstate(all="ignore")
def test_every_formula_that_is_printed_gives_the_references_answer():
    real = [name for name, each in operations().items() if each.reference and each.dtypes[0] == "float32"]
    checked = 0
    for name in real:
        case, found = printed(name)
        if found and "scipy" not in "".join(found[1]):
            scope = {"np": np, "math": math, **found[0]}
            exec("\n".join(found[1]), scope)
            right = Expectation(operations()[name], case.inputs).values[0]
            np.testing.assert_allclose(scope["expected"], right.astype("complex128"), 1e-5, 1e-6, err_msg=name)
            checked += 1
    assert checked > len(real) / 2


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("hypot", 'expected = np.hypot(x.astype("float64"), y.astype("float64"))'),
        ("ndtr", 'expected = np.vectorize(math.erfc)(-x.astype("float64") / math.sqrt(2)) / 2'),
    ],
)
def test_a_formula_reads_as_one_would_write_it(name, last):
    assert printed(name)[1][1] == [last]


def test_a_reference_that_writes_to_an_array_is_not_printed():
    def reference(x):
        y = x.copy()
        y[0] = 1
        return y

    assert formula(reference, {"x": np.zeros(2)}, {}, 0) is None
