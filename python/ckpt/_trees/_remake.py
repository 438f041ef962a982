"""Makes a container from its stored description, where no target gives its type."""

import dataclasses
import functools
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable
from typing import Any

from ckpt._ffi._errors import FormatError
from ckpt._frameworks import _registry
from ckpt._trees._classes import Classes, registered
from ckpt._trees._containers import FACTORIES, NAMESPACES, attributes_in
from ckpt._trees._outline import Node
from ckpt._trees._tree import SEQUENCE_TYPES, Keys, name_of
from ckpt._trees._values import from_json

_DICTS: dict[str, type] = {"OrderedDict": OrderedDict, "Counter": Counter}
_make_class: Callable[..., Any] = namedtuple


@functools.lru_cache(maxsize=256)
def _namedtuple(label: str, fields: tuple[str, ...]) -> Any:
    """A class of the same name and fields. Importing the real one would let a file run code."""
    try:
        return _make_class(label, fields, rename=True)._make
    except ValueError:
        return tuple


def _sequence(node: Node, items: dict[Any, Any], tensors: bool) -> Any:
    values = list(map(items.get, range(max(items, default=-1) + 1)))
    if node.type == "deque":
        return deque(values, node.facts.get("maxlen"))
    if node.facts.get("as") == "Size" and tensors and None not in values:
        _registry.named("torch")
        import torch

        return torch.Size(values)
    return values if node.type == "list" else tuple(values)


def is_tensor(node: Node) -> bool:
    """Whether it holds the parts of a tensor that can be made with no class of the program's."""
    return node.type == "sparse" or node.facts.get("tensor") in ("quantized", "bits", "nested")


def _tensor(node: Node, items: dict[Any, Any]) -> Any:
    _registry.named("torch")
    from ckpt._frameworks import _bits, _nested, _quantized, _sparse

    if sort := {"bits": _bits, "nested": _nested}.get(node.facts.get("tensor", "")):
        return sort.assemble(items, node.facts["context"])
    return (_sparse if node.type == "sparse" else _quantized).assemble(items)


def _instance(node: Node, items: dict[Any, Any], classes: Classes) -> Any:
    """Of a dataclass or a registered class, or else its state."""
    kind = classes.find(node.facts.get("registered") or node.facts["dataclass"])
    if "registered" in node.facts:
        state = items["value"] if node.facts.get("wrapped") else items
        return registered[kind].from_state(state) if kind in registered else state
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else None
    if fields is None or {field.name for field in fields} != items.keys():
        return items
    result = object.__new__(kind)
    for key, item in items.items():
        object.__setattr__(result, key, item)
    return result


def _standard(node: Node, items: dict[Any, Any], tensors: bool) -> Any:
    standard = node.facts.get("as")
    if node.type in SEQUENCE_TYPES:
        return _sequence(node, items, tensors)
    if node.type == "namedtuple":
        return _namedtuple(node.label, tuple(items))(items.values())
    if node.type == "groups":
        return list(items.values())
    if tensors and is_tensor(node):
        return _tensor(node, items)
    if standard == "defaultdict":
        return defaultdict(FACTORIES.get(node.facts["factory"]), items)
    if standard in NAMESPACES:
        return NAMESPACES[standard](**items)
    return _DICTS.get(node.type, dict)(items)


def _loss(node: Node, result: Any, attributes: dict[str, Any]) -> str | None:
    tensor, factory = node.facts.get("tensor"), node.facts.get("factory")
    if tensor and not is_tensor(node):
        return f"these were tensors of the class {tensor}, and come back as dicts of their parts"
    if subclass := node.facts.get("subclass"):
        return f"these were of the class {subclass}, and come back as {type(result).__name__}"
    if factory and factory not in FACTORIES:
        return f"these come back without their default_factory, which was {factory}"
    if attributes and not hasattr(result, "__dict__") and "dataclass" not in node.facts:
        return f"these come back without their attributes ({', '.join(attributes)})"
    return None


def container(
    node: Node, items: dict[Any, Any], classes: Classes, tensors: bool, path: Keys
) -> tuple[Any, str | None]:
    """The container, and what it lacks of the saved one. `tensors`: PyTorch may be used."""
    if not node.facts:
        return _standard(node, items, tensors), None
    try:
        typed = {from_json(key): from_json(key, classes.find) for key in node.facts.get("keys", ())}
        items = {typed.get(key, key): item for key, item in items.items()}
        attributes = attributes_in(node.facts, classes.find)
        own_class = "registered" in node.facts or "dataclass" in node.facts
        result = None if own_class else _standard(node, items, tensors)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise FormatError(f"{name_of(path)}: its description is invalid: {error!r}") from error
    result = _instance(node, items, classes) if own_class else result
    if attributes and hasattr(result, "__dict__"):
        vars(result).update(attributes)
    return result, _loss(node, result, attributes)
