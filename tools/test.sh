#!/usr/bin/env bash
# Installs what the tests need, and runs them: all in an optimised build, the C ones again under
# AddressSanitizer and UndefinedBehaviorSanitizer, and those of concurrency under ThreadSanitizer.
# With --quick, it builds once, and runs the C tests and the Python tests that need only NumPy.
# Usage: tools/test.sh [--quick] [CMAKE ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/background.bash

tests=default requirements=tests/requirements.txt
if [[ ${1-} == --quick ]]; then
    tests=quick requirements=tests/requirements-quick.txt
    shift
fi
settings=("$@")
cores=$(nproc)

build() {
    cmake --preset "$1" "${settings[@]}"
    cmake --build --preset "$1" --parallel "$cores"
}

build_sanitized() {
    renice -n 19 -p "$BASHPID"
    build address
    build thread
}

names_of_tests() {
    ctest --preset "$1" --show-only | sed -n 's/^ *Test *#[0-9]*: //p' | sort
}

report_left_out() {
    echo "Left out by --quick: the sanitized builds, and these tests:"
    comm -23 <(names_of_tests default) <(names_of_tests quick) | xargs | fold -s
}

tools/install-packages.sh build test
# These take the time that the first build and its tests leave idle.
start "installing the Python packages" tools/python-env.sh .venv "$requirements"
[[ $tests == quick ]] || start "the sanitized builds" build_sanitized

build default
finish "installing the Python packages"
ctest --preset "$tests" --parallel "$cores"

if [[ $tests == quick ]]; then
    report_left_out
else
    finish "the sanitized builds"
    ctest --preset address --parallel "$cores"
    ctest --preset thread --parallel "$cores"
fi
