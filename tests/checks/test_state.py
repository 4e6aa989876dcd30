"""The state check, on planted optimizers, schedules and metrics that are held to the catalog's own rules."""

import subprocess
import sys
from dataclasses import replace

import pytest
from planted import ROOT, environment

from opjury.campaign.runner import Runner
from opjury.campaign.stateful import StatefulRunner
from opjury.catalog.stateful import stateful_records
from opjury.catalog.stateful.steps import RESET, Stateful, Usage, trait
from opjury.config import load_settings
from opjury.generate.stateful.sequence import Construction, Constructor, StepSequence
from opjury.worker.user_code.numpy_adapter import DIALECT

LIBRARY = """
class Adam:
    late, forgets, fused_decays, eps_inside = 0, False, True, False

    def __init__(self, params, lr=0.01, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, fused=False, unknown=1):
        self.params, self.t, self.moments = params, 0, [[0 * p, 0 * p] for p in params]
        self.options = lr, beta1, beta2, eps, weight_decay * (self.fused_decays or not fused)

    def step(self, grads):
        self.t += 1
        lr, b1, b2, eps, decay = self.options
        for p, g, moments in zip(self.params, grads, self.moments):
            g = g + decay * p
            m, v = moments[:] = moments[0] + (1 - b1) * (g - moments[0]), moments[1] + (1 - b2) * (g * g - moments[1])
            m, v = m / (1 - b1 ** (self.t + self.late)), v / (1 - b2 ** (self.t + self.late))
            p -= lr * m / (np.sqrt(v + eps) if self.eps_inside else np.sqrt(v) + eps)

    def load(self, other):
        self.moments, self.t = other.moments, 0 if self.forgets else other.t

class OffByOne(Adam): late = 1
class Forgetful(Adam): forgets = True
class FusedWithoutDecay(Adam): fused_decays = False
class EpsInside(Adam): eps_inside = True

class Crashing(Adam):
    def step(self, grads):
        return ctypes.string_at(0) if self.options[-1] else super().step(grads)

class Refusing(Adam):
    def step(self, grads):
        raise NotImplementedError("only on a GPU")

class Error:
    def __init__(self): self.total = self.count = 0
    def update(self, y, p): self.total, self.count = self.total + abs(y - p).sum(), self.count + y.size
    def reset(self): self.__init__()

class MeanOfBatches(Error):
    def update(self, y, p): self.total, self.count = self.total + abs(y - p).mean(), self.count + 1

class HalfReset(Error):
    def reset(self): self.total = 0

def cosine(lr, T_max, eta_min=0.0):
    return lambda t: eta_min + (lr - eta_min) * np.cos(np.pi * min(t, T_max) / T_max / 2) ** 2

def dividing(lr, T_max, eta_min=0.0):
    return lambda t: cosine(lr, T_max, eta_min)(t) + 0 / (T_max - 1)
"""
OPTIMIZER = Usage(
    start="params = $tensors",
    construct="$api(params, $options)",
    make="optimizer = $built",
    step="optimizer.step(feed)\nresult.append([array(p) for p in params])",
    dtypes=("float32", "float64", "float16"),
    interruptions={"after loading": "saved = optimizer\n$make\noptimizer.load(saved)"},
)
METRIC = Usage(
    "metric = $built",
    "metric.update(*feed)\nresult.append([metric.total / metric.count])",
    interruptions={RESET: "metric.reset()"},
)
SCHEDULE = Usage("schedule = $built", "result.append([schedule(step)])")
USES = {"adam": OPTIMIZER, "absolute_error_metric": METRIC, "cosine_schedule": SCHEDULE}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = load_settings(ROOT / "config", {"stateful": {"sequences": 48}})
    with Runner.start([environment(tmp_path_factory.mktemp("state"), "demo", LIBRARY)], settings) as runner:
        tester = StatefulRunner(runner.context, runner.libraries["demo"])

        def run(name, api, *traits):
            done = tester.test(replace(stateful_records()[name], members=USES[name](f"demo.{api}", *traits)))
            return done["lines"][0], [(finding, script) for finding, script, *_ in done["published"]]

        yield run


@pytest.mark.parametrize(
    ("name", "api"), [("adam", "Adam"), ("absolute_error_metric", "Error"), ("cosine_schedule", "cosine")]
)
def test_what_is_right_is_judged_and_not_blamed(run, name, api):
    line, published = run(name, api)
    assert published == []
    assert line["outcomes"]["right"] >= 20


def test_a_line_has_the_defaults_and_what_was_not_varied(run):
    line, _ = run("adam", "Adam", trait("It is plain."))
    assert line["dtypes"] == ["float16", "float32", "float64"]
    assert (line["defaults"]["beta2"], line["differences"]) == (0.999, ["It is plain."])
    assert line["not_varied"] == ["params", "unknown"]


@pytest.mark.parametrize(
    ("name", "api", "verdict", "failure_class"),
    [
        ("adam", "OffByOne", "wrong", "value"),
        ("adam", "EpsInside", "wrong", "value"),
        ("adam", "Forgetful", "wrong", "differs, after loading"),
        ("adam", "FusedWithoutDecay", "wrong", "differs, fused, weight_decay"),
        ("adam", "Crashing", "crash", "SIGSEGV, weight_decay"),
        ("absolute_error_metric", "MeanOfBatches", "wrong", "differs"),
        ("absolute_error_metric", "HalfReset", "wrong", f"differs, {RESET}"),
        ("cosine_schedule", "dividing", "raises", "ZeroDivisionError: division by zero"),
    ],
)
def test_a_planted_fault_is_one_finding_whose_script_passes_once_it_is_mended(run, name, api, verdict, failure_class):
    _, ((finding, script),) = run(name, api)
    assert (finding["kind"], finding["verdict"], finding["failure_class"]) == ("state", verdict, failure_class)
    right = {"adam": "Adam", "absolute_error_metric": "Error", "cosine_schedule": "cosine"}[name]
    for source, fails in ((script, True), (script.replace(f"demo.{api}", f"demo.{right}"), False)):
        assert bool(subprocess.run([sys.executable, "-c", source], capture_output=True).returncode) == fails


def test_an_off_by_one_correction_is_shrunk_to_one_step_of_one_number(run):
    _, ((finding, _),) = run("adam", "OffByOne")
    assert finding["call"].count("np.array([") == 2
    assert "demo.OffByOne(params)" in finding["call"]


def test_a_documented_variant_is_held_to_its_own_rule(run):
    assert [each["symptom"] for each, _ in run("adam", "Adam", trait(decoupled=True))[1]] == ["value"]


@pytest.mark.parametrize(("api", "reason"), [("Refusing", "only on a GPU"), ("Absent", "cannot be found")])
def test_an_api_that_cannot_be_used_is_listed_with_the_reason(run, api, reason):
    line, published = run("adam", api)
    assert reason in line["untested"]
    assert published == []


def test_every_template_of_the_catalog_is_python():
    records = (each for each in stateful_records().values() if isinstance(each, Stateful))
    for record, member in ((each, member) for each in records for member in each.members):
        plain = StepSequence(Construction(Constructor(record, member, {}), {}), "float32", (), ((1,), (2,)))
        for manner in ("", *member.usage.manners):
            for interruption in ("", *member.usage.interruptions):
                source = replace(plain, manner=manner, interruption=interruption, at=1).source(DIALECT)
                assert compile(source, member.api, "exec")
