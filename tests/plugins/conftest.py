"""The plug-ins' tests have the settings, the fixtures and the helpers of those in tests/python."""

import runpy
import sys
from pathlib import Path

PYTHON_TESTS = Path(__file__).resolve().parents[1] / "python"

sys.path.insert(0, str(PYTHON_TESTS))
_shared = runpy.run_path(str(PYTHON_TESTS / "conftest.py"))
pytest_configure, path = _shared["pytest_configure"], _shared["path"]
