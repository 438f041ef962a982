"""Running the built commands on arrays, with no code of the library's in between."""

import json
import os
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

WORDS = {
    "bool": "BOOL",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
}
DTYPES = [np.dtype(getattr(ml_dtypes, name, name)) for name in [*WORDS, "complex128"]]


def finish(program, *arguments, status=0, **options):
    ended = subprocess.run(
        [Path(os.environ["CKPT_BIN"], program), *map(str, arguments)],
        capture_output=True,
        **options,
    )
    assert ended.returncode == status, ended.stderr
    return ended


def run(program, *arguments, status=0):
    return finish(program, *arguments, status=status).stdout.decode()


def report(*arguments, status=0):
    return json.loads(run("ckpt-inspect", *arguments, "--json", status=status))


def write_source(folder, arrays):
    """Returns the files: safetensors, and a .npy for each complex128 array, which that lacks."""
    folder.mkdir(exist_ok=True)
    files, header, data = [folder / "source.safetensors"], {}, b""
    for name, array in arrays.items():
        if array.dtype == np.complex128:
            files.append(folder / f"{name}.npy")
            np.save(files[-1], array)
            continue
        place = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": WORDS[array.dtype.name],
            "shape": array.shape,
            "data_offsets": place,
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    files[0].write_bytes(struct.pack("<Q", len(text)) + text + data)
    return files


def write_checkpoint(folder, arrays, *options):
    run("ckpt-save", *write_source(folder, arrays), "-o", folder / "checkpoint", *options)
    return folder / "checkpoint"
