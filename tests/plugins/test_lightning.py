"""Lightning's Trainer, with our plug-in and our sharded strategy."""

import argparse
import dataclasses
import enum
import functools
import os
import pickle
import threading
import time
import warnings
from pathlib import Path

import ckpt
import ckpt.lightning
import lightning as L
import pytest
import ranks
import recipes
import torch
import torch.distributed as dist
from ckpt.lightning import CheckpointIO, ModelParallelStrategy, load_from_checkpoint
from killing import die_once_written, die_while_saving, killed_ranks
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities import AttributeDict
from omegaconf import DictConfig, OmegaConf
from support import assert_same, listing
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

ranks.preload("ckpt.lightning")
pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning:(pytorch_)?lightning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
in_both_modes = pytest.mark.parametrize("background", [False, True])


class Training:
    """A small language model, with tied embeddings."""

    def build(self, width):
        self.net = nn.Sequential(
            nn.Embedding(11, width),
            nn.TransformerEncoderLayer(width, 2, 5, dropout=0, batch_first=True),
            nn.Linear(width, 11),
        )
        self.net[2].weight = self.net[0].weight

    def training_step(self, tokens):
        loss = nn.functional.cross_entropy(self.net(tokens).mT, tokens.roll(1))
        self.log("loss", loss)
        return loss

    def validation_step(self, tokens):
        self.training_step(tokens)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.01)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

    def on_train_end(self):
        def whole(tensor):
            return getattr(tensor, "full_tensor", tensor.clone)().tolist()

        state = [self.state_dict(), self.optimizers().state_dict(), self.lr_schedulers().last_epoch]
        self.final = torch.utils._pytree.tree_map_only(torch.Tensor, whole, state)


class Model(Training, L.LightningModule):
    def __init__(self, width=4):
        super().__init__()
        self.save_hyperparameters()
        self.build(width)

    def configure_model(self):
        if self.device_mesh is not None:
            fully_shard(self.net, mesh=self.device_mesh["data_parallel"])


def batches():
    seeded = torch.Generator().manual_seed(dist.get_rank() if dist.is_initialized() else 0)
    return torch.utils.data.DataLoader(torch.randint(11, (4, 5), generator=seeded), batch_size=2)


def trainer_for(epochs, *callbacks, package=L, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"enable_checkpointing": bool(callbacks), "accelerator": "cpu", **quiet, **options}
    return package.Trainer(max_epochs=epochs, callbacks=list(callbacks), **options)


def fit(epochs, *callbacks, resume=None, seed=0, **options):
    torch.manual_seed(seed)
    trainer_for(epochs, *callbacks, **options).fit(model := Model(), batches(), ckpt_path=resume)
    return model


def plugin(background=False):
    return {"plugins": [CheckpointIO(background=background)]}


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


def dying_in_epoch(epoch, background):
    def arm(trainer, _):
        if trainer.current_epoch != epoch:
            return
        trainer.strategy.checkpoint_io.teardown()
        if background:
            dying = functools.partial(ckpt.save_async, progress=die_once_written)
            ckpt.lightning.save_async = dying
        else:
            die_while_saving()

    return LambdaCallback(on_train_epoch_start=arm)


def fit_until_killed(rank, folder, background, save_last, epoch):
    dist.destroy_process_group()
    saving = ModelCheckpoint(folder, save_last=save_last)
    fit(4, dying_in_epoch(epoch, background), saving, **plugin(background))


@pytest.mark.parametrize(
    ("background", "save_last", "epoch"), [(False, True, 2), (True, "link", 2), (True, True, 0)]
)
def test_a_run_killed_in_a_save_ends_as_an_unbroken_one(tmp_path, background, save_last, epoch):
    killed_ranks(1, fit_until_killed, tmp_path, background, save_last, epoch)
    assert list(tmp_path.glob(f".epoch={epoch}*/*.h5")), "it had begun to write"
    saving, started = ModelCheckpoint(tmp_path, save_last=save_last), []
    noting = LambdaCallback(on_train_start=lambda trainer, _: started.append(trainer.current_epoch))
    resumed = fit(4, saving, noting, resume="last", seed=epoch, **plugin(background))
    assert started == [epoch]
    assert_same(resumed.final, fit(4).final)
    assert [name for name in names(tmp_path) if "epoch=1" not in name] == [
        "epoch=3-step=8.ckpt",
        "last.ckpt",
    ]
    assert ckpt.load(tmp_path / "last.ckpt")["global_step"] == 8


@in_both_modes
def test_older_files_are_resumed_rotated_and_replaced(tmp_path, background):
    def saving():
        return ModelCheckpoint(tmp_path, monitor="step", mode="max", save_top_k=2, save_last=True)

    fit(2, saving())
    assert (tmp_path / "last.ckpt").is_file()
    resumed = fit(3, saving(), resume="last", seed=1, **plugin(background))
    assert_same(resumed.final, fit(3).final)
    kinds = {entry.name: entry.is_dir() for entry in tmp_path.iterdir()}
    assert kinds == {"epoch=1-step=4.ckpt": False, "epoch=2-step=6.ckpt": True, "last.ckpt": True}
    assert "state_dict/net.0.weight" in listing(tmp_path / "last.ckpt")
    old = tmp_path / "epoch=1-step=4.ckpt"
    assert_same(load_from_checkpoint(Model, old).state_dict(), torch.load(old)["state_dict"])


def test_an_older_file_runs_code_only_if_asked_to(tmp_path):
    arguments, old = argparse.Namespace(root=Path("/data")), tmp_path / "old.ckpt"
    torch.save({"hyper_parameters": {"arguments": arguments}}, old)
    assert CheckpointIO().load_checkpoint(old) == {"hyper_parameters": {"arguments": arguments}}

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"epoch": 1, "hyper_parameters": {"trap": Trap()}}, old)
    with warnings.catch_warnings(action="ignore", category=ckpt.RestoreWarning):
        assert CheckpointIO().load_checkpoint(old)["epoch"] == 1
    assert not (tmp_path / "ran").exists()
    CheckpointIO().load_checkpoint(old, weights_only=False)
    assert (tmp_path / "ran").exists()


def test_a_checkpoint_loads_as_lightnings_own_does(tmp_path):
    trainer = fit(1, ModelCheckpoint(tmp_path, monitor="loss"), **plugin()).trainer
    torch.save(trainer._checkpoint_connector.dump_checkpoint(False), tmp_path / "stock")
    trainer.save_checkpoint(tmp_path / "ours", weights_only=False)
    assert_same(CheckpointIO().load_checkpoint(tmp_path / "ours"), torch.load(tmp_path / "stock"))
    assert trainer.validate(dataloaders=batches(), ckpt_path="best", verbose=False)
    moved = CheckpointIO().load_checkpoint(tmp_path / "ours", map_location="meta")
    assert moved["state_dict"]["net.0.weight"].is_meta


@pytest.fixture
def held_commit(monkeypatch):
    """Background saves are not published until this event is set."""
    from ckpt._plugins._lightning_files import Draft

    released, publish = threading.Event(), Draft.publish
    monkeypatch.setattr(Draft, "publish", lambda draft: (released.wait(300), publish(draft)))
    yield released
    released.set()


def test_the_last_save_and_the_removal_wait_in_the_background(tmp_path, held_commit):
    ckpt.save(tmp_path / "old", {})
    io, weight = pickle.loads(pickle.dumps(CheckpointIO(background=True))), torch.ones(3)
    io.save_checkpoint({"global_step": 1, "w": weight}, tmp_path / "new")
    io.remove_checkpoint(tmp_path / "old")
    io.save_checkpoint({"global_step": 1, "w": weight}, tmp_path / "last")
    weight.zero_()
    assert [name for name in names(tmp_path) if name[0] != "."] == ["old"]
    held_commit.set()
    assert io.load_checkpoint(tmp_path / "last")["w"].sum() == 3
    assert names(tmp_path) == ["last", "new"]


def test_a_failed_background_save_removes_nothing(tmp_path, held_commit):
    ckpt.save(tmp_path / "old", {})
    io = CheckpointIO(background=True)
    io.save_checkpoint({"n": 1}, tmp_path / "new")
    io.remove_checkpoint(tmp_path / "old")
    (tmp_path / "new.replaced").mkdir()
    (tmp_path / "new.replaced/notes").touch()
    (tmp_path / "new").touch()
    held_commit.set()
    with pytest.raises(OSError, match="new"):
        io.teardown()
    assert ckpt.load(tmp_path / "old") == {}
    io.teardown()


def test_other_peoples_files_stay(tmp_path):
    io, stale = CheckpointIO(), tmp_path / ".a.ckpt.unfinished"
    for folder in (stale, tmp_path / ".b.ckpt.unfinished", tmp_path / "c.ckpt"):
        ckpt.save(folder, {"n": 1})
    (stale / "manifest.json").unlink()
    for entry in (*stale.iterdir(), stale):
        os.utime(entry, (time.time() - 7200,) * 2)
    (tmp_path / "c.ckpt/notes").touch()
    io.save_checkpoint({"n": 2}, tmp_path / "c.ckpt")
    io.remove_checkpoint(tmp_path / "c.ckpt")
    io.remove_checkpoint(tmp_path / "absent.ckpt")
    assert names(tmp_path) == [".b.ckpt.unfinished", "c.ckpt"]
    assert names(tmp_path / "c.ckpt") == ["notes"]
    with pytest.raises(FileExistsError, match="notes"):
        io.save_checkpoint({"n": 3}, tmp_path / "c.ckpt")
    with pytest.raises(FileNotFoundError, match="absent"):
        io.load_checkpoint(tmp_path / "absent.ckpt")
    with pytest.raises(TypeError, match="storage_options"):
        io.save_checkpoint({}, tmp_path / "d.ckpt", storage_options={"key": "k"})
    with pytest.raises(TypeError, match="must be a LightningModule"):
        load_from_checkpoint(tmp_path / "c.ckpt", Model)


class Norm(enum.Enum):
    PRE = 1
    POST = 2


@dataclasses.dataclass(frozen=True)
class Shape:
    norm: Norm
    activation: object


def own_function():
    pass


class Configured(Model):
    def __init__(self, hook=own_function, head=None, **others):
        super().__init__()
        self.save_hyperparameters()


def saved(model, path, **options):
    trainer = trainer_for(1, **plugin(), **options)
    trainer.strategy.connect(model)
    trainer.save_checkpoint(path)
    return path


def test_ordinary_hyperparameters_come_back(path):
    given = {
        "hook": nn.functional.gelu,
        "shape": Shape(Norm.POST, nn.ReLU),
        "arguments": argparse.Namespace(root=Path("/data"), dtype=torch.bfloat16, sizes=(1, 2)),
        "config": OmegaConf.create({"a": 1, "inner": {"b": "${a}"}}).inner,
        "nested": [AttributeDict(optimizer=torch.optim.Adam)],
    }
    factory = functools.partial(torch.optim.SGD, lr=0.5)
    found = load_from_checkpoint(Configured, saved(Configured(**given, make=factory), path), head=3)
    make = found.hparams.pop("make")
    assert (make.func, make.keywords) == (factory.func, factory.keywords)
    assert found.hparams == given | {"head": 3, "width": 4}
    assert type(found.hparams.config) is DictConfig and found.hparams.nested[0].optimizer
    assert ckpt.load(path, only="*/config")["hyper_parameters"] == {"config": {"b": 1}}


class Hydra(Training, L.LightningModule):
    def __init__(self, config):
        super().__init__()
        self.save_hyperparameters(config)
        self.build(config.net.width)


def test_a_config_may_be_the_only_argument(path):
    model = Hydra(OmegaConf.create({"net": {"width": 6}}))
    found = load_from_checkpoint(Hydra, saved(model, path))
    assert found.hparams == model.hparams
    assert_same(found.state_dict(), model.state_dict())


def test_what_would_need_a_pickle_must_be_passed_again(path):
    with pytest.warns(ckpt.SaveWarning, match="hyper_parameters/head/0, hyper_parameters/hook"):
        saved(Configured(head=[nn.Identity()]), path)
    with pytest.raises(ckpt.MismatchError, match=r"arguments: head$"):
        load_from_checkpoint(Configured, path)
    assert load_from_checkpoint(Configured, path, head=1).hparams.hook is own_function
    with pytest.warns(ckpt.SaveWarning):
        saved(Configured(hook=lambda: 1), path)
    with pytest.raises(ckpt.MismatchError, match=r"arguments: hook$"):
        load_from_checkpoint(Configured, path)


def test_a_data_module(path):
    class Data(L.LightningDataModule):
        def __init__(self, norm: Norm):
            super().__init__()
            self.save_hyperparameters()

    trainer = trainer_for(1, **plugin())
    trainer.strategy.connect(Model())
    trainer.datamodule = Data(Norm.POST)
    trainer.save_checkpoint(path)
    assert load_from_checkpoint(Data, path).hparams.norm is Norm.POST


def test_the_package_under_its_other_name(tmp_path):
    import pytorch_lightning as pl

    class Other(Training, pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.build(4)

    saving = pl.callbacks.ModelCheckpoint(tmp_path)
    trainer_for(1, saving, package=pl, **plugin()).fit(model := Other(), batches())
    assert os.path.isdir(saving.best_model_path)
    found = load_from_checkpoint(Other, saving.best_model_path)
    assert_same(found.state_dict(), model.state_dict())


@in_both_modes
def test_a_url(store, background, forgotten):
    url = "s3://bucket/run/epoch=1.ckpt"
    trainer = fit(2, **plugin(background)).trainer
    for _ in range(2):
        trainer.save_checkpoint(url)
    assert_same(fit(3, resume=url, seed=1, **plugin()).final, fit(3).final)
    trainer.strategy.remove_checkpoint(url)
    assert forgotten == [url] * 3
    with pytest.raises(FileNotFoundError):
        load_from_checkpoint(Model, url)


def test_the_manuals_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left = recipes.run("CheckpointIO", Model=Model, loader=batches())
    assert_same(left["model"].state_dict(), left["trainer"].model.state_dict())


class Launched(LightningEnvironment):
    creates_processes_externally = True

    def local_rank(self):
        return dist.get_rank()


def sharded(background=False, strategy=None):
    size = dist.get_world_size()
    return {
        "strategy": strategy or ModelParallelStrategy(size, tensor_parallel_size=1),
        "devices": size,
        "use_distributed_sampler": False,
        "plugins": [Launched(), CheckpointIO(background=background)],
    }


def fit_shards_until_killed(rank, folder):
    saving = ModelCheckpoint(folder, save_last=True)
    fit(3, dying_in_epoch(2, background=True), saving, **sharded(background=True))


def resume_shards(rank, folder, onward):
    """Returns the state that the run starts from."""
    first = []

    def note(_, model):
        model.on_train_end()
        first.append(model.final)

    saving = ModelCheckpoint(onward, save_last=True)
    options = {"resume": folder / "last.ckpt", "seed": 1, **sharded()}
    resumed = fit(3, saving, LambdaCallback(on_train_start=note), **options)
    if dist.get_world_size() == 2:
        assert_same(resumed.final, fit(3, **sharded()).final)
    return first[0]


def test_a_sharded_run_killed_in_a_save_resumes_exactly_and_on_other_ranks(tmp_path):
    folder = tmp_path / "killed"
    killed_ranks(2, fit_shards_until_killed, folder)
    assert names(folder) == [".epoch=2-step=6.ckpt.unfinished", "epoch=1-step=4.ckpt", "last.ckpt"]
    assert listing(folder / "last.ckpt")["state_dict/net.2.bias"]["kind"] == "sharded"
    state, _ = ranks.on_ranks(2, resume_shards, folder, tmp_path / "two")
    assert state[2] == 2
    for other in ranks.on_ranks(3, resume_shards, folder, tmp_path / "three"):
        assert_same(other, state)
    whole = load_from_checkpoint(Model, folder / "last.ckpt").state_dict()
    assert {name: tensor.tolist() for name, tensor in whole.items()} == state[0]


def replicas(rank, folder, resume):
    """Returns the state that the run starts from, and the one that it ends with."""

    def note(_, model):
        model.on_train_end()
        first.append(model.final)

    first, options = [], sharded(True, L.pytorch.strategies.DDPStrategy())
    callbacks = ModelCheckpoint(folder, save_last=True), LambdaCallback(on_train_start=note)
    model = fit(3 if resume else 2, *callbacks, resume=resume, seed=bool(resume), **options)
    return first[0], model.final


def test_two_replicas_resume_on_three(tmp_path):
    (_, saved), _ = ranks.on_ranks(2, replicas, tmp_path, None)
    for first, _ in ranks.on_ranks(3, replicas, tmp_path, "last"):
        assert_same(first, saved)


class FirstFSDP(ckpt.lightning.FSDPStrategy):
    """Lightning's own wrapping needs a GPU."""

    def _setup_model(self, model):
        return FullyShardedDataParallel(model, device_id=torch.device("cpu"), use_orig_params=True)


def resume_with_other_strategies(rank, folder):
    def stock():
        return L.pytorch.strategies.ModelParallelStrategy(2, 1)

    def gathering():
        return ModelParallelStrategy(2, 1, save_distributed_checkpoint=False)

    def first_fsdp():
        return FirstFSDP(state_dict_type="sharded")

    Model.on_train_end = lambda self: setattr(self, "final", local_values(self))
    for before, after in [(stock, gathering), (first_fsdp, first_fsdp)]:
        saving = functools.partial(ModelCheckpoint, folder / before.__name__, save_last=True)
        fit(1, saving(), **sharded(strategy=before()))
        fit(2, saving(), resume="last", seed=1, **sharded(strategy=after()))
        resumed = fit(3, saving(), resume="last", seed=2, **sharded(strategy=after()))
        assert resumed.final == fit(3, **sharded(strategy=after())).final
        assert (folder / before.__name__ / "last.ckpt/manifest.json").exists()


def local_values(model):
    return [getattr(p, "to_local", p.detach)().tolist() for p in model.parameters()]


def test_stock_shards_a_gathered_state_and_the_first_fsdp(tmp_path):
    ranks.on_ranks(2, resume_with_other_strategies, tmp_path)
