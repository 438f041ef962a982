#!/usr/bin/env bash
# Installs a build, moves the installation, and uses it as other projects would.
# Usage: test_prefix.sh BUILD LIBDIR [mpi] [run]
source "$(dirname "$0")/common.sh"
build=$1 prefix=$work/moved libraries=$work/moved/$2 parts=("${@:3}")
cd "$work"

# Naming the component leaves the build's own install_manifest.txt alone.
quietly cmake --install "$build" --prefix "$work/first" --component Unspecified
mv "$work/first" "$prefix"
# tools/test-hdf5.sh keeps other projects' libraries in build/conda, and those are rightly named.
if grep -rhI '' "$libraries" | sed 's|[^ ;"]*/build/conda/||g' |
    grep -F -e "$source/" -e "$build/" -e "$work/first"; then
    fail "those lines name a folder of the build"
fi

check_files() {
    local name page
    for name in libckpt "${parts[@]/#/libckpt_}"; do
        [[ $(realpath "$libraries/$name.so") == "$libraries/$name.so.$version" ]]
        [[ $(readelf --dynamic "$libraries/$name.so") == *"[$name.so.${version%%.*}]"* ]]
        # An archive cannot hide its names, so they must not be ones that a program might use.
        if nm --extern-only --defined-only --format=just-symbols "$libraries/$name.a" |
            grep -v '^ckpt_'; then
            fail "$name.a defines those names"
        fi
    done
    for page in "$source"/man/*.[35]; do
        cmp "$page" "$prefix/share/man/man${page##*.}/${page##*/}"
    done
    [[ $(<"$prefix/share/man/man3/ckpt_checkpoint_save.3") == ".so man3/ckpt_save.3" ]]
}

check_headers() {
    local strict=(-fsyntax-only -Wall -Wextra -Wpedantic -Werror "-I$prefix/include") header
    mkdir headers
    for header in "$prefix"/include/ckpt/*.h; do
        printf '#include <ckpt/%s>\n' "${header##*/}"{,} >"headers/${header##*/}.c"
    done
    [[ ! -e headers/mpi.h.c ]] || rm headers/mpi.h.c
    cc -std=c11 "${strict[@]}" headers/*.c
    c++ -std=c++11 -x c++ "${strict[@]}" headers/*.c
    if [[ ${parts[*]} == *mpi* ]]; then
        mpicc -std=c11 "${strict[@]}" -x c - <<<'#include <ckpt/mpi.h>'
        mpicxx -std=c++11 -DOMPI_SKIP_MPICXX "${strict[@]}" -x c++ - <<<'#include <ckpt/mpi.h>'
    fi
}

# The folders that pkg-config gives the linker, as a list for the loader.
library_folders() {
    pkg-config --static --libs-only-L "$@" | sed 's/ *-L/:/g; s/^://; s/ *$//'
}

# shellcheck disable=SC2046 # pkg-config prints several arguments
check_pkg_config() {
    local -x PKG_CONFIG_PATH=$libraries/pkgconfig
    local modules=("${parts[@]/#/ckpt-}" ckpt) macros=("${parts[@]^^}") compiler=cc archives
    local program=("$here/consumer/consumer.c" "${macros[@]/#/-DWITH_}")
    [[ ${parts[*]} != *mpi* ]] || compiler=mpicc
    pkg-config --exact-version "$version" "${modules[@]}"

    $compiler "${program[@]}" -o shared $(pkg-config --cflags --libs "${modules[@]}") \
        -Wl,-rpath,"$libraries"
    check_consumer "$work/shared" shared

    archives=$(pkg-config --static --cflags --libs "${modules[@]}" |
        sed -E 's/(^| )-l(ckpt\w*)/ -l:lib\2.a/g')
    # shellcheck disable=SC2086
    $compiler "${program[@]}" -o static $archives
    LD_LIBRARY_PATH=$(library_folders "${modules[@]}") check_consumer "$work/static" static
}

# The manual's two lines, as they stand.
check_manual() {
    local -x PKG_CONFIG_PATH=$libraries/pkgconfig LD_LIBRARY_PATH
    local lines
    LD_LIBRARY_PATH=$(library_folders ckpt)
    mapfile -t lines < <(grep '^cc app.c ' "$source/docs/install.md")
    cp "$here/consumer/consumer.c" app.c
    bash -c "${lines[0]}"
    check_consumer "$work/a.out" shared
    bash -c "${lines[1]}"
    check_consumer "$work/a.out" static
}

configure() {
    local IFS=';'
    cmake -S "$here/consumer" -B "$1" -DLANGUAGE="$1" -DCMAKE_PREFIX_PATH="$prefix" \
        -DPARTS="${parts[*]}" "${@:2}"
}

check_find_package() {
    local language
    for language in C CXX; do
        quietly configure $language
        quietly cmake --build $language
        check_consumer "$work/$language/consumer-shared" shared
        check_consumer "$work/$language/consumer-static" static
    done
    [[ $(configure C -DEXTRA=unheard_of 2>&1 || true) == *"component unheard_of is missing"* ]]
    [[ $(configure C -DEXTRA= -DWANTED=0.9 2>&1 || true) == *'requested version "0.9"'* ]]
}

check_commands() {
    local command name
    for command in "$prefix"/bin/*; do
        name=${command##*/}
        [[ $(ldd "$command") == *"libckpt.so.${version%%.*} => $prefix/"* ]]
        [[ -s $prefix/share/man/man1/$name.1 ]]
        bash -c "source '$prefix/share/bash-completion/completions/$name'; complete -p $name" >/dev/null
    done
    "$prefix/bin/ckpt-save" saved/alone -o copy.safetensors --quiet
    [[ $("$prefix/bin/ckpt-inspect" copy.safetensors --show w) == 3.0 ]]
    [[ ${parts[*]} != *run* || $("$prefix/bin/ckpt-run" saved/model) == *'y '*' 9'* ]]
}

check_files
check_headers
check_pkg_config
check_manual
check_find_package
check_commands
