"""The table of calling forms. Each takes the `Plain` call of a case, and makes a `Variant` of it."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from opjury.generate.forms.operands import (
    batched,
    in_place,
    mixed,
    overwriting,
    same_tensor,
    scalar,
    sparse,
    threads,
    with_out,
)
from opjury.generate.forms.parameters import as_list, as_number, as_tuple, asking_dtype, data_format, respelt
from opjury.generate.forms.variant import Plain, Variant

# How docs say that a parameter takes one integer, as opposed to a "sequence of ints".
_ONE_INTEGER = r"(\b(an?|or|single)|[:(|\[]) ?`?int(eger)?\b"


class CallingForm(NamedTuple):
    """`kind` is part of its findings' ids, and `manner` follows the API's name in their titles. `cases` names the
    inputs that it is tried on. With `for_mirrors`, methods and layers get it as well as their function."""

    kind: str
    manner: str
    variant: Callable[[Plain], Variant | None]
    cases: Literal["plain", "varied", "equal", "constant first", "constant last", "mixed", "long"] = "varied"
    for_mirrors: bool = False


FORMS = {
    "out": CallingForm("out", "with `out`", with_out),
    "out_strided": CallingForm("out", "with a strided `out`", partial(with_out, layout="strided")),
    "out_transposed": CallingForm("out", "with a transposed `out`", partial(with_out, layout="transposed")),
    "out_wider": CallingForm("out", "with an `out` of a wider dtype", partial(with_out, widened=True), "plain"),
    "out_is_first": CallingForm("out", "with its first operand as `out`", partial(overwriting, position=0), "plain"),
    "out_is_second": CallingForm("out", "with its second operand as `out`", partial(overwriting, position=1), "plain"),
    "in_place": CallingForm("in-place", "in place", in_place, "plain", True),
    "same_tensor": CallingForm("aliased", "given one tensor twice", same_tensor, "equal", True),
    "scalar_last": CallingForm("scalar", "with a Python number", partial(scalar, position=-1), "constant last", True),
    "scalar_first": CallingForm("scalar", "with a Python number first", partial(scalar, position=0), "constant first"),
    "mixed_last": CallingForm("mixed", "with mixed dtypes", partial(mixed, position=-1), "mixed"),
    "mixed_first": CallingForm("mixed", "with mixed dtypes", partial(mixed, position=0), "mixed"),
    "dtype": CallingForm("dtype", "with `dtype`", asking_dtype, "plain", True),
    "vmap": CallingForm("vmap", "under vmap", partial(batched, mode="vmap", axis=0, count=None), "plain"),
    "vmap_last": CallingForm(
        "vmap", "under vmap along the last axis", partial(batched, mode="vmap_last", axis=-1, count=1), "plain"
    ),
    "sparse_first": CallingForm("sparse", "with a sparse operand", partial(sparse, mode="sparse", which=slice(1))),
    "sparse_last": CallingForm(
        "sparse", "with a sparse operand", partial(sparse, mode="sparse", which=slice(-1, None))
    ),
    "sparse_all": CallingForm("sparse", "with sparse operands", partial(sparse, mode="sparse", which=slice(None))),
    "csr_first": CallingForm("csr", "with a CSR operand", partial(sparse, mode="csr", which=slice(1))),
    "csr_all": CallingForm("csr", "with CSR operands", partial(sparse, mode="csr", which=slice(None))),
    "threads": CallingForm("threads", "on two threads", threads, "long"),
    "data_format": CallingForm("data-format", "with the other `data_format`", data_format, for_mirrors=True),
    "one_number": CallingForm(
        "spelling",
        "with one number for all axes",
        partial(respelt, spelling=as_number, word=_ONE_INTEGER),
        for_mirrors=True,
    ),
    "list": CallingForm(
        "spelling", "with a list for a tuple", partial(respelt, spelling=as_list, word="list|sequence")
    ),
    "one_axis": CallingForm(
        "spelling", "with a tuple of one axis", partial(respelt, spelling=as_tuple, word="tuple|sequence"), "plain"
    ),
}
