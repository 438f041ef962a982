"""Comparisons that go by type and by bits, and ckpt-inspect as an outside witness."""

import contextlib
import json
import os
import signal
import struct
import subprocess
import sys
import threading
from collections import deque
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
)


def random_bits(name, shape, seed=0):
    """Any bit pattern, NaNs with payloads among them."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    size = int(np.prod(shape)) * dtype.itemsize
    bits = np.random.default_rng(seed).integers(0, 2 if name == "bool" else 256, size, np.uint8)
    return bits.view(dtype).reshape(shape)


def bits_of(array):
    if type(array).__module__.startswith("torch"):
        import torch

        dense = array.detach().resolve_conj().resolve_neg().reshape(-1)
        return (
            torch.empty(dense.shape, dtype=dense.dtype)
            .copy_(dense)
            .view(torch.uint8)
            .numpy()
            .tobytes()
        )
    return np.asarray(array).tobytes()


def frozen(tree):
    """A value that is equal for two trees only if all their types and bits are."""
    kind = type(tree).__name__.replace("Parameter", "Tensor")
    if isinstance(tree, dict):
        return kind, {frozen(key): frozen(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple | deque):
        return kind, tuple(map(frozen, tree))
    if hasattr(tree, "dtype"):
        return kind, str(tree.dtype), tuple(tree.shape), bits_of(tree)
    return kind, struct.pack("d", tree) if isinstance(tree, float) else tree


def assert_same(found, expected):
    assert frozen(found) == frozen(expected)


def command(name, *arguments):
    program = Path(os.environ["CKPT_BIN"]) / name
    return subprocess.run([program, *arguments], check=True, stdout=subprocess.PIPE).stdout


def listing(path):
    """The variables that ckpt-inspect finds, by name."""
    variables = json.loads(command("ckpt-inspect", path, "--json"))["variables"]
    return {variable["name"]: variable for variable in variables}


def write_onnx(path, graph, **weights):
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main {graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.save(model, path)
    return path


def flip_a_bit(path, marker):
    """Damages the place where an uncompressed checkpoint holds the bytes of `marker`."""
    for file in path.glob("*.h5"):
        data = bytearray(file.read_bytes())
        if (at := data.find(marker.tobytes())) >= 0:
            data[at] ^= 1
            file.write_bytes(data)
            return
    raise AssertionError("the bytes are in no data file")


@contextlib.contextmanager
def ctrl_c(handler=signal.default_int_handler):
    """Gives a callback that presses Ctrl-C once, and returns when the caller has taken it in."""
    handled = threading.Event()

    def press(*_):
        if not handled.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            assert handled.wait(300)

    # This keeps the GIL with the main thread from the handler until it is waiting again.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    previous = signal.signal(signal.SIGINT, lambda *given: (handled.set(), handler(*given)))
    try:
        yield press
    finally:
        signal.signal(signal.SIGINT, previous)
        sys.setswitchinterval(interval)
