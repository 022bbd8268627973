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

model=$scratch/model.gguf
scripts/write-demo-gguf.sh "$model"
layer=examples/layers/q4_0.json
weight=weight=$model:blk.0.attn_q.weight

step "1. Run a layer over 16M weights from a GGUF file, on a GPU if there is one, and check it." \
  kernsmith run $layer --input "$weight" --check
step "2. Run the same descriptor's CUDA kernel on the simulator, and check that." \
  kernsmith run $layer --input "$weight" --device sim --check
step "3. Tune the layer." \
  kernsmith tune $layer --budget 15s
step "4. A new process finds the tuned kernel in the store, and compiles nothing." \
  kernsmith run $layer --input "$weight"
