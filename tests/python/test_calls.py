"""Calls from signal handlers, callbacks, other threads and forked children work or raise."""

import contextlib
import itertools
import mmap
import os
import signal
import sys
import threading
from pathlib import Path

import ckpt
import numpy as np
import pytest
from support import assert_same, ctrl_c, random_bits
from test_manager import Gate

TREE = {"w": random_bits("float32", 1 << 12)}
CALLS = {
    "save": lambda manager: manager.save(999, TREE),
    "restore": lambda manager: manager.restore_latest({"w": np.zeros_like(TREE["w"])}),
    "should_save": lambda manager: manager.should_save(999),
    "delete": lambda manager: manager.delete(1),
    "wait": lambda manager: manager.wait(),
    "close": lambda manager: manager.close(),
}


def refuse_all(manager):
    for call in CALLS.values():
        with pytest.raises(RuntimeError, match="request_save"):
            call(manager)
    manager.request_save()
    manager.done()
    return manager.latest_step()


@pytest.mark.parametrize("background", [False, True, "live"])
def test_a_handler_that_interrupts_a_manager_is_pointed_to_request_save(path, background):
    seen = []

    class Interrupting:
        def state_dict(self):
            signal.raise_signal(signal.SIGINT)
            return {}

        load_state_dict = state_dict

    with ckpt.Manager(path, background=background) as manager:
        manager.save(1, TREE)
        with ctrl_c(lambda *_: seen.append(refuse_all(manager))):
            manager.save(2, {**TREE, "handler": Interrupting()})
        assert manager.should_save(3)
        assert manager.save_requested
    assert seen == [1]
    assert_same(ckpt.load(path / "step-2")["w"], TREE["w"])


def test_a_handler_may_not_call_while_the_library_is_at_work(path):
    seen = []
    with ctrl_c(lambda *_: seen.append(refuse_all(manager))) as press:
        manager = ckpt.Manager(path, progress=press)
        manager.save(1, TREE)
    assert len(seen) == 1
    assert_same(ckpt.load(path / "step-1"), TREE)


def test_a_handler_between_calls_can_save_and_close(path):
    manager = ckpt.Manager(path, background=True)
    manager.save(1, TREE)
    with ctrl_c(lambda *_: (manager.save(2, TREE), manager.close())):
        signal.raise_signal(signal.SIGINT)
    assert [step.number for step in ckpt.Manager(path).steps()] == [1, 2]


@pytest.mark.parametrize("background", [False, True])
def test_a_progress_function_cannot_wait_for_its_own_save(tmp_path, background):
    seen = []
    progress = lambda *_: seen.append(refuse_all(manager))  # noqa: E731
    with ckpt.Manager(tmp_path / "run", background=background, progress=progress) as manager:
        manager.save(1, TREE)
    assert seen

    started = threading.Event()
    pending = ckpt.save_async(
        tmp_path / "async", TREE, progress=lambda *_: started.wait(300) and pending.wait()
    )
    started.set()
    with pytest.raises(RuntimeError, match="progress function"):
        pending.wait()


@pytest.mark.parametrize("background", [False, True, "live"])
def test_threads_take_turns(path, background):
    manager, numbers, errors = ckpt.Manager(path, background=background), itertools.count(), []

    def work(call):
        try:
            for _ in range(4):
                call()
        except BaseException as error:
            errors.append(error)

    def save():
        manager.save(next(numbers), TREE)

    calls = [save, save, manager.wait, manager.wait_taken, manager.done, manager.steps]
    calls += [lambda: manager.should_save(99)]
    threads = [threading.Thread(target=work, args=(call,)) for call in calls]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        manager.wait_taken()
        os.sched_yield()
    manager.close()
    assert errors == []
    assert_same([ckpt.load(path / f"step-{number}") for number in range(8)], [TREE] * 8)


@contextlib.contextmanager
def interrupted_at(number):
    """Raises KeyboardInterrupt where a handler could: as the Nth call of ours begins or ends."""
    left, package = [number], str(Path(ckpt.__file__).parent)

    def profile(frame, event, _):
        code = frame.f_code
        if event in ("call", "c_return") and code.co_filename.startswith(package):
            # Python drops what is raised in a finalizer, or while it closes a generator.
            finalizing = code.co_name in ("__del__", "close", "<genexpr>")
            left[0] -= not finalizing
            if left[0] == 0:
                raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("kind", [False, True, "live", "save_async"])
def test_a_save_after_ctrl_c_works_wherever_that_came(tmp_path, kind):
    manager = ckpt.Manager(tmp_path, background=kind != "save_async" and kind, max_to_keep=1)

    def save(step):
        if kind == "save_async":
            return ckpt.save_async(tmp_path / f"step-{step}", TREE)
        manager.save(step, TREE)
        return manager

    for number in itertools.count(1, 7):
        try:
            with interrupted_at(number):
                save(2 * number)
            break
        except KeyboardInterrupt:
            save(2 * number + 1).wait()
        assert_same(ckpt.load(tmp_path / f"step-{2 * number + 1}"), TREE)
    assert number > 30
    save(0).wait()


def test_ctrl_c_in_a_save_leaves_the_one_before_it_running(path):
    with ckpt.Manager(path, background=True, progress=(gate := Gate())) as manager:
        manager.save(1, TREE)
        with ctrl_c() as press, pytest.raises(KeyboardInterrupt):
            manager.save(2, TREE, metrics={"loss": type("Late", (), {"__float__": later(press)})()})
        gate.opened.set()
        manager.save(3, TREE)
    assert [step.number for step in ckpt.Manager(path).steps()] == [1, 3]


def later(call):
    return lambda _: threading.Timer(0.05, call).start() or 0.0


def test_a_cancelled_save_does_not_stop_the_next(tmp_path):
    pending = ckpt.save_async(tmp_path / "cancelled", TREE, progress=(gate := Gate()))
    pending.cancel()
    gate.opened.set()
    ckpt.save_async(tmp_path / "next", TREE).wait()
    assert os.listdir(tmp_path) == ["next"]
    with pytest.raises(ckpt.CancelledError):
        pending.wait()


def test_a_live_save_keeps_arrays_from_being_resized_or_unmapped(tmp_path):
    own, block, pages = np.ones(1 << 16), bytearray(b"\1" * 4096), mmap.mmap(-1, 4096)
    mapped = np.memmap(tmp_path / "file", "u1", "w+", shape=4096)
    tree = [own[1:], np.ndarray(4096, "u1", block), np.ndarray(4096, "u1", pages), mapped[1:]]
    expected = [np.array(array) for array in tree]
    frees = [lambda: own.resize(1, refcheck=False), block.clear, pages.close, mapped.base.close]
    with ckpt.Manager(tmp_path / "run", background="live", progress=(gate := Gate())) as manager:
        try:
            manager.save(1, tree)
            for free in frees:
                with pytest.raises((ValueError, BufferError)):
                    free()
        finally:
            gate.opened.set()
        manager.wait_taken()
        for free in frees:
            free()
    assert_same(ckpt.load(tmp_path / "run/step-1"), expected)


def in_child(function):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, repr(function()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as pipe:
        return pipe.read()


def files_under(folder):
    links = [os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir()]
    return [link for link in links if link.startswith(str(folder))]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_neither_the_snapshot_nor_the_open_files(path):
    tree, found = {"w": random_bits("uint8", 32 << 20)}, []

    def progress(done, total):
        if files_under(path):
            found.append(in_child(lambda: files_under(path)))

    with ckpt.Manager(path, background=True, compress="none", progress=progress) as manager:
        for call in (lambda: manager.save(1, tree), lambda: manager.restore(1, tree)):
            call()
            manager.wait()
            assert set(found) == {"[]"}
            found.clear()
        assert resident_bytes() - int(in_child(resident_bytes)) > 30 << 20
        assert in_child(lambda: manager.save(2, TREE) or manager.wait()) == "None"
    assert_same(ckpt.load(path / "step-2"), TREE)


@pytest.mark.parametrize(
    ("size", "rank"), [("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"), ("WORLD_SIZE", "RANK")]
)
def test_the_world_is_not_silently_one_process_of_a_launch(path, monkeypatch, size, rank):
    monkeypatch.setenv(rank, "0")
    monkeypatch.setenv(size, "1")
    ckpt.save(path, 1, group=ckpt.WORLD)
    monkeypatch.setenv(size, "4")
    manager = ckpt.Manager(path.parent / "run", group=ckpt.WORLD)
    with pytest.warns(ckpt.SaveWarning, match="WORLD_SIZE is 4"):
        manager.save(1, 2)
    assert ckpt.load(path.parent / "run/step-1") == 2
    with pytest.warns(ckpt.RestoreWarning, match="only this process"):
        assert ckpt.restore(path, 0, group=ckpt.WORLD).tree == 1
    ckpt.save(path, 3, group=ckpt.LOCAL, overwrite=True)
