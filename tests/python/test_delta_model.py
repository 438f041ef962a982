"""Drives a manager that saves deltas through random events, and checks every step after each."""

import os
import random
import shutil
import signal
import warnings
from dataclasses import dataclass

import ckpt
import numpy as np
import pytest

NOISE = np.random.default_rng(0).integers(0, 1 << 16, 3000, np.uint16)


def tree_of(value):
    weights = NOISE.copy()
    weights[::100] += value
    return {"w": weights}


def holds(tree, value):
    return np.array_equal(tree["w"], tree_of(value)["w"])


@dataclass
class Commit:
    number: int
    value: int
    base: "Commit | None" = None
    damaged: bool = False

    @property
    def readable(self):
        return not self.damaged and not (self.base and self.base.damaged)


class World:
    def __init__(self, top, seed):
        self.top, self.folder, self.random = top, top / "run", random.Random(seed)
        self.keep = self.random.randint(1, 3)
        self.commits = []  # those in the folder, oldest first
        self.outside = {}  # for each delta that is no step, its commit
        self.position = self.counter = 0
        self.restart()
        self.save()

    def step(self, commit):
        return self.folder / f"step-{commit.number}"

    def find(self, number):
        return next((commit for commit in self.commits if commit.number == number), None)

    def needs(self, commit):
        return any(other.base is commit for other in [*self.commits, *self.outside.values()])

    def restart(self):
        full_every = self.random.choice([None, 2, 4, 4, 9])
        keep_base = self.random.choice([False, True, self.top])
        self.manager = ckpt.Manager(
            self.folder,
            self.keep,
            full_every=full_every,
            keep_base=keep_base if full_every else None,
            background=self.random.random() < 0.3,
        )
        if self.commits:
            state = tree_of(0)
            resumed = self.find(self.manager.restore_latest(state).step)
            assert resumed.readable and holds(state, resumed.value)
            assert resumed is self.commits[-1] or not self.commits[-1].readable
            self.position = resumed.number

    def make_deltas_whole(self, base):
        for commit in self.commits:
            if base and commit.base is base and commit.readable:
                commit.base = None

    def save(self):
        self.counter += 1
        self.position += self.random.randint(1, 2)
        commit, old = Commit(self.position, self.counter), self.find(self.position)
        if old and any(delta.base is old for delta in self.outside.values()):
            with pytest.raises(FileExistsError, match="it is the base of the delta"):
                self.manager.save(commit.number, tree_of(commit.value))
                self.manager.wait()
            self.make_deltas_whole(old)
            return self.save()
        with warnings.catch_warnings():
            if any(
                not c.readable and c.base and c.base.number == commit.number for c in self.commits
            ):
                warnings.filterwarnings("ignore", ".* but it was the base of the delta")
            self.manager.save(commit.number, tree_of(commit.value))
            self.manager.wait()
        self.make_deltas_whole(old)
        if base := ckpt.open(self.step(commit)).base:
            commit.base = self.find(int(base.rsplit("-", 1)[1]))
            assert commit.base.base is None and commit.readable
        before = [other for other in self.commits if other is not old] + [commit]
        self.commits = [other for other in before if self.step(other).exists()]
        last = [other for other in before if other.readable][-self.keep :]
        assert all(other in self.commits for other in before[-self.keep :] if other.readable)
        # A base that was replaced is still named by the deltas that were lost with it.
        named = {other.base.number for other in self.commits if other.base}
        spare = [c for c in self.commits if c.readable and c not in last and not self.needs(c)]
        assert all(other.number in named for other in spare)

    def rewind(self):
        commit = self.random.choice([commit for commit in self.commits if commit.readable])
        assert holds(self.manager.restore(commit.number, tree_of(0)).tree, commit.value)
        self.position = commit.number
        self.save()

    def kill(self):
        """While it replaces a step, or makes that step's deltas whole."""

        def die(done, total):
            if done == total:
                os.kill(os.getpid(), signal.SIGKILL)

        victim = self.random.choice(self.commits)
        if (child := os.fork()) == 0:
            try:
                manager = ckpt.Manager(self.folder, 1, full_every=4, overwrite=True, progress=die)
                manager.save(victim.number, tree_of(0))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        self.make_deltas_whole(victim)
        self.restart()

    def damage(self):
        """A step loses its data. The run has another that it can resume from."""
        victim = self.random.choice(self.commits)
        spared = self.commits[-1]
        if victim is spared or victim is spared.base or not spared.readable:
            return
        if not any(delta.base is victim for delta in self.outside.values()):
            for path in self.step(victim).glob("data-*"):
                path.unlink()
            victim.damaged = True
            self.restart()

    def lose_latest_base(self):
        """The latest delta is lost with it, so the run falls back to an older whole step."""
        base = self.commits[-1].base
        if not base or any(delta.base is base for delta in self.outside.values()):
            return
        if any(
            commit.readable and commit.base is None and commit is not base
            for commit in self.commits
            if not self.is_abandoned(commit)
        ):
            for path in self.step(base).glob("data-*"):
                path.unlink()
            base.damaged = True
            self.restart()
            self.save()

    def is_abandoned(self, commit):
        return next(s.abandoned for s in self.manager.steps() if s.number == commit.number)

    def delete(self):
        victim = self.random.choice(self.commits)
        if self.needs(victim):
            with pytest.raises(RuntimeError, match="it is the base of the delta"):
                self.manager.delete(victim.number)

    def add_outside_delta(self):
        base = self.random.choice(self.commits)
        if base.readable and not base.base:
            self.counter += 1
            path = self.top / "elsewhere" / str(self.counter)
            ckpt.save(path, tree_of(self.counter), base=self.step(base))
            self.outside[path] = Commit(0, self.counter, base)

    def remove_outside_delta(self):
        if self.outside:
            shutil.rmtree(self.outside.popitem()[0])

    def check(self):
        paths = {self.step(commit): commit for commit in self.commits} | self.outside
        for path, commit in paths.items():
            if commit.readable:
                assert holds(ckpt.load(path), commit.value)
                assert ckpt.open(path).base == (commit.base and str(self.step(commit.base)))
            else:
                with pytest.raises(ckpt.DamagedError):
                    ckpt.load(path)


EVENTS = {
    World.save: 10,
    World.restart: 1,
    World.rewind: 3,
    World.kill: 1,
    World.damage: 1,
    World.lose_latest_base: 2,
    World.delete: 1,
    World.add_outside_delta: 1,
    World.remove_outside_delta: 1,
}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(int(os.environ.get("CKPT_MODEL_SEEDS", 4))))
def test_no_step_loses_its_base_and_no_base_outstays_its_deltas(tmp_path, seed):
    warnings.simplefilter("ignore", ckpt.RestoreWarning)
    world = World(tmp_path, seed)
    for event in world.random.choices(list(EVENTS), list(EVENTS.values()), k=40):
        print(event.__name__, world.position, world.commits)
        event(world)
        world.check()
