import shutil

import pytest
from planted import ROOT

from opjury.campaign.stages import job_for, stage_settings
from opjury.catalog import select
from opjury.config import Settings, load_settings
from opjury.config.fields import Section
from opjury.config.reading import parse
from opjury.errors import OpjuryError
from opjury.runtime.building import ensure_built
from opjury.runtime.environments import plan_environment

CONFIG, PINS = ROOT / "config", ROOT / "containers" / "requirements"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sead": 1}, "Unknown config key 'sead'. Did you mean 'seed'?"),
        ({"search": {"case": 1}}, "'case'. Did you mean 'cases'?"),
        ({"libraries": {"jax": {"verison": "1"}}}, "'verison'. Did you mean 'version'?"),
        ({"only_libraries": "jax,torc"}, "Unknown library 'torc'. Did you mean 'torch'?"),
        ({"libraries": {"tensorflw": {"version": "1"}}}, "Did you mean 'tensorflow'?"),
        ({"libraries": {"keras": {"built_on": "tensorflw"}}}, "Did you mean 'tensorflow'?"),
        ({"preset": "ful"}, "Unknown preset 'ful'. Did you mean 'full'?"),
        ({"libraries": {"jax": {"version": 2.10}}}, "put it in quotes"),
        ({"libraries": {"jax": {"python": "/no/such/python"}}}, "there is no file /no/such/python"),
        ({"device": "tpu"}, "'device'"),
        ({"device": "cuda", "only_libraries": "chainer"}, "no CUDA build of chainer"),
        ({"runtime": "docker", "libraries": {"jax": {"python": "/bin/sh"}}}, "has its own `python`"),
        ({"crashes": {"scripts": {"torc": "a.py"}}}, "Did you mean 'torch'?"),
        ({"crashes": {"scripts": {"torch": "no/such.py"}}}, "no/such.py: there is no such file"),
        ({"crashes": {"scripts": {"torch": str(CONFIG)}}}, "it holds no test_*.py"),
        ({"crashes": {"sources": "docs"}}, "'crashes.sources.0'"),
        ({"libraries": {"torch": {}, "PyTorch": {}}}, "names 'torch' twice"),
        ({"libraries": {"jax": {"wheel": "no/such-*.whl"}}}, "there is no file no/such-*.whl"),
        ({"libraries": {"jax": {"wheel": str(CONFIG / "*.yaml")}}}, "files match"),
        ({"libraries": {"jax": {"wheel": "a.whl", "python": "/bin/sh"}}}, "both `python` and `wheel`"),
        ({"libraries": {"jax": {"wheel": "https://me:secret@localhost/a.whl"}}}, "no file https:/****@localhost/a.whl"),
        ({"libraries": {"next": {"like": "jaxx"}}}, "Did you mean 'jax'?"),
        ({"known": "no/such.yaml"}, "'known': there is no file"),
        ({"seed": -1}, "'seed'"),
    ],
)
def test_bad_config_names_its_cause(overrides, message):
    with pytest.raises(OpjuryError) as error:
        load_settings(CONFIG, overrides)
    assert message in str(error.value)


ALIAS_BOMB = "k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))
MERGE_BOMB = "k0: &k0 {x: 1}\n" + "".join(f"k{n + 1}: &k{n + 1} {{<<: [{f'*k{n}, ' * 9}]}}\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 3000, "nested more than 32 deep"),
        ("[" * 100 + "]" * 100, "nested more than 32 deep"),
        ("a: &a [*a]", "holds itself"),
        (ALIAS_BOMB, "aliases spelt out"),
        (MERGE_BOMB, "aliases spelt out"),
        ("? [a, {b: c}]\n: d", "a list or a mapping as a key"),
        ("a: !!bool perhaps", "does not fit its tag"),
        ("a: !!int [1]", "expected a scalar"),
        ('a: "\\UFFFFFFFF"', "an escape that is out of range"),
        ("%YAML 1.9\n---\na: b", "a directive"),
        (b"a: \xff", "unacceptable character"),
        ("a: 1\na: 2", 'duplicate key "a" (line 2, column 1)'),
    ],
    ids=lambda each: repr(each[:20]),
)
def test_pathological_yaml_gets_an_ordinary_message(text, message):
    with pytest.raises(OpjuryError, match=r"^my\.yaml is not valid YAML: ") as error:
        parse(text, "my.yaml")
    assert message in str(error.value)


@pytest.mark.parametrize("text", ["9" * 5000, "2024-13-45", "0x_", "012", "2.10"], ids=lambda each: each[:10])
def test_what_only_looks_like_a_number_or_a_date_stays_text(text):
    assert parse(f"a: &same {text}\nb: [*same, -12]", "my.yaml") == {"a": text, "b": [text, -12]}


def test_operations_go_by_name_or_alias():
    assert [each.name for each in select(["reduce_sum", "sum"])] == ["sum"]
    with pytest.raises(OpjuryError, match=r"Unknown operation 'erfinvv'\. Did you mean 'erfinv'"):
        select(["erfinvv"])
    with pytest.raises(OpjuryError, match="only without `only_operations`"):
        select(["byte@unary"])


@pytest.mark.parametrize("typed", ["torch,jax", " JAX, PyTorch,", ["jax", "torch", "jax"]])
def test_a_list_is_a_list_or_a_string(typed):
    assert list(load_settings(CONFIG, {"only_libraries": typed}).selected) == ["torch", "jax"]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    folder = shutil.copytree(CONFIG, tmp_path / "config")
    saved = folder / "config.yaml"
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert load_settings(folder, {}) == load_settings(CONFIG, {})


def test_a_second_version_has_the_firsts_keys_and_budgets():
    libraries = {"PyTorch": {"version": "2.10"}, "next": {"like": "Torch", "version": "2.11"}}
    settings = load_settings(CONFIG, {"preset": "full", "libraries": libraries})
    first, second = settings.libraries["torch"], settings.libraries["next"]
    assert (first.version, second.version, second.namespaces) == ("2.10", "2.11", first.namespaces)
    assert stage_settings("screen", settings, "next", "compiled") == stage_settings(
        "screen", settings, "torch", "compiled"
    )


def test_a_nightly_wheel_is_installed_by_its_own_name_and_keeps_the_releases(tmp_path):
    wheel = tmp_path / "jax_nightly-0.11.dev1-py3-none-any.whl"
    wheel.touch()
    jax = load_settings(CONFIG, {"libraries": {"jax": {"wheel": str(tmp_path / "*.whl")}}}).libraries["jax"]
    assert (jax.package, jax.version) == ("jax", "0.11.dev1")
    assert (
        plan_environment("jax", jax, PINS, tmp_path, "cuda").requirements[0]
        == f"jax-nightly[cuda13] @ {wheel.as_uri()}"
    )


def test_a_key_overrides_its_preset_and_leaves_the_rest():
    search = load_settings(CONFIG, {"preset": "Paper", "search": {"seconds": 1}}).search
    assert (search.seconds, search.delta, search.restart_after) == (1, 0.001, 20)


def test_a_budget_of_mutants_overrules_the_presets_exceptions():
    settings = load_settings(CONFIG, {"preset": "full", "crashes": {"cases": 7, "cases_by_library": {"JAX": 3}}})
    assert [settings.crashes_of(name).cases for name in ("torch", "jax")] == [7, 3]


def test_a_second_version_has_the_budgets_of_the_first_unless_it_has_its_own():
    gradients = {"signatures": 9, "by_library": {"jax": 2, "last": 4}}
    libraries = {"next": {"like": "jax"}, "last": {"like": "jax"}}
    settings = load_settings(CONFIG, {"libraries": libraries, "gradients": gradients})
    assert [settings.budget_of(name, "gradient").signatures for name in ("torch", "next", "last")] == [9, 2, 4]


@pytest.mark.parametrize("preset", ["quick", "full", "paper"])
def test_presets_name_real_operations(preset):
    assert len(select(load_settings(CONFIG, {"preset": preset}).only_operations)) >= 20


def test_every_key_is_documented():
    page = (CONFIG / "README.md").read_text()
    assert [key for section in Section.__subclasses__() for key in section.model_fields if f"{key}`" not in page] == []
    assert Settings in Section.__subclasses__()


def test_a_job_is_told_only_what_it_uses():
    one, other = (load_settings(CONFIG, {"seed": seed}) for seed in (1, 2))
    assert job_for("record", one) == job_for("record", other)
    assert job_for("search", one) != job_for("search", other)


def test_shipped_pins_serve_only_their_release(tmp_path):
    settings = load_settings(CONFIG, {})
    for name, library in settings.libraries.items():
        assert any(line.startswith("numpy==") for line in plan_environment(name, library, PINS, tmp_path).requirements)
    jax = settings.libraries["jax"]
    newer = plan_environment("jax", jax.model_copy(update={"version": "9.9"}), PINS, tmp_path)
    assert newer.requirements == ["jax==9.9", "absl-py", "optax"]
    assert newer.python != plan_environment("jax", jax, PINS, tmp_path).python


@pytest.mark.real
def test_a_version_that_cannot_be_installed_is_named(tmp_path):
    jax = load_settings(CONFIG, {"libraries": {"jax": {"version": "0.10.91"}}}).libraries["jax"]
    with pytest.raises(OpjuryError, match=r"(?s)Cannot install jax \(jax==0\.10\.91\).*nearest.*0\.\d+"):
        ensure_built(plan_environment("jax", jax, PINS, tmp_path))
    assert not list(tmp_path.rglob("complete"))
