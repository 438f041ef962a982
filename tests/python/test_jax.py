"""JAX arrays, on four local devices."""

import dataclasses
import gc
import threading
from collections import namedtuple

import ckpt
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from support import DTYPE_NAMES, assert_same, listing, random_bits

VALUES = np.arange(48, dtype=np.float32).reshape(4, 12)
AdamState = namedtuple("AdamState", "count mu")


def sharding(shape, *axes):
    devices = np.array(jax.devices()[: np.prod(shape)]).reshape(shape)
    return NamedSharding(Mesh(devices, ("x", "y")[: len(shape)]), P(*axes))


@pytest.fixture(params=["host", "accelerator"])
def either_path(request, monkeypatch):
    """Runs a test again with the CPU devices treated as accelerators."""
    if request.param == "accelerator":
        monkeypatch.setattr("ckpt._frameworks._jax._on_host", lambda device: False)
    return request.param


def test_every_dtype_keeps_its_bits_even_if_jax_would_narrow_it(path, tmp_path):
    arrays = {name: random_bits(name, (2, 3)) for name in DTYPE_NAMES}
    ckpt.save(path, arrays)
    loaded = ckpt.load(path, framework="jax")
    assert all(isinstance(array, jax.Array) for array in loaded.values())
    ckpt.save(tmp_path / "again", loaded)
    assert_same(ckpt.load(tmp_path / "again"), loaded)
    assert_same(ckpt.restore(path, loaded).tree, loaded)
    assert_same({name: np.asarray(array) for name, array in loaded.items()}, arrays)


@pytest.mark.usefixtures("either_path")
def test_shards_are_saved_once_each_and_restored_to_the_targets_sharding(path):
    tree = {
        "grid": jax.device_put(VALUES, sharding((2, 2), "x", "y")),
        "rows": jax.device_put(VALUES + 1, sharding((2, 2), "x")),
        "copies": jax.device_put(VALUES + 2, sharding((4,))),
    }
    ckpt.save(path, tree)
    found = {name: (v["kind"], len(v["components"])) for name, v in listing(path).items()}
    assert found == {"grid": ("sharded", 4), "rows": ("sharded", 2), "copies": ("mirrored", 1)}
    target = {
        "grid": jax.device_put(np.zeros_like(VALUES), sharding((3,), None, "x")),
        "rows": jax.ShapeDtypeStruct(VALUES.shape, VALUES.dtype, sharding=sharding((2,), "x")),
        "copies": jax.device_put(np.zeros_like(VALUES), jax.devices()[3]),
    }
    mirrored = jax.device_put(np.zeros_like(VALUES), sharding((2,)))
    assert_same(ckpt.restore(path, {"grid": mirrored}, strict=False).tree["grid"], tree["grid"])
    restored = ckpt.restore(path, target).tree
    assert_same(restored, tree)
    assert [x.sharding for x in restored.values()] == [x.sharding for x in target.values()]
    assert not target["grid"].any()
    assert not target["copies"].any()


@pytest.mark.usefixtures("either_path")
def test_an_array_of_several_chunks_and_a_scalar(path):
    tree = [jnp.asarray(random_bits("int32", (900, 1000))), jnp.int32(5), jnp.ones((0, 2))]
    ckpt.save(path, tree)
    assert_same(ckpt.restore(path, [jnp.zeros_like(x) for x in tree]).tree, tree)
    assert_same(ckpt.restore(path, jax.eval_shape(lambda: tree)).tree, tree)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainState:
    step: int
    params: dict
    optimizer: tuple
    apply: object = dataclasses.field(metadata={"static": True})


def test_a_training_state_comes_back_as_a_new_tree(path):
    def state(n):
        params = {"w": jnp.full(3, n, jnp.bfloat16)}
        return {
            "state": TrainState(n, params, (AdamState(jnp.int32(n), params), ()), jnp.tanh),
            "scale": jnp.asarray(float(n)),
            "seen": ckpt.Sum(jax.device_put(np.int32(n), sharding((4,)))),
            "epoch": n,
        }

    ckpt.save(path, state(7))
    assert "state/optimizer/0/mu/w" in {
        n for v in listing(path).values() for n in (v["name"], *v["aliases"])
    }
    restored = ckpt.restore(path, target := state(0)).tree
    assert_same(jax.tree.leaves(restored["state"]), jax.tree.leaves(state(7)["state"]))
    assert jax.tree.structure(restored["state"]) == jax.tree.structure(target["state"])
    assert (restored["scale"], restored["scale"].weak_type) == (7, True)
    assert not restored["state"].params["w"].committed
    assert (restored["seen"].value, restored["seen"].value.sharding) == (7, sharding((4,)))
    assert (restored["epoch"], target["epoch"], target["seen"].value) == (7, 7, 0)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_typed_keys_draw_the_same_numbers(path, impl):
    keys = jax.random.split(jax.random.key(3, impl=impl), 4)
    ckpt.save(path, jax.device_put(keys, sharding((4,), "x")))
    restored = ckpt.restore(path, jax.eval_shape(lambda: keys)).tree
    for found in (ckpt.load(path), restored):
        assert found.dtype == keys.dtype
        assert jax.random.bits(found[2]) == jax.random.bits(keys[2])


def test_a_donated_array_is_refused_by_name(path):
    array = jnp.ones(2)
    array.delete()
    with pytest.raises(ValueError, match="w: the array has been deleted"):
        ckpt.save(path, {"w": array})


STEP = jax.jit(lambda tree: jax.tree.map(lambda x: x + 1, tree), donate_argnums=0)


def donates(array):
    """JAX leaves an array alone, and copies it, while anything else refers to its buffer."""
    STEP(array).block_until_ready()
    return array.is_deleted()


def join_our_threads():
    for thread in threading.enumerate():
        if thread.name == "ckpt":
            thread.join()


@pytest.fixture(params=["save_async", True, "live"])
def stalled(request, path):
    """Starts a background save of JAX arrays, which stalls until `finish` gives its tree."""
    going = threading.Event()

    def progress(done, total):
        if done or request.param != "live":  # `wait_taken` waits for a live save's plan
            assert going.wait(300)

    background = request.param != "save_async" and request.param
    with ckpt.Manager(path, background=background, progress=progress) as manager:

        def start(tree):
            if background:
                manager.save(1, tree)
                manager.wait_taken()
            saving = manager if background else ckpt.save_async(path, tree, progress=progress)

            def finish():
                going.set()
                saving.wait()
                return ckpt.load(manager.steps()[0].path if background else path)

            return finish

        start.resume = going.set
        yield start
        going.set()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("fate", ["donated", "deleted", "dropped"])
def test_a_background_save_keeps_the_values_whatever_becomes_of_the_arrays(stalled, fate, dtype):
    def make(value):
        places = {"one": None, "rows": sharding((2, 2), "x"), "copies": sharding((4,))}
        return {k: jnp.full((2048, 1024), value, dtype, device=at) + 0 for k, at in places.items()}

    tree = make(3)
    finish = stalled(tree)
    if fate == "donated":
        assert_same(STEP(STEP(tree)), make(5))
    elif fate == "deleted":
        jax.tree.map(lambda array: array.delete(), tree)
    tree = jax.block_until_ready(make(9))
    tree = jax.block_until_ready(make(9))  # in the memory that was freed, if any was
    assert_same(finish(), make(3))


def test_arrays_are_held_until_the_save_ends_whether_or_not_it_is_waited_for(stalled):
    array = jnp.arange(1000.0) + 1
    finish = stalled({"w": array})
    assert not donates(array)
    stalled.resume()
    join_our_threads()
    assert donates(array)
    assert_same(finish(), {"w": jnp.arange(1000.0) + 1})


def test_waiting_lets_the_arrays_go(stalled):
    array = jnp.arange(1000.0) + 1
    stalled({"w": array})()
    assert donates(array)


def test_a_manager_that_ctrl_c_kept_from_closing_still_holds_the_arrays(path, monkeypatch):
    arrived, going, array = threading.Event(), threading.Event(), jnp.arange(1000.0) + 1

    def progress(done, total):
        arrived.set()
        assert going.wait(300)

    def interrupt(work):
        raise KeyboardInterrupt

    managers = [ckpt.Manager(path, background=True, progress=progress)]
    managers[0].save(1, {"w": array})
    assert arrived.wait(300)
    with monkeypatch.context() as patch:
        patch.setattr("ckpt._ffi._calls._start", interrupt)
        with pytest.raises(KeyboardInterrupt):
            managers[0].close()
    # The main thread would wait for the save of a manager that it drops.
    dropper = threading.Thread(target=lambda: (managers.clear(), gc.collect()))
    gc.collect()
    dropper.start()
    dropper.join()
    donated = donates(array)
    going.set()
    join_our_threads()
    assert not donated
    assert donates(array)


def test_only_what_may_change_takes_room_in_the_snapshot(path, either_path):
    lent, mutable = aligned_ones(3000), np.ones(500, np.float32)
    tree = {"held": jnp.ones(7000), "over": jax.device_put(lent), "lent": lent, "own": mutable}
    assert tree["over"].unsafe_buffer_pointer() == lent.ctypes.data
    with ckpt.Manager(path, background=True, snapshot_bytes=1) as manager:
        manager.save(1, tree)
        lent[...] = mutable[...] = 0
        manager.wait()
        # On the host, "over" and "lent" are one variable.
        assert manager.stats().excess_bytes == 4 * (3500 if either_path == "host" else 13500)
        loaded = ckpt.load(manager.steps()[0].path, framework="numpy")
    assert_same(loaded, {name: np.ones(array.shape, np.float32) for name, array in tree.items()})


@pytest.mark.parametrize("among_arrays", [False, True])
@pytest.mark.parametrize(
    ("part", "shared"),
    [
        (np.s_[:], True),
        (np.s_[:1025], True),
        (np.s_[2047:], True),
        (np.s_[1500:1501], True),
        (np.s_[::-3], True),
        (np.s_[:1024], False),
        (np.s_[2048:], False),
        (np.s_[:2047:-1], False),
    ],
)
def test_an_array_that_overlaps_a_mutable_leaf_is_copied(path, part, shared, among_arrays):
    block = aligned_ones(3072)
    over, lent = jax.device_put(block[1024:2048]), block[part]
    assert over.unsafe_buffer_pointer() == block[1024:].ctypes.data
    with ckpt.Manager(path, background=True, snapshot_bytes=1) as manager:
        manager.save(1, {"over": over, "lent": [lent] if among_arrays else lent})
        lent[...] = 0
        manager.wait()
        assert manager.stats().excess_bytes == lent.nbytes + shared * over.nbytes
        assert ckpt.load(manager.steps()[0].path, framework="numpy")["over"].all()


def aligned_ones(count):
    block = np.ones(count + 16, np.float32)
    return block[-block.ctypes.data % 64 // 4 :][:count]


def test_the_conversion_that_an_orbax_folder_is_refused_with_works(tmp_path):
    import orbax.checkpoint

    tree = {"layer": {"w": jnp.asarray(VALUES)}, "step": 3}
    with orbax.checkpoint.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "old", tree)
    with pytest.raises(ckpt.FormatError, match="Orbax") as refusal:
        ckpt.load(tmp_path / "old")
    recipe = str(refusal.value).rpartition(": ")[2]
    eval(recipe, {"ckpt": ckpt, "orbax": orbax, "OLD": tmp_path / "old", "NEW": tmp_path / "new"})
    assert_same(ckpt.load(tmp_path / "new"), tree)
