"""The opt-in libraries, at the shipped pins."""

import numpy as np
import pytest
from planted import ROOT, read_lines, snakemake

from opjury.catalog import named
from opjury.catalog.cases import Structure
from opjury.catalog.values import ordinary_case
from opjury.config import load_settings
from opjury.matching.binding import Binding
from opjury.matching.discovery import discover
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for

pytestmark = pytest.mark.real


def test_the_early_overflow_of_mlxs_exp_is_found(tmp_path):
    config = {"only_libraries": "mlx", "only_operations": "exp", "modes": "value", "search": {"cases": 0}}
    done = snakemake(tmp_path, "differential", config=config)
    assert done.returncode == 0, done.stdout
    findings = read_lines(tmp_path / "results" / "findings.jsonl")
    (early,) = [each for each in findings if each["failure_class"] == "real/large/infinite"]
    assert "mlx.core.exp" in early["apis"] and "float32" in early["dtypes"] and not early["flaky"]


@pytest.mark.parametrize("name", ["keras_jax", "keras_torch"])
def test_keras_works_on_another_back_end(tmp_path, name):
    """In a cache of its own, with no bytecode: compiling all of torch's would take longer than the test."""
    settings = load_settings(ROOT / "config", {"cache": tmp_path})
    environment = environment_for(name, settings).model_copy(update={"used_once": True})
    with Worker(environment, settings.limits) as worker:
        binding = Binding(named("exp"), discover(worker).by_name[f"{name}:keras.ops.exp"])
        case = ordinary_case(Structure.drawn(named("exp"), "float32", plain=0), np.random.default_rng(0))
        (outcome,) = worker.run([binding.call(case)])
        (backend,) = worker.run([f"import keras; assert keras.backend.backend() == {environment.settings.built_on!r}"])
    assert (outcome.status, backend.status) == ("ok", "ok"), outcome.detail + backend.detail
    np.testing.assert_allclose(outcome.values[0].array(), np.exp(case.args["x"]), rtol=1e-5)
