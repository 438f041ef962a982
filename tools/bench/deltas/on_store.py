"""Times through a link of 100 MB/s to MinIO."""

import itertools
from collections.abc import Iterator
from functools import partial

import ckpt
import torch
from remote.servers import link_to, minio
from remote.systems import BUCKET, SYSTEMS, State, System

from .rounds import Trial, assign, fastest_peer, medians, report, require_equal, spoil


def save_next(peer: System, prefix: str, numbers: Iterator[int], state: State) -> None:
    peer.save(f"{prefix}{next(numbers)}", state)


def time_store(old: State, new: State, program: str, rounds: int, round_trip: float) -> None:
    target = {name: torch.zeros_like(value) for name, value in new.items()}
    check = partial(require_equal, target, new)
    run, steps = f"s3://{BUCKET}/run", itertools.count(1)
    with minio(program) as port, link_to(port, (100e6, 0), round_trip) as endpoint:
        peers = [kind(endpoint) for kind in SYSTEMS][1:]  # the first sets libckpt's endpoint
        with ckpt.Manager(run, full_every=1000) as manager:
            manager.save(0, old)
            saves = {
                peer.name: Trial(partial(save_next, peer, f"{i}/", itertools.count(), new))
                for i, peer in enumerate(peers)
            }
            saves["libckpt, delta of a kept base"] = Trial(lambda: manager.save(next(steps), new))
            times = medians(saves, rounds)
        report("Saves to an object store", times, fastest_peer(times))
        restores = {
            peer.name: Trial(partial(peer.restore, f"{i}/0", target), partial(spoil, target), check)
            for i, peer in enumerate(peers)
        }
        restores["libckpt, delta onto the base's values"] = Trial(
            partial(ckpt.restore, f"{run}/step-1", target), partial(assign, target, old), check
        )
        times = medians(restores, rounds)
        report("Restores from an object store", times, fastest_peer(times))
