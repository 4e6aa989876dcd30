"""The file in which a user keeps the findings that they know of."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML

from opjury.config.fields import AnyCase, LibraryName
from opjury.config.reading import read_keys
from opjury.errors import OpjuryError, unknown
from opjury.store.archive import replacing
from opjury.store.findings import Finding, Kind, Known, Verdict

_NEW_FILE = """\
# The findings that `opjury gate` lets pass. An entry has an `id`, or a `match` on any of library, api, operation, kind,
# verdict and dtype. It has a `reason`, and may have `versions`, such as ">=2.12,<2.14", and an `upstream` link.
format: 1
"""


def _range(text: str) -> str:
    """Normalise a range of versions. A bare version means that release."""
    try:
        return str(SpecifierSet(f"=={text}" if text[:1].isdigit() else text))
    except InvalidSpecifier:
        raise ValueError(f"{text!r} is no range of versions, as '>=2.12,<2.14' is") from None


def _link(text: str) -> str:
    if text and not text.lower().startswith(("https://", "http://")):
        raise ValueError(f"{text!r} must start with https:// or http://")
    return text


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        """Lower the keys' case, refuse unknown keys, and drop those that have no value."""
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if str(key).lower() not in cls.model_fields:
                raise ValueError(str(unknown("key", str(key), cls.model_fields)).rstrip("."))
        return {str(key).lower(): value for key, value in given.items() if value is not None}


class Match(_Keys):
    """Selects the findings that agree with every given key. `api` is a shell-style pattern."""

    library: LibraryName = ""
    api: str = ""
    operation: Annotated[str, AnyCase] = ""
    kind: Annotated[Kind | None, AnyCase] = None
    verdict: Annotated[Verdict | None, AnyCase] = None
    dtype: Annotated[str, AnyCase] = ""

    def covers(self, finding: Finding) -> bool:
        return (
            self.library in ("", finding.library)
            and (not self.api or any(fnmatchcase(api.lower(), self.api.lower()) for api in finding.apis))
            and self.operation in ("", *finding.operations)
            and self.kind in (None, finding.kind)
            and self.verdict in (None, finding.verdict)
            and self.dtype in ("", *finding.dtypes)
        )


class Entry(_Keys):
    id: Annotated[str, Field(pattern="^[0-9a-f]{12}$"), AnyCase] = ""
    match: Match = Match()
    versions: Annotated[str, AfterValidator(_range)] = ""
    reason: str = Field(min_length=1)
    upstream: Annotated[str, AfterValidator(_link)] = ""
    title: str = ""  # only for whoever reads the file

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if bool(self.id) == bool(self.match.model_dump(exclude_defaults=True)):
            raise ValueError("it needs either an `id`, or a `match` with at least one key")
        return self

    @property
    def label(self) -> str:
        keys = self.match.model_dump(exclude_defaults=True)
        return self.id or ", ".join(f"{key}: {value}" for key, value in keys.items())

    def names(self, finding: Finding) -> bool:
        return self.id in finding.ids if self.id else self.match.covers(finding)

    def holds_for(self, version: str | None) -> bool:
        """Tell whether the entry applies to a version. A nightly counts as the release that it leads up to."""
        if not self.versions or version is None:
            return not self.versions
        try:
            return SpecifierSet(self.versions).contains(Version(version).base_version)
        except InvalidVersion:
            return False


class KnownFile(_Keys):
    """The file's content. It names its `baseline`, so that the gate notices if that file was never committed."""

    format: Literal[1] = 1
    baseline: str = ""
    findings: list[Entry] = []


def read_known_file(path: Path) -> KnownFile:
    def explained(problem: Mapping[str, Any]) -> str:
        where = [f"entry {part + 1}" if isinstance(part, int) else f"`{part}`" for part in problem["loc"]]
        message = "an id has 12 hexadecimal digits" if "pattern" in problem["type"] else problem["msg"]
        return f"{', '.join([str(path), *(where[1:] or where)])}: {message.removeprefix('Value error, ')}"

    try:
        return KnownFile.model_validate(read_keys(path))
    except ValidationError as error:
        raise OpjuryError("\n".join(map(explained, error.errors()))) from error


def read_known(path: Path) -> list[Entry]:
    return read_known_file(path).findings


def mark(findings: Sequence[Finding], entries: Sequence[Entry], versions: Mapping[str, str]) -> list[str]:
    """Set each finding's `known`, and return a warning for each entry that matches nothing."""
    warnings = []
    for finding in findings:
        finding.known = None
    for number, entry in enumerate(entries, 1):
        named = [each for each in findings if entry.names(each)]
        matched = [each for each in named if entry.holds_for(versions.get(each.library or ""))]
        for finding in matched:
            finding.known = finding.known or Known(reason=entry.reason, upstream=entry.upstream or None)
        if not matched:
            why = f": it is only for versions {entry.versions}" if named else ""
            warnings.append(f"Known finding {number} ({entry.label}) matches nothing in this run{why}.")
    return warnings


def accept(path: Path, findings: Sequence[Finding], reason: str, baseline: str = "") -> None:
    """Add an entry for each finding, and the name of a `baseline` if one is given. The file keeps its comments."""
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    content = path.read_bytes() if path.exists() else _NEW_FILE.encode()
    document = editor.load(content) or editor.load(content + b"\nformat: 1\n")
    typed = {each.lower(): each for each in document}
    key = typed.get("findings", "findings")
    if baseline:
        document.pop(typed.get("baseline"), None)
        document.insert(list(document).index(key) if key in document else len(document), "baseline", baseline)
    document[key] = document.get(key) or []
    document[key].extend({"id": id_, "title": each.title, "reason": reason} for each in findings for id_ in each.ids)
    with replacing(path.resolve()) as partial:
        editor.dump(document, partial)
