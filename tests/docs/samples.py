"""Small files under the names that the manual's examples take for granted."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import save_file

DATA = Path(__file__).parents[1] / "data" / "interchange"


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def write_weights(folder):
    model = {"wte.weight": floats(12, 8), "ln.weight": floats(8), "ln.bias": floats(8)}
    save_file(model, folder / "model.safetensors")
    (folder / "gpt2").mkdir()
    save_file(model, folder / "gpt2/model.safetensors")
    (folder / "bert").mkdir()
    for file in (DATA / "tf/v1_partitioned").iterdir():
        shutil.copy(file, folder / "bert")
    for rank in range(3):
        up, down = floats(4, 2, seed=rank), floats(2, 4, seed=rank)
        np.savez(folder / f"rank{rank}.npz", **{"mlp.up": up, "mlp.down": down})
        part = {"mlp.up.weight": up, "mlp.down.weight": down, "ln.weight": floats(2)}
        save_file(part, folder / f"tp{rank}.safetensors")


def write_onnx(folder):
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", ["embed.weight", "ids"], ["hidden"])],
        "embed",
        [onnx.helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["n"])],
        [onnx.helper.make_tensor_value_info("hidden", onnx.TensorProto.FLOAT, ["n", 8])],
        [onnx.numpy_helper.from_array(floats(12, 8), "embed.weight")],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), folder / "model.onnx")
    np.save(folder / "ids.npy", np.arange(3))
    np.savez(folder / "tokens.npz", ids=np.arange(3))
    (folder / "vocab.txt").write_text("a\nb\n")


def write_all(folder, programs):
    def run(program, *arguments):
        subprocess.run([programs / program, *arguments], cwd=folder, check=True)

    write_weights(folder)
    write_onnx(folder)
    run("ckpt-save", "model.safetensors", "-o", "bf16.safetensors", "--cast", "*=bfloat16")
    for step in (100, 800, 900):
        state = {"model/embed": floats(20, 8) + step * 1e-6, "optimizer/m": floats(20, 8)}
        np.savez(folder / "state.npz", **state)
        run("ckpt-save", "state.npz", "-o", f"run/step-{step}")
    run("train-example", "--dir", "training", "--steps", "1", "--export", "classifier")
    inputs = next((folder / "classifier").glob("function-*"))
    width = onnx.load(inputs, load_external_data=False).graph.input[0].type.tensor_type.shape
    np.save(folder / "points.npy", floats(5, width.dim[1].dim_value))
