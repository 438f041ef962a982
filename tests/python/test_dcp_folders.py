"""The folders of torch.distributed.checkpoint read as sharded variables, in each variant."""

import shutil

import ckpt
import pytest
import torch
import torch.distributed.checkpoint as dcp
from ranks import on_ranks
from support import listing
from torch import nn
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch_files import assert_same, command

WHOLE = torch.arange(70.0).view(7, 10)
PLAIN = {"step": 7, "name": "run", "rates": [0.1, 0.2], "groups": [{"lr": 1e-3}, {"lr": None}]}


def sharded_job(seed):
    from torch.distributed.fsdp import fully_shard

    torch.manual_seed(seed)
    model = fully_shard(nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 2)))
    return model, torch.optim.AdamW(model.parameters(), lr=0.1)


def train(model, optimizer):
    optimizer.zero_grad()
    model(torch.ones(5)).sum().backward()
    optimizer.step()


def gathered(model, optimizer):
    return {
        name: [each.full_tensor().detach().numpy() for each in (p, optimizer.state[p]["exp_avg"])]
        + [optimizer.state[p]["step"].item(), optimizer.param_groups[0]["lr"]]
        for name, p in model.named_parameters()
    }


def save_variants(rank, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    grid = init_device_mesh("cpu", (2, 2))
    tensors = {
        "grid": distribute_tensor(WHOLE, grid, [Shard(0), Shard(1)]),
        "columns": distribute_tensor(WHOLE.bfloat16(), grid, [Replicate(), Shard(1)]),
        "few": distribute_tensor(WHOLE[:1], grid, [Shard(0), Shard(0)]),
        "scalar": torch.tensor(3),
    }
    state = {"model": tensors | {"turned": WHOLE.t(), "empty": torch.ones(0, 2)}} | PLAIN
    writer = dcp.FileSystemWriter
    dcp.save(state, checkpoint_id=folder / "usual")
    dcp.save(state, checkpoint_id=folder / "apart", use_collectives=False)
    dcp.save(state, storage_writer=writer(folder / "zstd", _extensions=[ZStandard()]))
    images = writer(folder / "images", serialization_format=SerializationFormat.SAFETENSORS)
    dcp.save({"model": tensors} | PLAIN, storage_writer=images)
    shards = dcp.HuggingFaceStorageWriter(str(folder / "shards"), save_distributed=True)
    dcp.save(tensors, storage_writer=shards)

    model, optimizer = sharded_job(0)
    train(model, optimizer)
    optimizer.param_groups[0]["lr"] = 0.05
    weights, slots = get_state_dict(model, optimizer)
    dcp.save({"model": weights, "optimizer": slots}, checkpoint_id=folder / "fsdp")
    return gathered(model, optimizer)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dcp")
    return folder, on_ranks(4, save_variants, folder)[0]


def by_name(tree):
    return dict(sorted(tree.items()))


@pytest.mark.parametrize("variant", ["usual", "apart", "zstd", "images", "shards"])
def test_each_variant_gives_the_whole_state(variant, saved):
    loaded = ckpt.load(saved[0] / variant)
    tensors = {
        "grid": WHOLE,
        "columns": WHOLE.bfloat16(),
        "few": WHOLE[:1],
        "scalar": torch.tensor(3),
    }
    if variant not in ("images", "shards"):
        tensors |= {"turned": WHOLE.t(), "empty": torch.ones(0, 2)}
    assert_same(by_name(loaded if variant == "shards" else loaded.pop("model")), by_name(tensors))
    assert variant == "shards" or loaded == PLAIN
    command("ckpt-inspect", saved[0] / variant, "--verify")


def test_chunks_are_the_components_of_sharded_variables(saved):
    found = listing(saved[0] / "usual")
    assert [found[f"model/{name}"]["kind"] for name in ("grid", "scalar")] == ["sharded", "plain"]


def resume(rank, path):
    model, optimizer = sharded_job(1)
    ckpt.restore(path, {"model": model, "optimizer": optimizer}, group=ckpt.WORLD)
    found = gathered(model, optimizer)
    train(model, optimizer)
    return found


def test_fsdp2_saved_on_4_ranks_resumes_on_3(saved):
    folder, expected = saved
    for found in on_ranks(3, resume, folder / "fsdp"):
        assert_same(found, expected)


def test_a_file_of_torch_save_resumes_on_3_ranks(path):
    model = nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 2))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.3)
    train(model, optimizer)
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
    expected = {
        name: [p.detach().numpy(), optimizer.state[p]["exp_avg"].numpy(), 1.0, 0.3]
        for name, p in model.named_parameters()
    }
    for found in on_ranks(3, resume, path):
        assert_same(found, expected)


@pytest.mark.parametrize(
    ("variant", "file", "keep", "words"),
    [
        ("usual", "__1_0.distcp", None, "__1_0.distcp is missing"),
        ("usual", "__2_0.distcp", 900, "__2_0.distcp is cut short"),
        ("usual", ".metadata", 900, r"\.metadata: its pickle is damaged"),
        ("apart", "__1.metadata", None, "a file may be missing"),
        ("shards", "shard-00002-model-00001-of-00001.safetensors", None, "a file may be missing"),
    ],
)
def test_a_missing_or_short_file_is_named(variant, file, keep, words, saved, path):
    shutil.copytree(saved[0] / variant, path)
    if keep:
        (path / file).write_bytes((path / file).read_bytes()[:keep])
    else:
        (path / file).unlink()
    with pytest.raises(ckpt.DamagedError, match=words):
        ckpt.load(path)


def test_a_changed_value_is_damage(saved, path):
    shutil.copytree(saved[0] / "usual", path)
    file, row = path / "__3_0.distcp", WHOLE[4, 5:].numpy().tobytes()
    file.write_bytes(file.read_bytes().replace(row, row[::-1]))
    with pytest.raises(ckpt.DamagedError, match=r"model/grid.*__3_0\.distcp.*checksum"):
        ckpt.load(path)


def test_a_folder_without_its_hidden_metadata_says_so(saved, path):
    shutil.copytree(saved[0] / "usual", path, ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(ckpt.FormatError, match=r"hidden file \.metadata"):
        ckpt.load(path)
