#!/bin/sh
# Runs each fuzz target of each module for the given time, such as 2m.
set -eu
cd "$(dirname "$0")/.."

git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's/^(.*)\/[^/]*:func (Fuzz[A-Za-z0-9_]*).*/\1 \2/' | while read -r folder target; do
	echo "$folder $target"
	(cd "$folder" && go test -run '^$' -fuzz "^$target\$" -fuzztime "${1:-2m}" -fuzzminimizetime 20x . </dev/null)
done
