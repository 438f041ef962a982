"""Opening a checkpoint, or the latest step of a manager's folder."""

import contextlib
from ctypes import POINTER, c_char_p, c_void_p

from ckpt._ffi import _abi, _calls
from ckpt._ffi._errors import DamagedError, FormatError
from ckpt._ffi._native import Out, Path, check, lib, path_text
from ckpt._ffi._reader import Reader
from ckpt._steps import Listing

_list = lib.slow("ckpt_steps_list", c_char_p, Out)
_describe = lib.quick("ckpt_reader_describe", c_void_p, POINTER(_abi.ReaderInfo))


def format_of(reader: Reader) -> str:
    check(_describe(reader, info := _abi.ReaderInfo()))
    return str(info.format.decode())


def _latest_step(path: Path) -> tuple[Reader, list[str]] | None:
    listing = None
    with contextlib.suppress(OSError, ValueError):  # a reader explains what cannot be listed
        listing = _calls.run(lambda: Listing(_list, path_text(path)))
    if listing is None or not (steps := listing.steps()):
        return None
    numbers, latest = [step.number for step in steps], listing.latest()
    later = steps if latest is None else steps[numbers.index(latest) + 1 :]
    passed = [f"step {s.number} is passed over: {s.problem}" for s in later if s.problem]
    if latest is None:
        raise DamagedError("; ".join(["no step of this folder can be read", *passed]))
    return Reader(steps[numbers.index(latest)].path), passed


def open_latest(path: Path) -> tuple[Reader, list[str]]:
    """The reader, and what to say of newer steps that are damaged."""
    try:
        reader = Reader(path)
    except (FileNotFoundError, FormatError):
        if found := _latest_step(path):
            return found
        raise
    # A model may have been exported into a manager's folder.
    return (format_of(reader) != "libckpt" and _latest_step(path)) or (reader, [])
