"""Choosing names by glob, with the library's own rule."""

from collections.abc import Callable
from ctypes import c_bool, c_char_p

from ckpt._ffi._native import lib, text

_glob_matches = lib.quick("ckpt_glob_matches", c_char_p, c_char_p, result=c_bool)


def quoted(glob: str) -> bytes:
    """In Python's globs only "!" negates a set, so "^" is quoted."""
    return text(glob.replace("[^", r"[\^"))


def matcher(glob: str) -> Callable[[str], bool]:
    """Tells whether the glob matches a name, or a subtree that holds it."""
    pattern = quoted(glob)
    return lambda name: name == glob or _glob_matches(pattern, text(name))
