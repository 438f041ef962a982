"""The headers and their macros compile as C++ without a warning."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INCLUDES = [ROOT / layer / "include" for layer in ("variables/base", "variables", "libckpt")]
USES = """
auto spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .rank = 1);
auto options = CKPT_SAVE_OPTIONS(.threads = 2);
auto scalar = CKPT_SCALAR(CKPT_FLOAT32, nullptr);
auto constant = CKPT_CONSTANT(1.5);
auto normal = CKPT_NORMAL(0, 1, 7);
auto copy = CKPT_COPY_OF(&scalar);
ckpt_tensor like(ckpt_variable *variable) { return CKPT_LIKE(variable, nullptr); }
"""


def compiled(compiler, code):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    command = [compiler, "-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-fsyntax-only", "-xc++"]
    command += [f"-I{folder}" for folder in INCLUDES]
    source = f"#include <ckpt/ckpt.h>\n{code}"
    return subprocess.run([*command, "-"], input=source, capture_output=True, text=True)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_every_struct_macro_is_quiet(compiler):
    headers = "".join(file.read_text() for folder in INCLUDES for file in folder.glob("ckpt/*.h"))
    macros = re.findall(r"#define (\w+)\([.]*\)[ \\\n]+CKPT_SIZED", headers)
    assert "CKPT_SAVE_STATS" in macros
    ended = compiled(compiler, USES + "".join(f"auto of_{each} = {each}();\n" for each in macros))
    assert (ended.returncode, ended.stderr) == (0, "")


def test_the_programs_own_code_still_gets_the_warning():
    ended = compiled("g++", "struct pair { int a, b; }; pair own = {.a = 1};")
    assert "missing-field-initializers" in ended.stderr
