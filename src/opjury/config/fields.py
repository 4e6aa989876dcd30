"""The types of config values, which accept them as users type them."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_LIBRARY_NAMES = {"pytorch": "torch", "tf": "tensorflow", "tensorflow-cpu": "tensorflow", "paddlepaddle": "paddle"}


def _items(value: Any) -> Any:
    """Turn a list, comma-separated text or None into a list of distinct strings. Leave other values to validation."""
    items = value.split(",") if isinstance(value, str) else [] if value is None else value
    if not isinstance(items, list | tuple):
        return items
    return list(dict.fromkeys(name for item in items if (name := str(item).strip())))


def _names(value: Any) -> Any:
    items = _items(value)
    return list(dict.fromkeys(map(str.lower, items))) if isinstance(items, list) else items


def library_name(value: Any) -> Any:
    name = _lower(value)
    return _LIBRARY_NAMES.get(name, name) if isinstance(name, str) else name


def _library_names(value: Any) -> Any:
    items = _items(value)
    return list(dict.fromkeys(map(library_name, items))) if isinstance(items, list) else items


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _digits_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


def _version(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(f"it was read as the number {value}, where 2.10 and 2.1 are the same; put it in quotes")
    return _digits_as_text(value)


Names = Annotated[list[str], BeforeValidator(_names)]
Version = Annotated[str, BeforeValidator(_version)]
# Not resolved: a venv's interpreter is a link, and following it leaves the venv.
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Namespace = Annotated[str, Field(pattern=r"^\w+(\.\w+)*(\.\*)?$")]
AnyCase = BeforeValidator(_lower)
LibraryName = Annotated[str, BeforeValidator(library_name)]
Items = BeforeValidator(_items)
AnyCaseItems = BeforeValidator(_names)
LibraryNames = Annotated[list[str], BeforeValidator(_library_names)]
DigitsAsText = BeforeValidator(_digits_as_text)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
