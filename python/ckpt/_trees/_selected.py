"""The plan of a restore that leaves out some names, or lets shapes differ."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from ckpt._distributed._group import Group
from ckpt._ffi import _abi
from ckpt._ffi._checkpoint import Checkpoint
from ckpt._ffi._globs import matcher
from ckpt._ffi._marks import Mark
from ckpt._ffi._memory import Form
from ckpt._ffi._reader import Entry, Reader
from ckpt._ffi._selection import Selection
from ckpt._frameworks import _registry
from ckpt._trees import _values
from ckpt._trees._arrays import Place, Step
from ckpt._trees._containers import branch_of
from ckpt._trees._objects import Plan
from ckpt._trees._states import Survey
from ckpt._trees._structure import Stored
from ckpt._trees._tree import Branch, Keys, name_of


class _PartialPlan(Plan):
    """What is left out is not visited, so an object that gets nothing is not asked to load."""

    @cached_property
    def _selected(self) -> set[str]:
        """The selected names, and the containers above them."""
        found: set[str] = set()
        for name in self.stored.reader.entries:
            while name and name not in found:
                found.add(name)
                name = name.rpartition("/")[0]
        return found

    def _names(self, value: Any, path: Keys) -> Iterator[str]:
        """Of a value's leaves, as far as they can be told without saving it."""
        if isinstance(value, Mark):
            return self._names(value.value, path)
        whole = type(value) in (list, tuple) and len(value) > _values.MAX_SEPARATE_ITEMS
        if _registry.of(value) or (
            _values.is_plain(value) and (whole or type(value) not in (dict, list, tuple))
        ):
            return iter([name_of(path)])
        if state := self.survey.state(value):
            return self._names(state.tree, path)
        branch = branch_of(value, path)
        if branch is None or not branch.items:
            return iter([name_of(path)])
        return (n for key, item in branch.items.items() for n in self._names(item, (*path, key)))

    @cached_property
    def _unmet_globs(self) -> set[str]:
        return set(self.stored.selection.exclude)

    def _leaves_out(self, value: Any, path: Keys) -> bool:
        selection, name = self.stored.selection, name_of(path)
        if not selection.filters or not path or name in self._selected:
            return False
        if not selection.excludes(name) and any(map(selection.takes, self._names(value, path))):
            return False
        # The library warns of a glob that excludes nothing, so it is shown a name for each.
        shown: set[str] = set()
        for glob in list(self._unmet_globs):
            if found := next(filter(matcher(glob), self._names(value, path)), None):
                self._unmet_globs.remove(glob)
                shown.add(found)
        for each in shown:
            self.miss((each,))
        return True

    def visit(self, value: Any, path: Keys, place: Place) -> Step | None:
        return None if self._leaves_out(value, path) else super().visit(value, path, place)

    def warn(self, text: str, names: Iterable[str]) -> None:
        takes = self.stored.selection.takes
        super().warn(text, (name for name in names if name in self._selected or takes(name)))

    def _plain(self, value: Any, path: Keys, place: Place) -> Step | None:
        """A container with items to keep cannot be replaced by the stored one."""
        selection = self.stored.selection
        is_container = type(value) in (dict, list, tuple) and value
        by_item = selection.filters and is_container and not self.stored.reader.find(name_of(path))
        if by_item and not all(map(selection.takes, self._names(value, path))):
            return None
        return super()._plain(value, path, place)

    def _stored_branch(
        self, branch: Branch, path: Keys, place: Place, skip: Iterable[Any] = (), top: bool = False
    ) -> Step:
        """An item that is left out stays, although it does not seem to be stored."""
        kept = {k: item for k, item in branch.items.items() if self._leaves_out(item, (*path, k))}

        def rebuild(values: dict[Any, Any]) -> Any:
            items = values | kept
            return branch.rebuild({k: items[k] for k in branch.items if k in items} | values)

        others = {key: item for key, item in branch.items.items() if key not in kept}
        rest = branch._replace(items=others, rebuild=rebuild) if kept else branch
        return super()._stored_branch(rest, path, place, skip, top)

    def array(
        self, framework: _registry.Framework, array: Any, path: Keys, place: Place
    ) -> Step | None:
        """A JAX array that is skipped stays itself. A mere description must not become zeros."""
        step = super().array(framework, array, path, place)
        lenient = self.stored.selection.mismatched == "skip" and place.mark is None
        if lenient and _registry.family_of(array) == "jax":
            entry = self.stored.reader.find(self.stored.name(path))
            shapes = self.stored.shapes(entry) if entry else ()
            is_key = str(array.dtype).startswith("key<")  # whose bits have a further axis
            if len(shapes) == 1 and array.shape not in shapes and not is_key:
                return None
        return step

    def _differs(self, name: str, form: Form, entry: Entry) -> bool:
        """An object's array of another shape is skipped or filled in part, and is not replaced."""
        lenient = self.stored.selection.mismatched != "error" and entry.shape != form.shape
        if lenient and len(self.stored.shapes(entry)) == 1:
            return False
        return super()._differs(name, form, entry)


def plan_for(
    survey: Survey,
    reader: Reader,
    selection: Selection,
    checkpoint: Checkpoint,
    group: Group,
    options: _abi.RestoreOptions,
) -> Plan:
    """This also sets `options`, so that a restore from `reader` selects the same."""
    stored = Stored(selection.apply(reader, options), selection)
    partial = selection.filters or selection.mismatched != "error"
    return (_PartialPlan if partial else Plan)(survey, stored, checkpoint, group, options)
