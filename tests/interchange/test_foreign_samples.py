"""Files from the real writers give the values that their own readers give."""

import hashlib
import io
import json
import shutil
import zipfile

import h5py
import numpy as np
import pytest
from commands import report, run
from foreign import SAMPLES, assert_holds, complaints, raw, variables

EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
EXTRAS = json.loads((SAMPLES / "extras.json").read_text())


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_sample_has_its_hashes_directly_and_after_conversion(sample, tmp_path):
    converted = tmp_path / "converted"
    run("ckpt-save", SAMPLES / sample, "-o", converted, "--raw-names", "--devices", 2)
    for path in SAMPLES / sample, converted:
        found = variables(path, "--raw-names")
        for name, wanted in EXPECTED[sample].items():
            if wanted["dtype"] == "string":
                assert found[f"{name}/lengths"]["shape"] == wanted["shape"]
                continue
            digest = hashlib.sha256(raw(path, name, "--raw-names")).hexdigest()
            variable = found[name]
            assert {
                "dtype": variable["dtype"],
                "shape": variable["shape"],
                "sha256": digest,
            } == wanted
        strings = sum(each["dtype"] == "string" for each in EXPECTED[sample].values())
        assert len({each["name"] for each in found.values()}) == len(EXPECTED[sample]) + strings


@pytest.mark.parametrize("sample", [name for name in EXPECTED if not name.startswith("npy")])
def test_a_sample_survives_an_export_to_hdf5(sample, tmp_path):
    run("ckpt-save", SAMPLES / sample, "-o", tmp_path / "out.h5")
    run("ckpt-inspect", SAMPLES / sample, "--diff", tmp_path / "out.h5")


def test_strings_come_apart_at_their_lengths():
    path = SAMPLES / "tf/object/ckpt-1"
    for key, wanted in EXTRAS["tf/object/ckpt-1"]["strings_hex"].items():
        name = key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE")
        data = io.BytesIO(raw(path, f"{name}/bytes"))
        lengths = np.frombuffer(raw(path, f"{name}/lengths"), np.int64)
        assert [data.read(length).hex() for length in lengths] == wanted


def test_slices_are_the_shards_of_a_sharded_variable():
    columns = variables(SAMPLES / "tf/v1_partitioned")["by_columns"]
    assert columns["kind"] == "sharded"
    assert {part["offset"][0] for part in columns["components"]} == {0}
    assert len({part["offset"][1] for part in columns["components"]}) > 1


def test_safetensors_metadata_is_the_checkpoints():
    sample = "safetensors/single.safetensors"
    assert report(SAMPLES / sample)["metadata"] == EXTRAS[sample]["metadata"]


def datasets_of(file):
    with h5py.File(file) as opened:
        names = []
        opened.visit(names.append)
        return {n: opened[n][...] for n in names if isinstance(opened[n], h5py.Dataset)}


def test_whole_keras_models_give_their_weights():
    legacy, archive = SAMPLES / "keras/whole_model.h5", SAMPLES / "keras/model.keras"
    assert_holds(legacy, datasets_of(legacy))
    assert json.loads(report(legacy)["metadata"]["model_config"])["class_name"] == "Sequential"
    with zipfile.ZipFile(archive) as opened:
        assert_holds(archive, datasets_of(io.BytesIO(opened.read("model.weights.h5"))))
    assert "'config.json' is left out" in complaints("ckpt-inspect", archive)


@pytest.mark.parametrize("sample", ["safetensors/sharded", "tf/object", "h5/dtypes.h5"])
def test_a_read_only_cache_of_links_with_an_awkward_path_is_read(sample, tmp_path):
    original, blobs = SAMPLES / sample, tmp_path / "blobs"
    snapshot = tmp_path / "mod\u00e8les de test" / "r\u00e9vision 1"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for number, file in enumerate(original.iterdir() if original.is_dir() else [original]):
        shutil.copy(file, blobs / str(number))
        (blobs / str(number)).chmod(0o444)
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    before = sorted(tmp_path.rglob("*"))
    snapshot.chmod(0o555)
    try:
        run("ckpt-inspect", f"{snapshot}/", "--diff", original)
    finally:
        snapshot.chmod(0o755)
    assert sorted(tmp_path.rglob("*")) == before
