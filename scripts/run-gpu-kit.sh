#!/usr/bin/env bash
# usage: run [DEVICE [REPORT]]
#
# Runs Kernsmith's CUDA tests, examples and benchmarks on DEVICE (cuda[:N], the default, or
# sim[:sm_XX]), and writes REPORT (report.json) and a log beside it. It needs NVRTC: set
# KERNSMITH_NVRTC to its folder if it is not found. GTEST_FILTER, BENCHMARK_FILTER and
# KERNSMITH_KIT_EXAMPLES (names, with no .json) choose less to run, and KERNSMITH_KIT_BUDGET is the
# time for tuning one of them, in seconds.
set -uo pipefail
shopt -s nullglob
kit=$(dirname "$(realpath "$0")")
device=${1:-cuda} report=${2:-report.json} budget=${KERNSMITH_KIT_BUDGET:-5s}
if (($# > 2)) || [[ ! $device =~ ^(cuda(:[0-9]+)?|sim(:sm_[0-9]+)?)$ ]]; then
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
fi

log=${report%.json}.log
: >"$log" || exit 1
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
export KERNSMITH_DB=$scratch/kernels.db KERNSMITH_TEST_DEVICES=$device
export KERNSMITH_CASES_DIR=$kit/cases
result=$scratch/result.json
failures=0 separator=

# Runs a command that leaves JSON in $result, and adds that to the report.
step() {
  local name=$1 start=$SECONDS status verdict=ok
  shift
  printf '%-32s' "$name"
  echo "== $name" >>"$log"
  rm -f "$result"
  "$@" >>"$log" 2>&1 </dev/null
  status=$?
  ((status == 0)) || verdict=FAILED failures=$((failures + 1))
  echo "$verdict ($((SECONDS - start)) s)"
  # A program that died has left its JSON unfinished.
  [[ $(tail -n 1 "$result" 2>/dev/null) == "}" ]] || echo null >"$result"
  printf '%s{"name": "%s", "status": %d, "seconds": %d, "result": %s}' \
    "$separator" "$name" "$status" $((SECONDS - start)) "$(<"$result")" >>"$scratch/steps"
  separator=$',\n'
  return $status
}

kernsmith() { "$kit/bin/kernsmith" "$@" --device "$device" --json >"$result"; }

run_everything() {
  local program file name
  for program in "$kit"/bin/*_test; do
    step "${program##*/}" "$program" --gtest_output="json:$result"
  done
  for file in "$kit"/examples/*.json; do
    name=$(basename "$file" .json)
    [[ " ${KERNSMITH_KIT_EXAMPLES-$name} " == *" $name "* ]] || continue
    step "tune $name" kernsmith tune "$file" --budget "$budget"
    step "check $name" kernsmith run "$file" --check
  done
  for program in "$kit"/bin/bench_*; do
    # Programs that are not built on Google Benchmark want arguments, and are for running by hand.
    grep -q libbenchmark "$program" || continue
    step "${program##*/}" "$program" --device="$device" --budget="$budget" --benchmark_out="$result"
  done
}

# A test that runs on a device has that at the end of its name. The others may need a compiler.
export GTEST_FILTER=${GTEST_FILTER:-*/${device//:/_}:*_${device//:/_}-*Slow*}
if step doctor kernsmith doctor; then
  run_everything
else
  "$kit/bin/kernsmith" doctor --device "$device"
fi

printf '{"version": 1, "device": "%s", "failures": %d, "steps": [\n%s\n]}\n' \
  "$device" "$failures" "$(<"$scratch/steps")" >"$report" || exit 1
echo "$failures failed. See $report and $log."
((failures == 0))
