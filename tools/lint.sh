#!/usr/bin/env bash
# Runs the linters of C, and those of the rest: Python, shell and man pages.
# Usage: tools/lint.sh [c] [rest]
set -euo pipefail
cd "$(dirname "$0")/.."

lint_c() {
    git ls-files -z '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror

    # Nothing is built here. It gives the command that would compile each file.
    cmake -S . -B build/lint -DCKPT_WITH_MPI=ON -DCKPT_WITH_RUN=ON \
        -DCKPT_TEST_PYTHON="$PWD/.venv/bin/python" >/dev/null
    # At its default depth, the analyzer alone would take longer than all the tests.
    local depth=(-Xclang -analyzer-config -Xclang max-nodes=30000)
    git ls-files -z '*.c' |
        xargs -0 -n 4 -P "$(nproc)" clang-tidy -p build/lint --quiet "${depth[@]/#/--extra-arg=}" 2>&1 |
        sed '/^[0-9]* warnings\? generated/d'
}

lint_rest() {
    tools/python-env.sh .venv tests/requirements.txt
    tools/python-env.sh .venv tools/lint-requirements.txt
    .venv/bin/ruff check
    .venv/bin/ruff format --check
    git ls-files -z '*.py' '*.pyi' ':!tests' | xargs -0 .venv/bin/mypy --strict
    git ls-files -z '*.sh' '*.bash' .ci/run | xargs -0 shellcheck -x -P SCRIPTDIR --severity=warning
    # mandoc looks in the current folder for the pages that one refers to.
    (cd man && mandoc -Tlint ./*.[1-8])
}

tools/install-packages.sh build test lint
(($#)) || set -- rest c
for part in "$@"; do
    case $part in
    c | rest) "lint_$part" ;;
    *) echo "usage: $0 [c] [rest]" >&2 && exit 2 ;;
    esac
done
