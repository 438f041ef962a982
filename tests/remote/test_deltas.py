"""Deltas on an object store: what they fetch and send, and where their bases may be."""

import itertools
import shutil

import ckpt
import numpy as np
import pytest
from mock_store import Stored
from states import assert_same, command, noise, takes_round_trips
from test_faults import sweep

BASE, DELTA, RUN = "s3://bucket/models/base", "s3://bucket/tuned/a/delta", "s3://bucket/run"
SIZE = 1 << 20


def state_at(step, size=SIZE):
    weights = noise(size).view(np.uint16).copy()
    weights[::200] += step
    return {"weights": weights, "step": np.array(step)}


def traffic(store):
    """The bytes that were sent and fetched since the last call."""
    log, store.log[:] = list(store.log), []
    sent = sum(int(request.headers.get("content-length", 0)) for request in log)
    return sent, sum(request.sent for request in log)


@pytest.mark.parametrize("keep_base", [None, "folder", False])
def test_a_manager_sends_only_the_delta_and_fetches_a_kept_base_once(store, tmp_path, keep_base):
    keep_base = tmp_path if keep_base == "folder" else keep_base
    fetches = []
    for steps in ([0, 1], [2, 3]):
        with ckpt.Manager(RUN, 1, full_every=9, keep_base=keep_base) as manager:
            for step in steps:
                manager.save(step, state_at(step))
                sent, fetched = traffic(store)
                assert sent > SIZE if step == 0 else sent < SIZE / 20
                fetches.append(fetched > SIZE / 20)
    assert fetches == [False, keep_base is False, True, keep_base is False]
    assert {key.split("/")[1] for key in store.objects if "step-" in key} == {"step-0", "step-3"}
    assert_same(ckpt.load(f"{RUN}/step-3"), state_at(3))


@pytest.mark.parametrize("base", [BASE, f"{BASE}.safetensors"])
@pytest.mark.filterwarnings("ignore:.*but it was the base of the delta")
def test_a_fixed_base_is_fetched_again_only_when_it_has_changed(store, tmp_path, base):
    def replace_base(tree):
        if base == BASE:
            ckpt.save(base, tree, overwrite=True)
        else:
            ckpt.export(tree, base, overwrite=True)

    fetches = []
    with ckpt.Manager(tmp_path, base=base) as manager:
        for step in range(4):
            if step % 2 == 0:
                replace_base({"weights": state_at(100 + step)["weights"]})
            traffic(store)
            manager.save(step, state_at(step))
            fetches.append(traffic(store)[1] > SIZE / 2)
            assert_same(ckpt.load(tmp_path / f"step-{step}"), state_at(step))
    assert fetches == [True, False, True, False]


def test_a_delta_of_a_kept_base_is_saved_in_eight_round_trips(store):
    with ckpt.Manager(RUN, full_every=9) as manager:
        steps = itertools.count(2)
        for step in (0, 1):
            manager.save(step, state_at(step))
        assert takes_round_trips(store, lambda: manager.save(next(steps), state_at(2)), 8)


def test_a_kept_base_that_has_lost_its_data_is_followed_by_a_whole_step(store):
    with ckpt.Manager(RUN, full_every=9) as manager:
        manager.save(0, state_at(0))
        del store.objects[next(key for key in store.objects if key.endswith(".h5"))]
        manager.save(1, state_at(1))
    assert_same(ckpt.load(f"{RUN}/step-1"), state_at(1))


def test_a_step_is_not_saved_among_another_programs_files(store):
    store.objects["run/step-3/model.pt"] = Stored(b"theirs")
    with ckpt.Manager(RUN, full_every=9) as manager, pytest.raises(FileExistsError, match="model"):
        manager.save(3, state_at(3))


def test_a_restore_onto_the_values_of_the_base_asks_only_for_the_two_files_of_the_delta(store):
    ckpt.save(BASE, state_at(0))
    ckpt.save(DELTA, state_at(1), base=BASE)
    store.log.clear()
    assert_same(ckpt.restore(DELTA, state_at(0)).tree, state_at(1))
    assert ["tuned/" in request.key for request in store.log] == [True, True]
    assert_same(ckpt.restore(DELTA, state_at(5)).tree, state_at(1))


@pytest.mark.parametrize("base", ["base", "base.safetensors", "gs://bucket/base", f"{BASE}.npz"])
@pytest.mark.parametrize("delta", ["delta", DELTA])
def test_a_base_and_its_delta_may_each_be_anywhere(store, tmp_path, monkeypatch, base, delta):
    monkeypatch.chdir(tmp_path)
    ckpt.save("first", {"weights": state_at(0)["weights"]})
    command("ckpt-save", "first", "-o", base)
    assert ckpt.save(delta, state_at(1), base=base).stored_bytes < SIZE / 20
    monkeypatch.chdir("first")
    assert_same(ckpt.load(delta if delta == DELTA else tmp_path / delta), state_at(1))


def test_a_pair_that_is_copied_from_a_store_needs_it_no_more(store, tmp_path):
    ckpt.save(BASE, state_at(0))
    ckpt.save(DELTA, state_at(1), base=BASE)
    for key in list(store.objects):
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(store.objects.pop(key).body)
    assert_same(ckpt.load(tmp_path / "tuned/a/delta"), state_at(1))
    shutil.rmtree(tmp_path / "models")
    with pytest.raises(ckpt.DamagedError, match="models/base is missing"):
        ckpt.load(tmp_path / "tuned/a/delta")


def test_a_web_server_gives_a_delta_and_its_base(store):
    ckpt.save(BASE, state_at(0))
    ckpt.save(DELTA, state_at(1), base=BASE)
    store.public = True
    assert_same(ckpt.load(f"{store.url}/bucket/tuned/a/delta"), state_at(1))


def test_replacing_a_base_warns_and_its_delta_then_names_it(store):
    ckpt.save(BASE, state_at(0))
    ckpt.save(DELTA, state_at(1), base=BASE)
    with pytest.warns(ckpt.SaveWarning, match=f"the base of the delta {DELTA}"):
        ckpt.save(BASE, state_at(2), overwrite=True)
    with pytest.raises(ckpt.DamagedError, match=f"{BASE} is not the base"):
        ckpt.load(DELTA)


def test_an_outage_at_any_request_loses_no_base_and_is_not_taken_for_damage(store, monkeypatch):
    def resume():
        with ckpt.Manager(RUN) as manager:
            report = manager.restore_latest(state_at(9, 4096))
        assert_same(report.tree, state_at(report.step, 4096))
        return report.step

    def save(step=2):
        with ckpt.Manager(RUN, 1, full_every=9) as manager:
            manager.save(step, state_at(step, 4096))

    def check(failure, clean):
        assert resume() in ((1, 2) if failure else (2,))

    def resume_latest():
        assert resume() == 2

    save(0)
    save(1)
    sweep(store, monkeypatch, "503", True, save, check)
    sweep(store, monkeypatch, "503", True, resume_latest, check)
