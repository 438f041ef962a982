"""What goes wrong is an ordinary exception that names the cause, and nothing is lost."""

import enum
import errno
import os

import ckpt
import numpy as np
import pytest
from support import assert_same, ctrl_c, flip_a_bit, random_bits

CYCLE: list = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("leaf", "reason"),
    [
        (object(), "type object"),
        ({object()}, "type set"),
        (len, "builtin_function"),
        (enum.IntEnum("Mode", "A"), "type enum.Enum"),
        (np.array([None]), "dtype object"),
        (np.array(["text"]), "dtype <U4"),
        (np.ma.array([1], mask=[1]), "masked"),
        ({object(): 1}, "key must be"),
        (ckpt.Sum("text"), "summed"),
        (ckpt.Shard([1], (1,), (0,)), "must hold an array"),
        (ckpt.Shard(np.ones(2), (2, 2), (0,)), "as many axes"),
        (ckpt.Shard(np.ones(2), (4,), (0,)), ""),
        (np.ones((1,) * 33), "32"),
        (CYCLE, "holds itself"),
    ],
)
def test_a_leaf_that_cannot_be_stored_is_refused_by_its_path(path, leaf, reason):
    with pytest.raises((TypeError, ValueError), match=f"outer/1/inner.*{reason}"):
        ckpt.save(path, {"outer": [np.ones(1), {"inner": leaf}]})
    assert not (path / "manifest.json").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        *({"compress": value} for value in ("zip", 0, 23, True)),
        *({"metadata": value} for value in ({"step": 1}, "text", {"k": "a\0b"})),
        {"group": "world"},
        {"progress": "yes"},
    ],
)
def test_bad_arguments_are_refused(path, arguments):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(arguments))}|NUL"):
        ckpt.save(path, {"w": np.ones(1)}, **arguments)
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"w": np.zeros(4, "f4")}, "w"),
        ({"w": np.zeros(3, "f2")}, "w"),
        ({"w": 0.0}, "w"),
        ({"w": np.broadcast_to(np.float32(0), 3)}, "w: the array is read-only"),
        ({"more": np.zeros(1)}, "more"),
        ({"more": 5}, "more"),
        ({"w": {}}, "w"),
    ],
)
def test_a_mismatch_changes_nothing(path, change, named):
    ckpt.save(path, {"step": 9, "first": np.ones(2), "w": np.ones(3, "f4")})
    target = {"step": 0, "first": np.zeros(2), **change}
    target.setdefault("w", np.zeros(3, "f4"))
    with pytest.raises(ValueError, match=rf"\b{named}\b"):
        ckpt.restore(path, target)
    assert (target["step"], target["first"].any()) == (0, False)


def test_a_lenient_restore_reports_what_it_left_and_casts_on_request(path):
    ckpt.save(path, {"w": np.array([1.5, 2.25], "f4"), "old": 1})
    target = {"w": np.zeros(2, "f2"), "new": 5}
    report = ckpt.restore(path, target, strict=False, cast=True)
    assert (report.matched, report.unmatched, report.unconsumed) == (["w"], ["new"], ["old"])
    assert_same(target, {"w": np.array([1.5, 2.25], "f2"), "new": 5})


def test_what_the_library_refuses_is_named_once(path):
    with pytest.raises(ckpt.MismatchError, match=r"^huge: the shape .* is too large$"):
        ckpt.save(path, {"huge": np.empty((0, 2**62), np.uint8)})


def test_paths_fail_as_files_do(path, tmp_path):
    with pytest.raises(FileNotFoundError, match=path.name):
        ckpt.load(path)
    ckpt.save(path, 1, metadata={"run": "première"})
    with pytest.raises(FileExistsError, match=path.name):
        ckpt.save(path, 2)
    assert (ckpt.load(path), ckpt.metadata(path)) == (1, {"run": "première"})
    ckpt.save(os.fsencode(path), 2, overwrite=True)
    assert ckpt.load(str(path)) == 2
    (tmp_path / "file").write_text("no checkpoint at all")
    with pytest.raises(ckpt.FormatError):
        ckpt.load(tmp_path / "file")
    with pytest.raises(OSError) as caught:
        ckpt.save(tmp_path / "file" / "under", 1)
    assert caught.value.errno == errno.ENOTDIR


def test_damage_names_the_variable_and_what_was_overwritten(path):
    weight = random_bits("int64", 1000)
    ckpt.save(path, {"step": 3, "weight": weight}, compress="none")
    flip_a_bit(path, weight)
    with pytest.raises(ckpt.DamagedError, match="weight"):
        ckpt.load(path)
    target = {"step": 0, "weight": np.zeros_like(weight)}
    with pytest.raises(ckpt.DamagedError) as caught:
        ckpt.restore(path, target)
    assert "weight" in caught.value.overwritten
    assert target["step"] == 0


@pytest.fixture(scope="module")
def large():
    return {"w": random_bits("float32", (24, 1 << 18))}


def test_progress_is_reported_and_drawn_on_request(path, large, capfd):
    seen = []
    ckpt.save(path, large, progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen)
    assert seen[-1] == (large["w"].nbytes,) * 2
    assert capfd.readouterr().err == ""
    ckpt.load(path, progress=True)
    assert "100% of 25.2 MB" in capfd.readouterr().err


def test_ctrl_c_cancels_a_save_and_keeps_the_old_checkpoint(path, large):
    ckpt.save(path, {"old": 1})
    files = sorted(path.iterdir())
    with ctrl_c() as press, pytest.raises(KeyboardInterrupt):
        ckpt.save(path, large, overwrite=True, progress=press)
    assert sorted(path.iterdir()) == files
    assert ckpt.load(path) == {"old": 1}


def test_a_handler_that_does_not_raise_lets_the_save_finish(path, large):
    with ctrl_c(lambda *_: None) as press:
        ckpt.save(path, large, progress=press)
    assert_same(ckpt.load(path), large)


def test_what_a_progress_callback_raises_stops_the_call(path, large):
    with pytest.raises(ZeroDivisionError):
        ckpt.save(path, large, progress=lambda done, total: 1 / 0)
    assert not (path / "manifest.json").exists()
