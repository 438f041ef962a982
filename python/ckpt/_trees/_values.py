"""Plain values as arrays. A tag says how to read each back; nothing is pickled."""

import json
import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPES = frozenset({type(None), bool, int, float, str, bytes})
MAX_DEPTH = 100
# A list of plain values that is longer than this is one variable, not one for each item.
MAX_SEPARATE_ITEMS = 16

_NUMBERS: dict[type, str] = {bool: "bool", int: "int", float: "float"}
_NUMBER_DTYPES = {"bool": np.bool_, "int": np.int64, "float": np.float64}
_BYTES_TAGS = frozenset({"none", "str", "bytes", "json"})
_LIST_TAGS = frozenset(f"{item} {kind}" for item in _NUMBER_DTYPES for kind in ("list", "tuple"))
TAGS = frozenset({*_NUMBER_DTYPES, *_BYTES_TAGS, *_LIST_TAGS})


class Whole:
    """A plain value that is stored as one variable of JSON text, whatever it is."""

    def __init__(self, value: Any) -> None:
        self.value = value


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether this is a plain value, or dicts, lists and tuples of nothing else."""
    kind = type(value)
    if kind in TYPES or depth > MAX_DEPTH:
        return kind in TYPES
    if kind is not dict and kind is not list and kind is not tuple:
        return False
    for item in value.values() if kind is dict else value:
        if type(item) not in TYPES and not is_plain(item, depth + 1):
            return False
    return kind is not dict or is_plain(list(value), depth)


def to_json(value: Any) -> Any:
    """What JSON lacks becomes an object whose one key names the type."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return {"float": struct.pack(">d", value).hex()}
    if kind is int and value.bit_length() > 2000:  # Python limits the digits that it parses
        return {"int": hex(value)}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is list:
        return [to_json(item) for item in value]
    if kind is tuple:
        return {"tuple": [to_json(item) for item in value]}
    if kind is dict:
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    return value


def from_json(data: Any) -> Any:
    match data:
        case list():
            return [from_json(item) for item in data]
        case {"float": str(bits)} if len(bits) == 16:
            return struct.unpack(">d", bytes.fromhex(bits))[0]
        case {"int": str(digits)}:
            return int(digits, 16)
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"tuple": list(items)}:
            return tuple(map(from_json, items))
        case {"dict": list(pairs)}:
            return {from_json(key): from_json(item) for key, item in pairs}
        case dict():
            raise ValueError(f"an unknown type of value: {str(data)[:80]}")
    return data


def _text(tag: str, text: str) -> tuple[str, NDArray[Any]]:
    return tag, np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)


def _number_tag(values: Any) -> str | None:
    """The tag of numbers that are all of one type and fit its dtype."""
    types = set(map(type, values))
    tag = _NUMBERS.get(types.pop()) if len(types) == 1 else None
    return None if tag == "int" and not -(2**63) <= min(values) <= max(values) < 2**63 else tag


def encode(value: Any) -> tuple[str, NDArray[Any]]:
    kind = type(value)
    if value is None:
        return _text("none", "")
    if kind is str:
        return _text("str", value)
    if kind is bytes:
        return "bytes", np.frombuffer(value, np.uint8)
    if tag := _number_tag([value]):
        return tag, np.array(value, _NUMBER_DTYPES[tag])
    if kind in (list, tuple) and (tag := _number_tag(value)):
        return f"{tag} {kind.__name__}", np.array(value, _NUMBER_DTYPES[tag])
    data = to_json(value.value if kind is Whole else value)
    return _text("json", json.dumps(data, ensure_ascii=False, separators=(",", ":")))


def fits(tag: str, dtype: np.dtype[Any], rank: int) -> bool:
    """Whether an array can be read as a plain value with this tag. A tool may have changed it."""
    if tag in _BYTES_TAGS:
        return dtype == np.uint8 and rank == 1
    return tag in TAGS and rank == (tag in _LIST_TAGS)


def guess_tag(target: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    """How to read an array that has no tag, as one from C has not, into a plain value."""
    kind = type(target)
    if kind in (str, bytes):
        return str(kind.__name__)
    if kind in (list, tuple):
        return f"int {kind.__name__}"
    if target is None and shape:
        return "none" if shape == (0,) and dtype == np.uint8 else ""
    return "int"


def decode(tag: str, array: NDArray[Any]) -> Any:
    if tag == "none":
        return None
    if tag == "bytes":
        return array.tobytes()
    if tag in _BYTES_TAGS:
        text = array.tobytes().decode(errors="surrogatepass")
        return text if tag == "str" else from_json(json.loads(text))
    return tuple(array.tolist()) if tag.endswith("tuple") else array.tolist()
