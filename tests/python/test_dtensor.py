"""DTensors under gloo, checked against tensors that were never distributed."""

import contextlib
import dataclasses
import io
import itertools
import re
import runpy
import shutil
import signal
import subprocess
import sys
import warnings

import ckpt
import pytest
import torch
from ranks import on_ranks
from support import ROOT, assert_same, listing
from torch import nn


def whole(rows, columns=5):
    return torch.arange(float(rows * columns)).reshape(rows, columns)


def placements_on_a_grid(rank, folder):
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.placement_types import _StridedShard

    grid, line = init_device_mesh("cpu", (2, 2)), init_device_mesh("cpu", (4,))
    layouts = [
        (line, [Shard(0)]),
        (grid, [Shard(0), Shard(1)]),
        (grid, [Shard(0), Shard(0)]),
        (grid, [Replicate(), Shard(1)]),
        (grid, [Replicate(), Replicate()]),
        (grid, [_StridedShard(0, split_factor=2), Shard(0)]),
        (grid, [_StridedShard(0, split_factor=3), Replicate()]),
        (DeviceMesh("cpu", [1, 3]), [Shard(0)]),
    ]

    def tree(layouts, scale):
        return {
            f"{rows}-{index}": distribute_tensor(whole(rows) * scale, *layout, src_data_rank=None)
            for rows in (1, 6, 12)
            for index, layout in enumerate(layouts)
        }

    ckpt.save(folder / "grid", tree(layouts, 1))
    moved = layouts[1:] + layouts[:1]
    restored = ckpt.restore(folder / "grid", tree(moved, 0)).tree
    for name, expected in tree(moved, 1).items():
        assert_same(restored[name].to_local(), expected.to_local())

    def packed(scale, axis):
        local = distribute_tensor(whole(8, 4).byte() * scale, line, [Shard(axis)]).to_local()
        return DTensor.from_local(local.view(torch.float4_e2m1fn_x2), line, [Shard(axis)])

    ckpt.save(folder / "packed", packed(1, 0))
    ckpt.restore(folder / "packed", columns := packed(0, 1))
    assert_same(columns.to_local().view(torch.uint8), whole(8, 4).byte()[:, rank : rank + 1])

    def term(mesh, *placements):
        return DTensor.from_local(torch.full((4,), rank + 1.0), mesh, placements)

    partial = {"sum": term(grid, Partial(), Partial()), "mean": term(line, Partial("avg"))}
    ckpt.save(folder / "partial", partial)
    for refused in (term(line, Partial("max")), term(grid, Partial(), Shard(0))):
        with pytest.raises(ValueError, match=r"odd: the placement .*Partial"):
            ckpt.save(folder / "refused", {"odd": refused})
    uneven = DTensor.from_local(torch.ones(rank + 1), line, [Shard(0)], shape=(10,), stride=(1,))
    with pytest.raises(ValueError, match=r"odd: the placement .*ckpt\.Shard"):
        ckpt.save(folder / "refused", {"odd": uneven})


def test_placements_of_every_sort_hold_one_value_or_are_refused(tmp_path):
    on_ranks(4, placements_on_a_grid, tmp_path)
    loaded = ckpt.load(tmp_path / "grid")
    assert_same(loaded, {f"{rows}-{i}": whole(rows) for rows in (1, 6, 12) for i in range(8)})
    assert_same(
        ckpt.load(tmp_path / "partial"),
        {"sum": torch.full((4,), 10.0), "mean": torch.full((4,), 2.5)},
    )
    assert not (tmp_path / "refused").exists()


def strided_shards(rank, folder):
    """Each tensor is cut as FSDP or as distribute_tensor does. Returns the cases refused."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.placement_types import _StridedShard

    grid = init_device_mesh("cpu", (3, 2))
    nested = [_StridedShard(0, split_factor=2), Shard(0)]

    def as_fsdp(value):
        local = distribute_tensor(value, grid, [Replicate(), Shard(0)], src_data_rank=None)
        local = local.to_local()
        local = [*local.chunk(3), local[:0], local[:0]][grid.get_coordinate()[0]]
        return DTensor.from_local(local.clone(), grid, nested, shape=value.shape, stride=(5, 1))

    def distributed(*placements):
        return lambda value: distribute_tensor(value, grid, placements, src_data_rank=None)

    def literal(value):
        """As a view of a DTensor is."""
        tensor = distributed(*nested)(value)
        spec = dataclasses.replace(tensor._spec, use_strided_shard_as_shard_order=False)
        return DTensor(tensor.to_local(), spec, requires_grad=False)

    makers = {
        "fsdp": as_fsdp,
        "nested": distributed(*nested),
        "literal": literal,
        "alone": distributed(_StridedShard(0, split_factor=4), Shard(1)),
    }
    tree, refused = {}, []
    for (name, make), rows in itertools.product(makers.items(), (2, 7, 9, 11, 12, 14)):
        tensor = make(whole(rows))
        if name == "nested":
            try:
                ckpt.restore(folder / "whole", {str(rows): make(whole(rows))}, strict=False)
            except ValueError as error:
                assert "_StridedShard" in str(error)
                with pytest.raises(ValueError, match=r"odd: the placement .*_StridedShard"):
                    ckpt.save(folder / "refused", {"odd": tensor})
                refused.append(rows)
                continue
        tree.setdefault(name, {})[str(rows)] = tensor

    ckpt.save(folder / "strided", tree)
    for name, tensors in ckpt.load(folder / "strided").items():
        assert_same(tensors, {rows: tensor.full_tensor() for rows, tensor in tree[name].items()})
        for tensor in tree[name].values():
            tensor.to_local().zero_()
        ckpt.restore(folder / "whole", tree[name], strict=False)
        for rows, tensor in tree[name].items():
            assert_same(tensor.full_tensor(), whole(int(rows)))
    return refused


def test_an_uneven_strided_shard_is_what_full_tensor_gives_or_is_refused(tmp_path):
    """distribute_tensor cuts some sizes into shards that full_tensor itself cannot put together."""
    ckpt.save(tmp_path / "whole", {str(rows): whole(rows) for rows in range(1, 15)})
    refused, *others = on_ranks(6, strided_shards, tmp_path)
    assert others == [refused] * 5
    assert 7 in refused
    assert 12 not in refused


def job(seed, mesh_shape=None):
    """A layer of 5 rows leaves uneven shards, and one of 1 row empty ones."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import parallel

    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 10), nn.Linear(10, 5), nn.Linear(5, 1), nn.Linear(5, 1))
    model[3].weight = model[2].weight
    if mesh_shape:
        mesh = init_device_mesh("cpu", mesh_shape, mesh_dim_names=("data", "tensor"))
        if mesh_shape[1] > 1:
            styles = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
            parallel.parallelize_module(model, mesh["tensor"], styles)
        fully_shard(model, mesh=mesh["data"])
    return {"model": model, "optimizer": torch.optim.AdamW(model.parameters(), foreach=False)}


def step(tree):
    for parameter in tree["model"].parameters():
        parameter.grad = parameter.detach() * 3
    tree["optimizer"].step()
    return tree


def tensors_of(tree):
    return tree["model"].state_dict(), tree["optimizer"].state_dict()["state"]


def reshard_and_step(rank, source, mesh_shape, destination):
    tree = job(99, mesh_shape)
    ckpt.restore(source, tree)
    for parameter, slots in tree["optimizer"].state.items():
        assert slots["exp_avg"].placements == parameter.placements
    ckpt.save(destination, step(tree))


def test_fsdp_with_tensor_parallelism_trains_as_one_process_does(tmp_path):
    expected = step(job(0))
    ckpt.save(tmp_path / "0", expected)
    for number, mesh_shape in enumerate([(2, 2), (3, 1)], 1):
        source, destination = tmp_path / str(number - 1), tmp_path / str(number)
        on_ranks(mesh_shape[0] * mesh_shape[1], reshard_and_step, source, mesh_shape, destination)
        found, expected = ckpt.restore(destination, job(1)).tree, step(expected)
        torch.testing.assert_close(tensors_of(found), tensors_of(expected), rtol=1e-6, atol=0)
        variables = listing(destination)
        assert variables["model/0.weight"]["kind"] == "sharded"
        assert ("model/2.weight" in variables) != ("model/3.weight" in variables)


EXAMPLE = str(ROOT / "examples" / "fsdp2.py")


def resume_example(rank, folder, steps):
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        warnings.simplefilter("ignore", ckpt.RestoreWarning)
        runpy.run_path(EXAMPLE)["train"](folder, "tiny", steps, 2)
    return output.getvalue().splitlines()


def test_the_example_resumes_bit_for_bit_on_any_number_of_ranks(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    rendezvous = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    example = [EXAMPLE, tmp_path, "--model", "tiny", "--steps", "4"]
    unbroken = subprocess.check_output([*torchrun, *rendezvous, *example], text=True).splitlines()
    assert re.fullmatch(r"saved step 2: state \w{16}", unbroken[2])
    restored = unbroken[2].replace("saved", "restored")
    shutil.rmtree(tmp_path / "step-4")

    previous = signal.getsignal(signal.SIGTERM)
    assert resume_example(0, tmp_path, 2) == [restored]
    signal.signal(signal.SIGTERM, previous)
    assert on_ranks(3, resume_example, tmp_path, 2)[0] == [restored]
    assert on_ranks(2, resume_example, tmp_path, 4)[0] == [restored, *unbroken[3:]]
