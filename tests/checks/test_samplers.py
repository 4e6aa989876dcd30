"""The sampler check, on NumPy's Generator as it is and with planted faults, and its bounds against exact ones."""

import math
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from planted import ROOT, read_lines, snakemake
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from opjury.campaign.runner import Runner
from opjury.campaign.stateful import StatefulRunner
from opjury.catalog.stateful import members_of, stateful_records
from opjury.catalog.stateful.laws import Sampler
from opjury.checks.sampler.events import unlikely_event
from opjury.config import load_settings
from opjury.generate.stateful.samplings import is_valid, samplings
from opjury.oracles import dtypes
from opjury.oracles.frequencies import margin
from opjury.runtime.environments import environment_for
from opjury.worker.user_code import numpy_adapter

FAULTS = """
import numpy as np

class Faulty(np.random.Generator):
    def normal(self, loc, scale, size):
        return super().normal(loc, 1.02 * scale, size)
    def binomial(self, n, p, size):
        return super().binomial(n, np.minimum(1.02 * p, 1), size)
    def integers(self, low, high, size, dtype):
        return super().integers(low, max(high - 1, low + 1), size, dtype)
    def laplace(self, loc, scale, size):
        return loc + scale * super().laplace(size=(size[0], 1)) * np.ones(size)
    def gumbel(self, loc, scale, size):
        return np.random.Generator(np.random.PCG64()).gumbel(loc, scale, size)
    def logistic(self, loc, scale, size):
        return np.random.Generator(np.random.PCG64(0)).logistic(loc, scale, size)
    def beta(self, a, b, size):
        first, second = (super(Faulty, self).gamma(each, 1, size).astype("float32") for each in (a, b))
        return first / (first + second)
    def choice(self, a, size, replace=True, p=None):
        return super().choice(a, size, p=np.add(p, 1e-3 * replace) / (1 + 1e-3 * replace * len(p)))
    def permutation(self, length):
        items = list(range(length))
        for at in range(length):
            other = super().integers(length)
            items[at], items[other] = items[other], items[at]
        return np.array(items)
    def rayleigh(self, scale, size):
        return super().rayleigh(scale, size).ravel()

np.random.default_rng = lambda seed: Faulty(np.random.PCG64(seed))
"""
ADAPTER = """
from opjury.worker.user_code.numpy_adapter import DIALECT
DIALECT = DIALECT._replace(prelude=("import sys; sys.path.insert(0, {!r})", "import faults"))
"""


def config(adapter, **keys):
    entry = {"python": sys.executable, "adapter": str(adapter), "namespaces": ["numpy.linalg"]}
    return {"libraries": {"numpy": entry}, "only_libraries": ["numpy"], "preset": "full", **keys}


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samplers")
    (folder / "faults.py").write_text(FAULTS)
    (folder / "adapter.py").write_text(ADAPTER.format(str(folder)))
    return folder / "adapter.py"


@pytest.fixture(scope="module")
def faulty(adapter):
    settings = load_settings(ROOT / "config", config(adapter))
    with Runner.start([environment_for("numpy", settings)], settings) as runner:
        yield StatefulRunner(runner.context, runner.libraries["numpy"])


@pytest.mark.parametrize(
    ("name", "failure_class"),
    [
        ("normal", "distribution"),
        ("binomial", "distribution"),
        ("integer", "distribution"),
        ("permutation", "distribution"),
        ("laplace", "copies"),
        ("logistic", "copies"),
        ("gumbel", "unrepeatable"),
        ("beta", "NaN, small a"),
        ("category", "a category of probability zero, p"),
        ("without_replacement", "a repeat without replacement"),
        ("rayleigh", "shape"),
    ],
)
def test_a_planted_fault_is_found_and_its_script_passes_on_numpy(faulty, name, failure_class):
    published = faulty.test(stateful_records()[f"random_{name}"])["published"]
    (script,) = [script for finding, script, *_ in published if finding["failure_class"] == failure_class]
    done = subprocess.run([sys.executable, "-c", script.replace("import faults", "")], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_numpy_is_tested_and_not_blamed(tmp_path):
    done = snakemake(tmp_path, "stateful", config=config(numpy_adapter.__file__, seed=7))
    assert done.returncode == 0, done.stdout
    assert read_lines(tmp_path / "results" / "findings.jsonl") == []
    lines = read_lines(tmp_path / "results" / "stateful.jsonl")
    assert len(lines) > 30
    assert [line["api"] for line in lines if not line.get("outcomes", {}).get("right")] == []


def test_the_report_plots_the_draws_and_a_run_has_only_the_targets_with_work(tmp_path, adapter):
    keys = config(adapter, only_operations=["random_normal"])
    assert "names nothing that the target `crashes` tests" in snakemake(tmp_path, "crashes", config=keys).stdout
    done = snakemake(tmp_path, config=keys)
    assert done.returncode == 0, done.stdout
    assert [path.stem for path in (tmp_path / "results" / "work" / "branches").iterdir()] == ["stateful"]
    (finding,), (draws,) = (read_lines(tmp_path / "results" / f"{name}.jsonl") for name in ("findings", "draws"))
    assert (finding["kind"], draws["id"]) == ("random", finding["id"])
    assert sum(draws["drawn"]) == pytest.approx(1) == sum(draws["expected"])
    chromium = shutil.which("chromium") or pytest.skip("`chromium` is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        address = (tmp_path / "results" / "report" / "index.html").as_uri()
        page.goto(f"{address}#{finding['id']}")
        expect(page.locator("rect.drawn")).to_have_count(len(draws["drawn"]))
        page.goto(f"{address}#operations")
        expect(page.locator("table.porting")).to_contain_text("random_normal")


@pytest.mark.parametrize("total", [50, 30_000, 1_800_000])
@pytest.mark.parametrize("chance", [1e-6, 0.01, 0.5, 0.999])
def test_a_margin_is_as_safe_as_it_claims(total, chance):
    low, high = margin(total, chance, chance, math.log(1e9))
    exact = stats.binom(total, chance)
    assert max(exact.cdf(low - 1), exact.sf(high)) < 1e-9
    assert high - low < 14 * exact.std() + 20


@pytest.mark.parametrize("dtype", dtypes.FLOATS)
@pytest.mark.parametrize("law", [stats.norm(64, 0.5), stats.gamma(2**-6), stats.beta(0.01, 0.02), stats.poisson(500)])
def test_rounding_to_a_dtype_is_no_bias(dtype, law):
    draws = law.rvs(200_000, random_state=0).astype("float64").astype(dtype).astype("float64")
    assert unlikely_event("x", law, draws, dtypes.precision(dtype), 1, 1e-3) is None
    assert unlikely_event("x", law, np.sort(draws)[: len(draws) // 4], dtypes.precision("float32"), 1, 1e-9)


def test_every_line_of_the_catalog_is_python_on_valid_parameters():
    for record in (each for each in stateful_records().values() if isinstance(each, Sampler)):
        for member in record.members:
            (plain,) = samplings(record, member, 0, 1, True, False)
            assert is_valid(plain), member.line
            assert compile(replace(plain, calls=1).source(numpy_adapter.DIALECT), member.api, "exec")
            assert plain.summary().startswith(f"{member.api}(")
            assert member in members_of(record, member.api.partition(".")[0])
