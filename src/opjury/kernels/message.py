"""Words a kernel's defect: what is wrong, both answers, and lines that show it when they are pasted into the test."""

import keyword
import re
from pathlib import Path
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.calls.printing import indented, print_array, print_number
from opjury.calls.text import printable
from opjury.kernels.example import KernelExample
from opjury.kernels.faults import AnswerPair, Fault
from opjury.kernels.stored import storable
from opjury.worker.user_code.arguments import UNEVEN, Verbatim, call_text, filled, map_nested

_MAX_LITERAL = 1500  # characters; a longer array is loaded from the stored input
_TAKEN = ("np", "weight", "f", "w", "xs", "y", "result", "before", "first", "tape")


class _Script:
    def __init__(self, fault: Fault, example: KernelExample, function: str, stored: Path | None) -> None:
        self._fault, self._example, self._function, self._stored = fault, example, function, stored
        self._dialect = example.support.dialect
        self._names: list[str] = []
        for each in example.operands:
            name = re.sub(r"\W+", "_", each.name).strip("_") or "x"
            while name in (*_TAKEN, *self._names, function) or keyword.iskeyword(name):
                name += "_"
            self._names.append(name)

    def _tensor(self, tensor: Tensor, key: str) -> str:
        values = print_array(tensor.array())
        if len(values) > _MAX_LITERAL and self._stored and key:
            values = f"np.load({str(self._stored)!r})[{key!r}]"
        return self._dialect.tensor_template(tensor.dtype, tensor.layout).format(values)

    def _inputs(self, arrays: tuple[np.ndarray, ...], part: str) -> list[str]:
        tensors = enumerate(self._fault.input.tensors_of(arrays))
        return [f"{self._names[at]} = {self._tensor(each, f'{part}{at}')}" for at, each in tensors]

    @property
    def _call(self) -> str:
        template = self._example.args, self._example.kwargs
        args, kwargs = filled(template, list(map(Verbatim, self._names)), self._fault.input.lengths)
        args = map_nested(lambda each, _: Verbatim(print_array(each)) if isinstance(each, np.ndarray) else each, args)
        return call_text(self._function, args, kwargs)

    def _read(self, tensor: str, dtype: str) -> str:
        return self._dialect.array_template(dtype).format(tensor)

    def _output(self, result: str, number: int) -> str:
        return result + self._fault.paths[number] if number < len(self._fault.paths) else result

    def lines(self, uneven: list[str]) -> list[str]:
        fault = self._fault
        input, backward, difference = fault.input, fault.backward, fault.difference
        lines = ["import numpy as np", *self._dialect.prelude]
        for name in uneven:
            lines += [f"weight = {self._function}.get_parameter({name!r}).data  # all its elements were equal", UNEVEN]
        if input.earlier:
            lines += [*self._inputs(input.earlier, "earlier"), f"first = {self._call}"]
            lines.append(f"before = {self._read(self._output('first', 0), input.dtype)}.copy()")
        lines += self._inputs(input.arrays, "tensor")
        if backward:
            moving = ", ".join(self._names[at] for at in backward.positions)
            lines += [f"def f({moving}):", f"    return {self._output(self._call, backward.output)}"]
            lines += [f"xs, w = [{moving}], {self._tensor(backward.cotangent, '')}"]
        running = self._dialect.modes["reverse"].splitlines() if backward else [f"result = {self._call}"]
        if fault.kind == "write" and difference:
            written = self._read("w" if difference.output < 0 else self._names[difference.output], input.dtype)
            return [*lines, f"before = {written}.copy()", *running, f"np.testing.assert_array_equal({written}, before)"]
        if fault.kind == "repeat" and not difference:
            held = self._read(self._output("first", 0), input.dtype)
            return [*lines, *running, f"np.testing.assert_array_equal({held}, before)"]
        lines += running * (1 + (fault.kind == "repeat"))
        if not difference or (backward and difference.output >= len(backward.positions)):
            return lines
        result = f"result[{difference.output}]" if backward else self._output("result", difference.output)
        if fault.assertion:
            return [*lines, fault.assertion.format(result)]
        if fault.is_absent:
            lines.append(f"assert {result} is not None")
        expected = print_number(_shown(difference.expected.flat[difference.element]))
        element = f"{self._read(result, input.dtype)}.flat[{difference.element}]"
        return [*lines, f"np.testing.assert_allclose({element}, {expected}, rtol=0, atol={difference.allowed:.2g})"]


def _shown(value: Any) -> Any:
    return complex(value) if np.iscomplexobj(value) else float(value)


def _answers(difference: AnswerPair, reference: str) -> list[str]:
    def listed(array: np.ndarray) -> str:
        text = np.array2string(storable(array), precision=7, threshold=24, edgeitems=3, separator=", ")
        return " ".join(text.split())

    actual, expected, element = difference.actual, difference.expected, difference.element
    index = ", ".join(map(str, np.unravel_index(element, actual.shape))) if actual.size > 1 else ""
    lines = [
        f"{f'At [{index}] it' if index else 'It'} gives {_shown(actual.flat[element]):.9g}. The right answer is "
        f"{_shown(expected.flat[element]):.9g}, within {difference.allowed:.2g}, by {reference}."
    ]
    if index and not np.isnan(expected).any():
        lines += [
            f"  actual:   {listed(actual)}",
            f"  expected: {listed(expected.astype(np.result_type(_shown(expected.flat[0]))))}",
        ]
    return lines


def described(
    fault: Fault, example: KernelExample, name: str, reference: str, uneven: list[str], stored: Path | None
) -> str:
    """Write the failure's message. `name` is the function in the test's own terms, if there are any. `uneven`
    names the weights that were changed."""
    tensors = zip(example.operands, fault.input.tensors_of(fault.input.arrays), strict=True)
    inputs = [
        f"`{operand.name}` {'' if each.layout == 'contiguous' else each.layout + ' '}{each.dtype}{list(each.shape)}"
        for operand, each in tensors
    ]
    lines = [
        f"{f'`{name}`' if name else 'The function'} {fault.what}.",
        f"The smallest input found: {', '.join(inputs)}.",
    ]
    if fault.difference and fault.difference.actual.size and fault.kind != "write":
        lines += _answers(fault.difference, reference)
    if fault.log.strip():
        lines += ["", *indented(fault.log.strip().splitlines())]
    if fault.input.dtype != example.dtype:
        lines.append(f"If it is not meant for {fault.input.dtype}, say `dtypes=[{example.dtype!r}]`.")
    script = _Script(fault, example, name or "function", stored).lines(uneven)
    lines += ["", "To see it, paste this into the test" + (":" if name else ", with the kernel as `function`:"), ""]
    return printable("\n".join([*lines, *indented(script)]))
