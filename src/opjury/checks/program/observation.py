"""One failure of a compiled program, and what makes two of them one defect."""

from dataclasses import dataclass

from opjury.calls import Ref
from opjury.checks.program.running import BuiltProgram, symptom_class
from opjury.checks.program.verdicts import Difference
from opjury.checks.protocol import Observation
from opjury.generate.programs.graph import Alias, Graph, Statement
from opjury.generate.programs.syntax import NEGATION, SCALAR


@dataclass(frozen=True)
class ProgramObservation(Observation):
    built: BuiltProgram
    backend: str
    difference: Difference

    @property
    def graph(self) -> Graph:
        return self.built.graph

    @property
    def failing(self) -> list[Ref]:
        """The values that are wrong, or that wrongly share memory. Without a result, all the outputs."""
        failure, watched = self.failure, self.built.judge.watched
        if failure.verdict != "wrong":
            return list(self.graph.outputs)
        return [watched[failure.output], *([watched[failure.element]] if failure.symptom == "aliasing" else [])]

    @property
    def essential(self) -> dict[int, Statement]:
        """The statements, without those that shrinking has made negations because any operation would do."""
        statements = self.graph.statements
        return {at: each for at, each in statements.items() if each.template != NEGATION} or statements

    @property
    def variation(self) -> str:
        """Name what must differ between calls, or how the program must be called, for the failure to show."""
        graph = self.graph
        values = [each for node in graph.inputs.values() for each in node.values]
        if any(isinstance(each, Alias) for each in values):
            return "aliased inputs"
        if graph.is_dynamic or any(len({getattr(v, "shape", ()) for v in n.values}) > 1 for n in graph.inputs.values()):
            return "dynamic shapes"
        if graph.calls > 1:
            return "Python scalars" if any(isinstance(each, int | float) for each in values) else "a later call"
        return ""

    @property
    def is_one_call(self) -> bool:
        """Whether it is one API's defect, which needs nothing that only a program has."""
        first, *others = self.graph.statements.values()
        is_plain = not (others or first.writes or self.variation or self.failure.symptom == "aliasing")
        return is_plain and first.operation.family != "syntax"

    def _role(self, at: int, statement: Statement) -> str:
        results = self.built.builder.effects[0][at].outputs
        if statement.writes:
            return "write"
        if statement.operation.family == "creation":
            return "constant"
        if statement.operation.family != "syntax" and any(isinstance(each, Ref) for each in statement.args.values()):
            return "parameter"  # one that the program computes
        if any(map(self.built.builder.memories[0].is_view, results)):
            return "view"
        return "elementwise" if statement.operation.elementwise or statement.operation is SCALAR else ""

    @property
    def subject(self) -> str:
        """Name the pattern that the minimal program is an instance of. It leaves out what varies from seed to seed:
        which view, write or constant it has, which operation takes a Python number as a parameter, and which
        views and elementwise operations stand beside an operation of another kind."""
        roles = {at: self._role(at, each) for at, each in self.essential.items()}
        names = {at: each.operation.root for at, each in self.essential.items()}
        if self.is_one_call or set(roles.values()) == {"elementwise"}:
            if self.variation == "Python scalars":  # any operation would show a number that is wrong
                return "elementwise"
            return "+".join(sorted(set(names.values())))
        incidental = {"elementwise", "view"} if "" in roles.values() else {"elementwise"}
        return "+".join(sorted({roles[at] or names[at] for at in roles} - incidental))

    @property
    def failure_class(self) -> str:
        parts = self.backend, symptom_class(self.failure), "gradient" * self.graph.is_backward, self.variation
        return "/".join(filter(None, parts))
