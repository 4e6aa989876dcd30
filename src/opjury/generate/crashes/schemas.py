"""Schemas: an operator's declared parameters, as its library's adapter (`worker/adapter.py`) reports them. A handle is
a resource, such as a queue, that another call has to make first."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opjury.calls import Call


class Operand(NamedTuple):
    """A parameter in a schema, as an adapter describes it."""

    name: str
    # tensor, int, float, bool, str, dtype or handle, or one of these with an `s` for a list; shapes; fixed, which has
    # only its options; or any, where no type is declared.
    kind: str
    keyword: bool = False
    options: Sequence[Any] = ()  # values that are known to be allowed, the default first
    dtypes: Sequence[str] = ()
    group: str = ""  # tensors that share a dtype; for a handle, what it must be a handle of
    length: int = 0  # of a list, if it is declared
    variable: Call | None = None  # the call that the tensor is to be wrapped in
    quantiser: str = ""  # the API that reads integers as a quantised dtype


class Schema(NamedTuple):
    """One overload's parameters. With `inputs`, the operands construct an object that is then called. `makes` is the
    handle that it returns. An `exact` binding does not count its arguments, and reads past them if given too few."""

    operands: list[Operand]
    inputs: list[Operand] | None = None
    makes: str = ""
    makes_several: bool = False  # results, of which the handle is the first
    exact: bool = False
    error: str = ""  # why it could not be read

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> "Schema":
        lists = {
            key: [Operand(**each) for each in described[key]] for key in ("operands", "inputs") if key in described
        }
        return cls(**{**described, **lists})

    @property
    def all(self) -> list[Operand]:
        return self.operands + (self.inputs or [])

    @property
    def takes_handle(self) -> bool:
        return any(each.kind.startswith("handle") for each in self.all)
