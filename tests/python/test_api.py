"""The public names and signatures are those of api.txt. A line there may gain arguments that have
defaults, and lines may be added, but users' programs depend on all that it holds."""

import builtins
import dis
import inspect
import itertools
import pickle
from pathlib import Path

import ckpt

PUBLIC = {*ckpt.__all__, "open"}
# Their lines are checked in tests/plugins, which has the frameworks.
PLUG_INS = ("accelerate.", "dcp.", "lightning.", "transformers.")
RECORDED = Path(__file__).with_name("api.txt").read_text().splitlines()
# Users get these from calls, and do not make them.
RESULTS = (
    "Function",
    "LazyArray",
    "Model",
    "OpenCheckpoint",
    "PendingSave",
    "Report",
    "Stats",
    "Step",
)


def signature(function):
    found = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return found.replace(parameters=parameters, return_annotation=found.empty)


def members(kind):
    """With those that it inherits from the package's classes, and those that __init__ sets."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("ckpt"):
            found |= dict.fromkeys([*inspect.get_annotations(base), *attributes_set_by(base)])
            found |= vars(base)
    return found


def attributes_set_by(kind):
    if inspect.isfunction(initializer := inspect.unwrap(vars(kind).get("__init__"))):
        for before, each in itertools.pairwise(dis.get_instructions(initializer)):
            if each.opname == "STORE_ATTR" and "self" in str(before.argval):
                yield each.argval


def surface():
    for name in sorted(PUBLIC):
        value = getattr(ckpt, name)
        if not inspect.isclass(value):
            yield f"{name}{signature(value) if callable(value) else ''}"
            continue
        if issubclass(value, BaseException):
            yield f"{name}: {value.__base__.__name__}"
        else:
            yield name if name in RESULTS else f"{name}{signature(value)}"
        for key, member in sorted(members(value).items()):
            if not key.startswith("_") or key in ("__call__", "__enter__"):
                yield f"{name}.{key}{signature(member) if inspect.isfunction(member) else ''}"


def test_the_public_surface_is_the_recorded_one():
    assert [*surface()] == [line for line in RECORDED if not line.startswith(PLUG_INS)]


def test_nothing_else_looks_public():
    assert {name for name in vars(ckpt) if name[0] != "_"} == PUBLIC - {"__version__"}


def test_importing_everything_hides_no_built_in_name():
    assert not set(ckpt.__all__) & set(vars(builtins))


def test_a_pickled_result_or_error_names_no_private_module(path):
    values = [ckpt.save(path, 1), ckpt.restore(path, 0), ckpt.DamagedError(), ckpt.Sum(1)]
    for value in values:
        assert b"ckpt._" not in pickle.dumps(value)
        assert type(pickle.loads(pickle.dumps(value))) is type(value)
