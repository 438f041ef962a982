"""Parts of a checkpoint, with NumPy alone: selecting, opening, checking, exporting and sampling."""

import copy
import json
import os
import subprocess
import warnings
from pathlib import Path

import ckpt
import numpy as np
import pytest
from support import assert_same, command, flip_a_bit, listing

TABLE = np.arange(120, dtype="f4").reshape(4, 5, 6)


@pytest.fixture(autouse=True)
def quiet_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def filled(value, **shapes):
    return {name: np.full(shape, value, "f4") for name, shape in shapes.items()}


class Holder:
    def __init__(self, **state):
        self.state, self.loads = state, 0

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state, self.loads = state, self.loads + 1


def test_only_reads_and_changes_what_it_selects():
    big = np.random.default_rng(0).random(1 << 18)
    ckpt.save("a", {"model": filled(1, w=3), "moments": big, "step": 7, "stale": 1})
    idle = Holder(x=1)
    tree = {"model": filled(0, w=3), "moments": np.zeros(2), "step": 0, "idle": idle, "f": print}
    report = ckpt.restore("a", tree, only="model")
    assert (report.matched, report.unmatched, report.unconsumed) == (["model/w"], [], [])
    assert tree["model"]["w"].sum() == 3 and tree["step"] == idle.loads == 0
    assert report.bytes_read < 4096


def test_what_is_selected_still_counts_against_strict():
    ckpt.save("a", {"model": filled(1, w=3, extra=1)})
    with pytest.raises(ckpt.MismatchError, match=r"checkpoint: model/new; .* model/extra"):
        ckpt.restore("a", {"model": filled(0, w=3, new=1)}, only="model")
    ckpt.restore("a", {"model": filled(0, w=3, new=1)}, exclude=["*/new", "*/extra"])


def test_an_excluded_item_stays_in_its_container_or_state():
    def tree(n):
        return {"list": [n, n, n], "object": Holder(a=n, inner={"b": n, "c": n}, seq=[n, n])}

    ckpt.save("a", tree(1))
    ckpt.restore("a", target := tree(0), exclude=["list/1", "*/b", "*/a", "*/seq/0"])
    assert target["list"] == [1, 0, 1]
    assert target["object"].state == {"a": 0, "inner": {"b": 0, "c": 1}, "seq": [0, 1]}


@pytest.mark.parametrize(
    "rename",
    [{"old/": "new/", "old/b": "new/c"}, lambda name: name.replace("old", "new").replace("b", "c")],
)
def test_renaming_comes_first_and_keeps_types(rename):
    ckpt.save("a", {"old": {"a": np.ones(2), "b": "text"}, "other": 1})
    tree = {"new": {"a": np.zeros(2), "c": None}}
    ckpt.restore("a", tree, rename=rename, only="new")
    assert_same(tree, {"new": {"a": np.ones(2), "c": "text"}})


def test_names_can_be_swapped():
    ckpt.save("a", {"x": 1, "y": "two"})
    assert ckpt.restore("a", {"x": "", "y": 0}, rename={"x": "y", "y": "x"}).tree == {
        "x": "two",
        "y": 1,
    }


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"only": "z"}, ckpt.MismatchError, "nothing matches 'z'"),
        ({"only": "x", "rename": {"x": "z"}}, ckpt.MismatchError, "after renaming"),
        ({"only": []}, ValueError, "only is empty"),
        ({"exclude": [1]}, TypeError, "exclude must be"),
        ({"rename": {"x": "y"}}, ckpt.MismatchError, "two values would be named 'y'"),
        ({"rename": lambda name: None}, TypeError, "names into names"),
        ({"rename": "x=y"}, TypeError, "rename must be"),
        ({"mismatched": "ignore"}, ValueError, "mismatched must be"),
        ({"exclude": "z"}, ckpt.RestoreWarning, "'z' excludes nothing"),
    ],
)
def test_a_mistaken_selection_is_named(arguments, error, text):
    ckpt.save("a", {"x": 1, "y": 2})
    with pytest.raises(error, match=text):
        ckpt.restore("a", {"x": 0, "y": 0}, **arguments)


@pytest.mark.parametrize("shape", [(6, 5, 6), (2, 7, 3), (4, 5, 9), (0, 5, 6)])
def test_a_leaf_of_another_shape_is_skipped_or_overlapped(shape):
    ckpt.save("whole", {"t": TABLE, "object": Holder(t=TABLE + 0), "n": 1})
    command("ckpt-save", "whole", "-o", "a", "--devices", "3", "--shard", "*t=1")
    box = tuple(slice(min(pair)) for pair in zip(shape, TABLE.shape, strict=True))
    for mode in ("skip", "overlap"):
        expected = np.full(shape, -1, "f4")
        holder = Holder(t=np.asfortranarray(expected.copy()) if all(shape) else TABLE * 0)
        report = ckpt.restore(
            "a", {"t": expected.copy(), "object": holder, "n": 0}, mismatched=mode
        )
        if mode == "overlap":
            expected[box] = TABLE[box]
        assert_same(report.tree["t"], expected)
        assert_same(holder.state["t"], expected if all(shape) else TABLE)
        assert sorted(report.mismatched) == ["object/t", "t"][not all(shape) :]
        assert ("t" in report.matched) == (mode == "overlap") and report.tree["n"] == 1


def test_other_numbers_of_axes_have_no_overlap():
    ckpt.save("a", filled(1, a=2, t=(2, 2)))
    with pytest.raises(ckpt.MismatchError, match="t: stored with 2 axes"):
        ckpt.restore("a", tree := filled(0, a=2, t=4), mismatched="overlap")
    assert not tree["a"].any()


def a_run(**arguments):
    with ckpt.Manager("run", compress="none", threads=1, **arguments) as manager:
        for step in (1, 2):
            tied = np.full(3, step, "f4")
            model = {"embed": tied, "ids": np.arange(3), "head": tied}
            manager.save(step, {"model": model, "table": TABLE + step}, metadata={"at": str(step)})


def test_skipping_every_leaf_warns():
    ckpt.save("a", {"t": TABLE})
    with pytest.warns(ckpt.RestoreWarning, match="nothing was restored.*another shape.*'t'"):
        ckpt.restore("a", {"t": np.zeros(2, "f4")}, mismatched="skip")


def test_a_manager_selects_in_each_step_that_it_tries():
    a_run()
    flip_a_bit(Path(ckpt.open("run").path), TABLE + 2)
    manager, tree = ckpt.Manager("run"), filled(0, t=(4, 5, 7))
    part = {"rename": {"table": "t"}, "only": "t", "mismatched": "overlap"}
    with pytest.warns(ckpt.RestoreWarning):
        assert manager.restore_latest(tree, **part).step == 1
    assert_same(tree["t"][..., :6], TABLE + 1)
    assert manager.restore(
        2, {"embed": np.zeros(3, "f4")}, rename={"model/": ""}, only="embed"
    ).matched


def test_a_managers_folder_stands_for_its_latest_step():
    a_run()
    ckpt.export("run", "run/model.safetensors", only="table", rename={"table": "t"})
    assert ckpt.load("run/model.safetensors")["t"][0, 0, 0] == 2
    assert ckpt.load("run")["table"][0, 0, 0] == ckpt.open("run")["table"][0, 0, 0] == 2
    assert ckpt.metadata("run") == {"at": "2"}
    ckpt.verify("run")
    latest = ckpt.open("run").path
    next(Path(latest).glob("*.h5")).unlink()
    with pytest.warns(ckpt.RestoreWarning, match="step 2 is passed over"):
        assert ckpt.load("run")["table"][0, 0, 0] == 1
    with pytest.raises(ckpt.DamagedError, match="step 2"):
        ckpt.verify("run")


def test_an_open_array_is_indexed_as_numpy_does():
    ckpt.save("whole", {"t": TABLE, "n": 5})
    command("ckpt-save", "whole", "-o", "a", "--devices", "3", "--shard", "t=1")
    s = np.s_
    with ckpt.open("a") as opened:
        table = opened["t"]
        assert (sorted(opened), table.shape, table.dtype) == (["n", "t"], TABLE.shape, "f4")
        for key in (
            s[:],
            s[1],
            s[-1, 2, 3],
            s[..., 1:5:2],
            s[::-1, None, 4:0:-3],
            s[2:2],
            s[1, ..., 9:],
            (),
        ):
            assert_same(table[key], TABLE[key])
        assert_same(np.asarray(opened["t@shard_1"]), TABLE[:, 2:4])
        assert opened["n"][()] == 5 and "z" not in opened and 1 not in opened
        for key in (4, s[0, 0, 0, 0], [0, 1], True):
            with pytest.raises(IndexError):
                table[key]
    with pytest.raises(ValueError, match="closed"):
        table[0]


def test_verify_names_all_the_damage_and_a_slice_reads_around_it(path):
    arrays = {
        name: np.random.default_rng(i).random(1 << 19)
        for i, name in enumerate(["one", "two", "fine"])
    }
    ckpt.save(path, arrays, compress="none")
    ckpt.verify(path, threads=1)
    for name in ("one", "two"):
        flip_a_bit(path, arrays[name][-4:])
    with pytest.raises(ckpt.DamagedError) as caught:
        ckpt.verify(path)
    assert sorted(line.split()[0] for line in str(caught.value).splitlines()[1:]) == [
        "one:",
        "two:",
    ]
    assert_same(ckpt.open(path)["one"][:9], arrays["one"][:9])
    with pytest.raises(ckpt.DamagedError):
        ckpt.open(path)["one"][-1]


def test_assets_come_from_bytes_files_folders_and_objects(tmp_path):
    class Configuration:
        def save_pretrained(self, folder):
            (tmp_path / folder / "config.json").write_text("{}")

    class Model(Configuration):
        state_dict = dict

    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/vocab.txt").write_text("a")
    (note := tmp_path / "note").write_text("before")
    assets = [Configuration(), "folder", note, {"empty": b"", "copy": "note"}]
    pending = ckpt.save_async("a", 1, assets=assets, threads=1)
    note.write_text("after")
    pending.wait()
    expected = {
        "config.json": b"{}",
        "vocab.txt": b"a",
        "note": b"before",
        "empty": b"",
        "copy": b"before",
    }
    assert dict(ckpt.open("a").assets) == expected
    for wrong, error in (
        ([note, note], ValueError),
        ({"a": "{}"}, FileNotFoundError),
        (3, TypeError),
        ([Model()], TypeError),
    ):
        with pytest.raises(error):
            ckpt.save("b", 1, assets=wrong)
    with pytest.raises(ValueError, match="threads"):
        ckpt.save("b", 1, threads=0)
    assert not os.path.exists("b")


PUBLISH = {"only": "model", "rename": {"model/": ""}}


@pytest.mark.parametrize("by_command", [False, True])
def test_publishing_writes_weights_and_assets_without_a_word(by_command, tmp_path):
    a_run(assets={"config.json": b"{}"})
    if by_command:
        flags = "-o out --publish --only model --rename model/= --cast-floats float16 --tied-once"
        program = f"{os.environ['CKPT_BIN']}/ckpt-save"
        done = subprocess.run([program, "run", "-q", *flags.split()], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
    else:
        ckpt.export("run", "out", **PUBLISH, cast="float16", tied="once")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors"]
    assert_same(ckpt.load("out"), {"embed": np.full(3, 2, "f2"), "ids": np.arange(3)})
    assert ckpt.metadata("out") == {"at": "2", "format": "pt"}
    assert (tmp_path / "out/config.json").read_text() == "{}"


def test_publishing_replaces_a_file_only_when_asked(tmp_path):
    a_run(assets={"a.txt": b"a", "config.json": b"ours", "same": b"same"})
    (out := tmp_path / "out").mkdir()
    (out / "config.json").write_text("them")
    (out / "same").write_text("same")
    with pytest.raises(FileExistsError, match=r"config\.json"):
        ckpt.export("run", out, **PUBLISH)
    assert {f.name: f.read_text() for f in out.iterdir()} == {"config.json": "them", "same": "same"}
    ckpt.export("run", out, **PUBLISH, overwrite=True, max_shard_size="24B")
    assert (out / "config.json").read_text() == "ours"
    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert len(set(index["weight_map"].values())) == 2


@pytest.mark.parametrize("name", ["../outside", "model.safetensors"])
def test_an_asset_cannot_leave_the_folder_or_pose_as_weights(name):
    ckpt.save("a", {"w": np.ones(1)}, assets={name: b"x"})
    with pytest.raises(ValueError, match="the asset"):
        ckpt.export("a", "out")
    assert os.listdir() == ["a"]


@pytest.mark.parametrize("name", ["out.npz", "out.h5", "deep/out.safetensors"])
def test_a_tree_is_exported_and_leaves_nothing_else(name):
    tree = {"a": {"w": TABLE, "i": np.arange(2)}, "b": np.ones(2)}
    ckpt.export(tree, name, only="x*", rename={"a/": "x"}, cast={"a/w": np.float64})
    assert {k: v["dtype"] for k, v in listing(name).items()} == {"xw": "float64", "xi": "int64"}
    with pytest.raises(FileExistsError):
        ckpt.export(tree, name)
    assert os.listdir() == [name.split("/")[0]]


def test_casting_the_floats_leaves_settings_exact():
    ckpt.export({"w": np.ones(2), "scale": np.float32(2), "beta": 0.999}, "out.npz", cast="float16")
    with np.load("out.npz") as out:
        assert (out["w"].dtype, out["scale"].dtype, float(out["beta"])) == ("f2", "f2", 0.999)


def test_an_export_clears_what_killed_ones_left_long_ago():
    whole, unfinished, recent = (Path(".ckpt-export-" + digit * 16) for digit in "abc")
    for folder in whole, unfinished, recent:
        ckpt.save(folder, {"w": TABLE})
    (unfinished / "manifest.json").unlink()
    for old in whole, unfinished, *whole.iterdir(), *unfinished.iterdir():
        os.utime(old, (0, 0))
    ckpt.export({"w": TABLE}, "out.npz")
    assert sorted(os.listdir()) == [recent.name, "out.npz"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"only": "z"},
        {"exclude": "*"},
        {"rename": {"z": ""}},
        {"cast": "int8"},
        {"cast": "half!"},
        {"max_shard_size": "big"},
        {"tied": True},
        {"destination": "model.pt"},
    ],
)
def test_a_mistaken_export_writes_nothing(arguments):
    with pytest.raises(ValueError):
        ckpt.export({"w": TABLE}, **{"destination": "out"} | arguments)
    assert not os.listdir()


def samplers(ranks, batch_size, **arguments):
    return [ckpt.Sampler(29, batch_size, **arguments, rank=r, ranks=ranks) for r in range(ranks)]


@pytest.mark.parametrize(("before", "after", "batch_size"), [(1, 3, 7), (4, 2, 7), (3, 4, 5)])
def test_an_epoch_has_each_sample_once_across_a_change_of_ranks(before, after, batch_size):
    first = samplers(before, 7, seed=2**64 - 1)
    seen = [i for each in first for _, batch in zip(range(2), each, strict=False) for i in batch]
    ckpt.save("a", first[-1])
    second = samplers(after, batch_size)
    for each in second:
        ckpt.restore("a", each)
    rest = [list(each) for each in second]
    assert len({*map(len, rest)}) == 1 and all(map(all, rest))
    order = seen + [i for batches in rest for batch in batches for i in batch]
    assert sorted(order) == [*range(29)] != order
    assert [each.epoch for each in second] == [1] * after
    again = copy.deepcopy(second[0])
    assert len(again) == len(batches := list(again)) and batches == list(second[0]) != rest[0]


def test_a_rank_that_gets_none_of_the_last_samples_is_told():
    whole = ckpt.Sampler(29, 7)
    assert [batch for _, batch in zip(range(4), whole, strict=False)][-1] == [*range(21, 28)]
    for each, expected in zip(samplers(2, 7), ([[28]], []), strict=True):
        each.load_state_dict(whole.state_dict())
        with pytest.warns(ckpt.RestoreWarning, match="get no batch"):
            assert list(each) == expected
        assert each.epoch == 1


def test_a_sampler_refuses_what_would_repeat_or_skip_samples():
    sampler = ckpt.Sampler(10, 4, drop_last=True)
    next(stale := iter(sampler))
    with pytest.raises(ckpt.MismatchError, match="only between epochs"):
        ckpt.Sampler(11, 4).load_state_dict(sampler.state_dict())
    assert list(sampler) == [[4, 5, 6, 7]]
    with pytest.raises(RuntimeError, match="new loop"):
        next(stale)
    with pytest.raises(ValueError, match="too small for 3 ranks"):
        iter(samplers(3, 2)[0])
