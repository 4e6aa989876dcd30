"""The shape of the package: the order of its imports, and names that mean one thing."""

import ast
from collections import Counter

import pytest
from planted import ROOT

PACKAGE = ROOT / "src" / "opjury"
# Each may import those before it.
LAYERS = ["calls", "credentials", "errors", "worker", "config", "store", "runtime", "oracles", "catalog", "matching"]
LAYERS += ["generate", "checks", "triage", "kernels", "campaign", "releases", "ports", "report", "cli"]


def files_of(layer):
    return [*PACKAGE.glob(f"{layer}.py"), *(PACKAGE / layer).rglob("*.py")]


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_every_module_is_in_a_layer():
    assert {path.stem for path in PACKAGE.glob("[a-z]*") if files_of(path.stem)} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    for path in files_of(layer):
        tree = ast.parse(path.read_text(), feature_version=(3, 9) if layer in ("calls", "worker") else (3, 11))
        names = [name.split(".") for name in imported(tree)]
        used = {parts[1] for parts in names if parts[0] == "opjury" and len(parts) > 1} - {"__version__"}
        assert used <= set(LAYERS[: LAYERS.index(layer) + 1]), path
        assert "tools" not in {parts[0] for parts in names}, path


def test_no_two_public_classes_share_a_name():
    trees = [ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
