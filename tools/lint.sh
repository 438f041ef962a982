#!/usr/bin/env bash
# Runs clang-format, clang-tidy, ruff and mypy. It needs the build that tools/test.sh leaves.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh lint
tools/python-env.sh .venv tools/lint-requirements.txt

git ls-files -z '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
mandoc -Tlint -W warning man/*
.venv/bin/ruff check
.venv/bin/ruff format --check
git ls-files -z '*.py' '*.pyi' ':!tests' | xargs -0 .venv/bin/mypy --strict

# At its default depth, the analyzer alone would take longer than all the tests.
depth=(-Xclang -analyzer-config -Xclang max-nodes=30000)
git ls-files -z '*.c' |
    xargs -0 -n 4 -P "$(nproc)" clang-tidy -p build --quiet "${depth[@]/#/--extra-arg=}" 2>&1 |
    sed '/^[0-9]* warnings\? generated/d'
