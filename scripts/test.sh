#!/bin/sh
# Usage: test.sh THREADS [FILTER...]
#
# Runs the unit tests and the tests on hosts, and ends by listing the tests that did not run. A test that needs
# something is marked `#[ignore = "needs ..."]`. Such a test runs here if every QUORATE_TEST_* variable that its reason
# names is set. If ONLY_NEEDING is set, only the tests whose reason has that text run.
set -eu

cd "$(dirname "$0")/.."
threads=$1
shift

unit_tests() { scripts/cargo.sh test --locked --bins -- "$@"; }
host_tests() {
    scripts/cargo.sh test --locked --test hosts --config 'target."cfg(unix)".runner="scripts/as-root.sh"' -- "$@"
}

# ignored SUITE [FILTER...] prints a line "NAME: REASON" for each ignored test.
ignored() {
    suite=$1
    shift
    listed=$("$suite" --list --ignored "$@") || return
    names=$(echo "$listed" | sed -n 's/: test$//p')
    [ -n "$names" ] || return 0
    # The harness gives the reason only when it is asked to run the test.
    # shellcheck disable=SC2086 # Each name is one word.
    results=$("$suite" --color=never --exact $names) || return
    echo "$results" | sed -nE 's/^test ([^ ]+) \.\.\. ignored,?/\1:/p'
}

# Succeeds if the reason names at least one variable, and all the variables that it names are set.
can_run() {
    variables=$(echo "$1" | grep -o 'QUORATE_TEST_[A-Z0-9_]*') || return
    for variable in $variables; do
        [ -n "$(printenv "$variable")" ] || return
    done
}

not_run=$(ignored unit_tests "$@")
conditional=$(ignored host_tests "$@")

if [ -z "${QUORATE_TEST_KUBERNETES:-}" ] && echo "$conditional" | grep -q QUORATE_TEST_KUBERNETES; then
    QUORATE_TEST_KUBERNETES=$(scripts/as-root.sh tests/lab/prepare.sh kubernetes)
    export QUORATE_TEST_KUBERNETES
fi

skips=
while read -r line; do
    if [ -n "$line" ] && ! can_run "$line"; then
        skips="$skips --skip=$(echo "$line" | sed -E 's/:( .*)?$//')"
        not_run=$(printf '%s\n' "$not_run" "$line")
    fi
done <<LINES
$conditional
LINES

listed=$(host_tests --list "$@")
selected=$(echo "$listed" | sed -n 's/: test$//p')

status=0
if [ -n "${ONLY_NEEDING:-}" ]; then
    selected=$(echo "$conditional" | sed -n "s/: .*$ONLY_NEEDING.*//p")
    not_run=$(echo "$not_run" | sed -n "/$ONLY_NEEDING/p")
else
    unit_tests "$@" || status=$?
fi
if [ -n "$selected" ]; then
    # Without --exact, --skip would also drop every test whose name only contains the skipped name.
    # shellcheck disable=SC2086 # Each name is one word.
    host_tests --test-threads="$threads" --include-ignored --exact $skips $selected || status=$?
fi

if [ -z "$not_run" ]; then
    echo "No test was ignored."
else
    echo "These tests were ignored, and did not run:"
    echo "$not_run" | sed -E '/^$/d; s/^([^ ]+): /  \1\n      /'
fi
exit "$status"
