"""Writes the golden files of version 1.1 into the current folder. It replaces none."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import ckpt
import recipe_1_1 as recipe


def convert(trees, destination, *options):
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(folder, f"{i}.safetensors") for i in range(len(trees))]
        for tree, source in zip(trees, sources, strict=True):
            ckpt.export(tree, source)
        subprocess.run(["ckpt-save", *sources, "-o", destination, *options], check=True)


old, new = recipe.forms()
ckpt.save("forms/base", old)
ckpt.save("forms/delta", new, base="forms/base")

Path("layouts").mkdir()
ckpt.export(recipe.weights(0), "layouts/base.safetensors")
columns = ["--devices", "3", "--shard", "w=1", "--base", "layouts/base.safetensors"]
convert([recipe.weights(1)], "layouts/columns", *columns)
convert([recipe.weights(0, i) for i in range(2)], "layouts/replicas-base", "--per-replica")
replicas = ["--per-replica", "--base", "layouts/replicas-base"]
convert([recipe.weights(1, i) for i in range(2)], "layouts/replicas", *replicas)

with ckpt.Manager("run", full_every=3) as manager:
    for step in range(1, 6):
        manager.save(step, recipe.weights(step))
with tempfile.TemporaryDirectory() as other, ckpt.Manager(other) as manager:
    for step in range(90, 100):
        manager.save(step, recipe.weights(step))
    shutil.copytree(Path(other, "step-99"), "run/step-99")
