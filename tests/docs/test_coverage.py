"""Each example in the README, the manual and the man pages has something that runs it."""

import json

import pytest
from pages import MAN_PAGES, MANUAL, ROOT, examples, is_command

# Blocks that install packages or build everything, and so cannot run as they stand inside a test.
# Each has its page, some of its words, and the script that takes the same steps.
DONE_BY = {
    ("README.md", "tools/quickstart.sh"): ".ci/run",
    ("README.md", "ctest --test-dir build"): "tools/test.sh",
    ("fuzzing.md", "tests/fuzz/run.sh 300"): "tests/fuzz/run.sh",
    ("install.md", "cmake --install build"): "tests/install/test_prefix.sh",
    ("install.md", "cpack"): "tests/install/test_deb.sh",
    ("install.md", "pkg-config --cflags"): "tests/install/test_prefix.sh",
    ("install.md", "find_package(ckpt"): "tests/install/consumer/CMakeLists.txt",
    ("install.md", "FetchContent_Declare"): "tests/install/parent/CMakeLists.txt",
    ("install.md", "pip install libckpt-"): "tests/python/test_wheel.py",
    ("install.md", "ckpt.get_include()"): "tests/python/test_wheel.py",
    ("install.md", "conda create"): "tools/wheel.sh",
    ("install.md", "pip install ."): "tools/wheel.sh",
    ("performance.md", "python -m remote"): "tools/bench/remote/__main__.py",
    ("performance.md", "python -m deltas"): "tools/bench/deltas/__main__.py",
    ("tutorial-python.md", "torchrun"): "tests/python/test_manual.py",
}

# Blocks that are no code.
FIGURES = {
    ("architecture.md", "public headers only"),
    ("format.md", "rank 0's data"),
    ("format.md", "5b1e0c9d7a3f4286"),
}

# The examples of ckpt(5) are those of docs/format.md, from which it is made.
PAGES = [page for page in MANUAL + MAN_PAGES if page.name != "ckpt.5"]


def entries_for(name, example):
    return [key for key in [*DONE_BY, *FIGURES] if key[0] == name and key[1] in example.text]


def is_accounted_for(name, example):
    if example.language == "c":  # CMakeLists.txt builds them
        return "int main(" in example.text and (name.endswith(".md") or name == "ckpt.3")
    if example.language == "json":
        return name == "format.md" and '"format": "libckpt"' in example.text
    if example.language in ("python", "output"):  # tests/python/test_manual.py runs the first
        return True
    return is_command(example) or bool(entries_for(name, example))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_goes_unrun(page):
    left = [each.text for each in examples(page) if not is_accounted_for(page.name, each)]
    assert not left, "make it a whole program or a use of the commands, or list it in this file"


def test_each_listed_exception_is_one_block():
    used = [
        key for page in PAGES for each in examples(page) for key in entries_for(page.name, each)
    ]
    assert sorted(used) == sorted([*DONE_BY, *FIGURES])
    assert all((ROOT / script).exists() for script in DONE_BY.values())


def test_each_commands_page_has_an_example():
    assert all(any(map(is_command, examples(page))) for page in ROOT.glob("man/*.1"))


def test_the_sample_manifest_has_the_members_of_a_real_one():
    (text,) = [text for language, text in examples(ROOT / "docs/format.md") if language == "json"]
    sample = json.loads(text)
    real = json.loads((ROOT / "tests/golden/v1/kinds/manifest.json").read_text())
    assert sample.keys() == real.keys()
    for member in ("files", "layouts", "placements", "variables"):
        assert any(sample[member][0].keys() == each.keys() for each in real[member])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.md", "```c\nckpt_delete(path);\n```\n"),
        ("new.md", "```sh\nmake install\n```\n"),
        ("new.md", "```bash\nckpt-inspect run\n```\n"),
        ("new.md", "```\nckpt-inspect run\n```\n"),
        ("new.md", "- Then:\n\n  ```sh\n  ckpt-inspect run\n  ```\n"),
        ("new.md", "It prints:\n\n```text\n42\n```\n"),
        ("new.1", ".Dl make install\n"),
        ("new.3", ".Bd -literal\n#include <stdio.h>\nint main(void) {}\n.Ed\n"),
    ],
)
def test_an_example_that_nothing_runs_is_noticed(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (example,) = examples(tmp_path / name)
    assert not is_accounted_for(name, example)
