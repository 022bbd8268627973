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
    # The common templates need a target's packets, and are checked through both targets' files.
    tests/*.py | scripts/*.h | templates/common/*) ;;
    *.py) typed+=("$file") ;;
    *.cpp | templates/*/*.h) tidy+=("$file") ;;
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

if [[ $action == format ]]; then
  on cpp clang-format -i
  on python ruff check --quiet --fix-only
  on python ruff format --quiet
else
  on cpp clang-format --dry-run --Werror
  on python ruff format --quiet --diff
  on python ruff check --quiet
  # mypy uses one core, so clang-tidy runs beside it.
  (on typed mypy && exit $status) &
  on tidy python scripts/tidy.py "$build"
  wait $! || status=1
fi
exit $status
