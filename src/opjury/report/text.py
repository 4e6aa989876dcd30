"""Renders templates, and escapes what users and libraries wrote so that it is never taken for markup."""

import json
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from more_itertools import always_iterable

from opjury.calls.text import map_text, printable

# Markdown's special characters. An underscore inside a word is not one. Group 1 is code in backticks, which stays
# unescaped because Markdown shows it as it is. It has no `|`, which would end a table's cell even there.
_MARKUP = re.compile(r"((?<!`)`[^`|]+`(?!`))|[\\`*\[\]<>&|~#$@]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")


def _plain(text: str) -> str:
    """Escape `text` into one line of Markdown that shows it as it is."""
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", " ".join(printable(text).split()))


def _fenced(text: str, language: str = "") -> str:
    """Put `text` in a Markdown code block that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _shown(value: Any) -> Any:
    """Spell out control characters in each value that a template prints, except the page's own style and script."""
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _as_json(value: Any, **options: Any) -> str:
    return json.dumps(map_text(printable, value), **options)


_TEMPLATES = Environment(
    loader=PackageLoader("opjury.report"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"fenced": _fenced, "plain": _plain, "thousands": "{:,}".format}
_TEMPLATES.policies["json.dumps_function"] = _as_json
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str | list[str], **context: Any) -> str:
    """Render a template or, of a list, the first that exists."""
    return _TEMPLATES.select_template(list(always_iterable(template))).render(context)
