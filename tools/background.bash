# shellcheck shell=bash
# For scripts that work on several things at once.

declare -A background_pids
background_logs=$(mktemp -d)

# Usage: start TITLE COMMAND...
start() {
    # In a process group of its own, so that all that it starts can be stopped with it.
    set -m
    "${@:2}" >"$background_logs/$1" 2>&1 </dev/null &
    set +m
    background_pids[$1]=$!
}

# Waits for a command. If it failed, prints its output and fails too.
# Usage: finish TITLE
finish() {
    local status=0
    echo "Waiting for $1"
    wait "${background_pids[$1]}" || status=$?
    unset 'background_pids[$1]'
    ((status == 0)) || cat "$background_logs/$1" >&2
    return "$status"
}

stop_background() {
    local pid
    for pid in "${background_pids[@]}"; do
        kill -- "-$pid" 2>/dev/null || true
    done
    rm -rf "$background_logs"
}
trap stop_background EXIT
