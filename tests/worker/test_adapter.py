"""Loading adapter files, and the config entries that choose them."""

import re

import numpy as np
import pytest
from planted import ADAPTER, ROOT, environment

from opjury.calls import Call
from opjury.catalog import named
from opjury.catalog.cases import Structure
from opjury.catalog.values import ordinary_case
from opjury.config import Limits, load_settings
from opjury.config.loading import ADAPTERS
from opjury.matching.binding import Binding
from opjury.matching.discovery import discover
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for
from opjury.worker.adapter import _FIELDS, load_adapter

SEVEN = ["torch", "tensorflow", "keras", "jax", "paddle", "mindspore", "chainer"]


def load(folder, source):
    path = folder / "my_adapter.py"
    path.write_text(ADAPTER.format(folder="", name="demo") + source)
    return load_adapter(str(path))


def settings_with(**keys):
    return load_settings(ROOT / "config", keys)


def test_absent_names_have_defaults(tmp_path):
    adapter, misspelt = load(tmp_path, "MODELS = ['demo.exp(1)']\ndef hidden_names(): return ['demo._exp']")
    assert (adapter.models, adapter.hidden_names()) == (["demo.exp(1)"], ["demo._exp"])
    assert (adapter.after_fork(), adapter.compile_seconds(), adapter.misread_dtypes) == (None, 0, ())
    assert adapter.defined == ["models", "hidden_names"] and not misspelt


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("MISREAD_DTYPES = ('uint16')", "`MISREAD_DTYPES` must be a tuple of strings, but is 'uint16'"),
        ("MODELS = [print]", "`MODELS` must be a tuple of strings"),
        ("after_fork = True", "`after_fork` must be a function"),
        ("AVOIDED = ['load']", "`AVOIDED` must be of type dict"),
        ("HELPER_FRAMES = ['xla::']", "`HELPER_FRAMES` must be of type str"),
        ("LAYER_SETTINGS = ['dtype']", "`LAYER_SETTINGS` must be a list of `parameter(...)`"),
        ("del DIALECT", "`DIALECT` must be a `Dialect`"),
        ("DIALECT = DIALECT._replace(prelude='import demo')", "`DIALECT` must be a `Dialect` with a tuple"),
    ],
)
def test_a_wrong_type_names_the_file_and_the_name(tmp_path, source, message):
    with pytest.raises(TypeError, match=re.escape(f"my_adapter.py: {message}")):
        load(tmp_path, source)


def test_a_misspelt_name_is_told_from_a_helper(tmp_path):
    source = "def synchronize(): pass\nlazy_imports = ()\nMODES = {}\nDIALECT = DIALECT._replace(modes=MODES)"
    assert load(tmp_path, source)[1] == {"synchronize": "synchronise", "lazy_imports": "LAZY_IMPORTS"}


@pytest.mark.parametrize("path", sorted(ADAPTERS.glob("[a-z]*.py")), ids=lambda path: path.stem)
def test_shipped_adapters_load_without_their_libraries(path):
    assert load_adapter(str(path))[1] == {}


def test_the_docs_list_every_name():
    page = (ROOT / "docs" / "extending.md").read_text()
    assert [name for name in _FIELDS if f"`{name}" not in page] == []


def test_opt_in_libraries_are_tested_only_when_named():
    assert list(settings_with().selected) == SEVEN
    assert list(settings_with(only_libraries="mlx,jax").selected) == ["jax", "mlx"]
    assert list(settings_with(libraries={"mlx": {"opt_in": False}}).selected) == [*SEVEN, "mlx"]


def test_a_users_own_entry_replaces_an_opt_in_one():
    own = {"package": "mlx", "version": "0.30.0", "adapter": __file__, "namespaces": ["mlx.core"]}
    selected = settings_with(libraries={"mlx": own, "keras_jax": {"like": "keras"}}).selected
    assert selected["mlx"].crash_namespaces == [] and selected["keras_jax"].built_on == "tensorflow"


def test_an_entry_chooses_its_adapter_and_pins_and_a_second_version_follows():
    settings = settings_with(libraries={"next": {"like": "keras_jax"}})
    for name in ("keras_jax", "next"):
        planned = environment_for(name, settings)
        assert (planned.module, planned.adapter.name, planned.preferences) == ("keras", "keras_jax.py", None)


@pytest.mark.parametrize(("name", "base"), [("keras_jax", "jax"), ("keras_torch", "torch")])
def test_a_back_end_has_the_pins_of_its_own_entry(name, base):
    """Or its wheels would be downloaded twice."""
    own, beneath = (set((ROOT / f"containers/requirements/{each}.txt").read_text().split()) for each in (name, base))
    assert {pin.partition("==")[0] for pin in beneath - own} <= {"expecttest", "optax"}


def test_an_api_gets_no_case_of_a_narrowed_dtype(tmp_path):
    planted = environment(tmp_path, "narrow")
    planted.adapter.write_text(planted.adapter.read_text() + "NARROWED_DTYPES = ('float64',)")
    with Worker(planted, Limits()) as worker:
        binding = Binding(named("exp"), discover(worker).by_name["narrow.exp"])
    for dtype in ("float32", "float64"):
        case = ordinary_case(Structure.drawn(named("exp"), dtype, plain=0), np.random.default_rng(0))
        assert binding.accepts(case) == (dtype == "float32")


def test_a_call_may_wait_as_long_as_its_adapter_says(tmp_path):
    planted = environment(tmp_path, "patient", "def wait(): time.sleep(3)")
    planted.adapter.write_text(planted.adapter.read_text() + "IDLE_SECONDS = 30")
    with Worker(planted, Limits(seconds=1)) as worker:
        assert worker.run([Call("patient.wait", (), {})])[0].status == "ok"
