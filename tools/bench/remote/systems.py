"""The libraries that are compared. Each restores into tensors that already exist."""

import importlib
import io
import os
from typing import Any

import ckpt
import torch

BUCKET = "bench"
REGION = "us-east-1"
State = dict[str, torch.Tensor]


def s3_client(endpoint: str) -> Any:
    boto3 = importlib.import_module("boto3")
    return boto3.client("s3", endpoint_url=endpoint, region_name=REGION)


class Libckpt:
    name = "libckpt"

    def __init__(self, endpoint: str) -> None:
        os.environ["AWS_ENDPOINT_URL"] = endpoint

    def save(self, key: str, state: State) -> None:
        ckpt.save(f"s3://{BUCKET}/{key}", state)

    def restore(self, key: str, state: State) -> None:
        ckpt.restore(f"s3://{BUCKET}/{key}", state)


class Safetensors:
    """In memory, through boto3's transfer manager with its defaults."""

    name = "safetensors + boto3"

    def __init__(self, endpoint: str) -> None:
        self._client = s3_client(endpoint)
        self._format = importlib.import_module("safetensors.torch")

    def save(self, key: str, state: State) -> None:
        self._client.upload_fileobj(io.BytesIO(self._format.save(state)), BUCKET, key)

    def restore(self, key: str, state: State) -> None:
        file = io.BytesIO()
        self._client.download_fileobj(BUCKET, key, file)
        for name, tensor in self._format.load(file.getvalue()).items():
            state[name].copy_(tensor)


class Dcp:
    name = "DCP + s3torchconnector"

    def __init__(self, endpoint: str) -> None:
        self._dcp = importlib.import_module("torch.distributed.checkpoint")
        self._storage = importlib.import_module("s3torchconnector.dcp")
        clients = importlib.import_module("s3torchconnector._s3client")
        config = clients.S3ClientConfig(force_path_style=True)
        self._client = clients.S3Client(REGION, endpoint=endpoint, s3client_config=config)

    def _open(self, kind: Any, key: str) -> Any:
        """Its writers and readers take no endpoint, and would each make new connections."""
        storage = kind(REGION, f"s3://{BUCKET}/{key}")
        assert type(storage.fs._client) is type(self._client)
        storage.fs._client = self._client
        return storage

    def save(self, key: str, state: State) -> None:
        writer = self._open(self._storage.S3StorageWriter, key)
        self._dcp.save(state, storage_writer=writer, no_dist=True)

    def restore(self, key: str, state: State) -> None:
        reader = self._open(self._storage.S3StorageReader, key)
        self._dcp.load(state, storage_reader=reader, no_dist=True)


System = Libckpt | Safetensors | Dcp
SYSTEMS = (Libckpt, Safetensors, Dcp)
