"""We read what h5py writes, and nothing outside the file."""

import json
import os
import resource
import zipfile

import h5py
import hdf5plugin
import ml_dtypes
import numpy as np
import pytest
from commands import finish, report, run
from foreign import NUMPY_DTYPES, assert_holds, complaints, random_bits, variables


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


@pytest.mark.parametrize("options", [{}, {"userblock_size": 1024, "libver": "v110"}])
def test_every_dtype_in_both_byte_orders(options, path):
    arrays = {f"{o}/{code}": random_bits(o + code, (3, 5)) for code in NUMPY_DTYPES for o in "<>"}
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
    assert_holds(path, arrays)


FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip"},
    "scaleoffset": {"scaleoffset": 0},
    "zstd": {**hdf5plugin.Zstd(), "shuffle": True, "fletcher32": True},
}


def test_every_filter_without_a_plugin(path):
    array = random_bits("i4", (70, 90)) & 1023
    with h5py.File(path, "w") as file:
        for name, options in FILTERS.items():
            file.create_dataset(name, data=array, chunks=(32, 40), **options)
    assert_holds(path, dict.fromkeys(FILTERS, array))


def test_chunks_of_any_shape_are_split_by_columns(path, tmp_path):
    array = random_bits("u2", (3, 701, 1301))
    shapes = [(3, 701, 1), (1, 1, 1301), (2, 50, 64), (1, 300, 7), (3, 701, 1301)]
    with h5py.File(path, "w") as file:
        for shape in shapes:
            file.create_dataset(str(shape), data=array, chunks=shape, fletcher32=shape[2] < 64)
    run("ckpt-save", path, "-o", tmp_path / "out", "--devices", 2, "--shard", "*=2")
    assert_holds(tmp_path / "out", {str(shape): array for shape in shapes})


def test_tiny_chunks_are_read_a_few_at_a_time(path):
    array = np.zeros((3, 400, 301), "u1")
    array[:, 5::57, 3::41] = random_bits("u1", (3, 7, 8))
    with h5py.File(path, "w") as file:
        file.create_dataset("w", array.shape, "u1", chunks=(1, 3, 1))
        for place in zip(*array.nonzero(), strict=True):
            file["w"][place] = array[place]

    # All 121,002 in one call would take HDF5 three times this.
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

    ended = finish("ckpt-inspect", path, "--raw", "w", "--threads", 1, preexec_fn=cap)
    assert ended.stdout == array.tobytes()


def test_unwritten_compact_and_unusual_datasets(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("unwritten", (4,), "f4", fillvalue=7)
        file.create_dataset("growing", (5,), "i2", chunks=(2,), maxshape=(None,))[:2] = 3
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=np.arange(4.0), dcpl=compact)
        file["colours"] = np.array([2, 1], h5py.enum_dtype({"red": 1, "blue": 2}, "u2"))
        narrow = h5py.h5t.STD_I32LE.copy()
        narrow.set_precision(12)
        narrow.set_offset(4)
        h5py.h5d.create(file.id, b"narrow", narrow, h5py.h5s.create_simple((2,)))
        file["narrow"][:] = [-5, 100]
        file["matlab"] = np.array([(1, 2)], [("real", "f8"), ("imag", "f8")])
        brain = np.array([1.5, -2], ml_dtypes.bfloat16)
        file["keras"] = brain.view("V2")
        file["keras"].attrs["dtype"] = "bfloat16"
    wanted = {
        "unwritten": np.full(4, 7, "f4"),
        "growing": np.array([3, 3, 0, 0, 0], "i2"),
        "compact": np.arange(4.0),
        "colours": np.array([2, 1], "u2"),
        "narrow": np.array([-5, 100], "i4"),
        "matlab": np.array([1 + 2j]),
        "keras": brain,
    }
    assert_holds(path, wanted)


def test_links_within_the_file_are_aliases_and_cycles_end(path):
    with h5py.File(path, "w") as file:
        file["g/w"] = np.arange(3)
        file["hard"] = file["g/w"]
        file["a_soft"] = h5py.SoftLink("/g/w")
        file["g/up"] = file["/"]
        file["loop"] = h5py.SoftLink("/loop")
    assert [each["name"] for each in report(path)["variables"]] == ["g/w"]
    assert variables(path).keys() == {"g/w", "hard", "a_soft"}


def test_nothing_outside_the_file_is_opened(path, tmp_path):
    # Opening a pipe that has no writer would hang.
    pipe = str(tmp_path / "pipe")
    with h5py.File(path, "w") as file:
        file["w"] = np.arange(3)
        file["external"] = h5py.ExternalLink(pipe, "/")
        file["through"] = h5py.SoftLink("/external/w")
        file.create_dataset("storage", (4,), "u1", external=[(pipe, 0, 4)])
        layout = h5py.VirtualLayout((4,), "u1", maxshape=(None,))
        source = h5py.VirtualSource(pipe, "w", (4,), maxshape=(None,))
        layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
        file.create_virtual_dataset("virtual", layout)
    os.mkfifo(pipe)
    said = complaints("ckpt-save", path, "-o", tmp_path / "out")
    names = ["external", "through", "storage", "virtual"]
    assert [name for name in names if f"'{name}' is left out" not in said] == []
    assert_holds(tmp_path / "out", {"w": np.arange(3)})


def test_a_plugin_is_not_loaded_even_where_one_is_installed(path, monkeypatch):
    with h5py.File(path, "w") as file:
        file.create_dataset("w", data=np.zeros(999), **hdf5plugin.LZ4())
    monkeypatch.setenv("HDF5_PLUGIN_PATH", hdf5plugin.PLUGIN_PATH)
    assert "'w' is left out: it needs HDF5 filter 32004" in complaints("ckpt-inspect", path)


@pytest.mark.parametrize("other_size", [10, 100_000])
def test_a_zstd_chunk_of_the_wrong_size_is_damage(other_size, path):
    with h5py.File(path, "w") as file:
        other, w = (
            file.create_dataset(name, data=np.zeros(size), chunks=(size,), **hdf5plugin.Zstd())
            for name, size in [("other", other_size), ("w", 1000)]
        )
        w.id.write_direct_chunk((0,), other.id.read_direct_chunk((0,))[1])
    assert "cannot read the dataset" in complaints("ckpt-inspect", path, "--raw", "w", status=1)


def test_a_filtered_chunk_above_the_limit_is_refused_and_the_rest_is_read(path, tmp_path):
    with h5py.File(path, "w") as file:
        for name, size in [("most", 256 << 20), ("more", (256 << 20) + 1)]:
            file.create_dataset(name, (4,), "u1", maxshape=(None,), chunks=(size,), compression=1)
    said = complaints("ckpt-save", path, "-o", tmp_path / "out", status=1)
    assert "more" in said and "the limit is 256 MiB" in said
    run("ckpt-save", path, "-o", tmp_path / "out", "--exclude", "more")
    assert_holds(tmp_path / "out", {"most": np.zeros(4, "u1")})


def test_a_dataset_that_is_compressed_twice_is_left_out(path):
    twice = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    twice.set_deflate(1)
    with h5py.File(path, "w") as file:
        file.create_dataset("w", data=np.zeros(999), dcpl=twice, compression="lzf")
    assert "'w' is left out: it is compressed twice" in complaints("ckpt-inspect", path)


def test_unwritten_datasets_cannot_outgrow_their_file_without_bound(path):
    with h5py.File(path, "w") as file:
        for name, size in [("a", 1 << 39), ("b", 1 << 56), ("c", 1 << 39), ("d", 1)]:
            file.create_dataset(name, (size,), "u1", chunks=(1,))
    assert [each["name"] for each in report(path)["variables"]] == ["a", "c"]
    assert "'b' is left out: with it, the datasets exceed" in complaints("ckpt-inspect", path)


def test_what_is_no_tensor_is_named_and_attributes_are_metadata(path):
    odd = {"text": "hello", "records": np.zeros(2, "i4,f4"), "nothing": h5py.Empty("f4")}
    with h5py.File(path, "w") as file:
        file.update(odd)
        file[b"caf\xe9"] = 1
        file.attrs.update(note="\u00e9", fixed=np.bytes_("abc"), epoch=-3, rate=0.1, list=[1, 2])
    listed = report(path)
    assert listed["variables"] == []
    assert listed["metadata"] == {"note": "\u00e9", "fixed": "abc", "epoch": "-3", "rate": "0.1"}
    named = {warning.split("'")[1] for warning in listed["warnings"]}
    assert named == {*odd, "caf?", "list"}


def test_what_is_too_new_for_the_library_is_named_and_the_rest_is_read(path):
    weight = np.arange(12, dtype="<f4")
    with h5py.File(path, "w", libver="latest") as file:
        file["weight"], file["mask"], file.attrs["flag"] = weight, weight > 3, True
        file.create_dataset("packed", data=weight, compression="gzip")
    assert finish("ckpt-inspect", path, "--raw", "weight").stdout == weight.tobytes()
    said = complaints("ckpt-inspect", path)
    listed = [each["name"] for each in report(path)["variables"]]
    for name in ("mask", "packed"):
        assert (name in listed) != (f"'{name}' is left out: it is in a format too new" in said)


def test_keras_shards_join_as_their_refusal_says(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.weights.h5", "w") as file:
            file[name] = np.ones(2)
    index = tmp_path / "model.weights.json"
    index.write_text(json.dumps({"weight_map": {"/": ["a.weights.h5", "b.weights.h5"]}}))
    assert "ckpt-save can join" in complaints("ckpt-inspect", index, status=1)
    run("ckpt-save", *sorted(tmp_path.glob("*.h5")), "-o", tmp_path / "joined")
    assert [each["name"] for each in report(tmp_path / "joined")["variables"]] == ["a", "b"]


def test_a_compressed_keras_archive_opens_as_its_refusal_says(path, tmp_path):
    with h5py.File(path, "w") as file:
        file["w"] = np.ones(2)
    with zipfile.ZipFile(tmp_path / "model.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "model.weights.h5")
    assert "unzip it" in complaints("ckpt-inspect", tmp_path / "model.keras", status=1)
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        archive.extractall(tmp_path / "unpacked")
    assert [each["name"] for each in report(tmp_path / "unpacked")["variables"]] == ["w"]
