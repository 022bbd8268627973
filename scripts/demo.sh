#!/usr/bin/env bash
# usage: demo.sh BUILD
# The main job, from a database that starts empty.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$(realpath "$1")/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export KERNSMITH_DB=$scratch/kernels.db

step() {
  printf '\n%s\n\n$ %s\n' "$1" "${*:2}"
  "${@:2}"
}

step "1. Tune a 4-bit dequantisation of 16M weights, on a GPU if there is one, else on the CPU." \
  kernsmith tune examples/dequant4.json --budget 15s
step "2. Run the same descriptor's CUDA kernel on the simulator, and check it." \
  kernsmith run examples/dequant4.json --device sim --check
step "3. A new process finds the tuned kernel in the database, and compiles nothing." \
  kernsmith run examples/dequant4.json
