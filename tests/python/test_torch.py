"""PyTorch tensors, modules, optimizers and schedulers, in one process."""

import copy

import ckpt
import numpy as np
import pytest
import torch
from support import DTYPE_NAMES, assert_same, bits_of, listing, random_bits
from torch import nn, optim
from torch.optim import lr_scheduler


def test_every_dtype_crosses_between_numpy_and_torch(path, tmp_path):
    arrays = {name: [random_bits(name, s) for s in ((), (0, 2), (3, 5))] for name in DTYPE_NAMES}
    ckpt.save(path, arrays)
    tensors = ckpt.load(path, framework="torch")
    for name, array in arrays.items():
        assert tensors[name][2].dtype == getattr(torch, name)
        assert bits_of(tensors[name][2]) == array[2].tobytes()
    ckpt.save(second := tmp_path / "second", tensors, compress="none")
    assert_same(ckpt.load(second), tensors)
    assert_same(ckpt.load(second, mmap=True), tensors)
    assert_same(ckpt.load(second, framework="numpy"), arrays)


def test_views_and_pending_negations_keep_their_values(path):
    def views(make):
        return {
            "transposed": make(600, 500).T,
            "stepped": make(6, 8)[1::2, ::3],
            "channels_last": make(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
            "conjugate": make(700, 500, dtype=torch.complex64).conj(),
            "negated": make(9, dtype=torch.complex64).conj().imag,
            "scalar": make((), dtype=torch.complex64).conj(),
            "parameter": nn.Parameter(make(3)),
        }

    tree, target = views(torch.randn), views(torch.zeros)
    assert tree["conjugate"].is_conj()
    assert tree["negated"].is_neg()
    ckpt.save(path, {**tree, "plain": tree["conjugate"].conj(), "wide": torch.ones(1).expand(3)})
    loaded = ckpt.load(path)
    assert_same(loaded.pop("plain"), tree["conjugate"].conj())
    assert_same(loaded, {**tree, "wide": torch.ones(3)})
    ckpt.restore(path, target, strict=False)
    assert_same(target, tree)
    with pytest.raises(ValueError, match="wide: an expanded array"):
        ckpt.restore(path, {"wide": torch.zeros(1).expand(3)}, strict=False)


@pytest.mark.parametrize("view", [torch.conj, lambda tensor: tensor.conj().imag])
def test_a_pending_negation_is_noticed_after_ordinary_tensors(path, view):
    tree, target = (
        [make(3), view(make(4, dtype=torch.complex64))] for make in (torch.randn, torch.zeros)
    )
    ckpt.save(path, tree)
    assert_same(ckpt.load(path), tree)
    ckpt.restore(path, target)
    assert_same(target, tree)


def test_loaded_tensors_of_one_shape_have_their_own_memory(path):
    tree = [torch.full(shape, i) for i, shape in enumerate([(2, 3), (), (0, 2), (1, 3, 1)] * 2)]
    ckpt.save(path, tree)
    with torch.device("meta"):
        loaded = ckpt.load(path)
    assert_same(loaded, tree)


def test_memory_that_is_out_of_reach_passes_through_bounded_buffers(path, monkeypatch):
    """A conjugate view takes the path of a tensor on an accelerator."""
    from ckpt._frameworks._dense import _Copier

    sizes = []
    for name in ("read", "write"):
        move = getattr(_Copier, name)
        monkeypatch.setattr(
            _Copier, name, lambda *a, move=move: (sizes.append(a[2].nbytes), move(*a))
        )
    tensor = torch.randn(4 << 20, dtype=torch.complex64).conj()
    ckpt.save(path, tensor)
    target = torch.zeros(4 << 20, dtype=torch.complex64).conj()
    ckpt.restore(path, target)
    assert torch.equal(target, tensor)
    assert sum(sizes) == 2 * tensor.nbytes
    assert max(sizes) <= 8 << 20


def freed():
    tensor = torch.ones(4)[1:]
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: torch.empty(2, device="meta"), "meta"),
        (lambda: torch.zeros(2, dtype=torch.int32).view(torch.complex32).conj(), "dtype"),
        (lambda: nn.LazyLinear(2), "lazy"),
        (lambda: torch.ones(2).to_mkldnn(), "layout"),
        (freed, "freed"),
    ],
)
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_tensors_without_values_in_memory_are_refused(path, make, reason):
    with pytest.raises((TypeError, ValueError), match=f"leaf.*{reason}"):
        ckpt.save(path, {"leaf": make()})


def test_a_mapped_tensor_can_be_changed_without_changing_the_file(path):
    ckpt.save(path, torch.ones(5000), compress="none")
    ckpt.load(path, mmap=True).zero_()
    assert ckpt.load(path).all()


@pytest.mark.parametrize("tree", [lambda tensor: tensor, lambda tensor: [torch.ones(1), tensor]])
def test_autograd_learns_that_a_restore_changed_a_tensor(path, tree):
    ckpt.save(path, tree(torch.ones(2)))
    weight = torch.zeros(2, requires_grad=True)
    loss = (weight * weight).sum()
    ckpt.restore(path, tree(weight))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_tensors_go_as_their_parts(path, layout):
    dense = torch.tensor([[0.0, 2, 0], [3, 0, 4]])
    ckpt.save(path, {"s": dense.to_sparse(layout=layout)})
    assert listing(path)["s/values"]["shape"] == [3]
    target = torch.zeros(2, 3).to_sparse(layout=layout)
    ckpt.restore(path, {"s": target})
    for found in (target, ckpt.load(path)["s"]):
        assert found.layout == layout
        assert torch.equal(found.to_dense(), dense)
    assert ckpt.load(path, framework="numpy")["s"]["shape"].tolist() == [2, 3]
    with pytest.raises(ckpt.MismatchError, match=r"s: stored as.*\[2, 3\]"):
        ckpt.restore(path, {"s": torch.zeros(3, 3).to_sparse(layout=layout)})


class Net(nn.Module):
    """`module` and `other` have one shape, so nothing but their names tells their slots apart."""

    def __init__(self, seed, order=("embed", "module", "other", "norm", "head")):
        super().__init__()
        torch.manual_seed(seed)
        layers = {"embed": nn.Embedding(7, 4), "norm": nn.BatchNorm1d(4), "head": nn.Linear(4, 7)}
        for name in order:
            self.add_module(name, layers.get(name) or nn.Linear(4, 4))
        self.head.weight = self.embed.weight
        self.notes = {}

    def forward(self, tokens):
        self.notes["last"] = tokens
        return self.head(self.norm(self.other(self.module(self.embed(tokens)).tanh())))

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, state):
        self.notes = state


def train(tree, steps):
    losses = []
    for _ in range(steps):
        tokens = torch.randint(7, (8,), generator=tree.get("data"))

        def closure(tokens=tokens):
            tree["optimizer"].zero_grad()
            loss = nn.functional.cross_entropy(tree["model"](tokens), tokens)
            loss.backward()
            return loss

        losses.append(tree["optimizer"].step(closure).item())
        if scheduler := tree.get("scheduler"):
            scheduler.step(*losses[-1:] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))
    return losses


def slots_by_name(model, optimizer):
    return {
        name: optimizer.state.get(p) for name, p in model.named_parameters(remove_duplicate=False)
    }


def warm_up_then_cosine(optimizer):
    stages = [lr_scheduler.LinearLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, 9)]
    return lr_scheduler.SequentialLR(optimizer, stages, [2])


@pytest.mark.parametrize(
    ("make_optimizer", "make_scheduler"),
    [
        (optim.AdamW, lambda o: lr_scheduler.LambdaLR(o, lambda step: 0.9**step)),
        (lambda p: optim.Adam(p, fused=True, amsgrad=True), warm_up_then_cosine),
        (lambda p: optim.Adam(p, lr=torch.tensor(0.01)), lambda o: lr_scheduler.StepLR(o, 2)),
        (lambda p: optim.SGD(p, 0.1, 0.9), lambda o: lr_scheduler.OneCycleLR(o, 0.5, 10)),
        (optim.ASGD, lambda o: lr_scheduler.ExponentialLR(o, 0.9)),
        (optim.Adagrad, lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 2, cycle_momentum=False)),
        (optim.NAdam, lambda o: lr_scheduler.MultiStepLR(o, [2, 4])),
        (optim.Adafactor, lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=0)),
        (lambda p: optim.LBFGS(p, 0.1, max_iter=2), lambda o: None),
    ],
)
def test_training_goes_on_bit_for_bit_from_fresh_objects(path, make_optimizer, make_scheduler):
    def job(seed):
        model = Net(seed)
        optimizer = make_optimizer(model.parameters())
        scheduler, data = make_scheduler(optimizer), torch.Generator().manual_seed(seed)
        return {"optimizer": optimizer, "model": model, "scheduler": scheduler, "data": data}

    first, second = job(1), job(2)
    train(first, 3)
    ckpt.save(path, first)
    saved = copy.deepcopy([first[key].state_dict() for key in ("model", "optimizer")])
    expected = train(first, 3)
    for _ in ("fresh", "rolled back"):
        ckpt.restore(path, second)
        assert_same([second[key].state_dict() for key in ("model", "optimizer")], saved)
        assert second["model"].head.weight is second["model"].embed.weight
        assert train(second, 3) == expected


def adam_job(model, **settings):
    named = list(model.named_parameters())
    groups = [
        {"params": [p for name, p in named if p.ndim == 2], **settings},
        {"params": [p for name, p in named if p.ndim == 1]},
    ]
    return {"model": model, "optimizer": optim.AdamW(groups)}


def test_slots_and_groups_follow_their_parameters_in_any_order(path):
    first = adam_job(Net(1), weight_decay=0.5)
    lr_scheduler.StepLR(first["optimizer"], 5)
    train(first, 2)
    ckpt.save(path, first)
    assert {
        "model/module.weight",
        "optimizer/state/model/module.weight/exp_avg",
        "optimizer/param_groups/model/embed.weight/initial_lr",
    } <= set(listing(path))
    second = adam_job(Net(2, order=("head", "other", "norm", "module", "embed")))
    second["optimizer"].param_groups.reverse()
    ckpt.restore(path, second)
    assert_same(slots_by_name(**second), slots_by_name(**first))
    groups = second["optimizer"].param_groups
    assert [(g["weight_decay"], g["initial_lr"]) for g in groups] == [(0.01, 1e-3), (0.5, 1e-3)]

    joined = {"model": second["model"], "optimizer": optim.AdamW(second["model"].parameters())}
    with pytest.raises(ckpt.MismatchError, match="different settings"):
        ckpt.restore(path, joined)


def test_settings_that_a_later_pytorch_adds_keep_their_values(path):
    def job(seed):
        tree = adam_job(Net(seed))
        return tree | {"scheduler": lr_scheduler.StepLR(tree["optimizer"], seed)}

    first, later = job(1), job(2)
    train(first, 1)
    ckpt.save(path, first)
    later["optimizer"].param_groups[0]["newer"] = later["scheduler"].newer = 7
    with pytest.warns(ckpt.RestoreWarning, match="param_groups/.*/newer, scheduler/newer$"):
        ckpt.restore(path, later)
    assert later["optimizer"].param_groups[0]["newer"] == later["scheduler"].newer == 7
    assert later["scheduler"].step_size == 1
    with pytest.raises(ckpt.MismatchError, match="other/"):
        ckpt.restore(path, first | {"other": later["scheduler"]})


def test_a_loaded_state_suits_load_state_dict(path):
    first, second = adam_job(Net(1)), adam_job(Net(2))
    train(first, 1)
    ckpt.save(path, first)
    for key, state in ckpt.load(path).items():
        second[key].load_state_dict(state)
        assert_same(second[key].state_dict(), first[key].state_dict())


def test_an_optimizer_without_its_module_goes_by_position(path):
    first, second = adam_job(Net(1)), adam_job(Net(2))
    train(first, 1)
    ckpt.save(path, {"optimizer": first["optimizer"]})
    ckpt.restore(path, {"optimizer": second["optimizer"]})
    assert_same(slots_by_name(**second), slots_by_name(**first))


@pytest.mark.parametrize("layers", [1, 9])
def test_state_dicts_that_were_saved_as_they_are_restore_into_objects(path, layers):
    def job():
        model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(layers)))
        return {"model": model, "optimizer": optim.Adam(model.parameters())}

    first, second = job(), job()
    first["model"](torch.ones(2)).sum().backward()
    first["optimizer"].step()
    ckpt.save(path, states := {key: value.state_dict() for key, value in first.items()})
    ckpt.restore(path, second)
    assert_same({key: value.state_dict() for key, value in second.items()}, states)


def test_slots_that_do_not_fit_their_parameters_are_refused(path):
    train(job := adam_job(Net(1)), 1)
    ckpt.save(path, job["optimizer"])
    other = adam_job(Net(1, order=("module", "embed", "other", "norm", "head")))["optimizer"]
    with pytest.raises(ckpt.MismatchError, match=r"state/0/exp_avg: .*\[7, 4\].*\[4, 4\]"):
        ckpt.restore(path, other)
    assert not other.state


def test_a_step_from_before_the_first_update_clears_the_slots(path):
    job = adam_job(Net(1))
    job["model"](torch.zeros(8, dtype=torch.int64))
    ckpt.save(path, job)
    train(job, 1)
    ckpt.restore(path, job)
    assert not job["optimizer"].state


def test_parameters_that_only_one_side_optimizes_are_reported(path, tmp_path):
    model = Net(1)
    train(whole := adam_job(model), 1)
    part = {"model": model, "optimizer": optim.AdamW(model.other.parameters())}
    ckpt.save(path, whole)
    ckpt.save(tmp_path / "part", part)
    with pytest.raises(ckpt.MismatchError, match="optimizer/state/model/"):
        ckpt.restore(path, part)
    report = ckpt.restore(tmp_path / "part", adam_job(model), strict=False)
    assert "optimizer/state/model/module.weight" in report.unmatched


def test_slots_keep_their_own_dtype_unless_a_cast_is_asked_for(path):
    first = adam_job(Net(1))
    train(first, 1)
    first["model"].bfloat16()
    ckpt.save(path, first)
    ckpt.restore(path, second := adam_job(Net(2).bfloat16()))
    assert_same(slots_by_name(**second), slots_by_name(**first))
    ckpt.restore(path, third := adam_job(Net(2).double()), cast=True)
    assert slots_by_name(**third)["other.bias"]["exp_avg"].dtype == torch.float64
    train(third, 1)


def test_wrappers_leave_no_prefixes(path):
    plain, wrapped = Net(1), Net(2)
    wrapped.other = torch.compile(wrapped.other, backend="eager")
    job = adam_job(plain)
    train(job, 1)
    ckpt.save(path, job)
    target = adam_job(torch.compile(nn.DataParallel(wrapped), backend="eager"))
    ckpt.restore(path, target)
    assert_same(list(wrapped.state_dict().values()), list(plain.state_dict().values()))
    assert_same(target["optimizer"].state_dict(), job["optimizer"].state_dict())


def test_a_module_whose_state_is_a_copy_receives_it(path):
    def copy_weight(module, state, prefix, metadata):
        state[f"{prefix}weight"] = state[f"{prefix}weight"].clone()

    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.register_state_dict_post_hook(copy_weight)
    ckpt.save(path, first)
    ckpt.restore(path, second)
    assert np.array_equal(second.weight.detach(), first.weight.detach())
