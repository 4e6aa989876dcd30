"""Reads the user's config in the working directory, and builds the command that runs the workflow with it."""

import hashlib
import json
import os
import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer

from opjury.campaign.directory import with_plain_operations
from opjury.campaign.installation import require_numpy_2
from opjury.config import Settings, load_settings
from opjury.config.loading import ROOT, merged, with_library_names, without_credentials
from opjury.config.reading import parse, read_keys
from opjury.errors import OpjuryError
from opjury.releases.known import Entry, read_known
from opjury.store.archive import write_text

CONFIG_FILE = Path("opjury.yaml")
ALL_CORES = len(os.sched_getaffinity(0))

FileOption = Annotated[Path | None, typer.Option("--file", help=f"The config; by default {CONFIG_FILE}.")]
ResultsOption = Annotated[Path | None, typer.Option("--results", help="A run's folder; by default the config's.")]
CoresOption = Annotated[int, typer.Option("--cores", min=1, show_default="all")]


def _assigned(word: str) -> dict[str, Any]:
    """Parse a word such as `search.cases=9` into nested keys."""
    key, equals, value = word.partition("=")
    if not equals:
        raise OpjuryError(f"{word!r} is no setting. Write it as KEY=VALUE.")
    return reduce(lambda inner, name: {name: inner}, key.split(".")[::-1], parse(value, f"The value of {key}"))


def own_keys(file: Path | None) -> dict[str, Any]:
    if not file and not CONFIG_FILE.exists():
        return {}
    return with_library_names(without_credentials(read_keys(file or CONFIG_FILE)))


def with_assignments(keys: dict[str, Any], words: Sequence[str]) -> dict[str, Any]:
    return reduce(merged, map(with_library_names, map(_assigned, words)), keys)


def settings_of(keys: Mapping[str, Any]) -> Settings:
    return load_settings(ROOT / "config", keys)


def places(file: Path | None, *more: str) -> Settings:
    """Load only the config's paths and the keys in `more`, so that a deleted wheel does not stop the command."""
    return settings_of({key: value for key, value in own_keys(file).items() if key in ("results", "cache", *more)})


def known_entries(settings: Settings) -> list[Entry]:
    return read_known(settings.known_file) if settings.known_file else []


def workflow_command(keys: Mapping[str, Any], words: Sequence[str]) -> list[str]:
    """Check the config, and return Snakemake's command. The keys go in a JSON file that a cluster's jobs can read."""
    require_numpy_2()
    settings = settings_of(keys)
    with_plain_operations(settings)
    known_entries(settings)
    text = json.dumps(without_credentials(keys), default=str)
    # It is named by its content, or a dry run with other keys would change those of a run that is going on.
    file = settings.results / "work" / f"config-{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"
    write_text(file, text)
    snakemake = [sys.executable, "-m", "snakemake", "--configfile", str(file), "--snakefile", str(ROOT / "Snakefile")]
    return [*snakemake, *words]
