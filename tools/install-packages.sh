#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages of the given sets that are missing.
# Usage: tools/install-packages.sh SET...
set -euo pipefail

declare -A sets=(
    [build]="build-essential cmake ninja-build pkg-config libhdf5-dev libzstd-dev libjansson-dev
             libxxhash-dev libzip-dev zlib1g-dev libprotobuf-c-dev protobuf-c-compiler
             libsnappy-dev
             libcurl4-openssl-dev libssl-dev libexpat1-dev ca-certificates
             libopenblas-dev libopenmpi-dev openmpi-bin libcunit1-dev"
    [test]="python3-venv git file"
    [lint]="clang-format clang-tidy mandoc shellcheck"
    [bench]="fio python3-dev"
    [chroot]="debootstrap"
    [clang]="clang"
    [arm]="gcc-aarch64-linux-gnu qemu-user"
)

missing=()
for name in "$@"; do
    for package in ${sets[$name]:?unknown set of packages}; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *' installed' ]] ||
            missing+=("$package")
    done
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
    echo "This needs Debian or Ubuntu. Install the equivalents of: ${missing[*]}" >&2
    exit 1
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
