"""A second reader, written from docs/format.md alone, gets the values and checks every hash."""

import io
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
    assert (manifest["format"], manifest["version"]) == ("libckpt", 1)
    assert manifest["requires"] == (["delta"] if "base" in manifest else [])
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

    marked = sum(chunk[2] == 4 for chunk in chunks)
    table, marks = table[: len(table) - 24 * marked], table[len(table) - 24 * marked :]
    marks = struct.iter_unpack("<16sQ", marks)
    chunks = [(*chunk, next(marks) if chunk[2] == 4 else None) for chunk in chunks]

    datasets = {}
    for _ in range(dataset_count):
        _, count, rows, axis, filtered = struct.unpack_from("<QQQII", table, at)
        end = table.index(0, at + 32)
        datasets[table[at + 32 : end].decode()] = (rows, axis, filtered, chunks[:count])
        chunks, at = chunks[count:], end + 1
    assert (at, chunks) == (len(table), [])
    return datasets


def unshuffled(frame, width):
    return np.frombuffer(zstandard.decompress(frame), np.uint8).reshape(width, -1).T.tobytes()


def add_differences(stored, base, element_size):
    def number():
        return int.from_bytes(stored.read(4), "little")

    def section(count, width):
        content = stored.read(number())
        plain = content if len(content) == count * width else unshuffled(content, width)
        return np.frombuffer(plain, f"<u{width}").reshape(count)

    width = min(element_size, 8)
    words = np.frombuffer(base, f"<u{width}")
    zigzag, form = np.zeros_like(words), stored.read(1)[0]
    if form == 1:
        zigzag = section(words.size, width)
    elif form == 2:
        changed, gaps = number(), section(number(), 1)
        places = np.cumsum(gaps.astype(int) + (gaps != 255))[gaps != 255] - 1
        zigzag[places] = section(changed, width)
    elif form == 3:
        escapes, zigzag[:] = number(), section(words.size, 1)
        zigzag[zigzag == 127] = section(escapes, width)
    assert stored.read() == b""
    return (words + (zigzag >> 1 ^ -(zigzag & 1))).tobytes()


def read_dataset(data, dataset, dtype, shape, base, forms):
    rows, axis, filtered, chunks = dataset
    length = shape[axis] if shape else 1
    row_bytes = math.prod(shape[axis + 1 :]) * dtype.itemsize
    sizes = [min(rows, length - start) * row_bytes for start in range(0, length, rows)]
    pieces = []
    for (offset, stored, mask, plain_hash, stored_hash, mark), size in zip(
        chunks, itertools.cycle(sizes)
    ):
        piece = data[offset : offset + stored]
        assert stored_hash == (xxhash.xxh3_64_intdigest(piece) if filtered else 0)
        if mask == 0:
            piece = unshuffled(piece, dtype.itemsize)
        if mask == 4:
            old = base[sum(map(len, pieces)) :][:size]
            assert mark == (xxhash.xxh3_128_digest(old), xxhash.xxh3_64_intdigest(old[:64]))
            forms.add(piece[0])
            piece = add_differences(io.BytesIO(piece), old, dtype.itemsize)
        assert piece[size:] == bytes(rows * row_bytes - size if filtered and mask != 4 else 0)
        assert hash_of(piece[:size]) == plain_hash.hex()
        pieces.append(piece[:size])
    return np.frombuffer(b"".join(pieces), dtype).reshape(shape)


def cells_of(runs):
    ends = np.cumsum([0] + [extent for extent, count in runs for _ in range(count)]).tolist()
    return [slice(start, end) for start, end in itertools.pairwise(ends)]


def read_base(folder, record):
    folder = folder / record["path"]
    hashes = "".join(about["table_hash"] for about in read_manifest(folder)["files"])
    assert record["id"] == hash_of(bytes.fromhex(hashes))
    return read_checkpoint(folder)


def read_checkpoint(folder, forms=None):
    """`forms` gathers those of a delta's chunks."""
    manifest = read_manifest(folder)
    base = read_base(folder, manifest["base"]) if "base" in manifest else {}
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
            old = base[variable["name"]][box].tobytes() if variable["name"] in base else None
            value[box] = read_dataset(files[file], dataset, dtype, value[box].shape, old, forms)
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


def test_it_reads_each_form_of_a_delta_too(tmp_path):
    random, old, new = np.random.default_rng(4), {}, {}
    changes = {"none": (0, 1), "rare": (0.002, 1000), "small": (0.7, 8), "large": (1, 900)}
    for dtype, (name, (share, scale)) in itertools.product(
        ["int8", "float16", "float32", "complex128"], changes.items()
    ):
        word = np.dtype(f"u{min(np.dtype(dtype).itemsize, 8)}")
        words = np.frombuffer(random.bytes(301 * 1024), word).reshape(301, -1)
        steps = random.standard_t(3, words.shape) * scale * (random.random(words.shape) < share)
        old[f"{dtype}.{name}"] = words.view(dtype)
        new[f"{dtype}.{name}"] = (words + steps.astype(np.int64).astype(word)).view(dtype)
    new["added"] = np.arange(5000)
    (tmp_path / "old").mkdir()
    base = write_checkpoint(tmp_path / "old", old, "--devices", 3, "--shard", "*=1")
    delta = write_checkpoint(tmp_path, new, "--base", base, "--devices", 2, "--shard", "*=0")
    forms = set()
    values = read_checkpoint(delta, forms)
    assert forms == {0, 1, 2, 3}
    assert {name: value.tobytes() for name, value in values.items()} == {
        name: value.tobytes() for name, value in new.items()
    }
