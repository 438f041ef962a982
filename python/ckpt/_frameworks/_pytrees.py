"""Classes that are registered with JAX, Flax's among them. Each is stored as a dict."""

import functools
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from typing import Any

from ckpt._trees._tree import Branch


def is_node(value: Any) -> bool:
    jax = sys.modules.get("jax")
    if jax is None or type(value) in (OrderedDict, defaultdict) or isinstance(value, tuple):
        return False
    return not jax.tree_util.all_leaves([value])


def branch(value: Any) -> Branch:
    visits = iter([False])
    children, structure = sys.modules["jax"].tree_util.tree_flatten_with_path(
        value, is_leaf=lambda _: next(visits, True)
    )

    def key_of(entry: Any) -> Any:
        return next(
            (getattr(entry, f) for f in ("name", "key", "idx") if hasattr(entry, f)), str(entry)
        )

    items = {key_of(entry): child for (entry,), child in children}
    return Branch(
        "dict", items, lambda new: structure.unflatten([new[k] for k in items]), fixed=True
    )


def _set_attribute(module: Any, key: Any, value: Any) -> None:
    """Flax's own `setattr` would judge anew whether the attribute is data."""
    vars(module)[str(key)] = value


def nnx_branch(value: Any) -> Branch | None:
    """NNX modules, optimizers and variables are mutable, and so are restored in place."""
    nnx = sys.modules["flax.nnx"]
    if isinstance(value, nnx.State):
        items = value.raw_mapping  # indexing a State would wrap each inner dict in another
        return Branch("dict", items, type(value), items.__setitem__)
    if isinstance(value, nnx.Variable) and is_node(value):
        return branch(value)._replace(assign=lambda _, new: value.set_raw_value(new), absorbs=True)
    if not isinstance(value, nnx.Pytree):
        return None
    assign = functools.partial(_set_attribute, value)
    if isinstance(value, Mapping):
        return Branch("dict", dict(value), type(value), assign, absorbs=True)
    if is_node(value):
        return branch(value)._replace(assign=assign, absorbs=True)
    return None
