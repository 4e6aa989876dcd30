"""In-place and indexed writes: through views, between reads, and of values that come from the same memory."""

from typing import Any

from opjury.calls import Ref
from opjury.generate.programs.draft import ANY, INDEX, MASK, Draft
from opjury.generate.programs.graph import TensorOperand
from opjury.generate.programs.motifs.any_operation import apply
from opjury.generate.programs.motifs.arithmetic import binary, chain, reduction, scalar
from opjury.generate.programs.motifs.movement import any_key, distinct_rows, shuffled, view
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.syntax import SET_ITEM


def _source(d: Draft, x: Ref, shape: tuple[int, ...]) -> Any:
    """Choose what to write: a number, a value of the program, or a new input."""
    dtype, way = d.builder.dtype(x), d.rng.random()
    if way < 0.3:
        return scalar(d, x) if d.kind(x) == "real" else d.choice(1, 2, 3)
    found = d.existing(lambda each: d.shape(each) == shape and d.builder.dtype(each) == dtype) if way < 0.55 else None
    return found or d.tensor(shape, dtype)


def assignment(d: Draft, x: Ref) -> Ref:
    """Assign to part of a tensor, chosen by slices, rows or a mask. Where tensors cannot change, it is a copy."""
    way, more = d.rng.random(), {}
    if way < 0.55 or not d.shape(x):
        key = any_key(d, x)
        try:
            source = _source(d, x, eval(f"x[{key}]", {"x": d.builder.read(x)}).shape)
        except IndexError as error:
            raise Rejected("there is no axis") from error
    elif way < 0.85 or not d.dialect.storage:  # a copy under a mask has no static shape
        rows = distinct_rows(d, d.shape(x)[0])
        key, more, source = "{at}", {"at": TensorOperand(rows, INDEX)}, _source(d, x, (*d.shape(rows), *d.shape(x)[1:]))
    else:
        key, more, source = "{at}", {"at": TensorOperand(binary(d, "greater", x, 0), MASK)}, d.choice(0, 1, 2)
    form, template = f"{{x}}[{key}] = {{y}}", ""
    if not d.dialect.storage:
        template = d.dialect.syntax["update"].format(x="{x}", y="{y}", key=key)
    api = d.vocabulary.special_method("setitem")
    return d.syntax(SET_ITEM, form, api, template, x=TensorOperand(x, ANY), y=TensorOperand(source, ANY), **more)


def write(d: Draft, x: Ref) -> Ref:
    way = d.rng.random()
    if way < 0.35 or not d.dialect.keeps_aliasing:
        return assignment(d, x)
    if way < 0.7:
        source = shuffled(d, x) if d.chance(0.55) else _source(d, x, d.shape(x))
        return d.operator(d.choice("add", "add", "multiply", "subtract"), x, source, in_place=True)
    indexed = [each for each in d.vocabulary.in_place if each.family == "indexing"]
    operations = indexed if indexed and d.chance(0.6) else d.vocabulary.in_place
    if not operations:
        raise Rejected("no API takes it")
    return apply(d, d.rng.choice(operations), x, in_place=True)[0]


def _read(d: Draft, x: Ref) -> Ref:
    return reduction(d, x) if d.chance(0.4) else d.call("copy", x=x) if d.chance(0.2) else chain(d, x, 1)


def writes(d: Draft) -> None:
    """Write a few times to a tensor and its views, and read them before, between and after."""
    if not d.dialect.storage:
        x = d.pick()
        for _ in range(d.rng.randint(1, 2) if "update" in d.dialect.syntax else 0):
            x = assignment(d, x)
        return
    base = d.tensor() if d.chance(0.5) else d.pick()
    aliases = [d.negated(base) if d.variation == "backward" else base]  # what is differentiated must not be written to
    for _ in range(d.choice(1, 2, 2, 3)):
        while d.chance(0.4):
            aliases.append(d.attempt(view, d.rng.choice(aliases)) or aliases[0])
        if d.chance(0.3):
            d.attempt(_read, d.rng.choice(aliases))
        target = d.choice(aliases[0], d.rng.choice(aliases))
        _ = d.attempt(write, target) or d.attempt(write, target)
    for each in d.rng.sample(aliases, min(len(aliases), 2)):
        d.kept.append((d.chance(0.5) and d.attempt(_read, each)) or each)
