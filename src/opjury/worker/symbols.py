"""Names the native function at an address of a shared library."""

from __future__ import annotations

import ctypes
import re
import struct
from functools import lru_cache

import numpy as np

# ELF64's section header and symbol.
_SECTION = np.dtype("u4,u4,u8,u8,u8,u8,u4,u4,u8,u8")
_SECTION.names = ("name", "type", "flags", "address", "offset", "size", "link", "info", "align", "entry_size")
_SYMBOL = np.dtype("u4,u1,u1,u2,u8,u8")
_SYMBOL.names = ("name", "info", "other", "section", "start", "size")
_FULL_TABLE, _EXPORTED_TABLE, _FUNCTION = 2, 11, 2  # SHT_SYMTAB, SHT_DYNSYM, STT_FUNC
_MAX_NAME_BYTES = 1 << 15


@lru_cache(maxsize=None)  # noqa: UP033
def _functions(path: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Return an ELF file's functions: their sorted addresses, their symbols, and the file offset of their names."""
    with open(path, "rb") as file:
        offset, count = struct.unpack_from("Q12xH", file.read(64), 40)  # the ELF header's e_shoff and e_shnum
    sections = np.fromfile(path, _SECTION, count, offset=offset)
    table = next(each for kind in (_FULL_TABLE, _EXPORTED_TABLE) for each in sections if each["type"] == kind)
    symbols = np.fromfile(path, _SYMBOL, int(table["size"]) // _SYMBOL.itemsize, offset=int(table["offset"]))
    symbols = symbols[(symbols["info"] & 0xF == _FUNCTION) & (symbols["size"] > 0)]
    symbols = symbols[np.argsort(symbols["start"], kind="stable")]
    return symbols["start"].astype("int64"), symbols, int(sections[table["link"]]["offset"])


def _demangled(name: bytes) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return (demangle(name, None, None, None) or name).decode(errors="replace")


def bare_name(signature: str) -> str:
    """Strip a signature's return type, parameters, template arguments and lambdas, which vary by dtype and compiler."""
    text = re.sub(r"\(anonymous namespace\)::|operator(\(\)|<<?|>>?)|->", "", signature)
    kept, depth = [], 0
    for piece in re.split(r"([<({\[\])}>])", text):
        if piece in tuple("<({["):
            depth += 1
        elif piece in tuple("])}>"):
            depth -= 1
        if depth == 0 and piece not in tuple("])}>"):
            kept.append(piece)
    words = re.sub(r"\b(const|non-virtual thunk to)\b|\.\w+", "", "".join(kept)).replace(" ::", "::").split()
    return re.sub(r"(::)+", "::", words[-1]).strip(":") if words else ""


@lru_cache(maxsize=4096)
def function_at(path: str, offset: int) -> str:
    """Name the function at an offset of a shared library, or return "" if no symbol covers it, as after stripping."""
    try:
        starts, symbols, names = _functions(path)
    except (OSError, StopIteration):  # such as code that was compiled into memory
        return ""
    position = int(np.searchsorted(starts, offset, "right")) - 1
    if position < 0 or offset >= starts[position] + int(symbols[position]["size"]):
        return ""
    with open(path, "rb") as file:
        file.seek(names + int(symbols[position]["name"]))
        return bare_name(_demangled(file.read(_MAX_NAME_BYTES).partition(b"\0")[0]))
