"""Checks on a real device, which tools/test-gpu.sh runs. They need no pytest.

Usage: checks.py DEVICE FOLDER. On the device "cpu" they only show that they run.
"""

import contextlib
import copy
import os
import sys
import tempfile
import traceback
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import ckpt
import numpy as np
import torch
import torch.distributed as dist

DEVICE = sys.argv[1]
ON_GPU = DEVICE != "cpu"
SIDE = 4096 if ON_GPU else 128


def side_stream():
    return torch.cuda.stream(torch.cuda.Stream()) if ON_GPU else contextlib.nullcontext()


def keep_busy(seconds):
    """What is put in the current stream next runs about this much later."""
    if ON_GPU:
        torch.cuda._sleep(int(seconds * 1.5e9))


def random(*shape, dtype=torch.float32):
    return torch.randn(*shape, device=DEVICE).to(dtype)


def blocking(folder, tree):
    ckpt.save(folder / "step-1", tree)
    return lambda: None


def from_a_snapshot(folder, tree):
    return ckpt.save_async(folder / "step-1", tree).wait


def live(folder, tree):
    manager = ckpt.Manager(folder, background="live")
    manager.save(1, tree)
    manager.wait_taken()
    return manager.close


def check_dtypes_and_strides(folder):
    tree = {
        "bfloat16": random(SIDE, SIDE, dtype=torch.bfloat16),
        "float8": random(SIDE, dtype=torch.float8_e4m3fn),
        "transposed": random(SIDE, 1000).T,
        "gaps": random(SIDE, 300)[::3, 5:200:2],
        "channels_last": random(64, 32, 3, 3).contiguous(memory_format=torch.channels_last),
        "conjugate": random(100, dtype=torch.complex64).conj(),
        "scalar": random(()),
        "empty": random(0, 3),
    }
    expected = {name: tensor.cpu().clone() for name, tensor in tree.items()}
    for save in (blocking, from_a_snapshot, live):
        save(folder / save.__name__, tree)()
        for tensor in tree.values():
            tensor.copy_(torch.zeros(()))
        ckpt.restore(folder / save.__name__ / "step-1", tree)
        loaded = ckpt.load(folder / save.__name__ / "step-1")
        for name, value in expected.items():
            for found in (tree[name].cpu(), loaded[name]):
                assert torch.equal(found.to(torch.complex64), value.to(torch.complex64)), name


def check_resharding_with_a_cast(folder):
    whole, part = random(SIDE, 1000), random(SIDE, 300, dtype=torch.bfloat16)
    ckpt.save(folder / "c", {"w": whole})
    ckpt.restore(folder / "c", {"w": ckpt.Shard(part, whole.shape, (0, 500))}, cast=True)
    assert torch.equal(part, whole[:, 500:800].bfloat16())


def check_saving_under_a_busy_stream(folder):
    for save in (blocking, from_a_snapshot, live):
        with side_stream():
            tensor = torch.zeros(SIDE, SIDE, device=DEVICE)
            keep_busy(0.5)
            tensor.fill_(1)
            wait = save(folder / save.__name__, {"w": tensor})
            tensor.fill_(2)
            wait()
        assert bool((ckpt.load(folder / save.__name__ / "step-1")["w"] == 1).all()), save.__name__


def check_restoring_under_a_busy_stream(folder):
    ckpt.save(folder / "c", {"w": torch.ones(SIDE, SIDE)})
    with side_stream():
        tensor = torch.zeros(SIDE, SIDE, device=DEVICE)
        keep_busy(0.5)
        tensor.fill_(2)
        before = tensor.clone()
        ckpt.restore(folder / "c", {"w": tensor})
        assert bool((before == 2).all()) and bool((tensor == 1).all())


def check_that_other_streams_are_not_waited_for(folder):
    tree = {"w": random(SIDE, 16)}
    for _ in range(2):  # pinning the ring, the first time, may wait for the device
        with side_stream():
            keep_busy(5)
            busy = torch.cuda.current_stream() if ON_GPU else None
        ckpt.save(folder / "c", tree, overwrite=True)
        ckpt.restore(folder / "c", tree)
    assert busy is None or not busy.query()


def check_every_device_at_once(folder):
    devices = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if ON_GPU else ["cpu"]
    tree = [torch.full((SIDE, 512), float(i), device=name) for i, name in enumerate(devices)]
    ckpt.save_async(folder / "c", tree).wait()
    ckpt.restore(folder / "c", tree[::-1])
    assert all(bool((tensor == i).all()) for i, tensor in enumerate(tree[::-1]))


def check_that_loaders_fork_while_a_snapshot_is_saved(folder):
    expected = (tensor := random(SIDE, SIDE)).cpu().clone()
    pending = ckpt.save_async(folder / "c", {"w": tensor})
    tensor.zero_()
    loader = torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context="fork")
    assert sum(loader).item() == 6
    pending.wait()
    assert torch.equal(ckpt.load(folder / "c")["w"], expected)


def new_job():
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(SIDE, SIDE, device=DEVICE) for _ in range(3)))
    return {"model": model, "optimizer": torch.optim.AdamW(model.parameters())}


def assert_same_job(job, model_state, optimizer_state):
    torch.testing.assert_close(job["model"].state_dict(), model_state, rtol=0, atol=0)
    torch.testing.assert_close(
        job["optimizer"].state_dict()["state"], optimizer_state, rtol=0, atol=0
    )


def check_training_on_while_a_save_runs(folder):
    for mode in (True, "live"):
        job, expected = new_job(), {}
        with ckpt.Manager(folder / str(mode), background=mode) as manager:
            for step in range(1, 10):
                job["model"](random(64, SIDE)).square().mean().backward()
                manager.wait_taken()
                job["optimizer"].step()
                job["optimizer"].zero_grad()
                if step % 3 == 0:
                    states = job["model"].state_dict(), job["optimizer"].state_dict()["state"]
                    expected[step] = copy.deepcopy(states)
                    manager.save(step, job)
        for step, states in expected.items():
            ckpt.restore(folder / str(mode) / f"step-{step}", fresh := new_job())
            assert_same_job(fresh, *states)


def check_dtensors_in_a_job_with_only_the_devices_backend(folder):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    for backend in ("NCCL", "GLOO"):
        os.environ.setdefault(f"{backend}_SOCKET_IFNAME", "lo")
    store = dist.FileStore(str(folder / "store"), 1)
    dist.init_process_group("nccl" if ON_GPU else "gloo", store=store, rank=0, world_size=1)
    try:
        mesh, whole = init_device_mesh(DEVICE, (1,)), random(SIDE, 100)
        ckpt.save_async(folder / "c", {"w": distribute_tensor(whole, mesh, [Shard(0)])}).wait()
        target = distribute_tensor(torch.zeros_like(whole), mesh, [Shard(1)])
        ckpt.restore(folder / "c", {"w": target})
        assert torch.equal(target.to_local(), whole)
    finally:
        dist.destroy_process_group()


def check_jax(folder):
    import jax

    values = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
    array = jax.device_put(values, jax.devices("gpu" if ON_GPU else "cpu")[0])
    ckpt.save_async(folder / "c", {"w": array}).wait()
    restored = ckpt.restore(folder / "c", {"w": array * 0}).tree["w"]
    assert restored.sharding == array.sharding and np.array_equal(restored, values)


def passes(name, check):
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as folder:
        try:
            check(Path(folder))
        except Exception:
            traceback.print_exc()
            print(f"FAILED  {name}", flush=True)
            return False
    print(f"passed  {name}", flush=True)
    return True


if __name__ == "__main__":
    checks = [item for item in globals().items() if item[0].startswith("check_")]
    sys.exit(sum(not passes(*item) for item in checks))
