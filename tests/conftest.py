"""Gives every Python test the environment of support/environment.txt."""

import os
from pathlib import Path

USERS_OWN = ("AWS_", "GS_", "GOOGLE_", "CKPT_GS_", "CKPT_HTTP_", "CKPT_REMOTE_")

for name in [name for name in os.environ if name.startswith(USERS_OWN)]:
    del os.environ[name]
lines = (Path(__file__).parent / "support" / "environment.txt").read_text().splitlines()
os.environ.update(line.split("=", 1) for line in lines if not line.startswith("#"))
# pip may still need the proxy.
direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "::1"
os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"127.0.0.1,localhost,{direct}"
