"""A folder of checkpoints that a framework numbers, among which some may be the framework's own."""

import contextlib
import enum
import hashlib
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import ckpt
from ckpt import _paths
from ckpt._huggingface import _job
from ckpt._plugins._unfinished import delete_unfinished

_MANIFEST = "manifest.json"
_DATA_FILE = re.compile(r"data-[0-9a-f]{16}-.*\.h5")
_ORDER, _ORIGIN = "save_order", "save_origin"


class Kind(enum.Enum):
    OURS = enum.auto()
    DAMAGED = enum.auto()  # ours, with a manifest that cannot be read
    STOCK = enum.auto()  # whole, and written by the framework itself
    UNFINISHED = enum.auto()


class Origin(NamedTuple):
    """Where a checkpoint was saved, and by which run."""

    run: str
    place: str
    inherited: int
    """The order of the run's last save before it came to that place."""

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "Origin | None":
        match = re.fullmatch(r"(\w+) (\w+) ([0-9]+)", text)
        return cls(match[1], match[2], int(match[3])) if match else None


class Entry(NamedTuple):
    number: int
    path: str
    kind: Kind
    order: int = 0
    """Counts the folder's saves. A run that starts again, or goes back, saves lower numbers."""
    origin: Origin | None = None
    other_run: bool = False


def _place_of(folder: str) -> str:
    """The file number tells a folder from a new one that was made under its name."""
    name = folder.rstrip("/")
    if os.path.isdir(folder):
        name = f"{os.path.realpath(folder)} {os.stat(folder).st_ino}"
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _origin_of_run(entries: list[Entry], place: str) -> Origin:
    """In a folder that was copied or moved, the run that saved most of it carries on."""
    saved = [(entry.order, entry.origin) for entry in entries if entry.origin]
    if here := [(order, origin) for order, origin in saved if origin.place == place]:
        return max(here)[1]
    if not saved:
        return Origin(uuid.uuid4().hex[:16], place, 0)
    runs = [origin.run for _, origin in saved]
    _, order, run = max((runs.count(origin.run), order, origin.run) for order, origin in saved)
    return Origin(run, place, order)


def _is_other_run(entry: Entry, own: Origin) -> bool:
    if entry.origin is None or entry.origin.place == own.place:
        return False
    return entry.origin.run != own.run or entry.order > own.inherited


class Series:
    """`is_stock` tells from a folder's path and names whether the framework finished saving it."""

    def __init__(
        self, folder: str, prefix: str, is_stock: Callable[[str, list[str]], bool]
    ) -> None:
        self.folder, self._prefix, self._is_stock = folder, prefix, is_stock
        self._order = 0
        self._origin: Origin | None = None

    def path_of(self, number: int) -> str:
        return os.path.join(self.folder, f"{self._prefix}{number}")

    def number_of(self, path: str) -> int | None:
        name = os.path.basename(path.rstrip("/"))
        match = re.fullmatch(re.escape(self._prefix) + "([0-9]+)", name)
        return int(match[1]) if match else None

    def kind_of(self, path: str) -> Kind:
        """Never DAMAGED, as this reads no manifest."""
        if _MANIFEST in (names := _paths.names_in(path)):
            return Kind.OURS
        is_stock = not _paths.is_url(path) and self._is_stock(path, names)
        return Kind.STOCK if is_stock else Kind.UNFINISHED

    def _entry(self, number: int, path: str) -> Entry:
        if (kind := self.kind_of(path)) is not Kind.OURS:
            return Entry(number, path, kind)
        try:
            metadata = ckpt.metadata(path)
        except ckpt.DamagedError:
            return Entry(number, path, Kind.DAMAGED)
        order, origin = metadata.get(_ORDER, ""), Origin.parse(metadata.get(_ORIGIN, ""))
        return Entry(number, path, kind, int(order) if order.isdecimal() else 0, origin)

    def entries(self) -> list[Entry]:
        """By number."""
        paths = [os.path.join(self.folder, name) for name in _paths.names_in(self.folder)]
        numbered = sorted((n, path) for path in paths if (n := self.number_of(path)) is not None)
        entries = [self._entry(number, path) for number, path in numbered]
        own = self._origin or _origin_of_run(entries, _place_of(self.folder))
        return [entry._replace(other_run=_is_other_run(entry, own)) for entry in entries]

    def next_metadata(self) -> dict[str, str]:
        """For the next save. One process gives it."""
        if self._origin is None:
            if not _paths.is_url(self.folder):
                os.makedirs(self.folder, exist_ok=True)
            entries = self.entries()
            self._origin = _origin_of_run(entries, _place_of(self.folder))
            self._order = max((entry.order for entry in entries if not entry.other_run), default=0)
        self._order += 1
        return {_ORDER: str(self._order), _ORIGIN: str(self._origin)}

    def refuse_other_run(self, path: str) -> None:
        """Before a checkpoint is replaced."""
        if any(entry.other_run and entry.path == path for entry in self.entries()):
            raise FileExistsError(
                f"{path} already exists, and another run saved it; move it away or delete it"
            )

    def rotate(self, limit: int, kept: Collection[str], companions: Collection[str] = ()) -> None:
        """Deletes this run's oldest checkpoints that are not `kept`, until `limit` are left."""
        ours = [e for e in newest_first(self.entries()) if e.origin and not e.other_run]
        spared = {self.number_of(path) for path in kept}
        others = [entry for entry in ours if entry.number not in spared]
        room = max(0, limit - (len(ours) - len(others)))
        for entry in reversed(others[room:]):
            with _deleting():
                if not os.path.islink(entry.path):
                    remove_companions(entry.path, companions)
                    _paths.delete(entry.path)

    def clear_killed_before(self, newest: str) -> None:
        """Deletes what is left of our killed saves, which no later one will now replace."""
        for name in _paths.names_in(self.folder):
            number, path = self.number_of(name), os.path.join(self.folder, name)
            if number is None or number >= (self.number_of(newest) or 0) or os.path.islink(path):
                continue
            names = _paths.names_in(path)
            if _MANIFEST not in names and any(map(_DATA_FILE.fullmatch, names)):
                with _deleting():
                    delete_unfinished(path)


@contextlib.contextmanager
def _deleting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _job.warn(f"an old checkpoint could not be deleted: {error}", ckpt.SaveWarning)


def remove_companions(path: str, names: Collection[str]) -> None:
    """The plain files beside a checkpoint of ours go first, so that none outlives it."""
    for name in () if _paths.is_url(path) else names:
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(path, name))


def newest_first(entries: list[Entry]) -> list[Entry]:
    """Without the unfinished. One that records no order goes before the first lower number, and
    those of other runs go last."""
    saved = sorted((e for e in entries if e.order), key=lambda e: (e.order, e.number))[::-1]
    ordered = [entry for entry in saved if not entry.other_run]
    for entry in entries:
        if not entry.order and entry.kind is not Kind.UNFINISHED:
            lower = (i for i, other in enumerate(ordered) if other.number < entry.number)
            ordered.insert(next(lower, len(ordered)), entry)
    return ordered + [entry for entry in saved if entry.other_run]


def doubts(entry: Entry, entries: list[Entry]) -> Iterator[str]:
    """Why the newest checkpoint may not be the one that the user means."""
    whole = [each for each in entries if each.kind in (Kind.OURS, Kind.STOCK)]
    if entry.kind is Kind.OURS and whole[-1].number > entry.number:
        higher = whole[-1].path
        why = f"as another run saved {higher}" if whole[-1].other_run else None
        yield (
            f"resuming from {entry.path}, {why or f'which was saved after {higher}'}; to resume "
            "from that one, give its path"
        )
    ours = [each for each in whole if each.kind is Kind.OURS]
    if entry.kind is Kind.STOCK and ours:
        yield (
            f"resuming from {entry.path}, which ckpt did not save, as its number is the highest; "
            f"to resume from {newest_first(ours)[0].path}, give its path"
        )


def warn_of_two(path: str, framework: str, category: type[Warning]) -> None:
    """We delete only our own files, so a save over the framework's checkpoint leaves both."""
    _job.warn(
        f"{path} has files that {framework} saved. They are not part of ckpt's checkpoint there, "
        "and may hold other weights: delete them, or move them elsewhere",
        category,
    )
