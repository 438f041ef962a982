#!/usr/bin/env bash
# Measures libckpt beside its peers. It installs them (about 9 GB) and builds the library, all in
# build-peers/, unless --venv and --build name what to use. --help lists the options.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

venv= build= previous=
for argument in "$@"; do
    case $previous=$argument in
    --venv=*) venv=$argument ;;
    --build=*) build=$argument ;;
    *=--venv=*) venv=${argument#*=} ;;
    *=--build=*) build=${argument#*=} ;;
    esac
    previous=${argument%%=*}
    [[ $argument != *=* ]] || previous=
done

if [[ -z $venv ]]; then
    venv=$root/build-peers/venv
    "$root/tools/install-packages.sh" build test bench >&2
    "$root/tools/python-env.sh" "$venv" "$root/tools/bench/peers/requirements.txt" >&2
fi
if [[ -z $build ]]; then
    build=$root/build-peers/build
    "$root/tools/install-packages.sh" build >&2
    cmake -S "$root" -B "$build" -DCMAKE_BUILD_TYPE=Release >&2
    cmake --build "$build" -j "$(nproc)" --target ckpt >&2
fi

export PYTHONPATH=$root/tools/bench:$root/python CKPT_LIBRARY_DIR=$build/lib
exec "$venv/bin/python" -m peers "$@" --build "$build"
