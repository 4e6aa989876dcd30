"""PyTorch."""

from __future__ import annotations

import sys
from typing import Any

from opjury.calls.printing import Dialect
from opjury.worker.reflection import Signature, parameter

DIALECT = Dialect(
    prelude=("import torch",),
    tensor="torch.from_numpy({0})",
    dtype="torch.{0}",
    to_bfloat16="{0}.to(torch.bfloat16)",
    to_float32="{0}.float()",
    to_numpy="{0}.numpy(force=True)",
    swap_axes="{0}.mT",
)


def schemas(target: Any) -> list[Signature]:
    """Builtins have no signature, but carry the name of their ATen operator."""
    overloads = sys.modules["torch"]._C._jit_get_schemas_for_operator(f"aten::{getattr(target, '__name__', '')}")
    return [
        [
            parameter(
                "input" if argument.name == "self" else argument.name,
                "keyword" if argument.kwarg_only else "either",
                repr(argument.default_value) if argument.has_default_value() else None,
                "Tensor" in str(argument.type),
            )
            for argument in overload.arguments
        ]
        for overload in overloads
        if not any(argument.is_out for argument in overload.arguments) and "name" not in overload.overload_name
    ]
