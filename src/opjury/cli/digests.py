"""Works out from its imports which source files decide a job's results."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from opjury.config.loading import PACKAGE

# What a file loads or starts by its path, so that no import names it.
_LOADED = {
    "catalog/__init__.py": "catalog/families/*.py",
    "runtime/commands.py": "worker/**/*.py",
    "report/text.py": "report/templates/*",
}

Name = tuple[Path, str]


@cache
def _file_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    base = PACKAGE.joinpath(*parts)
    files = (base / "__init__.py", base.with_suffix(".py")) if package == "opjury" else ()
    return next((file for file in files if file.is_file()), None)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those inside functions and blocks too. This is far quicker than walking every expression."""
    for statement in body:
        yield statement
        for part in ("body", "orelse", "handlers", "finalbody", "cases"):
            yield from _statements(getattr(statement, part, []))


@cache
def _imports(file: Path) -> list[tuple[str, Name]]:
    """List each name that the file imports from the package, with its file and its name there (empty for a module)."""
    found = []
    for statement in _statements(ast.parse(file.read_bytes()).body):
        if isinstance(statement, ast.Import):
            found += [(each.asname or "opjury", (at, "")) for each in statement.names if (at := _file_of(each.name))]
        elif isinstance(statement, ast.ImportFrom) and (origin := _file_of(statement.module or "")):
            for each in statement.names:
                module = _file_of(f"{statement.module}.{each.name}")
                found.append((each.asname or each.name, (module, "") if module else (origin, each.name)))
    return found


@cache
def _definitions(file: Path) -> dict[str, set[str]]:
    """Map each name that the file defines at its top level to the names that its definition uses."""
    found: dict[str, set[str]] = {}
    for statement in ast.parse(file.read_bytes()).body:
        names = [each for each in ast.walk(statement) if isinstance(each, ast.Name)]
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defined = [statement.name]
        else:
            defined = [each.id for each in names if isinstance(each.ctx, ast.Store)]
        for name in defined:
            found.setdefault(name, set()).update(each.id for each in names)
    return found


@cache
def _used_by(file: Path, name: str) -> list[Name]:
    """A module of `cli` holds many jobs, so there a name counts only for what it uses. Elsewhere whole files count."""
    if not name or file.parent.name != "cli":
        pattern = _LOADED.get(file.relative_to(PACKAGE).as_posix())
        loaded = [(each, "") for each in PACKAGE.glob(pattern)] if pattern else []
        imported = [(at, "") for _, (at, _) in _imports(file)] if file.suffix == ".py" else []
        return loaded + imported
    used = _definitions(file).get(name, ())
    return [origin for local, origin in _imports(file) if local == name] + [(file, each) for each in used]


def sources_of(module: str, function: str) -> set[Path]:
    """Find the files that a function in a module of `cli` depends on."""
    reached: set[Name] = set()
    start = PACKAGE / "cli" / f"{module}.py"
    if function not in _definitions(start):
        raise LookupError(f"opjury.cli.{module} has no {function}")
    waiting = [(start, function), (PACKAGE / "cli" / "commands.py", "run")]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += _used_by(*name)
    return {file for file, _ in reached}


def content_digest(files: Iterable[Path | None]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file)).hexdigest()[:16]


@cache
def digest_of(module: str, function: str) -> str:
    return content_digest(sorted(sources_of(module, function)))
