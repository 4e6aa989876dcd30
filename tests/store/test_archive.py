import numpy as np
import pytest

from opjury.calls import Tensor
from opjury.errors import OpjuryError
from opjury.store.archive import load_tensor, reading, writing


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
