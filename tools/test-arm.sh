#!/usr/bin/env bash
# Cross-compiles for 64-bit ARM, and runs under QEMU the tests that need no second program. It takes
# Debian's ARM libraries into build/arm/root, and installs none of them. Arguments go to CTest.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh build arm
work=$PWD/build/arm root=$PWD/build/arm/root

unpack_libraries() {
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
        -o Dir::State="$work/apt" -o Dir::State::Status="$work/apt/status" -o Dir::Cache="$work/apt"
        -o APT::Sandbox::User="$(id -un)") package link
    mkdir -p "$work"/apt/{lists,archives}/partial
    touch "$work/apt/status"
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends libc6-dev libhdf5-dev libzstd-dev \
        libjansson-dev libxxhash-dev libzip-dev libprotobuf-c-dev libopenblas-dev libcunit1-dev \
        libsnappy-dev libcurl4-openssl-dev libssl-dev libexpat1-dev
    for package in "$work"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$root.new"
    done
    find "$root.new" -type l -lname '/*' | while read -r link; do
        ln -sfn "$root$(readlink "$link")" "$link"
    done
    mv "$root.new" "$root"
}
[[ -d $root ]] || unpack_libraries

# Debian's alternatives would link OpenBLAS and HDF5 into the usual folders.
libraries=$root/usr/lib/aarch64-linux-gnu
export PKG_CONFIG_SYSROOT_DIR=$root
export PKG_CONFIG_LIBDIR=$libraries/pkgconfig:$libraries/openblas-pthread/pkgconfig
cmake -S . -B "$work" -G Ninja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_SYSROOT="$root" \
    -DCMAKE_C_FLAGS="-isystem $root/usr/include/aarch64-linux-gnu" \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;$root;-E;LD_LIBRARY_PATH=$libraries/openblas-pthread" \
    -DHDF5_C_COMPILER_EXECUTABLE=OFF -DHDF5_C_INCLUDE_DIR="$root/usr/include/hdf5/serial" \
    -DHDF5_hdf5_LIBRARY_RELEASE="$libraries/libhdf5_serial.so" \
    -DCKPT_WERROR=ON -DCKPT_WITH_MPI=OFF -DCKPT_WITH_RUN=ON -DCKPT_INSTALL=OFF
cmake --build "$work" --parallel "$(nproc)" \
    --target test-variables test-format test-libckpt test-run ckpt-save ckpt-inspect ckpt-run
# QEMU 7 fails an assertion of its own when a forked child starts threads, as in these two suites.
ctest --test-dir "$work" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    --tests-regex '^(variables|format|libckpt|run)\.' \
    --exclude-regex '^(libckpt\.fork|variables\.runs)$' "$@"
