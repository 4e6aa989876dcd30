"""Reads what an API's docstring says: its standing, its platforms, its domain, and the words worth quoting."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from opjury.calls.model import Procedure
from opjury.runtime.client import COMPILE_SECONDS, Worker
from opjury.store.findings import Quote
from opjury.worker.reflection import documentation_of

_MAX_QUOTE_CHARACTERS = 420
_MAX_QUOTED_PARAMETERS = 3
# Namespaces for what is old or unfinished.
_PERIPHERAL = re.compile(r"\.(experimental|compat\.v1|incubate|legacy|prototype)\.")
_DEPRECATED = re.compile(
    r"(?i)^\s*(\.\. )?deprecated\b|(function|api|class|method|interface|operator|`) (is|has been) deprecated"
    r"|\(deprecated\)",
    re.MULTILINE,
)
# Where the prose ends, and the lists of parameters or the examples begin.
_SECTION = re.compile(
    r"^\s*((Args|Arguments|Parameters|Inputs|Returns?|Examples?|For example)(:|$)|>>>|```)", re.MULTILINE
)
_NUMBER = r"-?\d+(?:\.\d+)?"


def _plain(markup: str) -> str:
    """Turn reStructuredText into one line of prose with code in single backticks."""
    text = re.sub(r":[a-z]+:`~?", "`", re.sub(r"\.\. (math|note|warning)::", "", markup)).replace("``", "`")
    brief = shorten(text, _MAX_QUOTE_CHARACTERS, placeholder=" ...")
    return f"{brief.rpartition('. ')[0]}." if brief.endswith(" ...") and ". " in brief else brief


class Documentation(NamedTuple):
    """An API's docstring. If that only points to another API, it is that one's, which `api` then names. `platforms` is
    empty unless the library lists them. `is_internal` marks a raw operator, or a name that its manual leaves out."""

    api: str
    text: str = ""
    platforms: tuple[str, ...] = ()
    is_internal: bool = False

    @property
    def _prose(self) -> str:
        return _SECTION.split(self.text)[0]

    @property
    def is_deprecated(self) -> bool:
        return self.platforms == ("deprecated",) or bool(_DEPRECATED.search(self._prose))

    @property
    def is_peripheral(self) -> bool:
        return bool(_PERIPHERAL.search(self.api))

    def leaves_out(self, device: str) -> bool:
        """Tell whether it lists its platforms, and this device is not among them."""
        return bool(set(self.platforms) - {"deprecated"}) and device not in self.platforms

    def standing(self, device: str) -> tuple[bool, ...]:
        """Return a key that sorts first the API that a maintainer cares most about."""
        return self.leaves_out(device), self.is_internal, self.is_deprecated, self.is_peripheral

    def _summary(self) -> str:
        """Return the first paragraph, after any signature, with the formula that it leads up to."""
        paragraphs = [each for each in re.split(r"\n\s*\n", self._prose.strip()) if not re.match(r"[\w.]+\(", each)]
        formulas = (each.partition(".. math::")[2].strip() for each in paragraphs[:3] if "\\begin" not in each)
        formula = next((f"`{each}`" for each in formulas if 0 < len(each) < _MAX_QUOTE_CHARACTERS / 3), "")
        return " ".join([*(each.partition(".. math::")[0] for each in paragraphs[:1]), formula])

    def quotes(self, parameters: Iterable[str], topic: str = "") -> list[Quote]:
        """Quote what the API does, what these parameters do, and a sentence that matches the pattern `topic`."""
        entries = list(filter(None, (documentation_of(name, self.text) for name in parameters)))
        sentences = re.split(r"(?<=\.)\s+|\n\s*\n", self._prose) if topic else []
        summary = self._summary()
        on_topic = [each for each in sentences if re.search(topic, each) and each not in summary][:1]
        texts = filter(None, map(_plain, [summary, *on_topic, *entries[:_MAX_QUOTED_PARAMETERS]]))
        return [Quote(api=self.api, text=each) for each in texts]

    def dtypes_of(self, name: str) -> set[str]:
        """Collect the dtypes that a parameter's entry lists. One alone is more often an example than a limit."""
        listed = set(re.findall(r"\b(?:b?float|u?int|complex)\d+\b", documentation_of(name, self.text)))
        return listed if len(listed) > 1 else set()

    def _limits(self, name: str) -> Iterator[tuple[str, float, float, bool]]:
        """Yield the words that bound a parameter, the two bounds, and whether those are themselves excluded."""
        entry = documentation_of(name, self.text)
        if re.search(r"(must|should) be (all |strictly )*(positive|greater than (0|zero))\s*([.,;]|$)", entry):
            yield entry, 0, np.inf, True
        if re.search(r"(must|should) be (all )?non-?negative\s*([.,;]|$)", entry):
            yield entry, 0, np.inf, False
        for found in re.finditer(
            rf"(must|should) (be|lie) in .{{0,24}}?([\[(])({_NUMBER}), ?({_NUMBER})([\])])", entry
        ):
            yield entry, float(found[4]), float(found[5]), found[3] + found[6] == "()"
        # The line under a density's formula, such as "for 0 < x < 1".
        support = rf"^\s*for :math:`(?:({_NUMBER}) < {name} < ({_NUMBER})|{name} > (0))`.*"
        for found in re.finditer(support, self.text, re.MULTILINE):
            yield found[0], float(found[1] or found[3]), float(found[2] or np.inf), True

    def rules_out(self, name: str, values: np.ndarray) -> str:
        """Return the words by which a parameter may not have these values, or "" if there are none."""
        for words, low, high, is_open in self._limits(name):
            on_bound = np.isfinite(values) & ((values == low) | (values == high)) & is_open
            if ((values < low) | (values > high) | on_bound).any():
                return _plain(words).rstrip(".")
        return ""


@lru_cache(maxsize=4096)
def documentation(worker: Worker, api: str) -> Documentation:
    outcome, fields = worker.perform(Procedure("docstrings.read", (api,)), seconds=COMPILE_SECONDS)
    if fields is None:
        raise RuntimeError(f"the docstring of {api} could not be read: {outcome.detail}\n{outcome.log}")
    return Documentation(**fields | {"platforms": tuple(fields["platforms"])})
