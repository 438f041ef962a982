"""These tests use the package in the source tree, and only servers that they start on loopback."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.setdefault("CKPT_BUILD", str(ROOT / "build")))

os.environ.setdefault("CKPT_BIN", str(BUILD / "bin"))
os.environ |= {"CKPT_LIBRARY_DIR": str(BUILD / "lib"), "PYTHONPATH": str(ROOT / "python")}
os.environ |= {"CKPT_REMOTE_BACKOFF_MS": "1", "CKPT_REMOTE_PART_MIB": "5"}
sys.path.insert(0, os.environ["PYTHONPATH"])
sys.path.append(str(ROOT / "tests" / "python"))
pytest.register_assert_rewrite("states")

from mock_store import Store  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::ckpt.RestoreWarning")
    config.addinivalue_line("filterwarnings", "error::ckpt.SaveWarning")


@pytest.fixture
def store(monkeypatch):
    with Store() as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
        monkeypatch.setenv("CKPT_GS_ENDPOINT_URL", store.url)
        yield store
