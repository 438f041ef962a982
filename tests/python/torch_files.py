"""What the tests of PyTorch's own formats share."""

import math
import os
import subprocess
import warnings

import ckpt
import numpy as np
import torch

DTYPES = [
    getattr(torch, name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "float16", "bfloat16", "float32"),
        *("float64", "complex64", "complex128", "uint16", "uint32", "uint64", "float8_e4m3fn"),
        *("float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    )
]


def random_tensor(rng, dtype, shape):
    count = math.prod(shape)
    if dtype.is_complex:  # whose NaNs would lose their bits in PyTorch's own conjugation
        values = [complex(rng.random(), -rng.random()) for _ in range(count)]
        return torch.tensor(values, dtype=dtype).reshape(shape)
    raw = torch.tensor(np.frombuffer(rng.randbytes(count * dtype.itemsize + 16), np.uint8))
    raw = (raw & 1 if dtype == torch.bool else raw).view(dtype)
    return raw[:count].clone().reshape(shape)


def bits(tensor):
    dense = (
        tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
    )
    return dense.flatten().view(torch.uint8).numpy().tobytes() if dense.numel() else b""


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert bits(found) == bits(expected)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == expected


def load_noting(path):
    """The tree, and the text of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tree = ckpt.load(path)
    return tree, "\n".join(str(each.message) for each in caught)


def command(name, *arguments):
    line = [os.path.join(os.environ["CKPT_BIN"], name), *map(str, arguments)]
    ended = subprocess.run(line, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended
