"""Loading saved models, and calling their functions."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ckpt
import numpy as np
import pytest
from support import write_onnx


def ckpt_save(*arguments):
    subprocess.run([Path(os.environ["CKPT_BIN"], "ckpt-save"), "-q", *arguments], check=True)


@pytest.fixture
def scaling(tmp_path, path):
    """y = x * v + n, where v is -1 on one replica and 3 on the other."""
    graph = """(float[k] x, int8 n) => (float[k] y) {
        product = Mul(x, v)  shift = Cast<to = 1>(n)  y = Add(product, shift) }"""
    files = [write_onnx(tmp_path / f"{v}.onnx", graph, v=np.float32(v)) for v in (-1, 3)]
    (tmp_path / "vocab.txt").write_bytes(b"a\0b")
    ckpt_save(*files, "--per-replica", "--asset", tmp_path / "vocab.txt", "-o", path)
    return path


def results(outputs):
    return [each["y"].tolist() for each in outputs]


def test_one_device_sees_component_zero_and_the_rest_is_named(scaling):
    with pytest.warns(ckpt.RestoreWarning, match="v@parallel_component_1"):
        model = ckpt.load_model(scaling)
    assert model([2], 0)["y"].tolist() == [-2]
    assert model.assets == {"vocab.txt": b"a\0b"}
    assert repr(model) == "<ckpt.Model main(x: float32[k], n: int8[]) -> (y: float32[k])>"


def test_replicas_see_what_is_written_to_their_components_and_it_is_saved(scaling, tmp_path):
    model = ckpt.load_model(scaling, devices=2)
    main = model.functions["main"]
    assert results(main.on_replicas([2], 0)) == [[-2], [6]]
    model.variables["v"][1][...] = 0.25
    assert results(main.on_replicas([2], 0)) == [[-2], [0.5]]
    model.save(tmp_path / "changed")
    with pytest.warns(ckpt.RestoreWarning, match="repeat"):
        again = ckpt.load_model(tmp_path / "changed", devices=3)
    assert results(again.functions["main"].on_replicas([2], 1)) == [[-1], [1.5], [-1]]
    with pytest.raises(FileExistsError):
        again.save(tmp_path / "changed")


def test_inputs_go_by_position_keyword_or_dict_in_any_layout(scaling):
    model = ckpt.load_model(scaling, devices=2)
    x = np.arange(6, dtype=">f4")[::-2]
    outputs = [model(x, 1), model(n=1, x=x), model({"x": x}, n=np.int8(1)), model([5, 3, 1], True)]
    assert results(outputs) == [[-4, -2, 0]] * 4
    assert model([], 0)["y"].shape == (0,)


@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        ((np.ones(2), 0), ckpt.MismatchError, "'x' is float64"),
        (([[1]], 0), ckpt.MismatchError, r"'x' is float32\[1, 1\]"),
        (([1], 0.5), ckpt.MismatchError, "'n' is float64"),
        (([1], 300), OverflowError, "300"),
        (([1],), ValueError, "'n' is missing"),
        (([1], 0, 0), TypeError, "3 inputs"),
        ((np.array(["a"]), 0), TypeError, "'x'"),
        ((["1"], 0), TypeError, "'x'"),
        (([None], 0), TypeError, "'x'"),
        (({"z": 1},), ValueError, "no input 'z'"),
    ],
)
def test_inputs_that_break_the_signature_are_refused(scaling, args, error, words):
    with pytest.raises(error, match=words):
        ckpt.load_model(scaling, devices=2)(*args)


def test_functions_and_arrays_outlive_the_model_object_and_threads_share_them(tmp_path, path):
    w = np.arange(300_000, dtype=np.float32).reshape(-1, 3)
    graph = "(int64[n] i) => (float[n, 3] y) { y = Gather(w, i) }"
    ckpt_save(write_onnx(tmp_path / "m.onnx", graph, w=w), "--shard=w=0", "--devices=2", "-o", path)
    shards = ckpt.load_model(path, devices=3).variables["w"]
    look_up = ckpt.load_model(path, devices=3).functions["main"]
    gc.collect()
    np.testing.assert_array_equal(np.concatenate(shards), w)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda i: look_up([i])["y"], range(0, len(w), 1000))
    np.testing.assert_array_equal(np.concatenate(list(found)), w[::1000])
    with pytest.raises(ValueError, match="memory limit of 100"):
        ckpt.load_model(path, memory_limit=100)(range(100))


def test_a_model_that_cannot_run_here_still_loads(tmp_path):
    graph = "(float[1, 1, 4] x) => (float[1, 1, 3] y) { y = Conv(x, w) }"
    model = ckpt.load_model(write_onnx(tmp_path / "m.onnx", graph, w=np.ones((1, 1, 2), "f")))
    assert model.variables["w"][0].tolist() == [[[1, 1]]]
    with pytest.raises(ckpt.FormatError, match="lacks the operator Conv"):
        model(np.ones((1, 1, 4), "f"))
    with pytest.raises(FileNotFoundError):
        ckpt.load_model(tmp_path / "absent")


def test_without_the_evaluator_a_call_says_how_to_get_it(scaling, tmp_path):
    (tmp_path / "libckpt.so").symlink_to(Path(os.environ["CKPT_LIBRARY_DIR"], "libckpt.so"))
    script = "import ckpt, sys; m = ckpt.load_model(sys.argv[1], devices=2); print(m); m([1], 0)"
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, scaling],
        env=os.environ | {"CKPT_LIBRARY_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "<ckpt.Model main(" in done.stdout
    assert "ImportError: calling a function needs libckpt_run" in done.stderr
    assert "libopenblas-dev" in done.stderr
