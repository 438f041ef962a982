#!/usr/bin/env bash
# Measures libckpt beside its peers. It installs them (about 9 GB) and builds the library, all in
# build-peers/, unless --venv and --build name what to use. After that, --help lists the options.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

venv='' build='' help='' options=()
while (($#)); do
    case $1 in
    --venv | --build) declare "${1#--}=${2:?$1 needs a folder}" && shift ;;
    --venv=* | --build=*) declare "${1#--}" ;;
    -h | --help) help=yes && options+=("$1") ;;
    *) options+=("$1") ;;
    esac
    shift
done

if [[ $help && ! -d ${venv:-$root/build-peers/venv} ]]; then
    sed -n '2,3s/^# //p' "$0"
    exit
fi
if [[ -z $venv ]]; then
    venv=$root/build-peers/venv
    "$root/tools/install-packages.sh" build test bench
    "$root/tools/python-env.sh" "$venv" "$root/tools/bench/peers/requirements.txt"
fi >&2
if [[ -z $build ]]; then
    build=$root/build-peers/build
    "$root/tools/install-packages.sh" build test
    cmake -S "$root" -B "$build" -DCMAKE_BUILD_TYPE=Release
    cmake --build "$build" -j "$(nproc)" --target ckpt bench-codec
fi >&2

export PYTHONPATH=$root/tools/bench:$root/python CKPT_LIBRARY_DIR=$build/lib
# Without bytecode, each process would spend seconds on compiling PyTorch.
export PYTHONDONTWRITEBYTECODE='' PYTHONPYCACHEPREFIX=$venv/bytecode
exec "$venv/bin/python" -m peers --build "$build" "${options[@]}"
