"""Runs each Python example of the README and the manual, among the things that it assumes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import ckpt
import numpy as np
import pytest
import torch
from support import ROOT, assert_same, command, write_onnx

TABLE = np.arange(32, dtype="f4").reshape(8, 4)
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name not in ("plug-ins.md", "object-storage.md")  # run by tests/plugins and remote
    for number, code in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()), 1)
}


def a_training_job(run, code):
    model = torch.nn.Linear(3, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(3)).sum().backward()
    optimizer.step()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
    run(model=model, optimizer=optimizer, scheduler=scheduler, step=5, generator=torch.Generator())
    (manifest,) = Path().rglob("manifest.json")
    assert_same(ckpt.load(manifest.parent)["model"], model.state_dict())


def a_jax_job(run, code):
    import jax

    for steps in (250, 400):
        calls = []

        def train_step(state, calls=calls):
            calls.append(1)
            return {"w": state["w"] + 1}

        state = run(state={"w": jax.numpy.zeros(2)}, steps=steps, train_step=train_step)["state"]
        assert state["w"].tolist() == [steps] * 2
    assert len(calls) == 200


def a_jax_tree(run, code):
    import jax

    saved = {"w": jax.numpy.arange(4.0)}
    restored = run(state=saved)["state"]
    assert restored["w"] is not saved["w"]
    assert restored["w"].tolist() == [0, 1, 2, 3]


def shard(folder):
    ckpt.save("whole", {"embed": {"table": TABLE}})
    command("ckpt-save", "whole", "-o", folder, "--devices", "4", "--shard", "*=0")


def a_listed_checkpoint(run, code):
    shard("four")
    assert_same(run()["values"], TABLE[:2])


def a_data_file(run, code):
    shard("model")
    min(Path("model").glob("*.h5")).rename(re.search(r"model/data-[\w-]+\.h5", code)[0])
    assert_same(run()["rows"], TABLE[:2])


def a_saved_model(run, code):
    if not Path(os.environ["CKPT_BIN"], "ckpt-run").exists():
        pytest.skip("built without the evaluator")
    graph = "(float[k] x) => (float[k] y) { y = Mul(x, v) }"
    files = [write_onnx(f"{v}.onnx", graph, v=np.float32(v)) for v in (1, 2)]
    Path("vocab.txt").write_text("a\n")
    command("ckpt-save", *files, "--per-replica", "--asset", "vocab.txt", "-o", "model")
    run(points=np.ones(3, "f4"))
    assert ckpt.load_model("changed", devices=2).variables["v"][1] == np.float32(0.2)


def a_killed_job(run, code):
    """Runs the tutorial's own commands, whose comments say what they print."""
    Path("train.py").write_text(code)
    page = (ROOT / "docs/tutorial-python.md").read_text()
    launches = re.findall(r"(?m)^(?:KILL_AT=(\d+) )?torchrun (.*?) +# (.*)", page)
    assert len(launches) == 2
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
    for kill_at, arguments, printed in launches:
        ended = subprocess.run(
            [*torchrun, *shlex.split(arguments)],
            env=os.environ | {"KILL_AT": kill_at, "GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
        )
        assert printed in ended.stdout, ended.stderr
        assert (ended.returncode != 0) == bool(kill_at), ended.stderr
    assert sorted(step.name for step in Path("run").glob("step-*")) == ["step-30", "step-40"]

    torch.manual_seed(0)
    unbroken = torch.nn.Linear(8, 6)
    optimizer = torch.optim.Adam(unbroken.parameters(), lr=0.01)
    for step in range(1, 41):
        x = torch.randn(12, 8, generator=torch.Generator().manual_seed(step))
        torch.nn.functional.mse_loss(unbroken(x), x[:, :6]).backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ckpt.load("run/step-40")["model"], unbroken.state_dict())


def a_whole_program(run, code):
    """It needs nothing set up, and checks its own results."""
    run()


# The first whose words are in an example sets it up, runs it, and checks what it did.
SETTINGS = {
    "KILL_AT": a_killed_job,
    "\nassert ": a_whole_program,
    "train_step": a_jax_job,
    ").tree": a_jax_tree,
    "optimizer": a_training_job,
    "ckpt-inspect": a_listed_checkpoint,
    "h5py.File": a_data_file,
    "load_model": a_saved_model,
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_does_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.environ["CKPT_BIN"], prepend=os.pathsep)
    code = EXAMPLES[name]

    def run(**names):
        exec(compile(code, name, "exec"), names := {"ckpt": ckpt, **names})
        return names

    settings = [setting for words, setting in SETTINGS.items() if words in code]
    assert settings, "give the new example a setting"
    settings[0](run, code)


def test_the_examples_are_found():
    assert {"README.md-1", "python.md-1", "tutorial-python.md-1"} <= EXAMPLES.keys()
