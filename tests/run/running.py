"""Running the commands on ONNX models and arrays."""

import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import safetensors
import safetensors.numpy
from onnx import helper, numpy_helper

BIN = Path(os.environ["CKPT_BIN"])

DTYPES = {
    "BOOL": np.bool_,
    "BF16": ml_dtypes.bfloat16,
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def command(name, *arguments, status=0):
    done = subprocess.run([BIN / name, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


def run_arguments(folder, model, inputs):
    """Writes the inputs, and the model unless it is a path already."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "model.onnx")
        model = folder / "model.onnx"
    arrays = {name: np.array(value, order="C") for name, value in inputs.items()}
    safetensors.numpy.save_file(arrays, folder / "inputs.safetensors")
    return [model, "--inputs", folder / "inputs.safetensors"]


def evaluate(folder, model, inputs, *options):
    """The outputs of ckpt-run, by name."""
    result = folder / "outputs.safetensors"
    command("ckpt-run", *run_arguments(folder, model, inputs), *options, "-qfo", result)
    return {
        name: np.frombuffer(tensor["data"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(result.read_bytes())
    }


def refusal(folder, model, inputs, *options):
    """The message with which ckpt-run fails."""
    return command("ckpt-run", *run_arguments(folder, model, inputs), *options, status=1).stderr


def reference(model, inputs):
    """The outputs of ONNX Runtime, by name."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name], value, rtol=tolerance, atol=tolerance, err_msg=name, strict=True
        )


def parse(text, opset=17, **weights):
    """A model from a graph in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> main {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return model


def model_of(nodes, inputs, outputs, opset=17):
    """A model whose inputs are typed like these arrays, with outputs of these dtypes."""

    def typed(name, dtype, shape):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    graph = helper.make_graph(
        nodes,
        "main",
        [typed(name, value.dtype, value.shape) for name, value in inputs.items()],
        [typed(name, dtype, None) for name, dtype in outputs.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def operator_table():
    """ckpt-run's operators, as {name: (opsets, dtypes)} in its own words."""
    rows = command("ckpt-run", "--operators").stdout.split("\n")
    cells = (row.split(maxsplit=2) for row in rows if row.strip())
    return {name: (opsets, dtypes.strip()) for name, opsets, dtypes in cells if name != "OPERATOR"}
