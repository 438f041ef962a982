"""Drives sanitized commands through the network code. Usage: sanitized.py BIN_FOLDER

It needs only Python's standard library. A sanitizer's report fails it, by status or by text.
"""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from mock_store import Refusal, Reply, Server, Store, Stored

TESTS = Path(__file__).resolve().parents[1]
FAULTS = [Refusal(503, "SlowDown").reply, Refusal(200, "InternalError").reply, "cut", "lost"]


def run(name, *arguments, status=0):
    command = [Path(sys.argv[1]) / name, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == status, (command, result.stderr)
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr


def write_arrays(path):
    """They do not compress, and fill three parts."""
    size, chance = 900_000, random.Random(0)
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({size},)}}".ljust(117) + "\n"
    with zipfile.ZipFile(path, "w") as archive:
        for i in range(12):
            start = b"\x93NUMPY\1\0\x76\0" + header.encode()
            archive.writestr(f"w{i}.npy", start + chance.randbytes(size))


def copy_around(store, arrays):
    """Every fifth request fails."""
    faults = itertools.cycle([each for fault in FAULTS for each in (*[None] * 4, fault)])
    store.objects["in.npz"] = Stored(arrays.read_bytes())
    store.fault = lambda request: next(faults)
    run("ckpt-save", "s3://bucket/in.npz", "-o", "s3://bucket/a")
    run("ckpt-save", "s3://bucket/a", "-o", "s3://bucket/m.safetensors")
    run("ckpt-inspect", "s3://bucket/m.safetensors", "--diff", arrays)
    run("ckpt-save", TESTS / "golden/v1/model", "-o", "s3://bucket/a", "--force")
    run("ckpt-inspect", "s3://bucket/a", "--verify")


def fail_midway(store, arrays):
    refusal = Refusal(403, "AccessDenied").reply
    store.fault = lambda request: refusal if request.query.get("partNumber") == "2" else None
    store.uploads.clear()
    run("ckpt-save", arrays, "-o", "gs://bucket/b", status=1)
    assert not store.uploads
    store.fault = lambda request: refusal if len(store.log) > 8 else None
    store.log.clear()
    run("ckpt-inspect", "s3://bucket/in.npz", "--stats", status=1)


def renew_keys(store):
    def issue(request):
        keys = {"AccessKeyId": f"key{len(service.log)}", "SecretAccessKey": "secret"}
        store.secrets = {keys["AccessKeyId"]: "secret"}
        return Reply(body=json.dumps(keys).encode())

    def revoke(request):
        if len(store.log) >= 8:
            store.secrets.pop("key1", None)

    with Server(issue) as service:
        del os.environ["AWS_ACCESS_KEY_ID"]
        os.environ["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = service.url
        store.log.clear()
        store.fault = revoke
        run("ckpt-inspect", "s3://bucket/in.npz", "--stats")
        assert len(service.log) == 2


def read_from_the_web(store):
    store.public, store.fault = True, lambda request: None
    with Server(lambda r: Reply(302, headers={"Location": f"{store.url}/bucket{r.path}"})) as hub:
        run("ckpt-inspect", f"{hub.url}/m.safetensors?signature=x", "--stats")


def main():
    with Store() as store, tempfile.TemporaryDirectory() as folder:
        os.environ.update(AWS_ENDPOINT_URL=store.url, CKPT_GS_ENDPOINT_URL=store.url, no_proxy="*")
        os.environ.update(CKPT_REMOTE_BACKOFF_MS="1", CKPT_REMOTE_PART_MIB="5")
        write_arrays(arrays := Path(folder, "arrays.npz"))
        copy_around(store, arrays)
        fail_midway(store, arrays)
        renew_keys(store)
        read_from_the_web(store)


main()
