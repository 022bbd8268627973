#!/usr/bin/env bash
# usage: write-demo-gguf.sh FILE
# A GGUF file with one Q4_0 matrix of made-up weights, so that the demo needs no download.
set -euo pipefail
readonly name=blk.0.attn_q.weight size=4096

# usage: escapes BYTES NUMBER...
escapes() {
  local number byte
  for number in "${@:2}"; do
    for ((byte = 0; byte < $1; byte++)); do printf '\\x%02x' $((number >> 8 * byte & 255)); done
  done
}

# Version 3, one tensor and no metadata. The tensor has two axes and type 2, and is the first.
header=GGUF$(escapes 4 3)$(escapes 8 1 0 ${#name})$name
header+=$(escapes 4 2)$(escapes 8 $size $size)$(escapes 4 2)$(escapes 8 0)

# A block is a float16 scale near 0.01, and 32 codes. The rows start at many places in the pattern.
pattern=$(RANDOM=1 && for ((block = 0; block < 257; block++)); do
  escapes 2 $((0x2000 + RANDOM % 1024))
  for ((pair = 0; pair < 16; pair++)); do escapes 1 $RANDOM; done
done)

printf %b "$header" >"$1"
truncate --size=%32 "$1"
start=$(stat --format=%s "$1")
for ((block = 0; block < size * size / 32; block += 257)); do printf %b "$pattern"; done >>"$1"
truncate --size=$((start + size * size / 32 * 18)) "$1"
