#!/usr/bin/env bash
# Times the extraction of a tree from an archive that starts with one small file, and from one that has that file twice.
# Usage: benches/repeated_name.sh TREE [SCRATCH_DIRECTORY]. Needs hyperfine.
set -euo pipefail
warpack=${WARPACK:-$(dirname "$(realpath "$0")")/../target/release/warpack}
tree=$(realpath "$1")
scratch=$(mktemp -d -p "${2:-/dev/shm}")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

echo content >first
pack() {
  tar -cf - --hard-dereference "${@:2}" -C "$tree" . | "$warpack" from-tar - "$1"
}
pack once.wpk first
pack twice.wpk first first
hyperfine --warmup 1 --runs 10 --prepare 'rm -rf out' --parameter-list archive once.wpk,twice.wpk \
  "'$warpack' extract {archive} -C out"
