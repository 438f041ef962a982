"""What a worker times. Each step takes a checkpoint's path, and gives its measures by name."""

import gc
import importlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import disk, memory
from .results import Measures
from .source import Source
from .systems import BASELINE, SYSTEMS


def timed(name: str, call: Callable[[], object], room: int = 0) -> Measures:
    """Seconds, and how far the resident set rose. `room` is the free memory that it may use."""
    gc.collect()
    if room:
        memory.touch_free(room)
    before = memory.reset_peak()
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return {name: seconds, f"{name} memory": max(0, memory.peak() - before)}


class Trial:
    """One system in one process."""

    def __init__(self, name: str, source: Source, folder: Path) -> None:
        system = SYSTEMS[name]
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            adapter = system.adapt(system.hold(source.sample()))
            adapter.save(Path(scratch, name))
            adapter.wait()
            adapter.restore(Path(scratch, name))
        self._source, self._state = source, system.hold(source)
        self._adapter = system.adapt(self._state)
        self._allocated = source.bytes if system.allocates else 0

    def save(self, path: Path) -> Measures:
        def durably() -> None:
            self._adapter.save(path)
            disk.make_durable(path)

        measures = timed("save", durably, self._allocated + self._source.bytes)
        disk.make_cold(path)
        return {**measures, "size": disk.size(path)}

    def cold(self, path: Path) -> Measures:
        disk.make_cold(path)
        return self._restore("cold", path, self._allocated + self._source.bytes)

    def warm(self, path: Path) -> Measures:
        if not disk.make_warm(path):
            print(f"no warm restore by {path.name}: the page cache is too small", file=sys.stderr)
            return {}
        measures = self._restore("warm", path, self._allocated)
        disk.make_cold(path)
        return measures

    def pause(self, path: Path) -> Measures:
        measures = timed("pause", lambda: self._adapter.save(path), self._source.bytes)
        self._state.spoil()  # training goes on, and must not change what is saved
        self._adapter.wait()
        disk.make_durable(path)
        self._restore("check", path, 0)
        return measures

    def _restore(self, name: str, path: Path, room: int) -> Measures:
        self._state.spoil()
        measures = timed(name, lambda: self._adapter.restore(path), room)
        self._source.check(self._state.arrays())
        return measures


def baseline(prefix: Path, source: Source, folder: Path) -> Trial:
    """A trial of the libckpt whose package is in `prefix`/python, and library in `prefix`/lib."""
    sys.path.insert(0, str(prefix / "python"))
    os.environ["CKPT_LIBRARY_DIR"] = str(prefix / "lib")
    package = importlib.import_module("ckpt")
    if not Path(str(package.__file__)).is_relative_to(prefix):
        raise ImportError(f"the baseline is not in {prefix}: ckpt came from {package.__file__}")
    return Trial(BASELINE, source, folder)
