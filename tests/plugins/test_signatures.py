"""The plug-ins' names and signatures are those of tests/python/api.txt."""

import importlib
import inspect

from test_api import PLUG_INS, RECORDED, signature


def lines_of(name, value):
    """Without what a class inherits, or takes from its framework."""
    if not inspect.isclass(value):
        yield f"{name}{signature(value)}"
        return
    initializer = inspect.unwrap(value.__init__)
    is_ours = getattr(initializer, "__module__", "").startswith("ckpt")
    yield f"{name}{signature(value) if is_ours else ''}"
    foreign = [base for base in value.__mro__ if not base.__module__.startswith("ckpt")]
    for key, member in sorted(vars(value).items()):
        if key[0] != "_" and not any(hasattr(base, key) for base in foreign):
            yield f"{name}.{key}{signature(member) if inspect.isfunction(member) else ''}"


def surface():
    for prefix in PLUG_INS:
        module = importlib.import_module(f"ckpt.{prefix[:-1]}")
        for name in sorted(module.__all__):
            yield from lines_of(prefix + name, getattr(module, name))


def test_the_public_surface_is_the_recorded_one():
    assert [*surface()] == [line for line in RECORDED if line.startswith(PLUG_INS)]
