"""Describes each discovered callable as an `Api`, with its name and parameters normalised.

A parameter's role is its meaning in any library (`catalog/roles.py`). An API's category, such as `linalg`, keeps
unrelated namesakes apart. The mirror of a method, a layer or an in-place form is the plain function that it repeats.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from opjury.catalog.roles import role_of
from opjury.config.fields import library_name

_BACKEND_SUFFIX = re.compile(r"(_v\d+|_eager_fallback|_ext)+$")
# Names of functions whose result is random or uninitialised.
_RANDOM = re.compile(
    r"rand|dropout|bernoulli|multinomial|shuffle|rrelu|gumbel|(?<!grid_)sampler$|^(standard_)?(normal|uniform|poisson|binomial)$"
    r"|^standard_|seed|^gaussian$|zoneout|^empty|^rng_|_rng_|^new_empty"
    r"|^(normal|uniform|exponential|geometric|cauchy|log_normal)_$|^gaussian_noise|lowrank"
)
# Names that are about the library's state, devices, files, other processes or the tracing of gradients.
_STATEFUL = re.compile(
    r"(^|_)(set|get|enabled?|disable|register|hook|init|load|save|print|file|cuda|cpu|xpu|device|pin|share|storage|ptr"
    r"|grad|backward|assign|assert|autocast|scope|config|i?send|i?recv|barrier|reshard|move|dlpack|summary|ipu|mtia)(_|$)"
    r"|^(all_?(gather|reduce|to)|reduce_scatter|broadcast$|p(sum|max|min|mean|permute|broadcast))"
)
_OPERATORS = {"truediv": "divide", "floordiv": "floor_divide", "mod": "remainder", "pos": "positive"}
_OPERATORS |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
_OPERATORS |= {"invert": "bitwise_not", "lshift": "left_shift", "rshift": "right_shift"}
_NAMESPACE_CATEGORIES = {
    "random": "random",
    "image": "image",
    "linalg": "linalg",
    "fft": "signal",
    "signal": "signal",
    "nn": "nn",
    "activations": "nn",
    "losses": "nn",
    "layers": "nn",
    "links": "nn",
    "vision": "image",
    "stats": "distribution",
    "distribution": "distribution",
    "distributions": "distribution",
}
# What users type for the start of a name, with each thing that it may stand for.
ABBREVIATIONS = {
    "tf.keras": ["keras"],
    "tensorflow.keras": ["keras"],
    "tf": ["tensorflow"],
    "tnp": ["tensorflow.experimental.numpy"],
    "jnp": ["jax.numpy"],
    "lax": ["jax.lax"],
    "jsp": ["jax.scipy"],
    "np": ["numpy"],
    "F": ["torch.nn.functional", "paddle.nn.functional", "mindspore.mint.nn.functional", "chainer.functions"],
    "L": ["chainer.links"],
    "ms": ["mindspore"],
    "mnp": ["mindspore.numpy"],
    "mx": ["mlx.core"],
}


class Parameter(BaseModel, frozen=True):
    name: str
    kind: Literal["positional", "either", "keyword", "variadic"]
    default: str | None  # source text; None if it is required
    tensor: bool | None  # None where the library declares no type
    role: str
    setting: bool = False  # it belongs to a layer's constructor
    doc: str = ""  # what the docstring says of it

    @property
    def required(self) -> bool:
        return self.default is None and self.kind != "variadic"


class Api(BaseModel, frozen=True):
    library: str
    names: tuple[str, ...]  # every public name of this one callable
    normalised: tuple[str, ...]
    category: str
    form: Literal["function", "method", "class"]
    signatures: tuple[tuple[Parameter, ...], ...]
    mirrors: tuple[str, ...] = ()  # for a method, a layer or an in-place form: the names of the plain function
    narrowed_dtypes: tuple[str, ...] = ()  # its library narrows these on purpose, so it is not tested with them

    @property
    def is_derived(self) -> bool:
        """Say whether it is a method, a class or an in-place form."""
        return self.form != "function" or self.name.endswith("_")

    @property
    def is_in_place(self) -> bool:
        return self.name.endswith("_") and not self.name.endswith("__")

    @property
    def known_as(self) -> tuple[str, ...]:
        """List the names whose recipes and conventions apply: its own, and its mirror's, whose docs it shares."""
        return self.names + self.mirrors

    @property
    def name(self) -> str:
        return qualified(self.library, self.names[0])


def qualified(library: str, api: str) -> str:
    """Make an API's name unique in a run: `torch.exp` of a second version becomes `torch_next:torch.exp`."""
    return api if api.partition(".")[0] == library else f"{library}:{api}"


def unqualified(api: str) -> str:
    return api.rpartition(":")[2]


def in_full(typed: str) -> list[str]:
    """List what a typed name may stand for, with its abbreviation spelt out."""
    found = (
        f"{whole}{typed[len(short) :]}"
        for short, meanings in ABBREVIATIONS.items()
        if typed.lower().startswith(f"{short.lower()}.")
        for whole in meanings
    )
    first, dot, rest = typed.partition(".")
    return list(found) or [f"{library_name(first)}{dot}{rest}"]


def normalise(name: str) -> str:
    """Reduce a dotted name to snake case without its backend's suffix: `tf.nn.MaxPool2D_v2` gives `max_pool2d`."""
    last = name.rpartition(".")[2]
    if last.startswith("__"):
        return _OPERATORS.get(last.strip("_"), last.strip("_"))
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", last).lower()
    return re.sub(r"_(?=[123]d(_|$))", "", _BACKEND_SUFFIX.sub("", snake))


def match_key(normalised: str) -> str:
    """Drop underscores. Libraries disagree on where words end (`logsoftmax`), and a final one only means in place."""
    return normalised.replace("_", "")


def _namespace_category(name: str) -> str:
    """Return the category of the innermost namespace that has one, or "general"."""
    parts = reversed(name.split(".")[1:-1])
    return next((_NAMESPACE_CATEGORIES[part] for part in parts if part in _NAMESPACE_CATEGORIES), "general")


def category_of(names: list[str]) -> str:
    found = set(map(_namespace_category, names))
    # A distribution's class is named like its sampler, but its density is not random, nor are Bernoulli numbers.
    if found != {"distribution"} and any(_RANDOM.search(normalise(name)) and ".special." not in name for name in names):
        return "random"
    return found.pop() if len(found) == 1 else "general"


def is_stateful(api: Api) -> bool:
    return any(_STATEFUL.search(name) for name in api.normalised)


def compatible(api_category: str, operation_category: str) -> bool:
    """Say whether the categories allow a match. Only obvious mismatches are excluded, such as `linalg.normalize` for
    the activation, or `image.transpose`."""
    if api_category == operation_category:
        return api_category != "random"
    apart = ("random", "image", "distribution")
    return "general" in (api_category, operation_category) and api_category not in apart


def _with_mirror(api: Api, functions: Mapping[str, list[Api]]) -> Api:
    """Link a derived API, or one with no signature, to its mirror among `functions`.

    Of several functions with its name, the one whose parameters differ least wins, and then the first.
    """

    def parameters(each: Api) -> set[str]:
        return {p.name for signature in each.signatures for p in signature if p.role not in ("data", "control")}

    if not api.is_derived and api.signatures:
        return api
    keys = [key for name in api.normalised for key in (match_key(name), match_key(name).removesuffix("loss"))]
    namesakes = [each for key in keys for each in functions.get(key, ()) if compatible(each.category, api.category)]
    mirror = min(namesakes, key=lambda each: len(parameters(each) ^ parameters(api)), default=None)
    if mirror is None:
        return api
    # A builtin with no signature is probably an alias of its mirror, and borrows its signatures. Validation tests that.
    signatures = api.signatures or (() if api.is_derived else mirror.signatures)
    return api.model_copy(update={"mirrors": mirror.names, "signatures": signatures})


def describe_apis(library: str, entries: Sequence[dict[str, Any]], narrowed_dtypes: Sequence[str] = ()) -> list[Api]:
    """Build a library's APIs from the entries that `worker/reflection.py` lists, and link each to its mirror."""
    apis = [describe_api(library, entry, narrowed_dtypes) for entry in entries]
    functions: dict[str, list[Api]] = defaultdict(list)
    for api in apis:
        for name in () if api.is_derived or not api.signatures else api.normalised:
            functions[match_key(name)].append(api)
    return [_with_mirror(api, functions) for api in apis]


def describe_api(library: str, entry: dict[str, Any], narrowed_dtypes: Sequence[str] = ()) -> Api:
    return Api(
        library=library,
        narrowed_dtypes=tuple(narrowed_dtypes),
        names=entry["names"],
        normalised=tuple(dict.fromkeys(map(normalise, entry["names"]))),
        category=category_of(entry["names"]),
        form=entry["form"],
        signatures=tuple(
            tuple(Parameter(**parameter, role=role_of(parameter["name"])) for parameter in signature)
            for signature in entry["signatures"]
        ),
    )


def followed_function(api: Api) -> str:
    """Name the NumPy or SciPy function that an API follows by its namespace, as `jax.numpy.sum` does, or return ""."""
    found = (re.search(r"\.((?:numpy|scipy)\.[\w.]+)$", name) for name in api.names if api.form == "function")
    return next((each[1] for each in found if each), "")
