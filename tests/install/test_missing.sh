#!/usr/bin/env bash
# Configures where pkg-config knows no library, and expects one message that says what to install.
source "$(dirname "$0")/common.sh"

if PKG_CONFIG_LIBDIR=$work PKG_CONFIG_PATH='' cmake -S "$source" -B "$work/build" \
    -DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF -DCMAKE_DISABLE_FIND_PACKAGE_HDF5=ON >"$work/log" 2>&1; then
    fail "it was configured without its libraries"
fi
[[ $(grep -c 'CMake Error' "$work/log") == 1 ]] || fail "not one message: $(cat "$work/log")"
grep -q 'conda install -c conda-forge hdf5 zstd jansson ' "$work/log"
grep -q -e '-DCKPT_WITH_NPZ=OFF' "$work/log"

read -ra packages < <(sed -n 's/^ *sudo apt install //p' "$work/log")
[[ ${packages[*]} == "libhdf5-dev libzstd-dev libjansson-dev "* ]]
for package in "${packages[@]}"; do
    grep -qw -e "$package" "$source/tools/install-packages.sh" ||
        fail "tools/install-packages.sh does not install $package"
done
