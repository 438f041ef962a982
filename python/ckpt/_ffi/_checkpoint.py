"""A C checkpoint object, and the Python memory that its variables borrow."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p, pointer
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ckpt._ffi import _abi
from ckpt._ffi._errors import Status
from ckpt._ffi._marks import Kind
from ckpt._ffi._memory import Batch, Form, Memory, Piece, Spread, View, array_at, identity, views_of
from ckpt._ffi._native import Handle, Out, check, fail, failure, int64s, lib, text

_new = lib.quick("ckpt_checkpoint_new", Out)
_free = lib.quick("ckpt_checkpoint_free", c_void_p, result=None)
_set_group = lib.quick("ckpt_checkpoint_set_group", c_void_p, c_void_p)
_set_note = lib.quick("ckpt_checkpoint_set_note", c_void_p, c_int, c_char_p, c_char_p)
_create = lib.quick("ckpt_checkpoint_create", c_void_p, c_char_p, c_void_p, c_void_p)
_create_unchecked = lib.unchecked(_create)
_track = lib.quick("ckpt_checkpoint_track", c_void_p, c_char_p, c_void_p)
_find = lib.quick("ckpt_checkpoint_find", c_void_p, c_char_p, result=c_void_p)
_component = lib.quick("ckpt_variable_component", c_void_p, c_size_t, POINTER(_abi.Component))
_devices_new = lib.quick("ckpt_devices_new", POINTER(c_char_p), c_size_t, Out)
_devices_free = lib.quick("ckpt_devices_free", c_void_p, result=None)

# The shape that a resizable variable has until a restore gives it a value.
_UNFILLED = (0,) * _abi.MAX_RANK


def _mover_callback(views: list[View], writes: bool) -> Any:
    def move(number: int, offset: Any, extent: Any, host: int) -> int:
        try:
            form, mover = views[number - 1].form, views[number - 1].mover
            assert mover is not None
            shape = tuple(extent[axis] for axis in range(len(form.shape)))
            box = tuple(slice(offset[axis], offset[axis] + n) for axis, n in enumerate(shape))
            (mover.write if writes else mover.read)(box, array_at(host, form.dtype, shape))
        except BaseException as error:
            return fail(error)
        return 0

    return _abi.MoveFn(move)


class _Template(NamedTuple):
    """For all arrays of one form and kind."""

    spec: Any  # by reference, which ctypes passes fastest
    component: _abi.Component
    names: dict[int, str]  # by address


def _refusal(status: int, name: str) -> BaseException:
    if status == Status.EXISTS:
        return ValueError(f"{name}: two leaves of the tree have this name")
    return failure(status)


class Checkpoint(Handle):
    def __init__(self, group: Handle | None = None, read_only: bool = False) -> None:
        super().__init__(_new, _free)
        if group is not None:
            check(_set_group(self, group))
        self._flags = _abi.VARIABLE_READ_ONLY if read_only else 0
        self._borrowed: list[object] = []
        self.frozen: list[Memory] = []
        """What a background save reads in place, and so must outlive it."""
        self._tied: dict[Hashable, bytes] = {}
        self._templates: dict[tuple[Form, Kind], _Template] = {}
        self._devices: dict[tuple[str, ...], Handle] = {}
        self._moved: list[View] = []
        self._read = _mover_callback(self._moved, writes=False)
        self._write = _mover_callback(self._moved, writes=True)

    def close(self) -> None:
        super().close()
        self._borrowed, self.frozen = [], []
        vars(self).get("_moved", []).clear()  # Ctrl-C may have cut __init__ short

    def owners(self) -> Iterator[object]:
        """The arrays whose memory is borrowed."""
        for borrowed in self._borrowed:
            if isinstance(borrowed, Memory):
                yield from (view.owner for view in views_of(borrowed))
            elif isinstance(borrowed, list):
                yield from borrowed

    def set_note(self, notes: int, key: str, value: str) -> None:
        check(_set_note(self, notes, text(key), text(value)))

    def track(self, name: str, memory: Memory, kind: Kind, frozen: bool = False) -> None:
        """Tracks borrowed memory. Memory that is already tracked gets a second name."""
        if type(memory) is View and memory.address and memory.mover is None and not frozen:
            if memory.form.device is not None:
                self._borrowed.append(memory.form.device)
            self.track_batch([name], Batch([memory.form], [memory.address], [memory.owner]), kind)
            return
        encoded, spec, tie = text(name), self._spec_for(memory, kind), identity(memory)
        self._borrowed.append(memory)
        if frozen:
            spec.contents.flags |= _abi.VARIABLE_FROZEN
            self.frozen.append(memory)
        first = encoded if tie is None else self._tied.setdefault((tie, kind), encoded)
        if first is encoded:
            status = _create(self, encoded, spec, None)
        else:
            status = _track(self, encoded, _find(self, first))
        if status:
            raise _refusal(status, name)

    def track_batch(self, names: Sequence[str], batch: Batch, kind: Kind) -> None:
        """Models repeat a few forms, so most arrays cost one assignment and one call."""
        self._borrowed.append(batch.owners)
        handle, last, create = self._as_parameter_, None, _create_unchecked
        for name, form, address in zip(names, batch.forms, batch.addresses, strict=True):
            if form is not last:
                template = self._templates.get((form, kind)) or self._template(form, kind)
                spec, component, tied = template
                last, empty = form, 0 in form.shape
            encoded = text(name) if "\0" in name else name.encode()
            if empty or address not in tied:
                component.data, tied[address] = address, name
                status = create(handle, encoded, spec, None)
            else:
                status = _track(handle, encoded, _find(handle, tied[address].encode()))
            if status:
                raise _refusal(status, name)

    def forget_ties(self) -> None:
        """Once all is tracked, this frees what finds tied arrays, before the library's peak."""
        self._tied, self._templates = {}, {}

    def track_resizable(self, name: str, value: NDArray[Any], dtype: int, kind: Kind) -> None:
        """Tracks a copy of a small array whose shape may differ between ranks."""
        self._create_resizable(name, dtype, value.shape, kind)()[...] = value

    def track_unfilled(self, name: str, dtype: int, kind: Kind) -> Callable[[], Any]:
        """Tracks a variable that takes whatever shape is stored.

        After the restore, the result gives its value, which lasts until `close`, or else None.
        """
        current = self._create_resizable(name, dtype, _UNFILLED, kind)
        return lambda: None if (value := current()).shape == _UNFILLED else value

    def _create_resizable(
        self, name: str, dtype: int, shape: Sequence[int], kind: Kind
    ) -> Callable[[], NDArray[Any]]:
        variable = c_void_p()
        spec = self._spec(kind, dtype, shape, [], _abi.VARIABLE_RESIZABLE)
        if status := _create(self, text(name), spec, pointer(variable)):
            raise _refusal(status, name)

        def current() -> NDArray[Any]:
            found = _abi.Component()
            check(_component(variable, 0, found))
            return array_at(found.data, dtype, tuple(found.shape[: found.rank]))

        return current

    def _template(self, form: Form, kind: Kind) -> _Template:
        spec = self._spec_for(View(form, 0, None), kind)
        template = _Template(byref(spec.contents), spec.contents.components[0], {})
        self._templates[form, kind] = template
        return template

    def _spec_for(self, memory: Memory, kind: Kind) -> Any:
        if isinstance(memory, View):
            memory = Spread(kind, memory.form.dtype, memory.form.shape, [Piece(memory)], None)
        components = [self._component(piece) for piece in memory.pieces]
        spec = self._spec(memory.kind, memory.dtype, memory.shape, components, self._flags)
        if names := memory.devices:
            if names not in self._devices:
                array = (c_char_p * len(names))(*map(text, names))
                self._devices[names] = Handle(_devices_new, _devices_free, array, len(names))
            spec.contents.devices = self._devices[names]._as_parameter_
        return spec

    def _component(self, piece: Piece) -> _abi.Component:
        (_, shape, strides, device), address, _, mover, _ = piece.view
        component = _abi.Component(replica=piece.replica, rank=len(shape), shape=int64s(shape))
        if piece.offset is not None:
            component.offset = int64s(piece.offset)
        if 0 in shape:
            return component
        if mover is not None:
            self._moved.append(piece.view)
            component.read, component.write = self._read, self._write
            component.context = len(self._moved)
        else:
            component.data = address
            component.strides = int64s(strides) if strides else None
            if device is not None:
                component.accelerator, component.stream, _ = device
        return component

    @staticmethod
    def _spec(
        kind: Kind, dtype: int, shape: Sequence[int], components: list[_abi.Component], flags: int
    ) -> Any:
        spec = _abi.VariableSpec(kind=kind.code, aggregation=kind.aggregation, dtype=dtype)
        spec.flags, spec.rank, spec.shape = flags, len(shape), int64s(shape)
        if components:
            spec.components = (_abi.Component * len(components))(*components)
            spec.component_count = len(components)
        return pointer(spec)
