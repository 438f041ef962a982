"""A resume gives the same bits as one by torch.save and load_state_dict.

Every optimizer meets every scheduler that PyTorch has, and a seed picks the settings.
"""

import inspect
import io
import random

import ckpt
import pytest
import torch
from support import assert_same
from torch import nn, optim
from torch.ao import quantization
from torch.nn.utils import parametrizations, prune
from torch.optim import lr_scheduler as lr

pytestmark = [
    pytest.mark.filterwarnings(f"ignore::{name}")
    for name in ("UserWarning", "FutureWarning", "DeprecationWarning")
] + [pytest.mark.filterwarnings("error::ckpt.RestoreWarning")]


def subclasses(module, base):
    found = {n: c for n, c in vars(module).items() if inspect.isclass(c) and issubclass(c, base)}
    return {name: kind for name, kind in found.items() if kind is not base and name[0] != "_"}


class Decay:
    def __init__(self, base):
        self.base = base

    def __call__(self, step):
        return self.base**step


OPTIMIZERS = subclasses(optim, optim.Optimizer)
SCHEDULERS = {
    "LambdaLR": lambda o, r: lr.LambdaLR(o, Decay(r.uniform(0.5, 1))),
    "MultiplicativeLR": lambda o, r: lr.MultiplicativeLR(o, lambda step: 0.9),
    "StepLR": lambda o, r: lr.StepLR(o, r.randint(1, 3)),
    "MultiStepLR": lambda o, r: lr.MultiStepLR(o, r.sample(range(1, 7), r.randint(1, 3))),
    "ConstantLR": lambda o, r: lr.ConstantLR(o, total_iters=r.randint(1, 6)),
    "LinearLR": lambda o, r: lr.LinearLR(o, r.uniform(0.1, 1)),
    "ExponentialLR": lambda o, r: lr.ExponentialLR(o, r.uniform(0.5, 1)),
    "PolynomialLR": lambda o, r: lr.PolynomialLR(o, 9, r.uniform(1, 2)),
    "CosineAnnealingLR": lambda o, r: lr.CosineAnnealingLR(o, r.randint(3, 9)),
    "CosineAnnealingWarmRestarts": lambda o, r: lr.CosineAnnealingWarmRestarts(
        o, 2, r.randint(1, 2)
    ),
    "ReduceLROnPlateau": lambda o, r: lr.ReduceLROnPlateau(o, r.choice(["min", "max"]), patience=0),
    "CyclicLR": lambda o, r: lr.CyclicLR(o, 1e-3, 1e-2, r.randint(1, 3), cycle_momentum=False),
    "OneCycleLR": lambda o, r: lr.OneCycleLR(
        o, 0.01, 12, three_phase=r.random() < 0.5, cycle_momentum=False
    ),
    "SequentialLR": lambda o, r: lr.SequentialLR(
        o, [lr.LinearLR(o), lr.StepLR(o, 1)], [r.randint(1, 5)]
    ),
    "ChainedScheduler": lambda o, r: lr.ChainedScheduler(
        [lr.ConstantLR(o), lr.ExponentialLR(o, 0.9)]
    ),
    "SWALR": lambda o, r: optim.swa_utils.SWALR(o, 1e-3, 4, r.choice(["cos", "linear"])),
}


class First(nn.Module):
    """For a layer that takes its input several times, or gives more than a tensor."""

    def __init__(self, layer, inputs=1):
        super().__init__()
        self.layer, self.inputs = layer, inputs

    def forward(self, x):
        result = self.layer(*[x] * self.inputs)
        return result[0] if isinstance(result, tuple) else result


def tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    return model


def fake_quantized():
    model = nn.Sequential(nn.Conv1d(4, 4, 1), nn.Linear(4, 4))
    model.qconfig = quantization.get_default_qat_qconfig("fbgemm")
    return quantization.prepare_qat(model)


def frozen_part():
    return nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4))


# Each takes an input of the shape (3, 4, 4).
MODULES = {
    "convolutions": lambda: nn.Sequential(nn.Conv1d(4, 2, 2), nn.ConvTranspose1d(2, 3, 2)),
    "norms": lambda: nn.Sequential(
        *(nn.BatchNorm1d(4), nn.InstanceNorm1d(4, affine=True, track_running_stats=True)),
        *(nn.GroupNorm(2, 4), nn.LayerNorm(4), nn.RMSNorm(4), nn.PReLU()),
    ),
    "lazy": lambda: nn.Sequential(nn.LazyConv1d(3, 2), nn.LazyBatchNorm1d(), nn.LazyLinear(2)),
    "lstm": lambda: First(nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2)),
    "gru": lambda: First(nn.GRU(4, 3)),
    "attention": lambda: First(nn.MultiheadAttention(4, 2, add_bias_kv=True), 3),
    "transformer": lambda: First(nn.Transformer(4, 2, 1, 1, 8), 2),
    "bilinear": lambda: First(nn.Bilinear(4, 4, 2), 2),
    "weight norm": lambda: parametrizations.weight_norm(nn.Linear(4, 3)),
    "old weight norm": lambda: nn.utils.weight_norm(nn.Linear(4, 3)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 3)),
    "old spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(4, 3)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(4, 3)),
    "pruned": lambda: prune.random_unstructured(nn.Linear(4, 3), "weight", 0.5),
    "averaged": lambda: optim.swa_utils.AveragedModel(nn.Linear(4, 3)),
    "compiled": lambda: torch.compile(nn.BatchNorm1d(4), backend="eager"),
    "tied": tied,
    "fake quantized": fake_quantized,
    "frozen part": frozen_part,
}


class Table(nn.Embedding):
    def forward(self, x):
        return super().forward((x.abs() * 3).long() % self.num_embeddings)


def job(module, optimizer, scheduler, seed, settings):
    """`settings` shapes the optimizer, and `seed` gives the values that a resume replaces."""
    torch.manual_seed(seed)
    choice, kind = random.Random(settings), OPTIMIZERS[optimizer]
    model = Table(9, 3, sparse=True) if optimizer == "SparseAdam" else MODULES[module]()
    parameters = [p for p in model.parameters() if optimizer != "Muon" or p.ndim == 2]
    groups = [{"params": parameters}]
    if optimizer != "LBFGS" and len(parameters) > 1 and choice.random() < 0.7:
        groups = [{"params": parameters[::2]}, {"params": parameters[1::2], "lr": 0.002}]
    offered = {"momentum": 0.9, "amsgrad": True, "centered": True, "weight_decay": 0.1}
    accepted = inspect.signature(kind).parameters
    options = {key: v for key, v in offered.items() if key in accepted and choice.random() < 0.6}
    made = kind(
        groups, lr=0.01 / seed, **options, **({"max_iter": 2} if "max_iter" in accepted else {})
    )
    return {
        "model": model,
        "optimizer": made,
        "scheduler": SCHEDULERS[scheduler](made, random.Random(seed)),
    }


def train(state, steps):
    torch.manual_seed(steps)
    losses, scheduler = [], state["scheduler"]
    for x in torch.randn(steps, 3, 4, 4):

        def closure(x=x):
            state["optimizer"].zero_grad()
            (loss := state["model"](x).sub(1).square().mean()).backward()
            return loss

        losses.append(state["optimizer"].step(closure).item())
        scheduler.step(*losses[-1:] * isinstance(scheduler, lr.ReduceLROnPlateau))
    return losses


def states(tree):
    return {key: value.state_dict() for key, value in tree.items()}


def compare(path, *recipe, settings):
    first, theirs, ours = (job(*recipe, seed, settings) for seed in (1, 2, 2))
    train(first, 1 + settings % 3)
    torch.save(states(first), file := io.BytesIO())
    for key, state in torch.load(io.BytesIO(file.getvalue()), weights_only=True).items():
        theirs[key].load_state_dict(state)
    ckpt.save(path, first)
    ckpt.restore(path, ours)
    assert_same(states(ours), states(theirs))
    assert_same(train(ours, 2), train(theirs, 2))
    assert_same(states(ours), states(theirs))


def test_no_scheduler_is_left_out():
    assert subclasses(lr, lr.LRScheduler).keys() <= SCHEDULERS.keys()
    assert {"Adam", "LBFGS", "SparseAdam"} <= OPTIMIZERS.keys()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimizer_with_every_scheduler(tmp_path, optimizer):
    choice = random.Random(optimizer)
    for scheduler in SCHEDULERS:
        module = choice.choice(["tied", "frozen part", "gru", "weight norm"])
        compare(tmp_path / scheduler, module, optimizer, scheduler, settings=choice.getrandbits(32))


@pytest.mark.parametrize("module", MODULES)
def test_modules_of_every_sort(path, module):
    choice = random.Random(module)
    optimizer = choice.choice(["AdamW", "SGD", "RMSprop", "NAdam"])
    compare(path, module, optimizer, choice.choice([*SCHEDULERS]), settings=choice.getrandbits(32))


def test_quantized_modules(path):
    def quantized(seed):
        torch.manual_seed(seed)
        model = quantization.QuantWrapper(fake_quantized())
        model.quant.qconfig = model.module.qconfig
        quantization.prepare(model, inplace=True, allow_list={quantization.QuantStub})
        model(torch.randn(3, 4, 4))
        dynamic = quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 2)))
        return nn.Sequential(quantization.convert(model.eval()), dynamic)

    saved, restored, loaded, x = quantized(1), quantized(2), quantized(3), torch.randn(3, 4, 4)
    assert not torch.equal(restored(x), saved(x))
    ckpt.save(path, saved)
    ckpt.restore(path, restored)
    loaded.load_state_dict(ckpt.load(path))
    assert_same([restored(x), loaded(x)], [saved(x)] * 2)


def test_the_values_that_weights_only_allows(path):
    values = [torch.Size([2, 3]), torch.bfloat16, torch.device("cuda", 1), torch.sparse_coo]
    values += [torch.per_channel_affine, {1, 2}, 1j, bytearray(b"a")]
    ckpt.save(path, values)
    for found in (ckpt.load(path), ckpt.restore(path, [torch.Size(), *[None] * 7]).tree):
        assert (found, list(map(type, found))) == (values, list(map(type, values)))


def test_a_size_can_be_a_key(path):
    ckpt.save(path, {torch.Size([2, 3]): 5})
    assert ckpt.load(path) == ckpt.restore(path, {torch.Size([2, 3]): 0}).tree == {(2, 3): 5}


def with_bits(dtype, seed):
    bits = torch.randint(256, (3, 4 * dtype.itemsize), generator=torch.manual_seed(seed))
    return bits.byte().view(dtype)


def test_every_dtype_that_is_not_quantized(tmp_path):
    dtypes = {d for d in vars(torch).values() if isinstance(d, torch.dtype)} - {torch.bool}
    dtypes = {str(d): d for d in dtypes if not str(d).startswith("torch.q")}
    assert {"torch.complex32", "torch.float4_e2m1fn_x2", "torch.bits8"} <= dtypes.keys()
    saved, target = ({k: with_bits(d, seed) for k, d in dtypes.items()} for seed in (1, 2))
    ckpt.save(tmp_path / "c", saved)
    ckpt.restore(tmp_path / "c", dict(target))
    for found in (target, ckpt.load(tmp_path / "c")):
        for name, dtype in dtypes.items():
            assert found[name].dtype == dtype
            assert torch.equal(found[name].view(torch.uint8), saved[name].view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bits8, torch.float32])
def test_bit_patterns_are_never_taken_for_another_dtypes_values(path, dtype):
    ckpt.save(path, {"w": with_bits(torch.float4_e2m1fn_x2, 1)})
    with pytest.raises(ckpt.MismatchError, match="float4_e2m1fn_x2"):
        ckpt.restore(path, {"w": with_bits(dtype, 2)}, cast=True)


def test_a_table_of_four_bit_rows(tmp_path):
    def table(seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Embedding(5, 6))
        model.qconfig = quantization.float_qparams_weight_only_qconfig_4bit
        return quantization.convert(quantization.prepare(model))

    ckpt.save(tmp_path / "table", saved := table(1))
    ckpt.restore(tmp_path / "table", restored := table(2))
    weights = [model[0].weight() for model in (restored, saved)]
    assert_same(*((bytes(w.untyped_storage()), w.q_per_channel_scales()) for w in weights))

    def padded(*shape, scale=1.0):
        return torch.quantize_per_tensor(torch.rand(shape) * 15, scale, 0, torch.quint4x2)

    ckpt.save(tmp_path / "padded", saved := padded(4, 3))
    ckpt.restore(tmp_path / "padded", restored := padded(4, 3, scale=2.0))
    for found in (restored, ckpt.load(tmp_path / "padded")):
        assert bytes(found.untyped_storage()) == bytes(saved.untyped_storage())
        assert (found.shape, found.q_scale()) == ((4, 3), 1)
    with pytest.raises(ckpt.MismatchError, match=r"\[4, 3\].*\[4, 4\]"):
        ckpt.restore(tmp_path / "padded", padded(4, 4))


def nested(*lengths, layout=torch.jagged):
    return torch.nested.nested_tensor([torch.randn(n, 2) for n in lengths], layout=layout)


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors(path, layout):
    ckpt.save(path, {"n": (saved := nested(2, 0, 3, layout=layout))})
    ckpt.restore(path, {"n": (restored := nested(2, 0, 3, layout=layout))})
    for found in (restored, ckpt.load(path)["n"]):
        assert found.layout is layout
        assert_same(found.unbind(), saved.unbind())
    with pytest.raises(ckpt.MismatchError, match="n/2"):
        ckpt.restore(path, {"n": nested(2, 0, 4, layout=layout)})


class Holder:
    def __init__(self, value):
        self.value = value

    def state_dict(self):
        return {"value": self.value}

    def load_state_dict(self, state):
        self.value = state["value"]


class Graph(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.register_buffer("value", value)

    def _load_from_state_dict(self, state, prefix, *rest):
        self.value = state[f"{prefix}value"]


def ramp(size):
    return torch.arange(float(size))


@pytest.mark.parametrize(
    ("kind", "fresh", "grown"),
    [
        (Holder, lambda: "auto", lambda: {"scale": ramp(2)}),
        (Holder, lambda: torch.zeros(1).expand(3), lambda: ramp(3)),
        (Holder, lambda: torch.empty(0), lambda: ramp(3).to_sparse()),
        (Holder, lambda: ramp(2), lambda: torch.quantize_per_tensor(ramp(3), 1, 0, torch.qint8)),
        (Holder, lambda: ramp(2).to_sparse(), lambda: ramp(3).to_sparse()),
        (Holder, lambda: nested(1), lambda: nested(2, 3)),
        (Graph, lambda: ramp(2).to_sparse(), lambda: ramp(3).to_sparse()),
    ],
)
def test_an_objects_loading_may_take_another_sort_of_value(path, kind, fresh, grown):
    def contents(value):
        if not torch.is_tensor(value):
            return value
        if value.is_nested:
            return value.unbind()
        return str(value.layout), str(value.dtype), value.to_dense().dequantize()

    ckpt.save(path, saved := kind(grown()))
    ckpt.restore(path, restored := kind(fresh()))
    assert_same(contents(restored.value), contents(saved.value))


def test_an_object_that_cannot_take_another_sort_changes_nothing(path):
    class Copying(Holder):
        def load_state_dict(self, state):
            self.value.add_(state["value"])

    ckpt.save(path, [ramp(2), Holder(ramp(3).to_sparse())])
    with pytest.raises(ckpt.MismatchError, match="1/value: stored as a tensor of another sort"):
        ckpt.restore(path, target := [torch.zeros(2), Copying(ramp(2).to_sparse())])
    assert not target[0].any()
