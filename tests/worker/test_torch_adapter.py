"""The set-up of Inductor in torch's adapter. The campaigns on the real libraries compile with it."""

import sys
from types import SimpleNamespace

from opjury.worker.adapters import torch


def test_a_passed_trial_of_vector_instructions_is_not_repeated_for_that_compiler(tmp_path, monkeypatch):
    tried, picked = [], []

    class VecISA(str):
        def build_arch_flags(self):
            return self

        def check_build(self, code):
            tried.append(self)
            return self == "avx2"

    inductor = SimpleNamespace(
        VecISA=VecISA,
        _get_isa_dry_compile_fingerprint=lambda flags: f"{inductor.compiler}={flags}",
        pick_vec_isa=lambda: picked.append([each for each in ("amx", "avx2") if VecISA(each).check_build("code")]),
    )
    monkeypatch.setitem(sys.modules, "torch._inductor.cpu_vec_isa", inductor)
    monkeypatch.setenv("OPJURY_COMPILE_CACHE", str(tmp_path))
    for compiler in ("g++ 12", "g++ 12", "g++ 13"):
        inductor.compiler = compiler
        torch._pick_vector_instructions()
    assert picked == [["avx2"]] * 3
    assert tried == ["amx", "avx2", "amx", "amx", "avx2"]
