"""ckpt-run's arguments and files."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from running import command, parse


@pytest.fixture
def model(tmp_path, monkeypatch):
    """y = x * v, where v is -1 on one replica and 3 on the other."""
    monkeypatch.chdir(tmp_path)
    for name, value in (("a.onnx", -1), ("b.onnx", 3)):
        graph = "(float[n] x) => (float[n] y) { y = Mul(x, v) }"
        onnx.save(parse(graph, v=np.float32(value)), name)
    command("ckpt-save", "a.onnx", "b.onnx", "--per-replica", "-o", "model")
    np.save("x.npy", np.array([2, 5], np.float32))
    return "model"


def saved(path):
    with np.load(path) as arrays:
        return {name: arrays[name].tolist() for name in arrays}


def test_one_device_sees_component_zero_and_the_other_is_named(model):
    done = command("ckpt-run", model, "main", "--input", "x=x.npy", "-o", "out.npz")
    assert saved("out.npz") == {"y": [-2, -5]}
    assert "v@parallel_component_1" in done.stderr


def test_each_device_runs_on_its_own_component_and_more_devices_cycle(model):
    done = command("ckpt-run", model, "--input=x=x.npy", "--devices=2", "-qo", "out.npz")
    assert saved("out.npz") == {"y": [-2, -5], "y@parallel_component_1": [6, 15]}
    assert done.stderr == done.stdout == ""
    done = command("ckpt-run", model, "--input=x=x.npy", "--devices=3", "-o", "out.npz")
    assert saved("out.npz")["y@parallel_component_2"] == [-2, -5]
    assert "repeat" in done.stderr


def test_without_a_destination_the_values_are_printed(model):
    assert re.search(
        r"y +float32 +\[2\] +\[-2, -5\]", command("ckpt-run", model, "-ix=x.npy").stdout
    )


def test_a_managers_folder_stands_for_its_latest_step(model):
    command("ckpt-save", "a.onnx", "-o", "run/step-9")
    command("ckpt-save", "b.onnx", "-o", "run/step-10")
    assert "run/step-10" in command("ckpt-run", "run", "-ix=x.npy", "-oout.npz").stderr
    assert saved("out.npz") == {"y": [6, 15]}
    assert command("ckpt-run", "run", "-ix=x.npy", "-qoout.npz").stderr == ""


def test_the_list_of_operators_goes_to_no_file(model):
    assert "no -o" in command("ckpt-run", "--operators", "-oout.npz", status=2).stderr


def test_only_an_earlier_result_is_replaced_without_force(model):
    np.savez("out.npz", y=[0], precious=[1])
    assert "--force" in command("ckpt-run", model, "-ix=x.npy", "-oout.npz", status=1).stderr
    assert saved("out.npz") == {"y": [0], "precious": [1]}
    command("ckpt-run", model, "-ix=x.npy", "-oout.npz", "--force")
    assert saved("out.npz") == {"y": [-2, -5]}


def test_input_is_picked_by_name_from_a_file_of_several(model):
    np.savez("many.npz", other=np.zeros(3), x=np.array([7], ">f4"))
    command("ckpt-run", model, "--input", "x=many.npz", "-o", "out.npz")
    assert saved("out.npz") == {"y": [-7]}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["nope", "-ix=x.npy"], 1, "no function 'nope', only 'main'"),
        (["-ix=absent.npy"], 1, "the input 'x': cannot open absent.npy"),
        (["-ix=wide.npy"], 1, "the input 'x' is float64[1], but the signature has float32[n]"),
        (["-ix=x.npy", "-ix=x.npy"], 1, "'x' is given twice"),
        (["-ix.npy"], 2, "NAME=FILE"),
        (["main", "x.npy"], 2, "unexpected argument"),
        (["--devices=0"], 2, "--devices"),
    ],
)
def test_mistakes_are_explained_and_leave_no_file(model, arguments, status, words):
    np.save("wide.npy", np.ones(1))
    assert words in command("ckpt-run", model, *arguments, "-o", "out.npz", status=status).stderr
    assert not Path("out.npz").exists()


def test_man_page_has_every_option():
    page = (Path(__file__).parents[2] / "man" / "ckpt-run.1").read_text()
    options = re.findall(r"^  (?:-\w, | *)--([\w-]+)", command("ckpt-run", "--help").stdout, re.M)
    assert len(options) >= 8
    assert [option for option in options if f"Fl -{option}" not in page] == []
