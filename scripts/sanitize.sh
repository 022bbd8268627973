#!/usr/bin/env bash
# usage: sanitize.sh asan|tsan FOLDER [CTEST OPTION]...
# Runs the C++ tests of a sanitized build. Fails on a report from any process, even from a worker or
# a forked child whose death a test expects.
set -uo pipefail
kind=$1 folder=$(realpath "$2")
shift 2
reports=$folder/reports
rm -rf "$reports" && mkdir "$reports" || exit

# Tests make candidates crash, and the tuner must see the signal. They also ask for too much memory.
common=log_path=$reports/report:handle_segv=0:handle_sigbus=0:handle_sigfpe=0
common+=:allocator_may_return_null=1
# g++ 12's leak checker may misplace the thread-local storage of a library that is loaded late, and crash.
common+=:intercept_tls_get_addr=0
# runtime_test counts allocations with an operator delete of its own, which calls free on any block.
export ASAN_OPTIONS=$common:alloc_dealloc_mismatch=0:${ASAN_OPTIONS:-}
export UBSAN_OPTIONS=$common:print_stacktrace=1:${UBSAN_OPTIONS:-}
export TSAN_OPTIONS=$common:suppressions=$(realpath "$(dirname "$0")")/tsan-suppressions.txt:${TSAN_OPTIONS:-}

# The slow tests would take hours. Some also measure the heap, or fork while other threads allocate,
# and a sanitizer's own allocator allows neither.
left_out='^[^.]*Slow'
# ThreadSanitizer ends a child that starts a thread, if its parent had several.
[[ $kind == tsan ]] && left_out+='|Fork'

ctest --test-dir "$folder" --parallel "${JOBS:-1}" --output-on-failure --no-tests=error --progress \
  --label-regex sanitized --exclude-regex "$left_out" "$@"
status=$?
for report in "$reports"/*; do
  # A worker that is killed during its check for leaks leaves a note that is no report.
  grep --quiet --no-messages 'SUMMARY: \|runtime error' "$report" || continue
  cat "$report"
  status=1
done
exit $status
