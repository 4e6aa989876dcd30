"""The `programs` target, against a planted compiler."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from planted import campaign_config, plant, read_lines, snakemake
from planted_compiler import ADAPTER, LIBRARY

from opjury.calls import DType
from opjury.campaign.runner import Runner
from opjury.checks.program.check import ProgramCheck
from opjury.checks.program.reference import Composition
from opjury.config import LibrarySettings, StageSettings
from opjury.generate.programs.draft import Draft
from opjury.generate.programs.graph import Graph
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.runtime.environments import plan_environment

DEFECTS = ("copied views", "dropped relu", "stale scalar", "error")
OPERATIONS = ["relu", "exp", "sum", "argmin"]


def compiler(folder, name, defects=(), source=""):
    entry = plant(folder, name, f"DEFECTS = {defects!r}\n{LIBRARY}{source}")
    with Path(entry["adapter"]).open("a") as adapter:
        adapter.write(ADAPTER.format(name=name))
    return entry


def run(folder, libraries, **settings):
    config = campaign_config(libraries, only_operations=OPERATIONS, programs={"cases": 120}, **settings)
    done = snakemake(folder, "programs", config=config)
    assert done.returncode == 0, done.stdout
    return folder / config.get("results", "results")


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    libraries = {"faulty": compiler(folder, "faulty", DEFECTS), "sound": compiler(folder, "sound")}
    return folder, libraries, run(folder, libraries | {"plain": plant(folder, "plain")})


def classes(results):
    findings = read_lines(results / "findings.jsonl")
    return sorted((each["library"], each["failure_class"].partition(":")[0], each["id"]) for each in findings)


def test_each_symptom_of_a_defect_is_one_short_finding_and_other_rounding_is_none(campaign):
    findings = read_lines(campaign[2] / "findings.jsonl")
    assert [each[:2] for each in classes(campaign[2])] == [
        ("faulty", "jit/RuntimeError"),
        ("faulty", "jit/aliasing"),  # the copied views again
        ("faulty", "jit/value"),
        ("faulty", "jit/value"),
        ("faulty", "jit/value/Python scalars"),
    ]
    assert {each["kind"] for each in findings} == {"program"}
    assert max(each["statements"] for each in findings) <= 3
    assert all(each["backends"] == {"tracer": "passes", "jit": "fails"} for each in findings)
    assert ["faulty.relu", "faulty.argmin"] in [each["apis"] for each in findings]


def test_what_was_not_judged_is_counted(campaign):
    by_library = json.loads((campaign[2] / "summary.json").read_text())["programs"]["libraries"]
    sound = by_library["sound"]
    assert by_library["plain"] == {"untested": "the library has no compiler"}
    assert sum(sound["outcomes"].values()) == 120 and sound["outcomes"]["right"] > 60
    assert {text: count for text, count in sound["refusals"].items() if "at once" not in text} == {
        "jit: RuntimeError: INTERNAL: cumsum is not supported yet": sound["outcomes"]["refused"]
    }
    assert sound["rejections"]["it makes a NaN or an infinity"] and set(OPERATIONS) <= sound["operations"].keys()
    assert "the library has no compiler" in (campaign[2] / "report" / "index.html").read_text()


def test_another_seed_gives_the_same_ids(campaign):
    folder, libraries, results = campaign
    second = classes(run(folder, {"faulty": libraries["faulty"]}, seed=1, results="second"))
    assert len(second) >= 4 and set(second) <= set(classes(results))  # it may miss the rarest


def test_scripts_fail_until_the_compiler_is_repaired(campaign):
    folder, _, results = campaign

    def statuses():
        scripts = sorted(results.glob("repro/*.py"))
        return [subprocess.run([sys.executable, "-B", each], capture_output=True).returncode for each in scripts]

    assert statuses() == [1] * 5
    plant(folder, "faulty", f"DEFECTS = ()\n{LIBRARY}")
    assert statuses() == [0] * 5


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("statements")
    casting = """
def cast(x, dtype):
    return x if _state["compiling"] else Tensor(x.values.astype(dtype))
"""
    settings = LibrarySettings(**compiler(folder, "sound", source=casting))
    with Runner.start([plan_environment("sound", settings, folder, folder)], StageSettings()) as runner:
        yield runner


@pytest.fixture
def draft(runner):
    return Draft(Vocabulary(runner.libraries["sound"], []), runner.pool["sound"], random.Random(0), "values")


def given(draft, values, dtype="float32"):
    return draft.input([np.array(values, dtype)] * 2)


def comparison(runner, draft, output):
    graph = Graph(tuple(draft.builder.nodes), (output,))
    built = ProgramCheck(runner.context, draft.vocabulary, "jit", graph).build(graph)
    return built.compare("jit", built.run("jit"))


def test_rounding_before_a_jump_blames_nobody(runner, draft):
    third = draft.operator("divide", given(draft, range(1, 30)), 3)
    assert comparison(runner, draft, draft.call("floor", x=draft.operator("multiply", third, 3))) == ([], 2)


def test_a_cast_that_is_left_out_blames_nobody(runner, draft):
    half = draft.call("cast", x=given(draft, [1.0002, 2.0003]), dtype=DType("float16"))
    assert comparison(runner, draft, draft.call("ceil", x=draft.call("cast", x=half, dtype=DType("float32")))) == (
        [],
        2,
    )


def test_whole_numbers_are_exact_and_integers_wrap(draft):
    x, small = given(draft, [1, -2, 3]), given(draft, [13, 3], "int8")
    doubled = draft.call("ceil", x=draft.operator("add", x, x))
    wrapped = draft.call("abs", x=draft.operator("multiply", small, small))
    references = Composition(draft.builder, 0, set(range(len(draft.builder.nodes)))).values([doubled, wrapped])
    assert [(each.values.tolist(), each.allowed.any()) for each in references] == [
        ([2, -4, 6], False),
        ([87, 9], False),
    ]


def test_a_gradient_is_decided_only_away_from_a_kink(draft):
    x = given(draft, [0, 2])
    output = draft.operator("multiply", draft.call("abs", x=x), 3)
    replay = Composition(draft.builder, 0, set(range(len(draft.builder.nodes))))
    (_, at_kink), (slope, allowed) = (replay.slope(output, x, element) for element in (0, 1))
    assert at_kink > 6 and slope == pytest.approx(-6) and allowed < 0.1  # the second weight is -2


def test_a_write_shows_in_a_view_that_was_taken_before(draft):
    x = given(draft, [[1, 2], [3, 4]])
    column = draft.indexed(x, ":, 1")
    draft.operator("add", draft.indexed(x, "0"), 10, in_place=True)
    assert draft.builder.read(column).tolist() == [12, 4]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (lambda d, x: d.operator("divide", 1, x), "makes a NaN or an infinity"),
        (lambda d, x: d.operator("multiply", x, 1e7), "near overflow"),
        (
            lambda d, x: d.operator("add", d.indexed(x, "1:"), d.indexed(x, ":-1"), in_place=True),
            "writes to what it reads",
        ),
    ],
)
def test_what_a_compiler_may_change_is_no_part_of_a_program(draft, statement, reason):
    with pytest.raises(Rejected, match=reason):
        statement(draft, given(draft, [0, 1, 2, 3]))
