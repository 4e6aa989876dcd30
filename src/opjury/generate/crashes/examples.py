"""Takes the runnable statements out of a docstring's examples, whose calls become seeds for crash fuzzing."""

import re
import textwrap

# The code after a `>>>` prompt with its `...` lines, and then the code in a Markdown fence.
_PROMPTED = re.compile(r"^[ \t]*>>> ?(.*(?:\n[ \t]*\.\.\.(?: .*)?$)*)", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*```(?:python|py)?\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)


def _split(block: str) -> list[str]:
    """Split code into statements, at the lines that start in the first column and continue nothing."""
    return re.split(r"\n(?=[\w@])(?!else\b|elif\b|except\b|finally\b)", textwrap.dedent(block))


def statements_of(docstring: str) -> list[str]:
    """Extract a docstring's examples. `doctest` refuses a whole docstring for one badly indented line, as many have."""
    prompted = [re.sub(r"\n[ \t]*\.\.\. ?", "\n", text) for text in _PROMPTED.findall(docstring)]
    statements: list[str] = []
    for text in prompted or [each for block in _FENCED.findall(docstring) for each in _split(block)]:
        unfinished = statements and sum(map(statements[-1].count, "([{")) > sum(map(statements[-1].count, ")]}"))
        if statements and (unfinished or text[:1].isspace() or statements[-1].startswith("@")):
            statements[-1] += "\n" + text  # it continues the last statement, though written with `>>>`
        elif text.strip() and not text.startswith("#"):
            statements.append(text)
    return statements
