"""What the tests of the foreign formats share."""

from pathlib import Path

import numpy as np
from commands import finish, report

SAMPLES = Path(__file__).parent.parent / "data" / "interchange"
NUMPY_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def random_bits(dtype, shape, seed=0):
    """Any bit patterns, NaN payloads included."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    top = 2 if dtype.kind == "b" else 256
    return np.random.default_rng(seed).integers(0, top, size, np.uint8).view(dtype).reshape(shape)


def little_endian(array):
    array = np.asarray(array)
    return (array.byteswap() if array.dtype.byteorder == ">" else array).tobytes()


def raw(path, name, *options):
    return finish("ckpt-inspect", path, "--raw", name, *options).stdout


def variables(path, *options):
    """By name and by alias."""
    listed = report(path, *options)["variables"]
    return {name: each for each in listed for name in [each["name"], *each["aliases"]]}


def assert_holds(path, arrays):
    found = variables(path)
    assert found.keys() == arrays.keys()
    for name, array in arrays.items():
        assert (found[name]["dtype"], found[name]["shape"]) == (array.dtype.name, list(array.shape))
        same = raw(path, name) == little_endian(array)
        assert same, name


def complaints(program, *arguments, status=0):
    return finish(program, *arguments, status=status).stderr.decode()
