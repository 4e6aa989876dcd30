"""One small campaign on all seven libraries, at the shipped pins."""

import json

import pytest
from planted import read_lines, snakemake

pytestmark = pytest.mark.real
LIBRARIES = {"torch", "tensorflow", "keras", "jax", "paddle", "mindspore", "chainer"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    operations = ["erfinv", "isclose", "toeplitz", "i0", "matmul", "gelu", "i1", "remainder"]
    budgets = {"search": {"cases": 32}, "sweeps": {"signatures": 8}, "compiled": {"signatures": 1}}
    done = snakemake(folder, "differential", config={"only_operations": operations, **budgets})
    assert done.returncode == 0, done.stdout
    return folder / "results"


def blaming(results, api):
    findings = read_lines(results / "findings.jsonl")
    return [each for each in findings if api in each["apis"] and each["verdict"] in ("wrong", "inaccurate")]


def test_all_seven_are_matched(results):
    assert json.loads((results / "summary.json").read_text())["libraries"].keys() == LIBRARIES
    groups = {group["operation"]: group for group in read_lines(results / "groups.jsonl")}
    assert {api["library"] for api in groups["matmul"]["apis"]} == LIBRARIES
    assert all(api["outcomes"]["ok"] >= 10 for api in groups["matmul"]["apis"])


@pytest.mark.parametrize(
    ("api", "verdict", "failure_class"),
    [
        ("tensorflow.math.erfinv", "wrong", "real/ordinary/not-finite"),  # the XAMT paper's three listings
        ("keras.ops.isclose", "wrong", "real/non-finite/value"),
        ("jax.scipy.linalg.toeplitz", "wrong", "real/non-finite/nan"),
        ("torch.special.i0", "inaccurate", "real/large/infinite"),  # which every library gets wrong alike
    ],
)
def test_known_defects_are_found(results, api, verdict, failure_class):
    assert (verdict, failure_class) in [(each["verdict"], each["failure_class"]) for each in blaming(results, api)]


def test_keras_is_linked_to_tensorflow(results):
    (tensorflow,) = [each for each in blaming(results, "tensorflow.math.erfinv") if each["verdict"] == "wrong"]
    assert tensorflow["id"] in [each["same_as"] for each in blaming(results, "keras.ops.erfinv")]


@pytest.mark.parametrize("api", ["torch.matmul", "jax.numpy.matmul", "jax.nn.gelu"])
def test_rounding_and_documented_defaults_are_not_blamed(results, api):
    assert [each["title"] for each in blaming(results, api) if each["trigger"] == "ordinary"] == []


def test_every_script_failed_in_a_fresh_fork(results):
    assert [each["title"] for each in read_lines(results / "findings.jsonl") if each["flaky"]] == []


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real crashes")
    patterns = "*.lu_unpack *.ctc_loss *.CTCLoss *.AudioSpectrogram *.audio_spectrogram *.index_fill *.softmax"
    settings = {"apis": patterns.split(), "sources": "catalog,examples,schemas", "cases": 2000, "parts": 1}
    done = snakemake(folder, "crashes", "verify", config={"preset": "full", "crashes": settings})
    assert done.returncode == 0, done.stdout
    return folder / "results"


def test_all_seven_are_mutated(crashes):
    assert {each["library"] for each in read_lines(crashes / "seeded_apis.jsonl") if each["fuzzed"]} == LIBRARIES


@pytest.mark.parametrize(
    ("api", "wrapper", "place"),
    [
        ("torch.lu_unpack", "torch.ops.aten.lu_unpack", "at::native::unpack_pivots_cpu_kernel"),
        ("torch.nn.CTCLoss", "torch.nn.functional.ctc_loss", "at::native::ctc_loss_cpu_template"),
        ("tensorflow.raw_ops.AudioSpectrogram", "tensorflow.python.ops.gen_audio_ops.audio_spectrogram", None),
        ("paddle.index_fill", "paddle.Tensor.index_fill", None),
    ],
)
def test_known_crashes_are_found_once_for_all_wrappers(crashes, api, wrapper, place):
    findings = read_lines(crashes / "findings.jsonl")
    (finding,) = [each for each in findings if api in each["apis"] and each["failure_class"] == "memory fault"]
    assert wrapper in finding["apis"]
    assert place in (None, finding["place"])


def test_every_library_is_differentiated_and_all_but_chainer_compiled(results):
    # JAX's two signatures leave forward mode and second derivatives to elementwise operations.
    groups = [group for group in read_lines(results / "groups.jsonl") if group["operation"] in ("matmul", "erfinv")]
    ran = {(api["library"], mode) for group in groups for api in group["apis"] for mode in api["modes"]}
    assert ran >= {(library, mode) for library in LIBRARIES for mode in ("reverse", "second")}
    assert {library for library, mode in ran if mode == "forward"} == {"torch", "tensorflow", "jax"}
    assert {library for library, mode in ran if mode == "compiled"} == LIBRARIES - {"chainer"}


def test_a_wrong_gradient_and_a_wrong_compiled_value_are_found(results):
    (bessel,) = [each for each in blaming(results, "tensorflow.math.bessel_i1") if each["mode"] == "reverse"]
    assert (bessel["kind"], bessel["actual"], bessel["expected"]) == ("gradient", "1.0", "0.5")
    assert "compiled" in [each["kind"] for each in blaming(results, "torch.remainder")]


def test_the_porting_guide_has_the_defaults_that_differ(results):
    groups = {group["operation"]: group for group in read_lines(results / "groups.jsonl")}
    defaults = {api["name"]: api["differing_defaults"] for api in groups["gelu"]["apis"]}
    assert defaults["jax.nn.gelu"] == ["approximate=True, which computes something else"]
    assert defaults["torch.nn.functional.gelu"] == ["approximate='none'"]
    assert "approximate=True, which computes something else" in (results / "report" / "index.html").read_text()


def test_a_raw_operators_crash_is_not_public_and_no_draft_names_our_rules(crashes):
    findings = read_lines(crashes / "findings.jsonl")
    scopes = {each["scope"] for each in findings if "tensorflow.raw_ops.AudioSpectrogram" in each["apis"]}
    assert scopes == {"developer"}
    assert not [path for path in (crashes / "drafts").glob("*.md") if "Orion" in path.read_text()]


def test_a_draft_quotes_the_docs_and_shows_who_is_right(results):
    (wrong,) = [each for each in blaming(results, "jax.scipy.linalg.toeplitz") if each["verdict"] == "wrong"]
    text = (results / wrong["draft"]).read_text()
    assert "> Construct a Toeplitz matrix" in text
    assert f"jaxlib {json.loads((results / 'summary.json').read_text())['libraries']['jax']['version']}" in text
