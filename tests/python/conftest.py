"""The tests use the package in the source tree, over the library in the CMake build."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.setdefault("CKPT_BUILD", str(ROOT / "build")))

os.environ.setdefault("CKPT_BIN", str(BUILD / "bin"))
os.environ["CKPT_LIBRARY_DIR"] = str(BUILD / "lib")
os.environ["PYTHONPATH"] = str(ROOT / "python")
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
sys.path.insert(0, os.environ["PYTHONPATH"])
pytest.register_assert_rewrite("support", "ranks")


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::ckpt.RestoreWarning")
    config.addinivalue_line("filterwarnings", "error::ckpt.SaveWarning")
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"
