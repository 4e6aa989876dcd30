import sys
from types import SimpleNamespace

import pytest

from opjury.worker.definitions import changes_since, digests_of

FILES = {
    "kernels.py": """
import math
LIMIT = 20

def _clipped(x):
    return min(x, LIMIT)

@decorated
def softplus(x):
    return math.log1p(math.exp(_clipped(x)))

def relu(x):
    return max(x, 0)

defjvp(relu_p, lambda g, x: g * (x > 0))
""",
    "layers/adam.py": """
class Adam:
    def __init__(self):
        self.rate = 1

    def step(self):
        return self.rate

def mish(x):
    return x * softplus(x)
""",
}


@pytest.fixture
def edited(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "demo", SimpleNamespace(__path__=[str(tmp_path)]))

    def write(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace(old, new))

    def changes(old, new):
        write()
        before = digests_of("demo")
        write(old, new)
        return changes_since("demo", before)

    return changes


def test_other_line_ends_and_blank_lines_between_definitions_are_no_change(edited):
    assert edited("\n", "\r\n") == edited("\ndef relu", "\n\n\ndef relu") == ([], {})


def test_a_change_is_nearest_to_its_definition_and_then_to_those_that_use_it(edited):
    files, distances = edited("LIMIT = 20", "LIMIT = 2")
    assert files == ["kernels.py"]
    assert 0 == distances["LIMIT"] < distances["_clipped"] < distances["softplus"] < distances["mish"]
    assert distances.keys().isdisjoint(["relu", "Adam"])
    assert "relu" in edited("import math", "import cmath as math")[1]
    assert "relu" in edited("defjvp(relu_p, lambda g, x: g * (x > 0))", "")[1]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [("return self.rate", "return 0", "Adam"), ("@decorated", "@other", "softplus"), ("x > 0", "x >= 0", "relu_p")],
)
def test_a_method_a_decorator_and_a_registration_name_their_owner(edited, old, new, name):
    distances = edited(old, new)[1]
    assert distances[name] == 0 < distances.get("_clipped", 1)
