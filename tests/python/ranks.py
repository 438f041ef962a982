"""Runs a function on several ranks under gloo. They are forks of one process that has PyTorch."""

import multiprocessing
import sys
import tempfile
import traceback
import warnings
from datetime import timedelta

_context = multiprocessing.get_context("forkserver")
_preloaded = []


def preload(*modules):
    """Has the ranks start with these imported. Call it before the first rank starts."""
    _preloaded.extend(modules)
    _context.set_forkserver_preload(_preloaded)


preload("torch._dynamo", "torch.distributed.fsdp", "torch.distributed.tensor.parallel")
preload("pytest", "ckpt")


def _rank_main(function, rank, size, store, timeout, arguments, results):
    import ckpt
    import torch.distributed as dist

    warnings.simplefilter("error", ckpt.RestoreWarning)
    try:
        dist.init_process_group(
            "gloo", f"file://{store}", timedelta(seconds=timeout), world_size=size, rank=rank
        )
        result = function(rank, *arguments)
        dist.barrier()  # a rank that left early would break a slower one's connecting
        results.put((rank, None, result))
    except BaseException:
        results.put((rank, traceback.format_exc(), None))
        sys.exit(1)


def on_ranks(size, function, *arguments, timeout=300):
    """Returns each rank's result of `function(rank, *arguments)`, or fails with the first error."""
    results, found = _context.Queue(), {}
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            _context.Process(
                target=_rank_main,
                args=(function, rank, size, f"{folder}/store", timeout, arguments, results),
            )
            for rank in range(size)
        ]
        try:
            for process in processes:
                process.start()
            while len(found) < size:
                rank, error, result = results.get(timeout=2 * timeout)
                found[rank] = result
                assert error is None, f"rank {rank} failed:\n{error}"
            for process in processes:
                process.join(timeout)
            assert [process.exitcode for process in processes] == [0] * size
        finally:
            for process in processes:
                process.kill()
                process.join()
    return [found[rank] for rank in range(size)]
