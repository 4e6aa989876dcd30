"""What users type for operations, in `only_operations` and in `opjury list`."""

import pytest
import yaml
from planted import ROOT, plant
from typer.testing import CliRunner

from opjury.campaign.directory import families, operations_matching, with_plain_operations
from opjury.cli.app import app
from opjury.config import load_settings
from opjury.errors import OpjuryError

SOURCE = "def tanhish(x): return x\ndef randint(x): return x\n"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("directory")
    return {"libraries": {"demo": plant(folder, "demo", SOURCE)}, "only_libraries": "demo", "cache": str(folder)}


def chosen(keys, words):
    return with_plain_operations(load_settings(ROOT / "config", keys | {"only_operations": words})).only_operations


def test_a_name_wins_over_a_family_and_patterns_match_aliases():
    assert operations_matching("fft") == ["fft"]
    assert set(operations_matching("fft/*")) == {name for name, family in families().items() if family == "fft"}
    assert {"svd", "inv"} < set(operations_matching("linalg"))
    assert operations_matching("conv?d") == ["conv1d", "conv2d", "conv3d"]
    assert "arctan2" in operations_matching("atan*")
    assert "adam" in operations_matching("optimizer")


def test_apis_and_their_patterns_choose_their_operations(keys):
    assert chosen(keys, "Demo.Tanh, demo.*sum, exp") == ["tanh", "cumsum", "sum", "exp"]
    # The records of `stateful` name their APIs, so no library is installed for these.
    assert chosen(keys | {"only_libraries": "torch,jax"}, ["torch.optim.Adagrad", "optax.lion"]) == ["adagrad", "lion"]
    assert chosen(keys | {"only_libraries": "paddle"}, ["PaddlePaddle.optimizer.Adagrad"]) == ["adagrad"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("demo.tanhish", r"the catalog has no operation for it. The nearest that are: demo.tanh \(tanh\)"),
        ("demo.randint", "its result is random"),
        ("demo.cumsun", r"demo 1.0 has no such callable. The nearest that are: demo.cumsum"),
        ("demo.inner.exp", "its module is not among `libraries.demo.namespaces`. The nearest that are: demo.exp"),
        ("demi.exp", "Did you mean 'demo'"),
        ("demo.z*", "No API that is tested matches"),
        ("zz*", "No operation matches"),
        ("linalgebra", "Did you mean 'linalg'"),
    ],
)
def test_what_chooses_nothing_is_refused_with_the_reason(keys, word, message):
    with pytest.raises(OpjuryError, match=message):
        chosen(keys, [word])


def test_list_shows_operations_families_and_apis_and_installs_nothing(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "opjury.yaml").write_text(yaml.safe_dump(keys | {"only_libraries": "demo,torch"}))

    def rows(*words):
        done = CliRunner().invoke(app, ["list", *words], catch_exceptions=False)
        return [" ".join(line.split()) for line in done.output.splitlines()]

    assert "average 3 gradient_accumulation lookahead weight_average" in rows()
    assert "tanh elementwise demo.tanh" in rows("tanh")
    assert "cumsum reduction demo.cumsum" in rows("cumsu")
    assert {"demo.tanh tanh elementwise", "demo.tanhish not tested: the catalog has no operation for it"} < {
        *rows("demo.t*")
    }
    assert "The nearest that are: demo.tanh" in rows("demo.tanhish")[0]
    assert "torch.nn.functional.conv2d conv2d convolution" in rows("F.conv2d")
    assert not list(tmp_path.parent.glob("directory*/environments"))
