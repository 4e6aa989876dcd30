"""What a calling form takes, and what it makes."""

from typing import NamedTuple

from opjury.calls import Call, Outcome, Program, Tensor
from opjury.calls.printing import Dialect
from opjury.catalog.cases import Case
from opjury.generate.arguments import Path, tensors_by_path
from opjury.matching.apis import Parameter
from opjury.matching.binding import Binding
from opjury.matching.parameters import parameters_of
from opjury.runtime.client import Worker


class Plain(NamedTuple):
    """The plain call of a case, which has returned. A form may use the `worker` to find out whether it applies."""

    binding: Binding
    dialect: Dialect
    case: Case
    call: Call
    outcome: Outcome
    worker: Worker

    @property
    def tensors(self) -> dict[Path, Tensor]:
        return tensors_by_path(self.call)

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(self.binding.api)


class Variant(NamedTuple):
    """A call in another form. `rewrite` is an expression that turns its outputs `out` into the plain call's.
    `documented` names the parameter whose documentation allows the form, and `dtype` is one that it asks for."""

    program: Program
    rewrite: str = ""
    documented: str = ""
    dtype: str = ""
