"""A TCP proxy on loopback with the latency and the rates of a network.

Usage: link.py PORT ROUND_TRIP_SECONDS TOTAL_RATE CONNECTION_RATE, in bytes a second; 0 is no cap.
It prints the port that it listens on. A new connection costs one more round trip.
"""

import contextlib
import queue
import socket
import sys
import threading
import time

BLOCK = 256 << 10
QUEUED_SECONDS = 0.02  # of data that waits for the wire, so that a late thread leaves no gap


class Wire:
    """Carries one block after another."""

    def __init__(self, rate: float) -> None:
        self._rate, self._free, self._lock = rate, 0.0, threading.Lock()

    def carry(self, size: int, ready: float) -> float:
        """Returns when the block has passed."""
        with self._lock:
            self._free = max(self._free, ready) + size / self._rate if self._rate else ready
            return self._free


def sleep_until(moment: float) -> None:
    if (left := moment - time.monotonic()) > 0:
        time.sleep(left)


def deliver(blocks: "queue.SimpleQueue[tuple[float, bytes]]", to: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while (item := blocks.get())[1]:
            sleep_until(item[0])
            to.sendall(item[1])
        to.shutdown(socket.SHUT_WR)


def relay(source: socket.socket, to: socket.socket, wires: list[Wire], delay: float) -> None:
    blocks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    threading.Thread(target=deliver, args=(blocks, to), daemon=True).start()
    with contextlib.suppress(OSError):
        while block := source.recv(BLOCK):
            passed = max(wire.carry(len(block), time.monotonic()) for wire in wires)
            blocks.put((passed + delay, block))
            sleep_until(passed - QUEUED_SECONDS)
    blocks.put((0.0, b""))


def main() -> None:
    port, round_trip, total, each = map(float, sys.argv[1:])
    up, down = Wire(total), Wire(total)

    def connect(client: socket.socket) -> None:
        time.sleep(round_trip)
        server = socket.create_connection(("127.0.0.1", int(port)))
        for ends, wire in (((client, server), up), ((server, client), down)):
            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            arguments = (*ends, [wire, Wire(each)], round_trip / 2)
            threading.Thread(target=relay, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            threading.Thread(target=connect, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    main()
