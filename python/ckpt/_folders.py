"""Where the installed package keeps what a C extension needs."""

import os

from ckpt._ffi._native import locate


def get_library_dir() -> str:
    """The folder of the `libckpt.so` that this package has loaded, for `-L`."""
    return os.path.dirname(os.path.abspath(locate("ckpt")))


def get_include() -> str:
    """The folder in which `<ckpt/ckpt.h>` is found, for `-I`."""
    folder = os.path.join(get_library_dir(), "include")
    if not os.path.isdir(folder):
        raise FileNotFoundError(
            f"{folder} does not exist: only the copy of libckpt that pip installs has headers "
            "beside it, and CKPT_LIBRARY_DIR names another"
        )
    return folder
