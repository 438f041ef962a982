"""Whole networks against ONNX Runtime, and graphs that are wrong."""

import json
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper
from running import (
    assert_close,
    command,
    evaluate,
    model_of,
    parse,
    reference,
    refusal,
)


def export_encoder(path, opset):
    """A small encoder with a pooled, normalised head, as PyTorch's exporter writes it."""
    import torch

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = torch.nn.Embedding(50, 16)
            self.positions = torch.nn.Embedding(20, 16)
            self.norm = torch.nn.LayerNorm(16)
            self.heads = torch.nn.Linear(16, 48)
            self.feed = torch.nn.Sequential(
                torch.nn.Linear(16, 32),
                torch.nn.GELU(),
                torch.nn.Dropout(),
                torch.nn.Linear(32, 16),
            )
            self.head = torch.nn.Sequential(
                torch.nn.Linear(16, 8), torch.nn.BatchNorm1d(8), torch.nn.SiLU()
            )

        def forward(self, ids, mask):
            batch, length = ids.shape
            x = self.tokens(ids) + self.positions(torch.arange(length) + 0 * mask.cumsum(1))
            q, k, v = (
                part.reshape(batch, length, 4, 4).transpose(1, 2)
                for part in self.heads(self.norm(x)).chunk(3, -1)
            )
            seen = mask.bool()[:, None, None, :]
            if opset >= 14:
                mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, seen)
            else:
                mixed = (q @ k.transpose(2, 3) / 2).masked_fill(~seen, -1e9).softmax(-1) @ v
            x = x + mixed.transpose(1, 2).reshape(batch, length, 16)
            x = x + self.feed(x)
            pooled = (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
            return x, torch.nn.functional.normalize(self.head(pooled))

    torch.manual_seed(opset)
    example = torch.ones(2, 5, dtype=torch.int64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Encoder().eval(),
            (example, example.clone()),
            path,
            input_names=["ids", "mask"],
            output_names=["hidden", "pooled"],
            dynamic_axes={name: {0: "batch", 1: "length"} for name in ("ids", "mask", "hidden")}
            | {"pooled": {0: "batch"}},
            opset_version=opset,
            dynamo=False,
        )


@pytest.mark.parametrize("opset", [12, 13, 14, 17, 20])
def test_exported_encoder_matches_onnx_runtime_whole_and_sharded(opset, tmp_path):
    path = tmp_path / "encoder.onnx"
    export_encoder(path, opset)
    random = np.random.default_rng(opset)
    inputs = {
        "ids": random.integers(0, 50, (3, 11)),
        "mask": (np.arange(11) < np.array([[11], [4], [7]])).astype(np.int64),
    }
    expected = reference(path, inputs)
    assert_close(evaluate(tmp_path, path, inputs), expected)

    command("ckpt-save", path, "-o", tmp_path / "m", "--devices", 3, "--shard", "*=-1")
    expected |= {
        f"{name}@parallel_component_{i}": value for name, value in expected.items() for i in (1, 2)
    }
    assert_close(evaluate(tmp_path, tmp_path / "m", inputs, "--devices", 3), expected)


def perceptron():
    random = np.random.default_rng(0)
    shapes = {"w1": (6, 9), "b1": (9,), "w2": (3, 9), "b2": (3,)}
    return parse(
        """(float[batch, 6] x) => (float[batch, 3] p, int64[batch] best) {
            h = MatMul(x, w1)  z = Add(h, b1)  a = Relu(z)
            logits = Gemm<transB = 1>(a, w2, b2)
            p = Softmax(logits)  best = ArgMax<axis = 1, keepdims = 0>(logits) }""",
        **{name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()},
    )


@pytest.mark.parametrize("batch", [0, 1, 70])
def test_perceptron_matches_onnx_runtime_with_its_nodes_in_any_order(batch, tmp_path):
    model = perceptron()
    inputs = {"x": np.random.default_rng(1).normal(size=(batch, 6)).astype(np.float32)}
    expected = reference(model, inputs)
    model.graph.node.reverse()
    assert_close(evaluate(tmp_path, model, inputs), expected)


X = {"x": np.ones((2, 3), np.float32)}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("[one] y = Add(x, b) [two] b = Relu(y)", ["'two'", "cycle", "'y'"]),
        ("[self] y = Relu(y)", ["'self'", "cycle"]),
        ("[sum] y = Add(x, ghost)", ["'sum'", "'ghost' is unbound"]),
        ("z = Relu(x)", ["output 'y' is unbound"]),
        ("y = Relu(x) [again] y = Tanh(x)", ["'again'", "defined twice"]),
        ("[pick] y = Gather(x, far)", ["'pick'", "index 7 is out of range"]),
        ("[pick] y = Gather(table, far)", ["'pick'", "index 7 is out of range"]),
        ("[pick] y = GatherND(x, far)", ["'pick'", "index 7 is out of range"]),
        ("[dot] y = MatMul(x, x)", ["'dot'", "[2, 3] and [2, 3] cannot be multiplied"]),
        ("[sum] y = Add(x, table)", ["'sum'", "[2, 3] and [4, 2] do not broadcast"]),
        ("[sum] y = Add(x, far)", ["'sum'", "'far' is int64"]),
        ("y = Reshape(x, far)", ["node 0 (Reshape, which makes 'y')", "cannot become [1, 7]"]),
        ("[soft] y = Softmax<axis = 2>(x)", ["'soft'", "axis 2 is out of range"]),
        ("[soft] y = Softmax<axis = 1.0>(x)", ["'soft'", "'axis' has the wrong type"]),
        ("[soft] y = Softmax<heat = 2>(x)", ["'soft'", "'heat'"]),
        ("[join] y = Concat(x, x)", ["'join'", "'axis' is missing"]),
        ("[sum] y = Add(x)", ["'sum'", "input 1 is missing"]),
        ("[act] y = Gelu(x)", ["'act'", "needs opset 20"]),
        ("z = Sub(far, far) [over] q = Div(far, z) y = Relu(x)", ["'over'", "by zero"]),
        ("[grow] y = ConstantOfShape(huge)", ["'grow'", "memory limit"]),
        ("y = Shape(x)", ["output 'y' is int64[2]", "float32[...]"]),
    ],
)
def test_wrong_graph_is_refused_by_the_name_of_its_node(body, words, tmp_path):
    model = parse(
        f"(float[2, 3] x) => (float[] y) {{ {body} }}",
        far=np.array([1, 7]),
        huge=np.array([1 << 25, 1 << 25]),
        table=np.ones((4, 2), np.float32),
    )
    message = refusal(tmp_path, model, X)
    assert all(word in message for word in words), message


def test_every_lacking_operator_is_named_once_before_anything_runs(tmp_path):
    model = parse(
        """(float[2, 3] x) => (float[] y) {
            a = MatMul(x, x) b = Conv(a, x) c = LSTM(b, x, x) d = Conv(c, x) y = acme.Relu(d) }"""
    )
    message = refusal(tmp_path, model, {})
    assert "lacks the operators Conv, LSTM, acme.Relu." in message
    assert "ckpt-save MODEL -o model.onnx" in message


@pytest.mark.parametrize("opset", [0, 1000])
def test_unknown_opset_is_refused_rather_than_guessed_at(opset, tmp_path):
    model = parse("(float[2, 3] x) => (float[] y) { y = Relu(x) }", opset)
    assert f"opset {opset}" in refusal(tmp_path, model, X)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"a": (2, 3)}, "the input 'b' is missing"),
        ({"a": (2, 3), "b": (2,), "c": (1,)}, "no input 'c'; it takes 'a', 'b'"),
        ({"a": (2, 4), "b": (2,)}, "'a' is float32[2, 4], but the signature has float32[n, 3]"),
        ({"a": (3,), "b": (2,)}, "'a' is float32[3]"),
        ({"a": (2, 3), "b": (5,)}, "n is 5 in the input 'b', but 2 in 'a'"),
    ],
)
def test_inputs_that_break_the_signature_are_named(inputs, words, tmp_path):
    model = parse("(float[n, 3] a, float[n] b) => (float[3] y) { y = MatMul(b, a) }")
    arrays = {name: np.zeros(shape, np.float32) for name, shape in inputs.items()}
    assert words in refusal(tmp_path, model, arrays)


def test_memory_is_given_back_as_a_long_chain_goes_on(tmp_path):
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(20_000)]
    inputs = {"v0": np.arange(1024, dtype=np.float32)}
    model = model_of(nodes[::-1], inputs, {"v20000": np.float32})
    outputs = evaluate(tmp_path, model, inputs, "--max-memory", "16KiB")
    assert_close(outputs, {"v20000": inputs["v0"]}, 0)
    assert "memory limit of 6000" in refusal(tmp_path, model, inputs, "--max-memory", "6000")


def test_initializer_that_is_also_an_input_needs_no_value(tmp_path):
    model = parse("(float[2, 3] x, float w) => (float[] y) { y = Mul(x, w) }", w=np.float32(4))
    onnx.save(model, tmp_path / "old.onnx")
    assert_close(evaluate(tmp_path, tmp_path / "old.onnx", X), {"y": 4 * X["x"]})


def test_training_example_exports_a_model_that_reproduces_its_predictions(tmp_path):
    model = tmp_path / "model"
    command("train-example", "--dir", tmp_path / "run", "--steps=20", "--export", model)
    report = json.loads(command("ckpt-inspect", model, "--json").stdout)
    assert sorted(each["kind"] for each in report["variables"]) == 3 * ["mirrored"] + ["sharded"]
    examples = np.loadtxt(model / report["assets"][0]["file"], np.float32, delimiter=",")
    inputs, expected = {"x": examples[:, :16]}, examples[:, 16:]
    assert expected.shape == (8, 4) and expected.std() > 0.1
    for devices in (1, 3):
        outputs = evaluate(tmp_path, model, inputs, "predict", "--devices", devices)
        assert len(outputs) == devices
        assert_close(outputs, dict.fromkeys(outputs, expected))

    command("ckpt-save", model, "--function=predict", "-o", tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert_close(reference(tmp_path / "model.onnx", inputs), {"y": expected})
