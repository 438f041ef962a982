"""An object in a process of its own, which sleeps between calls."""

import gc
import multiprocessing
import os
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any
from unittest.mock import patch


def _serve(pipe: Connection, factory: str, arguments: Sequence[Any]) -> None:
    os.dup2(2, 1)  # standard output is for the report
    served = pkgutil.resolve_name(f"{__package__}.{factory}")(*arguments)
    gc.freeze()  # or each collection would walk a whole framework
    pipe.send(None)
    while True:
        try:
            method, values = pipe.recv()
        except EOFError:
            gc.unfreeze()  # some extensions report leaks at exit otherwise
            return
        pipe.send(getattr(served, method)(*values))


class Worker:
    """`factory` is "module:name" in this package, so only the worker imports what it needs."""

    def __init__(self, name: str, factory: str, *arguments: Any, **environment: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, factory, arguments), name=name)
        with patch.dict(os.environ, environment):
            self._process.start()
        theirs.close()

    def send(self, method: str, *arguments: Any) -> None:
        self._pipe.send((method, arguments))

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            raise SystemExit(f"the process of {self._process.name} failed") from None

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def dismiss(self) -> None:
        self._pipe.close()

    def reap(self) -> None:
        self._process.join(10)  # a rank may be waiting for one that failed
        self._process.kill()
        self._process.join()


@contextmanager
def running(workers: Sequence[Worker]) -> Iterator[None]:
    """Enters once all have started."""
    try:
        for worker in workers:
            worker.receive()
        yield
    finally:
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.reap()
