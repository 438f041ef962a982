"""A batch sampler whose place in the epoch survives a change in the number of ranks."""

import operator
import sys
import warnings
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from ctypes import POINTER, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ckpt._distributed import _group
from ckpt._ffi import _abi
from ckpt._ffi._errors import MismatchError, RestoreWarning
from ckpt._ffi._native import Handle, Out, check, lib


class CursorSpec(_abi.Sized):
    _fields_ = (
        ("sample_count", c_uint64),
        ("samples", _abi.Int64s),
        ("batch_size", c_uint64),
        ("seed", c_uint64),
        ("devices", c_void_p),
        ("name", c_char_p),
        ("flags", c_uint32),
    )


class Batch(_abi.Sized):
    _fields_ = (("count", c_uint64),)


_new = lib.quick("ckpt_cursor_new", POINTER(CursorSpec), Out)
_free = lib.quick("ckpt_cursor_free", c_void_p, result=None)
_state = lib.quick("ckpt_cursor_state", c_void_p, result=c_void_p)
_next = lib.quick("ckpt_cursor_next", c_void_p, c_void_p, c_size_t, POINTER(Batch))
_component = lib.quick("ckpt_variable_component", c_void_p, c_size_t, POINTER(_abi.Component))


class _Place(NamedTuple):
    """The state of a cursor."""

    epoch: int
    position: int
    length: int
    shuffles: int
    seed: int


class _Cursor(Handle):
    def __init__(self, place: _Place, batch_size: int, drop_last: bool) -> None:
        spec = CursorSpec(sample_count=place.length, batch_size=batch_size)
        spec.flags = _abi.CURSOR_DROP_REMAINDER if drop_last else 0
        super().__init__(_new, _free, spec)
        check(_component(_state(self), 0, component := _abi.Component()))
        self._place = (c_uint64 * len(place)).from_address(component.data)
        self._place[:] = list(place)
        self._samples = np.empty(min(batch_size, place.length), np.int64)

    def place(self) -> _Place:
        return _Place(*self._place)

    def draw(self) -> list[int]:
        check(_next(self, self._samples.ctypes.data, len(self._samples), batch := Batch()))
        samples: list[int] = self._samples[: batch.count].tolist()
        return samples


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _prefetching_loader() -> Any:
    """The iterator of the DataLoader with workers that is calling, if one is."""
    module = sys.modules.get("torch.utils.data.dataloader")
    for frame in _callers():
        if module and frame.f_code.co_name in ("__init__", "_reset", "_next_index"):
            caller = frame.f_locals.get("self")
            if isinstance(caller, module._BaseDataLoaderIter):
                return caller if caller._num_workers else None
    return None


def _refuse_accelerate() -> None:
    if any(frame.f_globals.get("__name__") == "accelerate.data_loader" for frame in _callers()):
        raise ValueError(
            "do not pass a DataLoader with a ckpt.Sampler to Accelerate's prepare(). That would "
            "split the batches among the ranks again, and read one ahead that a resume would skip"
        )


class _Pass:
    """One iteration. Workers draw ahead of training, so their loader says how far that has come."""

    def __init__(self, place: _Place, loader: Any) -> None:
        self._places, self._first = deque([place]), 0  # the places after `_first` batches and on
        self._loader: dict[str, Any] | None = None
        self.ended = False
        if loader is not None:
            self._loader = vars(loader)
            # Its fields outlive it for this call, as after a loop that `break` has left.
            self._finalizer = weakref.finalize(loader, self.end)

    def add(self, place: _Place) -> None:
        self._places.append(place)
        self.reached()

    def reached(self) -> _Place:
        """The place after the last batch that training has been given."""
        loader = self._loader
        while len(self._places) > 1 and (loader is None or self._first < loader["_rcvd_idx"]):
            self._places.popleft()
            self._first += 1
        return self._places[0]

    def amend(self, place: _Place) -> None:
        """Replaces the place after the last batch."""
        self._places[-1] = place

    def end(self) -> None:
        self._places, self.ended = deque([self.reached()]), True
        if self._loader is not None:
            self._loader = None
            self._finalizer.detach()


def _number(name: str, value: int, least: int, limit: int = 2**63) -> int:
    if not least <= operator.index(value) < limit:
        raise ValueError(f"{name} must be from {least} to {limit - 1}, not {value}")
    return operator.index(value)


def _job() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if (size := _group.job_size()) == 1:
        _group.resolve(_group.WORLD, lambda: False, saving=False)  # warns if there seem to be more
        return 0, 1
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized() and torch.get_world_size() == size:
        return torch.get_rank(), size
    return sys.modules["jax"].process_index(), size


class Sampler:
    """Yields this rank's batches of indices, as the `batch_sampler` of a DataLoader.

    Put it in the tree that you save. After a restore on any number of ranks, the epoch goes on
    with no sample skipped or repeated. Each iteration runs to the end of the current epoch.

    length: the number of samples.
    batch_size: of all the ranks together.
    seed: shuffles each epoch in its own way. None keeps the order.
    drop_last: leave out an epoch's short last batch.
    rank, ranks: this process's place among those that share the data. By default, those of the job.
    """

    def __init__(
        self,
        length: int,
        batch_size: int,
        seed: int | None = None,
        *,
        drop_last: bool = False,
        rank: int | None = None,
        ranks: int | None = None,
    ) -> None:
        if (rank is None) != (ranks is None):
            raise ValueError("rank and ranks go together")
        self._given = None
        if rank is not None and ranks is not None:
            self._given = _number("rank", rank, 0, _number("ranks", ranks, 1)), ranks
        self._batch_size, self._drop_last = _number("batch_size", batch_size, 1), drop_last
        self._length = _number("length", length, 1)
        key = _number("seed", 0 if seed is None else seed, 0, 2**64)
        self._pass = _Pass(_Place(0, 0, self._length, int(seed is not None), key), None)
        _Cursor(self._pass.reached(), self._batch_size, drop_last).close()

    def _share(self) -> tuple[int, int]:
        rank, ranks = self._given or _job()
        if min(self._batch_size, self._length) < ranks:
            raise ValueError(
                f"a batch of {min(self._batch_size, self._length)} is too small for {ranks} ranks: "
                "batch_size counts the samples of all of them"
            )
        return rank, ranks

    @property
    def epoch(self) -> int:
        """That of the next batch, from 0."""
        return self._pass.reached().epoch

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        whole, rest = divmod(self._length, self._batch_size)
        return whole + (not self._drop_last and rest >= self._share()[1])

    def __iter__(self) -> Iterator[list[int]]:
        _refuse_accelerate()
        loader = _prefetching_loader()
        if loader is not None and loader._index_sampler is not self:
            raise ValueError(
                "with workers, a Sampler must itself be the DataLoader's batch_sampler, or it "
                "cannot tell which batches training has been given"
            )
        if not getattr(loader, "_in_order", True):
            raise ValueError("a Sampler cannot resume a DataLoader that has in_order=False")
        self._pass.end()
        self._pass = _Pass(self._pass.reached(), loader)
        return self._batches(self._pass, *self._share())

    def _batches(self, own: _Pass, rank: int, ranks: int) -> Iterator[list[int]]:
        cursor = _Cursor(own.reached(), self._batch_size, self._drop_last)
        while True:
            if own.ended:
                raise RuntimeError("the sampler was restored or iterated again; start a new loop")
            batch = cursor.draw()
            # Too few are left for each rank to get one, so they join this batch.
            if cursor.place().position and self._length - cursor.place().position < ranks:
                batch += cursor.draw()
            if len(batch) < ranks:
                warnings.warn(
                    f"the epoch has only {len(batch)} samples left, so some of the {ranks} ranks "
                    "get no batch, and must not be waited for in this step",
                    RestoreWarning,
                    stacklevel=2,
                )
            each, extra = divmod(len(batch), ranks)
            share = batch[rank * each + min(rank, extra) :][: each + (rank < extra)]
            (own.add if share else own.amend)(place := cursor.place())
            if share:
                yield share
            if not place.position:
                return

    def state_dict(self) -> dict[str, int]:
        """The same on all ranks that have taken the same number of batches."""
        return self._pass.reached()._asdict()

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The stored order replaces that of `seed`. The batch size may have changed."""
        place = _Place(*(_number(name, state[name], 0, 2**64) for name in _Place._fields))
        if place.position and (place.length != self._length or place.position >= place.length):
            raise MismatchError(
                f"the sampler was saved at sample {place.position} of an epoch of {place.length}, "
                f"but now has {self._length} samples; the length can change only between epochs"
            )
        if self._drop_last and self._length - place.position < self._batch_size:
            place = place._replace(epoch=place.epoch + 1, position=0)
        self._pass.end()
        self._pass = _Pass(place._replace(length=self._length), None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pass": _Pass(self._pass.reached(), None)}
