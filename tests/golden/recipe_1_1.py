"""What the checkpoints in v1.1/ hold. Change nothing that is here."""

import hashlib

import numpy as np

DTYPES = ("uint8", "float16", "float32", "int64", "complex128")
CHANGES = ("unchanged", "dense", "sparse", "narrow")  # in the order of their forms' numbers
WORDS = 1024


def noise(name, count, dtype):
    return np.frombuffer(
        hashlib.shake_128(name.encode()).digest(count * np.dtype(dtype).itemsize), dtype
    )


def steps_of(change, count):
    steps = noise(change, count, np.uint8).astype(np.int64) % 7 - 3
    if change == "dense":
        return steps * 1000
    if change == "narrow":
        steps[::97] = -70_000
        steps[1:5] = [63, -63, 64, -64]  # on each side of an escape
        return steps
    sparse = np.zeros(count, np.int64)
    if change == "sparse":
        sparse[[0, 1, 256, 512, count - 1]] = [1, -1, 2**40, -(2**63), 127]  # gaps of 254 and 255
    return sparse


def pair(name, dtype, change, count=WORDS):
    word = np.dtype(f"u{min(np.dtype(dtype).itemsize, 8)}")
    old = noise(name, count, word)
    return old.view(dtype), (old + steps_of(change, count).astype(word)).view(dtype)


def forms():
    """The base's variables, and the delta's."""
    pairs = {f"{d}/{c}": pair(d + c, d, c) for d in DTYPES for c in CHANGES}
    pairs["our own frame"] = pair("frame", "uint16", "narrow", 70_001)
    long = np.resize(noise("edge", 2000, np.uint8), (1 << 20) + 4001)
    pairs["edge"] = long, long + (np.arange(long.size) % 100_003 == 0).astype(np.uint8)
    pairs["whole/compressed"] = noise("a", 16384, np.uint8), np.zeros(16384, np.uint8)
    pairs["whole/raw"] = np.zeros(16384, np.uint8), noise("b", 16384, np.uint8)
    pairs["whole/small"] = np.arange(3), np.arange(3) + 1
    pairs["whole/other dtype"] = np.arange(300, dtype=np.int32), np.arange(300, dtype=np.int64)
    old, new = ({name: both[i] for name, both in pairs.items()} for i in (0, 1))
    return old | {"dropped": np.arange(2)}, new | {"added": np.arange(4)}


def weights(step, replica=0):
    values = noise(f"weights {replica}", 64 * 48, np.uint16).copy()
    values[::50] += step
    return {"w": values.reshape(64, 48)}
