#!/usr/bin/env bash
# Installs a wheel as an ordinary user, in a new Debian root that has only Python. There it saves,
# reshards, verifies and restores. It needs root, for debootstrap and chroot.
# Usage: tools/test-wheel.sh WHEEL [SUITE]    (default: bookworm)
set -euo pipefail
wheel=$(realpath "${1:?usage: $0 WHEEL [SUITE]}")
"$(dirname "$0")/install-packages.sh" chroot

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=python3,python3-venv "${2:-bookworm}" "$root" | tail -n 1
chroot "$root" useradd --create-home user

# The wheel and its requirements are fetched out here, so that the root needs no network.
version=$(chroot "$root" python3 -c 'import platform; print(platform.python_version())')
python3 -m pip download --quiet --dest "$root/wheels" --only-binary :all: --python-version "$version" \
    --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 "$wheel"

cat >"$root/check.sh" <<'END'
if command -v cc gcc || /sbin/ldconfig -p | grep -E 'hdf5|jansson|libzip|blas'; then
    exit 1
fi
cd
python3 -m venv env
. env/bin/activate
pip install --quiet --no-index --find-links /wheels libckpt
weights='import ckpt, numpy as np; w = np.arange(1 << 22, dtype="f4").reshape(4096, -1)'
python -c "$weights; ckpt.save('one', {'w': w, 'step': 7})"
ckpt-save one -o four --devices 4 --shard w=0
ckpt-inspect four --verify
python -c "$weights
state = {'w': np.zeros_like(w), 'step': 0}
ckpt.restore('four', state)
assert np.array_equal(state['w'], w) and state['step'] == 7"
echo "$(id -un) saved, resharded, verified and restored, with $(python -V) and $(getconf GNU_LIBC_VERSION)"
END
# The loader finds a program's own folder through /proc.
unshare --mount --mount-proc="$root/proc" chroot --userspec user "$root" \
    env -i HOME=/home/user PATH=/usr/bin:/bin bash -e /check.sh
