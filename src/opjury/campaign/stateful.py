"""Takes one library's records of the `stateful` target from their inputs to findings."""

import logging
import math
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from opjury.calls.model import Procedure
from opjury.catalog.stateful import Record, members_of, stateful_records
from opjury.catalog.stateful.laws import UNREPEATABLE, Sampler, SamplerCall
from opjury.catalog.stateful.scope import NAMESPACES, why_untested
from opjury.catalog.stateful.steps import Stateful, StatefulApi
from opjury.checks.protocol import Context
from opjury.checks.sampler.check import SamplerCheck
from opjury.checks.snippets import ApiTally
from opjury.checks.state.check import StateCheck
from opjury.generate.stateful.samplings import samplings
from opjury.generate.stateful.sequence import Constructor
from opjury.generate.stateful.sequences import SequenceGenerator
from opjury.matching.discovery import Discovery
from opjury.oracles.exceptions import text_of
from opjury.runtime.client import COMPILE_SECONDS
from opjury.triage.publish import triage

_LOG = logging.getLogger(__name__)
_FEWEST_SEQUENCES = 4


class StatefulRunner:
    def __init__(self, context: Context, library: Discovery) -> None:
        self._context, self._library = context, library
        self._worker, self._module = context.pool[library.name], library.environment.module
        self._constructor = cache(self._read_constructor)

    def _read(self, function: str, *arguments: str) -> tuple[Any, str]:
        """Ask the worker about the library. Return its reply, or None and the exception."""
        outcome, reply = self._worker.perform(Procedure(f"signatures.{function}", arguments), seconds=COMPILE_SECONDS)
        return reply, text_of(outcome)

    def _read_constructor(self, record: Stateful, member: StatefulApi) -> Constructor | str:
        defaults, error = self._read("defaults", member.api)
        return f"it cannot be found: {error}" if defaults is None else Constructor(record, member, defaults)

    @cached_property
    def _schedules(self) -> list[Constructor]:
        records = (
            each for each in stateful_records().values() if isinstance(each, Stateful) and each.family == "schedule"
        )
        found = (self._constructor(record, member) for record in records for member in members_of(record, self._module))
        return [each for each in found if isinstance(each, Constructor)]

    def _screen_state(self, record: Stateful, member: StatefulApi) -> tuple[ApiTally, dict[str, Any]]:
        if isinstance(constructor := self._constructor(record, member), str):
            return ApiTally(obstacle=constructor), {}
        settings, peers = self._context.settings, self._schedules if record.family == "schedule" else []
        generator = SequenceGenerator(constructor, peers, self._library.environment.original, settings.seed)
        # An API with few options, or with no formula, has less to cover.
        share = min(0.5 + len(constructor.options) / 8, 1) if record.formula else 0.5
        count = max(math.ceil(share * settings.stateful.sequences / member.usage.cost), _FEWEST_SEQUENCES)
        if not (inputs := list(generator.sequences(count))):
            return ApiTally(obstacle="its record's rule takes none of its options"), {}
        defaults = constructor.defaults
        notes = {
            "example": inputs[0].construction.printed().replace("$dtype", inputs[0].dtype),
            "parameters": {meaning: name for name, (meaning, _) in constructor.options.items()},
            "defaults": {name: defaults[name][0] for name in constructor.options if defaults[name]},
            "differences": [each.sentence for each in member.traits if each.sentence],
            "not_varied": [name for name in defaults if name not in constructor.options],
            "held_to": "its rule" if record.formula else "itself",
        }
        return StateCheck(self._context, self._library, inputs[0]).screen(inputs), notes

    def _screen_sampler(self, record: Sampler, member: SamplerCall) -> tuple[ApiTally, dict[str, Any]]:
        settings, library = self._context.settings, self._library
        traits = bool(library.dialect.swap_axes), bool(library.environment.settings.max_signatures)
        inputs = list(samplings(record, member, settings.seed, settings.stateful.samplings, *traits))
        differences = [each.reason for each in record.excuses_of(member.api)]
        if self._module in UNREPEATABLE:
            differences.append(f"The same seed is not tried twice: {UNREPEATABLE[self._module]}.")
        notes = {"example": member.expression, "differences": differences, "held_to": "its law"}
        return SamplerCheck(self._context, library, inputs[0]).screen(inputs), notes

    def test(self, record: Record) -> dict[str, Any]:
        """Screen and triage the library's APIs for a record. Return a line for each, and the findings."""
        lines, candidates = [], []
        for member in members_of(record, self._module):
            _LOG.info("screening %s", member.api)
            tally, notes = (
                self._screen_sampler(record, member)
                if isinstance(record, Sampler)
                else self._screen_state(record, member)
            )
            line = {"library": self._library.name, "api": member.api, "operation": record.name, "family": record.family}
            counts = {
                "outcomes": dict(tally.outcomes),
                "refusals": dict(tally.refusals),
                "dtypes": sorted(tally.dtypes),
            }
            lines.append(line | ({"untested": tally.obstacle} if tally.obstacle else counts | notes))
            candidates += tally.candidates
        return {"lines": lines, **triage(candidates).dump()}

    def unrecorded(self) -> Iterator[dict[str, Any]]:
        """Yield a line for each of the library's APIs that belongs to the target, and that no record has."""
        recorded = {each.api for record in stateful_records().values() for each in record.members}
        recorded |= {each.replace(".Tensor.", ".") for each in recorded}
        for namespace, pattern in NAMESPACES.get(self._module, {}).items():
            for names in self._read("callables", namespace, pattern)[0] or ():
                known = (each.replace(".train.metrics.", ".train.") for each in names)
                if recorded.isdisjoint(known) and (reason := why_untested(names[0])):
                    yield {"library": self._library.name, "api": names[0], "untested": reason}
