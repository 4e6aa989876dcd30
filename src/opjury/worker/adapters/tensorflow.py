"""The adapter for TensorFlow, in eager mode.

`worker/adapter.py` explains the names that it defines. In the templates of `modes`, `f` is the function under test,
`xs` its arguments, `w` the weights of its output (the cotangent) and `vs` the tangents of `xs`.
"""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from typing import Any

from opjury.calls.model import Call, Step
from opjury.calls.printing import Dialect
from opjury.worker.reflection import operand
from opjury.worker.threads import use_small_stacks

_REVERSE = """\
with tensorflow.GradientTape() as tape:
    tape.watch(xs)
    y = f(*xs)
result = [g if g is None else tensorflow.convert_to_tensor(g) for g in tape.gradient(y, xs, w)]"""
_FORWARD = """\
with tensorflow.autodiff.ForwardAccumulator(xs, vs) as accumulator:
    y = f(*xs)
result = accumulator.jvp(y)"""
_SECOND = """\
with tensorflow.GradientTape() as outer:
    outer.watch(xs)
    with tensorflow.GradientTape() as tape:
        tape.watch(xs)
        y = f(*xs)
    first = [tensorflow.convert_to_tensor(g) for g in tape.gradient(y, xs, w)]
result = [g if g is None else tensorflow.convert_to_tensor(g) for g in outer.gradient(first, xs, vs)]"""
_SPARSE = """\
y = f(*[tensorflow.sparse.from_dense(x) for x in xs])
result = tensorflow.sparse.to_dense(tensorflow.sparse.reorder(y)) if isinstance(y, tensorflow.SparseTensor) else y"""
DIALECT = Dialect(
    prelude=("import tensorflow",),
    tensor="tensorflow.constant({0})",
    dtype="tensorflow.{0}",
    to_bfloat16="tensorflow.cast({0}, tensorflow.bfloat16)",
    to_float32="tensorflow.cast({0}, tensorflow.float32)",
    to_numpy="np.asarray({0})",
    modes={
        "reverse": _REVERSE,
        "forward": _FORWARD,
        "second": _SECOND,
        "compiled": "compiled = tensorflow.function(f, jit_compile=True, autograph=False)",
        # By default it falls back on a loop where it has no rule, which would test nothing.
        "vmap": "result = tensorflow.vectorized_map(lambda xs: f(*xs), tuple(xs), fallback_to_while_loop=False)",
        "sparse": _SPARSE,
    },
    backends={
        "Grappler": "compiled = tensorflow.function(f, autograph=False{0})",
        "XLA": "compiled = tensorflow.function(f, jit_compile=True, autograph=False{0})",
    },
    faults={"Grappler": "Graph execution error"},  # it has the kernels that ran eagerly
    dynamic=", reduce_retracing=True",
    syntax={
        "cond": "tensorflow.cond({condition}, lambda: {then}, lambda: {otherwise})",
        "loop": "tensorflow.while_loop(lambda i, _: i < {count}, lambda i, carry: (i + 1, {body}), (0, {start}))[1]",
        "length": "tensorflow.shape({x})[{axis}]",
    },
    cuda=(
        'import os; os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"',
        'assert tensorflow.config.list_physical_devices("GPU"), "TensorFlow sees no GPU"',
        "tensorflow.config.experimental.enable_tensor_float_32_execution(False)",
    ),
)
INTERNAL_ERRORS = "^InternalError"
EXAMPLE_PRELUDE = ("import math, tensorflow as tf", "tf.random.set_seed(0)")
VARIABLES = ("tensorflow.Variable",)
# Matches the start of native utility functions' names. A crash in one is blamed on its caller:
# here XLA, and the classes for tensors, shapes, allocation, threads and checks that all kernels use.
HELPER_FRAMES = (
    r"xla::|tensorflow::(\w*TensorShape\w*|Tensor|TensorBuffer|OpKernel\w*|internal|functor|gtl|thread|Variant\w*"
    r"|shape_inference|TypedAllocator|\w*Device|data::DatasetOpKernel)::"
    r"|tensorflow::(Shard|GetTensor\w*|InternalAllocate\w*|\w*CheckOpString|Buffer::\w+)$"
)
_DTYPES = (
    "float32 int32 int64 float64 string bool complex64 uint8 quint8 qint8 qint32 complex128 uint32 uint64 int8 "
    "int16 uint16 float16 bfloat16 qint16 quint16"
)
_VARIABLE = Call("tensorflow.Variable", (), {}, then=(Step("handle", None, {}),))
_LITERALS = (bool, int, float, str, type(None))
_HANDLES = ("resource", "variant")  # the dtypes of tensors that stand for an object, which another op must make
# The kind of operand for each type of attribute. A "fixed" one takes only the values in its `options`.
_ATTRIBUTES = {
    "int": "int",
    "float": "float",
    "bool": "bool",
    "string": "str",
    "type": "dtype",
    "shape": "ints",
    "list(int)": "ints",
    "list(float)": "floats",
    "list(bool)": "bools",
    "list(string)": "strs",
    "list(type)": "dtypes",
    "list(shape)": "shapes",
    "tensor": "fixed",
    "func": "fixed",
    "list(func)": "fixed",
}


def after_fork() -> None:
    """Shrink threads' stacks. XLA and each tf.data iterator start a thread per core, and no variable prevents it."""
    use_small_stacks()


def device_of(tensor: Any) -> str:
    """Say where a tensor is. An operation with no GPU kernel silently runs on the CPU."""
    return "cuda" if "GPU" in tensor.device else "cpu"


def synchronise() -> None:
    sys.modules["tensorflow"].test.experimental.sync_devices()


def _names(numbers: Any) -> list[str]:
    """Name the dtypes that have these `DataType` enum numbers, the commonest first."""
    tensorflow = sys.modules["tensorflow"]
    return [name for name in _DTYPES.split() if getattr(tensorflow, name).as_datatype_enum in numbers]


def _allowed_dtypes(attribute: Any, kernels: list[Any]) -> list[str]:
    """List the dtypes that a type attribute allows and that have a kernel."""
    limits = [[each for each in kernel.constraint if each.name == attribute.name] for kernel in kernels]
    built = {number for limit in limits for each in limit for number in each.allowed_values.list.type}
    allowed = set(attribute.allowed_values.list.type or range(100))  # an empty list allows every `DataType` number
    return _names(allowed & built if all(limits) else allowed)


def _input(name: str, declared: Any, dtypes: dict[str, list[str]], operation: str) -> dict[str, Any]:
    fixed = sys.modules["tensorflow"].as_dtype(declared.type).name if declared.type else ""  # its one dtype, if any
    if fixed == "resource" and re.match("Resource|.*Variable|Stateful|Rng", operation):
        return operand(name, "tensor", keyword=True, group="T", dtypes=dtypes.get("T", ()), variable=_VARIABLE)
    if fixed in _HANDLES:
        return operand(name, "handles" if declared.number_attr else "handle", keyword=True, group=fixed)
    kind = "tensors" if declared.number_attr or declared.type_list_attr else "tensor"
    allowed = [fixed] if fixed else dtypes.get(declared.type_attr, ())
    return operand(name, kind, keyword=True, group=declared.type_attr, dtypes=allowed, quantiser="tensorflow.bitcast")


def _attribute(name: str, declared: Any, default: Any, dtypes: dict[str, list[str]]) -> dict[str, Any]:
    leaves = default if type(default) is list else [default]
    options = [default] if all(type(leaf) in _LITERALS for leaf in leaves) else []
    listed = [text.decode() for text in declared.allowed_values.list.s]
    kind = "fixed" if listed else _ATTRIBUTES.get(declared.type, "fixed")
    return operand(
        name,
        kind,
        keyword=True,
        options=options + listed,
        length=declared.minimum if kind == "ints" else 0,
        dtypes=dtypes.get(declared.name, ()),
    )


def operator_schemas(name: str, target: Any) -> list[dict[str, Any]]:
    """Describe a raw op from its OpDef, unless it lacks a CPU kernel or uses references, which eager mode lacks."""
    namespace, _, operation = name.rpartition(".")
    if namespace != "tensorflow.raw_ops":
        return []
    framework = "tensorflow.python.framework."
    definition = importlib.import_module(framework + "op_def_registry").get(operation)
    registered = importlib.import_module(framework + "kernels").get_registered_kernels_for_op(operation).kernel
    kernels = [kernel for kernel in registered if kernel.device_type in ("CPU", "DEFAULT")]
    if (
        definition is None
        or not kernels
        or any(each.is_ref for each in (*definition.input_arg, *definition.output_arg))
    ):
        return []
    dtypes = {each.name: _allowed_dtypes(each, kernels) for each in definition.attr if "type" in each.type}
    attributes = {each.name: each for each in definition.attr}
    parameters = list(inspect.signature(target).parameters.values())
    operands = [_input(p.name, each, dtypes, operation) for p, each in zip(parameters, definition.input_arg)]
    for each in parameters[len(operands) :]:
        if declared := attributes.get(each.name.rstrip("_")):
            operands.append(_attribute(each.name, declared, each.default, dtypes))
    made = [sys.modules["tensorflow"].as_dtype(each.type).name if each.type else "" for each in definition.output_arg]
    makes = made[0] if made and made[0] in _HANDLES else ""
    return [{"operands": operands, "makes": makes, "makes_several": len(made) > 1}]


def is_internal(name: str, docstring: str) -> bool:
    return name.startswith("tensorflow.raw_ops.")
