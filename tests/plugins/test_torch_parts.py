"""Parts of a checkpoint with PyTorch and Transformers: fine-tuning, publishing and sampling."""

import itertools
import os
import warnings

import accelerate
import ckpt
import pytest
import ranks
import torch
import transformers
from ranks import on_ranks
from support import assert_same
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

ranks.preload("transformers.models.gpt2.modeling_gpt2")


def gpt(vocabulary):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 4}
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=vocabulary, **sizes, **ends)
    )


def trained(model, optimizer=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters())
    tokens = torch.arange(4)[None]
    model(tokens).logits.square().sum().backward()
    optimizer.step()
    return {"model": model, "optimizer": optimizer}


def whole(model):
    return {name: value.full_tensor() for name, value in model.state_dict().items()}


def grow_and_publish(rank, folder):
    torch.manual_seed(1)
    model = gpt(23)
    for module in (*model.transformer.h, model):
        fully_shard(module)
    expected, stored = whole(model), ckpt.load(folder / "hub", framework="torch")
    report = ckpt.restore(folder / "hub", model, rename={"": "transformer."}, mismatched="overlap")
    for name, value in stored.items():
        expected[f"transformer.{name}"][: len(value)] = value
    expected["lm_head.weight"] = expected["transformer.wte.weight"]
    assert_same(whole(model), expected)
    assert report.mismatched == ["transformer.wte.weight"]

    optimizer = torch.optim.AdamW(model.parameters())
    ckpt.restore(folder / "step", {"model": model, "optimizer": optimizer}, mismatched="overlap")
    moment = optimizer.state[model.lm_head.weight]["exp_avg"].full_tensor()
    trained(model, optimizer)
    with pytest.raises(ckpt.MismatchError, match="select different names"):
        ckpt.restore(folder / "step", {"model": model}, only=["model", "model/*.ln_*"][rank > 0])
    ckpt.export(model, folder / "out", tied="once", assets=model.config, cast=torch.bfloat16)
    return moment.tolist(), {
        name: value.bfloat16().tolist() for name, value in whole(model).items()
    }


def test_a_published_model_grows_into_a_sharded_one_which_is_published_again(tmp_path):
    state = trained(gpt(11))
    state["model"].transformer.save_pretrained(tmp_path / "hub")
    ckpt.save(tmp_path / "step", state)
    moment, weights = on_ranks(3, grow_and_publish, tmp_path)[-1]
    stored = state["optimizer"].state[state["model"].lm_head.weight]["exp_avg"]
    assert moment == stored.tolist() + [[0] * 8] * 12
    assert sorted(os.listdir(tmp_path)) == ["hub", "out", "step"]
    assert "lm_head.weight" not in ckpt.open(tmp_path / "out")
    loaded, info = transformers.GPT2LMHeadModel.from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not any(info.values())
    assert {name: value.tolist() for name, value in loaded.state_dict().items()} == weights


def network(classes, head="head"):
    layers = {"body": torch.nn.Linear(3, 4), "norm": torch.nn.BatchNorm1d(4)}
    model = torch.nn.ModuleDict(layers | {head: torch.nn.Linear(4, classes)})
    return {"model": model, "optimizer": torch.optim.Adam(model.parameters(), lr=classes / 100)}


def step(state, count=1):
    for _ in range(count):
        values = torch.randn(5, 3)
        for layer in state["model"].values():
            values = layer(values)
        values.square().sum().backward()
        state["optimizer"].step()
    return state


def slots(state, layer):
    return dict(state["optimizer"].state.get(state["model"][layer].weight, {}))


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("arguments", [{"mismatched": "skip"}, {"exclude": "*/head.*"}])
def test_a_new_head_keeps_its_weights_and_all_its_slots(tmp_path, arguments, steps):
    ckpt.save(tmp_path / "a", old := step(network(2), 3))
    new = step(network(5), steps)
    before = {
        k: v.clone() for k, v in (slots(new, "head") | new["model"].head.state_dict()).items()
    }
    report = ckpt.restore(tmp_path / "a", new, **arguments)
    assert_same({**slots(new, "head"), **new["model"].head.state_dict()}, before)
    assert_same(slots(new, "body"), slots(old, "body"))
    assert_same(new["model"].norm.state_dict(), old["model"].norm.state_dict())
    assert len(report.mismatched) == (8 if "mismatched" in arguments else 0)
    step(new)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"only": "optimizer"},
        {"exclude": "optimizer/param_groups"},
        {"exclude": ["*/lr", "*.running_*"]},
    ],
)
def test_slots_follow_a_renamed_parameter(tmp_path, arguments):
    ckpt.save(tmp_path / "a", old := step(network(2)))
    new = network(2, head="output")
    new["optimizer"].param_groups[0]["lr"] = 7
    ckpt.restore(tmp_path / "a", new, rename={"model/head.": "model/output."}, **arguments)
    assert_same(slots(new, "output"), slots(old, "head"))
    assert new["optimizer"].param_groups[0]["lr"] == (7 if "exclude" in arguments else 0.02)
    assert new["model"].output.weight.equal(old["model"].head.weight) == ("only" not in arguments)


def test_factored_slots_grow_with_their_parameter(tmp_path):
    old, new = (network(classes) for classes in (2, 5))
    for state in (old, new):
        state["optimizer"] = torch.optim.Adafactor(state["model"].parameters())
    ckpt.save(tmp_path / "a", step(old))
    with pytest.raises(ckpt.MismatchError, match="row_var"):
        ckpt.restore(tmp_path / "a", new, exclude="model")
    ckpt.restore(tmp_path / "a", new, mismatched="overlap")
    rows = slots(old, "head")["row_var"].tolist()
    assert slots(new, "head")["row_var"].tolist() == rows + [[0]] * 3
    step(new)


def grow_flat_parameters(rank, path):
    model = FSDP(torch.nn.Linear(4, 5), device_id=torch.device("cpu"))
    state = {"model": model, "optimizer": torch.optim.Adam(model.parameters())}
    ckpt.restore(path / "small", state, rename={"net/": "model/"}, mismatched="overlap")
    ckpt.save(path / "large", state)


def test_flat_parameters_and_their_slots_are_renamed_and_grown(tmp_path):
    optimizer = torch.optim.Adam((model := torch.nn.Linear(3, 2)).parameters())
    model(torch.ones(3)).square().sum().backward()
    optimizer.step()
    ckpt.save(tmp_path / "small", {"net": model, "optimizer": optimizer})
    on_ranks(2, grow_flat_parameters, tmp_path)
    large, moment = ckpt.open(tmp_path / "large"), torch.zeros(5, 4)
    moment[:2, :3] = optimizer.state[model.weight]["exp_avg"]
    assert large["model/weight"][:2, :3].tolist() == model.weight.tolist()
    assert large["optimizer/state/model/weight/exp_avg"][:].tolist() == moment.tolist()


@pytest.mark.parametrize("persistent", [False, True])
def test_batches_that_workers_have_prefetched_are_not_counted(persistent):
    sampler = ckpt.Sampler(41, 4, seed=3)
    order = list(ckpt.Sampler(41, 4, seed=3))
    loader = DataLoader(
        range(41), batch_sampler=sampler, num_workers=2, persistent_workers=persistent
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of more workers than cores, and of forking with threads
        for count, batch in enumerate(itertools.islice(loader, 3), 1):
            assert (batch.tolist(), sampler.state_dict()["position"]) == (
                order[count - 1],
                4 * count,
            )
        assert sampler.state_dict()["position"] == 12
        epochs = [(batch.tolist(), sampler.epoch) for batch in loader]
    assert epochs == [(batch, batch is order[-1]) for batch in order[3:]]


@pytest.mark.parametrize("processes", [1, 2])
def test_a_loader_that_accelerate_reads_ahead_of_is_refused(processes):
    loader = DataLoader(range(20), batch_sampler=ckpt.Sampler(20, 4))
    prepared = accelerate.data_loader.prepare_data_loader(loader, None, processes, 0)
    with pytest.raises(ValueError, match="Accelerate's prepare"):
        next(iter(prepared))
    assert next(iter(loader)).tolist() == [0, 1, 2, 3]


def read_samples(rank, path, batches):
    sampler = ckpt.Sampler(41, 6, seed=3)
    if path.exists():
        ckpt.restore(path, {"data": sampler}, group=ckpt.WORLD)
    loader, seen = (
        DataLoader(range(41), batch_sampler=sampler, num_workers=1, multiprocessing_context="fork"),
        [],
    )
    for batch in itertools.islice(loader, batches):
        seen += batch.tolist()
        assert not ckpt.save(path, {"data": sampler}, group=ckpt.WORLD, overwrite=True).diverged
    return seen


def test_ranks_resume_an_epoch_that_other_ranks_began(tmp_path):
    runs = [on_ranks(size, read_samples, tmp_path / "a", n) for size, n in [(2, 3), (3, None)]]
    assert sorted(i for run in runs for seen in run for i in seen) == [*range(41)]
