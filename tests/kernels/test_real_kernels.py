"""`opjury.check` on the real libraries. `scripts/benchmark-kernels` checks the whole zoo."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools.kernels import variables_with, verdicts

pytestmark = pytest.mark.real
# By file, each kernel with the words that its verdict must have.
KERNELS = {
    "triton": {
        "tanh": "right on",
        "tanh_without_mask": "is missing a mask",
        "atomic_sum_into_empty": "wrong value",
        "square_with_strided_cotangent": "wrong gradient in `x`",
    },
    "jax": {"leaky_relu": "in its gradients on 2", "leaky_relu_without_slope": "gradient in `x`"},
    "tensorflow": {"softplus_slope_overflows": "It gives nan. The right answer is"},
}


@pytest.mark.parametrize("file", KERNELS)
def test_kernels_get_their_known_verdicts(file):
    found = {each["name"]: each for each in verdicts(file, *KERNELS[file])}
    for name, words in KERNELS[file].items():
        assert found[name]["blamed"] == found[name]["wrong"] and words in found[name]["text"], found[name]["text"]


def test_a_user_s_own_tests_of_torch(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--import-mode=importlib", "test_user.py"]
    (tmp_path / "test_user.py").write_text((Path(__file__).parent / "zoo" / "user_tests.py").read_text())
    done = subprocess.run(command, cwd=tmp_path, env=variables_with("torch"), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
