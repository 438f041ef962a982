#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh SECONDS [TARGET...]
#
# Builds the fuzz targets with clang, libFuzzer, AddressSanitizer and UndefinedBehaviorSanitizer in
# build-fuzz/, and runs each for SECONDS of processor time. Inputs that reach new code collect in
# build-fuzz/corpus/TARGET/, and one that shows a fault goes to build-fuzz/faults/.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ ! ${1:-} =~ ^[0-9]+$ ]]; then
    echo "usage: $0 SECONDS [TARGET...]" >&2
    exit 2
fi
seconds=$1
shift
targets=("$@")
[[ $# -gt 0 ]] || mapfile -t targets < <(ls tests/fuzz/corpus)

build='build-fuzz'
[[ -e $build/CMakeCache.txt ]] ||
    cmake -S . -B $build -DCMAKE_C_COMPILER="${CC:-clang}" -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_C_FLAGS="-O1 -gline-tables-only -fsanitize=fuzzer-no-link" \
        -DCKPT_SANITIZE=address,undefined -DCKPT_LIBFUZZER=ON -DCKPT_WITH_MPI=OFF -DCKPT_WITH_RUN=ON
cmake --build $build --parallel "$(nproc)" --target "${targets[@]/#/fuzz-}"

# The targets write a file for each input, which is far quicker in memory.
[[ -d /dev/shm ]] && TMPDIR=/dev/shm
TMPDIR=$(mktemp -d -p "${TMPDIR:-/tmp}")
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$TMPDIR"' EXIT
export TMPDIR OPENBLAS_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1
ticks=$(getconf CLK_TCK)

# Runs one target, prints its line of the table, and fails if it found a fault.
run() {
    local name=$1 log=$build/$1.log used=0 fields outcome="no fault"
    local options=(-max_len=4096 -len_control=5 -malloc_limit_mb=256 -timeout=300 -report_slow_units=300
        -print_final_stats=1 "-artifact_prefix=$build/faults/$name-")
    [[ -e tests/fuzz/words/$name.dict ]] && options+=("-dict=tests/fuzz/words/$name.dict")
    mkdir -p "$build/corpus/$name" $build/faults
    "$build/tests/fuzz-$name" "${options[@]}" "$build/corpus/$name" "tests/fuzz/corpus/$name" \
        >"$log" 2>&1 &
    while ((used < seconds)) && sleep 1 && read -ra fields 2>/dev/null <"/proc/$!/stat"; do
        used=$(((fields[13] + fields[14]) / ticks))
    done
    kill -USR1 $! 2>/dev/null
    wait $! || outcome="FAULT: see $log"
    printf '%-12s %6s s %10s runs %6s edges   %s\n' "$name" "$used" \
        "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
        "$(grep -ao 'cov: [0-9]*' "$log" | tail -n 1 | cut -c 6-)" "$outcome"
    [[ $outcome == "no fault" ]]
}

status=0
for name in "${targets[@]}"; do
    run "$name" || status=1
done
exit $status
