"""Several JAX processes of two devices each, which talk over the coordination service."""

import atexit
import multiprocessing.connection
import os
import signal
import socket
import sys
import traceback
import warnings

import ckpt
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from ckpt import WORLD
from flax.training.train_state import TrainState
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_same, listing

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["flax.linen", "optax", "pytest", "ckpt"])


def process_main(function, rank, size, address, arguments):
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    jax.config.update("jax_cpu_collectives_implementation", None)
    warnings.simplefilter("error", ckpt.SaveWarning)
    warnings.simplefilter("error", ckpt.RestoreWarning)
    try:
        jax.distributed.initialize(
            address,
            size,
            rank,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
        function(rank, *arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    atexit._run_exitfuncs()  # ours and JAX's, which a worker would skip


def on_processes(size, function, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [
        _context.Process(target=process_main, args=(function, rank, size, address, arguments))
        for rank in range(size)
    ]
    try:
        for process in processes:
            process.start()
        running = {process.sentinel: process for process in processes}
        while running:
            ended = multiprocessing.connection.wait(running, 300)
            assert ended
            for process in map(running.pop, ended):
                process.join()
                assert process.exitcode == 0
    finally:
        for process in processes:
            process.kill()
            process.join()


def spread(whole, *axes, devices=None):
    mesh = Mesh(np.array(devices or jax.devices()).reshape(-1, 2), ("hosts", "local"))
    return jax.make_array_from_callback(
        whole.shape, NamedSharding(mesh, P(*axes)), lambda box: whole[box], dtype=whole.dtype
    )


def assert_shards(array, whole):
    for shard in array.addressable_shards:
        assert_same(np.asarray(shard.data), np.asarray(whole[shard.index]))


MODEL, OPTIMIZER = nn.Sequential([nn.Dense(12), nn.relu, nn.Dense(24)]), optax.adamw(0.1)


def fresh_state():
    params = MODEL.init(jax.random.key(0), np.ones((1, 12), "f4"))
    return TrainState.create(apply_fn=MODEL.apply, params=params, tx=OPTIMIZER)


def state_from(leaves):
    return jax.tree.unflatten(jax.tree.structure(jax.eval_shape(fresh_state)), leaves)


def save_state(rank, path, leaves):
    by_axes = [(), ("local",), ("hosts", "local")]
    state = state_from([spread(leaf, *by_axes[leaf.ndim]) for leaf in leaves])
    key = jax.random.wrap_key_data(spread(np.uint32([7, 9])))
    tree = {"state": state, "key": key, "position": ckpt.PerReplica(100 + rank)}
    tree["first only"] = spread(np.arange(4, dtype="i4"), "local", devices=jax.devices()[:2])
    before = set(sys.modules)
    assert ckpt.save(path, tree).diverged == 0
    assert "torch" not in set(sys.modules) - before


def restore_state(rank, path, leaves):
    by_axes = [(), ("hosts",), (None, ("local", "hosts"))]
    blank = [spread(np.zeros_like(leaf), *by_axes[leaf.ndim]) for leaf in leaves]
    described = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding) for x in blank]
    for target, on_host in ((blank, True), (described, False)):
        ckpt._frameworks._registry.named("jax")._on_host = lambda device, answer=on_host: answer
        tree = {
            "state": state_from(target),
            "key": jax.random.wrap_key_data(spread(np.uint32([0, 0]))),
            "position": ckpt.PerReplica(0),
            "first only": spread(np.zeros(4, "i4"), "local", devices=jax.devices()[-2:]),
        }
        tree = ckpt.restore(path, tree, group=WORLD, remap="cycle").tree
        for found, like, whole in zip(jax.tree.leaves(tree["state"]), blank, leaves, strict=True):
            assert found.sharding == like.sharding
            assert_shards(found, whole)
        assert_shards(jax.random.key_data(tree["key"]), np.uint32([7, 9]))
        assert_shards(tree["first only"], np.arange(4, dtype="i4"))
        assert len(tree["first only"].addressable_shards) == (2 if rank == 2 else 0)
        assert tree["position"].value == 100 + rank % 2


def test_a_flax_model_from_two_processes_restores_on_three_and_on_one(path):
    @jax.jit
    def trained():
        state = fresh_state()
        loss = lambda params: (MODEL.apply(params, np.ones((2, 12), "f4")) ** 2).sum()  # noqa: E731
        return state.apply_gradients(grads=jax.grad(loss)(state.params))

    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(trained())]
    on_processes(2, save_state, path, leaves)
    stored = listing(path)
    kernel, bias = (stored[f"state/params/params/layers_2/{name}"] for name in ("kernel", "bias"))
    assert [len(v["components"]) for v in (kernel, bias, stored["state/step"])] == [4, 2, 1]
    on_processes(3, restore_state, path, leaves)
    alone = ckpt.restore(path, {"state": jax.eval_shape(fresh_state)}, strict=False).tree
    assert_same([np.asarray(leaf) for leaf in jax.tree.leaves(alone)], leaves)


def train_until_preempted(rank, folder):
    def tree_at(step):
        return {"w": spread(np.arange(8, dtype="f4") + step, ("hosts", "local"))}

    if rank == 0:
        ckpt.save(folder / "first", np.ones(1))
    else:
        with pytest.warns(ckpt.SaveWarning, match=r"saving alone.*ckpt\.WORLD.*ckpt\.LOCAL"):
            ckpt.save(folder / "whose", np.ones(1))
    with ckpt.Manager(folder / "run", save_steps=4, background=True) as manager:
        signal.signal(signal.SIGTERM, lambda *_: manager.request_save())
        assert manager.restore_latest(tree_at(0)) is None
        for step in range(1, 100):
            if (rank, step) == (1, 6):
                signal.raise_signal(signal.SIGTERM)
            if manager.should_save(step):
                manager.save(step, tree_at(step))
                if manager.save_requested:
                    break
        assert_shards(manager.restore(4, tree_at(0)).tree["w"], np.arange(8, dtype="f4") + 4)

    with pytest.raises((ValueError, TypeError)[rank], match="bad: a value of type object"):
        ckpt.save(folder / "bad", {"bad": object() if rank else 1}, group=WORLD)
    with pytest.raises(ckpt.MismatchError, match="not making the same calls"):
        (ckpt.save, ckpt.restore)[rank](folder / "run/step-4", tree_at(0))
    ckpt.save_async(folder / "last", tree_at(9))
    if rank == 0:  # while the other exits
        with pytest.raises(ckpt.OutcomeUnknownError, match="process 1 has left"):
            ckpt.save_async(folder / "alone", tree_at(0))


def test_the_manager_preemption_and_failures_are_as_under_gloo(tmp_path):
    on_processes(2, train_until_preempted, tmp_path)
    assert [step.number for step in ckpt.Manager(tmp_path / "run").steps()] == [4, 6]
    for name, step in (("run/step-6", 6), ("last", 9)):
        found = ckpt.load(tmp_path / name, framework="numpy")
        assert_same(found, {"w": np.arange(8, dtype="f4") + step})
    assert not (tmp_path / "alone").exists()
