"""Runs uv with the places to look in: a library's `index`, and the user's settings for uv, or else those for pip.

`scripts/setup` runs this module when nothing but pip and uv is installed, so it imports no other package.
"""

import json
import os
import posixpath
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from opjury.credentials import VARIABLE, masked, revealed, scrubbed, withhold

Done = subprocess.CompletedProcess[str]
# `pip config list` does not say which of two files wins, so pip's own parser of options is asked.
_ASK_PIP = """
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options = vars(create_command("install").parse_args([])[0])
if options["index_url"] == PyPI.simple_url:
    options["index_url"] = None
print(json.dumps(options, default=str))
"""
_UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_REFUSAL = re.compile(r"\b(?:401 Unauthorized|403 Forbidden)")


class IndexSearch(NamedTuple):
    """Where uv looks. Addresses go in variables, since any user can read a command line."""

    variables: Mapping[str, str] = {}
    no_index: bool = False

    def setting(self, **variables: str) -> "IndexSearch":
        """Return this search with further variables. Empty ones are left out."""
        return self._replace(variables={**self.variables, **{name: each for name, each in variables.items() if each}})

    def run(self, *arguments: str | Path, text: str = "") -> Done:
        variables = {name: value for name, value in os.environ.items() if name != VARIABLE}
        variables |= {**self.variables, "UV_NO_WRAP": "1"}  # a secret that is split over two lines could not be masked
        command = [find_uv_bin(), *arguments, *(["--no-index"] if self.no_index else [])]
        return subprocess.run(command, input=text, env=variables, capture_output=True, text=True, close_fds=False)


class _Configured(NamedTuple):
    """What the user has set up. `extras` and `links` are pip's, and `uv_first` is the first further index of uv's."""

    main: IndexSearch = IndexSearch()
    extras: Sequence[str] = ()
    links: str = ""
    uv_first: str = ""


def place(address: str) -> tuple[str | None, int | None, str]:
    """Return what two spellings of an index's address have in common."""
    parts = urlsplit(masked(os.path.expandvars(address)))
    port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    return parts.hostname, port, posixpath.normpath(unquote(parts.path) or "/")


def is_refused(done: Done) -> bool:
    """Tell whether uv failed because a server refused its credentials."""
    return bool(done.returncode and _REFUSAL.search(done.stderr))


def finds_nothing(done: Done) -> bool:
    """Tell whether every index answered, and no release fits. uv words a refusal alike, but adds a hint."""
    return bool(done.returncode) and "No solution found" in done.stderr and not is_refused(done)


def _indexes_of_uv(variables: Mapping[str, str], *options: str) -> list[str]:
    """Ask uv which indexes it would use with these variables and options."""
    command = [find_uv_bin(), "pip", "compile", "-", "--no-header", "--emit-index-url", "--python", sys.executable]
    done = subprocess.run([*command, *options], input="", env=variables, capture_output=True, text=True)
    return done.stdout.splitlines()


def _pip_options() -> dict[str, Any]:
    """Ask pip for its options. Raise CalledProcessError if it cannot read its config."""
    done = subprocess.run([sys.executable, "-P", "-c", _ASK_PIP], capture_output=True, text=True, check=True)
    options: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    withhold("", [options[key] for key in ("index_url", "extra_index_urls", "find_links", "proxy")])
    return options


def _existing(addresses: Sequence[str]) -> list[str]:
    """Drop the folders that are not there, which pip passes over and uv stops at. Give the others as URIs."""
    paths = {each: os.path.expanduser(each) for each in addresses if "://" not in each}
    paths |= {each: unquote(urlsplit(each).path) for each in addresses if each.startswith("file:")}
    there = [each for each in addresses if each not in paths or os.path.exists(paths[each])]
    return [Path(paths[each]).absolute().as_uri() if each in paths else each for each in there]


@cache
def _configured() -> _Configured:
    """Read the user's index settings: uv's if there are any, or else pip's, translated for uv."""
    own = _indexes_of_uv(os.environ)
    plain = _indexes_of_uv({name: each for name, each in os.environ.items() if name[:3] != "UV_"}, "--no-config")
    if own != plain or any(map(os.environ.get, _UV_INDEXES)) or find_spec("pip") is None:
        further = [line.partition(" ")[2] for line in own if line.startswith("--extra-index-url ")]
        return _Configured(uv_first=further[0] if further else "")
    pip = _pip_options()
    variables = {
        "UV_DEFAULT_INDEX": pip["index_url"],
        "UV_INSECURE_HOST": " ".join(pip["trusted_hosts"]),
        "SSL_CERT_FILE": pip["cert"],
        "SSL_CLIENT_CERT": pip["client_cert"],
        "ALL_PROXY": pip["proxy"],
    }
    unset = {name: value for name, value in variables.items() if not os.environ.get(name)}
    main = IndexSearch(no_index=bool(pip["no_index"])).setting(**unset)
    links = ",".join(filter(None, [os.environ.get("UV_FIND_LINKS"), *_existing(pip["find_links"])]))
    return _Configured(main, [] if main.no_index else _existing(pip["extra_index_urls"]), links)


def uses_pips_indexes() -> bool:
    main, extras, links, _ = _configured()
    return bool(main.no_index or extras or links or "UV_DEFAULT_INDEX" in main.variables)


def _address(index: str) -> str:
    return revealed(index).replace(" ", "%20")


def _first_in(search: IndexSearch, *indexes: str) -> IndexSearch:
    """Put `indexes` first. A name that one of them has is looked up in no later one, and a refusal stops uv."""
    return search.setting(UV_INDEX=" ".join(filter(None, indexes)), UV_INDEX_STRATEGY="first-index")


def searches(index: str | None = None) -> list[IndexSearch]:
    """Return where to look for an environment's packages. A second search is for when the first finds nothing."""
    main, extras, links, uv_first = _configured()
    if index is None:
        # As for pip, an extra index may have a name and not the release that is wanted.
        strategy = os.environ.get("UV_INDEX_STRATEGY", "unsafe-first-match" if extras else "")
        return [main.setting(UV_INDEX=" ".join(extras), UV_FIND_LINKS=links, UV_INDEX_STRATEGY=strategy)]
    address = _address(index)
    if uv_first and place(uv_first) == place(address):  # naming it again would drop its `ignore-error-codes`
        return [_first_in(main)]
    if main.no_index:
        main = IndexSearch(main.variables).setting(UV_DEFAULT_INDEX=address)
    # uv takes a file of `links` before an index's, and an extra index hides the main one's releases of its names.
    first = _first_in(main, address, os.environ.get("UV_INDEX", ""), *extras)
    return [first, _first_in(main, address).setting(UV_FIND_LINKS=links)] if extras or links else [first]


def listings(index: str | None = None) -> list[IndexSearch]:
    """Return searches that together see every release. One over all of pip's indexes would pass over a refusal."""
    main, extras, links, _ = _configured()
    if index is not None:
        return [searches(index)[0].setting(UV_DEFAULT_INDEX=_address(index))]
    return [_first_in(main).setting(UV_FIND_LINKS=links), *(_first_in(main, each) for each in extras)]


if __name__ == "__main__":
    outcome = searches()[0].run(*sys.argv[1:])
    sys.stderr.write(scrubbed(outcome.stderr))
    sys.exit(outcome.returncode)
