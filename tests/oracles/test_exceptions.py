"""How an exception's text is read, and what a docstring says of a parameter."""

import pytest

from opjury.calls import Outcome, Tensor
from opjury.checks.raises.promises import _has_too_many_axes
from opjury.matching.apis import Parameter
from opjury.oracles import exceptions
from opjury.worker.reflection import documentation_of


def raised(text):
    return Outcome("error", detail=text)


@pytest.mark.parametrize(
    ("text", "is_unsupported"),
    [
        ("RuntimeError: \"fold\" not implemented for 'Half'", True),
        ("ValueError: Only supports NHWC on the CPU", True),
        ("TypeError: f() got an unexpected keyword argument 'out'", True),
        ("ValueError: when axis is None, keep_dims can only set to false", True),
        ("ValueError: empty tensor encountered.", True),
        ('TypeError: can only concatenate tuple (not "list") to tuple', False),
        ("TypeError: unsupported operand type(s) for +: 'NoneType' and 'int'", False),
        ("ZeroDivisionError: integer division or modulo by zero", False),
    ],
)
def test_a_lacking_feature_is_told_from_an_accident(text, is_unsupported):
    assert exceptions.says_unsupported(raised(text)) == is_unsupported
    assert exceptions.is_accident(raised(text)) != is_unsupported


def test_a_symptom_stays_the_same_on_a_smaller_input():
    large, small, other = (
        exceptions.symptom_of(raised(text))
        for text in ("ValueError: size 12 for (3, 4)", "ValueError: size 1 for (1,)", "ValueError: no axis 1")
    )
    assert large == small != other


@pytest.mark.parametrize(
    "docstring",
    [
        "Args:\n    mode: Either 'a'\n        or 'b'.\n    model: Not 'c'.\n\nReturns:\n    'd'",
        "Args:\n  model (str): Not 'c'.\n  mode (str, optional): Either 'a'\n\n    or 'b'.\n  other: 'd'",
        "Parameters\n----------\nmode : str\n    Either 'a'\n    or 'b'.\nmodel : 'c'",
    ],
)
def test_a_parameters_entry_is_found_in_each_style_of_docstring(docstring):
    assert documentation_of("mode", docstring).endswith("Either 'a' or 'b'.")
    assert documentation_of("axis", docstring) == ""


@pytest.mark.parametrize(
    ("doc", "is_ruled_out"),
    [("A: array of shape ``(N, N)``", True), ("a: array of shape (..., M, N)", False), ("a: an array", False)],
)
def test_a_documented_shape_may_rule_out_a_batch(doc, is_ruled_out):
    parameter = Parameter.model_construct(doc=doc)
    assert _has_too_many_axes(parameter, Tensor.filled((2, 3, 3), 1, "float32")) == is_ruled_out
    assert not _has_too_many_axes(parameter, Tensor.filled((3, 3), 1, "float32"))
