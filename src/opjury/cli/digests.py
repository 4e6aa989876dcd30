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
def _tree(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


@cache
def _imports(file: Path) -> list[tuple[str, Name]]:
    """Each name that the file imports from the package, with its file and its name there. A module has none."""
    found = []
    for statement in _statements(_tree(file).body):
        if isinstance(statement, ast.Import):
            found += [(each.asname or "opjury", (at, "")) for each in statement.names if (at := _file_of(each.name))]
        elif isinstance(statement, ast.ImportFrom) and (origin := _file_of(statement.module or "")):
            for each in statement.names:
                module = _file_of(f"{statement.module}.{each.name}")
                found.append((each.asname or each.name, (module, "") if module else (origin, each.name)))
    return found


def _defines(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name == name
    stored = (each.id for each in ast.walk(statement) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    return name in stored


@cache
def _used_by(file: Path, name: str) -> list[Name]:
    """A module of `cli` holds many jobs, so there a name counts only for what it uses. Elsewhere whole files count."""
    if not name or file.parent.name != "cli":
        pattern = _LOADED.get(file.relative_to(PACKAGE).as_posix())
        loaded = [(each, "") for each in PACKAGE.glob(pattern)] if pattern else []
        imported = [(at, "") for _, (at, _) in _imports(file)] if file.suffix == ".py" else []
        return loaded + imported
    definitions = [each for each in _tree(file).body if _defines(each, name)]
    used = {each.id for definition in definitions for each in ast.walk(definition) if isinstance(each, ast.Name)}
    return [origin for local, origin in _imports(file) if local == name] + [(file, each) for each in used]


def sources_of(module: str, function: str) -> set[Path]:
    """Find the files that a function in a module of `cli` depends on."""
    reached: set[Name] = set()
    waiting = [(PACKAGE / "cli" / f"{module}.py", function), (PACKAGE / "cli" / "commands.py", "run")]
    if not any(_defines(each, function) for each in _tree(waiting[0][0]).body):
        raise LookupError(f"opjury.cli.{module} has no {function}")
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
