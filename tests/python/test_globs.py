"""`only=` and the commands' `--only` choose names by one rule."""

import json
import os
import subprocess

import ckpt
import numpy as np
import pytest

NAMES = ["model/w", "model/deep/b", "models", "w[0]/m", "w0", "w^", "a\\b", "café"]


@pytest.fixture
def saved(tmp_path):
    np.savez(tmp_path / "in.npz", **{name: np.zeros(1) for name in NAMES})
    return tmp_path / "in.npz"


def loaded(path, glob):
    def names(tree, prefix):
        if not isinstance(tree, dict):
            return [prefix[:-1]]
        return [name for key in tree for name in names(tree[key], f"{prefix}{key}/")]

    return sorted(names(ckpt.load(path, only=glob), ""))


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("model", ["model/deep/b", "model/w"]),
        ("*/deep", ["model/deep/b"]),
        ("w[0]", ["w0", "w[0]/m"]),
        ("a\\*", ["a\\b"]),
        ("caf?", ["café"]),
    ],
)
def test_both_take_the_same_names(saved, glob, expected):
    command = [f"{os.environ['CKPT_BIN']}/ckpt-inspect", saved, "--json", "--only", glob]
    listing = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert sorted(each["name"] for each in listing["variables"]) == expected
    assert loaded(saved, glob) == expected


def test_in_python_a_caret_is_a_member_of_a_set(saved):
    assert loaded(saved, "w[^0]") == ["w0", "w^"]
