"""Works out from its imports which source files decide a job's results."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from opjury.config.loading import PACKAGE
from opjury.store.archive import digest_of

# What a file loads or starts by its path, so that no import names it. The catalog's records are hashed one by one.
_LOADED = {
    "checks/registry.py": "checks/**/*.py",
    "runtime/commands.py": "worker/**/*.py",
    "report/text.py": "report/templates/*",
}

_RUNNER = PACKAGE / "campaign" / "runner.py"
Name = tuple[Path, str]  # a file and a name in it, which is empty for the whole module


@cache
def _file_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    base = PACKAGE.joinpath(*parts)
    files = (base / "__init__.py", base.with_suffix(".py")) if package == "opjury" else ()
    return next((file for file in files if file.is_file()), None)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield all statements, nested ones too. This is far quicker than walking every expression."""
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
    """Map each name that the file defines at its top level to the names and attributes that its definition uses.

    The methods of the `Runner` count as definitions of their own, under names such as `.sweep`.
    """
    found: dict[str, set[str]] = defaultdict(set)
    for statement in ast.parse(file.read_bytes()).body:
        is_runner = isinstance(statement, ast.ClassDef) and statement.name == "Runner"
        for part in statement.body if isinstance(statement, ast.ClassDef) and is_runner else [statement]:
            names = [each for each in ast.walk(part) if isinstance(each, ast.Name)]
            used = {each.id for each in names} | {
                f".{each.attr}" for each in ast.walk(part) if isinstance(each, ast.Attribute)
            }
            if isinstance(part, ast.FunctionDef | ast.ClassDef):
                defined = [f".{part.name}" if is_runner else part.name]
            else:
                defined = [each.id for each in names if isinstance(each.ctx, ast.Store)]
            for name in defined:
                found[name] |= used
    return dict(found)


@cache
def _used_by(file: Path, name: str) -> list[Name]:
    """List what a name depends on. Jobs and the `Runner` depend only on what they use; other files on all imports."""
    if name and (file == _RUNNER or file.parent.name == "jobs" or file.name == "jobs.py"):
        used = _definitions(file).get(name, ())
        imported = [origin for local, origin in _imports(file) if local == name]
        return imported + [(_RUNNER if each.startswith(".") else file, each) for each in used]
    pattern = _LOADED.get(file.relative_to(PACKAGE).as_posix())
    loaded = [(each, "") for each in PACKAGE.glob(pattern)] if pattern else []
    origins = [origin for _, origin in _imports(file)] if file.suffix == ".py" else []
    return loaded + [(at, "" if at == _RUNNER else each) for at, each in origins]


@cache
def sources_of(function: str) -> set[Path]:
    """Find the files that a stage's function depends on."""
    module, name = function.split(":")
    reached: set[Name] = set()
    waiting = [(PACKAGE / f"{module.replace('.', '/')}.py", name), (PACKAGE / "campaign" / "jobs" / "main.py", "run")]
    while waiting:
        if (each := waiting.pop()) not in reached:
            reached.add(each)
            waiting += _used_by(*each)
    return {file for file, _ in reached}


def content_digest(files: Iterable[Path | None]) -> str:
    return digest_of(*(file.read_bytes() for file in files if file))


@cache
def code_digest(function: str) -> str:
    return content_digest(sorted(sources_of(function)))
