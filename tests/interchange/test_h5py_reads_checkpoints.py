"""h5py reads every component at the file and dataset that `ckpt-inspect --json` names."""

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
from commands import DTYPES, report, run, write_checkpoint

REPLICAS = 3
LEVELS = {"none": -1, "fast": 0}


def random_array(random, dtype, shape):
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    values = np.asarray(random.normal(size=shape))
    if dtype.kind == "c":
        values = values + 1j * random.normal(size=shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


@pytest.fixture(scope="module")
def stacks():
    """Each array has a row for each replica."""
    random = np.random.default_rng(7)
    shapes = {dtype.name: (dtype, (7, 5)) for dtype in DTYPES}
    by_name = {dtype.name: dtype for dtype in DTYPES}
    float32 = by_name["float32"]
    shapes |= {
        "scalar": (float32, ()),
        "empty": (float32, (0, 4)),
        "fewer rows than devices": (float32, (2, 1)),
        "several chunks and an edge": (by_name["bfloat16"], (1601, 1031)),
        "rows longer than a chunk": (float32, (2, 300_007)),
    }
    for name in ["a", "a/b", "a//c", ".", "/root/", "100%", "gewicht/gr\u00f6\u00dfe", "x@shard_0"]:
        shapes[name] = (float32, (4, 3))
    shapes["x"] = (float32, (4, 3))
    return {
        name: random_array(random, dtype, (REPLICAS, *shape))
        for name, (dtype, shape) in shapes.items()
    }


def replica(stacks, index):
    return {name: stack[index, ...] for name, stack in stacks.items()}


def check_dataset(dataset, expected, compress):
    assert dataset.shape == expected.shape
    if expected.dtype.name.startswith("float8"):
        assert dataset.dtype == np.uint8
        stated = dataset.attrs["dtype"]
        assert expected.dtype.name == (stated.decode() if isinstance(stated, bytes) else stated)
    elif expected.dtype.name == "bfloat16":
        expected = expected.astype(np.float32)  # NumPy has none, so HDF5 widens it
    else:
        assert dataset.dtype == expected.dtype
    assert np.asarray(dataset[()]).tobytes() == expected.tobytes()
    if expected.nbytes > 1 << 20:
        assert (dataset.chunks is None) == (compress == "none")


def check_checkpoint(path, stacks, kinds, compress):
    variables = report(path)["variables"]
    assert {variable["name"] for variable in variables} == set(stacks)
    assert {(each["kind"], len(each["components"])) for each in variables} == kinds
    for variable in variables:
        stack = stacks[variable["name"]]
        assert variable["dtype"] == stack.dtype.name
        for index, component in enumerate(variable["components"]):
            box = zip(component["offset"], component["shape"], strict=True)
            row = 0 if variable["kind"] == "sharded" else index
            expected = stack[(row, *(slice(start, start + size) for start, size in box), ...)]
            with h5py.File(path / component["file"], "r") as file:
                check_dataset(file[component["dataset"]], expected, compress)


@pytest.mark.parametrize("compress", LEVELS)
@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ([], {("plain", 1)}),
        (["--devices", 2], {("mirrored", 1)}),
        (["--devices", 3, "--shard", "*=0"], {("sharded", 3), ("mirrored", 1)}),
        (["--devices", 2, "--shard", "*=1"], {("sharded", 2), ("mirrored", 1)}),
    ],
)
def test_single_values(tmp_path, stacks, options, kinds, compress):
    path = write_checkpoint(tmp_path, replica(stacks, 0), "--compress", compress, *options)
    check_checkpoint(path, stacks, kinds, compress)


@pytest.mark.parametrize("compress", [*LEVELS, "3"])
def test_per_replica_state(tmp_path, stacks, compress):
    sources = [write_checkpoint(tmp_path / str(i), replica(stacks, i)) for i in range(REPLICAS)]
    run("ckpt-save", *sources, "--per-replica", "-o", tmp_path / "all", "--compress", compress)
    check_checkpoint(tmp_path / "all", stacks, {("per_replica", REPLICAS)}, compress)


@pytest.mark.parametrize("compress", LEVELS)
@pytest.mark.parametrize("kind", ["sync_on_read", "mirrored"])
def test_state_that_a_program_saved(tmp_path, stacks, kind, compress):
    source = write_checkpoint(tmp_path, stacks)
    run("../tests/stack-replicas", kind, source, tmp_path / "all", LEVELS[compress])
    # The copies of the empty variable cannot differ.
    kinds = {(kind, REPLICAS), (kind, 1 if kind == "mirrored" else REPLICAS)}
    check_checkpoint(tmp_path / "all", stacks, kinds, compress)


@pytest.mark.parametrize("compress", LEVELS)
def test_more_datasets_than_hdf5_keeps_in_its_cache(tmp_path, compress):
    """Wide and deep groups, in which most datasets are copies of another of the same form."""
    random = np.random.default_rng(11)
    patterns = ["flat{0}", "wide/\u00e9{0}", "wide/{1}/w{0}", "wide.{1}/a/b/{0}", "w/{0}/only"]
    arrays = {
        patterns[i % 5].format(i, i % 37): random_array(random, DTYPES[i % 18], (i % 11, 2))
        for i in range(4000)
    }
    path = write_checkpoint(tmp_path, arrays, "--compress", compress)
    (data,) = path.glob("*.h5")
    with h5py.File(data, "r") as file:
        for name, expected in arrays.items():
            check_dataset(file[name], expected, compress)
        assert set(file) == {name.split("/")[0] for name in arrays} | {"@chunk_table"}
