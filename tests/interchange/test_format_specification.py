"""A second reader, written from docs/format.md alone, gets the values and checks every hash."""

import itertools
import json
import math
import re
import struct

import ml_dtypes
import numpy as np
import pytest
import xxhash
import zstandard
from commands import write_checkpoint


def hash_of(data):
    return xxhash.xxh3_128_hexdigest(data)


def read_manifest(folder):
    text = (folder / "manifest.json").read_text()
    manifest = json.loads(text)
    reduced = "".join(re.findall(r'"(?:[^"\\]|\\.)*"|[^"\s]+', text))
    reduced = reduced.replace(f'"checksum":"{manifest["checksum"]}",', "", 1)
    assert hash_of(reduced.encode()) == manifest["checksum"]
    assert (manifest["format"], manifest["version"], manifest["requires"]) == ("libckpt", 1, [])
    return manifest


def read_table(data, about):
    assert len(data) == about["size"]
    table = data[about["table_offset"] :][: about["table_size"]]
    assert hash_of(table) == about["table_hash"]
    magic, chunk_count, dataset_count = struct.unpack_from("<8sQQ", table)
    assert magic == b"CKPTTBL1"
    at = 24 + 40 * chunk_count
    chunks = list(struct.iter_unpack("<QII16sQ", table[24:at]))

    rest = np.ones(len(data), bool)
    for offset, size, *_ in [*chunks, (about["table_offset"], about["table_size"])]:
        rest[offset : offset + size] = False
    assert hash_of(np.frombuffer(data, np.uint8)[rest].tobytes()) == about["rest_hash"]

    datasets = {}
    for _ in range(dataset_count):
        _, count, rows, axis, filtered = struct.unpack_from("<QQQII", table, at)
        end = table.index(0, at + 32)
        datasets[table[at + 32 : end].decode()] = (rows, axis, filtered, chunks[:count])
        chunks, at = chunks[count:], end + 1
    assert (at, chunks) == (len(table), [])
    return datasets


def read_dataset(data, dataset, dtype, shape):
    rows, axis, filtered, chunks = dataset
    length = shape[axis] if shape else 1
    row_bytes = math.prod(shape[axis + 1 :]) * dtype.itemsize
    sizes = [min(rows, length - start) * row_bytes for start in range(0, length, rows)]
    pieces = []
    for (offset, stored, mask, plain_hash, stored_hash), size in zip(
        chunks, itertools.cycle(sizes)
    ):
        piece = data[offset : offset + stored]
        assert stored_hash == (xxhash.xxh3_64_intdigest(piece) if filtered else 0)
        if mask == 0:
            planes = np.frombuffer(zstandard.decompress(piece), np.uint8)
            piece = planes.reshape(dtype.itemsize, -1).T.tobytes()
        assert piece[size:] == bytes(rows * row_bytes - size if filtered else 0)
        assert hash_of(piece[:size]) == plain_hash.hex()
        pieces.append(piece[:size])
    return np.frombuffer(b"".join(pieces), dtype).reshape(shape)


def cells_of(runs):
    ends = np.cumsum([0] + [extent for extent, count in runs for _ in range(count)]).tolist()
    return [slice(start, end) for start, end in itertools.pairwise(ends)]


def read_checkpoint(folder):
    manifest = read_manifest(folder)
    files = [(folder / about["name"]).read_bytes() for about in manifest["files"]]
    tables = [read_table(*pair) for pair in zip(files, manifest["files"], strict=True)]
    values = {}
    for variable in manifest["variables"]:
        dtype = np.dtype(getattr(ml_dtypes, variable["dtype"], variable["dtype"]))
        value = values[variable["name"]] = np.empty(variable["shape"], dtype)
        boxes = {"": ...}
        if "layout" in variable:
            grid = itertools.product(
                *map(cells_of, manifest["layouts"][variable["layout"]]["grid"])
            )
            boxes = {f"@shard_{i}": box for i, box in enumerate(grid)}
        places = manifest["placements"][variable["placement"]]["files"]
        for (suffix, box), file in zip(boxes.items(), places, strict=True):
            dataset = tables[file][variable.get("dataset", "/" + variable["name"]) + suffix]
            value[box] = read_dataset(files[file], dataset, dtype, value[box].shape)
    return values


@pytest.mark.parametrize("compress", ["fast", "none", "5"])
def test_a_reader_made_from_the_specification_agrees(tmp_path, compress):
    random = np.random.default_rng(3)
    arrays = {
        "w": random.normal(size=(2203, 1031)).astype(ml_dtypes.bfloat16),
        "w/long rows": random.normal(size=(4, 300_007)).astype(np.float32),
        "w/few rows": np.arange(6).reshape(2, 3),
        "noise": random.integers(0, 256, 1_500_001, np.uint8),
        'a "quoted" \\ \u00e9': np.asarray(2 + 1j, np.complex64),
        "empty": np.zeros((0, 3), np.float16),
    }
    options = ["--devices", 3, "--shard", "w*=0", "--compress", compress, "--meta", "a= b "]
    values = read_checkpoint(write_checkpoint(tmp_path, arrays, *options))
    assert values.keys() == arrays.keys()
    for name, array in arrays.items():
        assert (values[name].dtype, values[name].shape) == (array.dtype, array.shape)
        assert values[name].tobytes() == array.tobytes()
