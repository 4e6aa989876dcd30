"""Records for tests that need no run."""

from opjury.store.findings import Finding

TEXTS = dict.fromkeys(("title", "failure_class", "symptom", "trigger", "call", "expected", "actual", "why"), "")


def finding(id="012345670123", **fields):
    plain = {"verdict": "wrong", "kind": "value", "library": "torch", "operation": "i0", "operations": ["i0"]}
    plain |= {"apis": ["torch.i0", "torch.special.i0"], "dtypes": ["float32"], "flaky": False, "occurrences": 1}
    return Finding(id=id, **TEXTS | plain | fields)
