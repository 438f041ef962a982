"""Trees of NumPy arrays and plain values come back as they were saved."""

import math
import random
import struct
from collections import Counter, OrderedDict, deque, namedtuple

import ckpt
import numpy as np
import pytest
from support import DTYPE_NAMES, assert_same, listing, random_bits

Moments = namedtuple("Moments", "count mu")
NAN_WITH_PAYLOAD = struct.unpack("<d", struct.pack("<Q", 0xFFF8_0000_0000_1234))[0]
PLAIN = [
    *(None, True, False, 0, -1, 2**63 - 1, -(2**63), 2**63, -(2**64), 7**9000),
    *(0.1, -0.0, math.inf, -math.inf, NAN_WITH_PAYLOAD),
    *("", "naïve\0\n", "\ud800", b"", b"\0\xff"),
]


@pytest.mark.parametrize("compress", ["fast", "none", 3])
def test_every_dtype_and_shape_keeps_its_bits(path, compress):
    shapes = [(), (1,), (0, 64), (3, 5), (70_000,)]
    tree = {name: [random_bits(name, shape) for shape in shapes] for name in DTYPE_NAMES}
    ckpt.save(path, tree, compress=compress)
    assert_same(ckpt.load(path), tree)
    target = {name: [np.zeros_like(array) for array in tree[name]] for name in tree}
    assert ckpt.restore(path, target).tree is target
    assert_same(target, tree)


def test_plain_values_keep_their_types_alone_and_in_long_lists(path):
    tree = {
        "each": dict(enumerate(PLAIN)),
        "mixed": [*PLAIN, (1, [2]), {3: b"x"}],
        "ints": tuple(range(1000)),
        "floats": [NAN_WITH_PAYLOAD] * 20,
        "bools": [True] * 20,
    }
    ckpt.save(path, tree)
    assert_same(ckpt.load(path), tree)
    target = {"each": dict.fromkeys(tree["each"], 1.5), "mixed": [], "ints": (), "floats": None}
    ckpt.restore(path, target := {**target, "bools": [False]})
    assert_same(target, tree)


def test_structure_and_key_types_come_back(path):
    def make(x):
        return {
            25: x,
            "25": x + 1,
            "nested": {1: {"w": x + 2}, "1": {"w": x + 3}, "": x + 4},
            "keys": {None: x + 5, 2.5: x + 6, (1, "a"): x + 7, b"k": x + 8, False: x + 9},
            "empty": [[], (), {}],
            "tuple": (x + 10, [x + 11, (x + 12,)]),
            "ordered": OrderedDict(z=x + 13, a=Counter({30: 2})),
            "optax": (Moments(np.int32(x[0]), {"w": x + 14}), namedtuple("Empty", "")()),
            "window": deque([x + 15]),
            "": x + 16,
            "nul\0": x + 17,
        }

    tree, target = make(np.arange(3)), make(np.arange(3) - 100)
    ckpt.save(path, tree)
    loaded = ckpt.load(path)
    assert_same(loaded, tree)
    assert list(loaded) == list(tree)
    assert loaded["optax"][0].mu["w"][0] == 14
    ckpt.restore(path, target)
    assert_same(target, tree)
    assert type(target["optax"][0]) is Moments


def test_a_key_finds_its_own_value_beside_one_that_is_spelt_alike(path):
    ckpt.save(path, {25: 1, "25": 2, "a/b": 3, "a": {"b": 4}, "c": 5, "c/d": 6})
    report = ckpt.restore(path, {25: 0, "a/b": 0}, strict=False)
    assert report.tree == {25: 1, "a/b": 3}
    assert sorted(report.unconsumed) == ["25", "a/b", "c", "c/d"]
    assert ckpt.load(path) == {25: 1, "25": 2, "a/b": 3, "a": {"b": 4}, "c": 5, "c/d": 6}


@pytest.mark.parametrize("root", [np.arange(3), 5, None, [], {}, (1, "a"), {"value": 3}])
def test_anything_can_be_the_root(path, root):
    ckpt.save(path, root)
    assert_same(ckpt.load(path), root)
    assert_same(ckpt.restore(path, ckpt.load(path)).tree, root)


def test_views_of_one_allocation_keep_their_own_values(path):
    def views(base):
        return {
            "top": base[:2],
            "transposed": base[2:4].T,
            "stepped": base[4:8:2, ::-3],
            "column_major": np.asfortranarray(base + 1),
            "unaligned": np.frombuffer(bytearray(b"x" + base.tobytes()), base.dtype, offset=1),
        }

    tree = views(np.arange(80.0).reshape(8, 10))
    ckpt.save(path, tree)
    assert_same(ckpt.load(path), tree)
    base = np.zeros((8, 10))
    ckpt.restore(path, target := views(base))
    assert_same(target, tree)
    assert not base[5].any()


def test_views_that_start_at_one_address_are_not_taken_for_tied(path):
    square = np.arange(9, dtype=np.int32).reshape(3, 3)
    tree = [square, square.T, square[0], square.view(np.uint32), np.broadcast_to(square, (2, 3, 3))]
    ckpt.save(path, tree)
    assert_same(ckpt.load(path), tree)


def test_arrays_of_the_other_byte_order_keep_their_values(path):
    values = np.arange(700_000, dtype=np.float32).reshape(700, 1000)
    ckpt.save(path, {"big": values.astype(">f4").T, "scalar": np.array(7, ">i8")})
    assert_same(ckpt.load(path), {"big": values.T, "scalar": np.array(7)})
    target = {"big": np.zeros((1000, 700), ">f4"), "scalar": np.array(0, ">i8")}
    ckpt.restore(path, target)
    assert np.array_equal(target["big"], values.T)
    assert target["scalar"] == 7


def test_tied_arrays_are_stored_once_and_stay_tied(path):
    weight = random_bits("float32", (100, 100))
    stats = ckpt.save(path, {"embed": weight, "head": {"weight": weight[:]}})
    assert (stats.variables, stats.bytes) == (1, weight.nbytes)
    loaded = ckpt.load(path)
    assert loaded["embed"] is loaded["head"]["weight"]
    for second in (lambda first: first, np.copy):
        first = np.zeros_like(weight)
        target = {"embed": first, "head": {"weight": second(first)}}
        ckpt.restore(path, target)
        assert_same(target, loaded)


def test_a_tied_target_cannot_take_two_different_values(path):
    ckpt.save(path, {"a": np.ones(3), "b": np.full(3, 2.0)})
    tied = np.zeros(3)
    with pytest.raises(ckpt.MismatchError):
        ckpt.restore(path, {"a": tied, "b": tied})
    assert not tied.any()


def test_names_are_paths_and_numbers_are_scalars(path):
    ckpt.save(path, {"layers": [{"w": np.ones((2, 3), "f4")}], "step": 7, "betas": (0.9, 0.99)})
    assert {name: (v["dtype"], v["shape"]) for name, v in listing(path).items()} == {
        "layers/0/w": ("float32", [2, 3]),
        "step": ("int64", []),
        "betas/0": ("float64", []),
        "betas/1": ("float64", []),
    }


def test_lists_are_restored_in_place_and_tuples_are_replaced(path):
    ckpt.save(path, {"losses": [0.5, 0.25], "pair": (np.ones(2), 7)})
    losses, array = [], np.zeros(2)
    ckpt.restore(path, target := {"losses": losses, "pair": (array, 0)})
    assert losses == [0.5, 0.25]
    assert target["pair"][0] is array
    assert (array.tolist(), target["pair"][1]) == ([1, 1], 7)


def test_random_streams_go_on(path):
    def streams(seed):
        return [
            random.Random(seed),
            np.random.RandomState(seed),
            np.random.default_rng(seed),
            np.random.Generator(np.random.Philox(seed)),
        ]

    saved, fresh = streams(1), streams(2)
    saved[0].gauss(0, 1)
    ckpt.save(path, {"own": saved, "global": (random, np.random)})
    expected = [stream.random() for stream in (*saved, random, np.random)], saved[0].gauss(0, 1)
    ckpt.restore(path, {"own": fresh, "global": (random, np.random)})
    assert ([s.random() for s in (*fresh, random, np.random)], fresh[0].gauss(0, 1)) == expected


class Holder:
    def __init__(self, **state):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state.clear()
        self.state.update(state)


def test_a_fresh_object_receives_the_fields_that_it_lacks(path):
    state = {
        "best": np.arange(3.0),
        "buffer": np.ones((5, 2)),
        "history": [np.ones(2), np.zeros(3)],
        "seen": {"a": 1},
        "late": {"x": (1, np.ones(1))},
        "dropped": None,
    }
    ckpt.save(path, {"object": Holder(**state)})
    fresh = Holder(best=None, buffer=np.ones((0, 2)), history=[], seen={"b": 2}, dropped=np.ones(2))
    ckpt.restore(path, {"object": fresh})
    assert_same(fresh.state, state)
    with pytest.raises(ckpt.MismatchError, match="object/unknown"):
        ckpt.restore(path, {"object": Holder(unknown=1)})


def test_marks_work_in_one_process(path):
    tree = {
        "own": ckpt.PerReplica({"position": 5, "order": np.arange(4)}),
        "tokens": ckpt.Sum(2**53 + 1),
        "loss": ckpt.Mean(np.float32(0.5)),
        "table": ckpt.Shard(np.arange(6).reshape(2, 3), (2, 3), (0, 0)),
    }
    ckpt.save(path, tree)
    kinds = {name: variable["kind"] for name, variable in listing(path).items()}
    assert [kinds[name] for name in ("own/order", "tokens", "loss", "table")] == [
        *("per_replica", "sync_on_read", "sync_on_read", "sharded")
    ]
    assert_same(ckpt.load(path), {name: mark.value for name, mark in tree.items()})
    tokens, row = ckpt.Sum(0), np.zeros((1, 2), int)
    ckpt.restore(path, {"tokens": tokens, "table": ckpt.Shard(row, (2, 3), (1, 1))}, strict=False)
    assert (tokens.value, row.tolist()) == (2**53 + 1, [[4, 5]])


def test_only_loads_what_matches(path):
    tree = {
        "model": {"w": np.ones(2), "b[0]": np.zeros(1)},
        "list": [1, 2, 3],
        "none": {},
        "step": 4,
    }
    ckpt.save(path, tree)
    assert_same(ckpt.load(path, only="model"), {"model": tree["model"]})
    assert_same(ckpt.load(path, only="model/b[0]"), {"model": {"b[0]": np.zeros(1)}})
    assert_same(
        ckpt.load(path, only=["*w", "list/1", "none"]),
        {"model": {"w": np.ones(2)}, "list": [None, 2], "none": {}},
    )
    with pytest.raises(ValueError, match="nothing matches 'optimizer'"):
        ckpt.load(path, only=["step", "optimizer"])


def test_a_container_of_arrays_alone_is_treated_as_a_mixed_one(tmp_path):
    """The first takes a short cut."""
    base = random_bits("bfloat16", (4, 6))
    arrays = {"a": base, "tied": base[:], 25: base.T, "25": base[::-2, 1:], "empty": base[:0]}
    for name, tree in {"alone": arrays, "mixed": arrays | {"step": 1}}.items():
        ckpt.save(tmp_path / name, {"in": tree})
        assert_same(ckpt.load(tmp_path / name), {"in": tree})
    assert listing(tmp_path / "alone").keys() == listing(tmp_path / "mixed").keys() - {"in/step"}

    ckpt.save(tmp_path / "list", [base, base.T.copy()])
    target = [np.zeros_like(base), np.zeros_like(base).T]
    assert ckpt.restore(tmp_path / "list", target).matched == ["0", "1"]
    assert_same(target, [base, base.T])
    target[1].flags.writeable = False
    with pytest.raises(ValueError, match="1: the array is read-only"):
        ckpt.restore(tmp_path / "list", target)
    with pytest.raises(TypeError, match="1: the dtype <U1"):
        ckpt.save(tmp_path / "refused", [base, np.array(["x"])])


def test_ties_and_clashing_names_are_found_across_containers_of_arrays(path):
    def make(start):
        a, b, c, d = (np.full(3, start + i) for i in range(4))
        return {"x": {"y/z": a, "tied": b}, "x/y": {"z": c}, "step": start, "last": [b, d]}

    tree, target = make(1), make(10)
    ckpt.save(path, tree)
    assert len(listing(path)) == 5
    loaded = ckpt.load(path)
    assert_same(loaded, tree)
    assert loaded["x"]["tied"] is loaded["last"][0]
    ckpt.restore(path, target)
    assert_same(target, tree)
