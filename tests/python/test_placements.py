"""The indices that a rank holds, against lists that are cut up one split at a time."""

import itertools

from ckpt._placements import Split, held_runs


def chunk(items, parts, index):
    size = -(-len(items) // parts)
    return items[size * index : size * (index + 1)]


def held(size, splits, local_size):
    runs = held_runs(size, splits, local_size)
    return runs if runs is None else [index for run in runs for index in run]


def test_fsdp_divides_what_tensor_parallelism_left_it():
    for size, data, tensor in itertools.product(range(30), range(1, 6), range(1, 5)):
        for d, t in itertools.product(range(data), range(tensor)):
            expected = chunk(chunk(list(range(size)), tensor, t), data, d)
            splits = [Split(data, d, factor=tensor), Split(tensor, t)]
            assert held(size, splits, len(expected)) == expected


def test_a_strided_shard_alone_holds_a_part_of_each_group():
    assert held(12, [Split(2, 1, factor=3)], 6) == [2, 3, 6, 7, 10, 11]
    assert held(7, [Split(2, 0, factor=2)], 4) == [0, 1, 4, 5]


def test_a_local_size_that_the_placement_does_not_give_has_no_answer():
    assert held(10, [Split(4, 3)], 1) == [9]
    assert held(10, [Split(4, 3)], 2) is None
