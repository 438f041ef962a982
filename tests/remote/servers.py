"""Other people's object stores, each in a process of its own on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request

import boto3
from botocore.config import Config

BUCKET = "bucket"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, url, ready, environment=None):
    """Yields a client of the store, once it has a bucket."""
    with subprocess.Popen(
        command, env=os.environ | (environment or {}), stdout=subprocess.DEVNULL
    ) as server:
        try:
            deadline = time.monotonic() + 120
            while not answers(url + ready):
                assert server.poll() is None and time.monotonic() < deadline, command
                time.sleep(0.05)
            config = Config(retries={"max_attempts": 10})
            client = boto3.client("s3", endpoint_url=url, region_name="us-east-1", config=config)
            client.create_bucket(Bucket=BUCKET)
            yield client
        finally:
            server.kill()


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=10):
        return True
    return False


def moto():
    port = free_port()
    script = (
        "import logging, moto.server; logging.disable(logging.INFO); "
        f"moto.server.main(['-H', '127.0.0.1', '-p', '{port}'])"
    )
    return serving([sys.executable, "-c", script], f"http://127.0.0.1:{port}", "/")


def minio(program, folder):
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    options = ["--quiet", "--address", address, "--certs-dir", folder / "certs"]
    command = [program, "server", *options, folder / "data"]
    return serving(command, f"http://{address}", "/minio/health/cluster", environment)
