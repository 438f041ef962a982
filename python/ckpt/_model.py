"""Saved models: loading one, and calling its functions through libckpt_run."""

import functools
import warnings
from collections.abc import Iterator, Mapping
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_int,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    pointer,
)
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ckpt._ffi import _abi
from ckpt._ffi._errors import RestoreWarning, some
from ckpt._ffi._memory import CODES, DTYPES, array_at
from ckpt._ffi._native import Handle, Library, Out, Path, check, int64s, lib, path_text, text
from ckpt._ffi._warnings import reported

Arrays = dict[str, NDArray[Any]]
_ASSET, _FUNCTION = range(2)
_INPUT, _OUTPUT = range(2)
_Size = POINTER(c_size_t)


class Tensor(_abi.Sized):
    _fields_ = (("dtype", c_int), ("rank", c_uint32), ("shape", _abi.Int64s), ("data", c_void_p))


class Parameter(_abi.Sized):
    _fields_ = (("name", c_char_p), ("type", c_char_p), ("dtype", c_int), ("rank", c_int32))


class LoadOptions(_abi.Sized):
    _fields_ = (("devices", c_void_p),)


class EvaluatorOptions(_abi.Sized):
    _fields_ = (("memory_limit", c_uint64),)


_cpus = lib.quick("ckpt_devices_cpu", c_size_t, Out)
_free_devices = lib.quick("ckpt_devices_free", c_void_p, result=None)
_load = lib.slow("ckpt_model_load", c_char_p, POINTER(LoadOptions), Out, Out)
_free = lib.slow("ckpt_model_free", c_void_p, result=None)
_save = lib.slow("ckpt_model_save", c_void_p, c_char_p, POINTER(_abi.SaveOptions))
_checkpoint = lib.quick("ckpt_model_checkpoint", c_void_p, result=c_void_p)
_name = lib.quick("ckpt_model_attachment_name", c_void_p, c_int, c_size_t, result=c_char_p)
_function = lib.quick("ckpt_model_function", c_void_p, c_char_p, Out)
_asset = lib.quick("ckpt_model_asset", c_void_p, c_char_p, Out, _Size)
_signature = lib.quick("ckpt_function_signature", c_void_p, result=c_char_p)
_count = lib.quick("ckpt_function_parameter_count", c_void_p, c_int, result=c_size_t)
_parameter = lib.quick("ckpt_function_parameter", c_void_p, c_int, c_size_t, POINTER(Parameter))
_variable_name = lib.quick("ckpt_checkpoint_name", c_void_p, c_size_t, result=c_char_p)
_find = lib.quick("ckpt_checkpoint_find", c_void_p, c_char_p, result=c_void_p)
_components = lib.quick("ckpt_variable_component_count", c_void_p, result=c_size_t)
_component = lib.quick("ckpt_variable_tensor", c_void_p, c_size_t, POINTER(Tensor))
_findings = lib.quick("ckpt_restore_names", c_void_p, c_int, POINTER(POINTER(c_char_p)), _Size)
_free_report = lib.quick("ckpt_restore_free", c_void_p, result=None)


class _Run:
    """libckpt_run. It brings a BLAS into the process, so it is loaded only for the first call."""

    def __init__(self) -> None:
        try:
            run = Library("ckpt_run")
        except (ImportError, OSError) as error:
            raise ImportError(
                "calling a function needs libckpt_run, which is built only where OpenBLAS is "
                "found: install it (on Debian, libopenblas-dev) and reinstall this package, or "
                f"export the model with `ckpt-save MODEL -o model.onnx` ({error})"
            ) from error
        self.new = run.slow("ckpt_evaluator_new", c_void_p, c_char_p, c_void_p, Out)
        self.free = run.quick("ckpt_evaluator_free", c_void_p, result=None)
        self.call = run.slow(
            "ckpt_evaluator_call", c_void_p, c_size_t, c_void_p, c_void_p, c_size_t, Out
        )
        self.output = run.quick("ckpt_outputs_tensor", c_void_p, c_size_t, POINTER(Tensor))
        self.free_outputs = run.quick("ckpt_outputs_free", c_void_p, result=None)


_run = functools.cache(_Run)


def _decode(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _shape(tensor: Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape[: tensor.rank])


class Function:
    """A function of a saved model. Calling it gives its outputs by name, as NumPy arrays.

    Inputs go by position, by keyword, or as one dict. An array must have the signature's dtype,
    and plain numbers and lists are given it.
    """

    def __init__(self, model: Handle, name: str, devices: int, memory_limit: int) -> None:
        self._model, self._devices, self._memory_limit = model, devices, memory_limit
        function = c_void_p()
        check(_function(model, text(name), function))
        self.name = name
        self.signature = _decode(_signature(function))
        self._dtypes = dict(self._parameters(function, _INPUT))
        self.inputs = tuple(self._dtypes)
        self.outputs = tuple(name for name, _ in self._parameters(function, _OUTPUT))

    @staticmethod
    def _parameters(function: c_void_p, role: int) -> Iterator[tuple[str, int]]:
        found = Parameter()
        for index in range(_count(function, role)):
            check(_parameter(function, role, index, found))
            yield _decode(found.name), found.dtype

    @functools.cached_property
    def _evaluator(self) -> Handle:
        options = pointer(EvaluatorOptions(memory_limit=self._memory_limit))
        return Handle(_run().new, _run().free, self._model, text(self.name), options)

    def _array(self, name: str, value: Any) -> NDArray[Any]:
        array = np.asarray(value)
        wanted = DTYPES.get(self._dtypes.get(name, 0))
        # A float is not taken for an integer, and NumPy refuses an integer that does not fit.
        if wanted is not None and not hasattr(value, "dtype"):
            kinds = {"b": "b", "i": "biu", "u": "biu"}.get(wanted.kind, "biuf")
            if array.size == 0 or array.dtype.kind in kinds:
                array = np.asarray(value, wanted)
        array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        if array.dtype not in CODES:
            raise TypeError(f"the input {name!r} has the dtype {array.dtype}, which is not numeric")
        return array

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
        if len(args) == 1 and isinstance(args[0], Mapping):
            given = list(args[0].items())
        elif len(args) <= len(self.inputs):
            given = list(zip(self.inputs, args, strict=False))
        else:
            raise TypeError(f"{self!r} was given {len(args)} inputs")
        return [(name, self._array(name, value)) for name, value in [*given, *kwargs.items()]]

    def _call(self, replica: int, inputs: list[tuple[str, NDArray[Any]]]) -> Arrays:
        run, size = _run(), len(inputs)
        names = (c_char_p * size)(*(text(name) for name, _ in inputs))
        tensors = (Tensor * size)()
        for index, (_, x) in enumerate(inputs):
            tensors[index] = Tensor(
                dtype=CODES[x.dtype], rank=x.ndim, shape=int64s(x.shape), data=x.ctypes.data
            )
        outputs = Handle(run.call, run.free_outputs, self._evaluator, replica, names, tensors, size)
        with outputs:
            results, found = {}, Tensor()
            for index, name in enumerate(self.outputs):
                check(run.output(outputs, index, found))
                results[name] = array_at(found.data, found.dtype, _shape(found)).copy()
            return results

    def __call__(self, /, *args: ArrayLike | Mapping[str, Any], **kwargs: ArrayLike) -> Arrays:
        """Runs as the first replica."""
        return self._call(0, self._bind(args, kwargs))

    def on_replicas(
        self, /, *args: ArrayLike | Mapping[str, Any], **kwargs: ArrayLike
    ) -> list[Arrays]:
        """Runs once for each device, on its own components and with sharded variables whole."""
        inputs = self._bind(args, kwargs)
        return [self._call(replica, inputs) for replica in range(self._devices)]

    def __repr__(self) -> str:
        return f"{self.name}{self.signature}"


class Model:
    """What `load_model` gives. Calling it calls its only function.

    `variables` has each variable's components, as arrays over the model's own memory: functions
    see what is written to them. `assets` has the contents of its files.
    """

    def __init__(self, handle: Handle, devices: int, memory_limit: int) -> None:
        self._handle = handle
        self.functions = {
            name: Function(handle, name, devices, memory_limit)
            for name in self._names(_name, handle, _FUNCTION)
        }

    @staticmethod
    def _names(at: Any, *arguments: Any) -> list[str]:
        return [name.decode() for name in takewhile(bool, (at(*arguments, i) for i in count()))]

    def _memory(self, address: int | None, size: int) -> memoryview:
        memory = (c_char * size).from_address(address or 0)
        memory.model = self._handle  # type: ignore[attr-defined]
        return memoryview(memory)

    def _components(self, variable: int) -> Iterator[NDArray[Any]]:
        found = Tensor()
        for index in range(_components(variable)):
            check(_component(variable, index, found))
            array = array_at(found.data, found.dtype, _shape(found))
            yield np.ndarray(array.shape, array.dtype, self._memory(found.data, array.nbytes))

    @functools.cached_property
    def variables(self) -> dict[str, tuple[NDArray[Any], ...]]:
        checkpoint = _checkpoint(self._handle)
        return {
            name: tuple(self._components(_find(checkpoint, text(name))))
            for name in self._names(_variable_name, checkpoint)
        }

    @functools.cached_property
    def assets(self) -> dict[str, bytes]:
        contents, address, size = {}, c_void_p(), c_size_t()
        for name in self._names(_name, self._handle, _ASSET):
            check(_asset(self._handle, text(name), address, size))
            contents[name] = bytes(self._memory(address.value, size.value))
        return contents

    def __call__(self, /, *args: ArrayLike | Mapping[str, Any], **kwargs: ArrayLike) -> Arrays:
        if len(self.functions) != 1:
            raise TypeError(f"the model has {len(self.functions)} functions: {self!r}")
        return next(iter(self.functions.values()))(*args, **kwargs)

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Saves it with its variables' current values."""
        options = _abi.SaveOptions(flags=_abi.SAVE_OVERWRITE if overwrite else 0)
        check(_save(self._handle, path_text(path), options))

    def __repr__(self) -> str:
        return f"<ckpt.Model {', '.join(map(repr, self.functions.values()))}>"


def _warn_of(report: c_void_p, finding: int, what: str) -> None:
    names, size = POINTER(c_char_p)(), c_size_t()
    check(_findings(report, finding, names, size))
    if size.value:
        listed = some([name.decode() for name in names[: size.value]])
        warnings.warn(f"{what}: {listed}", RestoreWarning, stacklevel=4)


@reported
def load_model(path: Path, *, devices: int = 1, memory_limit: int | None = None) -> Model:
    """Loads a saved model or an ONNX file onto a number of devices.

    Device i gets stored component i modulo their number, and a RestoreWarning names what is left
    out or repeated. `memory_limit` bounds the bytes of the tensors that one call makes; by default
    it is half of the machine's memory.
    """
    if devices < 1 or (memory_limit is not None and not 0 < memory_limit < 2**64):
        raise ValueError("devices and memory_limit must be positive")
    cpus, report = Handle(_cpus, _free_devices, devices), c_void_p()
    options = LoadOptions(devices=cpus._as_parameter_)
    try:
        handle = Handle(lambda out: _load(path_text(path), options, out, report), _free)
        _warn_of(report, _abi.UNCONSUMED_COMPONENTS, "no device is left for these components")
        _warn_of(report, _abi.REPEATED, "these repeat their components to fill the devices")
    finally:
        _free_report(report)
    return Model(handle, devices, memory_limit or 0)
