"""However a process ends, its saves end first."""

import subprocess
import sys

import ckpt
import numpy as np
import pytest
from support import assert_same

PRELUDE = """
import atexit, gc, multiprocessing, sys, threading, time, numpy
late = []
atexit.register(lambda: [call() for call in late])  # so it runs after the package's handler
import ckpt
started = threading.Event()
def slowly(done, total):
    started.set()
    time.sleep(0.1)
def start():
    global manager
    ckpt.save_async("async", numpy.ones(9), progress=slowly)
    manager = ckpt.Manager("run", background="live", progress=slowly)
    manager.save(1, numpy.ones(9))
"""
ENDINGS = {
    "at its last line": "start(); assert not {'torch', 'jax', 'h5py'} & set(sys.modules)",
    "in an exit handler": "late.append(start)",
    "as a forked worker": "multiprocessing.get_context('fork').Process(target=start).start()",
    "beside a daemon thread": """
ckpt.save("run/step-1", numpy.ones(9))
save = lambda: ckpt.save("async", numpy.ones(9), progress=slowly)
threading.Thread(target=save, daemon=True).start()
started.wait()
""",
    "after the save's own thread has collected the manager": """
gc.disable()
dropped, collected = threading.Event(), threading.Event()
def slowly(done, total):
    dropped.wait()
    gc.collect()
    collected.set()
manager = ckpt.Manager("run", background=True, progress=slowly)
manager.save(1, numpy.ones(9))
manager.cycle = manager
del manager
dropped.set()
collected.wait()
ckpt.save("async", numpy.ones(9))
""",
}


def run(program, folder):
    command = [sys.executable, "-c", PRELUDE + program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("ending", ENDINGS)
def test_saves_are_whole_when_a_process_ends(tmp_path, ending):
    ended = run(ENDINGS[ending], tmp_path)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert_same([ckpt.load(tmp_path / name) for name in ("async", "run/step-1")], [np.ones(9)] * 2)


def test_failures_that_nobody_waited_for_are_printed(tmp_path):
    ended = run("ckpt.save('async', 1); start(); late.append(lambda: print('late'))", tmp_path)
    assert "FileExistsError" in ended.stderr
    assert (ended.returncode, ended.stdout) == (1, "late\n")
    assert_same(ckpt.load(tmp_path / "run/step-1"), np.ones(9))


FAILING = "ckpt.save('run/step-1', 1); "
LOSSES = {
    "of a manager": "start()",
    "of a manager that was dropped": "start(); del manager",
    "in an exit handler of the program's": "start(); atexit.register(manager.close)",
    "after the package's exit handler": "late.append(start)",
    "of a forked worker": """(worker := multiprocessing.get_context('fork').Process(target=start))
worker.start(); worker.join(); sys.exit(worker.exitcode)""",
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_last_save_fails_the_process(tmp_path, loss):
    ended = run(FAILING + LOSSES[loss], tmp_path)
    assert ended.returncode == 1
    assert "FileExistsError" in ended.stderr


def test_a_failure_that_was_handled_or_asked_for_does_not(tmp_path):
    program = """start()
try:
    manager.wait()
except FileExistsError:
    ckpt.save_async("cancelled", numpy.ones(9), progress=slowly).cancel()
"""
    ended = run(FAILING + program, tmp_path)
    assert (ended.returncode, ended.stderr) == (0, "")
