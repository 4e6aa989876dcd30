"""Whole programs on real compilers, at the shipped pins."""

import random
from contextlib import contextmanager

import numpy as np
import pytest
from planted import ROOT

from opjury.campaign.runner import Runner
from opjury.catalog import select
from opjury.checks.program.check import ProgramCheck
from opjury.checks.program.screening import ProgramScreening
from opjury.checks.protocol import Candidate
from opjury.config import load_settings
from opjury.generate.programs.draft import Draft
from opjury.generate.programs.generator import ProgramGenerator
from opjury.generate.programs.graph import Graph
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.oracles.failures import Bucket
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved
from opjury.triage.publish import triage

pytestmark = pytest.mark.real


@contextmanager
def started(name):
    settings = load_settings(ROOT / "config", {})
    with Runner.start([resolved(environment_for(name, settings))], settings) as runner:
        yield runner, Vocabulary(runner.libraries[name], select(["tanh"])), runner.pool[name]


def test_a_rewrite_that_loses_a_tie_is_shrunk_and_published():
    with started("tensorflow") as (runner, vocabulary, worker):
        d = Draft(vocabulary, worker, random.Random(0), "values")
        x = d.operator("subtract", d.input([np.array([[7, 4, -4, 10], [6, 9, 8, 7]], "float32")] * 2), 5)
        output = d.call("sum", x=d.call("argmin", x=d.call("relu", x=x), axis=-1), axis=None)
        graph = Graph(tuple(d.builder.nodes), (output,))
        check = ProgramCheck(runner.context, vocabulary, "Grappler", graph, symptom="value")
        (published,) = triage([Candidate(check, Bucket("", "", "wrong", "value", "ordinary"), [graph])]).published
    finding = published.finding
    assert (finding.kind, finding.operations, finding.statements) == ("program", ["argmin", "relu"], 2)
    assert finding.backends == {"Grappler": "fails", "XLA": "passes"}


def test_a_wrong_compiled_backward_pass_is_judged_by_the_references():
    with started("torch") as (runner, vocabulary, worker):
        d = Draft(vocabulary, worker, random.Random(0), "backward")
        scattered = d.call("diagonal_scatter", x=d.tensor((3, 3)), updates=d.tensor((3,)))
        output = d.call("sum", x=scattered, axis=None)
        graph = Graph(tuple(d.builder.nodes), (output,), is_backward=True)
        seen = ProgramCheck(runner.context, vocabulary, "inductor", graph, symptom="value").observe(graph)
    assert (seen.failure.expected, seen.failure.actual) == (1, 0)


@pytest.mark.parametrize("name", ["jax", "paddle", "mindspore"])
def test_programs_are_generated_and_judged(name):
    with started(name) as (_, vocabulary, worker):
        tally = ProgramScreening(vocabulary.library, worker, ProgramGenerator(vocabulary, worker, 0)).screen(range(3))
    assert tally.outcomes["right"] and tally.operations["tanh"]
