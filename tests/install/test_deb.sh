#!/usr/bin/env bash
# Makes the Debian package, and checks what it asks for and what it holds.
# Usage: test_deb.sh BUILD
source "$(dirname "$0")/common.sh"
build=$1
cd "$work"

# Packing must not build, as other tests are running.
quietly cpack --config "$build/CPackConfig.cmake" -B "$work" -D CPACK_CMAKE_GENERATOR=Ninja \
    -D CPACK_INSTALL_CMAKE_PROJECTS="$build;ckpt;Unspecified;/"
package=libckpt_${version}_$(dpkg --print-architecture).deb

depends=$(dpkg-deb --field "$package" Depends)
for library in libc6 libhdf5 libzstd libjansson libxxhash; do
    [[ $depends == *"$library"* ]] || fail "it does not depend on $library: $depends"
done
[[ $depends != *libckpt* && $depends != *-dev* ]] || fail "it depends on too much: $depends"

dpkg-deb --raw-extract "$package" root
grep -q "^libckpt ${version%%.*} libckpt (>= $version)" root/DEBIAN/shlibs
grep -q ldconfig root/DEBIAN/triggers
gzip --test root/usr/share/man/man*/*
[[ $(root/usr/bin/ckpt-save --version) == *" $version" ]]
