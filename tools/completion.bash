# Bash completion for the commands of libckpt. Options come from each command's --help.

_ckpt_options() {
    "$1" --help 2>/dev/null | sed -n 's/^  \(-[a-z], \)\{0,1\}\(--[a-z-]*\).*/\2/p'
}

# The names in the first checkpoint on the command line, leaving out those that JSON escapes.
_ckpt_names() {
    local word
    for word in "${COMP_WORDS[@]:1}"; do
        word=${word/#\~\//$HOME/}
        [[ $word != -* && -e $word ]] || continue
        ckpt-inspect --json -- "$word" 2>/dev/null |
            sed -n 's/^    {"name": "\([^"\\]*\)", "kind".*/\1/p'
        return
    done
}

# Offers the lines of standard input that start with $1. They come from files, so they are quoted
# and never expanded.
_ckpt_offer() {
    local line
    while IFS= read -r line; do
        [[ $line == "$1"* ]] && printf -v line %q "$line" && COMPREPLY+=("$line")
    done
    compopt +o default 2>/dev/null
    return 0
}

_ckpt() {
    local typed=$2 option=$3
    COMPREPLY=()
    # Bash makes a word of the = in --option=VALUE and in GLOB=DTYPE.
    if [[ $option == = ]]; then
        option=${COMP_WORDS[COMP_CWORD - 2]}
        [[ ${COMP_WORDS[COMP_CWORD - 3]} == --cast ]] && option=dtype
    elif [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then
        typed=
        [[ ${COMP_WORDS[COMP_CWORD - 2]} == --cast ]] && option=dtype
    fi
    case $option in
    --compress) _ckpt_offer "$typed" < <(printf '%s\n' fast none {1..22}) ;;
    --remap) _ckpt_offer "$typed" < <(printf '%s\n' first cycle) ;;
    dtype | --cast-floats)
        _ckpt_offer "$typed" < <(printf '%s\n' bool {,u}int{8,16,32,64} float{16,32,64} bfloat16 \
            complex{64,128} float8_{e4m3fn,e4m3fnuz,e5m2,e5m2fnuz,e8m0fnu})
        ;;
    --show | --raw | --only | --exclude) _ckpt_offer "$typed" < <(_ckpt_names) ;;
    --shard | --concat | --cast | --rename)
        _ckpt_offer "$typed" < <(_ckpt_names)
        compopt -o nospace 2>/dev/null
        ;;
    --devices | --threads | --atol | --rtol | --meta | --max-shard-size | --max-memory | --function)
        _ckpt_offer "$typed" </dev/null
        ;;
    *) [[ $typed == -* ]] && _ckpt_offer "$typed" < <(_ckpt_options "$1") ;;
    esac
    return 0
}

complete -o default -F _ckpt ckpt-save ckpt-inspect ckpt-run
