"""`opjury list`: the operations, their families and their APIs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer
from more_itertools import map_reduce

from opjury.campaign.directory import (
    Directory,
    ListedApi,
    families,
    is_api,
    is_pattern,
    matching_apis,
    operations_matching,
)
from opjury.cli.project import FileOption, own_keys, settings_of, with_assignments
from opjury.config import Settings
from opjury.errors import OpjuryError
from opjury.report.api_index import CHECKS, ApiIndex
from opjury.report.reasons import counted, listed
from opjury.report.terminal import say, table
from opjury.runtime.building import is_built
from opjury.runtime.environments import environment_for
from opjury.store.folder import Results


def _show_families() -> None:
    by_family = map_reduce(families(), families().__getitem__)
    table(
        ("Family", "Count", "Operations"),
        ([name, str(len(own)), " ".join(own)] for name, own in sorted(by_family.items())),
    )
    say(f"{counted(len(families()), 'operation')}. A name or pattern shows APIs: `opjury list 'torch.fft.*'`.")


def _installed(directory: Directory, settings: Settings, libraries: Sequence[str]) -> list[str]:
    """Pick the libraries that can be asked for their APIs. Listing installs none."""
    found = [name for name in libraries if is_built(environment_for(name, settings))]
    if missing := [name for name in libraries if name not in found]:
        say(f"Not installed yet, so only known by name: {listed(missing)}. `opjury doctor` installs them.", "yellow")
    directory.start(found, only_unknown=True)
    return found


def _apis(directory: Directory, libraries: Sequence[str], installed: Sequence[str]) -> list[ListedApi]:
    return [
        api for name in libraries for api in (directory.apis if name in installed else directory.stateful_apis)(name)
    ]


def _show_operations(directory: Directory, settings: Settings, word: str) -> None:
    names = (
        operations_matching(word.lower()) or operations_matching(f"*{word.lower()}*") or directory.operations_for(word)
    )
    libraries = list(settings.selected)
    apis = _apis(directory, libraries, _installed(directory, settings, libraries))
    pairs = dict.fromkeys((name, api.names[0]) for api in apis for name in api.operations)
    by_operation = map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1])
    table(
        ("Operation", "Family", "APIs"),
        ([name, families()[name], " ".join(by_operation.get(name, ()))] for name in names),
    )


def _show_last_run(settings: Settings, api: ListedApi) -> None:
    with suppress(OpjuryError):  # there may be no results
        if found := ApiIndex(Results(settings.results)).find(api.library, api.names[0]):
            say(f"\nIn {settings.results}, with {counted(len(found.findings), 'finding')}:", "bold")
            table(("Check", "What was done"), ([title, found.checks[name].text] for name, title in CHECKS.items()))


def _show_apis(directory: Directory, settings: Settings, word: str) -> None:
    libraries = directory.libraries_of(word)
    installed = _installed(directory, settings, libraries)
    apis = matching_apis(word, _apis(directory, libraries, installed))
    if not (apis or is_pattern(word)):
        apis = [api for name in libraries if name not in installed for api in directory.by_name_alone(name, word)]
    if is_pattern(word) and not apis:
        raise OpjuryError(f"No API matches {word!r}.")
    if installed == libraries and not is_pattern(word) and not any(api.operations for api in apis):
        say(directory.explain_untested(word))
    else:
        rows = (
            [
                " ".join(api.names),
                " ".join(api.operations) or f"not tested: {api.reason}",
                " ".join(dict.fromkeys(map(families().__getitem__, api.operations))),
            ]
            for api in sorted(apis, key=lambda each: each.names)
        )
        table(("API", "Operation", "Family"), rows)
    if apis and not is_pattern(word):
        _show_last_run(settings, apis[0])


def list_operations(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATTERN] [KEY=VALUE]...", help="Such as softmax, linalg, 'conv*' or 'jax.nn.*'."),
    ] = None,
    file: FileOption = None,
) -> None:
    """Show the operations, their families and their APIs. An API that is not tested gets the reason."""
    patterns = [each for each in words or () if "=" not in each]
    settings = settings_of(with_assignments(own_keys(file), [each for each in words or () if "=" in each]))
    directory = Directory(settings)
    with directory.pool:
        for word in patterns:
            (_show_apis if is_api(word) else _show_operations)(directory, settings, word)
    if not patterns:
        _show_families()
