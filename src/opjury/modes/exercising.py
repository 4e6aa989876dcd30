"""Takes one library's APIs through the mode that the settings are for."""

from collections.abc import Iterable, Sequence
from typing import Any

from opjury.config import Compiled, Gradients
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.modes.compiling import Compiler
from opjury.modes.gradients import judge_gradients
from opjury.runtime.client import Worker


def exercise(
    groups: Iterable[Sequence[Binding]], library: Discovery, worker: Worker, seed: int, settings: Gradients | Compiled
) -> dict[str, dict[str, Any]]:
    """By operation: its candidates, its tested APIs with their counts of cases, and the others with their reasons."""
    compiler = Compiler(library, worker, seed, settings) if isinstance(settings, Compiled) else None
    tallies = []
    for group in groups:
        # A method, a layer or an in-place form runs the kernels of the function that it mirrors.
        names = {name for binding in group for name in binding.api.names}
        own = [binding for binding in group if not names.intersection(binding.api.mirrors)]
        # A plain function of the main namespace comes first.
        own.sort(key=lambda binding: (binding.api.is_derived, binding.name.count(".")))
        if own:
            tally = (
                compiler.submit(own) if compiler else judge_gradients(own, library, worker, seed, settings.signatures)
            )
            tallies.append((tally, own))
    if compiler:
        compiler.finish()
    return {own[0].operation.name: tally.dump(own, library.dialect) for tally, own in tallies}
