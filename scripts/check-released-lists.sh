#!/bin/sh
# Checks that each list in tests/released still has every line that any commit gave it. Comments may change.
set -eu

cd "$(dirname "$0")/.."
if [ ! -e .git ]; then
    echo "There is no git history here, so the lists in tests/released were not checked."
    exit 0
fi

lists=':(glob)tests/released/*.txt'
status=0
# Every list that was ever committed is checked, so a list cannot be deleted or renamed either.
paths=$(git log --full-history --no-renames --format= --name-only -- "$lists")
for list in $(echo "$paths" | sort -u); do
    history=$(git log --full-history -m --no-renames --no-color --format= --patch --unified=0 -- "$list")
    lost=$(echo "$history" | awk -v list="$list" '
        BEGIN { while ((getline line <list) > 0) known[line] }
        /^\+[^+#]/ { line = substr($0, 2); if (!(line in known)) print "  " line; known[line] }')
    if [ -n "$lost" ]; then
        printf 'error: %s may only grow. Put these lines back:\n%s\n' "$list" "$lost" >&2
        status=1
    fi
done
exit "$status"
