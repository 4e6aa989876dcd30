"""Makes a record of a single valid call, with the API itself as the reference. The checks of gradients, of compiled
code and of calling forms then hold the API to its own plain results, in float64 where it has that.

This reaches callables that the catalog lacks, through the seeds of crash fuzzing, and parameters that no record knows.
"""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call, DType, Tensor
from opjury.catalog.drawing import Domain, Slot
from opjury.catalog.operation import Operation, Recipe
from opjury.generate.arguments import Path, arguments_of, changed, map_values, size_of
from opjury.generate.crashes.counterparts import operation_of
from opjury.generate.crashes.safety import words_of
from opjury.generate.crashes.seeds import kernel_of
from opjury.generate.forms.operands import overwrites_operand
from opjury.matching.apis import Api
from opjury.matching.binding import Binding
from opjury.matching.parameters import argument_paths
from opjury.oracles import dtypes
from opjury.oracles.accuracy import DATA_OPERANDS
from opjury.runtime.client import Worker

MAX_ELEMENTS = 400
_SECONDS = 1
_ASSERTIONS = "unique_indices|are_sorted|from_sorted|assume|hermitian"
# Each reason why a result may rightly change with the way of calling, with a pattern of names of APIs.
_LEFT_OUT = {
    "its result rightly depends on how its operands lie in memory": "as_strided|^stride|contiguous|slice_inverse"
    "|is_set_to|mkldnn",
    "it reports how its operand is held or traced": "^is_?(constant|sparse|leaf|.*tensor)|static_value",
    "it is a step of a backward pass, whose operands must fit together": "(^|_)grad(_|$)|back(ward|prop)|_bwd|jvp|vjp",
    "it draws at random, and a compiler may have another generator": "stateless|random|rng",
}
_NARROW = ("float32", "float16", "bfloat16", "complex64")
_JITTER = 0.125  # how far, relatively, values stray from the seed's, which keeps most constraints on them
# Each reason why a gradient is rightly not the derivative of the values, with a pattern of names of APIs and options.
_OWN_GRADIENT = {
    "it changes its gradient on purpose": "stop|detach|quant|straight|prevent|padding_idx|max_norm|renorm|freq|sparse"
    "|cvm|^hard$|embedding|grad",
    "its gradient assumes a constraint on the input, such as symmetry": "chol|eig|symm|cross_entropy|ctc"
    "|logdet|ldl|lu_|_lu$|orgqr|ormqr|householder|svd|qr$|assume",
    "it may write twice to one place, since a seed's indices need not differ": "put|scatter|unpool|index_copy|stitch",
    "it treats statistics or state as constants": "batch_?norm|instance_?norm|spectral_norm|running|assign|apply",
}


class Subject(NamedTuple):
    """A call as the only API of a record of its own. `no_gradient` says why its gradient is not judged, or is empty.
    One that `overwrites` an operand, as an optimizer's step does, may rightly differ in a calling form."""

    binding: Binding
    no_gradient: str
    overwrites: bool


class NoSubject(Exception):
    """A call cannot be held to itself. The text says why."""


def root_of(api: str) -> str:
    """Name what an API's findings are filed under. It is the same for wrappers of one kernel, and is no record's."""
    return f"own {re.sub('[123]d$', '', kernel_of(api))}"


def _in_dtype(call: Call, old: str, new: str) -> Call:
    def cast(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) and leaf.dtype == old:
            return Tensor.of(leaf.array().astype(new))
        return DType(new) if leaf == DType(old) and isinstance(leaf, DType) else leaf

    return map_values(cast, call)


def _operands(api: Api, call: Call) -> dict[str, tuple[Path, Tensor]]:
    """Name the float32 tensors among a call's arguments, or if there are none, its first tensor."""
    names = {path: name for name, path in argument_paths(api, call).items()}
    found: dict[str, tuple[Path, Any]] = {}
    for number, (path, value) in enumerate(arguments_of(call)):
        name = names.get(path, f"args[{number}]")
        items = (
            {f"{name}[{at}]": ((*path, at), each) for at, each in enumerate(value)}
            if type(value) in (list, tuple)
            else {}
        )
        found |= {key: site for key, site in (items or {name: (path, value)}).items() if isinstance(site[1], Tensor)}
    return {name: site for name, site in found.items() if site[1].dtype == "float32"} or dict(list(found.items())[:1])


def _domain(tensor: Tensor) -> Domain:
    values = tensor.array()
    if tensor.dtype != "float32":
        return Domain(dtype=tensor.dtype, repair=lambda _: values)
    if values.size > 1 and not np.ptp(values):  # a guessed seed, whose equal elements would tie everywhere
        return Domain(0.25, 0.75)
    return Domain(values - _JITTER * np.abs(values), values + _JITTER * np.abs(values))


def _is_near(slots: Mapping[str, Slot], **args: np.ndarray) -> bool:
    """Tell whether all values are ordinary ones of their domains, which lie around the seed's."""
    ranges = ((args[name], domain) for name, (_, domain) in slots.items() if domain and not domain.dtype)
    return all(((np.float32(domain.low) <= x) & (x <= np.float32(domain.high))).all() for x, domain in ranges)


def subject_of(api: Api, seed: Call, worker: Worker, options: tuple[str, ...] = (), is_public: bool = True) -> Subject:
    """Make a subject of a call that has `options` set, or raise `NoSubject`."""
    for reason, pattern in _LEFT_OUT.items():
        if re.search(pattern, words_of(seed.api)):
            raise NoSubject(reason)
    flags = [name for name, value in seed.kwargs.items() if value is True]
    if any(re.search(_ASSERTIONS, name) for name in flags):
        raise NoSubject("a flag asserts something of the input, which a seed's values need not satisfy")
    seed = _in_dtype(seed, "float64", "float32")
    operands = _operands(api, seed)
    tensors = [tensor for _, tensor in operands.values()]
    if size_of(seed) > MAX_ELEMENTS or not tensors or not all(math.prod(each.shape) for each in tensors):
        raise NoSubject("its seeds have no tensor, an empty one, or too large a one")
    if not all(np.isfinite(each.array()).all() and each.dtype != "bfloat16" for each in tensors):
        raise NoSubject("its seeds are not finite, or in bfloat16")
    first, second, double = worker.run([seed, seed, _in_dtype(seed, "float32", "float64")], seconds=_SECONDS)
    if first.status != "ok" or not first.values:
        raise NoSubject("it gives no tensor that can be read")
    if first.values != second.values:
        raise NoSubject("its result is random or undefined, as that of a layer with random weights is")
    has_double = double.status == "ok" and len(double.values) > 0 and double.values[0].dtype not in _NARROW

    def with_values(call: Call, args: Mapping[str, Any]) -> Call:
        return changed(call, {path: args[name] for name, (path, _) in operands.items()})

    def reference(*data: np.ndarray, **named: np.ndarray) -> np.ndarray:
        """Return the first output. Later ones are often what a kernel has saved, and may be left unwritten."""
        args = dict(zip((name for name in operands if name in DATA_OPERANDS), data, strict=True)) | named
        wide = "float64" if has_double else "float32"
        made = {
            name: Tensor.of(args[name].astype(t.dtype.replace("float32", wide))) for name, (_, t) in operands.items()
        }
        (outcome,) = worker.run([with_values(_in_dtype(seed, "float32", wide), made)], seconds=_SECONDS)
        if outcome.status != "ok" or not outcome.values:
            raise ValueError(outcome.gist)
        values = outcome.values[0].array()
        return values.astype("complex128" if values.dtype.kind == "c" else "float64")

    slots = {name: Slot(tensor.shape, _domain(tensor)) for name, (_, tensor) in operands.items()}
    # Nothing is promised of a developer API at zeros, ties or extremes, nor of a cast to an integer that is too small.
    # The operands of a raw operator, which has no signature, may have to fit each other as limits do.
    is_raw = not api.signatures and len(operands) > 1
    is_cast = first.values[0].dtype in dtypes.INTEGERS and first.values[0].shape == tensors[0].shape
    recipe = Recipe(
        "*",
        "It is called as its seed is.",
        when=partial(_is_near, slots) if is_cast or is_raw or not is_public else None,
        call=lambda **args: with_values(seed, args)[1:3],
        then=(lambda **args: with_values(seed, args).then) if seed.then else None,
    )
    operation = Operation(
        name=operation_of(seed.api),
        family=root_of(seed.api),
        same_kernel_as=root_of(seed.api),
        reference=reference,
        is_own_reference=True,
        draw=lambda _: slots,
        dtypes=(tensors[0].dtype,),
        accuracy="normwise",
        nonfinite="unspecified",
        keeps_precision=False,
        recipes=(recipe,),
    )
    words = " ".join([words_of(seed.api), *options, *flags])
    reasons = (
        reason for reason, pattern in _OWN_GRADIENT.items() if any(re.search(pattern, each) for each in words.split())
    )
    no_gradient = next(reasons, "") if has_double else "it has no float64, in which to take differences"
    if overwrites := bool(re.search(r"_( |$)|inplace", words)) or overwrites_operand(seed, worker):
        no_gradient = "it overwrites its operand"
    form = "class" if seed.then else "method" if seed.method else "function"
    names = tuple(dict.fromkeys([seed.api, *api.names]))
    binding = Binding(operation, api.model_copy(update={"names": names, "form": form, "mirrors": ()}))
    return Subject(binding, no_gradient, overwrites)
