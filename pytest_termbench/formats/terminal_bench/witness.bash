# Read by the bash that runs test.sh, through BASH_ENV. It reports on descriptor 217, out of reach of the reward folder,
# what the script itself writes to a reward file and which commands it runs afterwards; and, wherever the script sends its
# output, which commands fail or are not found.
unset BASH_ENV
if [[ -n ${TERMBENCH_BASH_ENV-} ]]; then
    export BASH_ENV=$TERMBENCH_BASH_ENV
    [[ -r $BASH_ENV ]] && . "$BASH_ENV"
fi
unset TERMBENCH_BASH_ENV

if [[ $0 == /tests/test.sh ]]; then
    __termbench_tell() { builtin printf '\0%s' "$1" >&217 || :; }
    __termbench_witness() {
        local __termbench_name
        for __termbench_name in reward.txt reward.json; do
            [[ /dev/fd/1 -ef /logs/verifier/$__termbench_name ]] || continue
            __termbench_tell "$__termbench_name "
            builtin "$@" >&217 || :
            # What follows a subshell, and what a trap runs, would go unreported.
            [[ $BASHPID == "$$" && -z $(trap -p EXIT) ]] || __termbench_tell 'ran unseen'
            set -T
            trap '{ [[ ${FUNCNAME-} == __termbench_* ]] || __termbench_tell "ran $BASH_COMMAND"; } 2>/dev/null' DEBUG
        done
    }
    echo() { { __termbench_witness echo "$@"; } 2>/dev/null; builtin echo "$@"; }
    printf() { { __termbench_witness printf "$@"; } 2>/dev/null; builtin printf "$@"; }
    command_not_found_handle() {
        { __termbench_tell "missing $1"; } 2>/dev/null
        builtin printf '%s: line %s: %s: command not found\n' "${BASH_SOURCE[1]-$0}" "${BASH_LINENO[0]}" "$1" >&2
        return 127
    }
    trap '{ __termbench_tell "failed ${BASH_COMMAND:0:300}"; } 2>/dev/null' ERR
    __termbench_tell watching 2>/dev/null
fi
