"""Checkpoints that cross between Python, C, the commands and other formats."""

import hashlib
import json
import mmap
import os
import re
import subprocess

import ckpt
import numpy as np
import pytest
from ckpt._ffi import _abi, _errors
from ckpt._trees import _outline
from support import ROOT, assert_same, command, flip_a_bit, random_bits

SAMPLES = ROOT / "tests" / "data" / "interchange"
PEER = os.path.join(os.environ["CKPT_BUILD"], "tests", "python-peer")


def test_a_c_program_and_python_read_each_others_checkpoints(path, tmp_path):
    table = np.arange(10, dtype=np.float32).reshape(5, 2)
    ckpt.save(path, {"embed": {"table": table}, "step": 41})
    assert command("ckpt-inspect", path, "--raw", "embed/table") == table.tobytes()
    subprocess.run([PEER, path, reply := tmp_path / "reply"], check=True)
    assert_same(ckpt.load(reply), {"embed": {"table": table * 2}, "step": np.array(42)})
    for target in ({"embed": {"table": table * 0}}, {"embed/table": table * 0}):
        ckpt.restore(reply, target := {**target, "step": 0})
        assert_same(target["step"], 42)
        assert_same(target.get("embed/table", target.get("embed", {}).get("table")), table * 2)


def flattened(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


@pytest.mark.filterwarnings("ignore::ckpt.RestoreWarning")
def test_every_foreign_sample_loads_and_restores():
    expected = json.loads((SAMPLES / "expected.json").read_text())
    names = [
        *("h5/dtypes.h5", "keras/model.weights.h5", "npz/deflated.npz", "npy/fortran.npy"),
        *("safetensors/single.safetensors", next(n for n in expected if n.startswith("tf/dtypes"))),
    ]
    for name in names:
        arrays = dict(flattened(ckpt.load(SAMPLES / name)))
        hashes = {hashlib.sha256(array.tobytes()).hexdigest() for array in arrays.values()}
        assert hashes >= {v["sha256"] for v in expected[name].values() if "sha256" in v}
        target = {key: np.zeros_like(array) for key, array in arrays.items()}
        ckpt.restore(SAMPLES / name, target)
        assert_same(target, arrays)


def test_names_alone_nest_and_fill_plain_values(tmp_path):
    arrays = {"a/b": np.ones(1), "a": np.zeros(1), "l/0": np.int32(4), "l/1": np.float32(0.5)}
    np.savez(file := tmp_path / "names.npz", **arrays, text=np.frombuffer(b"hi", "u1"))
    assert list(ckpt.load(file)) == ["a/b", "a", "l", "text"]
    target = {"a": {"b": np.zeros(1)}, "l": [0, 0], "text": ""}
    assert ckpt.restore(file, target, strict=False).unconsumed == ["a"]
    assert_same(target, {"a": {"b": np.ones(1)}, "l": [4, 0.5], "text": "hi"})


def test_a_tree_that_ckpt_save_has_changed_restores_by_its_names(path, tmp_path):
    ckpt.save(path, {"old": {"w": np.ones(2)}, "gone": 1, "kept": (1, "a")})
    changes = ["--rename", "old/=new/", "--exclude", "gone", "--cast", "*/w=float16"]
    command("ckpt-save", path, "-o", tmp_path / "changed", *changes)
    target = {"kept": (0, ""), "new": {"w": np.zeros(2, "f2")}}
    ckpt.restore(tmp_path / "changed", target)
    assert_same(target, {"kept": (1, "a"), "new": {"w": np.ones(2, "f2")}})


def test_variables_and_a_description_that_disagree_load_as_the_variables_are(path, monkeypatch):
    notes = _outline.notes({"type": "dict", "keys": ["gone", 7], "items": ["int", "str"]}, {}, None)
    monkeypatch.setattr(_outline, "notes", lambda *_: notes)
    ckpt.save(path, {7: "a", "more": {"w": np.ones(1)}})
    assert_same(ckpt.load(path), {7: "a", "more": {"w": np.ones(1)}})


@pytest.mark.parametrize(
    "note", ["not json", '{"at":[],"tree":{"type":"os.system","items":[]}}', "[" * 100_000]
)
def test_an_invalid_description_of_the_tree_is_an_error(path, monkeypatch, note):
    monkeypatch.setattr("ckpt._trees._outline.notes", lambda *_: {"python/tree/0": note})
    ckpt.save(path, {"w": np.ones(1)})
    with pytest.raises(ckpt.FormatError, match="description of its Python tree"):
        ckpt.load(path)


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, memoryview) and isinstance(array.obj, mmap.mmap)


def test_mapping_copies_nothing_and_so_verifies_nothing(path):
    tree = {"w": random_bits("bfloat16", (300, 70)), "none": np.ones((0, 2)), "step": 3}
    ckpt.save(path, {**tree, "tied": tree["w"]}, compress="none")
    mapped = ckpt.load(path, mmap=True)
    assert mapped.pop("tied") is mapped["w"]
    assert_same(mapped, tree)
    assert is_mapped(mapped["w"])
    assert not mapped["w"].flags.writeable
    flip_a_bit(path, tree["w"])
    assert ckpt.load(path, mmap=True)["w"].tobytes() != tree["w"].tobytes()
    (data,) = path.glob("*.h5")
    os.truncate(data, 10_000)
    with pytest.raises(ckpt.DamagedError):
        ckpt.load(path, mmap=True)


def test_what_cannot_be_mapped_is_read_with_a_warning(path):
    ckpt.save(path, tree := {"w": np.zeros(1 << 18)})
    with pytest.warns(ckpt.RestoreWarning, match="cannot be mapped: w"):
        assert_same(ckpt.load(path, mmap=True), tree)


def test_the_binding_agrees_with_the_headers():
    checks = [f"CKPT_{'ERR_' * bool(s)}{s.name} == {s.value}" for s in _errors.Status]
    for name, value in vars(_abi).items():
        if type(value) is int and name.isupper():
            checks.append(f"CKPT_{name} == {value}")
        elif "_fields_" in getattr(value, "__dict__", ()) and value is not _abi.Sized:
            struct = "ckpt" + re.sub("([A-Z])", r"_\1", name).lower()
            for field, _ in value._fields_:
                place = getattr(value, field)
                checks.append(f"offsetof({struct}, {field}) == {place.offset}")
                checks.append(f"sizeof((({struct} *)0)->{field}) == {place.size}")
    assert len(checks) > 200
    source = "#include <ckpt/ckpt.h>\n" + "".join(f'_Static_assert({c}, "{c}");\n' for c in checks)
    folders = [
        f"-I{ROOT / layer / 'include'}" for layer in ("variables/base", "variables", "libckpt")
    ]
    subprocess.run(
        ["cc", "-fsyntax-only", *folders, "-xc", "-"], input=source, text=True, check=True
    )
