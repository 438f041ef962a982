"""What the package declares through ctypes is what the C headers say. The compiler is the judge."""

import ctypes
import importlib
import os
import re
import subprocess

import pytest
from ckpt import _model
from ckpt._ffi import _abi, _accelerator, _errors
from support import ROOT

HEADERS = [
    header
    for layer in ("variables", "libckpt")
    for header in (ROOT / layer).glob("**/include/ckpt/*.h")
    if header.name != "mpi.h"
]
CODE = re.sub(r"(?s)/\*.*?\*/", "", "".join(header.read_text() for header in HEADERS))
SOURCES = sorted((ROOT / "python/ckpt").rglob("_[a-z]*.py"))
POINTERS = (ctypes._Pointer, ctypes._CFuncPtr, ctypes.c_void_p, ctypes.c_char_p)


def same_type(expression, kind):
    """Of size, and as an integer, a float or a pointer. 5 and 8 are GCC's classes for the last."""
    yield f"sizeof({expression}) == {ctypes.sizeof(kind)}"
    if not issubclass(kind, ctypes.Array):
        sort = f"__builtin_classify_type({expression})"
        yield f"({sort} == 5) == {int(issubclass(kind, POINTERS))}"
        yield f"({sort} == 8) == {int(kind is ctypes.c_double)}"


def struct_claims(struct):
    name = "ckpt" + re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", struct.__name__)
    sized = issubclass(struct, _abi.Sized)
    yield f"sizeof({name}) {'>=' if sized else '=='} {ctypes.sizeof(struct)}"
    for field, kind in struct._fields_:
        yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
        yield from same_type(f"(({name} *)0)->{field}", kind)


def call_claims(pattern, result, arguments, code=CODE):
    """`pattern` finds the result's type and the parameters of a prototype."""
    found = re.search(pattern + r"\(([^)]*)\)", code)
    assert found, pattern
    parameters = [] if found[2] == "void" else found[2].removesuffix(", ...").split(",")
    types = [found[1], *(re.sub(r"\w+$", "", parameter) for parameter in parameters)]
    assert len(types) == 1 + len(arguments), found[0]
    assert (found[1].strip() == "void") == (result is None), found[0]
    for type_name, kind in zip(types, (result, *arguments), strict=True):
        if kind is not None:
            yield from same_type(f"*({' '.join(type_name.split())} *)0", kind)


def refuted(claims):
    lines = ["#include <stddef.h>", *(f"#include <ckpt/{header.name}>" for header in HEADERS)]
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in dict.fromkeys(claims)]
    includes = {f"-I{header.parents[1]}" for header in HEADERS}
    command = [os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only", *includes, "-xc", "-"]
    ended = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return ended.stderr if ended.returncode else ""


def test_the_structs_have_the_headers_layouts():
    structs = [_abi.Metric, _abi.Rename, _accelerator.DeviceCopy, *_abi.Sized.__subclasses__()]
    assert _model.Tensor in structs
    assert not refuted(claim for struct in structs for claim in struct_claims(struct))


def test_the_constants_have_the_headers_values():
    constants = {name: value for name, value in vars(_abi).items() if type(value) is int}
    constants |= {name: getattr(_model, f"_{name}") for name in ("ASSET", "FUNCTION")}
    constants |= {name: getattr(_model, f"_{name}") for name in ("INPUT", "OUTPUT")}
    constants |= {f"ERR_{status.name}": status.value for status in _errors.Status if status}
    assert not refuted(f"CKPT_{name} == {value}" for name, value in constants.items())
    assert {f"CKPT_{name}" for name in constants} >= set(re.findall(r"CKPT_ERR_\w+", CODE))


def test_the_callbacks_have_the_headers_parameters():
    callbacks = {
        "ckpt_progress_fn": _abi.ProgressFn,
        "ckpt_read_fn": _abi.MoveFn,
        "ckpt_write_fn": _abi.MoveFn,
        "ckpt_restore_fn": _abi.RestoreFn,
        **{name: kind for name, kind in _abi.GroupSpec._fields_ if hasattr(kind, "_argtypes_")},
    }
    assert set(callbacks.values()) == {v for k, v in vars(_abi).items() if k.endswith("Fn")}
    assert not refuted(
        claim
        for name, kind in callbacks.items()
        for claim in call_claims(rf"(\w+) \(\*{name}\)", kind._restype_, kind._argtypes_)
    )


def test_the_accelerators_functions_have_the_headers_parameters():
    table = re.search(r"(?s)typedef struct ckpt_accelerator \{.*?\}", CODE)[0]
    assert not refuted(
        claim
        for name, kind in _accelerator.Accelerator._fields_[1:]
        for claim in call_claims(rf"(\w+) \(\*{name}\)", kind._restype_, kind._argtypes_, table)
    )


def test_the_functions_have_the_headers_parameters():
    calls = r'"(ckpt_\w+_\w+|ckpt_delete)"'
    wanted = {file: set(re.findall(calls, file.read_text())) for file in SOURCES}
    modules = [
        file.relative_to(ROOT / "python").with_suffix("") for file in SOURCES if wanted[file]
    ]
    holders = [importlib.import_module(".".join(module.parts)) for module in modules]
    names = set().union(*wanted.values())
    if os.path.exists(f"{os.environ['CKPT_LIBRARY_DIR']}/libckpt_run.so"):
        holders.append(_model._run())
    else:
        names = {name for name in names if not re.match("ckpt_(evaluator|outputs)_", name)}
    values = [value for holder in holders for value in vars(holder).values()]
    functions = [value for value in values if isinstance(value, ctypes._CFuncPtr)]
    # An unchecked function is the twin of a declared one.
    functions = [function for function in functions if function.argtypes is not None]
    assert {function.__name__ for function in functions} == names
    assert not refuted(
        claim
        for each in functions
        for claim in call_claims(
            rf"CKPT_API ([^(;]*?)\b{each.__name__}", each.restype, each.argtypes
        )
    )


@pytest.mark.parametrize("field", [("rank", ctypes.c_uint32), ("replica", ctypes.c_double)])
def test_a_wrong_field_is_noticed(field):
    fields = [("struct_size", ctypes.c_uint64), field]
    assert f"{field[0]}) ==" in refuted(
        struct_claims(type("Component", (ctypes.Structure,), {"_fields_": fields}))
    )
