"""Starts the commands, which pip installs in ckpt/bin.

This module is outside the package so that a command does not wait for NumPy to be imported.
"""

import os
import sys
from functools import partial


def _start(name: str) -> None:
    program = os.path.join(os.path.dirname(__file__), "ckpt", "bin", name)
    if name == "ckpt-run" and not os.path.exists(program):
        sys.exit(f"{name}: libckpt was built without OpenBLAS; install that, then libckpt again")
    os.execv(program, [name, *sys.argv[1:]])


inspect = partial(_start, "ckpt-inspect")
run = partial(_start, "ckpt-run")
save = partial(_start, "ckpt-save")
