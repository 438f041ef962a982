"""Restoring a PyTorch module, whose own loading may resize, rename or add entries.

An entry whose name, shape and dtype are the stored ones is filled in place. Any other is a
mismatch, unless a submodule above it has its own way of loading. It is then read into a new tensor
and handed over, once a rehearsal on a copy of the module has shown that it will be taken.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ckpt._ffi._errors import MismatchError
from ckpt._ffi._memory import DTYPES
from ckpt._frameworks import _buffers, _fsdp, _registry
from ckpt._frameworks._dense import ORDINARY
from ckpt._frameworks._modules import Restored, loader_of
from ckpt._trees._arrays import Place, Result, Step, or_else
from ckpt._trees._containers import attributes_in
from ckpt._trees._match import Matcher
from ckpt._trees._tree import Keys, State, name_of, names_under

_METHODS = ("_load_from_state_dict", "set_extra_state")
_UNINITIALISED = (
    "no checkpoint holds these buffers, and they differ from the saved model's. After to_empty(), "
    "compute them again, as the model's constructor does"
)


def _has_own_loading(module: Any, is_root: bool) -> bool:
    kind, base = type(module), torch.nn.Module
    methods = (*_METHODS, "load_state_dict") if is_root else _METHODS
    if any(getattr(kind, name) is not getattr(base, name) for name in methods):
        return "_c" not in vars(module)  # TorchScript keeps a module's state where no copy reaches
    hooks = (module._load_state_dict_pre_hooks, module._load_state_dict_post_hooks)
    return any(not _fsdp.is_distributed_hook(hook) for each in hooks for hook in each.values())


def _is_under(name: str, prefixes: set[str]) -> bool:
    while name:
        if (name := name.rpartition(".")[0]) in prefixes:
            return True
    return False


class _Differences(NamedTuple):
    unlike: list[str]  # the module's entries that cannot be filled in place
    absent: list[str]  # those that are not stored
    extra: list[str]  # stored entries that the module lacks


_NONE = _Differences([], [], [])


class _Planner:
    def __init__(
        self, matcher: Matcher, module: Any, state: State, path: Keys, place: Place
    ) -> None:
        self._matcher, self._stored, self._module = matcher, matcher.stored, module
        self._tree, self._loader = state.tree, loader_of(state)
        self._path, self._place = path, Place(place.mark)
        self._facts = matcher.facts(path, place)
        own = self._loader.metadata()
        stored = attributes_in(self._facts).get("_metadata", {})
        self._metadata = {name: it for name, it in stored.items() if own.get(name, it) != it}
        self._loading = {
            self._loader.clean(prefix)
            for prefix, each in module.named_modules(remove_duplicate=False)
            if _has_own_loading(each, each is module)
        }

    def _is_unlike(self, name: str, tensor: Any, holders: dict[int, int]) -> bool:
        full = self._stored.name((*self._path, name))
        entry = self._stored.reader.find(full)
        if entry is None or torch.nn.parameter.is_lazy(tensor):
            return True
        if type(tensor) not in ORDINARY or tensor.layout is not torch.strided or tensor.is_meta:
            return False
        retyped = f"torch.{DTYPES[entry.dtype]}" != str(tensor.dtype) and not self._matcher.cast
        tied = (
            tensor.numel()
            and holders.setdefault(tensor.data_ptr(), entry.variable) != entry.variable
        )
        if retyped or tied:
            self._matcher.unmet.add(full)
        migrates = _is_under(name, self._loading & self._metadata.keys())
        return retyped or tied or migrates or self._stored.shapes(entry) != {tuple(tensor.shape)}

    def differences(self) -> _Differences:
        """Only those that a submodule's own loading might settle."""
        node = self._stored.merged(self._path) if self._loading else None
        if node is None:
            return _NONE
        found, holders = _Differences([], [], []), dict[int, int]()
        for name, value in self._tree.items():
            if not _is_under(name, self._loading):
                continue
            if name not in node.children:
                found.absent.append(name)
            elif torch.is_tensor(value) and not name.endswith("_extra_state"):
                if not isinstance(stored := node.children[name], str) and stored.is_of_parts():
                    unlike = self._matcher.is_unlike(value, stored, (*self._path, name))
                else:
                    unlike = self._is_unlike(name, value, holders)
                found.unlike.extend([name] if unlike else [])
        for name in own.children if (own := self._matcher.node(self._path, self._place)) else ():
            if name not in self._tree and isinstance(name, str) and _is_under(name, self._loading):
                found.extra.append(name)
        return found

    def accepted(self, found: _Differences, rehearse: Callable[[Any, Keys], Any]) -> _Differences:
        """What the module will settle. The rest is left for the library to report."""
        sharded = any(
            type(self._tree[name]).__name__ in ("DTensor", "Placed") for name in found.absent
        )
        if found == _NONE or sharded or _fsdp.wrappers_in(self._module):
            return _NONE
        try:
            missing, unexpected = map(set, rehearse(self._module, self._path))
        except MismatchError:
            return _NONE
        if not (missing <= self._tree.keys() and unexpected <= set(found.extra)):
            return _NONE
        return _Differences(
            found.unlike,
            [name for name in found.absent if name not in missing],
            [name for name in found.extra if name not in unexpected],
        )

    def _new_entry(self, name: str) -> Step:
        path, value = (*self._path, name), self._tree.get(name)
        entry = self._stored.reader.find(self._stored.name(path))
        if (
            entry
            and torch.is_tensor(value)
            and self._stored.tag(self._stored.name(path)) in ("", "torch", "numpy")
        ):
            self._matcher.resized[name_of(path)] = entry.shape
            return self._matcher.replacement(value, path, self._place)
        node = self._stored.merged(self._path)
        assert node is not None
        tree = node.children[name]
        get = self._matcher.build("torch" if tree in ("", "numpy") else tree, path, self._place)
        return lambda: Result(or_else(get, value))

    def _entries(self, settled: _Differences) -> Callable[[], dict[str, Any]]:
        steps: dict[str, Step | None] = {
            n: self._new_entry(n) for n in settled.unlike + settled.extra
        }
        absent, arrays = set(settled.absent), {}
        for name, value in self._tree.items():
            if name in steps or name in absent:
                continue
            if name.endswith("_extra_state") or not _registry.family_of(value):
                inside = self._place._replace(in_state=True)
                steps[name] = self._matcher.visit(value, (*self._path, name), inside)
            elif torch.nn.parameter.is_lazy(value) and name not in self._stored.keys(self._path):
                self._matcher.miss((*self._path, name))
            else:
                arrays[name] = value
        if not self._matcher.batch(arrays, self._path, self._place):
            steps |= {
                n: self._matcher.visit(a, (*self._path, n), self._place) for n, a in arrays.items()
            }
        kept = {name: value for name, value in self._tree.items() if name not in absent}
        return lambda: kept | {name: step().value for name, step in steps.items() if step}

    def plan(self, settled: _Differences) -> Callable[[], Any]:
        entries, metadata = self._entries(settled), dict(self._metadata)
        if "metadata" not in self._facts:  # PyTorch takes such a state for the oldest version
            metadata |= {name.rpartition(".")[0]: {} for name in settled.absent}
        if not settled.extra:
            lacking = [name for name in settled.absent if not _is_under(name, set(self._metadata))]
            text = "nothing is stored for these, and their modules load without them"
            self._matcher.warn(text, names_under(self._path, lacking))

        def load() -> Any:
            outcome = self._loader(Restored(entries(), metadata, not self._matcher.rehearsal))
            stored = self._facts.get("buffers", {})
            suspects = _buffers.suspects(self._module, self._loader.clean, stored)
            self._matcher.warn(_UNINITIALISED, names_under(self._path, suspects))
            return outcome

        return load


def plan(
    matcher: Matcher,
    module: Any,
    state: State,
    path: Keys,
    place: Place,
    rehearse: Callable[[Any, Keys], Any],
) -> Callable[[], Any]:
    """The result loads the module. In a rehearsal it gives the missing and the unexpected names."""
    planner = _Planner(matcher, module, state, path, place)
    found = planner.differences()
    return planner.plan(found if matcher.rehearsal else planner.accepted(found, rehearse))
