"""The indices that a rank holds, against lists that are cut up one split at a time."""

import itertools

from ckpt._frameworks._placements import Split, held_runs


def chunk(items, parts, index):
    size = -(-len(items) // parts)
    return items[size * index : size * (index + 1)]


def held(size, splits, as_order=True):
    (runs,) = held_runs([size], [splits], as_order)
    return [index for run in runs for index in run]


def test_fsdp_divides_what_tensor_parallelism_left_it():
    for size, data, tensor in itertools.product(range(30), range(1, 6), range(1, 5)):
        for d, t in itertools.product(range(data), range(tensor)):
            expected = chunk(chunk(list(range(size)), tensor, t), data, d)
            splits = [Split(data, d, factor=tensor), Split(tensor, t)]
            assert held(size, splits) == expected


def test_a_strided_shard_alone_holds_a_part_of_each_group():
    assert held(12, [Split(2, 1, factor=3)]) == [2, 3, 6, 7, 10, 11]
    assert held(7, [Split(2, 0, factor=2)]) == [0, 1, 4, 5]


def test_the_two_readings_of_an_uneven_strided_shard_differ():
    splits = [Split(3, 2, factor=2), Split(2, 0)]  # of the groups 0 to 3 and 4 to 6
    assert held(7, splits) == []
    assert held(7, splits, as_order=False) == [6]
