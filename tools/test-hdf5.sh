#!/usr/bin/env bash
# Builds with warnings as errors against conda-forge's HDF5, and runs the C tests and those that
# exchange HDF5 files with h5py. It needs micromamba.
# Usage: tools/test-hdf5.sh [COMPILER:VERSION]...    (default: clang:1.14 gcc:2)
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh build test clang
tools/python-env.sh .venv tests/requirements.txt
(($#)) || set -- clang:1.14 gcc:2

for choice in "$@"; do
    compiler=${choice%:*} version=${choice#*:}
    environment=$PWD/build/conda/hdf5-$version build=build/$compiler-hdf5-$version

    # The system's libzip does not load beside conda's OpenSSL, which HDF5 brings.
    [[ -d $environment ]] || micromamba create --quiet --yes --prefix "$environment" \
        --override-channels --channel conda-forge "hdf5=$version.*=nompi*" libzip zlib

    cmake -S . -B "$build" -G Ninja -DCMAKE_C_COMPILER="$compiler" -DCKPT_WERROR=ON \
        -DCMAKE_PREFIX_PATH="$environment" -DHDF5_ROOT="$environment" -DCKPT_WITH_RUN=ON \
        -DCKPT_WITH_MPI=ON -DCKPT_TEST_PYTHON="$PWD/.venv/bin/python"
    cmake --build "$build" --parallel "$(nproc)"
    ldd "$build/lib/libckpt.so" | grep "libhdf5.* => $environment/"
    # A Python that has the system's OpenSSL cannot load this library, so the package is not tested.
    ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error \
        --label-exclude python --exclude-regex '^(variables\.peers|run\.(operators|models))'
done
