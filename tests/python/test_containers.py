"""Containers, configuration values and the program's own classes come back as they were."""

import argparse
import dataclasses
import datetime as dt
import enum
import gc
import pathlib
import sys
import threading
import types
import uuid
from collections import Counter, OrderedDict, UserDict, UserList, defaultdict, deque
from decimal import Decimal
from fractions import Fraction

import ckpt
import ml_dtypes
import numpy as np
import pytest
from support import assert_same, command

Mode = enum.Enum("Mode", "TRAIN EVAL")
Text = enum.Enum("Text", {"A": "a", "B": "b"}, type=str)
Access = enum.IntFlag("Access", "READ WRITE")


class Version(str):
    pass


@dataclasses.dataclass(frozen=True)
class Layer:
    width: int


@dataclasses.dataclass
class Config:
    rate: float = 0.0
    mode: Mode | None = None
    head: Layer = Layer(0)
    layers: list[Layer] = dataclasses.field(default_factory=list)
    table: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2), compare=False)


class Holder:
    def __init__(self, **state):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


STANDARD = [
    *(1 + 2j, bytearray(b"\0x"), range(1, 9, 2), Decimal("0.10"), Fraction(1, 3), uuid.UUID(int=7)),
    *(pathlib.Path("a/é"), pathlib.PureWindowsPath("c:/a"), {1, "a", (2, 3)}, frozenset({b"x"})),
    *(set(), dt.date(2020, 1, 2), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3)),
    dt.datetime(2020, 1, 2, fold=1, tzinfo=dt.timezone(dt.timedelta(hours=2), "EET")),
    *(np.dtype(">f4"), np.dtype(ml_dtypes.bfloat16), np.float32, slice(1, None)),
]


def test_standard_values_load_as_themselves_alone_in_long_lists_and_as_keys(path):
    keys = {pathlib.Path("k"): 1, dt.date(2000, 1, 1): 2, frozenset("ab"): 3}
    tree = {"each": dict(enumerate(STANDARD)), "long": STANDARD, "keys": keys}
    ckpt.save(path, tree)
    target = {"each": dict.fromkeys(tree["each"]), "long": [], "keys": dict.fromkeys(keys, 0)}
    for found in (ckpt.load(path), ckpt.restore(path, target).tree):
        assert found == tree
        assert list(map(type, found["long"])) == list(map(type, STANDARD))
        assert found["long"][14].tzname() == "EET"


def test_a_set_is_restored_in_place(path):
    ckpt.save(path, {"seen": {np.int64(1), 2}})
    ckpt.restore(path, {"seen": (seen := {5})})
    assert seen == {1, 2}


def test_the_target_gives_the_type_and_without_one_the_plain_value_comes_back(path):
    tree = {
        "mode": Mode.EVAL,
        "text": Text.B,
        "flags": Access.READ | Access.WRITE,
        "version": Version("2.1"),
        "choice": np.str_("x"),
        "list": [Mode.EVAL, Mode.TRAIN],
        "by mode": {Mode.TRAIN: 1, Mode.EVAL: 2},
    }
    ckpt.save(path, tree)
    plain = {"mode": 2, "text": "b", "flags": 3, "version": "2.1", "list": [2, 1]}
    assert_same(ckpt.load(path), plain | {"by mode": {1: 1, 2: 2}, "choice": "x"})
    target = {"mode": Mode.TRAIN, "text": Text.A, "flags": Access.READ, "version": Version()}
    target |= {"list": [Mode.TRAIN], "by mode": dict.fromkeys(Mode, 0), "choice": np.str_()}
    assert_same(ckpt.restore(path, target).tree, tree)


def test_an_enum_goes_by_name_and_one_without_the_member_changes_nothing(path):
    ckpt.save(path, {"mode": Mode.EVAL, "w": np.ones(1)})
    renumbered, other = enum.Enum("Mode", "EVAL TRAIN"), enum.Enum("Mode", "ONLY")
    target = {"mode": renumbered.TRAIN, "w": np.zeros(1)}
    assert ckpt.restore(path, target).tree["mode"] is renumbered.EVAL
    with pytest.raises(ckpt.MismatchError, match="mode: 2 is not a valid Mode"):
        ckpt.restore(path, target := {"w": np.zeros(1), "mode": other.ONLY})
    assert not target["w"].any()


def test_a_dataclass_is_restored_in_place_with_the_classes_that_its_fields_name(path):
    saved = Config(0.5, Mode.EVAL, Layer(3), [Layer(1), Layer(2)], np.ones(2))
    saved.derived = 7
    ckpt.save(path, saved)
    table = (target := Config()).table
    assert ckpt.restore(path, target).tree is target
    assert (target, target.derived, table.tolist()) == (saved, 7, [1, 1])
    assert ckpt.load(path)["layers"] == [{"width": 1}, {"width": 2}]


def test_a_namespace_takes_stored_arguments_and_misses_new_ones(path):
    tree = [argparse.Namespace(rate=1, out=pathlib.Path("x")), types.SimpleNamespace(a=[1])]
    ckpt.save(path, tree)
    assert ckpt.load(path) == tree
    first = argparse.Namespace(rate=0)
    assert ckpt.restore(path, [first, types.SimpleNamespace()]).tree == tree
    assert first == tree[0]
    with pytest.raises(ckpt.MismatchError, match="0/newer"):
        ckpt.restore(path, [argparse.Namespace(newer=1), types.SimpleNamespace()])


@dataclasses.dataclass
class Recipe:
    options: dict[str, float] = dataclasses.field(default_factory=lambda: {"rate": 0.0})
    heads: dict[str, Layer] = dataclasses.field(default_factory=dict)


def test_a_dict_in_a_configuration_takes_the_stored_keys_unless_it_holds_arrays(tmp_path):
    tree = [Recipe({"rate": 1.0, "decay": 2.0}, {"a": Layer(1)}), argparse.Namespace(d={"k": 1})]
    ckpt.save(tmp_path / "plain", tree)
    ckpt.restore(tmp_path / "plain", target := [Recipe(), argparse.Namespace(d={})])
    assert target == tree
    ckpt.save(tmp_path / "arrays", Recipe(heads={"w": np.ones(1)}))
    with pytest.raises(ckpt.MismatchError, match="heads/w"):
        ckpt.restore(tmp_path / "arrays", Recipe())


def test_a_mutable_sequence_that_is_no_list_is_restored_in_place(path):
    ckpt.save(path, {"sizes": UserList([1, 2, 3]), "arrays": UserList([np.ones(2)])})
    sizes, arrays = UserList([0]), UserList([np.zeros(2)])
    ckpt.restore(path, {"sizes": sizes, "arrays": arrays})
    assert sizes == [1, 2, 3] and arrays[0].all()
    with pytest.warns(ckpt.RestoreWarning, match="UserList, and come back as list"):
        assert ckpt.load(path)["sizes"] == [1, 2, 3]


class Box:
    def __init__(self, contents):
        self.contents = contents


@pytest.mark.parametrize(
    "contents", [{"a": np.ones(3), "b": 1}, np.ones(3), "text", (1, np.ones(1))]
)
def test_a_registered_class_is_made_from_its_state(path, contents, monkeypatch):
    from ckpt._trees._classes import registered

    with pytest.raises(TypeError, match=r"Box.*ckpt\.register"):
        ckpt.save(path, Box(contents))
    monkeypatch.setitem(registered, Box, None)  # so that it is removed afterwards
    ckpt.register(Box, lambda box: box.contents, Box)
    ckpt.save(path, {"box": Box(contents)})
    for blank in (None, Box(None), Box(np.zeros(1)) if isinstance(contents, np.ndarray) else None):
        assert_same(ckpt.restore(path, {"box": blank}).tree["box"].contents, contents)
    assert_same(ckpt.load(path)["box"].contents, contents)
    monkeypatch.undo()
    assert_same(ckpt.load(path), {"box": contents})


def test_register_refuses_what_cannot_work():
    with pytest.raises(TypeError, match="takes a class"):
        ckpt.register(Box(1), vars, Box)
    with pytest.raises(TypeError, match="functions"):
        ckpt.register(Box, None, Box)
    with pytest.raises(ValueError, match="dict is stored as it is"):
        ckpt.register(dict, vars, dict)


def test_the_name_of_a_class_imports_nothing(path):
    kind = dataclasses.make_dataclass("Popen", ["args"])
    kind.__module__ = "antigravity"
    ckpt.save(path, kind("x"))
    assert ckpt.load(path) == {"args": "x"}
    assert "antigravity" not in sys.modules


def test_an_object_is_warned_of_a_class_that_nothing_gives(path):
    ckpt.save(path, Holder(mode=Mode.EVAL))
    with pytest.warns(ckpt.RestoreWarning, match="no test_containers.Mode.*: mode"):
        ckpt.restore(path, Holder(mode=None))


def standard_containers():
    ordered = OrderedDict(a=np.ones(1))
    ordered.source = ("run", 7)
    return {"tally": defaultdict(list, a=[1]), "window": deque([1, 2], 3), "ordered": ordered}


def test_standard_containers_keep_what_defines_them(path):
    ckpt.save(path, standard_containers())
    blank = {
        "tally": defaultdict(list, b=[]),
        "window": deque(maxlen=3),
        "ordered": OrderedDict(a=np.zeros(1)),
    }
    holders = [Holder(**dict.fromkeys(blank)), Holder(**{**blank, "window": deque([9], 1)})]
    for holder in holders:
        ckpt.restore(path, holder)
    window = blank["window"]
    for found in (ckpt.load(path), ckpt.restore(path, blank).tree, *(h.state for h in holders)):
        assert_same(found, standard_containers())
        assert found["tally"]["new"] == []
        assert (found["window"].maxlen, found["ordered"].source) == (3, ("run", 7))
    assert blank["window"] is window


def test_a_deque_with_another_maxlen_is_not_passed_over(path):
    ckpt.save(path, deque([1, 2], 3))
    with pytest.warns(ckpt.RestoreWarning, match="another maxlen"):
        assert ckpt.restore(path, deque(maxlen=5)).tree == deque([1, 2])
    with pytest.raises(ckpt.MismatchError, match=r"2 items.*maxlen is 1"):
        ckpt.restore(path, deque(maxlen=1))


@pytest.mark.parametrize("base", [dict, UserDict, OrderedDict, Counter, list, tuple, deque])
def test_a_subclass_gets_its_attributes_back_and_a_load_names_it(path, base):
    kind = type("Own", (base,), {})
    saved = kind([1, 2] if base in (list, tuple, deque) else {"a": 1})
    saved.unit = "ms"
    ckpt.save(path, {"own": saved})
    found = ckpt.restore(path, {"own": kind()}).tree["own"]
    assert (type(found), found, found.unit) == (kind, saved, "ms")
    with pytest.warns(ckpt.RestoreWarning, match="of the class .*Own.*: own"):
        ckpt.load(path)


def test_what_cannot_be_kept_of_a_container_is_named(path):
    tree = {"nested": defaultdict(lambda: 1, a=2), "ordered": OrderedDict()}
    tree["ordered"].handle = object()
    with pytest.warns(ckpt.SaveWarning, match="not stored.*: ordered.handle"):
        ckpt.save(path, tree)
    with pytest.warns(ckpt.RestoreWarning, match="without their default_factory.*: nested"):
        assert ckpt.load(path)["nested"] == {"a": 2}


class Copying(Holder):
    def load_state_dict(self, state):
        for key, value in state.items():
            self.state[key][...] = value


def test_an_object_takes_other_shapes_if_its_own_loading_does(path):
    state = {"rows": np.ones((5, 2), "f4"), "count": np.array([5])}
    ckpt.save(path, {"buffer": Holder(**state), "w": np.ones(1)})
    grown = Holder(rows=np.zeros((1, 2)), count=(count := np.array([0])))
    ckpt.restore(path, {"buffer": grown, "w": np.zeros(1)})
    assert_same(grown.state, state)
    assert grown.state["count"] is count
    for rows, reason in (
        (np.zeros((3, 2), "f4"), r"\[5, 2\].*\[3, 2\]"),
        (np.zeros((5, 2)), "cast"),
    ):
        target = {"buffer": Copying(rows=rows, count=np.array([0])), "w": np.zeros(1)}
        with pytest.raises(ckpt.MismatchError, match=f"buffer/rows.*{reason}"):
            ckpt.restore(path, target)
        assert not any(each.any() for each in (target["w"], *target["buffer"].state.values()))


def test_fields_that_are_one_array_only_while_fresh_come_apart(path):
    ckpt.save(
        path, {"meter": Holder(best=np.ones(2), last=np.full(2, 2.0)), "z": [np.full(2, 3.0)]}
    )
    meter = Holder(best=(shared := np.zeros(2)), last=shared)
    ckpt.restore(path, {"meter": meter, "z": [shared]})
    assert [a[0] for a in (meter.state["best"], meter.state["last"], shared)] == [1, 2, 3]
    with pytest.raises(ckpt.MismatchError, match="meter/last"):
        ckpt.restore(path, {"meter": Copying(best=shared, last=shared), "z": [np.zeros(2)]})
    assert shared[0] == 3


class Closing:
    __slots__ = ("closed", "rows")

    def __init__(self, rows, closed):
        self.rows, self.closed = rows, closed

    def state_dict(self):
        return {"rows": self.rows}

    def load_state_dict(self, state):
        self.rows = state["rows"]

    def __del__(self):
        self.closed.set()


def test_trying_an_objects_loading_leaves_it_alone(path):
    ckpt.save(path, {"object": Holder(rows=np.ones(3))})
    target = Closing(np.zeros(1), threading.Event())
    with pytest.raises(ckpt.MismatchError, match=r"checkpoint: other$"):
        ckpt.restore(path, {"object": target, "other": 1})
    gc.collect()
    assert (target.rows.shape, target.closed.is_set()) == ((1,), False)
    ckpt.restore(path, {"object": target})
    assert target.rows.shape == (3,)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--exclude", "junk"], lambda t: {"run": t["run"], "step": 3}),
        (["--only", "step"], lambda t: {"step": 3}),
        (["--rename", "run/=a/b/"], lambda t: {"junk": t["junk"], "step": 3, "a": {"b": t["run"]}}),
        (["--only", "run", "--rename", "run/="], lambda t: t["run"]),
        (
            ["--rename", "step=junk", "--rename", "junk=step"],
            lambda t: t | {"junk": 3, "step": "x"},
        ),
    ],
)
def test_a_tree_keeps_its_types_through_conversions(tmp_path, arguments, expected):
    run = {"betas": (0.9, None), 7: standard_containers(), "none": {}, "a/b": "text"}
    ckpt.save(tmp_path / "0", tree := {"run": run, "junk": "x", "step": 3})
    command("ckpt-save", tmp_path / "0", "-o", tmp_path / "1", *arguments)
    assert_same(ckpt.load(tmp_path / "1"), expected(tree))
    command("ckpt-save", tmp_path / "1", "-o", tmp_path / "2", "--rename", "=top/")
    assert_same(ckpt.load(tmp_path / "2"), {"top": expected(tree)})


def test_a_restore_that_matches_nothing_gives_the_prefix(tmp_path):
    with ckpt.Manager(tmp_path / "run") as manager:
        manager.save(1, {"model": {"w": np.ones(1)}, "step": 1})
        with pytest.warns(ckpt.RestoreWarning, match="nothing was restored.*prefix 'model/'"):
            manager.restore_latest({"w": np.zeros(1)}, strict=False)
    with pytest.raises(ckpt.MismatchError, match="prefix 'model/' in place of 'net/'"):
        ckpt.restore(tmp_path / "run/step-1", {"net": {"w": np.zeros(1)}})
