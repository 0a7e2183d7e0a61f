# Read by the bash that runs test.sh, through BASH_ENV. It reports on descriptor 217, out of reach of the reward folder,
# what the script itself writes to a reward file and which commands it runs afterwards.
unset BASH_ENV
if [[ -n ${TERMBENCH_BASH_ENV-} ]]; then
    export BASH_ENV=$TERMBENCH_BASH_ENV
    [[ -r $BASH_ENV ]] && . "$BASH_ENV"
fi
unset TERMBENCH_BASH_ENV

if [[ $0 == /tests/test.sh ]]; then
    __termbench_witness() {
        local __termbench_name
        for __termbench_name in reward.txt reward.json; do
            [[ $BASHPID == "$$" && /dev/fd/1 -ef /logs/verifier/$__termbench_name ]] || continue
            { builtin printf '\0%s ' "$__termbench_name" && builtin "$@"; } >&217 || :
            # A command in a trap is not reported under its own name.
            [[ -z $(trap -p EXIT) ]] || builtin printf '\0ran trap' >&217 || :
            set -T
            trap '{ [[ ${FUNCNAME-} == __termbench_* ]] || builtin printf "\0ran %s" "$BASH_COMMAND" >&217 || :; } 2>/dev/null' DEBUG
        done
    }
    echo() { { __termbench_witness echo "$@"; } 2>/dev/null; builtin echo "$@"; }
    printf() { { __termbench_witness printf "$@"; } 2>/dev/null; builtin printf "$@"; }
fi
