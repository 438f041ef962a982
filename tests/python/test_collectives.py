"""The collectives under gloo and JAX, on threads that pass messages through queues."""

import queue
from concurrent.futures import ThreadPoolExecutor

import pytest
from ckpt._distributed._collectives import Collectives


@pytest.mark.parametrize("size", [2, 3, 8, 13, 70])
def test_every_rank_gets_its_bytes_and_talks_to_few_others(size):
    wires = {(a, b): queue.SimpleQueue() for a in range(size) for b in range(size)}
    parts = [bytes([rank]) * (rank % 4) for rank in range(size)]

    def run(rank):
        peers = set()

        def exchange(sent, received):
            peers.update(peer for peer, _ in (*sent, *received))
            for peer, data in sent:
                wires[rank, peer].put(bytes(data))
            for peer, room in received:
                room[:] = wires[peer, rank].get(timeout=300)

        group = Collectives(exchange, rank, size)
        assert group.all_gather(bytes([rank])) == bytes(range(size))
        assert group.gather(parts[rank]) == (b"" if rank else b"".join(parts))
        assert group.scatter([] if rank else [*map(memoryview, parts)]) == parts[rank]
        assert sorted(group.distinct(parts[rank])) == sorted(set(parts))
        return len(peers)

    with ThreadPoolExecutor(size) as pool:
        assert max(pool.map(run, range(size))) <= 2 * (size - 1).bit_length()
    assert all(wire.empty() for wire in wires.values())
