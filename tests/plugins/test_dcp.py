"""torch.distributed.checkpoint, with our storage in place of its own."""

import argparse
import contextlib
import dataclasses
import enum
import io
import os
import pickle
import sys
import types
import warnings
from datetime import timedelta
from pathlib import Path

import ckpt
import ckpt.dcp
import numpy as np
import pytest
import ranks
import recipes
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ckpt._trees._classes import registered
from ckpt.dcp import Reader, Writer
from killing import die_while_saving, killed_ranks
from support import assert_same, flip_a_bit, listing
from torch.distributed._shard.sharded_tensor import Shard as LocalShard
from torch.distributed._shard.sharded_tensor import ShardedTensor, ShardMetadata
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_loader import _load_state_dict_from_keys
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

ranks.preload("ckpt.dcp", "torch.distributed.checkpoint.state_dict")
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def save(path, state, **options):
    return dcp.save(state, storage_writer=Writer(path), **options)


def load(path, state, **options):
    dcp.load(state, storage_reader=Reader(path), **options)
    return state


def failure(call, *arguments, **options):
    with pytest.raises(dcp.CheckpointException) as caught:
        call(*arguments, **options)
    return {rank: error for rank, (error, _) in caught.value.failures.items()}


class Phase(enum.Enum):
    WARM = 1
    COOL = 2


@dataclasses.dataclass
class Settings:
    phase: Phase
    widths: list


def values():
    return {
        "model": {"fc.weight": torch.arange(6.0).reshape(2, 3).T, "none": torch.ones(0, 2)},
        "groups": [{"lr": 0.1 * n, "betas": (0.9, 0.99)} for n in range(20)],
        "mixed": [None, torch.tensor(3, dtype=torch.bfloat16), "text"],
        "rng": (1, np.arange(4, dtype="u4"), torch.ones(2)),
        "losses": [0.5] * 40,
        "arguments": argparse.Namespace(root=Path("/data"), big=2**70),
        "value": None,
        "a/b": b"\0",
        "a": {"b": {1, 2}},
    }


def test_values_are_stored_plainly_and_load_as_they_were(path):
    save(path, values())
    assert {"model/fc.weight", "groups/19/lr", "mixed/1", "losses"} <= listing(path).keys()
    assert_same(ckpt.load(path), values())
    target = values() | {"losses": [], "rng": (0, np.zeros(9)), "arguments": None, "value": 5}
    target["model"]["fc.weight"].zero_()
    target["groups"][19] = {"lr": 0, "betas": None}
    assert_same(load(path, target), values())


def test_a_list_keeps_the_places_of_its_empty_dicts(path):
    save(path, {"x": [{}, {"n": 1}]})
    assert ckpt.load(path) == {"x": [{}, {"n": 1}]}


def test_the_keys_are_those_of_dcps_own_storage(path, tmp_path):
    dcp.save(values(), checkpoint_id=tmp_path / "stock")
    stock = dcp.FileSystemReader(tmp_path / "stock").read_metadata()
    save(path, values())
    ours = Reader(path).read_metadata()
    assert ours.planner_data == stock.planner_data
    for key, described in stock.state_dict_metadata.items():
        assert type(ours.state_dict_metadata[key]) is type(described)
    whole = _load_state_dict_from_keys(storage_reader=Reader(path))
    assert_same(whole, _load_state_dict_from_keys(checkpoint_id=tmp_path / "stock"))


def test_a_class_of_ones_own_comes_back_if_it_is_registered(path, monkeypatch):
    save(path, {"settings": Settings(Phase.COOL, [1, 2]), "log": io.BytesIO(b"x")})
    with pytest.warns(ckpt.RestoreWarning, match="no test_dcp.(Phase|Settings)"):
        state = load(path, {"settings": Settings(Phase.WARM, []), "log": io.BytesIO()})
    assert state["settings"] == {"phase": 2, "widths": [1, 2]}
    assert state["log"].read() == b"x"

    monkeypatch.setitem(registered, Phase, None)
    ckpt.register(Phase, lambda phase: phase.name, Phase.__getitem__)
    save(path, {"phase": Phase.COOL})
    assert load(path, {"phase": Phase.WARM}) == {"phase": Phase.COOL}


def test_a_state_that_is_not_flattened(path):
    options = {"flatten_state_dict": False, "flatten_sharded_tensors": False}
    saved = {"inner": {"w": torch.ones(2), "n": 1}, "list": [torch.ones(1)], "w": torch.ones(3)}
    save(path, saved, planner=dcp.DefaultSavePlanner(**options))
    state = {"inner": None, "list": [], "w": torch.zeros(3)}
    assert_same(load(path, state, planner=dcp.DefaultLoadPlanner(**options)), saved)


def test_a_load_takes_some_keys_converts_dtypes_and_reads_other_checkpoints(path):
    ckpt.save(path, {"a": {"w": torch.ones(2), "x": np.full(2, 2.0)}, "b": torch.ones(1), "n": 4})
    state = load(path, {"a": {"w": torch.zeros(2).half(), "x": torch.zeros(2)}, "n": 0})
    assert_same(state, {"a": {"w": torch.ones(2).half(), "x": torch.full([2], 2.0)}, "n": 4})


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


class OneAtATime(dcp.DefaultLoadPlanner):
    """It has one buffer for all tensors, and unpickles values itself."""

    buffer = torch.zeros(100, dtype=torch.float64)

    def resolve_tensor(self, item):
        return self.buffer[: item.lengths.numel()].view(item.lengths)

    def commit_tensor(self, item, tensor):
        super().resolve_tensor(item).copy_(tensor / 2)

    def load_bytes(self, item, value):
        super().load_bytes(item, value)


class Doubling(dcp.DefaultSavePlanner):
    def transform_object(self, item, value):
        return super().transform_object(item, value * 2)


def test_custom_planners_are_obeyed(path, monkeypatch):
    monkeypatch.setattr("ckpt._plugins._dcp_read.STAGED_BYTES", 16)
    tensors = {name: torch.rand(3) for name in "abc"}
    save(path, tensors | {"n": 2}, planner=Doubling())
    state = {name: torch.zeros(3) for name in "abc"} | {"n": 0}
    assert_same(load(path, state, planner=OneAtATime()), tensors | {"n": 4})


@pytest.mark.parametrize("planner", [dcp.DefaultLoadPlanner, OneAtATime])
def test_a_stored_pickle_stays_bytes(path, tmp_path, planner):
    torch.save(Trap(tmp_path / "ran"), data := io.BytesIO())
    ckpt.save(path, {"x": data.getvalue()})
    assert load(path, {"x": None}, planner=planner()) == {"x": data.getvalue()}
    assert not (tmp_path / "ran").exists()


def test_mistakes_are_named(path, tmp_path):
    assert "loader/x: a value of type object" in str(
        failure(save, path, {"loader": {"x": object()}})
    )
    assert "a/b: DCP would pickle" in str(failure(save, path, {"a": {"b": (torch.Generator(),)}}))
    assert not path.exists()
    assert str(path) in str(failure(load, path, {"w": torch.ones(1)})[0])
    assert "checkpoint_id" in str(failure(save, None, {"n": 1}))
    with pytest.raises(ValueError, match="compress"):
        Writer(path, compress="gzip")

    marker = np.arange(100.0)
    writer = Writer(compress="none", metadata={"run": "7"}, overwrite=False)
    dcp.save({"w": torch.tensor(marker)}, storage_writer=writer, checkpoint_id=path)
    assert ckpt.metadata(path) == {"run": "7"}
    again = pickle.loads(pickle.dumps(writer))
    assert type(failure(dcp.save, {"n": 1}, storage_writer=again)[0]) is FileExistsError
    assert "Size mismatch" in str(failure(load, path, {"w": torch.ones(1)}))
    assert "Missing key" in str(failure(load, path, {"v": torch.ones(1)}))
    flip_a_bit(path, marker)
    assert type(failure(load, path, {"w": torch.ones(100)})[0]) is ckpt.DamagedError

    dcp.save({"n": 1}, checkpoint_id=tmp_path / "stock")
    assert "DCP's own format" in str(failure(save, tmp_path / "stock", {"n": 2}))


def test_tied_targets_of_different_values_are_reported(path):
    save(path, {"a": torch.ones(2), "b": torch.zeros(2)})
    with pytest.warns(ckpt.RestoreWarning, match="tied.*: b"):
        load(path, dict.fromkeys("ab", torch.empty(2)))


class Job:
    """A small language model with tied embeddings, under FSDP2."""

    def __init__(self, seed):
        torch.manual_seed(seed)
        self.model = torch.nn.Sequential(
            torch.nn.Embedding(11, 8),
            torch.nn.TransformerEncoderLayer(8, 2, 1, dropout=0, batch_first=True),
            torch.nn.Linear(8, 11),
        )
        self.model[2].weight = self.model[0].weight
        if dist.is_initialized():
            fully_shard(self.model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
        self.optimizer, self.step = torch.optim.AdamW(self.model.parameters(), 0.01), 0

    def train(self, steps):
        while self.step < steps:
            self.step += 1
            seeded = torch.Generator().manual_seed(10 * self.step + dist.get_rank())
            tokens = torch.randint(11, (2, 5), generator=seeded)
            torch.nn.functional.cross_entropy(self.model(tokens).mT, tokens.roll(1)).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.optimizer.param_groups[0]["lr"] *= 0.9

    def state_dict(self):
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optimizer": optimizer, "step": self.step}

    def load_state_dict(self, state):
        own = {"model_state_dict": state["model"], "optim_state_dict": state["optimizer"]}
        set_state_dict(self.model, self.optimizer, **own)
        self.step = state["step"]

    def gathered(self):
        def whole(tensor):
            return getattr(tensor, "full_tensor", tensor.clone)().numpy().tolist()

        return torch.utils._pytree.tree_map_only(torch.Tensor, whole, self.state_dict())


def train_until_killed(rank, path):
    job, background = Job(0), dist.new_group(backend="gloo")
    job.train(2)
    saving = dcp.async_save({"job": job}, storage_writer=Writer(path), process_group=background)
    job.train(3)
    saving.result()
    die_while_saving()
    save(path, {"job": job})


def resume_and_compare(rank, path):
    unbroken, resumed = Job(0), Job(1)
    load(path, {"job": resumed})
    at_first = resumed.gathered()
    for job in (unbroken, resumed):
        job.train(4)
    assert_same(resumed.gathered(), unbroken.gathered())
    return at_first


def resume(rank, path):
    return load(path, {"job": Job(1)})["job"].gathered()


def test_a_job_killed_in_a_save_resumes_exactly_and_on_other_ranks(path):
    killed_ranks(2, train_until_killed, path)
    assert len(list(path.glob("*.h5"))) > 2, "the second save had begun to write"
    saved, _ = ranks.on_ranks(2, resume_and_compare, path)
    assert saved["step"] == 2
    for state in [*ranks.on_ranks(3, resume, path), resume(0, path)]:
        assert_same(state, saved)

    assert listing(path)["job/model/0.weight"]["aliases"] == ["job/model/2.weight"]
    job = Job(2)
    ckpt.restore(path, {"job": {"model": job.model, "optimizer": job.optimizer, "step": 0}})
    assert_same(job.gathered(), saved | {"step": 0})


class FailsLate(dcp.DefaultSavePlanner):
    def finish_plan(self, plan):
        if dist.get_rank() == 1:
            raise KeyError("no plan")
        return plan


def groups_and_failures(rank, folder):
    def state(n):
        mesh = init_device_mesh("cpu", (3,))
        whole = torch.arange(8.0).reshape(2, 4) + n
        placements = {"rows": Shard(0), "columns": Shard(1), "copies": Replicate()}
        tensors = {key: distribute_tensor(whole, mesh, [p]) for key, p in placements.items()}
        return tensors | {"n": n, "own": {str(rank): [rank] * rank}}

    for n in range(3):
        save(folder / "cached", state(n), planner=dcp.DefaultSavePlanner(enable_plan_caching=True))
    assert ckpt.load(folder / "cached")["own"] == {"0": [], "1": [1], "2": [2, 2]}
    loaded = load(folder / "cached", state(9))
    for key in ("rows", "columns", "copies"):
        assert_same(loaded[key].to_local(), state(2)[key].to_local())

    bad = state(5) | {f"x{rank}": object() if rank == 2 else 0}
    assert "x2: a value" in str(failure(save, folder / "cached", bad)[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ckpt._plugins._dcp_group.ARRIVAL_TIMEOUT", timedelta(seconds=0.2))
        errors = failure(save, folder / "cached", state(5), planner=FailsLate())
    assert [type(errors[r]) for r in range(3)] == [TimeoutError, KeyError, TimeoutError]
    with pytest.raises(ValueError, match="use_collectives"):
        save(folder / "cached", state(5), use_collectives=False)
    assert ckpt.load(folder / "cached")["n"] == 2

    pair = dist.new_group([1, 2])
    if rank:
        save(folder / "pair", {"x": {"y": 2} if rank == 2 else None}, process_group=pair)
        assert ckpt.load(folder / "pair") == {"x": None, "x.y": 2}
    else:
        save(folder / "alone", {"n": 7}, no_dist=True)

    groups = [dist.new_group(backend="gloo") for _ in range(2)]
    saves = [
        dcp.async_save(state(n), storage_writer=Writer(folder / str(n)), process_group=groups[n])
        for n in range(2)
    ]
    ckpt.save(folder / "2", state(2), group=ckpt.WORLD)
    for saving in saves:
        saving.result()
    assert [ckpt.load(folder / str(n))["rows"][0, 0] for n in range(3)] == [0, 1, 2]


def test_groups_cached_plans_failures_and_saves_at_once(tmp_path):
    ranks.on_ranks(3, groups_and_failures, tmp_path)
    assert ckpt.load(tmp_path / "alone") == {"n": 7}


def several_shards(rank, path):
    def tensor(whole):
        places = {
            at: ShardMetadata([at], [2], f"rank:{rank}/cpu") for at in (2 * rank, 4 + 2 * rank)
        }
        shards = [LocalShard(whole[at : at + 2], place) for at, place in places.items()]
        return ShardedTensor._init_from_local_shards(shards, 8)

    save(path, {"w": tensor(torch.arange(8.0))})
    load(path, {"w": tensor(found := torch.zeros(8))})
    return found.tolist()


def test_a_rank_may_hold_several_shards_of_a_tensor(path):
    assert ranks.on_ranks(2, several_shards, path)[1] == [0, 0, 2, 3, 0, 0, 6, 7]
    assert_same(ckpt.load(path), {"w": torch.arange(8.0)})


def test_a_folder_of_dcps_own_is_read_as_data(path, tmp_path):
    saved = {"a": {"w": torch.rand(2, 3), "betas": (0.9, 0.99), "list": [{"n": 1}]}}
    dcp.save(saved | {"trap": Trap(tmp_path / "ran")}, checkpoint_id=path)
    state = {"a": {"w": torch.zeros(2, 3), "betas": None, "list": [{"n": 0}]}}
    with warnings.catch_warnings(action="ignore", category=ckpt.RestoreWarning):
        assert_same(load(path, state), saved)
        with contextlib.suppress(dcp.CheckpointException):
            load(path, {"trap": None})
    assert not (tmp_path / "ran").exists()


def test_a_url(store, forgotten):
    saving = dcp.async_save(values(), storage_writer=Writer("s3://bucket/run/step 1"))
    saving.result()
    assert forgotten == ["s3://bucket/run/step 1"]
    assert_same(load("s3://bucket/run/step 1", values() | {"losses": []}), values())


def test_the_manuals_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = recipes.run('Reader("run/latest")', model=torch.nn.Linear(2, 2))["state"]
    assert_same(ckpt.load("run/latest/", only="model")["model"], dict(state["model"]))


class TitanManager:
    """What the recipe uses of torchtitan's CheckpointManager, which has too many dependencies."""

    Config = dataclasses.make_dataclass("Config", [], kw_only=True, slots=True)
    pg, _storage = None, os.path

    def _flattened_model_states_sd(self, states):
        return {k: v for k, v in states.items() if k != "model"} | states["model"].state_dict()

    def _is_resumable_checkpoint(self, folder):
        return os.path.isfile(f"{folder}/.metadata")


def test_the_recipe_for_torchtitan_on_a_stand_in(tmp_path, monkeypatch):
    module = types.SimpleNamespace(CheckpointManager=TitanManager)
    monkeypatch.setitem(sys.modules, "torchtitan.components.checkpointer.dcp", module)
    manager = recipes.run("torchtitan")["Checkpointer"]()
    saved = torch.nn.Linear(2, 2).state_dict()
    manager.dcp_save(saved, tmp_path / "step-1", async_mode="disabled")
    manager.dcp_save(saved, tmp_path / "step-2", async_mode="async").result()
    assert not manager._is_resumable_checkpoint(tmp_path / "step-3")
    for step in tmp_path.iterdir():
        assert manager._is_resumable_checkpoint(step)
        manager._load_checkpoint({"model": (model := torch.nn.Linear(2, 2))}, step, from_hf=False)
        assert_same(model.state_dict(), saved)
