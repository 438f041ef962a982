"""Sizes, memory and times on the local disk."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ckpt
import torch
from peers import disk, memory
from remote.systems import State
from safetensors.torch import save_file

from .rounds import Trial, assign, fastest_peer, medians, report, require_equal, spoil


def print_sizes(title: str, old: State, new: State, folder: Path) -> None:
    raw = sum(value.nbytes for value in new.values())
    disk.empty(folder)
    ckpt.save(folder / "base", old)
    ckpt.save(folder / "whole", new)
    ckpt.save(folder / "delta", new, base=folder / "base")
    require_equal(ckpt.restore(folder / "delta", {k: v * 0 for k, v in new.items()}).tree, new)
    whole, delta = (disk.size(folder / name) / raw for name in ("whole", "delta"))
    print(f"  {title:<42}{whole:8.4f}{delta:8.4f}", flush=True)


def print_memory(old: State, new: State, folder: Path) -> None:
    disk.empty(folder)
    base, target = folder / "base", {name: value + 1 for name, value in new.items()}
    ckpt.save(base, old)
    manager = ckpt.Manager(folder / "run", full_every=9, keep_base=folder)
    calls: dict[str, Callable[[], object]] = {
        "whole save": partial(ckpt.save, folder / "whole", new),
        "delta save": partial(ckpt.save, folder / "delta", new, base=base),
        "whole save that keeps a base in a folder": partial(manager.save, 0, old),
        "delta save of that base": partial(manager.save, 1, new),
        "whole restore": partial(ckpt.restore, folder / "whole", target),
        "delta restore": partial(ckpt.restore, folder / "delta", target),
    }
    print("\nPeak memory above the tensors, in MiB")
    for name, call in calls.items():
        disk.make_cold(base)
        before = memory.reset_peak()
        call()
        print(f"  {name:<42}{(memory.peak() - before) / 2**20:8.1f}")
    manager.close()


def time_saves(old: State, new: State, folder: Path, rounds: int) -> None:
    disk.empty(folder)
    base, out, step = folder / "base", folder / "out", folder / "run" / "step-1"
    out.mkdir()
    ckpt.save(base, old)
    torch.serialization.set_crc32_options(False)

    def reset(prepare_base: Callable[[Path], object] = lambda _: None) -> None:
        shutil.rmtree(step, ignore_errors=True)
        disk.empty(out)
        prepare_base(base)
        memory.touch_free(512 << 20)

    def durably(save: Callable[[State, Path], object]) -> None:
        save(new, out / "file")
        disk.make_durable(out / "file")

    delta = partial(ckpt.save, out / "delta", new, base=base)
    with ckpt.Manager(step.parent, full_every=1000, keep_base=True) as manager:
        manager.save(0, old)
        trials = {
            "safetensors": Trial(partial(durably, save_file), reset),
            "torch.save": Trial(partial(durably, torch.save), reset),
            "libckpt, whole": Trial(partial(ckpt.save, out / "whole", new), reset),
            "libckpt, delta of a base on disk": Trial(delta, partial(reset, disk.make_cold)),
            "libckpt, delta of a cached base": Trial(delta, partial(reset, disk.make_warm)),
            "libckpt, delta of a kept base": Trial(partial(manager.save, 1, new), reset),
        }
        times = medians(trials, rounds)
    report("Durable saves", times, fastest_peer(times))


def time_restores(title: str, old: State, new: State, folder: Path, rounds: int) -> None:
    disk.empty(folder)
    target = {name: torch.zeros_like(value) for name, value in new.items()}
    ckpt.save(folder / "base", old)
    ckpt.save(folder / "whole", new)
    ckpt.save(folder / "delta", new, base=folder / "base")

    def trial(name: str, fill: Callable[[State], None], cache: Callable[[Path], object]) -> Trial:
        def prepare() -> None:
            fill(target)
            cache(folder)

        return Trial(
            partial(ckpt.restore, folder / name, target),
            prepare,
            partial(require_equal, target, new),
        )

    caches: dict[str, Callable[[Path], object]] = {"Cold": disk.make_cold, "Warm": disk.make_warm}
    for state, cache in caches.items():
        trials = {
            "whole": trial("whole", spoil, cache),
            "delta with its base": trial("delta", spoil, cache),
            "delta onto the base's values": trial("delta", partial(assign, values=old), cache),
        }
        report(f"{state} restores, {title}", medians(trials, rounds), "whole")
