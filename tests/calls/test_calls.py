import ml_dtypes
import numpy as np

from opjury.calls import Tensor


def test_bfloat16_travels_as_bits():
    values = np.array([1.5, -3e38, np.inf], ml_dtypes.bfloat16)
    assert Tensor.of(values).array().tolist() == values.astype("float32").tolist()
    assert Tensor.of_bfloat16(values.astype("float32")) == Tensor.of(values)
