#!/usr/bin/env bash
# usage: run [DEVICE [REPORT]]
#
# Runs Kernsmith's CUDA tests, examples and benchmarks on DEVICE (cuda[:N], the default, or
# sim[:sm_XX]) within 10 minutes, and writes REPORT (report.json) and a log beside it. It needs
# NVRTC: set KERNSMITH_NVRTC to its folder if it is not found. KERNSMITH_KIT_STEPS chooses among
# backend streams cupy sanitizer models tests examples latency pytorch suite. README.md has the rest.
set -uo pipefail
kit=$(dirname "$(realpath "$0")")
device=${1:-cuda} report=${2:-report.json}
limit=${KERNSMITH_KIT_SECONDS:-550} budget=${KERNSMITH_KIT_BUDGET:-3s}
python=${KERNSMITH_KIT_PYTHON:-python3}
all="backend streams cupy sanitizer models tests examples latency pytorch suite"
chosen=" ${KERNSMITH_KIT_STEPS:-$all} "
if (($# > 2)) || [[ ! $device =~ ^(cuda(:[0-9]+)?|sim(:sm_[0-9]+)?)$ || ! $limit =~ ^[1-9][0-9]{0,4}$ ||
  ! $chosen =~ ^(\ +(${all// /|}))+\ +$ ]]; then
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
fi

log=${report%.json}.log
: >"$log" || exit 1
scratch=$(mktemp -d) || exit 1
trap 'wait; rm -rf "$scratch"' EXIT
mkdir "$scratch/steps"
export KERNSMITH_DB=$scratch/kernels.db KERNSMITH_TEST_DEVICES=$device
export KERNSMITH_CASES_DIR=$scratch/cases
# A test that runs on a device has that at the end of its name. The others may need a compiler.
export GTEST_FILTER=${GTEST_FILTER:-*/${device//:/_}:*_${device//:/_}-*Slow*}
[[ $device == sim* ]] && rows=8 || rows=4096
suite=("--rows=$rows" "--filter=${KERNSMITH_KIT_KERNELS:-}")
SECONDS=0 names=()

is_chosen() {
  local name
  for name; do [[ $chosen == *" $name "* ]] && return; done
  return 1
}

# Each part of the run has a share of the time, and what it leaves goes to the later ones.
declare -A shares=(
  [python]=115 [models]=80 [tests]=115 [examples]=35 [latency]=15 [pytorch]=65 [suite]=125
)
is_chosen backend streams cupy sanitizer && chosen+="python "
whole=0 used=0 mark=$limit
for part in "${!shares[@]}"; do is_chosen "$part" && ((whole += shares[$part])); done

# Moves the mark to the end of this part's share. False if it is not to run.
begins() {
  is_chosen "$1" && ((used += shares[$1], mark = limit * used / whole, 1))
}

# The seconds that are left of the part, or PERCENT of them.
seconds_left() {
  local left=$(((mark - SECONDS) * ${1:-100} / 100))
  echo $((left > 1 ? left : 1))
}

# usage: perform NAME PERCENT COMMAND...
# The command prints JSON, unless it writes that to NAME.json. It has PERCENT of what is left.
perform() {
  local name=$1 file=$scratch/steps/$1 start=$SECONDS status verdict=ok
  timeout --foreground --kill-after=3 "$(seconds_left "$2")" "${@:3}" \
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

# usage: start_pytest NAME PYTEST_ARGUMENT...
# A command in the array `under` runs it.
start_pytest() {
  is_chosen "${1%% *}" || return 0
  names+=("$1")
  PYTHONPATH=$kit/python:$kit/python/pygments.zip PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
    KERNSMITH_BUILD_DIR=$kit OMP_NUM_THREADS=1 perform "$1" 100 "${under[@]}" "$python" -m pytest \
    -p xdist -p kit_report -p no:cacheprovider --quiet --tb=short -m "not slow" \
    --basetemp="$scratch/$1" --kit-report="$scratch/steps/$1.json" "${@:2}" &
}

# These mostly wait for compilers, so they run side by side.
run_python() {
  local under=() tool tests=$kit/tests cores=$(nproc)
  local workers=$((cores > 8 ? (cores < 20 ? cores - 4 : 16) : cores))
  start_pytest backend "$tests/backend" --ignore="$tests/backend/test_streams.py" -n $workers \
    --dist=worksteal -k "${KERNSMITH_KIT_TESTS:-${device%%:*} or cuda}"
  start_pytest streams "$tests/backend/test_streams.py" -n $((cores > 8 ? 3 : 0))
  start_pytest cupy "$tests/python/test_cupy.py"
  # The simulator makes such checks in every step.
  [[ $device == sim* ]] || for tool in memcheck racecheck; do
    # Without PyTorch's pool, each tensor's ends are those of an allocation.
    under=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $tool --error-exitcode 1
      --report-api-errors no)
    start_pytest "sanitizer $tool" "$tests/backend/test_schedules.py"
  done
  wait
}

run_models() {
  local under=()
  start_pytest models "$kit/tests/kit/replay.py" -n $(($(nproc) < 16 ? $(nproc) : 16)) \
    --dist=worksteal -k "${KERNSMITH_KIT_MODELS:-}"
  wait
}

# Compiling takes most of the tests' time, so several processes share them.
run_tests() {
  local shard shards=$(($(nproc) < 16 ? $(nproc) : 16))
  tar --extract --file="$kit/tests.tar.gz" -C "$scratch"
  # They look for the other programs and the libraries from where they lie.
  ln -s "$kit"/bin/* "$scratch/bin"
  ln -s "$kit/lib" "$scratch"
  for ((shard = 0; shard < shards; ++shard)); do
    names+=("tests $shard")
    GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard perform "tests $shard" 100 \
      "$scratch/bin/kit_tests" --gtest_output="json:$scratch/steps/tests $shard.json" &
  done
  wait
}

run_examples() {
  local file name
  for file in "$kit"/examples/*.json; do
    name=$(basename "$file" .json)
    [[ " ${KERNSMITH_KIT_EXAMPLES-crop} " == *" $name "* ]] || continue
    step "tune $name" 80 "$kit/bin/kernsmith" tune "$file" --budget "$budget" --device "$device" --json
    step "check $name" 100 "$kit/bin/kernsmith" run "$file" --check --device "$device" --json
  done
}

run_benchmarks() {
  local peers=()
  begins latency && step latency 100 "$kit/bin/bench_latency" --device="$device" \
    --benchmark_format=json --benchmark_filter="${BENCHMARK_FILTER:-compile|warm}"
  if begins pytorch && { [[ -n ${KERNSMITH_KIT_PYTHON:-} ]] || command -v "$python" >/dev/null; }; then
    "$kit/bin/bench_goals" --list "${suite[@]}" >"$scratch/suite.json" 2>>"$log"
    TORCHINDUCTOR_CACHE_DIR=$scratch/inductor step pytorch 100 "$python" -B "$kit/python/time_torch.py" \
      "$scratch/suite.json" --device="$device" --seconds="$(seconds_left 65)" &&
      peers=("--peers=$scratch/steps/pytorch.json")
  fi
  begins suite && step suite 100 "$kit/bin/bench_goals" --device="$device" --budget="$budget" \
    --seconds="$(seconds_left 85)" "${suite[@]}" "${peers[@]}"
}

if step doctor 10 "$kit/bin/kernsmith" doctor --device "$device" --json; then
  begins python && run_python
  begins models && run_models
  begins tests && run_tests
  begins examples && run_examples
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
