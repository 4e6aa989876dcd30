"""A program of several statements runs, shrinks and prints through the same code as one call."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
from planted import environment

from opjury.calls import Call, Program, Ref, Tensor
from opjury.calls.printing import print_program
from opjury.campaign.runner import Runner
from opjury.checks.protocol import Candidate, Check, Explanation, Identity, Observation
from opjury.config import StageSettings
from opjury.oracles.failures import Bucket, Failure
from opjury.triage.publish import triage

# `tanh` is wrong only on an array that `exp` has made.
LIBRARY = """
_made = []

def exp(x):
    _made[:] = [_real(np.exp, x)]
    return _made[0]

def tanh(x):
    return _real(np.tanh, x) * (np.nan if _made and x is _made[0] else 1)

def halves(x):
    return x / 2, x / 2

def add(x, y):
    return x + y
"""
VALUES = np.linspace(0.1, 2, 35, dtype="float32").reshape(5, 7)
PROGRAM = Program(
    (
        Tensor.of(VALUES),
        Call("lib.halves", (Ref(0),), {}),
        Call("lib.log", (Ref(0),), {}),
        Call("lib.exp", (Ref(1, (1,)),), {}),
        Call("lib.tanh", (), {"x": Ref(3)}),
        Call("lib.add", (Ref(4), Ref(0)), {}),
    )
)


@dataclass(frozen=True)
class NoNaN(Check):
    names, operation = ("lib.tanh",), "tanh"

    @property
    def library(self):
        return self.context.libraries["lib"]

    def lower(self, input):
        return input

    def examine(self, input, conditions):
        (outcome,) = self.worker.run([input])
        if outcome.status == "ok" and np.isnan(outcome.values[0].array()).any():
            yield Observation(self, input, Failure("wrong", "nan", "ordinary"), input, outcome)

    def identity(self, seen):
        return Identity("lib", "tanh", "value", "nan")

    def explain(self, seen, identity):
        return Explanation("A program gives NaN", "No step of it can.")

    def assertions(self, seen):
        statements, result = print_program(seen.program, self.library.dialect)
        return [*statements, f"assert not np.isnan({result}).any()"]


def test_a_program_returns_its_outputs_as_its_printed_form_does(tmp_path):
    program = PROGRAM._replace(outputs=(Ref(1, (0,)), Ref(2)))
    with Runner.start([environment(tmp_path, "lib", LIBRARY)], StageSettings()) as runner:
        (outcome,) = runner.pool["lib"].run([program])
        dialect = runner.libraries["lib"].dialect
    np.testing.assert_allclose([each.array() for each in outcome.values], [VALUES / 2, np.log(VALUES)], atol=1e-6)
    statements, result = print_program(program, dialect)
    script = "\n".join(
        ["import numpy as np", *dialect.prelude, *statements, f"print(np.array({result}).tobytes().hex())"]
    )
    printed = subprocess.check_output([sys.executable, "-B", "-c", script], text=True)
    assert bytes.fromhex(printed) == b"".join(each.data for each in outcome.values)


def test_a_failing_program_is_shrunk_to_the_statements_that_matter(tmp_path):
    with Runner.start([environment(tmp_path, "lib", LIBRARY)], StageSettings()) as runner:
        bucket = Bucket("lib.tanh", "float32", "wrong", "nan", "ordinary")
        ((finding, script, _, _),) = triage(
            [Candidate(NoNaN(runner.context, symptom="nan"), bucket, [PROGRAM])]
        ).published
    assert finding.call.splitlines() == [
        't0 = np.array([[1.0, 1.0], [1.0, 1.0]], dtype="float32")',
        "r1 = lib.exp(t0)",
        "lib.tanh(x=r1)",
    ]
    assert b"AssertionError" in subprocess.run([sys.executable, "-B", "-c", script], capture_output=True).stderr
