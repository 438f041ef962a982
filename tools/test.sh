#!/usr/bin/env bash
# Installs what the tests need, and runs them: all in an optimised build, the C ones again under
# AddressSanitizer and UndefinedBehaviorSanitizer, and those of concurrency under ThreadSanitizer.
# Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh build test

# PyTorch takes minutes to download, so that goes on beside the first build.
tools/python-env.sh .venv tests/requirements.txt &
installer=$!

jobs=$(nproc)
run_tests() {
    ctest --parallel "$jobs" --output-on-failure --no-tests=error --test-dir "$@"
}

# Forcing the optional parts on makes a missing library an error, and not fewer tests.
everything=(-DCKPT_BUILD_TESTS=ON -DCKPT_WITH_MPI=ON -DCKPT_WITH_RUN=ON "$@")
sanitized=("${everything[@]}" -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_C_FLAGS_DEBUG=-g1 -O1")

cmake -S . -B build "${everything[@]}" -DCKPT_TEST_PYTHON="$PWD/.venv/bin/python"
cmake --build build --parallel "$jobs"
wait "$installer"
run_tests build

# Open MPI leaks too much of its own for its tests to run here.
cmake -S . -B build/address "${sanitized[@]}" -DCKPT_SANITIZE=address,undefined -DCKPT_WITH_MPI=OFF
cmake --build build/address --parallel "$jobs"
run_tests build/address

cmake -S . -B build/thread "${sanitized[@]}" -DCKPT_SANITIZE=thread -DCKPT_WITH_MPI=OFF
cmake --build build/thread --parallel "$jobs" --target test-variables test-libckpt
run_tests build/thread --tests-regex '^variables\.|^libckpt\.(background|manager|group|training)'
