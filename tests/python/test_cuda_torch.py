"""PyTorch's CUDA tensors over the simulated driver, and the path for other accelerators.

The tensors are real, but only describe memory: no PyTorch operator can run on them.
"""

import ctypes
import functools
import os

import ckpt
import numpy as np
import pytest
import torch
from ckpt._frameworks import _dense, _devices

MIB = 1 << 20
DRIVER = f"{os.environ['CKPT_BUILD']}/tests/simulated/libcuda.so.1"
needs_cuda_build = pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch is for CPUs")


class Counts(ctypes.Structure):
    NAMES = "to_host to_device copies waits pinnings synchronizations mistakes handles pinned"
    _fields_ = [(name, ctypes.c_uint64) for name in NAMES.split()]


class Simulator:
    def __init__(self):
        self.driver = driver = ctypes.CDLL(DRIVER)
        driver.sim_count.restype = Counts
        driver.sim_allocate.restype = driver.sim_stream.restype = ctypes.c_void_p
        driver.sim_peek.restype = ctypes.c_void_p
        driver.sim_reset()
        self.streams = [driver.sim_stream(0), driver.sim_stream(1)]

    def empty(self, shape, device=0, strides=None):
        size, where = 4 * int(np.prod(shape)), torch.device("cuda", device)
        address = self.driver.sim_allocate(device, ctypes.c_size_t(size))
        storage = torch._C._construct_storage_from_data_pointer(address, where, size)
        strides = strides or torch.empty(shape, device="meta").stride()
        form = {"size": shape, "stride": strides, "storage_offset": 0, "dtype": torch.float32}
        form |= {"nbytes": size, "data_ptr": address, "device": where}
        return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(form, storage)

    def write(self, tensor, values):
        """As a kernel in the current stream, which has yet to run."""
        laid_out = torch.empty_strided(tensor.shape, tensor.stride()).copy_(values)
        pointers = self.streams[tensor.get_device()], tensor.data_ptr(), laid_out.data_ptr()
        self.driver.sim_write(*map(ctypes.c_void_p, pointers), ctypes.c_size_t(laid_out.nbytes))

    def finish(self):
        for device, stream in enumerate(self.streams):
            self.driver.sim_finish(device, ctypes.c_void_p(stream))

    def peek(self, tensor):
        values = torch.empty_strided(tensor.shape, tensor.stride())
        address = self.driver.sim_peek(ctypes.c_void_p(tensor.data_ptr()))
        ctypes.memmove(values.data_ptr(), address, values.nbytes)
        return values


@pytest.fixture
def gpu(monkeypatch):
    simulator = Simulator()
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", simulator.streams.__getitem__)
    monkeypatch.setattr(torch.cuda, "synchronize", None)
    monkeypatch.setattr(_dense, "_Copier", None)
    monkeypatch.setattr(_devices, "_Allocation", None)
    yield simulator
    assert simulator.driver.sim_count().mistakes == 0


def blocking(path, tree, change):
    ckpt.save(path / "step-1", tree)
    change()


def from_a_snapshot(path, tree, change):
    pending = ckpt.save_async(path / "step-1", tree)
    change()
    pending.wait()


def live(path, tree, change):
    with ckpt.Manager(path, background="live") as manager:
        manager.save(1, tree)
        manager.wait_taken()
        change()


@needs_cuda_build
@pytest.mark.parametrize("save", [blocking, from_a_snapshot, live])
def test_cuda_tensors_follow_the_current_stream_and_cross_once(gpu, tmp_path, save):
    weights = {"a": gpu.empty((1024, 1024)), "b": gpu.empty((512, 1024), 1, strides=(1, 512))}
    weights["tied"] = weights["a"].detach()
    alone = torch.nn.Parameter(gpu.empty((1024, 256), 1))
    tree = {"weights": weights, "alone": alone, "again": weights["a"], "step": 3}
    tensors = [weights["a"], weights["b"], alone]
    values = [torch.randn(tensor.shape) for tensor in tensors]
    for tensor, value in zip(tensors, values, strict=True):
        gpu.write(tensor, value)

    def train():
        for tensor in tensors:
            gpu.write(tensor, torch.zeros(()))

    save(tmp_path, tree, lambda: (train(), gpu.finish()))
    counts = gpu.driver.sim_count()
    assert counts.to_host == 7 * MIB and counts.copies <= 7
    loaded = ckpt.load(tmp_path / "step-1")
    assert torch.equal(loaded["weights"]["b"], values[1])
    assert loaded["again"].data_ptr() == loaded["weights"]["tied"].data_ptr()

    train()
    ckpt.restore(tmp_path / "step-1", tree)
    gpu.finish()
    assert all(
        torch.equal(gpu.peek(tensor), value) for tensor, value in zip(tensors, values, strict=True)
    )
    assert gpu.driver.sim_count().to_device == 7 * MIB


@needs_cuda_build
def test_a_parameter_and_a_shard_are_restored_with_a_cast(gpu, tmp_path):
    saved, table = torch.randn(4, 8, dtype=torch.bfloat16), torch.randn(6, 8)
    ckpt.save(tmp_path / "c", {"weight": saved, "table": table})
    weight, part = torch.nn.Parameter(gpu.empty((4, 8))), gpu.empty((6, 3))
    tree = {"weight": weight, "table": ckpt.Shard(part, shape=(6, 8), offset=(0, 2))}
    ckpt.restore(tmp_path / "c", tree, cast=True)
    assert torch.equal(gpu.peek(weight), saved.float())
    assert torch.equal(gpu.peek(part), table[:, 2:5])


@needs_cuda_build
def test_a_failure_of_the_driver_is_raised(gpu, tmp_path):
    tree = {"w": gpu.empty((4,))}
    gpu.driver.sim_fail(ctypes.c_size_t(0), True)
    with pytest.raises(OSError, match=r"w: .*CUDA cannot"):
        ckpt.save(tmp_path / "c", tree)
    gpu.driver.sim_fail(ctypes.c_size_t(-1), False)
    assert not list(tmp_path.iterdir())


class Elsewhere(torch.Tensor):
    """A CPU tensor that takes the path of other accelerators."""

    is_cpu = False


@pytest.fixture
def transfers(monkeypatch):
    sizes, copy = [], _devices._Allocation.copy
    monkeypatch.setattr(
        _devices._Allocation, "copy", lambda *a: (sizes.append(a[3].size), copy(*a))
    )
    return sizes


@pytest.mark.parametrize("save", [blocking, from_a_snapshot, live])
def test_other_accelerators_move_megabytes_at_a_time(tmp_path, transfers, save):
    memory = torch.randn(4097, 1024)
    expected, large = memory.clone(), memory[1:].as_subclass(Elsewhere)
    tree = {"large": ckpt.Shard(large, shape=large.shape, offset=(0, 0))}
    tree["column"] = tree["tied"] = memory[:1, ::2].T.as_subclass(Elsewhere)
    save(tmp_path, tree, memory.zero_)
    assert sum(transfers) == 16 * MIB + 2048 and len(transfers) <= 17
    ckpt.restore(tmp_path / "step-1", tree)
    expected[0, 1::2] = 0
    assert torch.equal(memory, expected)
    assert sum(transfers) == 2 * (16 * MIB + 2048)


def test_another_accelerator_is_synchronized_once_and_its_errors_are_raised(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(_devices, "synchronize", calls.append)
    monkeypatch.setattr(_devices, "_stream_of", functools.cache(_devices._stream_of.__wrapped__))
    tree = [torch.ones(4).as_subclass(Elsewhere) for _ in range(3)]
    ckpt.save(tmp_path / "c", tree)
    assert calls == [torch.device("cpu")]
    monkeypatch.setattr(_devices._Allocation, "copy", lambda *_: 1 / 0)
    with pytest.raises(Exception, match="division by zero"):
        ckpt.restore(tmp_path / "c", tree)


@needs_cuda_build
def test_a_tree_of_cuda_tensors_is_exported(gpu, tmp_path):
    tensor, values = gpu.empty((300, 1024), strides=(1, 300)), torch.randn(300, 1024)
    gpu.write(tensor, values)
    ckpt.export({"w": tensor}, tmp_path / "w.safetensors")
    assert np.array_equal(ckpt.load(tmp_path / "w.safetensors")["w"], values)
