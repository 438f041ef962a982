"""Whichever request fails, and however, a call succeeds or fails cleanly, and no step is lost."""

import itertools
import re
import signal
import subprocess
import sys
import threading
import time
import warnings

import ckpt
import pytest
from mock_store import Refusal, Reply, Stored, Upload
from states import BIN, URL, assert_same, large, small

RUN = "s3://bucket/run"
FAULTS = {
    "500": Refusal(500, "InternalError").reply,
    "503": Refusal(503, "SlowDown").reply,
    "409": Refusal(409, "ConditionalRequestConflict").reply,
    "error in a 200": Refusal(200, "InternalError").reply,
    "cut": "cut",
    "stall": "stall",
    "lost": "lost",
}


def sweep(store, monkeypatch, fault, lasting, act, check):
    """Fails request N, or all from N on, for each N. Only a lasting fault may fail `act`."""
    before = dict(store.objects)
    for n in itertools.count(1):
        store.objects, store.uploads, numbers = dict(before), {}, itertools.count(1)
        fired, failure = [], None

        def inject(request, n=n, numbers=numbers, fired=fired):
            number = next(numbers)
            if number == n or (lasting and number > n):
                fired.append(request)
                return FAULTS[fault]

        store.fault = inject
        with monkeypatch.context() as patch, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            patch.setenv("CKPT_REMOTE_ATTEMPTS", "2" if lasting else "50")
            if fault == "stall":
                patch.setenv("CKPT_REMOTE_TIMEOUT_MS", "100")
            try:
                act()
            except OSError as error:
                failure = error
        store.fault = lambda request: None
        assert type(failure) in (type(None), OSError, TimeoutError), n
        # Under load, other requests than the one that stalls may time out.
        assert not failure or lasting or fault == "stall", n
        check(failure, clean=not lasting and fault != "stall")
        if not fired:
            assert n > 3
            return


def cases():
    return [
        (f, lasting) for f in FAULTS for lasting in (False, True) if not lasting or f != "stall"
    ]


def newest():
    state = small(0)
    with ckpt.Manager(RUN) as manager:
        step = manager.restore_latest(state).step
    assert_same(state, small(step))
    return step


@pytest.mark.parametrize(("fault", "lasting"), cases())
def test_a_managers_save(store, monkeypatch, fault, lasting):
    def save(step=2):
        with ckpt.Manager(RUN, max_to_keep=1) as manager:
            manager.save(step, small(step))

    def check(failure, clean):
        assert newest() in ((1, 2) if failure else (2,))

    save(1)
    sweep(store, monkeypatch, fault, lasting, save, check)


@pytest.mark.parametrize(("fault", "lasting"), cases())
def test_replacing_a_checkpoint_in_parts(store, monkeypatch, fault, lasting):
    def check(failure, clean):
        found = ckpt.load(URL)
        assert_same(found, small(1) if failure and found["step"] == 1 else large(2, mib=5))
        assert not (clean and store.uploads)

    ckpt.save(URL, small(1))
    act = lambda: ckpt.save(URL, large(2, mib=5), overwrite=True)  # noqa: E731
    sweep(store, monkeypatch, fault, lasting, act, check)


@pytest.mark.parametrize(("fault", "lasting"), cases())
def test_a_restore_never_falls_back_or_starts_afresh(store, monkeypatch, fault, lasting):
    def restore():
        assert newest() == 2

    with ckpt.Manager(RUN) as manager:
        manager.save(1, small(1))
        manager.save(2, small(2))
    stored = dict(store.objects)

    def check(failure, clean):
        assert store.objects == stored

    sweep(store, monkeypatch, fault, lasting, restore, check)


def test_a_refused_part_aborts_the_upload_and_leaves_nothing(store):
    refusal = Refusal(403, "AccessDenied").reply
    store.fault = lambda request: refusal if request.query.get("partNumber") == "3" else None
    with pytest.raises(PermissionError, match=r"cannot write s3://bucket/run/.*AccessDenied"):
        ckpt.save(URL, large())
    assert (store.objects, store.uploads) == ({}, {})


def test_a_manifest_that_arrives_after_the_save_gave_up_finds_its_files(store, monkeypatch):
    late = []

    def hold(request):
        if request.method == "PUT" and request.key.endswith("manifest.json"):
            late.append(Stored(request.body))
            return Reply(504)

    store.fault = hold
    with pytest.raises(OSError, match=r"after 10 attempts.*504"):
        ckpt.save(URL, small())
    store.objects["run/checkpoint/manifest.json"] = late[0]
    assert_same(ckpt.load(URL), small())


def test_a_repeated_commit_does_not_undo_a_later_save(store):
    def overtake(request):
        if request.method == "PUT" and request.key.endswith("manifest.json"):
            store.fault = lambda request: None
            store.answer(request)
            other = threading.Thread(target=lambda: ckpt.save(URL, small(3), overwrite=True))
            other.start()
            other.join()
            return Reply(500)

    ckpt.save(URL, small(1))
    store.fault = overtake
    with pytest.raises(FileExistsError):
        ckpt.save(URL, small(2), overwrite=True)
    assert_same(ckpt.load(URL), small(3))


def test_a_later_save_aborts_only_our_own_idle_uploads(store):
    ours, long_ago = "data-0123456789abcdef-00000.h5", time.time() - 2 * 3600
    store.uploads = {
        "killed": Upload(f"run/checkpoint/{ours}", time=long_ago),
        "killed in another step": Upload(f"run/step-3/{ours}", time=long_ago),
        "new": Upload(f"run/step-4/{ours}"),
        "slow": Upload(f"run/step-5/{ours}", time=long_ago, parts={1: Stored(b"")}),
        "another program's": Upload("run/step-3/video.mp4", time=long_ago),
        "another run's": Upload(f"other/step-3/{ours}", time=long_ago),
    }
    ckpt.save(URL, small())
    assert store.uploads.keys() == {"new", "slow", "another program's", "another run's"}


def test_a_store_that_is_down_is_named(store):
    store.__exit__()
    with pytest.raises(OSError, match=r"after \d+ attempts: cannot reach 127.0.0.1:\d+"):
        newest()


STALLS = {
    "first look": lambda request: True,
    "part": lambda request: request.query.get("partNumber") == "2",
    "completion": lambda request: request.method == "POST" and "uploadId" in request.query,
    "chunks": lambda request: re.match(r"bytes=[1-9]\d{6}-", request.headers.get("range", "")),
}


@pytest.mark.parametrize(
    ("call", "where"),
    [
        ("ckpt.save(URL + '2', tree)", "first look"),
        ("ckpt.save(URL + '2', tree)", "part"),
        ("ckpt.save(URL + '2', tree)", "completion"),
        ("ckpt.restore(URL, tree)", "first look"),
        ("ckpt.restore(URL, tree)", "chunks"),
        ("ckpt.load(URL)", "first look"),
        ("ckpt.Manager(URL).restore_latest(tree)", "first look"),
        ("ckpt-save", "part"),
    ],
)
def test_ctrl_c_ends_a_stall(store, monkeypatch, tmp_path, call, where):
    stalled = threading.Event()
    ckpt.save(URL, large())
    stored = dict(store.objects)
    store.fault = lambda request: (stalled.set() or "stall") if STALLS[where](request) else None
    monkeypatch.setenv("CKPT_REMOTE_TIMEOUT_MS", "3600000")
    ckpt.save(tmp_path, large())
    script = f"import ckpt; URL = {URL!r}; tree = ckpt.load({str(tmp_path)!r}); {call}"
    program = [sys.executable, "-c", script]
    if call == "ckpt-save":
        program = [BIN / call, URL, "-o", URL + "2"]
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(program, stderr=subprocess.DEVNULL, preexec_fn=default) as process:
        try:
            assert stalled.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
    assert (store.objects, store.uploads) == (stored, {})
