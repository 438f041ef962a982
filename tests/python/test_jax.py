"""JAX arrays, on four local devices."""

import dataclasses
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
        monkeypatch.setattr("ckpt._jax._on_host", lambda device: False)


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
