"""Finds which stored slots and settings are a parameter's, in any layout of an optimizer's state.

Besides the package's own there are a plain `state_dict()`, by number, and that of `get_state_dict`,
by the names within the module, which may be flattened to keys such as "state.fc.weight.exp_avg".
"""

from collections import Counter
from typing import Any

from ckpt._frameworks._optimizers import Member
from ckpt._trees._arrays import Place
from ckpt._trees._match import Matcher
from ckpt._trees._tree import Keys, name_of, segment


class StoredGroups:
    def __init__(self, matcher: Matcher, path: Keys, place: Place, own: list[list[Member]]) -> None:
        self._matcher, self._stored, self._path = matcher, matcher.stored, path
        at = (*path, "param_groups")
        members = self._unflatten() or {key: self._list((*at, key)) for key in self._group_keys(at)}
        self.group_of = {member: key for key, listed in members.items() for member in listed}
        node = matcher.node(at, place)
        self.order = list(node.children) if node and node.type in ("groups", "list") else None
        """The keys of the groups, as the optimizer that saved them had them, if that is known."""
        if self.order is None and members and all(segment(key).isdecimal() for key in members):
            self.order = sorted(members, key=int)
        self._slot_keys = set(self._stored.keys((*path, "state")))
        everyone = [member for group in own for member in group]
        self._keys = self._by_given_name(members, everyone) or self._by_position(members, own)
        self._uses = Counter(name for m in everyone for name in {n.in_module for n in m.names})

    def _unflatten(self) -> dict[Any, list[Any]]:
        """A flattened state has the settings once for each parameter."""
        keys = [key for key in self._stored.keys(self._path) if isinstance(key, str)]
        places = {
            key: (top, *rest.rsplit(".", 1))
            for key in keys
            for top, _, rest in [key.partition(".")]
            if top in ("state", "param_groups") and "." in rest
        }
        if places:
            self._stored.regroup(self._path, places)
        return {name: [name] for top, name, _ in places.values() if top == "param_groups"}

    def _group_keys(self, at: Keys) -> list[Any]:
        """Without annotations, a key with "/" in it has become several."""
        keys, found = self._stored.keys(at), []
        while keys:
            key = keys.pop(0)
            inner = self._stored.keys((*at, key))
            if "params" in inner:
                found.append(key)
            else:
                keys += [f"{segment(key)}/{segment(each)}" for each in inner]
        return found

    def _list(self, group: Keys, field: str = "params") -> list[Any]:
        """A state dict that was saved as it is has a plain list, long or short."""
        peek, path = self._matcher.peek, (*group, field)
        lists = peek(path, "json") or peek(path, "int list")
        indices = sorted(self._stored.keys(path), key=int)
        lists = lists or [(peek((*path, i), "int") or peek((*path, i), "str")) for i in indices]
        return [member for members in lists for member in members]

    def _by_given_name(self, members: dict[Any, list[Any]], own: list[Member]) -> dict[int, Any]:
        """A plain state dict has `param_names` if its optimizer was given named parameters."""
        stored: dict[str, Any] = {}
        for key, listed in members.items():
            names = self._list((*self._path, "param_groups", key), "param_names")
            stored |= zip(names, listed, strict=False)
        found = {
            member.number: stored[name]
            for member in own
            for names in member.names
            for name in names
            if name in stored
        }
        return found if len(set(found.values())) == len(own) else {}

    def _by_position(
        self, members: dict[Any, list[Any]], own: list[list[Member]]
    ) -> dict[int, Any]:
        """As in PyTorch, where either side has no names."""
        if self.group_of and not any(isinstance(member, str) for member in self.group_of):
            return {member.number: member.number for group in own for member in group}
        listed = [members.get(key, []) for key in self.order or ()]
        if any(m.names for g in own for m in g) or [*map(len, listed)] != [*map(len, own)]:
            return {}
        pairs = zip(own, listed, strict=True)
        return {m.number: key for g, keys in pairs for m, key in zip(g, keys, strict=True)}

    def key(self, member: Member) -> Any:
        """As the stored groups list it. Of a tied parameter's names, that is any one."""
        if member.number in self._keys:
            return self._keys[member.number]
        names = [name.in_tree for name in member.names]
        names = [*map(self._stored.original_name, names), *names]
        names += [name.in_module for name in member.names if self._uses[name.in_module] == 1]
        # A restore may leave out the groups, and then only the slots show the names.
        listed = self.group_of or self._slot_keys
        return next((name for name in names if name in listed), member.key)

    def slots_path(self, member: Member) -> Keys:
        """A conversion may have renamed the slots too, though not what the groups list."""
        paths = [(*self._path, "state", key) for key in (self.key(member), member.key)]
        renamed = self._stored.original_name(segment(member.key)) == self.key(member)
        return paths[1] if renamed and not self._stored.keys(paths[0]) else paths[0]

    def settings_of(self, key: Any) -> dict[str, bytes]:
        """By their names within the group, for comparing."""
        stored, path = self._stored, (*self._path, "param_groups", key)
        node = stored.merged(path)
        return {
            name_of((field, index)): stored.reader.read(stored.reader.entries[name]).tobytes()
            for field, child in (node.children if node else {}).items()
            if field not in ("params", "param_names")
            for index, name in enumerate(stored.leaves(child, (*path, field)))
        }
