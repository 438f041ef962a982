"""ONNX in and out through ckpt-save, as the onnx package and ONNX Runtime see it."""

import hashlib
import json
import os
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper
from running import BIN, assert_close, command, evaluate, parse, reference

RANDOM = np.random.default_rng(0)
IMAGE = {"x": RANDOM.normal(size=(1, 2, 6, 6)).astype(np.float32), "flag": np.array(True)}


def rich_model():
    """It has operators that the evaluator lacks, and fields that libckpt does not interpret."""
    model = parse(
        """(float[n, 2, 6, 6] x, bool flag) => (float[n, 40, 4, 4] y) <float[n, 40, 4, 4] c> {
            [conv] c = Conv(x, kernel, bias)
            y = If(flag) <
                then_branch = yes () => (float[n, 40, 4, 4] a) <float[1] k = {3}> { a = Mul(c, k) },
                else_branch = no () => (float[n, 40, 4, 4] b) { b = local.Twice(c) }> }""",
        kernel=RANDOM.normal(size=(40, 2, 3, 3)).astype(np.float32),
        bias=RANDOM.normal(size=40).astype(np.float32),
    )
    model.functions.append(
        onnx.parser.parse_function(
            """<domain: "local", opset_import: ["" : 17]> Twice (t) => (u) {
                two = Constant<value = float {2}>() u = Mul(t, two) }"""
        )
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.doc_string, model.producer_name, model.model_version = "é\n", "tests", 7
    model.graph.doc_string = model.graph.node[0].doc_string = "kept"
    model.graph.initializer[0].doc_string = "of the kernel"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    helper.set_model_props(model, {"licence": "none", "author": ""})
    return model


def initializers(path):
    return {each.name: numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


def test_round_trip_through_shards_gives_an_equal_model(tmp_path):
    model = rich_model()
    onnx.save(model, tmp_path / "in.onnx")
    command("ckpt-save", tmp_path / "in.onnx", "-o", tmp_path / "m", "--devices=4", "--shard=*=0")
    command("ckpt-save", tmp_path / "m", "-o", tmp_path / "m3", "--devices=3")
    command("ckpt-save", tmp_path / "m3", "-o", tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert onnx.load(tmp_path / "out.onnx") == model
    assert_close(reference(tmp_path / "out.onnx", IMAGE), reference(model, IMAGE), 0)


def test_inspect_shows_signatures_and_assets_after_resharding(tmp_path):
    onnx.save(rich_model(), tmp_path / "in.onnx")
    (tmp_path / "vocab.txt").write_text("a\nb\n")
    command(
        "ckpt-save", tmp_path / "in.onnx", "-o", tmp_path / "m", "--asset", tmp_path / "vocab.txt"
    )
    command("ckpt-save", tmp_path / "m", "-o", tmp_path / "m2", "--devices=2")
    shown = command("ckpt-inspect", tmp_path / "m2").stdout
    assert "(x: float32[n, 2, 6, 6], flag: bool[]) -> (y: float32[n, 40, 4, 4])" in shown
    assert "vocab.txt" in shown
    report = json.loads(command("ckpt-inspect", tmp_path / "m2", "--json").stdout)
    assert report["metadata"] == {"licence": "none", "author": ""}
    assert "vocab.txt" in command("ckpt-save", tmp_path / "m2", "-o", tmp_path / "o.onnx").stderr


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_is_taken_in_wherever_its_tensor_is(one_file, tmp_path):
    model = rich_model()
    expected = reference(model, IMAGE)
    for tensor in onnx.external_data_helper._get_all_tensors(model):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    (tmp_path / "in").mkdir()
    onnx.save(
        model,
        tmp_path / "in" / "m.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        size_threshold=0,
        convert_attribute=True,
    )
    command("ckpt-save", tmp_path / "in" / "m.onnx", "-o", tmp_path / "m")
    (tmp_path / "in").rename(tmp_path / "gone")
    command("ckpt-save", tmp_path / "m", "-o", tmp_path / "out.onnx")
    assert_close(reference(tmp_path / "out.onnx", IMAGE), expected, 0)


def test_lists_of_numbers_are_read_in_every_dtype(tmp_path):
    model, expected = parse("(float x) => (float y) { y = Relu(x) }"), {}
    for number in (*range(1, 8), *range(9, 21)):
        dtype = helper.tensor_dtype_to_np_dtype(number)
        # The long one spans several chunks, each decoded from a mark.
        size = 300_001 if number == TensorProto.INT64 else 6
        values = RANDOM.integers(-100, 100, size) << (RANDOM.integers(0, 50, size) * (size > 6))
        name = str(dtype)
        expected[name] = values.astype(dtype)
        model.graph.initializer.append(helper.make_tensor(name, number, [size], expected[name]))
        assert not model.graph.initializer[-1].raw_data
    onnx.save(model, tmp_path / "in.onnx")
    command("ckpt-save", tmp_path / "in.onnx", "-o", tmp_path / "m", "--devices=2", "--shard=*=0")
    report = json.loads(command("ckpt-inspect", tmp_path / "m", "--json").stdout)
    assert all(each["dtype"] == each["name"] for each in report["variables"])
    for name, values in expected.items():
        raw = subprocess.check_output([BIN / "ckpt-inspect", tmp_path / "m", "--raw", name])
        assert raw == values.tobytes(), name


def test_types_that_libckpt_lacks_survive(tmp_path):
    model = parse("(float x) => (float y) { y = Relu(x) }")
    model.graph.initializer.extend(
        [
            helper.make_tensor("words", TensorProto.STRING, [2], [b"a\0b", b"c"]),
            numpy_helper.from_array(np.arange(-3, 4).astype(ml_dtypes.int4), "nibbles"),
        ]
    )
    onnx.save(model, tmp_path / "in.onnx")
    assert "words" in command("ckpt-save", tmp_path / "in.onnx", "-o", tmp_path / "m").stderr
    (packed,) = json.loads(command("ckpt-inspect", tmp_path / "m", "--json").stdout)["variables"]
    assert (packed["name"], packed["dtype"], packed["shape"]) == ("nibbles", "uint8", [4])
    command("ckpt-save", tmp_path / "m", "-o", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == model


def test_function_follows_its_variables_when_they_are_renamed_and_cast(tmp_path):
    w = RANDOM.normal(size=(700, 500)).astype(np.float32)
    model = parse("(int64[n] i) => (float[n, 500] y) { y = Gather(w, i) }", w=w)
    onnx.save(model, tmp_path / "in.onnx")
    options = ["--rename=w=table/w", "--cast=*=bfloat16", "--devices=3", "--shard=*=0"]
    command("ckpt-save", tmp_path / "in.onnx", "-o", tmp_path / "m", *options)
    rounded = w.astype(ml_dtypes.bfloat16).astype(np.float32)
    rows = np.array([699, 0, -300, 234])
    outputs = evaluate(tmp_path, tmp_path / "m", {"i": rows}, "--devices=4")
    assert all(np.array_equal(each, rounded[rows]) for each in outputs.values())
    command("ckpt-save", tmp_path / "m", "-o", tmp_path / "out.onnx")
    assert_close(initializers(tmp_path / "out.onnx"), {"w": rounded}, 0)


def test_variables_alone_are_not_an_onnx_model(tmp_path):
    safetensors.numpy.save_file({"w": np.ones(2)}, tmp_path / "w.safetensors")
    done = command("ckpt-save", tmp_path / "w.safetensors", "-o", tmp_path / "w.onnx", status=1)
    assert "needs a function" in done.stderr
    assert os.listdir(tmp_path) == ["w.safetensors"]


def external_model(folder):
    """A model whose one weight is in `weights.bin`, and the weight."""
    weight = np.arange(6, dtype=np.float32)
    tensor = numpy_helper.from_array(weight, "w")
    onnx.external_data_helper.set_external_data(
        tensor, "weights.bin", checksum=hashlib.sha1(weight.tobytes()).hexdigest()
    )
    tensor.ClearField("raw_data")
    output = helper.make_tensor_value_info("w", TensorProto.FLOAT, [6])
    model = helper.make_model(helper.make_graph([], "g", [], [output], [tensor]))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "weights.bin").write_bytes(weight.tobytes())
    return weight


def raw_weight(path):
    return subprocess.run([BIN / "ckpt-inspect", path, "--raw", "w"], capture_output=True)


def test_the_sha1_of_external_data_is_checked(tmp_path):
    weight = external_model(tmp_path)
    assert raw_weight(tmp_path / "model.onnx").stdout == weight.tobytes()
    (tmp_path / "weights.bin").write_bytes((weight + 1).tobytes())
    assert b"its SHA-1 does not match" in raw_weight(tmp_path / "model.onnx").stderr


@pytest.mark.parametrize(("store", "opens"), [("blobs/ab", True), ("private", False)])
def test_external_data_may_lie_in_the_shared_blobs_of_a_download_cache(store, opens, tmp_path):
    weight = external_model(tmp_path)
    snapshot = tmp_path / "models--a--b/snapshots/1/onnx"
    snapshot.mkdir(parents=True)
    for name, folder in (("model.onnx", "models--a--b/blobs"), ("weights.bin", store)):
        (tmp_path / folder).mkdir(parents=True)
        (snapshot / name).symlink_to((tmp_path / name).rename(tmp_path / folder / "hash"))
    ended = raw_weight(snapshot / "model.onnx")
    assert ended.stdout == weight.tobytes() if opens else b"outside the model's" in ended.stderr
