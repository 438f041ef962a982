"""ZeRO and the first FSDP on other numbers of ranks, and trees that differ between ranks."""

import itertools
import math
from unittest import mock

import ckpt
import numpy as np
import pytest
import torch
import torch.distributed as dist
from ckpt._frameworks._placements import flat_boxes
from ranks import on_ranks
from support import assert_same, listing
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision, ShardingStrategy
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

X = torch.linspace(-1, 1, 24).view(2, 3, 4)


@pytest.mark.parametrize("shape", [(), (5,), (3, 4), (2, 1, 3, 2)])
def test_boxes_hold_a_range_of_elements_in_order(shape):
    whole = np.arange(math.prod(shape)).reshape(shape)
    for start, stop in itertools.combinations_with_replacement(range(whole.size + 1), 2):
        boxes = [
            map(slice, at, np.add(at, size, dtype=int)) if at else ()
            for at, size in flat_boxes(shape, start, stop)
        ]
        assert [n for box in boxes for n in np.ravel(whole[tuple(box)])] == [*range(start, stop)]


def job(way, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Conv1d(3, 5, 2), nn.BatchNorm1d(5), nn.Linear(3, 3), nn.Linear(3, 3))
    model[3].weight = model[2].weight
    if way == "zero":
        from torch.distributed.optim import ZeroRedundancyOptimizer

        optimizer = ZeroRedundancyOptimizer(
            model.parameters(), torch.optim.Adam, lr=0.1 / seed, eps=0.1
        )
    else:
        if way != "plain":
            model = FullyShardedDataParallel(
                model,
                device_id=torch.device("cpu"),
                use_orig_params=way != "flat",
                auto_wrap_policy=ModuleWrapPolicy([nn.Conv1d]),
                sharding_strategy=ShardingStrategy["NO_SHARD" if way == "whole" else "FULL_SHARD"],
            )
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1 / seed, eps=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def train(tree, steps):
    losses = []
    for _ in range(steps):
        tree["optimizer"].zero_grad()
        (loss := tree["model"](X).sub(1).square().mean()).backward()
        tree["optimizer"].step()
        tree["scheduler"].step()
        losses.append(loss.item())
    return losses


def look(tree):
    """A forward pass alone leaves FSDP's root gathered."""
    tree["model"].eval()(X)
    tree["model"].train()


WAYS = ("zero", "original", "flat", "whole")


def save_each_way(rank, folder):
    for way in WAYS:
        train(tree := job(way, 1), 2)
        look(tree)
        with mock.patch.multiple(
            dist, all_gather=None, all_gather_into_tensor=None, broadcast=None
        ):
            ckpt.save(folder / way, tree)
        ckpt.restore(folder / way, fresh := job(way, 2))
        assert train(fresh, 3) == train(tree, 3), way

    torch.manual_seed(rank)
    precision = MixedPrecision(torch.bfloat16, buffer_dtype=torch.bfloat16)
    model = FullyShardedDataParallel(
        job("plain", 1)["model"], device_id="cpu", mixed_precision=precision
    )
    look({"model": model})
    ckpt.save(folder / "mixed", model)
    assert {each["dtype"] for each in listing(folder / "mixed").values()} == {"float32", "int64"}


def resume_each_way(rank, folder, expected):
    for saved, way in zip(WAYS, ("flat", "zero", "original", "flat"), strict=True):
        tree = job(way, 2)
        for _ in ("fresh", "used"):
            ckpt.restore(folder / saved, tree)
            assert train(tree, 3) == pytest.approx(expected, rel=1e-4), (saved, way)
            look(tree)


def test_sharded_optimizers_resume_on_other_ranks_and_in_each_others_place(tmp_path):
    expected = train(job("plain", 1), 5)[2:]
    on_ranks(2, save_each_way, tmp_path)
    on_ranks(3, resume_each_way, tmp_path, expected)
    for way in WAYS:
        assert listing(tmp_path / way)["optimizer/state/model/0.weight/exp_avg"]["shape"] == [
            5,
            3,
            2,
        ]
        sharded = listing(tmp_path / way)["model/0.weight"]["kind"] == "sharded"
        assert sharded == (way != "zero")
        ckpt.restore(tmp_path / way, alone := job("plain", 2))
        assert train(alone, 3) == pytest.approx(expected, rel=1e-4), way


class Loader:
    position = 10

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def uneven(rank, holder, seed):
    torch.manual_seed(seed)
    return {
        "ema": nn.Linear(2, 1) if rank == holder else None,
        "odd": [torch.ones(1)] if rank else 5,
    }


def save_uneven(rank, folder):
    for holder in (0, 1):
        ckpt.save(folder / str(holder), uneven(rank, holder, 1), group=ckpt.WORLD)
        found = ckpt.restore(folder / str(holder), uneven(rank, holder, 2), group=ckpt.WORLD).tree
        assert_same(found["odd"], uneven(rank, holder, 1)["odd"])
        if rank == holder:
            assert torch.equal(found["ema"].weight, uneven(rank, holder, 1)["ema"].weight)
        else:
            assert found["ema"] is None
    ckpt.save(folder / "equal", {"data": Loader()}, group=ckpt.WORLD)
    ckpt.restore(folder / "equal", {"data": Loader()})
    ckpt.save(folder / "own", {"data": ckpt.PerReplica(rank)}, group=ckpt.WORLD)
    sharded_subclass(rank, folder / "subclass")


def sharded_subclass(rank, path):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Shard
    from torch.testing._internal.two_tensor import TwoTensor

    def make(start):
        local = TwoTensor(torch.full((2, 3), start + rank), torch.full((2, 3), -start))
        return DTensor.from_local(local, mesh, [Shard(0)])

    mesh = init_device_mesh("cpu", (2,))
    ckpt.save(path, {"w": make(1.0)})
    ckpt.restore(path, {"w": (target := make(7.0))})
    assert_same(target.to_local().a, make(1.0).to_local().a)
    assert listing(path)["w/a"]["shape"] == [4, 3]


def test_what_only_some_ranks_hold_loads_and_a_loaders_position_is_warned_of(tmp_path):
    on_ranks(2, save_uneven, tmp_path)
    weights = uneven(0, 0, 1)["ema"].state_dict()
    for holder in "01":
        assert_same(ckpt.load(tmp_path / holder, only="ema"), {"ema": weights})
        with pytest.warns(ckpt.RestoreWarning, match="a container in their place: odd$"):
            assert_same(ckpt.load(tmp_path / holder), {"ema": weights, "odd": [torch.ones(1)]})
        report = ckpt.restore(tmp_path / holder, {"ema": (ema := nn.Linear(2, 1))}, strict=False)
        assert_same([ema.state_dict(), sorted(report.unconsumed)], [weights, ["odd", "odd/0"]])
    for name, target in {"equal": Loader(), "own": ckpt.PerReplica(0)}.items():
        with pytest.warns(ckpt.RestoreWarning, match="samples may repeat or be skipped"):
            ckpt.restore(tmp_path / name, {"data": target})
