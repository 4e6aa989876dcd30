from dataclasses import replace

import pytest
from planted import environment

from opjury.catalog import operations
from opjury.catalog.operation import Recipe, different
from opjury.catalog.values import canonical_cases
from opjury.config import Limits, Tolerance
from opjury.matching.apis import category_of, compatible, describe_api, normalise
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.discovery import discover
from opjury.matching.groups import Group, match, shards
from opjury.matching.recording import record
from opjury.matching.validation import Validation, validate
from opjury.runtime.client import Pool
from opjury.worker.reflection import from_docstring


@pytest.mark.parametrize(
    ("name", "normalised"),
    [
        ("a.MaxPool2D", "max_pool2d"),
        ("a.conv_2d", "conv2d"),
        ("a.gather_v2_eager_fallback", "gather"),
        ("a.ReLU", "re_lu"),
    ],
)
def test_names_are_normalised(name, normalised):
    assert normalise(name) == normalised


def test_the_category_filter_drops_only_obvious_mismatches():
    assert compatible(category_of(["lib.linalg.matmul"]), "general")
    assert not compatible(category_of(["lib.linalg.normalize"]), "nn")
    assert not compatible(category_of(["lib.image.transpose"]), "general")
    assert not compatible(category_of(["lib.random.gamma"]), "general")


def api(declaration):
    name = declaration.partition("(")[0]
    return describe_api(
        "lib", {"names": [f"lib.{name}"], "form": "function", "signatures": from_docstring(name, declaration)}
    )


def bound(operation, declaration, **args):
    binding = Binding(operations()[operation], api(declaration))
    case = canonical_cases(binding.operation)[0]
    case.args.update(args)
    case.wire_args.update(args)
    return binding.call(case) if binding.accepts(case) else None


def test_arguments_bind_by_role_and_control_parameters_are_left_alone():
    call = bound("sum", "sum(input, dim=None, keepdim=False, *, out=None, name=None)", axis=1, keepdims=True)
    assert (len(call.args), call.kwargs) == (1, {"dim": 1, "keepdim": True})


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("descending=False", True), ("ascending=True", False), ("direction='ASCENDING'", "DESCENDING")],
)
def test_inverse_encodings_are_translated(parameter, value):
    call = bound("sort", f"sort(x, axis=-1, {parameter})", descending=True)
    assert call.kwargs[parameter.partition("=")[0]] == value


def test_an_api_without_a_parameter_runs_only_its_neutral_value():
    assert bound("sum", "sum(x, axis=None)", keepdims=False) is not None
    assert bound("sum", "sum(x, axis=None)", keepdims=True) is None


def test_a_required_parameter_with_no_counterpart_is_a_reason_to_skip():
    with pytest.raises(Unbindable, match="requires `seed`"):
        bound("tanh", "tanh(x, seed)")


LIBRARIES = {
    "able": "",
    "baker": "",
    "offby": "def tanh(x): return np.tanh(x) + 0.5",
    "tuned": "def tanh(x, scale=2): return np.tanh(x * scale)",
    "needy": "def tanh(x, key): return np.tanh(x)",
    "sulky": "def tanh(x): raise NotImplementedError('not on CPU')",
    "fatal": "def tanh(x): os.abort()",
}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matching")
    with Pool([environment(folder, name, source) for name, source in LIBRARIES.items()], Limits()) as pool:
        yield pool


@pytest.fixture(scope="module")
def libraries(pool):
    return {name: discover(pool[name]) for name in LIBRARIES}


@pytest.fixture(scope="module")
def validated(pool, libraries):
    def run(**changes):
        operation = replace(operations()["tanh"], **changes)
        apis = {each.name: each for lib in libraries.values() for each in candidates(lib.apis, [operation])[operation]}
        recordings = {name: record(operation, each, pool[each.library]) for name, each in apis.items()}
        return validate(operation, apis, recordings, Tolerance())

    return run


def test_every_pair_is_classed_with_its_reason(validated):
    pairs = validated().pairs
    assert len(pairs) == 21
    assert [(pair.second, pair.outcome, pair.reason) for pair in pairs if pair.first == "able.tanh"] == [
        ("baker.tanh", "PASS", ""),
        ("offby.tanh", "REJECT", "values differ on canonical input 0"),
        ("tuned.tanh", "REJECT", "values differ on canonical input 0"),
        ("needy.tanh", "SKIP", "needy.tanh: it requires `key`, which the operation does not have"),
        ("sulky.tanh", "REJECT", "sulky.tanh: raises NotImplementedError: not on CPU"),
        ("fatal.tanh", "REJECT", "fatal.tanh: crash: SIGABRT"),
    ]


def test_a_mismatch_is_a_suspect_or_a_wrong_match(validated):
    result = validated()
    assert result.members == ["able.tanh", "baker.tanh"]
    assert list(result.suspects) == ["offby.tanh", "fatal.tanh"]
    assert result.excluded["tuned.tanh"].startswith("wrong match")
    assert list(result.excluded) == ["tuned.tanh", "needy.tanh", "sulky.tanh"]


def test_without_a_reference_an_outlier_leaves_and_the_others_stay(validated):
    result = validated(reference=None)
    assert result.members == ["able.tanh", "baker.tanh"]
    assert {"offby.tanh", "tuned.tanh"} <= result.suspects.keys()


def test_recipes_settle_what_binding_cannot(validated):
    result = validated(recipes=(Recipe("tuned.*", "Scaled.", fixed={"scale": 1}), different("offby.tanh", "Shifted.")))
    assert "tuned.tanh" in result.members
    assert result.excluded["offby.tanh"] == "wrong match: Shifted."


@pytest.mark.parametrize(
    ("recipes", "suspects"),
    [((), ["fatal.tanh"]), ((Recipe("offby.tanh", "It gives both."),), ["offby.tanh", "fatal.tanh"])],
)
def test_a_suspect_that_implements_another_operation_stays_if_the_record_names_it(
    validated, libraries, monkeypatch, recipes, suspects
):
    monkeypatch.setattr("opjury.matching.groups.named", lambda name: replace(operations()[name], recipes=recipes))
    other = Validation(operation="sinh", pairs=[], members=["offby.tanh", "fatal.tanh"], suspects={}, excluded={})
    tanh, _ = match(libraries, [validated(recipes=recipes), other], whole_catalog=False).groups
    assert list(tanh.suspects) == suspects


def test_a_groups_shard_does_not_depend_on_other_groups():
    pair, trio = Group(operation="exp", members=["a.f", "b.f"]), Group(operation="log", members=["a.g", "b.g", "c.g"])
    assert shards([pair], 4).items() <= shards([pair, trio], 4).items()
