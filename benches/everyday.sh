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

# The cost is smaller than the drift in a machine's speed, so runs come in pairs, in alternating order.
flags=('' --no-dedup)
for _ in $(seq 41); do
  flags=("${flags[1]}" "${flags[0]}")
  for flag in "${flags[@]}"; do
    /usr/bin/time -a -o "seconds$flag" -f %e "$warpack" create /dev/null -C both one $flag
  done
done
quartiles() { sort -n | sed -n '11p; 21p; 31p' | xargs; }
echo "quartiles of create, seconds: $(quartiles <seconds)"
echo "with --no-dedup: $(quartiles <seconds--no-dedup)"
echo "of each pair's ratio: $(paste seconds seconds--no-dedup | awk '{ print $1 / $2 }' | quartiles)"
