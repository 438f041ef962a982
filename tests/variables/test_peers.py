"""Casts and DLPack, checked against ml_dtypes, NumPy and PyTorch."""

import ctypes
import itertools
import os
import warnings
from ctypes import byref, c_char_p, c_size_t, c_void_p, py_object, pythonapi
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

library = ctypes.CDLL(str(Path(os.environ["CKPT_BUILD"]) / "lib" / "libckpt.so"))
library.ckpt_last_error.restype = c_char_p
library.ckpt_variable_data.restype = c_void_p
pythonapi.PyCapsule_GetPointer.restype = c_void_p
pythonapi.PyCapsule_New.restype = py_object

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT8 = [f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
SMALL_FLOATS = ["float16", "bfloat16", *FLOAT8]
DTYPES = ["bool", *INTEGERS, *SMALL_FLOATS, "float32", "float64", "complex64", "complex128"]
VERSIONED, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def call(name, *arguments):
    assert getattr(library, name)(*arguments) == 0, library.ckpt_last_error()


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def cast(values, name):
    out = np.empty(values.shape, numpy_dtype(name))
    arguments = []
    for array in (out, values):
        code = ctypes.c_int()
        call("ckpt_dtype_parse", array.dtype.name.encode(), byref(code))
        arguments += [c_void_p(array.ctypes.data), code]
    call("ckpt_cast", *arguments, c_size_t(values.size))
    return out


def assert_cast_agrees(values, name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours = cast(values, name).astype(np.float64)
        theirs = values.astype(numpy_dtype(name)).astype(np.float64)
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(np.signbit(ours)[ours == 0], np.signbit(theirs)[ours == 0])


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_tie_and_its_neighbours_round_as_in_ml_dtypes(name):
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    assert_cast_agrees(values, name)
    assert_cast_agrees(values[np.isfinite(values)].astype(np.float64), name)


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_pattern_widens_as_in_ml_dtypes(name):
    patterns = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(name))
    assert_cast_agrees(patterns, "float32")
    assert_cast_agrees(patterns, "float64")


def test_every_pair_of_dtypes_keeps_values_that_both_hold():
    for source, target in itertools.product(DTYPES, DTYPES):
        if source.startswith("complex") and not target.startswith("complex"):
            continue
        numbers = np.resize([1.0] if "bool" in (source, target) else [1.0, 2.0, 64.0], 1500)
        out = cast(numbers.astype(numpy_dtype(source)), target)
        assert out.tobytes() == numbers.astype(numpy_dtype(target)).tobytes(), (source, target)


def take(array):
    capsule = array.__dlpack__(max_version=(1, 1))
    tensor = c_void_p(pythonapi.PyCapsule_GetPointer(py_object(capsule), VERSIONED))
    variable = c_void_p()
    call("ckpt_variable_from_dlpack", None, byref(tensor), c_size_t(1), byref(variable))
    pythonapi.PyCapsule_SetName(py_object(capsule), USED)
    return variable


def give(variable, function, name):
    tensor = c_void_p()
    call(function, variable, c_size_t(0), byref(tensor))
    return pythonapi.PyCapsule_New(tensor, name, None)


@pytest.mark.parametrize("name", DTYPES)
def test_torch_tensors_go_in_and_out_with_no_copy(name):
    dtype = getattr(torch, name)
    original = torch.zeros(4, 6, dtype=dtype).T[1::2]
    variable = take(original)
    code = ctypes.c_int()
    call("ckpt_dtype_parse", name.encode(), byref(code))
    assert library.ckpt_variable_dtype(variable) == code.value
    assert library.ckpt_variable_data(variable, c_size_t(0)) == original.data_ptr()
    capsules = [
        give(variable, "ckpt_variable_to_dlpack", VERSIONED),
        give(variable, "ckpt_variable_to_legacy_dlpack", b"dltensor"),
    ]
    library.ckpt_variable_free(variable)
    for back in map(torch.from_dlpack, capsules):
        assert (back.dtype, back.shape, back.stride()) == (dtype, (3, 4), original.stride())
        assert back.data_ptr() == original.data_ptr()


def test_a_reversed_numpy_view_has_its_own_values():
    variable = take(np.arange(6, dtype=np.int16).reshape(2, 3)[::-1, ::2])
    text = ctypes.create_string_buffer(100)
    call("ckpt_variable_format", variable, text, c_size_t(len(text)))
    library.ckpt_variable_free(variable)
    assert text.value.endswith(b": [[3, 5], [0, 2]]}")
