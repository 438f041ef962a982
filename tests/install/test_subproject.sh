#!/usr/bin/env bash
# Configures a project that takes libckpt in with FetchContent, and checks that none of our settings
# reach it. With --build, that project clones the last commit from a git URL, and builds and runs.
# Usage: test_subproject.sh [--build] [mpi] [run]
source "$(dirname "$0")/common.sh"
unset CFLAGS CXXFLAGS CMAKE_BUILD_TYPE CMAKE_EXPORT_COMPILE_COMMANDS

origin=(-DFETCHCONTENT_SOURCE_DIR_CKPT="$source" -DREPOSITORY=unused -DCOMMIT=unused) whole=false
if [[ ${1-} == --build ]]; then
    origin=(-DREPOSITORY="file://$source" -DCOMMIT="$(git -C "$source" rev-parse HEAD)") whole=true
    shift
fi
quietly cmake -S "$here/parent" -B "$work/build" -DLANGUAGE=CXX -DPARTS="$(tr ' ' ';' <<<"$*")" \
    "${origin[@]}"

command=$(grep '"command"' "$work/build/compile_commands.json")
[[ $command == *consumer.c* && $command != *$'\n'* ]] || fail "other commands are recorded: $command"
if grep -oE -e ' -(W|f|O|std|D_)[^ ]*|/layers/|hdf5' <<<"$command"; then
    fail "the parent is compiled with those: $command"
fi

if $whole; then
    quietly cmake --build "$work/build" --parallel "$(nproc)"
    check_consumer "$work/build/consumer-shared" shared
    check_consumer "$work/build/consumer-static" static
fi

quietly cmake --install "$work/build" --prefix "$work/prefix"
[[ ! -e $work/prefix ]] || fail "installing the parent installed libckpt"
