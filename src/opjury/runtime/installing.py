"""Resolves and installs a library's requirements, with uv."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name
from packaging.version import Version

from opjury.calls.shared_memory import memory_file
from opjury.config import LibrarySettings
from opjury.credentials import MASK, masked, revealed
from opjury.errors import OpjuryError
from opjury.runtime import indexes
from opjury.runtime.environments import Environment, wanted_by
from opjury.runtime.fingerprints import fingerprint
from opjury.runtime.indexes import Done, IndexSearch, finds_nothing, is_refused, place
from opjury.store.archive import write_text

_COMPILE = ("pip", "compile", "--quiet", "--no-header", "--no-annotate", "--emit-index-annotation")
_PIN = re.compile(r"^(\w.*)(?:\n +# from (.*))?", re.MULTILINE)
_FROM_INDEX = "  # from the index"  # ends a line in `resolved/`
_AS_VENV = {"base_image": "", "recipes": {}}  # all runtimes share one answer
_NEEDS_CREDENTIAL = "A server wants a valid credential. Results hold none: give it in the config, or in ~/.netrc.\n"
_FROM_PIP = "\nuv was given the indexes of pip's config. UV_DEFAULT_INDEX names one in their place."
# uv suggests an option that opjury does not have, and that would take a private name from the public index.
_UNSAFE_ADVICE = re.compile(r" If all indexes are equally trusted.*")


class ServerError(OpjuryError):
    """A server refused or did not answer, which says nothing about the release that was asked for."""


def _failure(what: str, done: Done, hint: str = "") -> OpjuryError:
    message = f"{what}:\n{_UNSAFE_ADVICE.sub('', done.stderr.strip())}{hint}"
    if indexes.uses_pips_indexes():
        message += _FROM_PIP
    if is_refused(done):
        return ServerError(_NEEDS_CREDENTIAL + message)
    if re.search("error sending request|status server error", message):
        return ServerError(message)
    return OpjuryError(message)


def _searches(plan: Callable[[str | None], list[IndexSearch]], library: LibrarySettings) -> list[IndexSearch]:
    try:
        return plan(library.index)
    except subprocess.CalledProcessError as error:
        raise OpjuryError(f"pip cannot read its config:\n{(error.stdout + error.stderr).strip()}") from None


def _from_index(library: LibrarySettings, compiled: str, required: Sequence[str] = ()) -> list[str]:
    """Return the names that uv's output has from the library's `index`. The library and `required` must be among them,
    since uv goes on to the next index for a name that one lacks."""
    if library.index is None:
        return []
    origins = {re.split(r"[=\s\[]", pin)[0]: origin for pin, origin in _PIN.findall(compiled)}
    own = [name for name, origin in origins.items() if origin and place(origin) == place(revealed(library.index))]
    for name in (canonicalize_name(library.distribution), *required):
        if name not in own:
            other = masked(origins.get(name) or "elsewhere")
            raise OpjuryError(f"{name} would come from {other}, and not from its `index`, {library.index}.")
    return own


def newest_release(library: LibrarySettings, limits: str = "", *, final: bool = False) -> str | None:
    """Return the newest release within `limits`, such as `<2.12`, that has a wheel for the library's Python.

    With `final`, it is no pre-release. A library with an `index` has only the releases there. uv is asked to resolve
    one, since it knows the user's index settings and cannot list releases.
    """
    options = ["--no-deps", "--python-version", library.python_version, *(["--prerelease=disallow"] if final else [])]
    wheels = [] if library.build_constraints else ["--only-binary=:all:"]
    wanted, found = library.distribution + limits, []
    for search in _searches(indexes.listings, library):
        done = search.run(*_COMPILE, "-", *options, *wheels, text=wanted)
        if not done.returncode:
            _from_index(library, done.stdout)
            found += [pin.partition("==")[2] for pin, _ in _PIN.findall(done.stdout)]
        elif not finds_nothing(done):
            raise _failure(f"Cannot look up {wanted}", done)
        elif library.index and "was not found in the package registry" in done.stderr:
            raise OpjuryError(f"The index {library.index} has no package {library.distribution}.")
    return max(found, key=Version, default=None)


def _require_in_index(library: LibrarySettings) -> None:
    """Look the library up in its `index` alone. Otherwise uv might run the build of a stranger's package."""
    if library.index:
        newest_release(library)


def _nearest_releases(library: LibrarySettings) -> str:
    """Word a hint that names the releases nearest to a version which does not exist."""
    try:
        below, newest = (newest_release(library, limits) for limits in (f"<{library.version.partition('+')[0]}", ""))
    except OpjuryError as error:
        return f"\n{error}"
    if newest is None:
        return ""
    earlier = f"{library.distribution}=={below}" if below else "none"
    return f"\nThe nearest earlier release is {earlier}, and the newest is {library.distribution}=={newest}."


def uv(environment: Environment, *arguments: str | Path, search: IndexSearch | None = None) -> tuple[str, IndexSearch]:
    """Run uv with `search`, or with each of the library's in turn. Return its output, and the search that gave it."""
    library, failures = environment.settings, []
    for each in [search] if search else _searches(indexes.searches, library):
        done = each.run(*arguments)
        if not done.returncode:
            return done.stdout, each
        failures.append(done)
        if not finds_nothing(done):
            break
    done = failures[0] if finds_nothing(done) else done
    hint = _nearest_releases(library) if "no version of" in done.stderr and not is_refused(done) else ""
    raise _failure(f"Cannot install {environment.name} ({wanted_by(library)[0]})", done, hint)


@contextmanager
def _listings(environment: Environment) -> Iterator[tuple[str, str]]:
    """Yield the paths of files with the requirements and the build constraints, credentials included. They are in
    memory, so that a killed job leaves none on a disk."""
    library = environment.settings
    real = library.model_copy(update={"package": revealed(library.package)})
    # A masked line that the config does not have is a dependency's, whose metadata has the real one.
    lines = [line for line in environment.requirements if MASK not in line]
    lines += [wanted_by(real)[0]] if MASK in library.package else []
    lines += [revealed(line) for line in library.requires if MASK in line]
    with memory_file() as listing, memory_file() as constraints:
        listing.write("\n".join(lines).encode())
        constraints.write("\n".join(map(revealed, library.build_constraints)).encode())
        yield f"/proc/self/fd/{listing.fileno()}", f"/proc/self/fd/{constraints.fileno()}"


def resolve(environment: Environment) -> list[str]:
    """Pin every dependency, and mark those from the library's `index`. uv keeps the pins in its output file that
    still fit, so an upgrade moves little."""
    _require_in_index(environment.settings)
    with _listings(environment) as (listing, constraints), tempfile.TemporaryDirectory(prefix="opjury-") as scratch:
        pins = Path(scratch) / "pins.txt"
        pins.write_text("\n".join(environment.preferences or ()))
        options = ("--python-version", environment.settings.python_version, "--build-constraints", constraints)
        uv(environment, *_COMPILE, *options, "--output-file", pins, listing)
        compiled = pins.read_text()
    own = _from_index(environment.settings, compiled)
    return [masked(pin) + (_FROM_INDEX if pin.partition("==")[0] in own else "") for pin, _ in _PIN.findall(compiled)]


def _kept_pins(environment: Environment) -> Path:
    return environment.cache / "resolved" / f"{environment.model_copy(update=_AS_VENV).key}.txt"


def is_resolved(environment: Environment) -> bool:
    return environment.preferences is None or _kept_pins(environment).exists()


def resolved(environment: Environment) -> Environment:
    """Return the environment with its pins. They are kept, so that a release always gets the same dependencies."""
    if environment.preferences is None:
        return environment
    kept = _kept_pins(environment)
    kept.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            write_text(kept, "\n".join(resolve(environment)))
    lines = kept.read_text().splitlines()
    requirements = [line.removesuffix(_FROM_INDEX) for line in lines]
    from_index = [line.partition("==")[0] for line in lines if line.endswith(_FROM_INDEX)]
    return environment.model_copy(update={"requirements": requirements, "from_index": from_index, "preferences": None})


def _checked_search(environment: Environment, listing: str, constraints: str) -> IndexSearch | None:
    """Check that the library's `index` still has what was resolved from it, and return the search to install with.
    A pin does not say where it is from, and the index may have lost a name since."""
    library = environment.settings
    if library.index is None:
        return None
    _require_in_index(library)
    options = ("--no-deps", "--python-version", library.python_version, "--build-constraints", constraints)
    compiled, search = uv(environment, *_COMPILE, *options, listing)
    _from_index(library, compiled, environment.from_index)
    return search


def install(environment: Environment, *destination: str | Path) -> None:
    """Install the requirements at `destination`, which is in uv's options. Bytecode is compiled, or every worker would
    take several times as long to start."""
    if (wheel := environment.settings.wheel) and fingerprint("", environment.settings) != environment.build:
        raise OpjuryError(f"{wheel} is no longer the build of {environment.name} that was tested.")
    with _listings(environment) as (listing, constraints):
        options = ("--quiet", "--build-constraints", constraints, "--requirements", listing)
        bytecode = [] if environment.used_once else ["--compile-bytecode"]
        search = _checked_search(environment, listing, constraints)
        uv(environment, "pip", "install", *options, *bytecode, *destination, search=search)
    for record in environment.folder.rglob("*.dist-info/direct_url.json"):  # uv leaves a token of the address there
        origin = json.loads(record.read_bytes())
        if origin["url"] != masked(origin["url"]):
            write_text(record, json.dumps(origin | {"url": masked(origin["url"])}))
