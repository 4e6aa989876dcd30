"""`opjury port`: on NumPy files for what needs no library, and on a transformer block for the rest."""

import shutil
from pathlib import Path

import pytest
from planted import ROOT
from typer.testing import CliRunner

from opjury.cli.app import app
from opjury.config import load_settings
from opjury.errors import OpjuryError
from opjury.ports.sides import library_in

BLOCK = Path(__file__).parent / "block"
ORIGINAL = """
import numpy as np
W = np.random.rand(5, 5).astype("float32")
def weights(): return {"w": W}
def function(x, options): return np.tanh(x @ W) * options["scale"]
def example(): return np.random.rand(3, 5).astype("float32"), {"scale": 2.0}
"""
PORT = """
import numpy as np
def load(weights):
    global W
    W = weights["w"]
def function(x, options): return {}
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def port(*words, **files):
    for name, text in files.items():
        Path(f"{name}.py").write_text(text)
    result = CliRunner().invoke(app, ["port", *words], catch_exceptions=False)
    return result.exit_code, result.output


def test_a_port_that_only_rounds_otherwise_agrees():
    other = PORT.format("4 / (1 + np.exp(-2 * np.einsum('ji,kj->ki', W, x))) - 2")
    Path("b.py").write_bytes(b"\xef\xbb\xbf" + other.replace("\n", "\r\n").encode())  # as Windows saves it
    assert port("a.py", "b.py", a=ORIGINAL) == (
        0,
        "b.py (numpy) agrees with a.py (numpy) on 7 inputs, with 1 weights carried over.\n",
    )


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("np.tanh(np.abs(x) @ W) * 2", "on values of both signs"),
        ("np.tanh(x @ W)[0]", "the shapes [(3, 5)], and the port [(5,)]"),
        ("x.no_such_thing", "AttributeError"),
        ("__import__('ctypes').string_at(0)", "SIGSEGV"),
    ],
)
def test_a_port_that_differs_or_fails_exits_with_1(expression, words):
    status, output = port("a.py", "b.py", a=ORIGINAL, b=PORT.format(expression))
    assert status == 1 and words in output, output


@pytest.mark.parametrize(
    ("original", "words"),
    [
        (ORIGINAL.replace("def example", "def other"), "must define `example`"),
        (ORIGINAL.replace("def weights", "def other"), "Define `weights"),
        (ORIGINAL.replace("x @ W", "np.random.rand(3, 5)"), "two answers"),
        (ORIGINAL.replace("x @ W", "x @ x"), r'a.py raises(.|\n)*a.py", line 5'),
        (ORIGINAL.replace("2.0}", "print}"), "cannot go to another library"),
        (ORIGINAL + "def", "is no Python"),
    ],
)
def test_a_broken_original_is_an_error_and_no_verdict(original, words):
    with pytest.raises(OpjuryError, match=words):
        port("a.py", "b.py", a=original, b=PORT.format("np.tanh(x @ W) * 2"))


@pytest.mark.parametrize(
    ("source", "library"),
    [
        ("import numpy, jax.numpy as jnp", "jax"),
        ("from flax import linen", "jax"),
        ("import tensorflow as tf\nfrom keras import ops", "keras"),
        ('import os\nos.environ["KERAS_BACKEND"] = "jax"\nimport keras', "keras_jax"),
        ('import os\nos.environ.setdefault("KERAS_BACKEND", "torch")\nimport keras', "keras_torch"),
    ],
)
def test_a_file_s_library_is_told_from_its_imports(source, library):
    (file := Path("a.py")).write_text(source)
    assert library_in(file, load_settings(ROOT / "config", {})) == library


def careless(file, right, wrong):
    shutil.copy(BLOCK / "original.py", "original.py")
    text = (BLOCK / file).read_text()
    assert right in text
    return port("original.py", "careless.py", careless=text.replace(right, wrong))


@pytest.mark.real
def test_a_faithful_port_to_jax_agrees():
    status, output = port(str(BLOCK / "original.py"), str(BLOCK / "in_jax.py"))
    assert status == 0 and "on 9 inputs, with 12 weights carried over" in output, output


@pytest.mark.real
@pytest.mark.parametrize(
    ("file", "right", "wrong", "words"),
    [
        ("in_jax.py", ", ddof=1", "", "`torch.std` has `correction=1`; `jnp.std` has `ddof=0`."),
        ("in_keras.py", "1e-5, name", "1e-6, name", "`keras.layers.LayerNormalization` has `epsilon=1e-06`"),
    ],
)
def test_a_careless_port_has_its_call_named(file, right, wrong, words):
    status, output = careless(file, right, wrong)
    assert status == 1 and words in output, output


@pytest.mark.real
def test_counterparts_have_their_arguments_and_defaults():
    status, output = port(str(BLOCK / "original.py"), "--to", "JAX")
    assert status == 0
    assert "-> jax.numpy.std(x, axis=-1, keepdims=True, ddof=1)\n    default: `torch.std` has `correction=1`" in output
    assert "-> jax.nn.gelu(x, approximate=False)" in output and "-> jax.numpy.swapaxes(x, 1, 2)" in output
    assert "jax has no API for the catalog's layer_norm" in output
