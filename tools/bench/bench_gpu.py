"""Measures saves and restores of GPU memory, as ratios of medians from interleaved rounds."""

import argparse
import os
import shutil
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ckpt
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

Trial = Callable[[], float]


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path, tensor_bytes: int) -> None:
        self.options, self.folder, self.on_gpu = options, folder, options.device != "cpu"
        self.bytes = options.mib << 20
        self.tree = {
            f"t{i}": self._tensor(i, tensor_bytes) for i in range(self.bytes // tensor_bytes)
        }

    def _tensor(self, number: int, size: int) -> Any:
        """A fifth is weights in bfloat16, and the rest Adam's moments in float32."""
        dtype = torch.float32 if number % 5 else torch.bfloat16
        shape = (size // dtype.itemsize // 1024, 1024)
        return torch.randn(shape, dtype=dtype, device=self.options.device).mul_(0.02)

    def settle(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def timed(self, call: Callable[[], Any], then: Callable[[Any], object] = id) -> float:
        self.settle()
        start = time.perf_counter()
        result = call()
        self.settle()
        seconds = time.perf_counter() - start
        then(result)
        return seconds

    def medians(self, *trials: Trial) -> list[float]:
        """The first round, which pins memory and fills caches, does not count."""
        rounds = [[trial() for trial in trials] for _ in range(1 + self.options.rounds)]
        return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]

    def pause(self) -> None:
        source = torch.empty(self.bytes, dtype=torch.uint8, device=self.options.device)
        pinned = torch.empty(self.bytes, dtype=torch.uint8, pin_memory=self.on_gpu)
        stager: Any = DefaultStager(StagingOptions(self.on_gpu, False, False, self.on_gpu))

        def ours() -> Any:
            return ckpt.save_async(self.folder / "ours", self.tree, overwrite=True)

        def theirs() -> Any:
            writer = dcp.FileSystemWriter(self.folder / "dcp", thread_count=8)
            return dcp.async_save(self.tree, storage_writer=writer, async_stager=stager)

        snapshot, copy, peer = self.medians(
            lambda: self.timed(ours, lambda pending: pending.wait()),
            lambda: self.timed(lambda: pinned.copy_(source)),
            lambda: self.timed(theirs, lambda future: future.result()),
        )
        stager.close()
        print(f"  a snapshot's pause: {snapshot * 1e3:.0f} ms")
        print(f"    {snapshot / copy:.2f} of one pinned copy, {snapshot / peer:.2f} of DCP's pause")

    def restore(self) -> None:
        """Of what `pause` saved, each after the other has had its chance at the page cache."""
        host = {name: torch.zeros_like(each, device="cpu") for name, each in self.tree.items()}
        device, to_host, peer = self.medians(
            lambda: self.timed(lambda: ckpt.restore(self.folder / "ours", self.tree)),
            lambda: self.timed(lambda: ckpt.restore(self.folder / "ours", host)),
            lambda: self.timed(lambda: dcp.load(self.tree, checkpoint_id=self.folder / "dcp")),
        )
        print(f"  a restore to the device: {self.bytes / device / 1e9:.2f} GB/s")
        print(f"    {to_host / device:.2f} of the rate to the host, {peer / device:.2f} of DCP's")

    def live(self) -> None:
        side = 8192 if self.on_gpu else 64
        matrix = torch.randn(side, side, dtype=torch.bfloat16, device=self.options.device)

        def compute(count: int) -> None:
            for _ in range(count):
                matrix @ matrix

        each = self.medians(lambda: self.timed(lambda: compute(50)))[0] / 50
        count = round(self.options.step_seconds / each)
        with ckpt.Manager(self.folder / "live", max_to_keep=1, background="live") as manager:
            steps = iter(range(1 + self.options.rounds))

            def step_with_save() -> None:
                manager.save(next(steps), self.tree)
                compute(count)
                manager.wait_taken()

            saving, plain = self.medians(
                lambda: self.timed(step_with_save, lambda _: manager.wait()),
                lambda: self.timed(lambda: compute(count)),
            )
        print(f"  a live save adds {saving / plain - 1:.1%} to a step of {plain:.2f} s")

    def scaling(self) -> None:
        """A part of the state is saved to memory, so that no disk sets the pace.

        Writing the file may still limit a save. A verification only reads, decodes and hashes.
        """
        cores = sorted(os.sched_getaffinity(0))
        part = dict(list(self.tree.items())[: len(self.tree) // 4 + 1])
        parent = self.options.memory_folder
        if shutil.disk_usage(parent).free < sum(tensor.nbytes for tensor in part.values()):
            print(f"  {parent} is too small, so the disk may limit the next figures")
            parent = self.folder

        def on(count: int, call: Callable[[], Any]) -> float:
            os.sched_setaffinity(0, cores[:count])
            seconds = self.timed(call)
            os.sched_setaffinity(0, cores)
            return seconds

        with tempfile.TemporaryDirectory(dir=parent) as folder:

            def save(count: int) -> float:
                shutil.rmtree(f"{folder}/c", ignore_errors=True)
                return on(count, lambda: ckpt.save(f"{folder}/c", part))

            def verify(count: int) -> float:
                return on(count, lambda: ckpt.verify(f"{folder}/c"))

            for name, trial in (("a save", save), ("a verification", verify)):
                one, many = self.medians(partial(trial, 1), partial(trial, 16))
                print(f"  {name} on {len(cores[:16])} cores: {one / many:.1f} times one core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="on the disk to use; it needs room for four checkpoints")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--mib", type=int, default=8192, help="of state")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--step-seconds", type=float, default=1)
    parser.add_argument("--memory-folder", default="/dev/shm")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module=r"torch\.distributed\.checkpoint")
    if options.device != "cpu":
        print(torch.cuda.get_device_name())
    for tensor_bytes in (min(128 << 20, options.mib << 18), 512 << 10):
        print(f"{options.mib} MiB on {options.device}, in tensors of {tensor_bytes >> 10} KiB")
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            bench = Bench(options, Path(folder), tensor_bytes)
            for measure in (bench.pause, bench.restore, bench.live, bench.scaling):
                measure()


if __name__ == "__main__":
    main()
