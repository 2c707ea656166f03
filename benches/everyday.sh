#!/usr/bin/env bash
# Measures listing, reading one file and finding duplicates on a tree, beside tar and zstd.
# Usage: benches/everyday.sh TREE [SCRATCH_DIRECTORY]. Needs hyperfine, and room for three copies of the tree.
set -euo pipefail
warpack=${WARPACK:-$(dirname "$(realpath "$0")")/../target/release/warpack}
scratch=$(mktemp -d -p "${2:-/dev/shm}")
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/both"
cp -a "$1" "$scratch/both/one"
cp -a "$1" "$scratch/both/two"
cd "$scratch"

"$warpack" create one.wpk -C both one
"$warpack" create both.wpk both
tar cC both one | zstd -q -T0 -o one.tar.zst
stat -c '%12s %n' one.tar.zst one.wpk both.wpk

last=$(zstd -dc one.tar.zst | tar t | grep -v '/$' | tail -n 1)
cmp <("$warpack" cat one.wpk "$last") "both/$last"
hyperfine --warmup 1 "$warpack list one.wpk" 'zstd -dc one.tar.zst | tar t'
hyperfine --warmup 1 "$warpack cat one.wpk '$last'" "zstd -dc one.tar.zst | tar xO '$last'"

# The two kinds of run take turns, so that a change in the machine's load hits both.
for _ in $(seq 21); do
  for flag in '' --no-dedup; do
    /usr/bin/time -a -o "seconds$flag" -f %e "$warpack" create /dev/null -C both one $flag
  done
done
for times in seconds*; do echo "create, median $times: $(sort -n "$times" | sed -n 11p)"; done
