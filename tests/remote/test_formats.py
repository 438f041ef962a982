"""Every format is read from a store as from a disk, and exports reach one part by part."""

import itertools
import threading
import time
import warnings
from pathlib import Path

import ckpt
import numpy as np
import onnx
import pytest
from mock_store import Refusal, Reply, Stored, Upload
from states import URL, assert_same, command, noise, small, takes_round_trips

TESTS = Path(__file__).resolve().parents[1]
SAMPLES = [
    "data/interchange/h5/chunked_gzip_shuffle.h5",
    "data/interchange/keras/model.keras",
    "data/interchange/npy/fortran.npy",
    "data/interchange/npz/deflated.npz",
    "data/interchange/safetensors/sharded",
    "data/interchange/tf/saved_model",
    "data/interchange/tf/v1_multi_shard",
    "fuzz/corpus/pytorch/seed-archive",
    "golden/v1/model",
]


def flatten(tree, *names):
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from flatten(value, *names, name)
    else:
        yield names, tree.tobytes() if isinstance(tree, np.ndarray) else repr(tree)


def contents(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return dict(flatten(ckpt.load(path)))


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_refusal_of_any_request_is_a_refusal(store, sample, lasting):
    path = TESTS / sample
    store.put_folder(path.parent, "samples")
    wanted, url = contents(path), f"s3://bucket/samples/{path.name}"
    assert wanted
    for n in itertools.count():
        store.log.clear()
        store.fault = lambda request, n=n: (
            Refusal(403, "AccessDenied").reply
            if request in store.log[n : None if lasting else n + 1]
            else None
        )
        try:
            assert contents(url) == wanted
        except PermissionError:
            assert len(store.log) > n
        if len(store.log) <= n:
            break


def test_a_saved_model_goes_to_a_store_and_on_to_onnx(store, tmp_path):
    model = TESTS / "golden/v1/model"
    command("ckpt-save", model, "-o", URL)
    command("ckpt-inspect", URL, "--verify")
    for source, folder in ((model, tmp_path), (URL, "s3://bucket")):
        command("ckpt-save", source, "-o", f"{folder}/m.onnx", "--function", "predict")
    assert store.objects["m.onnx"].body == (tmp_path / "m.onnx").read_bytes()


def test_an_onnx_file_goes_up_before_all_of_its_weights_are_read(store):
    """Each part has the graph's own bytes between two tensors."""
    weights = {f"w{i}": noise((3 << 20) + i + 1) for i in range(6)}
    tensors = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    node = onnx.helper.make_node("Concat", list(weights), ["y"], axis=0)
    output = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.UINT8, None)
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [output], tensors))
    source = store.objects["in.onnx"] = Stored(model.SerializeToString())
    late = source.body.index(weights["w5"][-(1 << 19) :][:64].tobytes())
    sent, in_time = threading.Event(), []

    def hold(request):
        if "partNumber" in request.query:
            sent.set()
        elif request.key == "in.onnx":
            first, last = map(int, request.headers["range"][6:].split("-"))
            if first <= late <= last:
                in_time.append(sent.wait(20))

    store.fault = hold
    command("ckpt-save", "s3://bucket/in.onnx", "-o", "s3://bucket/out.onnx")
    assert in_time == [True]
    assert_same(ckpt.load("s3://bucket/out.onnx"), weights)


def write_npz(folder, weights):
    np.savez(folder / "m.npz", **weights)
    return "m.npz"


def write_pytorch(folder, weights):
    import torch

    torch.save({name: torch.from_numpy(value) for name, value in weights.items()}, folder / "m.pt")
    return "m.pt"


def write_dcp(folder, weights):
    import torch
    from torch.distributed import checkpoint

    state = {name: torch.from_numpy(value) for name, value in weights.items()}
    state |= {f"rate{i}": i / 8 for i in range(20)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        writer = checkpoint.FileSystemWriter(folder / "dcp", thread_count=12)
        checkpoint.save(state, storage_writer=writer, no_dist=True)
    return "dcp"


@pytest.mark.parametrize(("write", "most"), [(write_npz, 11), (write_pytorch, 11), (write_dcp, 18)])
def test_a_header_for_each_tensor_is_not_a_round_trip_for_each(store, tmp_path, write, most):
    def load():
        assert contents(f"s3://bucket/samples/{name}") == contents(tmp_path / name)

    name = write(tmp_path, {f"w{i}": noise(300_000 + i) for i in range(40)})
    store.put_folder(tmp_path, "samples")
    assert takes_round_trips(store, load, most)


def export(step, *options, status=0):
    ckpt.save(URL, small(step), overwrite=True)
    options += ("-o", "s3://bucket/out/m.safetensors", "--max-shard-size", "1000")
    command("ckpt-save", URL, *options, status=status)


def test_an_index_that_arrives_after_the_export_gave_up_finds_its_shards(store):
    late = []

    def hold(request):
        if request.method == "PUT" and request.key.endswith(".index.json"):
            late.append(Stored(request.body))
            return Reply(504)

    export(1)
    store.fault = hold
    export(2, "--force", status=1)
    store.objects["out/m.safetensors.index.json"] = late[0]
    assert_same(ckpt.load("s3://bucket/out"), small(2))


def test_an_export_whose_index_is_refused_leaves_nothing(store):
    refusal = Refusal(403, "AccessDenied").reply
    store.fault = lambda r: refusal if r.method == "PUT" and ".index" in r.key else None
    export(1, status=1)
    assert [key for key in store.objects if key.startswith("out/")] == []


def test_a_later_export_aborts_only_the_idle_uploads_of_its_own_name(store):
    ours = [
        "m.safetensors",
        "m-00007-of-00009.safetensors",
        "m-0a1b2c3d-00001-of-00002.safetensors",
    ]
    others = ["n.safetensors", "m-large.safetensors", "m.mp4", "inner/m.safetensors"]
    store.uploads = {name: Upload(f"out/{name}", time=time.time() - 7200) for name in ours + others}
    store.uploads["new"] = Upload("out/m.safetensors")
    export(1)
    assert store.uploads.keys() == {*others, "new"}


def test_a_folder_of_other_files_is_not_searched_one_by_one(store):
    store.objects = {f"logs/{i}.txt": Stored(b"x") for i in range(100)}
    with pytest.raises(FileNotFoundError, match="holds no checkpoint"):
        ckpt.load("s3://bucket/logs")
    assert len(store.log) < 20


def test_a_folder_that_is_named_like_a_file_gets_a_warning(store):
    with pytest.warns(ckpt.SaveWarning, match="a folder named 'model.safetensors'"):
        ckpt.save("s3://bucket/model.safetensors", {"w": np.ones(1)})
