"""Background saves and the manager."""

import os
import signal
import threading
import weakref

import ckpt
import numpy as np
import pytest
from support import assert_same, flip_a_bit, random_bits


class Gate:
    """A progress callback that holds a save back until it is opened."""

    def __init__(self):
        self.opened = threading.Event()

    def __call__(self, done, total):
        assert self.opened.wait(300)


def test_a_background_save_holds_the_values_at_the_call(path):
    weight, gate = random_bits("float32", 1 << 20), Gate()
    tree = {"w": weight.copy(), "swapped": weight.astype(">f4"), "losses": [1.0]}
    pending = ckpt.save_async(path, tree, progress=gate)
    tree["w"][:] = tree["swapped"][:] = 0
    tree["losses"].append(2.0)
    assert not pending.done()
    gate.opened.set()
    assert pending.wait().variables == 3
    assert pending.done()
    assert_same(ckpt.load(path), {"w": weight, "swapped": weight, "losses": [1.0]})


def broken(done, total):
    raise ZeroDivisionError


def test_a_background_failure_is_raised_by_the_wait_or_else_by_the_next_save(path):
    pending = ckpt.save_async(path, np.ones(9), progress=broken)
    with pytest.raises(ZeroDivisionError):
        ckpt.save_async(path, 1)
    with pytest.raises(ZeroDivisionError):
        pending.wait()
    assert not path.exists()
    first, second = ckpt.save_async(path, 2), ckpt.save_async(path, 3, overwrite=True)
    assert (second.wait().variables, first.wait().variables, ckpt.load(path)) == (1, 1, 3)


def test_a_background_save_can_be_cancelled(path):
    pending = ckpt.save_async(path, np.ones(1 << 20), progress=(gate := Gate()))
    pending.cancel()
    gate.opened.set()
    with pytest.raises(ckpt.CancelledError):
        pending.wait()
    assert not path.exists()


def test_no_save_keeps_the_arrays_alive(tmp_path):
    manager = ckpt.Manager(tmp_path / "run", background=True)
    for save in (ckpt.save, ckpt.save_async, lambda _, tree: manager.save(1, tree), ckpt.restore):
        array = np.ones(9)
        alive = weakref.ref(array)
        if save is ckpt.restore:
            save(tmp_path / "save", {"w": array, "step": 1})
        else:
            save(tmp_path / save.__name__, {"w": array, "step": 1})
        del array
        assert alive() is None
    manager.close()


@pytest.mark.parametrize("background", [False, True, "live"])
def test_a_job_that_is_started_again_and_again_ends_as_an_unbroken_one(path, background):
    for stop in (4, 8, 12):
        tree = {"w": np.zeros(100), "history": []}
        with ckpt.Manager(path, 2, save_steps=2, background=background) as manager:
            report = manager.restore_latest(tree)
            assert (report and report.step) == (stop - 4 or None)
            for step in range(stop - 3, stop + 1):
                manager.wait_taken()
                tree["w"] += step
                tree["history"].append(step)
                if manager.should_save(step):
                    manager.save(step, tree)
    assert sorted(os.listdir(path)) == [".libckpt-run", "step-10", "step-12"]
    assert_same(ckpt.load(path / "step-12"), {"w": np.full(100, 78.0), "history": [*range(1, 13)]})
    with pytest.raises(ValueError, match="closed"):
        manager.save(13, tree)


def test_steps_are_kept_by_metric_listed_and_deleted(path):
    manager = ckpt.Manager(path, 1, keep_best=1, best_metric="accuracy", best_goal="highest")
    assert (manager.steps(), manager.latest_step(), manager.best_step()) == ([], None, None)
    for step, accuracy in enumerate([0.5, 0.9, 0.7, 0.6]):
        manager.save(step, step, metrics={"accuracy": np.float64(accuracy)}, metadata={"a": "b"})
    assert [(s.number, s.metrics) for s in manager.steps()] == [
        (1, {"accuracy": 0.9}),
        (3, {"accuracy": 0.6}),
    ]
    assert (manager.latest_step(), manager.best_step(), manager.stats().variables) == (3, 1, 1)
    assert ckpt.metadata(manager.steps()[0].path) == {"a": "b"}
    assert manager.restore(1, 0).tree == 1
    manager.delete(3)
    assert sorted(os.listdir(path)) == [".libckpt-run", "step-1"]
    with pytest.raises(RuntimeError, match=r"read.only"):
        ckpt.Manager(path, read_only=True).save(5, 1)


def test_a_damaged_step_gives_way_to_an_older_one_and_a_mismatch_does_not(path):
    manager = ckpt.Manager(path, compress="none")
    weights = [random_bits("int64", 1000, seed) for seed in range(2)]
    for step, weight in enumerate(weights):
        manager.save(step, {"w": weight, "step": step})
    with pytest.raises(ckpt.MismatchError, match="w"):
        manager.restore_latest({"w": np.zeros(3), "step": -1})
    with pytest.raises(TypeError, match="w: a value of type object"):
        manager.restore_latest({"w": object(), "step": -1})
    flip_a_bit(path / "step-1", weights[1])
    tree = {"w": np.zeros(1000, int), "step": -1}
    with pytest.warns(ckpt.RestoreWarning, match="step.1"):
        assert manager.restore_latest(tree).step == 0
    assert_same(tree, {"w": weights[0], "step": 0})
    flip_a_bit(path / "step-0", weights[0])
    with pytest.raises(ckpt.DamagedError):
        manager.restore_latest(tree)


def test_a_signal_handler_makes_the_next_step_due(path):
    manager = ckpt.Manager(path, save_steps=100)
    previous = signal.signal(signal.SIGUSR1, lambda *_: manager.request_save())
    assert not manager.should_save(1)
    signal.raise_signal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, previous)
    assert manager.should_save(2)
    assert manager.save_requested
    manager.save(2, 0)
    assert not manager.should_save(3)


@pytest.mark.parametrize(
    "arguments",
    [{"max_to_keep": 0}, {"max_to_keep": 2**32}, {"background": "yes"}, {"keep_best": 1}],
)
def test_bad_options_are_refused(path, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ckpt.Manager(path, **arguments)


def test_the_folder_is_read_as_a_save_reads_it(tmp_path, monkeypatch):
    (tmp_path / "disk/data").mkdir(parents=True)
    (tmp_path / "link").symlink_to("disk/data")
    monkeypatch.chdir(tmp_path)
    ckpt.Manager("link/../run").save(1, {"w": 1})
    ckpt.Manager((tmp_path / "disk/run").as_uri()).save(2, {"w": 2})
    with pytest.raises(ValueError, match="viewfs://"):
        ckpt.Manager("viewfs://cluster/run").save(1, {"w": 1})
    assert [ckpt.load(f"link/../run/step-{step}")["w"] for step in (1, 2)] == [1, 2]
    assert sorted(os.listdir()) == ["disk", "link"]


def test_it_resumes_from_its_base_wherever_that_has_moved(tmp_path):
    def resumed(base):
        with ckpt.Manager(tmp_path / "run", base=tmp_path / base) as manager:
            return manager.restore_latest({"w": np.zeros_like(values)}).tree["w"]

    values = np.random.default_rng(0).normal(size=50_000)
    ckpt.save(tmp_path / "first", {"w": values})
    ckpt.save(tmp_path / "other", {"w": values + 1})
    values[0] += 1
    with ckpt.Manager(tmp_path / "run", base=tmp_path / "first") as manager:
        manager.save(1, {"w": values})
    assert np.array_equal(resumed("other"), values)  # the step's own base comes first
    (tmp_path / "first").rename(tmp_path / "moved")
    assert np.array_equal(resumed("moved"), values)
    with pytest.raises(ckpt.DamagedError, match="other"):
        resumed("other")


@pytest.mark.parametrize("keep_base", [True, "."])
def test_keeping_a_base_needs_one(tmp_path, keep_base):
    with pytest.raises(ValueError, match="give `full_every` or `base`"):
        ckpt.Manager(tmp_path, keep_base=keep_base)


def test_each_kind_of_restore_passes_on_its_threads(tmp_path, monkeypatch):
    def spy(*arguments, **named):
        options = options_for(*arguments, **named)
        seen.append(options.threads)
        return options

    seen, options_for = [], ckpt._restore.options_for
    monkeypatch.setattr(ckpt._restore, "options_for", spy)
    with ckpt.Manager(tmp_path, threads=3) as manager:
        manager.save(1, {"w": np.ones(3)})
        manager.restore_latest({"w": np.zeros(3)})
    ckpt.restore(tmp_path / "step-1", {"w": np.zeros(3)}, threads=4)
    ckpt.load(tmp_path, threads=5)
    assert seen == [3, 4, 5]
    with pytest.raises(ValueError, match="threads must be at least 1"):
        ckpt.load(tmp_path, threads=0)
