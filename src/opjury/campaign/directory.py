"""Finds operations by what users type for them: names, families, APIs, and shell-style patterns of all three.

Here an operation is any record of the catalog, a stateful one too. An API is listed under the operations that claim it
by its name. Only a run shows whether it really implements them.
"""

from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opjury.campaign.digests import code_digest
from opjury.campaign.stages import STAGES
from opjury.catalog import operations, select
from opjury.catalog.generic import is_generic
from opjury.catalog.stateful import members_of, select_stateful, stateful_records
from opjury.catalog.stateful.scope import NAMESPACES, why_untested
from opjury.config import Settings
from opjury.errors import OpjuryError, unknown
from opjury.matching.apis import Api, describe_api, in_full, match_key, normalise
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery, discover
from opjury.matching.groups import why_no_candidate
from opjury.runtime.client import Pool
from opjury.runtime.environments import Environment, environment_for
from opjury.runtime.installing import resolved
from opjury.store.archive import digest_of, write_text

_NEAREST = 3
_SAME_MODULE_BONUS = 0.1  # added to the likeness of two names, which is at most 1
_NO_OPERATION = "the catalog has no operation for it"


class ListedApi(NamedTuple):
    """A callable under all its names. `reason` says why it has no `operations`, if it has none."""

    library: str
    names: tuple[str, ...]
    operations: tuple[str, ...]
    reason: str = ""


@cache
def families() -> dict[str, str]:
    """Map each operation to its family."""
    return {name: each.family for name, each in sorted((operations() | stateful_records()).items())}


def is_pattern(word: str) -> bool:
    return any(each in word for each in "*?[")


def is_api(word: str) -> bool:
    return "." in word


def operations_matching(word: str) -> list[str]:
    """Find the operations for a word that is no API. A name wins over a family, which `FAMILY/*` always selects."""
    if not is_pattern(word):
        named = [name for name, each in operations().items() if word in (name, *each.aliases)]
        if named or select_stateful([word]):
            return [each.name for each in (*select([word]), *select_stateful([word]))]
        if in_family := [name for name, family in families().items() if family == word]:
            return in_family

    def names_of(name: str) -> list[str]:
        aliases = operations()[name].aliases if name in operations() else ()
        return [f"{families()[name]}/{name}"] if "/" in word else [name, *aliases]

    return [name for name in families() if any(fnmatchcase(each, word) for each in names_of(name))]


def _listed(library: str, apis: list[Api]) -> Iterator[ListedApi]:
    claimed: dict[str, list[str]] = {}
    for operation, found in candidates(apis, select([])).items():
        for api in found:
            claimed.setdefault(api.name, []).append(operation.name)
    for api in apis:
        own = tuple(claimed.get(api.name, ()))
        yield ListedApi(library, api.names, own, "" if own else why_no_candidate(api) or _NO_OPERATION)


def _top_modules(module: str) -> set[str]:
    """Name what a library's APIs may start with: its module, or a package beside it, as Optax is beside JAX."""
    return {module, *(each.partition(".")[0] for each in NAMESPACES.get(module, ()))}


class Directory:
    """The APIs of the libraries that the settings select. A library is imported once, and what it has is then kept in
    the cache. Close the `pool` afterwards."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.environment: Callable[[str], Environment] = cache(lambda name: resolved(environment_for(name, settings)))
        self.pool = Pool([], settings.limits)
        self.discovery: Callable[[str], Discovery] = cache(self._discover)
        self.apis: Callable[[str], list[ListedApi]] = cache(self._apis)

    def _kept(self, library: str) -> Path:
        environment, code = self.environment(library), code_digest(STAGES["discover"].function)
        key = digest_of(code, environment.model_dump_json(), environment.adapter.read_bytes())
        return self._settings.cache / "apis" / f"{library}-{key}.json"

    def start(self, libraries: Iterable[str], only_unknown: bool = False) -> None:
        """Have several libraries imported at the same time."""
        for name in libraries:
            self.pool.environments[name] = self.environment(name)
            if not (only_unknown and self._kept(name).exists()):
                self.pool[name]

    def _discover(self, library: str) -> Discovery:
        if not (kept := self._kept(library)).exists():
            environment = self.pool.environments[library] = self.environment(library)
            with Pool([environment.on_cpu()], self._settings.limits) as apart:  # this machine may have no GPU
                worker = (self.pool if environment.device == "cpu" else apart)[library]
                write_text(kept, discover(worker, environment.device).model_dump_json())
        return Discovery.model_validate_json(kept.read_bytes())

    def stateful_apis(self, library: str) -> list[ListedApi]:
        """List the APIs that the `stateful` target's records name. This needs no library."""
        records, module = stateful_records().values(), self._settings.module_of(library)
        return [ListedApi(library, (api.api,), (each.name,)) for each in records for api in members_of(each, module)]

    def _apis(self, library: str) -> list[ListedApi]:
        stateful = self.stateful_apis(library)
        names = {each.names[0] for each in stateful}
        discovered = _listed(library, self.discovery(library).apis)
        return [*(each for each in discovered if each.operations or names.isdisjoint(each.names)), *stateful]

    def libraries_of(self, word: str) -> list[str]:
        """List the libraries in which an API's name or pattern may match."""
        starts = {each.partition(".")[0] for each in in_full(word.lower())}
        tops = {name: _top_modules(self._settings.module_of(name)) for name in self._settings.selected}
        found = [name for name, own in tops.items() if any(fnmatchcase(x, start) for x in own for start in starts)]
        if not found:
            raise unknown("library", min(starts), {each for own in tops.values() for each in own})
        return found

    def by_name_alone(self, library: str, word: str) -> list[ListedApi]:
        """Say what an API would be tested as, for a library that is not installed."""
        names = [each for each in in_full(word) if each.startswith(f"{self._settings.module_of(library)}.")]
        entries = ({"form": "function", "signatures": [], "names": [each, each.removesuffix("Loss")]} for each in names)
        guessed = _listed(library, [describe_api(library, each) for each in entries])
        return matching_apis(word, self.stateful_apis(library)) or [x._replace(names=x.names[:1]) for x in guessed]

    def _why_absent(self, library: str, name: str) -> str:
        module, declared = name.lower().rpartition(".")[0], self._settings.libraries[library]
        if any(fnmatchcase(module, each.lower()) for each in declared.namespaces):
            return f"{library} {self.discovery(library).version} has no such callable"
        if module in map(str.lower, NAMESPACES.get(self._settings.module_of(library), ())):
            return f"if {library} has it, {why_untested(name) or 'it is a base class or a helper'}"
        return f"its module is not among `libraries.{library}.namespaces`"

    def explain_untested(self, word: str) -> str:
        """Say why an API has no operation, and name the nearest APIs that have one."""
        libraries = self.libraries_of(word)
        apis = [api for library in libraries for api in self.apis(library)]
        found, typed = matching_apis(word, apis), in_full(word)[0]
        reason = found[0].reason if found else self._why_absent(libraries[0], typed)

        def likeness(api: ListedApi) -> float:
            wanted, own = (match_key(normalise(each)) for each in (typed, api.names[0]))
            is_beside = typed.lower().rpartition(".")[0] in (each.lower().rpartition(".")[0] for each in api.names)
            return SequenceMatcher(None, wanted, own).ratio() + _SAME_MODULE_BONUS * is_beside

        nearest = sorted((each for each in apis if each.operations), key=likeness, reverse=True)[:_NEAREST]
        listing = ", ".join(f"{each.names[0]} ({', '.join(each.operations)})" for each in nearest)
        name = found[0].names[0] if found else word
        crashes = f" Crash fuzzing may still take it: `opjury run crashes crashes.apis={name}`." if found else ""
        return f"{name} is not tested: {reason}. The nearest that are: {listing or 'none'}.{crashes}"

    def operations_for(self, word: str) -> list[str]:
        """Find the operations for one word of `only_operations`, or raise an error that says why there is none."""
        if not is_api(word):
            if is_generic(word):
                select([word])  # which explains it
            if found := operations_matching(word.lower()):
                return found
            if is_pattern(word):
                raise OpjuryError(f"No operation matches {word!r}. `opjury list` shows them all.")
            aliases = (alias for each in operations().values() for alias in each.aliases)
            raise unknown("operation", word, {*families(), *families().values(), *aliases})
        libraries = self.libraries_of(word)
        apis = [] if is_pattern(word) else matching_apis(word, (x for y in libraries for x in self.stateful_apis(y)))
        apis = apis or matching_apis(word, (api for library in libraries for api in self.apis(library)))
        if found := sorted({name for api in apis for name in api.operations}):
            return found
        if is_pattern(word):
            raise OpjuryError(f"No API that is tested matches {word!r}. `opjury list '{word}'` says why.")
        raise OpjuryError(self.explain_untested(word))


def matching_apis(word: str, apis: Iterable[ListedApi]) -> list[ListedApi]:
    """Pick the APIs that have a name which a word matches, in any case and with the usual abbreviations."""
    patterns = in_full(word.lower())
    return [api for api in apis if any(fnmatchcase(name.lower(), each) for name in api.names for each in patterns)]


def with_plain_operations(settings: Settings) -> Settings:
    """Replace the families, APIs and patterns in `only_operations` with the names of their operations."""
    directory = Directory(settings)
    with directory.pool:
        names = [name for word in settings.only_operations for name in directory.operations_for(word)]
    return settings.model_copy(update={"only_operations": list(dict.fromkeys(names))})
