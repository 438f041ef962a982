"""The examples of docs/object-storage.md, on the mock."""

import re
import shlex
from pathlib import Path

import ckpt
from states import command

PAGE = Path(__file__).resolve().parents[2] / "docs/object-storage.md"


def block(language):
    (text,) = re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGE.read_text())
    return text


def test_the_examples_save_a_step_and_publish_it(store):
    exec(compile(block("python"), PAGE.name, "exec"), {})
    printed = [command(*shlex.split(line)) for line in block("sh").splitlines()]
    assert "100" in printed[0]
    assert ckpt.load("s3://bucket/published/model.safetensors")["w"].tolist() == [1, 1, 1]
