#!/usr/bin/env bash
# Installs what the tests need, and runs them: all in an optimised build, the C ones again under
# AddressSanitizer and UndefinedBehaviorSanitizer, and those of concurrency under ThreadSanitizer.
# Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/background.bash

tools/install-packages.sh build test
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
cores=$(nproc)

run_tests() {
    ctest --parallel "$cores" --output-on-failure --no-tests=error --test-dir "$@"
}

# Forcing the optional parts on makes a missing library an error, and not fewer tests. But Open MPI
# leaks too much of its own for its tests to run under a sanitizer.
everything=(-DCKPT_BUILD_TESTS=ON -DCKPT_WITH_MPI=ON -DCKPT_WITH_RUN=ON "$@")
sanitized=("${everything[@]}" -DCKPT_WITH_MPI=OFF -DCMAKE_BUILD_TYPE=Debug
    "-DCMAKE_C_FLAGS_DEBUG=-g1 -O1")

build_sanitized() {
    renice -n 19 -p "$BASHPID"
    cmake -S . -B build/address "${sanitized[@]}" -DCKPT_SANITIZE=address,undefined
    cmake --build build/address --parallel "$cores"
    cmake -S . -B build/thread "${sanitized[@]}" -DCKPT_SANITIZE=thread
    cmake --build build/thread --parallel "$cores" --target test-variables test-libckpt
}

# These take the time that the first build and its tests leave idle.
start "installing the Python packages" tools/python-env.sh .venv tests/requirements.txt
start "the sanitized builds" build_sanitized

cmake -S . -B build "${everything[@]}" -DCKPT_TEST_PYTHON="$PWD/.venv/bin/python"
cmake --build build --parallel "$cores"
finish "installing the Python packages"
run_tests build

finish "the sanitized builds"
run_tests build/address
run_tests build/thread \
    --tests-regex '^variables\.|^libckpt\.(background|manager|group|training|sharing)'
