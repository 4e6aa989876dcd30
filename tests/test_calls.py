import ast
import io
import os
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from planted import ROOT

from opjury.calls import Call, DType, Tensor, wire
from opjury.calls.printing import print_array, print_literal
from opjury.errors import OpjuryError
from opjury.store.archive import load_tensor, reading, writing

seeded = settings(derandomize=True, deadline=None, database=None)
ARRAYS = arrays.arrays(
    st.sampled_from(["float16", "float32", "float64", "complex64", "int64", "uint64", "bool"]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)


@seeded
@given(ARRAYS)
def test_a_call_survives_the_wire(array):
    call = Call("lib.f", ([Tensor.of(array)], 1j), {"dtype": DType("int8"), "axis": (0, None)})
    stream = io.BytesIO()
    wire.send(stream, call)
    stream.seek(0)
    received = wire.receive(stream)
    assert received == call
    assert received.args[0][0].array().tobytes() == array.tobytes()


@seeded
@given(ARRAYS)
def test_a_printed_array_has_the_same_values(array):
    again = eval(print_array(array))
    assert (again.dtype, again.shape) == (array.dtype, array.shape)
    np.testing.assert_array_equal(again, array)
    assert (np.signbit(again.real) == np.signbit(array.real)).all()


@seeded
@given(st.text())
def test_printed_text_stays_text(text):
    assert ast.literal_eval(print_literal((text,))) == (text,)


def test_bfloat16_travels_as_bits():
    values = np.array([1.5, -3e38, np.inf], ml_dtypes.bfloat16)
    assert Tensor.of(values).array().tolist() == values.astype("float32").tolist()
    assert Tensor.of_bfloat16(values.astype("float32")) == Tensor.of(values)


@pytest.mark.parametrize("payload", [pickle.dumps(os.getcwd), b"\x80\x04garbage", b""])
def test_a_message_of_anything_else_is_refused(payload):
    with pytest.raises(wire.WireError):
        wire.decode(payload)


def test_an_oversized_message_is_refused_before_it_is_read():
    with pytest.raises(wire.WireError, match="over the limit"):
        wire.read_frame(io.BytesIO(b"\xff" * 16))


def test_an_archive_keeps_tensors_and_refuses_damage(tmp_path):
    tensor, path = Tensor.of(np.eye(2), "transposed"), tmp_path / "shard.h5"
    with writing(path) as archive:
        archive["doc"] = [tensor, tensor]
    with reading(path) as archive:
        assert [load_tensor(row) for row in archive["doc"]] == [tensor, tensor]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OpjuryError, match=r"Cannot read .*shard\.h5"), reading(path):
        pass


def test_a_failed_job_leaves_no_file(tmp_path):
    with pytest.raises(KeyError), writing(tmp_path / "shard.h5") as archive:
        archive["missing"]
    assert not list(tmp_path.iterdir())


LAYERS = [
    "errors",
    "calls",
    "worker",
    "config",
    "store",
    "runtime",
    "oracles",
    "catalog",
    "matching",
    "differential",
    "modes",
    "crashes",
    "triage",
    "report",
    "cli",
]


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_one_way(layer):
    for path in (ROOT / "src" / "opjury" / layer).rglob("*.py"):
        tree = ast.parse(path.read_text(), feature_version=(3, 9) if layer in ("calls", "worker") else (3, 11))
        modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        used = {module.split(".")[1] for module in modules if module.startswith("opjury.")}
        assert used <= set(LAYERS[: LAYERS.index(layer) + 1]), path
