"""The library's calls that run a restore, and that tell where its values go."""

from ctypes import POINTER, c_int, c_size_t, c_void_p

from ckpt._ffi import _abi
from ckpt._ffi._marks import Kind
from ckpt._ffi._native import Out, check, lib

_Options = POINTER(_abi.RestoreOptions)
restore_from = lib.slow("ckpt_checkpoint_restore_from", c_void_p, c_void_p, _Options, Out)
_route = lib.quick(
    "ckpt_restore_route", _Options, c_int, c_size_t, c_size_t, c_size_t, POINTER(c_size_t)
)


def route(
    options: _abi.RestoreOptions, kind: Kind, stored: int, ranks: int, rank: int
) -> int | None:
    """Which of the `stored` ranks' values `rank` gets, where they differ. None if it gets none."""
    source = c_size_t()
    check(_route(options, kind.code, stored, ranks, rank, source))
    return source.value if source.value < stored else None
