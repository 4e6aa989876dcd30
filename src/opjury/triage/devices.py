"""Turns the seeds and mutants on which CPU and GPU differ into findings: one for each kernel."""

import logging
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from opjury.calls import Outcome
from opjury.calls.printing import print_number, print_outputs
from opjury.crashes.arguments import apis_of
from opjury.crashes.counterparts import operation_of
from opjury.crashes.devices import Devices, Mismatch, calls_of
from opjury.crashes.fuzzing import minimum_for
from opjury.crashes.seeds import Casualty, Harvest, Target
from opjury.matching.discovery import Discovery, with_imported_submodules
from opjury.store.findings import Finding
from opjury.triage import crash_wording
from opjury.triage.crashes import fields_of, stored_inputs
from opjury.triage.defects import Identity
from opjury.triage.findings import Triaged
from opjury.triage.scripts import assembled, fails_as_expected
from opjury.triage.shrinking import shrink

_LOG = logging.getLogger(__name__)
_WHY = "The expected value is the CPU's, in the same build. No reference says which device is right."
# These repeat on each device, and need not agree: memory is left as it was, and each has its own generator.
_UNSPECIFIED = re.compile(r"empty|random|rand[a-z]*$", re.IGNORECASE)
_TRIES = 3


def _check(cpu: Outcome, gpu: Outcome, found: Mismatch, library: Discovery) -> tuple[str, str, list[str]]:
    """Both answers, and the statements that compare them."""
    output = print_outputs(gpu, library.dialect, "result")[found.output]
    first, second = cpu.values[found.output], gpu.values[found.output]
    if found.element is None:
        return (
            str(first.shape),
            str(second.shape),
            [f"actual = {output}.shape", f"assert actual == {first.shape}, actual"],
        )
    expected, actual = (print_number(each.array().ravel()[found.element]) for each in (first, second))
    close = f"assert_allclose(actual, expected, rtol=0, atol={found.allowed:.3g})"
    test = f"np.testing.{close if found.allowed else 'assert_equal(actual, expected)'}"
    return expected, actual, [f"actual = {output}.ravel()[{found.element}].item()", f"expected = {expected}", test]


class DeviceTriage:
    """`dropped` counts the callables that differed and became no finding, by reason."""

    def __init__(self, library: Discovery, devices: Devices) -> None:
        self._library, self._devices = library, devices
        self.dropped: Counter[str] = Counter()

    def _publish(self, example: Casualty, target: Target) -> Triaged | None:
        library, devices = self._library, self._devices
        example = shrink(example, target, lambda call: devices.confirm(call) is not None)
        if (confirmed := devices.confirm(example.call)) is None:
            return None
        expected, actual, check = _check(*confirmed, library)
        title = (
            f"{target.name} gives {actual} on CUDA and {expected} on the CPU {crash_wording.condition(example, target)}"
        )
        heading = f"{title} ({library.name} {library.version}). {_WHY}"
        top, statements, call = crash_wording.script_parts(example.call, library, heading)
        source = assembled(top, [*statements, f"result = {call}", *check], library)
        if not fails_as_expected("disagreement", "differs", devices.gpu.run([source], fresh=True)[0]):
            return None
        finding = Finding(
            id=Identity(library.name, target.kernel, "device", "rules").id,
            title=title,
            verdict="disagreement",
            kind="device",
            operations=[operation_of(target.name)],
            apis=list(target.names),
            failure_class="differs",
            symptom="differs",
            expected=expected,
            actual=actual,
            why=_WHY,
            flaky=False,
            occurrences=1,
            scope=target.scope,
            **fields_of(example, target, library),
        )
        return Triaged(finding, source, stored_inputs(example.call))

    def _examples(self, harvest: Harvest) -> Iterator[tuple[Casualty, Target]]:
        mutants = minimum_for(bool(self._library.environment.settings.max_signatures))
        for target in sorted((each for each in harvest.targets if each.seeds), key=lambda each: each.indirectness):
            _LOG.info(target.name)
            suspects = self._devices.suspects(calls_of(target, harvest.unchecked, mutants))
            if suspects and _UNSPECIFIED.search(target.name):
                self.dropped["devices differ in a random or unwritten result"] += 1
            elif example := next((each for each in suspects[:_TRIES] if self._devices.confirm(each.call)), None):
                yield example, target
            elif suspects:
                self.dropped["devices differ, but one differs from itself too"] += 1

    @np.errstate(all="ignore")
    def run(self, harvest: Harvest) -> list[Triaged]:
        seeds = [seed for target in harvest.targets for seed in target.seeds]
        for worker in (self._devices.cpu, self._devices.gpu):
            worker.ask("preload", sorted({api for seed in seeds for api in apis_of(seed)}))
        self._library = with_imported_submodules(self._library, self._devices.gpu)
        by_kernel: dict[str, Triaged] = {}
        for example, target in self._examples(harvest):
            if known := by_kernel.get(target.kernel):
                known.finding.apis += target.names
                known.finding.occurrences += 1
            elif published := self._publish(example, target):
                by_kernel[target.kernel] = published
            else:
                self.dropped["no script shows it"] += 1
        return list(by_kernel.values())
