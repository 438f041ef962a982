import contextlib
import functools
import io
import os
import runpy
import subprocess
import threading
import time
import warnings
from pathlib import Path

import numpy as np

BIN = Path(os.environ["CKPT_BIN"])
URL = "s3://bucket/run/checkpoint"


@functools.cache
def noise(size):
    return np.random.default_rng(size).integers(0, 256, size, np.uint8)


def small(step=1):
    return {"step": np.array(step), "weights": np.arange(50_000, dtype=np.float32) * step}


def large(step=1, mib=11):
    """It does not compress, so it takes several parts."""
    return small(step) | {"noise": noise(mib << 20)}


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    assert [name for name in wanted if not np.array_equal(found[name], wanted[name])] == []


def command(name, *arguments, status=0):
    result = subprocess.run([BIN / name, *arguments], capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def count_round_trips(store, act, quiet):
    """Holds all requests until none has come for `quiet` seconds, and answers them together."""
    waves, arrived, changed = 0, 0.0, threading.Condition()

    def hold(request):
        nonlocal waves, arrived
        with changed:
            wave, arrived = waves, time.monotonic()
            while waves == wave:
                if (left := arrived + quiet - time.monotonic()) > 0:
                    changed.wait(left)
                else:
                    waves += 1
                    changed.notify_all()

    store.fault = hold
    act()
    return waves


def takes_round_trips(store, act, most):
    """A busy machine can only add to the count, and does so less with a longer wait."""
    return any(count_round_trips(store, act, quiet) <= most for quiet in (0.1, 0.3, 1))


def train_with_fsdp2(rank, endpoint, url, steps):
    """Runs the example on one rank, and returns what it prints."""
    os.environ["AWS_ENDPOINT_URL"] = endpoint
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fsdp2.py"))
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example["train"](url, "tiny", steps, 2)
    return output.getvalue()
