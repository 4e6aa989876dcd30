"""What discovery learns of each callable, with its name and parameters normalised."""

import re
from typing import Any, Literal

from pydantic import BaseModel

from opjury.catalog.roles import role_of

_BACKEND_SUFFIX = re.compile(r"(_v\d+|_eager_fallback|_ext)+$")
_RANDOM = re.compile(
    r"rand|dropout|bernoulli|multinomial|shuffle|rrelu|gumbel|sampler$|^(standard_)?(normal|uniform|poisson|binomial)$"
    r"|^standard_|seed|^gaussian$|zoneout|^empty|^rng_|_rng_"
)
_NAMESPACE_CATEGORIES = {
    "random": "random",
    "image": "image",
    "linalg": "linalg",
    "fft": "signal",
    "signal": "signal",
    "nn": "nn",
    "activations": "nn",
    "losses": "nn",
}


class Parameter(BaseModel, frozen=True):
    name: str
    kind: Literal["positional", "either", "keyword", "variadic"]
    default: str | None  # source text; None if it is required
    tensor: bool | None  # None where the library declares no type
    role: str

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

    @property
    def name(self) -> str:
        return self.names[0]


def normalise(name: str) -> str:
    """`tf.nn.MaxPool2D_v2` gives `max_pool2d`."""
    last = name.rpartition(".")[2]
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", last).lower()
    return re.sub(r"_(?=[123]d(_|$))", "", _BACKEND_SUFFIX.sub("", snake))


def match_key(normalised: str) -> str:
    """Libraries disagree on where words end (`logsoftmax`), but a last underscore means in place."""
    return re.sub(r"_(?!$)", "", normalised)


def category_of(names: list[str]) -> str:
    if any(_RANDOM.search(normalise(name)) for name in names):
        return "random"
    found = {
        next(
            (_NAMESPACE_CATEGORIES[part] for part in name.split(".")[1:-1] if part in _NAMESPACE_CATEGORIES), "general"
        )
        for name in names
    }
    return found.pop() if len(found) == 1 else "general"


def compatible(api_category: str, operation_category: str) -> bool:
    """Only obvious mismatches are excluded, such as `linalg.normalize` for the activation, or `image.transpose`."""
    if api_category == operation_category:
        return api_category != "random"
    return "general" in (api_category, operation_category) and api_category not in ("random", "image")


def describe_api(library: str, entry: dict[str, Any]) -> Api:
    """From an entry of a worker's reflection."""
    return Api(
        library=library,
        names=entry["names"],
        normalised=tuple(dict.fromkeys(map(normalise, entry["names"]))),
        category=category_of(entry["names"]),
        form=entry["form"],
        signatures=tuple(
            tuple(Parameter(**parameter, role=role_of(parameter["name"])) for parameter in signature)
            for signature in entry["signatures"]
        ),
    )
