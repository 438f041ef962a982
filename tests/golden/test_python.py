"""The trees that version 1.0 of the package saved come back as they were."""

from collections import deque
from pathlib import Path

import ckpt
import numpy as np
import recipe
import torch

GOLDEN = Path(__file__).parent / "v1" / "python"


def described(value):
    """As values that `==` compares exactly, with their types and order."""
    if isinstance(value, dict):
        inside = [(key, described(item)) for key, item in value.items()]
    elif isinstance(value, (list, tuple, deque)):
        inside = [getattr(value, "_fields", None), *map(described, value)]
    elif isinstance(value, torch.Tensor):
        inside = [value.dtype, value.layout, value.to_dense().tolist()]
    elif isinstance(value, np.ndarray):
        inside = [value.dtype, value.shape, value.tobytes()]
    else:
        inside = value
    return type(value).__name__, inside


def test_a_tree_loads_with_its_containers_keys_and_types():
    loaded = ckpt.load(GOLDEN / "tree")
    assert described(loaded) == described(recipe.tree())
    assert loaded["arrays"][0] is loaded["arrays"][1]


def test_a_module_its_optimizer_and_a_generator_are_restored():
    restored, saved = recipe.training(trained=False), recipe.training(trained=True)
    ckpt.restore(GOLDEN / "training", restored)
    assert described(restored["model"].state_dict()) == described(saved["model"].state_dict())
    torch.testing.assert_close(
        restored["optimizer"].state_dict()["state"],
        saved["optimizer"].state_dict()["state"],
        rtol=0,
        atol=0,
    )
    assert [group["lr"] for group in restored["optimizer"].param_groups] == [0.25, 0.125]
    assert restored["random"].random() == saved["random"].random()
