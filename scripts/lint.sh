#!/usr/bin/env bash
# usage: lint.sh check|format BUILD [FILE or FOLDER]...
# Checks or formats the given files, or all that git does not ignore. `check` runs every linter,
# and fails if any of them did.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
PATH=$KERNSMITH_VENV/bin:$PATH
action=$1 build=$2
shift 2

cpp=() python=() typed=() tidy=()
while IFS= read -r -d '' file; do
  [[ -f $file ]] || continue
  case $file in *.cpp | *.h | *.cu | *.cuh) cpp+=("$file") ;; *.py | *.pyi) python+=("$file") ;; esac
  case $file in
    tests/*.py) ;;
    *.py) typed+=("$file") ;;
    *.cpp | templates/*/*) tidy+=("$file") ;;
    # In a whole run, a header is checked through the files that include it.
    *.h) (($#)) && tidy+=("$file") ;;
  esac
done < <(git ls-files -z --cached --others --exclude-standard -- "$@")

if ((${#cpp[@]} + ${#python[@]} == 0)); then
  echo "lint.sh: no C++ or Python files in: $*" >&2
  exit 2
fi

status=0
# Runs a command on the files of the named array, if it has any.
on() {
  local -n files=$1
  ((${#files[@]})) || return 0
  echo "${*:2}: ${#files[@]} files"
  "${@:2}" "${files[@]}" || status=1
}

tidy_one() {
  local report flags=(-p "$build" --extra-arg=-Wno-unknown-warning-option)
  # Kernel templates belong to no target: each folder's compile_flags.txt says how to read them.
  [[ $1 == templates/*/* ]] && flags=()
  report=$(clang-tidy --quiet "${flags[@]}" "$1" 2>&1) && return
  echo "$report"
  return 1
}

clang_tidy() {
  export -f tidy_one
  printf '%s\0' "$@" | build=$build xargs -0 -n 1 -P "${JOBS:-$(nproc)}" bash -c 'tidy_one "$1"' -
}

if [[ $action == format ]]; then
  on cpp clang-format -i
  on python ruff check --quiet --fix-only
  on python ruff format --quiet
else
  on cpp clang-format --dry-run --Werror
  on python ruff format --quiet --diff
  on python ruff check --quiet
  on typed mypy
  on tidy clang_tidy
fi
exit $status
