"""The adapter for PyTorch.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`. ATen is PyTorch's C++
operator library, and a schema is the declaration of one overload of an operator.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

from opjury.calls.printing import Dialect
from opjury.worker.encoding import Invocation
from opjury.worker.reflection import Signature, operand, parameter
from opjury.worker.traced_code import run_each

_WATCH = "xs = [x.requires_grad_() for x in xs]\n"
DIALECT = Dialect(
    prelude=("import torch",),
    tensor="torch.as_tensor({0})",
    dtype="torch.{0}",
    to_bfloat16="{0}.to(torch.bfloat16)",
    to_float32="{0}.float()",
    to_numpy="{0}.numpy(force=True)",
    swap_axes="{0}.mT",
    own_empty="{0}.clone()",  # an empty tensor then has a null pointer, as torch's own do, and not NumPy's
    modes={
        "reverse": f"{_WATCH}result = torch.autograd.grad(f(*xs), xs, w, allow_unused=True)",
        "forward": "result = torch.func.jvp(f, tuple(xs), tuple(vs))[1]",
        "second": f"{_WATCH}first = torch.autograd.grad(f(*xs), xs, w, create_graph=True)\n"
        "result = torch.autograd.grad(sum((g * v).sum() for g, v in zip(first, vs)), xs, allow_unused=True)",
        # With a break in the graph, the call would run eagerly and pass for compiled.
        "compiled": "compiled = torch.compile(f, fullgraph=True)",
        "traced": 'compiled = torch.compile(f, fullgraph=True, backend="eager")',
        "vmap": "result = torch.func.vmap(f)(*xs)",
        "vmap_last": "result = torch.func.vmap(f, in_dims=-1)(*xs)",
        "sparse": "result = f(*[x.to_sparse() for x in xs]).to_dense()",
        "csr": "result = f(*[x.to_sparse_csr() for x in xs]).to_dense()",
        "threads": "torch.set_num_threads(2)\ntry:\n    result = f(*xs)\nfinally:\n    torch.set_num_threads(1)",
    },
    views={"expanded": "(whole := {0})[:1].expand_as(whole)", "channels_last": "{0}.movedim(-1, 1)"},
    variable="{0}",
    backends={
        "eager": 'compiled = torch.compile(f, fullgraph=True, backend="eager"{0})',
        "aot_eager": 'compiled = torch.compile(f, fullgraph=True, backend="aot_eager"{0})',
        # Inductor writes other kernels for several threads, and a worker has one.
        "inductor": "torch.set_num_threads(1)\ncompiled = torch.compile(f, fullgraph=True{0})",
    },
    faults=dict.fromkeys(("eager", "aot_eager", "inductor"), "^AssertionError"),
    dynamic=", dynamic=True",
    storage="{0}.untyped_storage().data_ptr()",
    keeps_aliasing=True,
    syntax={"cond": "torch.cond({condition}, lambda: {then}, lambda: {otherwise})"},
    cuda=(
        'import os; os.environ["CUDA_LAUNCH_BLOCKING"] = "1"',
        'torch.set_default_device("cuda")',
        "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False",
        "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False",
        "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
    ),
)
INTERNAL_ERRORS = "^(InductorError|BackendCompilerFailed|InternalTorchDynamoError|TorchRuntimeError)"
EXAMPLE_PRELUDE = ("from torch import nn, Tensor", "import math, torch.nn.functional as F", "torch.manual_seed(0)")
# Small models, whose calls are traced as seeds: the valid calls that crash fuzzing mutates.
MODELS = (
    "torch.nn.Transformer(8, 2, 1, 1, 16)(torch.rand(3, 2, 8), torch.rand(4, 2, 8)).sum().backward()",
    "nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval().requires_grad_(False)(torch.rand(2, 3, 8))",
    *(f"nn.{kind}(3, 4, 2)(torch.rand(5, 2, 3))[0].sum().backward()" for kind in ("LSTM", "GRU", "RNN")),
)
# Constructors that are documented to trust their input: they may crash on indices that break their invariants.
UNCHECKED = r"sparse_\w+_tensor|with_dims_and_tensors"
# Matches the start of native utility functions' names. A crash in one is blamed on its caller:
# here the dispatcher, tensor classes and loops, and the kernels that copy, fill or call BLAS.
HELPER_FRAMES = (
    r"c10::|torch::|at::(TensorIterator|TensorBase|Tensor::|internal|parallel|_ops|vec|detail|impl|wrap|cpu::|meta::$)"
    r"|at::native::(\w+::)?(\w*copy_\w*|fill_\w*|clone|contiguous|zero_|cpublas::.*|DispatchStub.*|cpu_kernel\w*)$"
)
# Many functions import these at their first call, which takes seconds.
LAZY_IMPORTS = ("torch.fx.experimental.symbolic_shapes", "torch._dynamo")
_ATEN = "torch.ops.aten."
# The kind of operand for each type in a schema. Any other is "fixed": it takes only the values in its `options`.
_KINDS = {
    "Tensor": "tensor",
    "List[Tensor]": "tensors",
    "List[Optional[Tensor]]": "tensors",
    "ScalarType": "dtype",
    "int": "int",
    "List[int]": "ints",
    "float": "float",
    "number": "float",
    "bool": "bool",
    "str": "str",
    "List[float]": "floats",
    "List[number]": "floats",
    "List[bool]": "bools",
}
_SAMPLES_PER_OPERATION = 6


def after_fork() -> None:
    """Point Inductor at the compile cache that all jobs share."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["OPJURY_COMPILE_CACHE"]


def forget_graphs() -> None:
    """Empty the compiler's caches. What it has learnt from one program changes how it specialises the next."""
    sys.modules["torch"].compiler.reset()
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(prefix="graphs-")


def device_of(tensor: Any) -> str:
    return str(tensor.device.type)


def synchronise() -> None:
    sys.modules["torch"].cuda.synchronize()


def _pick_vector_instructions() -> None:
    """Let Inductor choose its vector instructions. It tries each set in a new interpreter that imports torch, which
    takes twenty seconds in all. So the compile cache keeps a mark for each trial that this C++ compiler has passed."""
    module = importlib.import_module("torch._inductor.cpu_vec_isa")
    trial = module.VecISA.check_build

    def remembered(instructions: Any, code: str) -> bool:
        key = module._get_isa_dry_compile_fingerprint(instructions.build_arch_flags()) + code
        mark = Path(os.environ["OPJURY_COMPILE_CACHE"], f"passed-{hashlib.sha256(key.encode()).hexdigest()}")
        if not mark.exists() and trial(instructions, code):
            mark.touch()
        return mark.exists()

    with mock.patch.object(module.VecISA, "check_build", remembered):
        module.pick_vec_isa()


def _link_with_gold() -> None:
    """Have g++ link with gold, if that is installed. GNU ld spends half of a small kernel's compile time on reading
    torch's symbols, and gold a fifth. g++ looks for `ld` in COMPILER_PATH first."""
    if gold := shutil.which("ld.gold"):
        os.environ["COMPILER_PATH"] = tempfile.mkdtemp(prefix="linker-")
        Path(os.environ["COMPILER_PATH"], "ld").symlink_to(gold)


def warm_compiler() -> None:
    """Make Inductor probe the processor and hash its own source now, and not again in each child."""
    after_fork()
    _link_with_gold()
    importlib.import_module("torch._inductor.compile_fx")
    importlib.import_module("torch._inductor.codecache").torch_key()
    _pick_vector_instructions()


def schemas(target: Any) -> list[Signature]:
    """Return a builtin's signatures, for matching. Reflection finds none, so they come from its ATen operator."""
    overloads = sys.modules["torch"]._C._jit_get_schemas_for_operator(f"aten::{getattr(target, '__name__', '')}")
    has_out = any(argument.is_out for overload in overloads for argument in overload.arguments)
    return [
        [
            parameter(
                "input" if argument.name == "self" else argument.name,
                "keyword" if argument.kwarg_only else "either",
                repr(argument.default_value) if argument.has_default_value() else None,
                "Tensor" in str(argument.type),
            )
            for argument in overload.arguments
        ]
        + ([parameter("out", "keyword", "None", True)] if has_out else [])
        for overload in overloads
        if not any(argument.is_out for argument in overload.arguments) and "name" not in overload.overload_name
    ]


def _has_tensor(schema: Any) -> bool:
    """Say whether a schema takes or returns a tensor. Those that do not are builtins of TorchScript's interpreter."""
    return "Tensor" in str(schema).partition("(")[2]


def hidden_names() -> list[str]:
    """List the native developer APIs, which no Python source file defines."""
    torch = sys.modules["torch"]
    qualified = sorted({schema.name for schema in torch._C._jit_get_all_schemas() if _has_tensor(schema)})
    return [
        *(f"torch.{name}" for name in dir(torch._C._VariableFunctions) if re.match(r"_[a-z]", name)),
        *(f"torch._C._nn.{name}" for name in dir(torch._C._nn) if not name.startswith("__")),
        *(_ATEN + name.removeprefix("aten::") for name in qualified if re.match(r"aten::_?[a-z]", name)),
    ]


def _operand(argument: Any) -> dict[str, Any]:
    declared = str(getattr(argument, "real_type", argument.type)).replace("SymInt", "int").replace("Scalar]", "number]")
    inner = re.sub(r"^Optional\[(.*)\]$", r"\1", declared)
    options = [argument.default_value] if argument.has_default_value() else []  # the default must come first
    if inner != declared:  # it is optional
        options.append(None)
    kind = _KINDS.get(inner, "fixed")
    return operand(argument.name, kind, argument.kwarg_only, options=options, length=argument.N or 0)


def operator_schemas(name: str, target: Any) -> list[dict[str, Any]]:
    """Describe an ATen operator's overloads, for crash fuzzing. Skip those for `out=` and for named dimensions."""
    if not name.startswith(_ATEN):
        return []
    return [
        {
            "operands": [
                _operand(each) for each in overload.arguments if not (each.kwarg_only and each.has_default_value())
            ]
        }
        for overload in sys.modules["torch"]._C._jit_get_schemas_for_operator(f"aten::{name[len(_ATEN) :]}")
        if _has_tensor(overload)
        and not any(argument.is_out for argument in overload.arguments)
        and "name" not in overload.overload_name.lower()
    ]


def trace_operators(watch: Callable[..., Any]) -> Any:
    """Return a context that passes each ATen call to `watch`. Operators call each other in C++, above all in backward
    passes, where no Python wrapper sees it."""

    class Watching(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # True would import the compiler

        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return watch(Invocation(_ATEN + operator.overloadpacket.__name__, args, kwargs or {}), operator)

    return Watching()


def _run_sample(function: Any, sample: Any) -> None:
    result = function(sample.input, *sample.args, **sample.kwargs)
    first = result[0] if isinstance(result, (list, tuple)) else result
    if first.requires_grad:
        first.backward(first.detach())


def _run_operation(info: Any) -> None:
    torch = sys.modules["torch"]
    supported = info.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in supported else min(supported, key=str)
    differentiable = info.supports_autograd and (dtype.is_floating_point or dtype.is_complex)
    samples = list(islice(info.sample_inputs("cpu", dtype, requires_grad=differentiable), 8 * _SAMPLES_PER_OPERATION))
    spread = samples[:: -max(1, len(samples) // _SAMPLES_PER_OPERATION)]
    run_each(partial(_run_sample, info.op, sample) for sample in spread)


def _run_module(info: Any) -> None:
    def run(sample: Any) -> None:
        made, given = sample.constructor_input, sample.forward_input
        info.module_cls(*made.args, **made.kwargs)(*given.args, **given.kwargs)

    settings = {"device": "cpu", "dtype": sys.modules["torch"].float32, "requires_grad": False, "training": True}
    run_each(
        partial(run, sample) for sample in islice(info.module_inputs_func(info, **settings), _SAMPLES_PER_OPERATION)
    )


def shipped_tests() -> list[Callable[[], None]]:
    """List a function for each entry of OpInfo and ModuleInfo, PyTorch's own test tables, that runs its samples."""
    operations = importlib.import_module("torch.testing._internal.common_methods_invocations").op_db
    modules = importlib.import_module("torch.testing._internal.common_modules").module_db
    return [*(partial(_run_operation, each) for each in operations), *(partial(_run_module, each) for each in modules)]


def is_internal(name: str, docstring: str) -> bool:
    """Tell whether a name has no documentation, as the operators have that `torch` exposes for its own use."""
    return not (docstring or name.endswith("__")) or name.startswith("torch.ops.")
