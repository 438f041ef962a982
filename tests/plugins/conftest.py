"""The plug-ins' tests have the settings, the fixtures and the helpers of those in tests/python."""

import runpy
import sys
from pathlib import Path

import pytest

PYTHON_TESTS = Path(__file__).resolve().parents[1] / "python"

sys.path[:0] = [str(PYTHON_TESTS), str(PYTHON_TESTS.with_name("remote"))]
_shared = runpy.run_path(str(PYTHON_TESTS / "conftest.py"))
pytest_configure, path = _shared["pytest_configure"], _shared["path"]


@pytest.fixture
def store(monkeypatch):
    """A mock of S3 on loopback."""
    from mock_store import Store

    with Store() as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
        yield store


@pytest.fixture
def forgotten(monkeypatch):
    """The URLs whose listings an s3fs in this process would have been told to drop."""
    from fsspec import AbstractFileSystem
    from fsspec.registry import _registry

    class Caching(AbstractFileSystem):
        def invalidate_cache(self, path=None):
            paths.append(path)

    paths = []
    monkeypatch.setitem(_registry, "s3", Caching)
    Caching()
    return paths
