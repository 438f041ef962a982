"""The deltas and the run that version 1.1 saved come back as they were."""

import json
import shutil
import struct
import warnings
from pathlib import Path

import ckpt
import numpy as np
import pytest
import recipe_1_1 as recipe

GOLDEN = Path(__file__).parent / "v1.1"


def described(tree):
    return {name: (value.dtype, value.shape, value.tobytes()) for name, value in tree.items()}


def chunks_of(folder):
    """For each dataset, the filter mask and the first bytes of each chunk."""
    (about,) = json.loads((folder / "manifest.json").read_text())["files"]
    data, start = (folder / about["name"]).read_bytes(), about["table_offset"]
    chunk_count, dataset_count = struct.unpack_from("<QQ", data, start + 8)
    at, found = start + 24 + 40 * chunk_count, {}
    chunks = struct.iter_unpack("<Q4xI24x", data[start + 24 : at])
    for _ in range(dataset_count):
        count, end = struct.unpack_from("<Q", data, at + 8)[0], data.index(0, at + 32)
        own = [next(chunks) for _ in range(count)]
        found[data[at + 32 : end].decode()] = [(mask, data[place]) for place, mask in own]
        at = end + 1
    return found


def test_the_delta_has_every_form_of_chunk():
    stored = chunks_of(GOLDEN / "forms/delta")
    by_name = {name.replace("%2F", "/").lstrip("/"): chunks for name, chunks in stored.items()}
    for dtype in recipe.DTYPES:
        forms = [by_name[f"{dtype}/{change}"] for change in recipe.CHANGES]
        assert forms == [[(4, 0)], [(4, 1)], [(4, 2)], [(4, 1 if dtype == "uint8" else 3)]]
    assert by_name["our own frame"] == [(4, 3)] and by_name["edge"] == [(4, 2), (4, 2)]
    assert [by_name[f"whole/{name}"][0][0] for name in ("compressed", "raw")] == [0, 3]


def test_a_delta_gives_its_values_with_its_base():
    ckpt.verify(GOLDEN / "forms/delta")
    assert described(ckpt.load(GOLDEN / "forms/delta")) == described(recipe.forms()[1])


def test_a_delta_is_restored_onto_the_values_of_its_base_without_it(tmp_path):
    old, new = recipe.forms()
    shutil.copytree(GOLDEN / "forms/delta", tmp_path / "alone")
    state = {
        name: np.zeros_like(value) if name == "added" or "whole/" in name else old[name].copy()
        for name, value in new.items()
    }
    ckpt.restore(tmp_path / "alone", state)
    assert described(state) == described(new)


def test_tiles_and_replicas_find_their_values_in_the_base():
    for name in ("columns", "replicas"):
        assert json.loads((GOLDEN / "layouts" / name / "manifest.json").read_text())["base"]
        ckpt.verify(GOLDEN / "layouts" / name)
    assert described(ckpt.load(GOLDEN / "layouts/columns")) == described(recipe.weights(1))
    with ckpt.open(GOLDEN / "layouts/replicas") as stored:
        for replica, name in enumerate(["w", "w@parallel_component_1"]):
            assert np.array_equal(stored[name][:], recipe.weights(1, replica)["w"])


def test_a_run_resumes_from_its_own_delta_and_prunes_only_its_own_steps(tmp_path):
    folder = shutil.copytree(GOLDEN / "run", tmp_path / "run")
    with ckpt.Manager(folder, 1, full_every=20) as manager, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*step 99 was saved by another run")
        bases = {step.number: step.base and Path(step.base).name for step in manager.steps()}
        assert bases == {1: None, 2: "step-1", 3: "step-1", 4: None, 5: "step-4", 99: None}
        report = manager.restore_latest(recipe.weights(0))
        assert (report.step, described(report.tree)) == (5, described(recipe.weights(5)))
        manager.save(6, recipe.weights(6))
    assert sorted(path.name for path in folder.glob("step-*")) == ["step-4", "step-6", "step-99"]
    assert described(ckpt.load(folder / "step-6")) == described(recipe.weights(6))


def test_the_note_beside_a_base_leads_to_its_delta(tmp_path):
    folder = shutil.copytree(GOLDEN / "forms", tmp_path / "forms")
    with pytest.warns(ckpt.SaveWarning, match=r"the base of the delta .*/forms/delta"):
        ckpt.save(folder / "base", {"other": 1}, overwrite=True)
