"""The calls that one side of a port made of its library, as `worker/user_code/recording.py` recorded them."""

import linecache
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call, Ref, Tensor
from opjury.kernels.references import in_double
from opjury.worker.user_code.arguments import Verbatim, call_text, leaves, map_nested


class TracedCall(NamedTuple):
    """A tensor is a `Ref` into the trace's table. A value that cannot be sent is a `Call` whose `api` describes it."""

    api: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    settings: dict[str, Any]  # of a layer
    results: list[Ref]
    parent: int | None  # the call that this one was made in
    file: str
    line: int

    @property
    def inputs(self) -> list[int]:
        return [each.statement for each in leaves((self.args, self.kwargs)) if isinstance(each, Ref)]

    @property
    def outputs(self) -> list[int]:
        return [each.statement for each in self.results]

    @property
    def place(self) -> str:
        return f"{os.path.relpath(self.file)}:{self.line}" if self.file else "the library"

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass(frozen=True, eq=False)
class CallTrace:
    calls: list[TracedCall]
    tensors: list[Tensor]

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        return [in_double(each.array()) for each in self.tensors]

    @cached_property
    def leaves(self) -> list[TracedCall]:
        """List the calls that gave a tensor, and within which no other did."""
        parents = {each.parent for each in self.calls if each.results}
        return [each for at, each in enumerate(self.calls) if each.results and at not in parents]

    def layer_of(self, call: TracedCall) -> TracedCall | None:
        """Return the call that this one was made in, if the user's same line made both."""
        parent = None if call.parent is None else self.calls[call.parent]
        return parent if parent and parent.place == call.place else None

    def printed(self, call: TracedCall) -> str:
        """Print a call with its tensors as their dtypes and shapes."""

        def shown(value: Any, _: str) -> Any:
            if isinstance(value, Ref):
                return Verbatim(f"{self.tensors[value.statement].dtype}{list(self.tensors[value.statement].shape)}")
            return Verbatim(value.api) if isinstance(value, Call) else value

        return call_text(call.api, *map_nested(shown, (call.args, call.kwargs)))


def trace_of(rows: list[Any], tensors: list[Tensor]) -> CallTrace:
    return CallTrace([TracedCall(*each) for each in rows], tensors)
