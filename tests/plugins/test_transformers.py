import errno
import functools
import inspect
import json
import os
import shutil
import signal
import warnings
from pathlib import Path

import ckpt
import peft
import pytest
import recipes
import torch
import transformers
from ckpt._huggingface import _stock
from ckpt.transformers import Trainer, TrainerMixin
from huggingface import DATA, Noisy, damage, join_job, kill_while_saving, names_in, new_model
from huggingface import snapshot as snapshot_of
from ranks import on_ranks
from support import assert_same, listing
from transformers.distributed import DistributedConfig

STEPS = 8  # an epoch has 3
SETTINGS = {
    "max_steps": STEPS,
    "save_steps": 2,
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 2,
    "learning_rate": 0.01,
    "use_cpu": True,
    "disable_tqdm": True,
    "report_to": "none",
}
BEST = {
    "eval_strategy": "steps",
    "eval_steps": 2,
    "load_best_model_at_end": True,
    "metric_for_best_model": "loss",
    "greater_is_better": True,  # so that the first is the best
}


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    """Accelerate collects garbage at each start, which takes longer than the training."""
    monkeypatch.setattr("gc.collect", lambda *_: 0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def new_trainer(folder, kind=Trainer, model=None, callbacks=None, **settings):
    args = transformers.TrainingArguments(str(folder), **SETTINGS | settings)
    model = new_model() if model is None else model
    return kind(model, args, train_dataset=DATA, eval_dataset=DATA[:8], callbacks=callbacks)


def snapshot(trainer):
    return snapshot_of(trainer.model, trainer.optimizer, trainer.lr_scheduler)


def trained(folder, resume=None, **settings):
    trainer = new_trainer(folder, **settings)
    trainer.train(resume_from_checkpoint=resume)
    return trainer


def resumed(folder, resume=True, **settings):
    """With other weights, so that only the checkpoint can give the right ones."""
    return trained(folder, resume, model=new_model(1), **settings)


@functools.cache
def unbroken():
    return snapshot(trained("unbroken", kind=transformers.Trainer, save_strategy="no"))


class Stop(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **others):
        control.should_training_stop |= state.global_step == self.step


class SaveOnlyAt(Stop):
    def on_step_end(self, args, state, control, **others):
        control.should_save = state.global_step == self.step


class Start(transformers.TrainerCallback):
    def on_train_begin(self, args, state, control, model, optimizer, lr_scheduler, **others):
        self.step, self.snapshot = state.global_step, snapshot_of(model, optimizer, lr_scheduler)


def checkpoints(*steps):
    return [f"checkpoint-{step}" for step in steps]


def train_keeping_one(folder):
    trained(folder, save_total_limit=1)


def test_a_run_that_is_killed_in_a_save_ends_where_the_stock_trainer_does(run):
    kill_while_saving(run / "checkpoint-6", train_keeping_one, run)
    assert names_in(run) == checkpoints(4, 6)
    shutil.copytree(run, "copy")
    shutil.copytree(run, "sparse")
    assert snapshot(resumed(run, save_total_limit=1)) == unbroken()
    assert names_in(run) == checkpoints(8)

    last = transformers.trainer_utils.get_last_checkpoint("copy")
    with pytest.warns(ckpt.RestoreWarning, match="checkpoint-6 is not whole"):
        assert snapshot(resumed("copy", last)) == unbroken()

    trainer = new_trainer("sparse", save_total_limit=1, callbacks=[SaveOnlyAt(8)])
    trainer.train(resume_from_checkpoint=True)
    assert os.listdir("sparse") == checkpoints(8), "what the kill left is gone too"


@pytest.mark.parametrize("background", [True, False])
def test_each_checkpoint_is_an_ordinary_one_that_resumes_exactly(run, background):
    trainer = new_trainer(run, save_steps=3)
    trainer.save_in_background = background
    trainer.train()
    assert snapshot(trainer) == unbroken()
    last = run / "checkpoint-8"
    assert {path.suffix for path in last.iterdir()} == {".h5", ".json"}
    assert_same(ckpt.load(last, only="model")["model"], trainer.model.state_dict())
    names = {"step", "random/cpu", "scheduler/last_epoch"}
    assert names | {"optimizer/state/model/transformer.wpe.weight/exp_avg"} <= listing(last).keys()
    assert transformers.TrainerState.load_from_json(last / "trainer_state.json").global_step == 8
    assert snapshot(resumed("other", run / "checkpoint-3", save_steps=3)) == unbroken()


def test_a_run_of_the_stock_trainer_goes_on_and_its_checkpoints_stay(run):
    trained(run, kind=transformers.Trainer, callbacks=[Stop(6)], **BEST)
    (run / "checkpoint-6/trainer_state.json").write_text('{"global_')
    best = trained("reference", kind=transformers.Trainer, **BEST).model.state_dict()
    trainer = resumed(run, callbacks=[start := Start()], save_total_limit=2, **BEST)
    assert start.step == 4
    assert_same(trainer.model.state_dict(), best)
    assert names_in(run) == checkpoints(2, 4, 6, 8)
    with pytest.warns(ckpt.SaveWarning, match="checkpoint-2 has files that Transformers saved"):
        trained(run, max_steps=2)


@pytest.mark.parametrize("part", ["model", "optimizer/state/*/exp_avg", "manifest"])
def test_a_damaged_checkpoint_is_passed_over_unless_it_is_named(run, part, monkeypatch):
    monkeypatch.setattr(Trainer, "save_compression", "none")
    trained(run, callbacks=[Stop(4)])
    if part == "manifest":
        os.truncate(run / "checkpoint-4/manifest.json", 100)
    else:
        damage(run / "checkpoint-4", part)
    with pytest.raises(ckpt.DamagedError):
        resumed(run, run / "checkpoint-4")
    with pytest.warns(ckpt.RestoreWarning, match="resuming from .*checkpoint-2 instead"):
        assert snapshot(resumed(run)) == unbroken()


def test_a_checkpoint_without_its_manifest_is_unfinished(run):
    trained(run, callbacks=[Stop(4)])
    (run / "checkpoint-4/manifest.json").unlink()
    assert snapshot(resumed(run)) == unbroken()


def test_nothing_to_resume_from_is_an_error(run):
    (run / "checkpoint-2").mkdir(parents=True)
    (run / "checkpoint-3").write_text("a file")
    ckpt.save("weights", {"model": new_model()})
    for wanted in (True, run / "checkpoint-2", run / "checkpoint-7", "typo"):
        with pytest.raises(ValueError, match="No valid checkpoint found in"):
            resumed(run, wanted)
    with pytest.raises(ValueError, match="not a Trainer's"):
        resumed(run, "weights")
    with pytest.raises(ckpt.FormatError, match="hdfs"):
        new_trainer("hdfs://host/run")


def test_another_model_is_refused(run):
    trained(run, max_steps=2)
    model = new_model()
    model.extra = torch.nn.Linear(1, 1)
    with pytest.raises(ckpt.MismatchError, match="extra"):
        trained(run, True, model=model)


def test_a_new_run_in_an_old_folder_resumes_from_its_own_steps(run):
    trained(run, model=new_model(5), save_steps=4)
    trained(run, callbacks=[Stop(2)], save_total_limit=2)
    assert names_in(run) == checkpoints(2, 8)
    with pytest.warns(ckpt.RestoreWarning, match="saved after .*checkpoint-8"):
        assert snapshot(resumed("other", run)) == unbroken()


@pytest.mark.parametrize(("limit", "kept"), [(1, [2]), (2, [2, 8]), (3, [2, 6, 8])])
def test_the_best_model_is_kept_and_loaded_though_the_folder_moves(run, limit, kept):
    trained("old", callbacks=[Stop(4)], save_total_limit=2, **BEST)
    os.rename("old", run)
    trainer = resumed(run, save_total_limit=limit, **BEST)
    assert names_in(run) == checkpoints(*kept)
    assert trainer.state.best_model_checkpoint == str(run / "checkpoint-2")
    trainer.save_model()
    published = Noisy.from_pretrained(run).state_dict()
    assert_same(published, ckpt.load(run / "checkpoint-2", only="model")["model"])


def test_a_run_and_its_final_model_can_be_at_a_url(store):
    url, settings = "s3://bucket/run", BEST | {"save_total_limit": 2}
    stock = trained("stock", kind=transformers.Trainer, **settings)
    trained(url, callbacks=[Stop(4)], **settings)
    trainer = resumed(url, **settings | {"save_total_limit": 1})
    assert snapshot(trainer) == snapshot(stock)
    assert trainer.state.best_model_checkpoint == f"{url}/checkpoint-2"
    assert {key.split("/")[1] for key in store.objects} == {"checkpoint-2"}
    trainer.save_model()
    assert sorted(os.listdir()) == ["stock", "trainer_output"]
    for key, stored in store.objects.items():
        if key.count("/") == 1:
            Path("trainer_output", Path(key).name).write_bytes(stored.body)
    assert_same(Noisy.from_pretrained("trainer_output").state_dict(), stock.model.state_dict())


def test_keeping_only_the_best_deletes_nothing_but_our_own(run, store):
    trained("s3://bucket/run", callbacks=[Stop(4)], **BEST)
    (run / "checkpoint-1").mkdir(parents=True)
    (run / "checkpoint-1/notes").touch()
    trainer = resumed(run, "s3://bucket/run", save_total_limit=1, **BEST)
    assert names_in(run) == checkpoints(1, 8) and trainer.args.save_total_limit == 1
    best = ckpt.load("s3://bucket/run/checkpoint-2", only="model")["model"]
    assert_same(trainer.model.state_dict(), best)


def test_a_preempted_run_keeps_its_last_checkpoint_beside_the_best(run):
    trainer = new_trainer(run, enable_jit_checkpoint=True, save_total_limit=1, **BEST)
    preempt(trainer, 4)
    trainer.train()
    assert names_in(run) == checkpoints(2, 5)


def test_a_checkpoint_that_is_saved_over_does_not_keep_the_old_state_file(run, monkeypatch):
    trained(run, max_steps=2, logging_steps=1)
    with monkeypatch.context() as patch:
        patch.setattr(_stock, "write_state", lambda *_: None)  # as a kill after the commit does
        trained(run, callbacks=[Stop(2)])
    assert snapshot(resumed(run)) == unbroken()


def with_lora():
    config = peft.LoraConfig(
        r=2, target_modules=["c_attn"], modules_to_save=["ln_f"], fan_in_fan_out=True
    )
    return peft.get_peft_model(new_model(), config)


def test_lora_saves_no_frozen_weight(run):
    stock = trained("stock", kind=transformers.Trainer, model=with_lora(), **BEST)
    trained(run, model=with_lora(), callbacks=[Stop(4)], **BEST)
    weights = [name for name in listing(run / "checkpoint-4") if name.startswith("model/")]
    assert len(weights) == 4 and all(".default." in name for name in weights)
    trainer = trained(run, True, model=with_lora(), **BEST)
    assert snapshot(trainer) == snapshot(stock)
    trainer.save_model("final")
    loaded = peft.PeftModel.from_pretrained(new_model(), "final")
    assert_same(loaded.state_dict(), stock.model.state_dict())


def test_the_scaler_and_the_callbacks_go_on(run):
    def job(resume, scale, stop):
        patience = transformers.EarlyStoppingCallback(10)
        settings = BEST | {"restore_callback_states_from_checkpoint": True}
        trainer = new_trainer(run, callbacks=[patience], **settings, max_steps=stop)
        trainer.accelerator.scaler = torch.amp.GradScaler("cpu", scale, growth_interval=3)
        trainer.train(resume)
        return trainer

    job(None, 4, 4)
    trainer = job(True, 1024, 8)
    assert trainer.accelerator.scaler.get_scale() == 16
    assert trainer.pop_callback(transformers.EarlyStoppingCallback).early_stopping_patience == 10
    state = json.loads((run / "checkpoint-8/trainer_state.json").read_text())
    stopping = state["stateful_callbacks"]["EarlyStoppingCallback"]
    assert stopping["attributes"] == {"early_stopping_patience_counter": 3}


def test_the_state_file_may_be_lost_or_edited(run):
    trained(run, callbacks=[Stop(4)])
    (run / "checkpoint-4/trainer_state.json").unlink()
    assert snapshot(resumed("other", run / "checkpoint-4")) == unbroken()
    file = run / "checkpoint-2/trainer_state.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"save_steps": 5}))
    with pytest.warns(ckpt.RestoreWarning, match="has changed since the save"):
        resumed("edited", file.parent)
    assert sorted(os.listdir("edited")) == checkpoints(5, 8)


def test_resuming_from_the_model_alone_warns(run):
    first = trained(run, max_steps=2, save_only_model=True)
    with pytest.warns(ckpt.RestoreWarning, match="save_only_model"):
        resumed(run, callbacks=[start := Start()])
    assert start.snapshot[1][0] == snapshot(first)[1][0]


def test_a_failed_save_stops_the_run_and_deletes_nothing(run, monkeypatch):
    def full(done, total):
        raise OSError(errno.ENOSPC, "full")

    trained(run, callbacks=[Stop(6)], save_total_limit=1)
    monkeypatch.setattr(ckpt, "save_async", functools.partial(ckpt.save_async, progress=full))
    with pytest.raises(OSError, match="full"):
        resumed(run, save_total_limit=1)
    assert [path.parent.name for path in run.glob("*/manifest.json")] == checkpoints(6)


def test_a_callback_can_add_to_a_checkpoint_and_wait_for_it(run):
    class Notes(transformers.TrainerCallback):
        def on_save(self, args, state, control, **others):
            folder = run / f"checkpoint-{state.global_step}"
            (folder / "notes").touch()
            trainer.wait_for_checkpoint()
            assert ckpt.load(folder, only="step") == {"step": state.global_step}

    trainer = new_trainer(run, callbacks=[Notes()], max_steps=4, save_total_limit=1)
    trainer.train()
    assert names_in(run / "checkpoint-2") == ["notes"]


def test_a_push_finds_the_checkpoint_and_the_weights(run, monkeypatch):
    found = []

    def push(self, folder):
        found.append(ckpt.load(folder, only="model")["model"])
        assert_same(Noisy.from_pretrained(run).state_dict(), found[-1])

    monkeypatch.setattr(transformers.Trainer, "init_hf_repo", lambda self: None)
    monkeypatch.setattr(transformers.Trainer, "_push_from_checkpoint", push)
    trained(run, max_steps=4, push_to_hub=True)
    assert len(found) == 2


def test_the_mixin_serves_a_subclass_and_says_what_it_would_skip(run):
    class Cards(transformers.Trainer):
        def _save_checkpoint(self, model, trial):
            super()._save_checkpoint(model, trial)
            (run / f"checkpoint-{self.state.global_step}/card").touch()

    class Ours(Cards, TrainerMixin):
        pass

    class Skipping(TrainerMixin, Cards):
        pass

    class Seq2Seq(TrainerMixin, transformers.Seq2SeqTrainer):
        pass

    trained(run, kind=Ours, callbacks=[Stop(2)])
    assert {"card", "manifest.json"} <= set(names_in(run / "checkpoint-2"))
    with pytest.warns(ckpt.SaveWarning, match="list Cards before TrainerMixin"):
        new_trainer(run, Skipping)
    args = transformers.Seq2SeqTrainingArguments(str(run), **SETTINGS)
    (trainer := Seq2Seq(model=new_model(1), args=args, train_dataset=DATA)).train(True)
    assert snapshot(trainer) == unbroken()


def test_the_recipe(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    words = transformers.BertTokenizer(vocab={"[UNK]": 0, "word": 1})
    given = {"ckpt": ckpt, "model": (model := new_model()), "dataset": DATA, "tokenizer": words}
    recipes.run("TrainingArguments", **given)
    recipes.run("ckpt.export", **given)
    assert os.listdir("run") == checkpoints(20)
    for folder in ("final", "step-20"):
        found = transformers.AutoModelForCausalLM.from_pretrained(folder)
        assert_same(found.state_dict(), model.state_dict())
        assert transformers.PreTrainedTokenizerFast.from_pretrained(folder).vocab == words.vocab
    for name in ("config.json", "generation_config.json"):
        assert Path("step-20", name).read_text() == Path("final", name).read_text()


def test_a_changed_private_method_is_noticed():
    class Later(transformers.Trainer):
        def _save_checkpoint(self, model, trial, metrics):
            pass

    with pytest.raises(ImportError, match=r"_save_checkpoint\(model, trial\).*tested with 5"):
        _stock.check_methods(Later)
    assert "processing_class" in inspect.signature(Trainer).parameters
    assert transformers.__version__.startswith(f"{_stock.TESTED}.")


def preempt(trainer, step):
    """As the handler of SIGTERM does, after its delay."""
    manager = signal.getsignal(signal.SIGTERM).__self__

    class Signal(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **others):
            manager.is_checkpoint_requested |= state.global_step == step

    trainer.add_callback(Signal())


def on_two(rank, run):
    join_job(rank)
    whole = snapshot(trained(run.parent / "whole", kind=transformers.Trainer, save_strategy="no"))
    trainer = new_trainer(run, enable_jit_checkpoint=True, save_total_limit=1)
    if rank == 1:
        preempt(trainer, 2)
    trainer.train()
    assert trainer.state.global_step == 3 and names_in(run) == checkpoints(3)
    assert snapshot(resumed(run.parent / "rest", run)) == whole
    return snapshot(trainer)


def on_three(rank, run):
    join_job(rank)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ckpt.RestoreWarning)
        resumed(run, callbacks=[start := Start()], max_steps=STEPS)
    assert any("random" in str(each.message) for each in caught)
    return start.snapshot


def test_two_processes_stop_together_and_resume_exactly_or_on_three(run):
    saved = on_ranks(2, on_two, run)
    assert on_ranks(3, on_three, run) == [saved[0]] * 3


def with_shards(rank, run, resume, stop):
    """Returns the weights and moments at the start and at the end."""

    def whole():
        slots = trainer.optimizer.state_dict()["state"].values()
        tensors = [*model.parameters(), *(each["exp_avg"] for each in slots)]
        return [tensor.full_tensor().tolist() for tensor in tensors]

    class Note(transformers.TrainerCallback):
        def on_train_begin(self, *_, **others):
            self.first = whole()

    join_job(rank)
    shards = DistributedConfig(fsdp_size=torch.distributed.get_world_size())
    model = transformers.AutoModelForCausalLM.from_pretrained(
        run.parent / "base", distributed_config=shards
    )
    trainer = new_trainer(run, model=model, callbacks=[Stop(stop), note := Note()], save_steps=4)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*random/", ckpt.RestoreWarning)
        trainer.train(resume)
    return note.first, whole()


def break_and_resume_shards(rank, run):
    _, unbroken = with_shards(rank, run.parent / "whole", None, STEPS)
    _, saved = with_shards(rank, run, None, 4)
    assert with_shards(rank, run.parent / "rest", run, STEPS) == (saved, unbroken)
    return saved


def test_a_model_that_is_sharded_as_it_loads_resumes_exactly_or_on_three(run):
    sizes = {"hidden_size": 12, "intermediate_size": 12, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, num_hidden_layers=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained("base")
    saved, _ = on_ranks(2, break_and_resume_shards, run)
    assert listing(run / "checkpoint-4")["model/lm_head.weight"]["kind"] == "sharded"
    assert [first for first, _ in on_ranks(3, with_shards, run, True, 5)] == [saved] * 3
