"""What the crash stages hand to each other: callables with their seeds (calls that run), and calls that died."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from opjury.calls import Call, wire
from opjury.generate.arguments import Path as ArgumentPath
from opjury.oracles.crash_signatures import CrashSignature
from opjury.store.archive import reading, writing

Scope = Literal["public", "developer"]


def kernel_of(api: str) -> str:
    """Return the name that a kernel's wrappers share, as `raw_ops.MaxPool3D` and `Tensor.max_pool3d_` do."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r"(_v|V)\d$", "", api.rpartition(".")[2]).lower())


class Target(NamedTuple):
    """A callable. `parameters` and `inputs` name the positional arguments of the call, and of an object's use.
    `optional` are those that have a default."""

    names: tuple[str, ...]
    scope: Scope
    is_method: bool
    parameters: tuple[str, ...]
    inputs: tuple[str, ...]
    optional: tuple[str, ...] = ()
    seeds: tuple[Call, ...] = ()
    sources: tuple[str, ...] = ()  # where the seeds came from (see `harvesting.py`)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def kernel(self) -> str:
        return kernel_of(self.name)

    @property
    def indirectness(self) -> tuple[bool, bool, int]:
        """Return a key that sorts the wrappers of a kernel, with the one that users know best first."""
        return self.scope != "public", self.is_method, len(self.name)

    def calling(self, call: Call) -> Call:
        """Return a call of this callable with another call's arguments."""
        return call._replace(api=self.name, method=self.is_method and bool(call.args))

    def ways_of_calling(self, call: Call, owner: "Target") -> list[Call]:
        """List calls with `owner`'s arguments: as they are, and all by keyword, which some wrappers require."""
        named = dict(zip(owner.parameters, call.args, strict=False))
        renamable = call.args and len(named) == len(call.args) and set(named) <= set(self.parameters)
        by_keyword = [call._replace(args=(), kwargs=named | call.kwargs)] if renamable and not self.is_method else []
        return list(map(self.calling, [call, *by_keyword]))

    def parameter_at(self, path: ArgumentPath) -> str:
        """Return the name of the parameter at a path, or a text such as `args[2]` if it is not known."""
        in_step = path[0] == Call._fields.index("then")
        # A path starts (args or kwargs, key), or within a step (then, the step's index, args or kwargs, key).
        key, names = (path[3], self.inputs) if in_step else (path[1], self.parameters)
        return key if isinstance(key, str) else names[key] if key < len(names) else f"args[{key}]"


class CrashingCall(NamedTuple):
    """A call that died or ran long. `changed` has the path and the former value of what the mutation rules changed.
    `earlier` are mutated calls that had returned in the same process, in case one of them damaged its memory."""

    call: Call
    signature: CrashSignature
    rules: tuple[int, ...]  # the numbers of the one or two mutation rules (`rules.py`) that made it
    triggers: tuple[str, ...]  # for each rule, the class of value that it put in, such as "large"
    changed: tuple[tuple[ArgumentPath, Any], ...] = ()
    earlier: tuple["CrashingCall", ...] = ()
    origin: str = ""  # the finding, in another library, whose input this is

    @property
    def trigger(self) -> str:
        return self.triggers[0]

    def is_mutated(self, path: ArgumentPath) -> bool:
        """Say whether a rule changed the value at that path, or something inside it."""
        return any(each[: len(path)] == path for each, _ in self.changed)


def _plain(crashing: CrashingCall) -> tuple[Any, ...]:
    call, signature, rules, triggers, changed, earlier, origin = crashing
    return call, tuple(signature), rules, triggers, changed, tuple(map(_plain, earlier)), origin


def _crashing_call(row: tuple[Any, ...]) -> CrashingCall:
    stored = CrashingCall(*row)
    return stored._replace(signature=CrashSignature(*row[1]), earlier=tuple(map(_crashing_call, stored.earlier)))


def dump_crashing_calls(calls: Iterable[CrashingCall]) -> bytes:
    return wire.encode(list(map(_plain, calls)))


def load_crashing_calls(payload: bytes) -> list[CrashingCall]:
    return list(map(_crashing_call, wire.decode(payload)))


class Harvest(NamedTuple):
    """One library's seeds. `left_out` gives the reason for each callable that has none. `unchecked` is a regex for the
    constructors that are documented to trust their arguments, which are therefore not mutated."""

    targets: list[Target]
    left_out: list[dict[str, Any]]
    unchecked: str
    crashing_calls: list[CrashingCall]

    def save(self, path: Path, seconds: float = 0) -> None:
        """Store the seeds, with the CPU `seconds` that gathering them took."""
        with writing(path) as archive:
            archive.seconds = seconds
            archive["targets"] = wire.encode(list(map(tuple, self.targets)))
            archive["notes"] = [self.left_out, self.unchecked]
            archive["crashes"] = dump_crashing_calls(self.crashing_calls)

    @classmethod
    def load(cls, path: Path) -> "Harvest":
        with reading(path) as archive:
            left_out, unchecked = archive["notes"]
            targets = [Target(*row) for row in wire.decode(archive["targets"])]
            return cls(targets, left_out, unchecked, load_crashing_calls(archive["crashes"]))
