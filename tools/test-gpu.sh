#!/usr/bin/env bash
# Runs the checks and the benchmark that need a GPU, on a wheel. It needs nvcc, and a Python that has
# PyTorch and JAX, but no network. It works in $TMPDIR, which needs 32 GiB.
#
# Usage: [PYTHON=python3] tools/test-gpu.sh [--no-gpu] WHEEL
#
# With --no-gpu it builds the CUDA programs, and tries the rest on the CPU at a small size.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
python=${PYTHON:-python3} device=cuda small=()
if [[ ${1-} == --no-gpu ]]; then
    device=cpu small=(--mib 8 --rounds 1 --step-seconds 0.05)
    shift
fi
if (($# != 1)) || [[ ! -f $1 ]]; then
    echo "usage: $0 [--no-gpu] WHEEL" >&2
    exit 2
fi
if [[ $device == cuda ]] && ! "$python" -c 'import torch; exit(not torch.cuda.is_available())'; then
    echo "$0: $python has no PyTorch that sees a GPU; --no-gpu tries what runs without one" >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -m pip install --quiet --no-index --no-deps --target "$work/site" "$1"
unset CKPT_LIBRARY_DIR
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
include=$("$python" -c 'import ckpt; print(ckpt.get_include())')
library=$("$python" -c 'import ckpt; print(ckpt.get_library_dir())')

echo "The declarations of the driver, against the toolkit's"
nvcc -std=c++20 -I"$root" "$root/tests/cuda/real/abi.cpp" -o "$work/abi" -lcuda

echo "The example"
nvcc -std=c++20 -I"$include" "$root/examples/cuda.cu" -o "$work/example" -L"$library" -lckpt \
    -Xlinker -rpath,"$library"
failed=0
if [[ $device == cuda ]]; then
    { "$work/example" "$work/run" 120 && "$work/example" "$work/run" 200; } | diff - <(
        printf 'starting at step %d\nthe weights are %d\n' 0 120 100 200
    ) || failed=1
fi

# The memory of the last two belongs to no context, and a tensor may span several mappings.
allocators=(backend:native expandable_segments:True backend:cudaMallocAsync)
[[ $device == cuda ]] || allocators=(backend:native)
for allocator in "${allocators[@]}"; do
    echo "The checks, with PyTorch's allocator set to $allocator"
    PYTORCH_CUDA_ALLOC_CONF=$allocator \
        "$python" "$root/tests/cuda/real/checks.py" "$device" "$work" || failed=1
done

echo "The benchmark"
"$python" "$root/tools/bench/bench_gpu.py" "$work" --device "$device" "${small[@]}" || failed=1
exit $failed
