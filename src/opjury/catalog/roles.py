"""The roles of parameters: what each means, whatever a library calls it. `dim` and `axes` have the role `axis`."""

from collections.abc import Callable
from typing import Any, NamedTuple

_SPELLINGS = {
    "data": "x y z a b x1 x2 x3 input inputs input_x input_y other self tensor tensor1 tensor2 t data value values "
    "features logits lhs rhs mat mat1 mat2 matrix m operand arr array ary v vec vec2 val tensors arrays xs tup arys",
    "axis": "axis dim axes dims dimension dimensions",
    "axis1": "axis1 dim1",
    "axis2": "axis2 dim2",
    "keepdims": "keepdims keepdim keep_dims",
    "shape": "shape size sizes output_shape newshape new_shape new_sizes",
    "dtype": "dtype output_dtype out_type output_type",
    "descending": "descending",
    "stable": "stable is_stable",
    "training": "training train is_training",
    "ddof": "ddof correction",
    "indices": "indices index idx ids input_indices",
    "condition": "condition cond pred",
    "weight": "weight weights w filter filters",
    "bias": "bias",
    "target": "target targets label labels y_true",
    "reduction": "reduction reduce",
    "stride": "stride strides",
    "padding": "padding paddings pad pads pad_width",
    "dilation": "dilation dilations dilation_rate dilate",
    "groups": "groups group num_groups",
    "kernel_size": "kernel_size ksize pool_size window_shape",
    "eps": "eps epsilon",
    "ord": "ord p",
    "offset": "offset diagonal",
    "lower": "lower",
    "min": "min a_min x_min min_val min_value clip_value_min",
    "max": "max a_max x_max max_val max_value clip_value_max",
}
# These steer an execution, and are never part of the logical input.
_CONTROL = (
    "name out device requires_grad jit layout pin_memory memory_format inplace generator precision copy place "
    "preferred_element_type out_sharding sharding accuracy stop_gradient overwrite_a overwrite_b check_finite"
)
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ROLES |= dict.fromkeys(_CONTROL.split(), "control")


class Encoding(NamedTuple):
    """A parameter that holds a logical argument in another form. `accepts` says which values it can express."""

    encode: Callable[[Any], Any]
    accepts: Callable[[Any], bool] = lambda _: True


# By role, and then by the name of the parameter that encodes it.
ENCODINGS: dict[str, dict[str, Encoding]] = {
    "descending": {
        "ascending": Encoding(lambda descending: not descending),
        "direction": Encoding(lambda descending: "DESCENDING" if descending else "ASCENDING"),
    },
    "lower": {"upper": Encoding(lambda lower: not lower), "uplo": Encoding(lambda lower: "L" if lower else "U")},
    "ddof": {"unbiased": Encoding(bool, lambda ddof: ddof in (0, 1))},
}
_ROLES |= {spelling: role for role, encodings in ENCODINGS.items() for spelling in encodings}


def role_of(parameter: str) -> str:
    """Return a parameter's role, or its own name in lower case if it is not recognised."""
    return _ROLES.get(parameter.lower(), parameter.lower())


def is_recognised(parameter: str) -> bool:
    return parameter.lower() in _ROLES
