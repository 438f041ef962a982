"""Deltas through the Python calls and the commands."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import ckpt
import ml_dtypes
import numpy as np
import pytest


def tree_at(step):
    random = np.random.default_rng(0)
    weights = random.normal(size=(600, 500)).astype(ml_dtypes.bfloat16)
    weights.view(np.uint16)[::7, ::31] += step
    return {"model": {"w": weights, "b": np.full(3, step, np.float32)}, "step": step}


def is_at(tree, step):
    return tree["model"]["w"].tobytes() == tree_at(step)["model"]["w"].tobytes()


def command(program, *arguments, status=0):
    ended = subprocess.run(
        [Path(os.environ["CKPT_BIN"], program), *arguments], capture_output=True, text=True
    )
    assert ended.returncode == status, ended.stderr
    return ended.stdout + ended.stderr


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = ckpt.save("base", tree_at(0))
    assert ckpt.save("delta", tree_at(1), base=Path("base")).stored_bytes < whole.stored_bytes / 20


def exported(path, **options):
    ckpt.export(path, "out.npz", only="model/w", cast="float32", overwrite=True, **options)
    return {"model": {"w": np.load("out.npz")["model/w"].astype(ml_dtypes.bfloat16)}}


@pytest.mark.parametrize(
    "read",
    [
        ckpt.load,
        lambda path, **options: ckpt.restore(path, tree_at(9), **options).tree,
        lambda path, **options: ckpt.restore(path, tree_at(9), only="model/w", **options).tree,
        lambda path, **options: {"model": {"w": ckpt.open(path, **options)["model/w"][:]}},
        lambda path, **options: ckpt.verify(path, **options) or tree_at(1),
        exported,
    ],
)
def test_each_call_finds_the_base_takes_another_place_and_names_a_wrong_one(read):
    assert is_at(read("delta"), 1)
    os.rename("base", "moved")
    ckpt.save("wrong", tree_at(2))
    with pytest.raises(ckpt.DamagedError, match="/base is missing"):
        read("delta")
    with pytest.raises(ckpt.DamagedError, match="/wrong is not the base"):
        read("delta", base="wrong")
    assert is_at(read("delta", base="moved"), 1)


def test_a_part_is_restored_onto_the_values_of_the_base_under_other_names():
    shutil.rmtree("base")
    served, other = tree_at(0)["model"], tree_at(5)
    ckpt.restore("delta", served, rename={"model/": ""}, only=["w", "b"])
    assert is_at({"model": served}, 1)
    with pytest.raises(ckpt.DamagedError):
        ckpt.restore("delta", other, only="model/*")
    assert is_at(other, 5) and (other["model"]["b"] == 5).all()


def test_a_background_delta_keeps_its_base_when_the_current_folder_changes(monkeypatch):
    pending = ckpt.save_async("later", tree_at(3), base="base")
    monkeypatch.chdir("base")
    pending.wait()
    assert is_at(ckpt.load("../later"), 3)
    assert ckpt.open("../later").base == os.getcwd() and ckpt.open(".").base is None


def test_replacing_a_base_warns_and_replacing_it_by_its_delta_is_refused():
    with pytest.raises(ValueError, match="its own base"):
        ckpt.save("base", tree_at(2), base="base", overwrite=True)
    with pytest.warns(ckpt.SaveWarning, match="base of the delta .*/delta"):
        ckpt.save("base", tree_at(2), overwrite=True)


def test_replacing_the_shards_of_a_published_base_warns():
    ckpt.export("base", "hub", max_shard_size=1000)
    ckpt.save("runs/tuned", tree_at(2), base="hub")
    with pytest.warns(ckpt.SaveWarning, match="runs/tuned"):
        ckpt.export("delta", "hub", max_shard_size=1000, overwrite=True)


@pytest.mark.parametrize(
    "options", [{}, {"keep_base": True, "background": True}, {"keep_base": Path()}]
)
def test_a_manager_saves_deltas_and_keeps_their_base(options):
    with ckpt.Manager("run", 2, full_every=4, **options) as manager:
        for step in range(7):
            manager.save(step, tree_at(step))
        manager.wait()
        listed = [(step.number, step.base) for step in manager.steps()]
        assert listed == [(4, None), *((step, os.path.abspath("run/step-4")) for step in (5, 6))]
        assert is_at(manager.restore_latest(tree_at(0)).tree, 6)
    assert "delta of step-4" in command("ckpt-inspect", "run", "--verify")


@pytest.mark.parametrize("name", ["best", "step-1.kept"])
def test_a_delta_that_is_copied_beside_the_steps_keeps_its_base(name):
    with ckpt.Manager("run", 1, full_every=2) as manager:
        for step in range(5):
            manager.save(step, tree_at(step))
            if step == 1:
                shutil.copytree("run/step-1", f"run/{name}")
        assert is_at(ckpt.load(f"run/{name}"), 1)
        shutil.rmtree(f"run/{name}")
        manager.save(5, tree_at(5))
        assert [step.number for step in manager.steps()] == [4, 5]


def test_a_folder_that_cannot_keep_a_base_is_refused_at_once():
    with pytest.raises(FileNotFoundError, match=r"cannot keep a base.*/absent"):
        ckpt.Manager("run", full_every=2, keep_base="absent")
    with pytest.raises(ValueError, match="only in a local folder"):
        ckpt.Manager("run", full_every=2, keep_base="s3://bucket/cache")


def test_a_base_that_changes_in_its_folder_fails_one_save_and_spoils_none():
    os.mkdir("cache")
    with ckpt.Manager("run", full_every=9, keep_base="cache") as manager:
        manager.save(0, tree_at(0))
        assert os.listdir("cache") == []
        links = Path("/proc/self/fd").iterdir()
        (kept,) = [link for link in links if link.resolve().parent == Path("cache").resolve()]
        with kept.open("r+b") as file:
            file.seek(5000)
            file.write(b"other bytes")
        with pytest.raises(OSError, match=r"the copy in .*/cache has changed"):
            manager.save(1, tree_at(1))
        manager.save(1, tree_at(1))
        assert [step.base is None for step in manager.steps()] == [True, False]
    assert is_at(ckpt.load("run/step-1"), 1)


def test_a_folder_without_room_for_the_base_gives_a_warning_and_the_same_deltas():
    with ckpt.Manager("run", full_every=9, keep_base=".") as manager:
        ckpt.Manager("run").save(0, tree_at(0))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.warns(ckpt.SaveWarning, match="will read the part of its base"):
                manager.save(1, tree_at(1))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        manager.save(2, tree_at(2))
    assert is_at(ckpt.load("run/step-1"), 1) and is_at(ckpt.load("run/step-2"), 2)


def test_the_commands_make_show_and_undo_a_delta():
    command("ckpt-save", "delta", "-o", "whole")
    command("ckpt-save", "whole", "--base", "base", "-o", "again", "--devices", "2")
    about = json.loads(command("ckpt-inspect", "again", "--json"))
    assert about["base"] == os.path.abspath("base")
    assert about["share_saved"] == pytest.approx(1 - about["stored_bytes"] / about["bytes"])
    assert f"saves {100 * about['share_saved']:.1f}%" in command("ckpt-inspect", "again")
    os.rename("base", "moved")
    assert "/base is missing" in command("ckpt-inspect", "again", status=1)
    command("ckpt-inspect", "again", "--base", "moved", "--diff", "whole")
    command("ckpt-save", "again", "--base", "moved", "-o", "alone")
    shutil.rmtree("moved")
    assert is_at(ckpt.load("alone"), 1)
    assert "base" not in json.loads(command("ckpt-inspect", "alone", "--json"))


def test_the_commands_say_what_they_take_the_base_for():
    with ckpt.Manager("run") as manager:
        manager.save(7, tree_at(2))
    assert "a delta that needs run/step-7" in command(
        "ckpt-save", "base", "--base=run", "-o", "new"
    )
    assert is_at(ckpt.load("new"), 0)
    refusal = command("ckpt-save", "delta", "--base", "run", "-o", "other", status=1)
    assert "--base says where its base is" in refusal and "step-7 is not the base" in refusal
    assert "--base has no effect" in command("ckpt-inspect", "base", "--base", "run")
    assert not os.path.exists("other")
