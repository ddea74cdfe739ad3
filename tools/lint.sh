# shellcheck shell=bash disable=SC2154
# The formatters and linters, for ./dev.

# project_files PATTERN...: works in an unpacked archive too, where git has no list.
project_files() {
  local pattern
  for pattern in "$@"; do
    find . \( -path './build*' -o -path './.*' \) -prune -o -type f -name "$pattern" -print
  done
}

cxx_files() { project_files '*.h' '*.c' '*.cpp' '*.cu'; }

reformat() (
  cd "$root" || exit
  cxx_files | xargs "clang-format-$llvm" -i
  "$venv/bin/ruff" check --quiet --fix-only .
  "$venv/bin/ruff" format --quiet .
)

lint() (
  cd "$root" || exit
  say "clang-format, ruff, mypy and shellcheck"
  cxx_files | xargs "clang-format-$llvm" --dry-run --Werror
  "$venv/bin/ruff" check --quiet .
  "$venv/bin/ruff" format --quiet --check .
  project_files '*.py' | grep -Ev '^./(tests/e2e|tests/python|examples/triton)/|/test_' | xargs "$venv/bin/mypy" --cache-dir "$build/mypy"
  shellcheck -x dev .ci/run tools/*.sh examples/slurm/*.sh fuzz/parsers/run.sh
  say "clang-tidy"
  cxx_files | "$venv/bin/python" tools/tidy.py "$clang_tidy" "$build" "$jobs"
)
