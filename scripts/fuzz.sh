#!/usr/bin/env bash
# usage: fuzz.sh FOLDER SECONDS TARGET...
# Runs each fuzzer in the build FOLDER, going on from the inputs that its earlier runs kept. Fails if
# any of them finds a fault.
set -uo pipefail
folder=$1 seconds=$2
shift 2

export UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS:-}
# Recording a stack for each allocation would take most of the time. A finding can be rerun without.
export ASAN_OPTIONS=malloc_context_size=2:${ASAN_OPTIONS:-}

status=0
for target; do
  place=$folder/inputs/$target
  mkdir -p "$place/corpus" "$place/findings"
  # With as many branches as a descriptor reaches, the entropic schedule takes 70% of the time.
  if "$folder/bin/fuzz_$target" -max_total_time="$seconds" -entropic=0 -max_len=16384 -timeout=30 \
    -dict="$place/dictionary" -artifact_prefix="$place/findings/" \
    "$place/corpus" "$place/seeds" &>"$place/log"; then
    echo "$target: nothing found. $(grep DONE "$place/log")"
  else
    sed -n '/runtime error\|ERROR\|terminate called\|ALARM\|Assertion/,$p' "$place/log"
    echo "$target: FAILED. The log is $place/log."
    status=1
  fi
done
exit $status
