"""train-example is killed, stopped and moved to other devices. h5py reads what it saves."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers the zstd filter)
import numpy as np
import pytest

PROGRAM = Path(os.environ["CKPT_BIN"]) / "train-example"
KILLS = int(os.environ.get("CKPT_TEST_KILLS", "15"))
EPOCH = 100  # steps
FOR_EVER = 10**9


def command(folder, devices, steps):
    return [PROGRAM, "--dir", folder, "--devices", str(devices), "--steps", str(steps)]


def run(arguments):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300, check=False)


def train(folder, devices, steps):
    result = run(command(folder, devices, steps))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture
def start():
    """Starts a job that has no end, and makes sure that it does not outlive the test."""
    jobs = []

    def start(folder):
        jobs.append(subprocess.Popen(command(folder, 4, FOR_EVER), stdout=subprocess.PIPE))
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()
        job.wait()
        job.stdout.close()


def saved_steps(folder):
    return sorted(int(path.parent.name[5:]) for path in folder.glob("step-*/manifest.json"))


def load(folder, step):
    """All datasets of a step, by name."""
    path = folder / f"step-{step}"
    manifest = (path / "manifest.json").read_text()
    arrays = {}

    def take(name, item):
        if isinstance(item, h5py.Dataset):
            arrays[name] = item[()]

    for data in path.glob("*.h5"):
        if data.name in manifest:
            with h5py.File(data) as file:
                file.visititems(take)
    return arrays


def parts(arrays, name):
    return [arrays[key] for key in sorted(arrays) if key.split("@")[0] == name]


def losses(output):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+): loss (\S+)", output)}


def assert_ends_as_an_unbroken_run(folder, steps):
    unbroken = folder.parent / "unbroken"
    outputs = [train(path, 4, steps) for path in (folder, unbroken)]
    assert outputs[0].startswith("resuming")
    assert losses(outputs[0])[steps] == losses(outputs[1])[steps]
    ours, theirs = load(folder, steps), load(unbroken, steps)
    assert ours["step"] == steps
    assert {"cursor", "adam/mean/hidden/kernel@shard_3", "worst_loss"} <= ours.keys()
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name].tobytes() != theirs[name].tobytes()] == []


def test_it_learns_and_keeps_its_last_steps(tmp_path):
    loss = losses(train(tmp_path, 4, 205))
    assert loss[205] < loss[1] / 4
    assert saved_steps(tmp_path) == [190, 200, 205]
    assert losses(train(tmp_path, 4, 205)) == {}
    assert saved_steps(tmp_path) == [190, 200, 205]


def test_killed_at_random_moments_it_ends_bit_for_bit_as_an_unbroken_run(tmp_path, start):
    folder = tmp_path / "killed"
    began = time.monotonic()
    train(folder, 4, 30)
    span = time.monotonic() - began  # of a start and three saves, on this machine
    chance = random.Random(4)
    kills = in_saves = after_progress = 0
    # On a busy machine it may take more kills until some have met a save.
    while kills < KILLS or not (in_saves and after_progress):
        assert kills < KILLS + 200
        latest, files = saved_steps(folder)[-1], set(folder.glob("*/*"))
        job = start(folder)
        if kills % 5 != 0:  # the others may die while they start or restore
            assert job.stdout.readline() == f"resuming from step {latest} on 4 devices\n".encode()
        time.sleep(chance.uniform(0, span))
        job.kill()
        assert job.wait() == -signal.SIGKILL
        job.stdout.close()
        kills += 1
        written = {path.parent for path in set(folder.glob("*/*")) - files}
        in_saves += any(not (step / "manifest.json").exists() for step in written)
        after_progress += saved_steps(folder)[-1] > latest
        assert saved_steps(folder)[-1] >= latest
    steps = saved_steps(folder)[-1] + 25
    print(f"{kills} kills in {steps} steps: {in_saves} in a save, {after_progress} after a commit")
    assert_ends_as_an_unbroken_run(folder, steps)


def test_sigterm_saves_the_step_and_stops(tmp_path, start):
    folder = tmp_path / "stopped"
    job = start(folder)
    assert job.stdout.readline() == b"starting on 4 devices\n"
    job.terminate()
    assert job.wait(60) == 0
    step = saved_steps(folder)[-1]
    assert f"stopped after {64 * step} samples" in job.stdout.read().decode()
    assert_ends_as_an_unbroken_run(folder, step + 15)


@pytest.mark.parametrize(
    "legs",  # each has its devices and its last step
    [
        [(4, 37), (3, EPOCH)],
        [(4, 37), (1, EPOCH)],
        [(4, 37), (3, 71), (1, EPOCH)],
        [(1, 37), (20, EPOCH)],
    ],
)
def test_on_other_devices_it_sees_each_sample_once_and_learns_the_same(tmp_path, legs):
    expected = losses(train(tmp_path / "unbroken", 4, EPOCH))
    loss = losses("".join(train(tmp_path / "moved", *leg) for leg in legs))
    for step in expected:
        assert loss[step] == pytest.approx(expected[step], abs=3e-6)

    ours, theirs = load(tmp_path / "moved", EPOCH), load(tmp_path / "unbroken", EPOCH)
    assert len(parts(ours, "visits")) == legs[-1][0]
    assert np.array_equal(sum(parts(ours, "visits")), np.ones(6400))
    np.testing.assert_allclose(
        ours["model/output/kernel"], theirs["model/output/kernel"], atol=1e-5
    )


def test_it_names_the_state_that_fewer_devices_leave_out(tmp_path):
    train(tmp_path, 4, 5)
    assert "left out: worst_loss@parallel_component_3\n" in train(tmp_path, 3, 6)


def test_it_says_so_when_it_falls_back_from_a_damaged_step(tmp_path):
    folder = tmp_path / "damaged"
    train(folder, 4, 20)
    next(folder.glob("step-20/*.h5")).write_bytes(b"")
    assert re.match(r"resuming from step 10 .*\n  warning: .*step-20", train(folder, 4, 30))
    assert_ends_as_an_unbroken_run(folder, 40)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "usage"),
        (["--dir", "run", "--devices", "0"], 2, "--devices needs a number"),
        (["--dir", "run", "--steps", "ten"], 2, "--steps needs a number"),
        (["--dir", "file/run", "--steps", "1"], 1, "file/run"),
    ],
)
def test_a_mistake_gets_a_message(tmp_path, monkeypatch, arguments, status, words):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    result = run([PROGRAM, *arguments])
    assert result.returncode == status
    assert words in result.stderr
