"""An object store on loopback, and a slow link to it."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from remote.systems import BUCKET, s3_client

ROUND_TRIP = 0.03
SETTINGS = {
    "AWS_ACCESS_KEY_ID": "dummykey",
    "AWS_SECRET_ACCESS_KEY": "dummysecret",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "MINIO_ROOT_USER": "dummykey",
    "MINIO_ROOT_PASSWORD": "dummysecret",
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    "MINIO_CALLHOME_ENABLE": "off",
    "no_proxy": "*",
}


@contextlib.contextmanager
def running(*command: object) -> Iterator[Any]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


@contextlib.contextmanager
def minio(program: str) -> Iterator[int]:
    """Keeps its objects in memory, so that no disk is measured."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(SETTINGS)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        options = ["--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", f"{folder}/certs"]
        with running(program, "server", *options, f"{folder}/data"):
            time.sleep(3)
            s3_client(f"http://127.0.0.1:{port}").create_bucket(Bucket=BUCKET)
            yield port


@contextlib.contextmanager
def link_to(port: int, rates: tuple[float, float], round_trip: float = ROUND_TRIP) -> Iterator[str]:
    """Gives the endpoint. The rates are in all and for each connection."""
    proxy = Path(__file__).with_name("link.py")
    with running(sys.executable, proxy, port, round_trip, *rates) as output:
        yield f"http://127.0.0.1:{int(output.readline())}"
