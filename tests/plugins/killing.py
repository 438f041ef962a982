"""Kills a job in the middle of a save."""

import os
import resource
import signal

import ranks


def die_while_saving():
    """The kernel kills this process, with no handler run, once a file grows past 2 KiB."""

    for stream in (1, 2):  # pytest's files for these may be past the limit
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))


def die_once_written(done, total):
    """As `progress`, for a background save, whose threads take no signals."""
    if done:
        os.kill(os.getpid(), signal.SIGKILL)


def _rank_main(function, rank, size, port, arguments):
    import torch.distributed as dist

    store = dist.TCPStore("127.0.0.1", port)
    dist.init_process_group("gloo", store=store, world_size=size, rank=rank)
    function(rank, *arguments)


def killed_ranks(size, function, *arguments):
    """Runs `function(rank, *arguments)` on each rank until one of the above ends the job."""
    assert {-signal.SIGXFSZ, -signal.SIGKILL} & {*exit_codes(size, function, *arguments)}


def exit_codes(size, function, *arguments):
    import torch.distributed as dist

    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    processes = [
        ranks._context.Process(target=_rank_main, args=(function, r, size, store.port, arguments))
        for r in range(size)
    ]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(300)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.join()
