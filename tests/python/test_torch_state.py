"""Modules that shape their own state, other layouts of optimizers, schedulers, and subclasses."""

import copy
import gc
import threading

import ckpt
import pytest
import torch
from support import assert_same, command, listing
from torch import nn, optim
from torch.optim import lr_scheduler as lr


class Bank(nn.Module):
    """Its loading takes any number of rows, and adds the layers that are stored."""

    def __init__(self, rows=0, layers=0, width=2):
        super().__init__()
        self.register_buffer("rows", torch.randn(rows, 2))
        self.layers = nn.ModuleList(nn.Linear(2, 2) for _ in range(layers))
        self.head, self.lock = nn.Linear(2000, width), threading.Lock()

    def _load_from_state_dict(self, state, prefix, *rest):
        self.rows = torch.empty_like(state[f"{prefix}rows"])
        while f"{prefix}layers.{len(self.layers)}.bias" in state:
            self.layers.append(nn.Linear(2, 2))
        super()._load_from_state_dict(state, prefix, *rest)


@pytest.mark.parametrize("wrap", [nn.Sequential, lambda m: nn.Sequential(nn.DataParallel(m))])
def test_a_modules_own_loading_resizes_and_grows_it(path, wrap):
    ckpt.save(path, saved := nn.Sequential(Bank(5, 2)))
    address = (bank := Bank(1)).head.weight.data_ptr()
    ckpt.restore(path, wrap(bank))
    assert_same(bank.state_dict(), saved[0].state_dict())
    assert bank.head.weight.data_ptr() == address


@pytest.mark.parametrize(
    "make", [lambda: Bank(1, width=3), lambda: Bank(1).double(), lambda: Bank(1, 3)]
)
def test_a_true_mismatch_in_such_a_module_changes_nothing(path, make):
    ckpt.save(path, {"w": torch.ones(1), "bank": Bank(5, 2)})
    target = {"w": torch.zeros(1), "bank": make()}
    before, stream = copy.deepcopy(target["bank"].state_dict()), torch.get_rng_state()
    with pytest.raises(ckpt.MismatchError):
        ckpt.restore(path, target)
    assert_same([target["w"], target["bank"].state_dict()], [torch.zeros(1), before])
    assert torch.equal(torch.get_rng_state(), stream)


def test_a_hook_renames_entries_and_what_it_leaves_is_reported(path):
    def build():
        def rename(module, state, prefix, *_):
            model.calls += 1
            state["weight"] = state.pop("kernel").T

        model = nn.Linear(2, 3)
        model.calls = 0
        model.register_load_state_dict_pre_hook(rename)
        return model

    ckpt.save(path, old := {"kernel": torch.randn(2, 3), "unknown": torch.ones(1)})
    with pytest.raises(ckpt.MismatchError, match=r"checkpoint: bias; .*restored: unknown"):
        ckpt.restore(path, model := build())
    assert model.calls == 0
    report = ckpt.restore(path, model, strict=False)
    assert (report.unmatched, report.unconsumed, model.calls) == (["bias"], ["unknown"], 1)
    assert torch.equal(model.weight, old["kernel"].T)


class Turned(nn.Linear):
    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version", 1) < 2:
            state[f"{prefix}weight"] = state[f"{prefix}weight"].T
        super()._load_from_state_dict(state, prefix, metadata, *rest)


@pytest.mark.parametrize("kind", [nn.Linear, Turned])
@pytest.mark.parametrize("as_saved", [lambda module: module, nn.Module.state_dict])
def test_a_module_learns_which_version_saved_it(path, kind, as_saved):
    saved, expected, restored, loaded = (nn.Sequential(k(3, 3)) for k in (kind, *[Turned] * 3))
    expected.load_state_dict(saved.state_dict())
    ckpt.save(path, as_saved(saved))
    ckpt.restore(path, restored)
    loaded.load_state_dict(ckpt.load(path))
    assert_same([restored[0].weight, loaded[0].weight], [expected[0].weight] * 2)


@pytest.mark.filterwarnings("ignore:The ``compute``")
def test_metrics_take_the_states_that_they_have_gathered(path):
    from torchmetrics import CatMetric, MetricCollection, PearsonCorrCoef, R2Score

    def build():
        metrics = nn.ModuleList([CatMetric(), MetricCollection([R2Score(), PearsonCorrCoef(3)])])
        for metric in metrics:
            metric.persistent(True)
        return metrics

    saved = build()
    for _ in range(2):
        saved[0].update(torch.randn(4))
        saved[1].update(torch.randn(4, 3), torch.randn(4, 3))
    ckpt.save(path, saved)
    ckpt.restore(path, fresh := build())
    assert_same(fresh.state_dict(), saved.state_dict())


class Rotary(nn.Linear):
    def __init__(self, length=3000):
        super().__init__(2, 2)
        self.register_buffer("angles", 1e4 ** -torch.linspace(0, 1, 8), persistent=False)
        self.register_buffer("mask", torch.full((length, 4), -torch.inf).triu(1), persistent=False)
        self.register_buffer("cache", torch.zeros(4), persistent=False)


@pytest.mark.parametrize("garbage", [0, 1e-30, torch.nan])
def test_buffers_that_no_checkpoint_holds_are_named_after_to_empty(path, garbage):
    ckpt.save(path, {"model": nn.Sequential(Rotary())})
    with torch.device("meta"):
        model = nn.Sequential(Rotary())
    model.to_empty(device="cpu")[0].cache.zero_()
    model[0].angles.fill_(garbage)
    model[0].mask.fill_(garbage)
    with pytest.warns(ckpt.RestoreWarning, match="to_empty.*: model/0.angles, model/0.mask$"):
        ckpt.restore(path, {"model": model})


def test_ordinary_buffers_make_no_noise(path):
    ckpt.save(path, Rotary())
    rounded = Rotary()
    rounded.angles *= 1 + 2**-22
    for model in (rounded, Rotary(7), Rotary().bfloat16()):
        assert ckpt.restore(path, model, cast=True).matched == ["weight", "bias"]


def job(flip=False, make_scheduler=None, rate=float, named=False):
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(3)))
    groups = [
        {
            "params": list(layer.named_parameters(str(i)) if named else layer.parameters()),
            "lr": rate(10.0**-i / 10),
        }
        for i, layer in enumerate(model)
    ]
    optimizer = optim.AdamW(groups[1:] + groups[:1] if flip else groups)
    rates = [float(group["lr"]) for group in optimizer.param_groups]
    tree = {"scheduler": make_scheduler(optimizer, rates)} if make_scheduler else {}
    return tree | {"model": model, "optimizer": optimizer}


def train(tree, steps):
    for _ in range(steps):
        tree["optimizer"].zero_grad()
        tree["model"](torch.ones(2)).square().sum().backward()
        tree["optimizer"].step()
        if scheduler := tree.get("scheduler"):
            scheduler.step(*[1.0] * isinstance(scheduler, lr.ReduceLROnPlateau))
    return tree["model"].state_dict()


class Warmup:
    """It is no LRScheduler, and has a list for the groups and another of the same length."""

    def __init__(self, optimizer, peaks):
        self.optimizer, self.peaks, self.ramp, self.steps = optimizer, peaks, [0.2, 0.5, 1], 0

    def step(self):
        self.steps += 1
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = peak * self.ramp[self.steps % 3]

    def state_dict(self):
        return {key: value for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state):
        vars(self).update(state)


class Power:
    def __init__(self, base):
        self.base = base

    def __call__(self, step):
        return (1 - self.base) ** step


def stages(optimizer, rates):
    warm, last = lr.LinearLR(optimizer), lr.CosineAnnealingWarmRestarts(optimizer, 3)
    inner = lr.SequentialLR(optimizer, [warm, lr.ConstantLR(optimizer), last], [1, 3])
    return lr.ChainedScheduler([inner, lr.ExponentialLR(optimizer, 0.9)])


@pytest.mark.parametrize(
    ("make_scheduler", "rate"),
    [
        (
            lambda o, rates: lr.LambdaLR(o, [Power(r) if r < 0.1 else lambda _: 1 for r in rates]),
            float,
        ),
        (lambda o, rates: lr.CosineAnnealingWarmRestarts(o, 3), torch.tensor),
        (
            lambda o, rates: lr.CyclicLR(o, rates, [3 * r for r in rates], 2, base_momentum=rates),
            float,
        ),
        (
            lambda o, rates: lr.ReduceLROnPlateau(o, patience=0, min_lr=[r / 50 for r in rates]),
            float,
        ),
        (lambda o, rates: lr.OneCycleLR(o, rates, 9, three_phase=True), float),
        (stages, float),
        (Warmup, float),
    ],
)
def test_a_scheduler_follows_its_optimizers_groups(path, make_scheduler, rate):
    first, second = job(False, make_scheduler, rate), job(True, make_scheduler, rate)
    train(first, 2)
    ckpt.save(path, first)
    ckpt.restore(path, second)
    assert_same(train(second, 4), train(first, 4))


def test_a_scheduler_that_cannot_follow_says_so(tmp_path):
    first, second = job(False, Warmup), job(True, Warmup)
    first["scheduler"].peaks = [3.0, 2.0, 1.0]
    ckpt.save(tmp_path / "own", first)
    with pytest.warns(ckpt.RestoreWarning, match="another order.*: scheduler/peaks$"):
        ckpt.restore(tmp_path / "own", second)
    first, second = (job(flip, lambda o, _: lr.StepLR(o, 2)) for flip in (False, True))
    ckpt.save(tmp_path / "alone", first["scheduler"])
    with pytest.warns(ckpt.RestoreWarning, match="other parameter groups"):
        ckpt.restore(tmp_path / "alone", second["scheduler"])


def test_groups_that_share_a_tensor_rate_while_fresh_get_their_own(path):
    def build():
        model = nn.Linear(2, 2)
        groups = [{"params": [parameter]} for parameter in model.parameters()]
        return {"model": model, "optimizer": optim.Adam(groups, torch.tensor(0.5))}

    (first := build())["optimizer"].param_groups[1]["lr"] = torch.tensor(0.25)
    ckpt.save(path, first)
    groups = ckpt.restore(path, build()).tree["optimizer"].param_groups
    assert [group["lr"].item() for group in groups] == [0.5, 0.25]


def by_module_names(tree, **options):
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict

    return get_state_dict(tree["model"], tree["optimizer"], options=StateDictOptions(**options))[1]


@pytest.mark.parametrize(
    ("layout", "named"),
    [
        (by_module_names, False),
        (lambda tree: by_module_names(tree, flatten_optimizer_state_dict=True), False),
        (lambda tree: tree["optimizer"].state_dict(), True),
    ],
)
def test_other_layouts_of_state_restore_into_an_optimizer_by_name(path, layout, named):
    train(first := job(named=named), 2)
    ckpt.save(path, first | {"optimizer": layout(first)})
    ckpt.restore(path, second := job(True, named=named))
    assert_same(train(second, 2), train(first, 2))


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["--exclude", "junk"], {}),
        (["--only", "model", "--only", "optimizer", "--only", "scheduler"], {}),
        (["--exclude", "junk", "--rename", "model/=net/"], {"model": "net"}),
        (["--exclude", "junk", "--rename", "optimizer/=a/b/"], {"optimizer": "a/b"}),
        (
            ["--exclude", "junk", "--rename", "model/=net/"]
            + [
                f"--rename=optimizer/{at}/model/=optimizer/{at}/net/"
                for at in ("state", "param_groups")
            ],
            {"model": "net"},
        ),
    ],
)
def test_a_job_resumes_after_a_conversion(tmp_path, arguments, names):
    first, second = job(False, stages), job(True, stages)
    train(first, 2)
    ckpt.save(tmp_path / "a", first | {"junk": torch.ones(1)})
    command("ckpt-save", tmp_path / "a", "-o", tmp_path / "b", *arguments)
    ckpt.restore(tmp_path / "b", {names.get(key, key): value for key, value in second.items()})
    assert_same(train(second, 3), train(first, 3))


def test_an_optimizer_resumes_without_its_model_or_without_annotations(tmp_path):
    train(first := job(), 2)
    ckpt.save(tmp_path / "a", first)
    command("ckpt-save", tmp_path / "a", "-o", tmp_path / "b", "--only", "optimizer")
    ckpt.restore(tmp_path / "b", {"optimizer": (alone := job()["optimizer"])})
    assert_same(alone.state_dict(), first["optimizer"].state_dict())
    command("ckpt-save", tmp_path / "a", "-o", tmp_path / "c.safetensors")
    ckpt.restore(tmp_path / "c.safetensors", second := job(True))
    assert_same(train(second, 2), train(first, 2))


def test_float8_weights_are_stored_as_their_parts_and_restored_in_place(path):
    from torchao.quantization import Float8WeightOnlyConfig, quantize_

    def build(dtype=torch.float8_e4m3fn):
        quantize_(model := nn.Sequential(nn.Linear(32, 16)), Float8WeightOnlyConfig(dtype))
        return model

    saved, fresh, x = build(), build(), torch.randn(32)
    ckpt.save(path, saved)
    assert listing(path)["0.weight/qdata"]["dtype"] == "float8_e4m3fn"
    address = fresh[0].weight.qdata.data_ptr()
    ckpt.restore(path, fresh)
    assert_same([fresh(x), fresh[0].weight.qdata.data_ptr()], [saved(x), address])
    with pytest.raises(ckpt.MismatchError, match="qdata"):
        ckpt.restore(path, build(torch.float8_e5m2))
    with pytest.warns(ckpt.RestoreWarning, match="Float8Tensor.*: 0.weight"):
        assert_same(ckpt.load(path)["0.weight"]["scale"], saved[0].weight.scale)


@pytest.mark.parametrize("name", ["AdamW8bit", "AdamW4bit", "AdamWFp8"])
def test_an_optimizer_with_quantized_slots_resumes_fresh_or_used(path, name):
    import torchao.optim

    def build():
        model = nn.Sequential(nn.Linear(2, 2048))
        return {"model": model, "optimizer": getattr(torchao.optim, name)(model.parameters())}

    with torch.compiler.set_stance("force_eager"):
        train(first := build(), 2)
        ckpt.save(path, first)
        expected, second = train(first, 2), build()
        for _ in ("fresh", "used"):
            ckpt.restore(path, second)
            assert_same(train(second, 2), expected)


def test_a_subclass_with_other_settings_is_refused(path):
    from torchao.optim.subclass_8bit import OptimState8bit

    ckpt.save(path, OptimState8bit.zeros([256], signed=True))
    with pytest.raises(ckpt.MismatchError, match=r"settings \[True.*has \[False"):
        ckpt.restore(path, OptimState8bit.zeros([256], signed=False))


def wrapped(tensor):
    from torch.testing._internal.two_tensor import TwoTensor

    return TwoTensor(tensor, tensor.clone())


@pytest.mark.parametrize("left", [0, 16])
@pytest.mark.parametrize("view", [lambda t: t, lambda t: t[1:], torch.conj, wrapped])
def test_freed_storage_is_refused_on_every_path(path, view, left):
    tensor = torch.ones(4, dtype=torch.complex64)
    ckpt.save(path, tree := {"leaf": view(tensor)})
    tensor.untyped_storage().resize_(left)
    for target in (tree, tree | {"step": 1}, {"leaf": ckpt.PerReplica(tree["leaf"])}):
        for call in (ckpt.restore, ckpt.save, ckpt.save_async):
            with pytest.raises(ValueError, match=r"leaf.*freed"):
                call(path if call is ckpt.restore else path / "other", target)


@pytest.mark.parametrize("enabled", [True, False])
def test_a_restore_leaves_the_collector_as_it_was_even_if_it_fails(path, enabled):
    ckpt.save(path, {"w": torch.ones(1)})
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(TypeError):
            ckpt.restore(path, {"w": object()})
        assert gc.isenabled() is enabled
    finally:
        gc.enable()
