"""Writes the golden files that come from Python into the current folder. It replaces none."""

import json
from pathlib import Path

import ckpt
import numpy as np
import recipe
import xxhash


def write_manifest(folder, manifest):
    """With the checksum as docs/format.md defines it, in another place and layout than ours."""
    del manifest["checksum"]
    text = json.dumps(manifest, separators=(",", ":"))
    manifest["checksum"] = xxhash.xxh3_128_hexdigest(text.encode())
    (folder / "manifest.json").write_text(json.dumps(manifest, indent="\t"), newline="\r\n")


def write_later(folder):
    ckpt.save(folder / "members", {"v": np.asarray([5, -6], np.int32)})
    manifest = json.loads((folder / "members/manifest.json").read_text())
    manifest["writer"] = "a later one"
    changes = {"version": {"version": 1000}, "feature": {"requires": ["never-defined"]}}
    for name, change in changes.items():
        (folder / name).mkdir()
        write_manifest(folder / name, manifest | change)
    for part in [manifest, *manifest["files"], *manifest["placements"], *manifest["variables"]]:
        part["never-defined"] = {"checksum": [1, "2", None]}
    write_manifest(folder / "members", manifest)


ckpt.save("python/tree", recipe.tree())
ckpt.save("python/training", recipe.training(trained=True))
write_later(Path("later"))
