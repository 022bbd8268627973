#!/usr/bin/env bash
# usage: run [DEVICE [REPORT]]
#
# Runs Kernsmith's CUDA tests, examples and benchmarks on DEVICE (cuda[:N], the default, or
# sim[:sm_XX]) within 8 minutes, and writes REPORT (report.json) and a log beside it. It needs
# NVRTC: set KERNSMITH_NVRTC to its folder if it is not found. README.md has the rest.
set -uo pipefail
kit=$(dirname "$(realpath "$0")")
device=${1:-cuda} report=${2:-report.json}
limit=${KERNSMITH_KIT_SECONDS:-470} budget=${KERNSMITH_KIT_BUDGET:-3s}
if (($# > 2)) || [[ ! $device =~ ^(cuda(:[0-9]+)?|sim(:sm_[0-9]+)?)$ || ! $limit =~ ^[1-9][0-9]{0,4}$ ]]; then
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
fi

log=${report%.json}.log
: >"$log" || exit 1
scratch=$(mktemp -d) || exit 1
trap 'wait; rm -rf "$scratch"' EXIT
mkdir "$scratch/steps"
export KERNSMITH_DB=$scratch/kernels.db KERNSMITH_TEST_DEVICES=$device
export KERNSMITH_CASES_DIR=$kit/cases
# A test that runs on a device has that at the end of its name. The others may need a compiler.
export GTEST_FILTER=${GTEST_FILTER:-*/${device//:/_}:*_${device//:/_}-*Slow*}
[[ $device == sim* ]] && rows=8 || rows=4096
suite=("--rows=$rows" "--filter=${KERNSMITH_KIT_KERNELS:-}")
SECONDS=0 names=()

# The seconds until PERCENT of the time has gone.
until_percent() {
  local left=$((limit * $1 / 100 - SECONDS))
  echo $((left > 1 ? left : 1))
}

# usage: perform NAME PERCENT COMMAND...
# The command prints JSON, unless it writes that to NAME.json, and is stopped at PERCENT of the time.
perform() {
  local name=$1 file=$scratch/steps/$1 start=$SECONDS status verdict=ok
  timeout --foreground --kill-after=3 "$(until_percent "$2")" "${@:3}" \
    >"$file.out" 2>"$file.log" </dev/null
  status=$?
  ((status == 0)) || verdict=FAILED
  ((status != 124)) || verdict="FAILED: out of time"
  printf '%-24s%s (%d s)\n' "$name" "$verdict" $((SECONDS - start))
  [[ -e $file.json ]] || cp "$file.out" "$file.json"
  # A program that died has left its JSON unfinished.
  [[ $(tail -n 1 "$file.json") == "}" ]] || echo null >"$file.json"
  cmp -s "$file.out" "$file.json" || cat "$file.out" >>"$file.log"
  printf '"name": "%s", "status": %d, "seconds": %d' "$name" $status $((SECONDS - start)) >"$file.head"
  return $status
}

step() {
  names+=("$1")
  perform "$@"
}

# Compiling takes most of the tests' time, so several processes share them.
run_tests() {
  local shard shards=$(($(nproc) < 8 ? $(nproc) : 8))
  for ((shard = 0; shard < shards; ++shard)); do
    names+=("tests $shard")
    GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard perform "tests $shard" 40 \
      "$kit/bin/kit_tests" --gtest_output="json:$scratch/steps/tests $shard.json" &
  done
  wait
}

run_examples() {
  local file name
  for file in "$kit"/examples/*.json; do
    name=$(basename "$file" .json)
    [[ " ${KERNSMITH_KIT_EXAMPLES-crop} " == *" $name "* ]] || continue
    step "tune $name" 48 "$kit/bin/kernsmith" tune "$file" --budget "$budget" --device "$device" --json
    step "check $name" 50 "$kit/bin/kernsmith" run "$file" --check --device "$device" --json
  done
}

run_benchmarks() {
  local python=${KERNSMITH_KIT_PYTHON:-python3} peers=()
  step latency 54 "$kit/bin/bench_latency" --device="$device" --benchmark_format=json \
    --benchmark_filter="${BENCHMARK_FILTER:-compile|warm}"
  "$kit/bin/bench_goals" --list "${suite[@]}" >"$scratch/suite.json" 2>>"$log"
  if [[ -n ${KERNSMITH_KIT_PYTHON:-} ]] || command -v "$python" >/dev/null; then
    TORCHINDUCTOR_CACHE_DIR=$scratch/inductor step pytorch 70 "$python" -B "$kit/python/time_torch.py" \
      "$scratch/suite.json" --device="$device" --seconds="$(until_percent 64)" &&
      peers=("--peers=$scratch/steps/pytorch.json")
  fi
  step suite 100 "$kit/bin/bench_goals" --device="$device" --budget="$budget" \
    --seconds="$(until_percent 95)" "${suite[@]}" "${peers[@]}"
}

if step doctor 10 "$kit/bin/kernsmith" doctor --device "$device" --json; then
  run_tests
  run_examples
  run_benchmarks
else
  timeout 20 "$kit/bin/kernsmith" doctor --device "$device"
fi

failures=0 separator=
{
  printf '{"version": 1, "device": "%s", "seconds": %d, "steps": [\n' "$device" $SECONDS
  for name in "${names[@]}"; do
    file=$scratch/steps/$name
    grep -q '"status": 0,' "$file.head" || failures=$((failures + 1))
    printf '%s{%s, "result": %s}' "$separator" "$(<"$file.head")" "$(<"$file.json")"
    separator=$',\n'
    { echo "== $name" && cat "$file.log"; } >>"$log"
  done
  printf '\n], "failures": %d}\n' $failures
} >"$report" || exit 1
grep -hs '^ *"\(met\|missed\|unknown\)": [0-9]' "$scratch/steps/suite.json" | tr -d '"\n' | tr -s ' ' |
  sed 's/.*/Goals&\n/'
echo "$failures failed. See $report and $log."
((failures == 0))
