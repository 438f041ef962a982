# shellcheck shell=bash
# What the scripts here share. Each works in a temporary folder outside the source tree.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source=$(realpath "$here/../..")
version=$(sed -n 's/^project(ckpt VERSION \([0-9.]*\).*/\1/p' "$source/CMakeLists.txt")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -E

# One MPI process, with no launcher and no network.
export OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self

fail() {
    echo "$*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$work/log" 2>&1 || fail "$* failed: $(cat "$work/log")"
}

# Runs a consumer, which leaves its checkpoints in $work/saved.
# Usage: check_consumer PROGRAM shared|static
check_consumer() {
    local form=static
    [[ $(readelf --dynamic "$1") == *libckpt*.so."${version%%.*}]"* ]] && form=shared
    [[ $form == "$2" ]] || fail "$1 is linked with the $form libckpt"
    rm -rf "$work/saved" && mkdir "$work/saved"
    [[ $(cd "$work/saved" && "$1") == "$version" ]] || fail "$1 failed"
}
