"""Shards move whole and by plain transfers, whatever the program has told JAX."""

import contextlib
import weakref

import ckpt
import jax
import numpy as np
import pytest
from ckpt._frameworks import _jax_shards
from jax.sharding import NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P
from support import assert_same, random_bits
from test_jax import either_path, sharding  # noqa: F401

VALUES = np.float32([[np.nan, np.inf, 1, 2]] * 4) * np.arange(1, 5, dtype="f4")[:, None]


@contextlib.contextmanager
def everywhere(name, value):
    """Unlike JAX's context managers, this reaches the library's threads."""
    before = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        jax.config.update(name, before)


def explicit_mesh():
    return jax.make_mesh((2, 2), ("x", "y"), (jax.sharding.AxisType.Explicit,) * 2)


SETTINGS = {
    "a mesh": lambda: jax.set_mesh(explicit_mesh()),
    "a default device": lambda: jax.default_device(jax.devices()[2]),
    "a default device everywhere": lambda: everywhere("jax_default_device", jax.devices()[2]),
    "debug_nans": lambda: everywhere("jax_debug_nans", True),
    "a transfer guard": lambda: jax.transfer_guard("disallow_explicit"),
    "a guard everywhere": lambda: everywhere("jax_transfer_guard_host_to_device", "disallow"),
}


def varied(values, seed):
    host = SingleDeviceSharding(jax.devices()[1], memory_kind="pinned_host")
    return {
        "uncommitted": jax.device_put(values + 0),
        "weak": jax.device_put(float(seed)),
        "grid": jax.device_put(values + 1, sharding((2, 2), "x", "y")),
        "explicit": jax.device_put(values + 2, NamedSharding(explicit_mesh(), P("y"))),
        "pinned": jax.device_put(values + 3, host),
        "pinned rows": jax.device_put(
            values + 4, sharding((4,), "x").with_memory_kind("pinned_host")
        ),
        "key": jax.random.wrap_key_data(jax.device_put(np.uint32([seed, 5]), sharding((4,)))),
    }


def bits(tree):
    return {k: np.asarray(jax.random.key_data(x) if k == "key" else x) for k, x in tree.items()}


@pytest.fixture
def compilations():
    seen = []

    def listener(event, *_, **__):
        if "backend_compile" in event:
            seen.append(event)

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listener)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("setting", SETTINGS)
def test_no_setting_matters_and_nothing_is_compiled(path, setting, compilations):
    tree, blank = varied(VALUES, 3), varied(np.zeros_like(VALUES), 0)
    described = {
        name: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding, weak_type=name == "weak")
        for name, x in blank.items()
    }
    with SETTINGS[setting]():
        ckpt.save(path, tree)
        found = [ckpt.restore(path, target).tree for target in (blank, described)]
        loaded = ckpt.load(path)
    assert compilations == []
    assert_same(bits(loaded), bits(tree))
    for restored in found:
        assert_same(bits(restored), bits(tree))
        assert [x.sharding for x in restored.values()] == [x.sharding for x in blank.values()]
        assert restored["weak"].weak_type
    assert [x.committed for x in found[0].values()] == [x.committed for x in blank.values()]
    jax.numpy.cos(tree["weak"])
    assert compilations


def test_shapes_that_were_evaluated_under_a_mesh_take_its_devices(path):
    ckpt.save(path, VALUES)
    with jax.set_mesh(mesh := explicit_mesh()):
        target = jax.eval_shape(lambda: jax.numpy.zeros((4, 4), out_sharding=P("x")))
        restored = ckpt.restore(path, target).tree
    assert restored.sharding.is_equivalent_to(NamedSharding(mesh, P("x")), 2)
    assert_same(np.asarray(restored), VALUES)


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr("ckpt._frameworks._jax._on_host", lambda device: False)


@pytest.mark.usefixtures("accelerator")
def test_each_shard_is_fetched_once_and_host_copies_stay_within_the_budget(path, monkeypatch):
    shard_bytes, copies, most, fetch = 1 << 20, [], [], _jax_shards.fetch

    def counted(shard):
        copy = fetch(shard).copy()
        copies.append(weakref.ref(copy))
        most.append(sum(each() is not None for each in copies))
        return copy

    monkeypatch.setattr(_jax_shards, "fetch", counted)
    monkeypatch.setattr(_jax_shards, "BUDGET_BYTES", 16 * shard_bytes)
    tree = [jax.device_put(random_bits("uint8", shard_bytes, seed)) for seed in range(96)]
    ckpt.save(path, tree, compress="none")
    assert len(copies) == 96
    assert max(most) <= 16 + 48  # and one in the hands of each thread
    assert_same(ckpt.load(path), tree)


def test_a_shard_in_use_outlasts_a_budget_that_is_smaller(monkeypatch):
    fetched, fetch = [], _jax_shards.fetch
    monkeypatch.setattr(_jax_shards, "fetch", lambda shard: fetched.append(1) or fetch(shard))
    monkeypatch.setattr(_jax_shards, "BUDGET_BYTES", 50)
    sources = [_jax_shards.Source(jax.device_put(np.full(100, n, "u1"))) for n in range(3)]
    host = np.empty(10, "u1")
    for start in range(0, 100, 10):
        for number, source in enumerate(sources[:2]):
            source.read((slice(start, start + 10),), host)
            assert (host == number).all()
    sources[2].read((slice(0, 10),), host)
    assert len(fetched) == 3
    assert [source._copy is None for source in sources] == [True, True, False]


def test_boxes_past_the_reach_of_32_bit_indices_are_read_and_written():
    """The pages that are not touched take no memory."""
    far, long = (slice(2**31 + 5, 2**31 + 8),), _jax_shards.zeros((2**31 + 64,), np.dtype("u1"))
    long[far] = 1, 2, 3
    host = np.empty(3, "u1")
    _jax_shards.Source(jax.device_put(long)).read(far, host)
    target = _jax_shards.Target(long.shape, long.dtype, None, [None])
    target.write(far, host)
    assert np.asarray(target.finish()[0])[2**31 + 4 :][:5].tolist() == [0, 1, 2, 3, 0]


def test_a_shard_keeps_its_old_values_where_nothing_is_written():
    target = _jax_shards.Target(
        (4,), np.dtype("i4"), jax.device_put(np.int32([1, 2, 3, 4])), [None]
    )
    target.write((slice(1, 3),), np.int32([8, 9]))
    assert target.finish()[0].tolist() == [1, 8, 9, 4]


def test_a_skipped_array_stays_itself_and_a_description_does_not_become_zeros(path):
    ckpt.save(path, {"real": VALUES, "described": VALUES, "fits": VALUES, "key": jax.random.key(7)})
    real, described = jax.device_put(VALUES[:2]), jax.ShapeDtypeStruct((9, 4), "f4")
    target = {"real": real, "described": described, "fits": jax.ShapeDtypeStruct((4, 4), "f4")}
    report = ckpt.restore(path, target | {"key": jax.random.key(0)}, mismatched="skip")
    assert report.tree["real"] is real and report.tree["described"] is described
    assert sorted(report.mismatched) == ["described", "real"]
    assert_same(np.asarray(report.tree["fits"]), VALUES)
    assert report.tree["key"] == jax.random.key(7)
