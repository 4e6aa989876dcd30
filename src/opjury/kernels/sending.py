"""Packs a user's function for a worker, which is another interpreter: forking is unsafe once a library has computed.

The functions and classes of the calling module are copied as they are now, and all else is imported by name. If such a
copy cannot be made or does not run, the worker imports the calling module too.
"""

import io
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from opjury.worker.user_code.own_files import is_own_file
from opjury.worker.user_code.parcel import Parcel
from opjury.worker.user_code.support import Support

_PLAIN = (bool, int, float, str, type(None))


def _own_modules() -> dict[str, ModuleType]:
    """Return the user's own loaded modules, but for the script, which a worker cannot import."""
    files = {name: getattr(each, "__dict__", {}).get("__file__") for name, each in sys.modules.copy().items()}
    own = (name for name, file in files.items() if isinstance(file, str) and is_own_file(file))
    return {name: sys.modules[name] for name in own if name != "__main__"}


def _importable_name(function: Any, wrapper: Any, copied: list[str]) -> str:
    """Return the name of what a decorator has made of `function`, if a worker is to import it by that."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    is_there = module not in ("__main__", *copied) and getattr(sys.modules.get(module), name, None) is wrapper
    return f"{module}:{name}" if is_there else ""


def _pickled(contents: Any, support: Support, copied: list[str]) -> bytes:
    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, ModuleType) and type(value) is not ModuleType:  # such as `torch.ops`
                return pkgutil.resolve_name, (value.__name__,)
            is_object = callable(value) and not isinstance(value, FunctionType | BuiltinFunctionType | type)
            if is_object and (name := _importable_name(support.wrapped(value), value, copied)):
                return pkgutil.resolve_name, (name,)
            reduced = support.reduce(value)
            return super().reducer_override(value) if reduced is NotImplemented else reduced

    with ExitStack() as stack:
        for name in set(copied) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        Pickler(stream := io.BytesIO()).dump(contents)
    return stream.getvalue()


def parcels(contents: tuple[Any, ...], support: Support, caller: str) -> Iterator[Parcel | Exception]:
    """Yield the ways of sending `contents`, the better first. One that cannot be packed gives its error."""
    modules = _own_modules()
    files = {name: str(each.__file__) for name, each in modules.items()}
    constants = {
        name: {key: value for key, value in vars(each).items() if type(value) in _PLAIN and not key.startswith("__")}
        for name, each in modules.items()
    }
    calling = [caller] if caller in modules else []
    for copied, imports in [(calling, []), ([], calling)] if calling else [([], [])]:
        try:
            registrations = support.registrations(_pickled(contents, support, copied))
            code = _pickled((registrations, support.settings(), *contents), support, copied)
        except Exception as error:  # pickling runs the objects' own code
            yield error
        else:
            yield Parcel(support.name, os.getcwd(), files, constants, imports, code)
