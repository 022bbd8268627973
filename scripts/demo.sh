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

step "1. Tune a layer over 16M weights in GGUF's Q4_0, on a GPU if there is one, else on the CPU." \
  kernsmith tune $layer --budget 15s
step "2. Run its CUDA kernel on the simulator, over a tensor from a GGUF file, and check it." \
  kernsmith run $layer --input "$weight" --device sim --check
step "3. A new process finds the tuned kernel in the database, and compiles nothing." \
  kernsmith run $layer --input "$weight" --check
