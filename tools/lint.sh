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
  cxx_files | xargs "$venv/bin/clang-format" -i
  "$venv/bin/ruff" check --quiet --fix-only .
  "$venv/bin/ruff" format --quiet .
)

# lint [FILE...]: clang-tidy, which takes minutes, reads only these if there are any.
lint() (
  local sources=()
  (($# == 0)) || mapfile -t sources < <(realpath -e -- "$@")
  ((${#sources[@]} == $#)) || exit 2
  cd "$root" || exit
  say "clang-format, ruff, mypy and shellcheck"
  cxx_files | xargs "$venv/bin/clang-format" --dry-run --Werror
  "$venv/bin/ruff" check --quiet .
  "$venv/bin/ruff" format --quiet --check .
  project_files '*.py' | grep -Ev '^./(tests/blind|tests/e2e|tests/python|examples/triton)/|/test_' | xargs "$venv/bin/mypy" --cache-dir "$build/mypy"
  project_files '*.sh' | xargs shellcheck -x dev .ci/run
  say "clang-tidy"
  # The build joins files into units, which hides a missing #include. Here each file is compiled alone.
  configure "$build/lint" "${test_options[@]}" -DLASTBIT_UNITY=OFF -DLASTBIT_CUDA=OFF -DLASTBIT_HIP=OFF
  (($# > 0)) || mapfile -t sources < <(cxx_files)
  printf '%s\n' "${sources[@]}" | "$venv/bin/python" tools/tidy.py "$venv/bin/clang-tidy" "$build/lint" "$jobs"
)
