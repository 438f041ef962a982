"""The fixed list of standard types that load as themselves, each as a simpler plain value."""

import contextlib
import datetime as dt
import importlib
import pathlib
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from ckpt._ffi._memory import CODES


class Codec(NamedTuple):
    name: str
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


def _dump_time(value: dt.datetime | dt.time) -> list[Any]:
    """Of another library's time zone, only the offset is kept."""
    zone, offset = value.tzinfo, value.utcoffset()
    if zone is not None and codec_of(zone) is None:
        zone = None if offset is None else dt.timezone(offset)
    return [value.replace(tzinfo=None).isoformat(), zone, value.fold]


def _time_codec(kind: Any) -> Codec:
    def load(data: list[Any]) -> Any:
        return kind.fromisoformat(data[0]).replace(tzinfo=data[1], fold=data[2])

    return Codec(kind.__name__, _dump_time, load)


def _fields_codec(kind: type, *fields: str) -> Codec:
    return Codec(kind.__name__, lambda v: [getattr(v, f) for f in fields], lambda data: kind(*data))


def _text_codec(kind: type) -> Codec:
    return Codec(kind.__name__, str, lambda text: kind(str(text)))


_NAMED_DTYPES = {dtype.name: dtype for dtype in CODES}


def _dump_dtype(value: Any) -> str:
    dtype = np.dtype(value)
    return str(dtype.name if dtype in CODES else dtype.str)


def _load_dtype(text: str) -> np.dtype[Any]:
    return _NAMED_DTYPES[text] if text in _NAMED_DTYPES else np.dtype(str(text))


def _load_jax_type(text: str) -> Any:
    """Without JAX, this is the NumPy dtype, which compares equal."""
    with contextlib.suppress(ImportError):
        return getattr(importlib.import_module("jax.numpy"), _load_dtype(text).name)
    return _load_dtype(text)


def _torch_codec(name: str) -> Codec:
    def load(text: str) -> Any:
        """Without PyTorch, this is the text."""
        try:
            torch = importlib.import_module("torch")
        except ImportError:
            return text
        if name == "device":
            with contextlib.suppress(RuntimeError):
                return torch.device(text)
        if type(value := vars(torch).get(text.removeprefix("torch."))) is not getattr(torch, name):
            raise ValueError(f"this version of PyTorch has no {name} {text!r}")
        return value

    return Codec(f"torch.{name}", str, load)


_BY_TYPE: dict[type, Codec] = {
    complex: _fields_codec(complex, "real", "imag"),
    bytearray: Codec("bytearray", bytes, lambda data: bytearray(memoryview(data))),
    range: _fields_codec(range, "start", "stop", "step"),
    slice: _fields_codec(slice, "start", "stop", "step"),
    Decimal: _text_codec(Decimal),
    Fraction: _fields_codec(Fraction, "numerator", "denominator"),
    UUID: _text_codec(UUID),
    pathlib.PosixPath: _text_codec(pathlib.PosixPath),
    pathlib.PurePosixPath: _text_codec(pathlib.PurePosixPath),
    pathlib.PureWindowsPath: _text_codec(pathlib.PureWindowsPath),
    dt.date: Codec("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.datetime: _time_codec(dt.datetime),
    dt.time: _time_codec(dt.time),
    dt.timedelta: _fields_codec(dt.timedelta, "days", "seconds", "microseconds"),
    dt.timezone: Codec("timezone", lambda v: v.__getinitargs__(), lambda data: dt.timezone(*data)),
    zoneinfo.ZoneInfo: _fields_codec(zoneinfo.ZoneInfo, "key"),
}
_BOUNDS = {int, type(None)}  # of a slice
_TORCH = {n: _torch_codec(n) for n in ("dtype", "device", "layout", "qscheme", "memory_format")}
_DTYPE = Codec("numpy.dtype", _dump_dtype, _load_dtype)
_NUMPY_TYPE = Codec("numpy.type", _dump_dtype, lambda text: _load_dtype(text).type)
_JAX_TYPE = Codec("jax.type", _dump_dtype, _load_jax_type)

BY_NAME = {
    c.name: c for c in (*_BY_TYPE.values(), *_TORCH.values(), _DTYPE, _NUMPY_TYPE, _JAX_TYPE)
}


def codec_of(value: Any) -> Codec | None:
    kind = type(value)
    if kind is slice and {type(value.start), type(value.stop), type(value.step)} - _BOUNDS:
        return None
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if kind.__module__ == "torch":
        return _TORCH.get(kind.__name__)
    if isinstance(value, np.dtype):
        return _DTYPE if value in CODES or value.kind in "biufcmMSU" else None
    if kind is type:
        return _NUMPY_TYPE if any(value is dtype.type for dtype in CODES) else None
    return _JAX_TYPE if kind.__name__ == "_ScalarMeta" else None
