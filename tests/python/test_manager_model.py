"""Drives a manager's folder through random events, and compares it with a model after each."""

import os
import random
import shutil
import signal
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import ckpt
import pytest

IDENTITY = ".libckpt-run"
LONG_AGO = time.time() - 2 * 86400


@dataclass
class Commit:
    number: int
    value: int
    folder: Path  # that it was saved in
    linked: bool = False


def contents(path):
    """Links are not followed: what they lead to is watched under its own path."""
    if path.is_symlink():
        return os.readlink(path)
    if path.is_dir():
        return {child.name: contents(child) for child in path.iterdir()}
    return path.read_bytes()


def age(path):
    for each in [path, *path.rglob("*")]:
        os.utime(each, (LONG_AGO, LONG_AGO), follow_symlinks=False)


class World:
    def __init__(self, top, seed):
        self.top, self.random = top, random.Random(seed)
        self.keep = self.random.randint(1, 3)
        self.counter = 0
        self.folder = self.new_path()
        self.commits = []  # the run's own, oldest first
        self.inside = {}  # the foreign names in the folder, with their contents
        self.outside = {}  # likewise, by path
        self.stale = set()  # files that the next save must clear
        self.position = 0
        self.restart()
        self.save()

    def fresh(self):
        self.counter += 1
        return self.counter

    def new_path(self):
        return self.top / f"folder-{self.fresh()}"

    def step(self, number):
        return self.folder / f"step-{number}"

    def free_step(self):
        near = range(max(self.position - 5, 0), self.position + 30)
        return self.random.choice([n for n in near if not os.path.lexists(self.step(n))])

    def watch(self, path):
        if not path.is_symlink():
            age(path)
        if path.parent == self.folder:
            self.inside[path.name] = contents(path)
        else:
            self.outside[path] = contents(path)

    def is_protected(self, number):
        return self.step(number).name in self.inside

    def restart(self):
        background = self.random.random() < 0.3
        self.manager = ckpt.Manager(self.folder, self.keep, background=background)
        if self.commits:
            self.position = self.manager.restore_latest({"value": 0}).step

    def save(self):
        commit = Commit(self.position + self.random.randint(1, 3), self.fresh(), self.folder)
        self.position = commit.number
        if self.is_protected(commit.number):
            with pytest.raises((FileExistsError, ckpt.FormatError)):
                self.manager.save(commit.number, {"value": commit.value})
                self.manager.wait()
            return
        self.manager.save(commit.number, {"value": commit.value})
        self.manager.wait()
        commits = [old for old in self.commits if old.number != commit.number] + [commit]
        self.commits = [c for c in commits[: -self.keep] if c.linked] + commits[-self.keep :]
        assert not [name for name in self.stale if (self.folder / name).exists()]

    def rewind(self):
        commit = self.random.choice(self.commits)
        assert self.manager.restore(commit.number, {"value": 0}).tree == {"value": commit.value}
        self.position = commit.number
        self.save()

    def kill(self):
        def die(done, total):
            if done == total:
                os.kill(os.getpid(), signal.SIGKILL)

        own = [commit.number for commit in self.commits if not commit.linked]
        number = self.random.choice([*own, self.free_step()])
        before = set(self.step(number).glob("*"))
        if (child := os.fork()) == 0:
            try:
                ckpt.Manager(self.folder, 1, overwrite=True, progress=die).save(
                    number, {"value": 0}
                )
            finally:
                os._exit(0)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
        age(self.step(number))
        self.stale |= {
            p.relative_to(self.folder) for p in set(self.step(number).glob("*")) - before
        }
        self.restart()

    def other_runs_step(self):
        """Of a new run, or of a copy of this one. Its sequence number may be the higher."""
        number, other = self.free_step(), self.new_path()
        if self.random.random() < 0.5:
            shutil.copytree(self.folder, other, symlinks=True)
        with ckpt.Manager(other, overwrite=True) as manager:
            for _ in range(self.random.randint(1, 3)):
                manager.save(number, {"value": -1})
        return other / self.step(number).name

    def bring_in(self):
        source = self.other_runs_step()
        how = self.random.choice([shutil.copytree, os.rename, os.symlink])
        how(source, self.folder / source.name)
        self.watch(source.parent)
        self.watch(self.folder / source.name)

    def archive(self):
        """One of the run's steps moves to another disk, and a link takes its place."""
        commit, target = self.random.choice(self.commits), self.new_path()
        if not commit.linked:
            self.step(commit.number).rename(target)
            self.step(commit.number).symlink_to(target)
            self.stale = {
                name for name in self.stale if name.parent.name != f"step-{commit.number}"
            }
            commit.linked = True
            self.watch(target)
            self.watch(self.step(commit.number))

    def add_foreign_file(self):
        step = self.step(self.free_step()).name
        name = self.random.choice(
            [
                f"log-{self.fresh()}.txt",
                f"{step}/manifest.json",
                f"{step}/data-1703675386123456-train.csv",
                f"{step}/model.pt",
                f"{step}.{self.fresh()}/data-0123456789abcdef-00000.h5",
                step,
            ]
        )
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(self.random.choice(['{"loss": NaN}', "[1]", "a,b\n"]))
        self.watch(self.folder / Path(name).parts[0])

    def relocate(self):
        if not (self.folder / IDENTITY).exists():
            return
        old, self.folder = self.folder, self.new_path()
        if self.random.random() < 0.5:
            old.rename(self.folder)
        else:
            shutil.copytree(old, self.folder, symlinks=True)
            self.watch(old)
        self.restart()

    def lose_identity(self):
        if all(commit.folder == self.folder for commit in self.commits):
            (self.folder / IDENTITY).unlink(missing_ok=True)

    def check(self):
        assert {name: contents(self.folder / name) for name in self.inside} == self.inside
        assert {path: contents(path) for path in self.outside} == self.outside
        with ckpt.Manager(self.folder, read_only=True) as reader:
            report, steps = reader.restore_latest({"value": 0}), reader.steps()
        latest = self.commits[-1]
        assert (report.step, report.tree) == (latest.number, {"value": latest.value})
        own = [commit.number for commit in self.commits]
        whole = [step.number for step in steps if not step.problem]
        assert whole[-len(own) :] == own
        assert all(map(self.is_protected, whole[: -len(own)]))


EVENTS = {
    World.save: 8,
    World.restart: 1,
    World.rewind: 2,
    World.kill: 2,
    World.bring_in: 2,
    World.archive: 1,
    World.add_foreign_file: 2,
    World.relocate: 1,
    World.lose_identity: 1,
}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(int(os.environ.get("CKPT_MODEL_SEEDS", 8))))
def test_nothing_foreign_changes_and_a_resume_gives_the_expected_step(tmp_path, seed):
    warnings.simplefilter("ignore", ckpt.RestoreWarning)
    world = World(tmp_path, seed)
    for event in world.random.choices(list(EVENTS), list(EVENTS.values()), k=40):
        print(event.__name__, world.position, sorted(os.listdir(world.folder)))
        event(world)
        world.check()
