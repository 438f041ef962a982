#!/usr/bin/env bash
# Installs what the build needs, builds, and runs the main job: a training run that saves on
# 4 devices and resumes on 3 and on 1. It writes only under build/.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh build
CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S . -B build
cmake --build build --parallel "$(nproc)"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

run=build/quickstart
rm -rf "$run"
show build/bin/train-example --dir "$run" --devices 4 --steps 40
show build/bin/ckpt-inspect "$run/step-40"
show build/bin/train-example --dir "$run" --devices 3 --steps 80
show build/bin/train-example --dir "$run" --devices 1 --steps 120
show build/bin/ckpt-inspect "$run"
show build/bin/ckpt-inspect "$run/step-120" --verify
