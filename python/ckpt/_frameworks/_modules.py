"""PyTorch modules, under the names that they have without their wrappers."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ckpt._frameworks import _buffers, _fsdp
from ckpt._trees._containers import metadata_fact
from ckpt._trees._tree import Branch, State
from ckpt._trees._values import is_plain

_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)
_WRAPPED = frozenset({"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"})


def cleaner(root: Any) -> Callable[[str], str]:
    """Drops wrappers from a key. "module" is dropped only under DDP, as a user may name one so."""
    parallel = {
        (*(part for part in name.split(".") if part and part not in _WRAPPED), "module")
        for name, module in root.named_modules(remove_duplicate=False)
        if isinstance(module, _PARALLEL)
    }

    def clean(key: str) -> str:
        if not parallel and "_mod" not in key:
            return key
        parts = tuple(part for part in key.split(".") if part not in _WRAPPED)
        return ".".join(part for i, part in enumerate(parts) if parts[: i + 1] not in parallel)

    return clean


def parameters_of(module: Any) -> Iterator[tuple[str, Hashable]]:
    """Each name, with its tensor's id or its FSDP piece's key."""
    clean = cleaner(module)
    for name, parameter in module.named_parameters(remove_duplicate=False):
        yield clean(name), id(parameter)
    for name, piece in _fsdp.named_pieces(module):
        yield clean(name), piece.key


class Restored(NamedTuple):
    """What a module's `State.load` takes."""

    entries: Mapping[str, Any]
    metadata: Mapping[str, Any]  # for those submodules whose own is not to be used
    strict: bool = True


class Loader:
    """The tensors were filled in place. This is for hooks, and for entries that are copies."""

    def __init__(self, module: Any, state: Any) -> None:
        self.clean = clean = cleaner(module)
        self.keys = {clean(key): key for key in state}
        if len(self.keys) != len(state):
            self.keys, self.clean = {key: key for key in state}, str
        self._module, self._state = module, state
        # Of a wrapper and its module, the inner comes later.
        self._prefixes = {self.clean(prefix): prefix for prefix in getattr(state, "_metadata", {})}

    def metadata(self) -> dict[str, Any]:
        return {name: self._state._metadata[prefix] for name, prefix in self._prefixes.items()}

    def _key(self, name: str) -> str:
        """Puts the wrappers back in a name that the module does not have yet."""
        owner = name
        while owner and owner not in self._prefixes:
            owner = owner.rpartition(".")[0]
        parts = (self._prefixes.get(owner, ""), name.removeprefix(owner).removeprefix("."))
        return ".".join(filter(None, parts))

    def __call__(self, restored: Restored) -> tuple[list[str], list[str]]:
        """Returns the names that the module missed, and those that it did not expect."""
        state: Any = OrderedDict(
            (self.keys.get(name) or self._key(name), value)
            for name, value in restored.entries.items()
        )
        state._metadata = OrderedDict(getattr(self._state, "_metadata", {}))
        state._metadata.update({self._prefixes.get(k, k): v for k, v in restored.metadata.items()})
        load = self._module.load_state_dict
        lenient = not restored.strict and "strict" in inspect.signature(load).parameters
        outcome = load(state, strict=False) if lenient else load(state)
        missing, unexpected = outcome if lenient and outcome else ((), ())
        return list(map(self.clean, missing)), list(map(self.clean, unexpected))


class _ShardedLoader(Loader):
    """For FSDP, whose own state dict would gather each parameter."""

    def __init__(self, module: Any) -> None:
        with _fsdp.hooks_removed(module):
            state = module.state_dict()
        super().__init__(module, state)
        self.tree = {name: state[key] for name, key in self.keys.items()}
        self._flat = {n: self.tree.pop(n) for n in self.keys if n.endswith(_fsdp.FLAT_PARAMETER)}
        self._pieces = {self.clean(name): p for name, p in _fsdp.named_pieces(module)}
        self._flat |= {name: self.tree[name] for name in self._pieces if name in self.tree}
        self.tree |= {name: piece.of_parameter() for name, piece in self._pieces.items()}
        for name, dtype in _fsdp.buffer_dtypes(module):
            if (name := self.clean(name)) in self.tree:
                self.tree[name] = self.tree[name].to(dtype)

    def __call__(self, restored: Restored) -> tuple[list[str], list[str]]:
        entries = {k: v for k, v in restored.entries.items() if k not in self._pieces}
        with _fsdp.hooks_removed(self._module):
            outcome = super().__call__(restored._replace(entries=entries | self._flat))
        _fsdp.drop_gathered(self._module)
        return outcome


def state_of(module: Any, saving_ranks: int | None) -> State:
    """Its `load` is a Loader."""
    if _fsdp.is_sharded_within(module, saving_ranks):
        sharded = _ShardedLoader(module)
        return State(sharded.tree, sharded)
    loader = Loader(module, state := module.state_dict())
    return State({name: state[key] for name, key in loader.keys.items()}, loader)


def loader_of(state: State) -> Loader:
    assert isinstance(state.load, Loader)
    return state.load


def branch_to_save(module: Any, state: State) -> Branch:
    loader = loader_of(state)
    metadata = {name: own for name, own in loader.metadata().items() if is_plain(own)}
    facts = {
        "metadata": metadata_fact(metadata),
        "buffers": _buffers.fingerprints(module, loader.clean),
    }
    return Branch("OrderedDict", state.tree, dict, facts={k: v for k, v in facts.items() if v})
