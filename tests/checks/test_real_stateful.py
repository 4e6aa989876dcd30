"""A small run of the `stateful` target on all seven libraries, at the shipped pins."""

import pytest
from planted import read_lines, snakemake

pytestmark = pytest.mark.real


def test_every_library_is_stepped_and_drawn_from_and_only_the_wrong_are_blamed(tmp_path):
    operations = ["adadelta", "inverse_time_schedule", "rprop", "random_trials", "random_laplace"]
    budgets = {"sequences": 12, "samplings": 2}
    done = snakemake(tmp_path, config={"only_operations": operations, "stateful": budgets})
    assert done.returncode == 0, done.stdout
    lines = read_lines(tmp_path / "results" / "stateful.jsonl")
    assert [line for line in lines if "untested" in line] == []
    right = {(line["library"], line["family"]) for line in lines if line["outcomes"].get("right")}
    assert len({library for library, family in right if family == "optimizer"}) == 7
    blamed = {each["apis"][0] for each in read_lines(tmp_path / "results" / "findings.jsonl")}
    assert {"optax.rprop", "paddle.Tensor.geometric_"} <= blamed
    assert blamed.isdisjoint({"torch.optim.Adadelta", "torch.optim.Rprop", "jax.random.laplace"})
