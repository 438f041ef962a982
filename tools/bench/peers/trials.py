"""What a worker times. Each step takes a checkpoint's path, and gives its measures by name."""

import gc
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import disk
from .results import Measures
from .source import Source
from .systems import SYSTEMS


def _memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def timed(name: str, call: Callable[[], object]) -> Measures:
    """Seconds, and the bytes by which the resident set rose at its peak."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before = _memory("VmRSS")
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return {name: seconds, f"{name} memory": max(0, _memory("VmHWM") - before)}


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

    def save(self, path: Path) -> Measures:
        def durably() -> None:
            self._adapter.save(path)
            disk.make_durable(path)

        measures = timed("save", durably)
        disk.make_cold(path)
        return {**measures, "size": disk.size(path)}

    def cold(self, path: Path) -> Measures:
        disk.make_cold(path)
        return self._restore("cold", path)

    def warm(self, path: Path) -> Measures:
        measures = self._restore("warm", path) if disk.make_warm(path) else {}
        disk.make_cold(path)
        return measures

    def pause(self, path: Path) -> Measures:
        measures = timed("pause", lambda: self._adapter.save(path))
        self._state.spoil()  # training goes on, and must not change what is saved
        self._adapter.wait()
        disk.make_durable(path)
        self._restore("check", path)
        return measures

    def _restore(self, name: str, path: Path) -> Measures:
        self._state.spoil()
        measures = timed(name, lambda: self._adapter.restore(path))
        self._source.check(self._state.arrays())
        return measures
