"""A live save reads what the tensors held when it began, whatever becomes of their storage."""

import weakref

import ckpt
import pytest
import torch
from support import assert_same
from test_manager import Gate

COUNT = 9 << 20  # so large that freeing it unmaps it


def grow(tensor):
    assert tensor.resize_(2, COUNT)[0].sum() == COUNT
    tensor.zero_()


def regrow(tensor):
    tensor.untyped_storage().resize_(8 * COUNT)
    assert tensor.sum() == COUNT


FATES = {
    "rebound": lambda tensor: setattr(tensor, "data", torch.empty(0)),
    "set": lambda tensor: tensor.set_(),
    "swapped": lambda tensor: torch.utils.swap_tensors(tensor, torch.empty(0)),
    "freed": lambda tensor: tensor.untyped_storage().resize_(0),
    "regrown": regrow,
    "grown": grow,
    "grown as": lambda tensor: tensor.resize_as_(torch.empty(2 * COUNT)),
    "shared": lambda tensor: tensor.share_memory_(),
}


@pytest.mark.parametrize("fate", FATES)
def test_the_storage_outlives_what_is_done_to_the_tensor(path, fate):
    tensor = torch.ones(COUNT)
    with ckpt.Manager(path, background="live", progress=(gate := Gate())) as manager:
        try:
            manager.save(1, {"w": tensor})
            FATES[fate](tensor)
        finally:
            gate.opened.set()
    assert torch.equal(ckpt.load(path / "step-1")["w"], torch.ones(COUNT))


def test_a_tensor_is_as_it_was_after_two_saves_have_shared_it(tmp_path):
    tensor, gate = torch.arange(1000.0), Gate()
    address, storage = tensor.data_ptr(), weakref.ref(tensor.untyped_storage())
    managers = [ckpt.Manager(tmp_path / name, background="live", progress=gate) for name in "ab"]
    for manager in managers:
        manager.save(1, [tensor, tensor[5:]])
    gate.opened.set()
    for manager in managers:
        manager.close()
    assert tensor.data_ptr() == address
    assert torch.Tensor.resize_ is torch._C.TensorBase.resize_
    assert_same(tensor.resize_(2000)[:1000], torch.arange(1000.0))
    del tensor
    assert storage() is None
