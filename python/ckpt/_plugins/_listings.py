"""The listings that fsspec keeps, through which Lightning and torchtitan see an object store."""

import sys


def forget_listings(path: str) -> None:
    """After we change a folder. Else a framework would miss a checkpoint, or reuse its name."""
    scheme, is_url, _ = path.partition("://")
    if is_url and (fsspec := sys.modules.get("fsspec")):
        for system in list(getattr(fsspec.registry.get(scheme), "_cache", {}).values()):
            system.invalidate_cache(path)
