"""We read what NumPy writes."""

import os
import zipfile

import ml_dtypes
import numpy as np
import pytest
from commands import run
from foreign import NUMPY_DTYPES, assert_holds, complaints, random_bits, raw


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_dtype_in_both_orders_of_bytes_and_of_axes(save, tmp_path):
    arrays = {}
    for code in NUMPY_DTYPES:
        arrays[f"little/{code}"] = random_bits(code, (3, 4))
        arrays[f"big \u00e9/{code}"] = random_bits(f">{code}", (2, 3, 1, 5)).T
    arrays |= {"scalar": np.array(1.5), "empty": np.zeros((3, 0, 2), order="F")}
    save(tmp_path / "a.npz", **arrays)
    assert_holds(tmp_path / "a.npz", arrays)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_of_npy(version, tmp_path):
    array = random_bits("f4", (5, 3)).T
    with open(tmp_path / "w.1.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_holds(tmp_path / "w.1.npy", {"w.1": array})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_large_arrays_are_split_by_columns(save, tmp_path):
    arrays = {"c": random_bits("u2", (1500, 1100)) & 15, "f": random_bits(">i4", (700, 901)).T}
    save(tmp_path / "a.npz", **arrays)
    run("ckpt-save", tmp_path / "a.npz", "-o", tmp_path / "out", "--devices", 3, "--shard", "*=1")
    assert_holds(tmp_path / "out", arrays)


@pytest.mark.parametrize("room", [True, False])
def test_a_large_deflated_array_in_fortran_order_needs_no_temporary_file(
    room, tmp_path, monkeypatch
):
    array = np.add.outer(np.arange(3500) % 7, np.arange(1900) % 11).T
    np.savez_compressed(tmp_path / "a.npz", w=array)
    monkeypatch.setenv("TMPDIR", str(tmp_path if room else tmp_path / "absent"))
    same = raw(tmp_path / "a.npz", "w") == array.tobytes()
    assert same
    assert os.listdir(tmp_path) == ["a.npz"]


def test_an_archive_with_zip64_records(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    arrays = {name: random_bits("f8", (9,), seed) for seed, name in enumerate("abc")}
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    assert b"PK\6\6" in (tmp_path / "a.npz").read_bytes()
    assert_holds(tmp_path / "a.npz", arrays)


def test_what_is_no_tensor_is_named_and_the_rest_is_read(tmp_path):
    odd = {
        "objects": np.array([{}], object),
        "words": np.array(["a"]),
        "records": np.zeros(2, "i4,f4"),
        "dates": np.zeros(2, "M8[s]"),
        "brain": np.zeros(2, ml_dtypes.bfloat16),
    }
    np.savez(tmp_path / "a.npz", w=np.arange(3), **odd)
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("notes.txt", "hello")
    said = complaints("ckpt-save", tmp_path / "a.npz", "-o", tmp_path / "out")
    assert [name for name in [*odd, "notes.txt"] if f"'{name}' is left out" not in said] == []
    assert_holds(tmp_path / "out", {"w": np.arange(3)})


@pytest.mark.parametrize(
    ("member", "words"),
    [("model/model.safetensors", "Unpack it"), ("m/data.pkl", "pickle is damaged")],
)
def test_other_zip_archives_are_refused(member, words, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("version", "3")
        archive.writestr(member, "?")
    assert words in complaints("ckpt-inspect", tmp_path / "a.zip", status=1)
