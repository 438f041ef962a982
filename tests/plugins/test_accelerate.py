import functools
import gc
import os
import shutil
import threading
import warnings

import ckpt
import pytest
import recipes
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import ProjectConfiguration
from ckpt.accelerate import load_state, save_state, wait
from huggingface import (
    TOKENS,
    damage,
    exit_code_of,
    join_job,
    kill_while_saving,
    names_in,
    new_model,
    snapshot,
)
from killing import exit_codes
from ranks import on_ranks
from support import assert_same, listing


@pytest.fixture(autouse=True)
def fresh_accelerate():
    AcceleratorState._reset_state(True)
    GradientState._reset_state()


class Progress:
    batches = 0

    def state_dict(self):
        return {"batches": self.batches}

    def load_state_dict(self, state):
        self.batches = state["batches"]


class Job:
    def __init__(self, project=None, seed=0, limit=None):
        naming = ProjectConfiguration(str(project), None, project is not None, limit)
        self.accelerator = Accelerator(
            cpu=True, gradient_accumulation_steps=2, project_config=naming
        )
        model, self.progress = new_model(seed), Progress()
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
        self.parts = self.accelerator.prepare(model, optimizer, scheduler)
        self.accelerator.register_for_checkpointing(self.progress)

    def train(self, until=12, save=None):
        model, optimizer, scheduler = self.parts
        while self.progress.batches < until:
            batch = TOKENS[None, self.progress.batches + self.accelerator.process_index]
            with self.accelerator.accumulate(model):
                self.accelerator.backward(model(batch, batch).loss)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            self.progress.batches += 1
            if save and self.progress.batches % 4 == 0:
                save(self.accelerator)
        wait()
        return self.snapshot()

    def snapshot(self):
        return snapshot(*self.parts), self.progress.batches, self.accelerator.step


def in_background(accelerator):
    save_state(accelerator, background=True)


def train_keeping_one(project, save):
    Job(project, limit=1).train(save=save)


@pytest.mark.parametrize("save", [save_state, in_background])
def test_a_run_that_is_killed_in_a_save_ends_where_an_unbroken_one_does(tmp_path, save):
    folder, unbroken = tmp_path / "checkpoints", Job().train()
    kill_while_saving(folder / "checkpoint_1", train_keeping_one, tmp_path, save)
    job = Job(tmp_path, seed=1, limit=1)
    assert load_state(job.accelerator) == str(folder / "checkpoint_0")
    assert job.train(save=save) == unbroken
    assert [path.parent.name for path in folder.glob("*/manifest.json")] == ["checkpoint_2"]


def test_the_checkpoint_is_an_ordinary_one_and_can_be_replaced(path):
    job = Job()
    job.accelerator.scaler = torch.amp.GradScaler("cpu", 8)
    save_state(job.accelerator, path)
    job.train(2)
    assert save_state(job.accelerator, path) == str(path)
    assert_same(ckpt.load(path)["model"], job.parts[0].state_dict())
    names = {"custom/batches", "scheduler/last_epoch", "scaler/scale", "random/cpu", "step"}
    assert names | {"optimizer/state/model/transformer.wpe.weight/exp_avg"} <= listing(path).keys()
    other = Job(seed=1)
    load_state(other.accelerator, path)
    other.accelerator.scaler = torch.amp.GradScaler("cpu")
    load_state(other.accelerator, path)
    assert other.snapshot() == job.snapshot() and other.accelerator.scaler.get_scale() == 8


def test_a_run_of_the_stock_calls_goes_on_and_its_checkpoints_stay(tmp_path):
    unbroken = Job().train()
    Job(tmp_path).train(4, Accelerator.save_state)
    job = Job(tmp_path, seed=1, limit=1)
    with pytest.raises(FileExistsError, match="call load_state"):
        save_state(job.accelerator)
    load_state(job.accelerator)
    assert job.train(save=save_state) == unbroken
    assert names_in(tmp_path / "checkpoints") == ["checkpoint_0", "checkpoint_2"]


def test_a_checkpoint_from_elsewhere_neither_takes_over_nor_is_deleted(tmp_path):
    def saves(project, count):
        job = Job(tmp_path / project, limit=1)
        if (tmp_path / project).exists():
            load_state(job.accelerator)
        return [save_state(job.accelerator) for _ in range(count)][-1]

    folder = tmp_path / "run" / "checkpoints"
    saves("first", 1)
    shutil.copytree(tmp_path / "first", tmp_path / "run")
    own = saves("run", 1)
    assert names_in(folder) == ["checkpoint_1"], "a folder that is copied whole carries on"
    shutil.move(saves("other", 6), folder)
    shutil.move(saves("first", 3), folder)
    ckpt.save(folder / "checkpoint_0", {"by": "hand"})
    job = Job(tmp_path / "run", limit=1)
    with pytest.warns(ckpt.RestoreWarning, match="another run saved .*checkpoint_5"):
        assert load_state(job.accelerator) == own
    save_state(job.accelerator)
    assert names_in(folder) == [f"checkpoint_{number}" for number in (0, 3, 5, 6)]


def test_a_stock_checkpoint_that_would_run_code_is_refused(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    Job().accelerator.save_state(path)
    torch.save({"batches": Trap()}, path / "custom_checkpoint_0.pkl")
    with pytest.raises(ckpt.FormatError, match=r"custom_checkpoint_0.pkl .* would run code"):
        load_state(Job().accelerator, path)
    assert not (tmp_path / "ran").exists()


def test_a_folder_with_both_kinds_of_checkpoint_gives_warnings(path):
    job = Job()
    job.accelerator.save_state(path)
    saved = job.train(2)
    with pytest.warns(ckpt.SaveWarning, match="files that Accelerate saved"):
        save_state(job.accelerator, path)
    job = Job(seed=1)
    with pytest.warns(ckpt.RestoreWarning, match="files that Accelerate saved"):
        load_state(job.accelerator, path)
    assert job.snapshot() == saved


def test_a_project_can_be_at_a_url(store):
    unbroken, url = Job().train(), "s3://bucket/project"
    Job(url, limit=1).train(8, in_background)
    assert {key.split("/")[2] for key in store.objects} == {"checkpoint_1"}
    job = Job(url, seed=1)
    assert load_state(job.accelerator) == f"{url}/checkpoints/checkpoint_1"
    assert job.train() == unbroken


def test_a_damaged_checkpoint_is_passed_over_unless_it_is_named(tmp_path):
    unbroken = Job().train()
    Job(tmp_path).train(8, lambda accelerator: save_state(accelerator, compress="none"))
    damage(last := tmp_path / "checkpoints/checkpoint_1", "optimizer/state/*/exp_avg")
    job = Job(tmp_path, seed=1)
    with pytest.raises(ckpt.DamagedError):
        load_state(job.accelerator, last)
    with pytest.warns(ckpt.RestoreWarning, match="checkpoint_0 instead"):
        load_state(job.accelerator)
    assert job.train(save=save_state) == unbroken


def test_mistakes_are_errors(path, tmp_path):
    accelerator = Job().accelerator
    for call in (save_state, load_state):
        with pytest.raises(ValueError, match="give a path"):
            call(accelerator)
    with pytest.raises(FileNotFoundError, match="no whole checkpoint"):
        load_state(accelerator, path)
    with pytest.raises(FileNotFoundError, match="no whole checkpoint"):
        load_state(Job(tmp_path).accelerator)
    save_state(accelerator, path)
    with pytest.raises(ckpt.MismatchError, match="stored but not restored: model/"):
        load_state(Accelerator(cpu=True), path)  # before prepare()


def test_a_hook_can_take_over_a_model(path, store):
    def save(models, weights, folder):
        torch.save(weights.pop(), os.path.join(folder, "own.pt"))

    def load(models, folder):
        models.pop().load_state_dict(torch.load(os.path.join(folder, "own.pt")))

    job = Job()
    job.accelerator.register_save_state_pre_hook(save)
    saved = job.train(4, lambda accelerator: save_state(accelerator, path))
    assert "model" not in ckpt.load(path)
    with pytest.raises(ValueError, match="hooks, which need a folder on a disk"):
        save_state(job.accelerator, "s3://bucket/run")
    job = Job(seed=1)
    with pytest.raises(ckpt.MismatchError, match="model"):
        load_state(job.accelerator, path)
    job.accelerator.register_load_state_pre_hook(load)
    load_state(job.accelerator, path)
    assert job.snapshot() == saved


def test_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    optimizer = torch.optim.AdamW((model := new_model()).parameters())
    given = {"accelerator": Accelerator(cpu=True), "model": model, "optimizer": optimizer}
    recipes.run("ckpt.accelerate", **given)
    assert_same(ckpt.load("run/latest", only="model")["model"], model.state_dict())


def leave_a_failing_save(path):
    def fail(done, total):
        raise OSError("full")

    save_async = ckpt.save_async
    ckpt.save_async = lambda *given, **options: save_async(*given, **options, progress=fail)
    save_state(Job().accelerator, path, background=True)


def test_a_failed_save_that_nobody_waits_for_fails_the_process(path):
    assert exit_code_of(leave_a_failing_save, path) == 1


def end_during_a_save(rank, path):
    join_job(rank)
    ended, accelerator = threading.Event(), Job().accelerator
    ckpt.save_async = functools.partial(ckpt.save_async, progress=lambda *_: ended.wait(300))
    save_state(accelerator, path, background=True)
    accelerator.end_training()
    del accelerator
    gc.collect()
    ended.set()


def test_a_save_outlives_the_process_group(path):
    assert exit_codes(2, end_during_a_save, path) == [0, 0]
    assert ckpt.load(path, only="step") == {"step": 0}


def on_two(rank, project):
    join_job(rank)
    job = Job(project, limit=1)
    saved = job.train(8, in_background)
    unbroken = job.train()
    job = Job(project, seed=1)
    load_state(job.accelerator)
    assert job.train() == unbroken
    return saved


def on_three(rank, project):
    join_job(rank)
    job = Job(project, seed=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ckpt.RestoreWarning)
        load_state(job.accelerator)
    assert any("random" in str(each.message) for each in caught)
    return job.snapshot()


def test_two_processes_resume_exactly_or_on_three(tmp_path):
    saved = on_ranks(2, on_two, tmp_path)
    assert names_in(tmp_path / "checkpoints") == ["checkpoint_1"]
    assert on_ranks(3, on_three, tmp_path) == [saved[0]] * 3
