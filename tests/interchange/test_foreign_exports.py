"""NumPy, h5py and safetensors read back what we export."""

import json
import zipfile

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
import safetensors
from commands import DTYPES, WORDS, run, write_source
from foreign import NUMPY_DTYPES, SAMPLES, complaints, random_bits, raw

SHAPES = {"scalar": (), "empty": (0, 64), "a/large \u00e9": (1100, 1001), 'q"\\': (1,)}


def arrays_of(dtypes):
    arrays = {dtype.name: random_bits(dtype, (3, 5)) for dtype in dtypes}
    return arrays | {name: random_bits("f2", shape) for name, shape in SHAPES.items()}


def described(array):
    return array.dtype, array.shape, array.tobytes()


@pytest.mark.parametrize(
    ("level", "method"), [("fast", zipfile.ZIP_STORED), ("1", zipfile.ZIP_DEFLATED)]
)
def test_numpy_reads_an_npz_export(level, method, tmp_path):
    arrays = arrays_of(map(np.dtype, NUMPY_DTYPES))
    run("ckpt-save", *write_source(tmp_path, arrays), "-o", tmp_path / "a.npz", "--compress", level)
    with np.load(tmp_path / "a.npz") as loaded:
        assert loaded.zip.testzip() is None
        assert loaded.zip.getinfo("a/large \u00e9.npy").compress_type == method
        assert {n: described(a) for n, a in loaded.items()} == {
            n: described(a) for n, a in arrays.items()
        }


@pytest.mark.parametrize("level", ["fast", "3"])
def test_h5py_reads_an_hdf5_export_which_has_filters_only_on_request(level, tmp_path):
    arrays, path = arrays_of(map(np.dtype, NUMPY_DTYPES)), tmp_path / "a.h5"
    run(
        "ckpt-save",
        *write_source(tmp_path, arrays),
        "-o",
        path,
        "--compress",
        level,
        "--meta",
        "k=\u00e9",
    )
    with h5py.File(path) as file:
        assert set(file) == {name.split("/")[0] for name in arrays}
        assert dict(file.attrs) == {"k": "\u00e9"}
        for name, array in arrays.items():
            assert described(file[name][...]) == described(array)
        filters = sum(file[name].id.get_create_plist().get_nfilters() for name in arrays)
        assert (filters > 0) == (level == "3")


def test_hdf5_has_aliases_as_links_and_says_which_names_it_escapes(tmp_path):
    said = complaints("ckpt-save", SAMPLES / "tf/object", "-o", tmp_path / "a.h5")
    assert "'net/bias' is stored as /@escaped/net%2Fbias" in said
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["net/kernel"] == file["@escaped/tied"]
        assert file["net/kernel"][...].tobytes() == raw(SAMPLES / "tf/object", "tied")


@pytest.mark.parametrize("sharded", [False, True])
def test_safetensors_reads_an_export(sharded, tmp_path):
    arrays, out = arrays_of(d for d in DTYPES if d.name in WORDS), tmp_path / "out"
    options = ["--meta", "format=pt", *(["--max-shard-size", "200"] if sharded else [])]
    run("ckpt-save", *write_source(tmp_path, arrays), "-o", out / "model.safetensors", *options)
    found, holders = {}, {}
    for file in out.glob("*.safetensors"):
        with safetensors.safe_open(file, "numpy") as opened:
            assert opened.metadata() == {"format": "pt"}
        for name, tensor in safetensors.deserialize(file.read_bytes()):
            found[name] = tensor["dtype"], tuple(tensor["shape"]), bytes(tensor["data"])
            holders[name] = file.name
    assert found == {n: (WORDS[a.dtype.name], a.shape, a.tobytes()) for n, a in arrays.items()}
    assert (len(set(holders.values())) > 2) == sharded
    if sharded:
        total = sum(array.nbytes for array in arrays.values())
        index = json.loads((out / "model.safetensors.index.json").read_text())
        assert index == {"metadata": {"total_size": total}, "weight_map": holders}
