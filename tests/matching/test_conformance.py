"""The conformance test of adapters, on planted libraries whose adapters have one fault each."""

import json
import sys
from pathlib import Path

import pytest
from planted import Project, campaign_config, environment, plant, plant_two_devices

from opjury.config import Limits
from opjury.matching.conformance import check_adapter
from opjury.runtime.client import Worker

# These are right for `x * y` alone.
MODES = {
    "reverse": "result = [f(w, xs[1]), f(xs[0], w)]",
    "forward": "result = f(vs[0], xs[1]) + f(xs[0], vs[1])",
    "second": "result = [f(w, vs[1]), f(vs[0], w)]",
    "compiled": "compiled = f",
}


def remarks(folder, source="", **templates):
    planted = environment(folder, "demo")
    changes = f"DIALECT = DIALECT._replace(**{templates!r})\n"
    planted.adapter.write_text(planted.adapter.read_text() + changes + source)
    with Worker(planted, Limits()) as worker:
        found = list(check_adapter(worker))
    return {state: "\n".join(each.text for each in found if each.state == state) for state in ("problem", "note")}


def test_a_sound_adapter_has_only_notes(tmp_path):
    found = remarks(tmp_path, modes={"reverse": MODES["reverse"]})
    assert found["problem"] == ""
    assert "untested: bfloat16." in found["note"] and "forward mode (`forward`)" in found["note"]
    assert "`reverse`" not in found["note"] and "`swap_axes`" not in found["note"]


def test_right_modes_pass(tmp_path):
    assert remarks(tmp_path, modes=MODES)["problem"] == ""


NARROWING = "(lambda a: a.astype('float32') if a.dtype == 'float64' else a)({0})"


@pytest.mark.parametrize(
    ("templates", "problem"),
    [
        ({"tensor": NARROWING}, "A float64 tensor comes back as float32"),
        ({"tensor": "(lambda a: a.astype('float32').astype(a.dtype))({0})"}, "The round trip of float64 gives"),
        ({"tensor": "missing({0})"}, "The round trip of float32 ends as error: NameError"),
        ({"to_bfloat16": "{0}"}, "A bfloat16 tensor comes back as float32"),
        ({"dtype": "demo.{0}"}, "The dtype `demo.float32` ends as error: AttributeError"),
        ({"dtype": "np.float32"}, "The dtype `np.float32` ends as error: AssertionError"),
        ({"swap_axes": "{0}"}, "A transposed tensor gives"),
        ({"own_empty": "{0}.ravel()"}, "An empty tensor gives"),
        ({"own_empty": "demo.os.abort()"}, "An empty tensor ends as crash"),
        ({"cuda": ("pass",)}, "needs `device_of`"),
        ({"modes": {"backward": ""}}, "`backward` is no mode"),
        ({"modes": {"reverse": "result = xs[::-1]"}}, "The mode `reverse` of `x * y` gives"),
        ({"modes": {"forward": "result = f(*vs)"}}, "The mode `forward` of `x * y` gives"),
        ({"modes": {"second": MODES["reverse"]}}, "The mode `second` of `x * y` gives"),
        ({"modes": {"compiled": "compiled = demo.jit(f)"}}, "The mode `compiled` of `x * y` ends as error"),
        ({"modes": {"traced": "compiled = f", "compiled": "demo.jit(f)"}}, "The mode `compiled` of `x * y` ends as"),
    ],
)
def test_a_fault_is_a_problem(tmp_path, templates, problem):
    assert problem in remarks(tmp_path, **templates)["problem"]


def test_a_misspelt_name_is_a_problem_and_the_right_one_mends_it(tmp_path):
    assert "Did you mean `MISREAD_DTYPES`?" in remarks(tmp_path / "a", "MISREAD_DTYPE = ('float64',)")["problem"]
    found = remarks(tmp_path / "b", "MISREAD_DTYPES = ('float64',)", tensor=NARROWING)
    assert found["problem"] == "" and "untested: float64, bfloat16." in found["note"]


def doctor_says(folder, entry, *words):
    (folder / "opjury.yaml").write_text(json.dumps(campaign_config({"demo": entry}, cache=str(folder))))
    return " ".join(Project(folder, Path(sys.executable).with_name("opjury"))("doctor", *words, status=1).split())


@pytest.mark.parametrize(
    ("source", "said"), [("def afterfork(): pass", "Did you mean `after_fork`?"), ("MODELS = 1", "`MODELS` must be")]
)
def test_the_doctor_fails_on_a_broken_adapter(tmp_path, source, said):
    entry = plant(tmp_path, "demo")
    Path(entry["adapter"]).write_text(Path(entry["adapter"]).read_text() + source)
    output = doctor_says(tmp_path, entry)
    assert said in output and "Traceback" not in output


def test_the_doctor_gives_only_the_cause_of_a_missing_gpu(tmp_path):
    entry = plant_two_devices(tmp_path, "demo")
    (tmp_path / "gpu").unlink()
    output = doctor_says(tmp_path, entry, "device=cuda")
    assert "no usable GPU" in output and "Traceback" not in output and ", line " not in output
