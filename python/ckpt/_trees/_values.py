"""Plain values as arrays. A tag says how to read each back; nothing is pickled."""

import enum
import json
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckpt._trees import _classes, _standard

TYPES = frozenset({type(None), bool, int, float, str, bytes})
MAX_DEPTH = 100
# A list of plain values that is longer than this is one variable, not one for each item.
MAX_SEPARATE_ITEMS = 16

_NUMBERS: dict[type, str] = {bool: "bool", int: "int", float: "float"}
_NUMBER_DTYPES = {"bool": np.bool_, "int": np.int64, "float": np.float64}
_BYTES_TAGS = frozenset({"none", "str", "bytes", "json"})
_LIST_TAGS = frozenset(f"{item} {kind}" for item in _NUMBER_DTYPES for kind in ("list", "tuple"))
TAGS = frozenset({*_NUMBER_DTYPES, *_BYTES_TAGS, *_LIST_TAGS})

# Gives the class that has a name, or None.
Finder = Callable[[str], Any]


class Whole:
    """A plain value that is stored as one variable of JSON text, whatever it is."""

    def __init__(self, value: Any) -> None:
        self.value = value


def has_own_class(value: Any) -> bool:
    """Whether this is an enum, or of a subclass of a plain type."""
    if isinstance(value, enum.Enum):
        return True
    kind = type(value)
    return kind not in TYPES and not isinstance(value, np.number) and bool(_classes.base_of(kind))


def _members(values: Any) -> list[Any]:
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _is_other_plain(value: Any, depth: int) -> bool:
    if type(value) in _classes.registered:
        return False
    if type(value) in (set, frozenset):
        return is_plain(_members(value), depth)
    if isinstance(value, enum.Enum) or _standard.codec_of(value):
        return True
    return has_own_class(value) and is_plain(getattr(value, "__dict__", {}), depth + 1)


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether this is a plain value, or dicts, lists and tuples of nothing else."""
    kind = type(value)
    if kind in TYPES or depth > MAX_DEPTH:
        return kind in TYPES
    if kind is not dict and kind is not list and kind is not tuple:
        return _is_other_plain(value, depth)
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
    return value if kind in TYPES else _other_to_json(value)


def _other_to_json(value: Any) -> Any:
    kind = type(value)
    if kind in (set, frozenset):  # sorted, so that ranks with equal sets store equal bytes
        return {kind.__name__: sorted(map(to_json, _members(value)), key=json.dumps)}
    if codec := _standard.codec_of(value):
        return {codec.name: to_json(codec.dump(value))}
    label = _classes.label_of(kind)
    if isinstance(value, enum.Enum):
        inner = value.value if is_plain(value.value) else value.name
        return {"enum": [label, value.name, to_json(inner)]}
    base: Any = _classes.base_of(kind)
    attributes = to_json(getattr(value, "__dict__", {}))
    return {"instance": [label, to_json(_classes.BASES[base](value)), attributes]}


def _other_from_json(data: dict[str, Any], find: Finder | None) -> Any:
    match data:
        case {"set": list(items)}:
            return set(from_json(items, find))
        case {"frozenset": list(items)}:
            return frozenset(from_json(items, find))
        case {"enum": [str(label), member, inner]}:
            kind, value = find and find(label), from_json(inner, find)
            return _classes.cast(kind, value, member) if kind else value
        case {"instance": [str(label), inner, attributes]}:
            kind, value = find and find(label), from_json(inner)
            value = _classes.cast(kind, value) if kind else value
            if hasattr(value, "__dict__") and not isinstance(value, enum.Enum):
                vars(value).update(from_json(attributes, find))
            return value
    for name, inner in data.items():
        if name in _standard.BY_NAME:
            return _standard.BY_NAME[name].load(from_json(inner))
    raise ValueError(f"an unknown type of value: {str(data)[:80]}")


def from_json(data: Any, find: Finder | None = None) -> Any:
    """A value of a class that `find` does not give comes back as its plain value."""
    match data:
        case list():
            return [from_json(item, find) for item in data]
        case {"float": str(bits)} if len(bits) == 16:
            return struct.unpack(">d", bytes.fromhex(bits))[0]
        case {"int": str(digits)}:
            return int(digits, 16)
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"tuple": list(items)}:
            return tuple(from_json(items, find))
        case {"dict": list(pairs)}:
            return {from_json(key, find): from_json(item, find) for key, item in pairs}
        case dict():
            return _other_from_json(data, find)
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
    if isinstance(target, enum.Enum):
        return guess_tag(target.value, dtype, shape)
    if isinstance(target, str | bytes):
        return "str" if isinstance(target, str) else "bytes"
    if kind in (list, tuple):
        return f"int {kind.__name__}"
    if target is None and shape:
        return "none" if shape == (0,) and dtype == np.uint8 else ""
    return "int"


def decode(tag: str, array: NDArray[Any], find: Finder | None = None) -> Any:
    if tag == "none":
        return None
    if tag == "bytes":
        return array.tobytes()
    if tag in _BYTES_TAGS:
        text = array.tobytes().decode(errors="surrogatepass")
        return text if tag == "str" else from_json(json.loads(text), find)
    return tuple(array.tolist()) if tag.endswith("tuple") else array.tolist()
