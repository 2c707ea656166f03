#!/usr/bin/env bash
# Prints the time and the peak memory of each command on trees of 100,000 and 1,000,000 entries.
# Usage: benches/entries.sh [SCRATCH_DIRECTORY]. Needs GNU time and 9 GB there.
set -euo pipefail
warpack=${WARPACK:-$(dirname "$(realpath "$0")")/../target/release/warpack}
scratch=$(mktemp -d -p "${1:-/dev/shm}")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

measure() {
  /usr/bin/time -o log -f '%e %M' "$warpack" "$@" >/dev/null
  awk -v entries="$entries" -v job="$1" '{ printf "%8d %-9s %6.2f s %4d MiB\n", entries, job, $1, $2 / 1024 }' log
}

for entries in 100000 1000000; do
  # Each file has 300 bytes of its own, so all are candidates for duplicates and none is one.
  for directory in $(seq $((entries / 1000))); do
    mkdir -p "tree/directory-$directory"
    seq -f "$directory-%0300.0f" 999 | cut -c 1-5,9- | split -l 1 -d -a 3 - "tree/directory-$directory/file-number-"
  done
  measure create a.wpk -C tree .
  measure list a.wpk
  measure verify a.wpk
  measure extract a.wpk -C out
  measure compare a.wpk -C out
  measure to-tar a.wpk a.tar
  rm -r tree out
  measure from-tar a.tar b.wpk
  measure extract b.wpk -C out
  rm -r out a.wpk b.wpk a.tar
done
