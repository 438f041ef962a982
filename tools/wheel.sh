#!/usr/bin/env bash
# Builds an sdist and, from that, a manylinux wheel that carries its libraries. The compiler and the
# libraries come from conda-forge. It needs x86-64 Linux, micromamba, Python, CMake, and make or Ninja.
# Usage: tools/wheel.sh [FOLDER]    (default: dist)
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
output=$(realpath -m "${1:-$root/dist}")
cd "$root"

if ! command -v micromamba >/dev/null; then
    echo "$0 needs micromamba, a single file that runs without root: see docs/install.md" >&2
    exit 1
fi

conda=$(realpath -m build/wheel/conda) venv=$root/build/wheel/venv
lists=(tools/wheel/toolchain.txt tools/wheel/libraries.txt)
if ! cat "${lists[@]}" | cmp -s - "$conda/installed"; then
    echo "Installing ${lists[*]} into $conda"
    rm -rf "$conda"
    micromamba create --quiet --yes --prefix "$conda" --override-channels --channel conda-forge \
        "${lists[@]/#/--file=}"
    cat "${lists[@]}" >"$conda/installed"
fi
tools/python-env.sh "$venv" tools/wheel/requirements.txt

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Nothing of this system may be compiled or linked in.
unset CFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH
export PATH=$venv/bin:$conda/bin:$PATH PKG_CONFIG_LIBDIR=$conda/lib/pkgconfig HDF5_ROOT=$conda
export CC=$conda/bin/x86_64-conda-linux-gnu-gcc STRIP=$conda/bin/x86_64-conda-linux-gnu-strip
settings=(
    CKPT_WITH_RUN=ON
    "CMAKE_PREFIX_PATH=$conda"
    "CMAKE_SYSROOT=$conda/x86_64-conda-linux-gnu/sysroot"
    "CKPT_PROTOC_C=$conda/bin/protoc"
    # From the archive, the linker takes neither LAPACK nor Fortran's runtime.
    "pkgcfg_lib_CKPT_CBLAS_openblas=$conda/lib/libopenblas.a"
)
LDFLAGS="-pthread -Wl,-rpath-link,$conda/lib" python -m build --no-isolation --outdir "$work" \
    "${settings[@]/#/--config-setting=cmake.define.}"

wheel unpack --dest "$work/unpacked" "$work"/*.whl
python tools/wheel/bundle.py "$work"/unpacked/* "$conda" tools/wheel/libraries.txt
mkdir -p "$work/bundled" "$output"
wheel pack --dest-dir "$work/bundled" "$work"/unpacked/*

# With nothing left to bundle, auditwheel checks the wheel against the policy, and gives it the tag.
auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir "$output" "$work"/bundled/*.whl
mv "$work"/*.tar.gz "$output"
