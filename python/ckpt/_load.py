"""Loading a checkpoint as a new tree."""

import mmap as mapping
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ckpt import _restore
from ckpt._ffi import _abi, _exit
from ckpt._ffi._calls import Progress, Watcher
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._errors import MismatchError, some
from ckpt._ffi._globs import matcher
from ckpt._ffi._marks import PLAIN
from ckpt._ffi._memory import DTYPES, Form, View
from ckpt._ffi._native import Path
from ckpt._ffi._reader import Entry, Reader
from ckpt._ffi._warnings import reported
from ckpt._frameworks import _registry
from ckpt._latest import open_latest
from ckpt._trees._build import Builder, Getter
from ckpt._trees._outline import Node
from ckpt._trees._structure import Stored
from ckpt._trees._values import TAGS


class _Mapper(Builder):
    """Maps the arrays that lie whole and uncompressed in a file, and reads the others."""

    def __init__(self, stored: Stored, checkpoint: Checkpoint, framework: str | None) -> None:
        super().__init__(stored, checkpoint, framework)
        self._reader, self._batches = stored.reader, False
        self._files: dict[tuple[bytes, int], mapping.mmap] = {}
        self.unmapped: list[str] = []

    def allocate(
        self, name: str, framework: _registry.Framework, tag: str, entry: Entry
    ) -> tuple[View, Getter]:
        if self._stored.tag(name) in TAGS or 0 in entry.shape:
            return super().allocate(name, framework, tag, entry)
        dtype, place = DTYPES[entry.dtype], self._reader.locate(entry)
        if place is None or place[1] % dtype.itemsize:
            self.unmapped.append(name)
            return super().allocate(name, framework, tag, entry)
        # PyTorch has no read-only tensors, so it gets pages that are copied when written.
        is_torch = getattr(framework, "__name__", "").endswith("torch")
        key = (place[0], mapping.ACCESS_COPY if is_torch else mapping.ACCESS_READ)
        if key not in self._files:
            with open(place[0], "rb") as file:
                self._files[key] = mapping.mmap(file.fileno(), 0, access=key[1])
        # frombuffer holds on to the buffer, so the map cannot be closed under the array.
        count = int(np.prod(entry.shape, dtype=np.int64))
        array = np.frombuffer(self._files[key], dtype, count, place[1]).reshape(entry.shape)
        value = framework.adopt(array, tag)
        return View(Form(entry.dtype, entry.shape), 0, None), lambda: value


def _components(reader: Reader, matches: Callable[[str], object]) -> dict[str, Entry]:
    return {
        name: component
        for entry in reader.entries.values()
        if entry.component_count > 1 or entry.kind != _abi.PLAIN
        for index in range(entry.component_count)
        for name, component in [_named_component(reader, entry, index)]
        if matches(name)
    }


def _named_component(reader: Reader, entry: Entry, index: int) -> tuple[str, Entry]:
    """A listing gives component 0 the variable's own name, which in a look-up is its value."""
    name, component = reader.component(entry, index)
    return (f"{name}@parallel_component_0" if name in reader.entries else name), component


def _select(stored: Stored, builder: Builder, only: str | Iterable[str]) -> Getter:
    reader, matchers, components = stored.reader, [], {}
    for pattern in [only] if isinstance(only, str) else only:
        matches = matcher(pattern)
        if stored.pruned(stored.root, matches, matches) is not None:
            matchers.append(matches)
        elif "@" in pattern and (found := _components(reader, matches)):
            components.update(found)
        else:
            raise MismatchError(f"{reader.path}: nothing matches {pattern!r}")

    def wanted(name: str) -> bool:
        return any(matches(name) for matches in matchers)

    tree = stored.pruned(stored.root, wanted, wanted)
    if not components:
        return builder.build(Node("dict") if tree is None else tree, (), PLAIN)
    getters = {
        name: builder.leaf(name, tag, reader.entries[name], PLAIN)
        for name, tag in stored.leaves(tree).items()
    }
    for name, entry in components.items():
        getters[name] = builder.leaf(name, stored.tag(name.rpartition("@")[0]), entry, PLAIN)
    return lambda: {name: get() for name, get in getters.items()}


@reported
def load(
    path: Path,
    *,
    only: str | Iterable[str] | None = None,
    framework: str | None = None,
    mmap: bool = False,
    progress: Progress = False,
    threads: int | None = None,
    base: Path | None = None,
) -> Any:
    """Returns the tree as it was saved, with each array whole and on the host.

    A manager's folder stands for its latest step.

    An object comes back as its state. Of per-replica state it is the first replica's, with a
    warning. A checkpoint that is not from Python nests at each "/" of its names.

    only: a glob, or several, for the leaves to load; `*` also matches "/". If any matches
        components, as "seed@parallel_component_*" does, the result is a flat dict by name.
    framework: "numpy", "torch" or "jax" for all arrays. None gives each the type that it had.
    mmap: map uncompressed arrays in place of reading them. Their checksums are not verified.
    progress: True for a bar, or a function of the bytes done and the total.
    threads: how many threads do the work. None is one for each core.
    base: where the base of a delta is, if it has moved.
    """
    if framework is not None:
        _registry.named(framework)
    watcher = Watcher(progress, "loading")
    reader, passed_over = open_latest(path)
    with _exit.delayed(), reader.with_base(base), Checkpoint() as checkpoint:
        if mmap and reader.remote:
            raise ValueError(f"{reader.path} is remote, so it cannot be mapped: leave out mmap")
        stored = Stored(reader)
        mapper = _Mapper(stored, checkpoint, framework) if mmap else None
        builder = mapper or Builder(stored, checkpoint, framework)
        get = (
            builder.build(stored.root, (), PLAIN)
            if only is None
            else _select(stored, builder, only)
        )
        checkpoint.forget_ties()
        options = _restore.options_for(strict=False, cast=False, remap=None, threads=threads)
        with _restore.fill(checkpoint, reader, options, watcher) as findings:
            messages = passed_over + reader.warnings() + findings.warnings()
        if mapper and mapper.unmapped:
            messages.append(
                f"{reader.path}: these were read, as they are compressed, split or unaligned and "
                f"cannot be mapped: {some(mapper.unmapped)}"
            )
        tree = get()
        if only is None and (hidden := [n for n, tag in stored.shadowed.items() if tag != "none"]):
            messages.append(
                f"{reader.path}: these are left out, as other ranks saved a container in their "
                f"place: {some(hidden)}"
            )
        _restore.warn(messages + builder.warnings())
        return tree


@reported
def metadata(path: Path) -> dict[str, str]:
    """The metadata that a checkpoint was saved with."""
    reader, passed_over = open_latest(path)
    with reader:
        _restore.warn(passed_over)
        return reader.notes(_abi.METADATA)
