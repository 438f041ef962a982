"""The real wheel, in an environment that knows nothing of the source tree."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile

from support import ROOT

PROGRAM = """
import sys
for name in sys.argv[2:]:
    __import__(name)
import ckpt, h5py, torch
assert ckpt.__file__.startswith(sys.prefix), ckpt.__file__
with h5py.File(sys.argv[1] + ".h5", "w") as file:
    file["w"] = [1.0, 2.0]
    ckpt.save(sys.argv[1], {"w": torch.ones(1 << 18), "step": 3})
    file["later"] = 1
target = {"w": torch.zeros(1 << 18), "step": 0}
ckpt.restore(sys.argv[1], target)
assert target["w"].all() and target["step"] == 3
assert ckpt.load(sys.argv[1] + ".h5")["w"].tolist() == [1.0, 2.0]
"""


def test_the_wheel_works_beside_h5py_and_torch_in_either_order(tmp_path):
    clean = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "CKPT_LIBRARY_DIR")}

    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path, env=clean)

    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index"]
    # The build folder is kept, so that only the first run compiles the whole library.
    build = f"--config-settings=build-dir={os.environ['CKPT_BUILD']}/wheel"
    run(*pip, "wheel", *offline, "--no-build-isolation", build, "--wheel-dir", ".", ROOT)
    (wheel,) = tmp_path.glob("ckpt-*-py3-none-*.whl")
    files = {name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith(".py")}
    files = {name for name in files if ".dist-info/" not in name}
    assert files - {"ckpt/libckpt_run.so"} == {"ckpt/libckpt.so", "ckpt/py.typed"}

    venv.create(environment := tmp_path / "environment", symlinks=True)
    python = environment / "bin" / "python"
    run(*pip, "--python", python, "install", *offline, wheel)
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "others.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-c", PROGRAM, "first", "ckpt", "h5py", "torch")
    run(python, "-c", PROGRAM, "last", "torch", "h5py", "ckpt")
