"""Which indices of a sharded axis a rank holds. This is arithmetic only, and needs no PyTorch."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Split(NamedTuple):
    """How one dimension of a device mesh divides an axis."""

    parts: int
    coordinate: int
    factor: int = 1  # above 1, the axis is first cut in this many groups, and each is divided


def _chunk(size: int, parts: int, index: int) -> range:
    """As torch.chunk cuts: 10 over 4 is 3, 3, 3, 1."""
    step = -(-size // parts)
    return range(min(size, step * index), min(size, step * (index + 1)))


def _select(runs: list[range], wanted: range) -> Iterator[range]:
    """The part of `runs`, laid end to end, at the positions `wanted`."""
    start = 0
    for run in runs:
        yield run[max(wanted.start - start, 0) : max(wanted.stop - start, 0)]
        start += len(run)


def _apply(size: int, splits: Sequence[Split]) -> list[range]:
    runs = [range(size)]
    for parts, coordinate, factor in splits:
        groups = [_chunk(sum(map(len, runs)), factor, index) for index in range(factor)]
        own = [(group.start, _chunk(len(group), parts, coordinate)) for group in groups]
        wanted = [range(start + part.start, start + part.stop) for start, part in own]
        runs = [run for part in wanted for run in _select(runs, part) if run]
    return runs


def _as_order(splits: Sequence[Split]) -> list[Split] | None:
    """Reads each factor as saying that later splits of that many parts were made first."""
    order: list[Split] = []
    for split in reversed(splits):
        products = [math.prod(s.parts for s in order[:n]) for n in range(len(order) + 1)]
        if split.factor not in products:
            return None
        order.insert(products.index(split.factor), split._replace(factor=1))
    return order


def held_runs(
    shape: Sequence[int], splits: Sequence[Sequence[Split]], as_order: bool
) -> list[list[range]]:
    """For each axis, the runs of global indices that make up the local one.

    PyTorch has two readings of a strided shard, which differ for some uneven sizes. This chooses as
    its full_tensor() does: with `as_order`, and if every axis allows it, the factors tell the order
    of the splits, as when FSDP divides what tensor parallelism left it.
    """
    orders = [order for each in splits if (order := _as_order(each)) is not None]
    reading = orders if as_order and len(orders) == len(splits) else splits
    return [_apply(size, each) for size, each in zip(shape, reading, strict=True)]


@functools.lru_cache(maxsize=1024)
def held_boxes(
    shape: tuple[int, ...], splits: tuple[tuple[Split, ...], ...], as_order: bool
) -> tuple[tuple[int, ...], list[tuple[tuple[int, ...], tuple[slice, ...]]]]:
    """The local shape, and each box's offset in the whole and place in the local array."""
    held = held_runs(shape, splits, as_order)
    axes = [
        [
            (run.start, slice(end - len(run), end))
            for run, end in zip(runs, itertools.accumulate(map(len, runs)), strict=True)
        ]
        for runs in held
    ]
    boxes = [
        (tuple(start for start, _ in box), tuple(part for _, part in box))
        for box in itertools.product(*axes)
    ]
    return tuple(sum(map(len, runs)) for runs in held), boxes


def flat_boxes(
    shape: tuple[int, ...], start: int, stop: int
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The offsets and shapes of the boxes that hold elements `start` to `stop` in C order."""
    if start >= stop:
        return
    if not shape:
        yield (), ()
        return
    row = math.prod(shape[1:])
    first, last = -(-start // row), stop // row  # the whole rows

    def within(index: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        inner = flat_boxes(shape[1:], max(start - index * row, 0), min(stop - index * row, row))
        return (((index, *offset), (1, *extent)) for offset, extent in inner)

    if start % row:
        yield from within(start // row)
    if first < last:
        yield (first, *[0] * len(shape[1:])), (last - first, *shape[1:])
    if stop % row and last >= first:
        yield from within(last)
