"""The examples of the commands in the README, the manual and the man pages all succeed.

A page's examples run in order, in a folder that starts with the samples that they name. Blocks that
call none of our commands set up, build or measure, and are left to the tests of those things.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import samples

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(os.environ["CKPT_BIN"])
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MAN_PAGES = sorted(ROOT.glob("man/*.[13]"))
OURS = re.compile(r"(?m)^(mpirun .*)?(build/bin/)?(ckpt-(save|inspect|run)|train-example)\b")


def fenced(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def displays(page):
    """Those of a man page, less the output that one says a program prints."""
    text = re.sub(r"(?ms)^It prints.*?^\.Ed", "", page.read_text())
    found = re.findall(r"(?ms)^\.Dl (.*?\n)|^\.Bd -literal.*?\n(.*?)^\.Ed", text)
    return [(line + block).replace(r"\e", "\\") for line, block in found]


def script_of(page):
    return "".join(filter(OURS.search, fenced(page, "sh") if page in MANUAL else displays(page)))


@pytest.fixture(scope="module")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    samples.write_all(folder, PROGRAMS)
    return folder


@pytest.mark.parametrize(
    "page", [*filter(script_of, MANUAL + MAN_PAGES)], ids=lambda page: page.name
)
def test_the_commands_of_a_page_succeed(page, sample_folder, tmp_path):
    script = script_of(page)
    if "mpirun" in script and not (PROGRAMS / "train-example-mpi").exists():
        pytest.skip("built without MPI")
    for sample in sample_folder.iterdir():
        if sample.is_dir() and re.search(rf"\b{sample.name}(/| predict)", script):
            shutil.copytree(sample, tmp_path / sample.name)
        elif sample.is_file() and sample.name in script:
            shutil.copy(sample, tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(PROGRAMS)
    ended = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_c_in_the_manual_is_whole_programs(page):
    assert [block for block in fenced(page, "c") if "int main(" not in block] == []


def test_each_example_in_a_man_page_is_run_here_or_built():
    for page in MAN_PAGES:
        for display in displays(page):
            assert OURS.search(display) or (page.name == "ckpt.3" and "int main(" in display)
    assert all(map(script_of, ROOT.glob("man/*.1")))
