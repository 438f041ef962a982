"""The examples of the commands in the README, the manual and the man pages all succeed.

A page's examples run in order, in a folder that starts with the samples that they name.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import samples
from pages import MAN_PAGES, MANUAL, examples, is_command

PROGRAMS = Path(os.environ["CKPT_BIN"])
# tests/remote runs that page's, since they need a server.
PAGES = [page for page in MANUAL + MAN_PAGES if page.name != "object-storage.md"]


def script_of(page):
    return "".join(example.text for example in examples(page) if is_command(example))


@pytest.fixture(scope="module")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    samples.write_all(folder, PROGRAMS)
    return folder


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.name)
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
