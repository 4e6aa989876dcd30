"""A line of coverage.jsonl: the inputs on which one API returned, and those on which it raised."""

from pydantic import BaseModel


class Worked(BaseModel):
    """The inputs on which an API returned, in one mode."""

    # By the input's dtype and then the result's: the keys of the blocks of inputs, with spaces between them.
    calls: dict[str, dict[str, str]] = {}
    # By parameter: the values that it took and never refused.
    values: dict[str, list[str]] = {}

    @property
    def results(self) -> dict[str, tuple[str, str]]:
        """Each key's input dtype and result dtypes."""
        return {
            key: (dtype, result)
            for dtype, by_result in self.calls.items()
            for result, keys in by_result.items()
            for key in keys.split()
        }


class Refusal(BaseModel):
    """Inputs on which an API raised. `script` makes one such call."""

    mode: str
    keys: list[str]
    dtype: str
    # The parameters, if the input is otherwise ordinary, and those among them that the API took on no input.
    settings: dict[str, str] = {}
    never_taken: list[str] = []
    message: str
    script: str


class Sample(BaseModel):
    """A call with one pair of input and result dtypes. `script` leaves the results' dtypes in `dtypes`."""

    mode: str
    dtype: str
    result: str
    script: str


class Covered(BaseModel):
    """The part of an API's line that a baseline keeps."""

    library: str
    device: str
    operation: str
    api: str
    names: list[str]
    # Without a reference, an API is tested only in a run that has these libraries too.
    partners: list[str] = []
    # The operation's parameters that the API does not have.
    lacks: list[str] = []
    modes: dict[str, Worked] = {}
    # What its scripts import beyond the library, and a call that returned, with as many of its parameters as any had.
    imports: list[str] = []
    example: str = ""


class Tried(Covered):
    """An API's whole line of coverage.jsonl."""

    refusals: list[Refusal] = []
    samples: list[Sample] = []


class Definitions(BaseModel):
    """A line of definitions.jsonl: digests of all that a build's Python files define (`worker/definitions.py`)."""

    library: str
    digests: str
