#!/usr/bin/env bash
# Fuzzes each parser under ASan and UBSan: run.sh FOLDER [LIBFUZZER OPTIONS...]
# FOLDER keeps the build, the corpora and any failing input. CXX is a Clang, and PYTHON has requirements-dev.txt.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"
shift
CXX=${CXX:-clang++} cmake -S "$here" -B . -G Ninja >/dev/null
cmake --build . >&2
"${PYTHON:-python3}" "$here/seeds.py"
for parser in safetensors npy npz index case settings formula ptx; do
  # No input is over 4 KB, so a large allocation means that a header was believed.
  fuzzer=(./fuzz-parsers "--parser=$parser" -malloc_limit_mb=64)
  # PTX may honestly declare 2 GB of variables, which stay untouched.
  [[ $parser != ptx ]] || fuzzer=(./fuzz-ptx -malloc_limit_mb=2100 -rss_limit_mb=4096)
  if ! "${fuzzer[@]}" -max_len=4096 -timeout=10 "$@" $parser 2>$parser.log; then
    tail -n 60 $parser.log >&2
    exit 1
  fi
  echo "$parser: $(tail -n 1 $parser.log)"
done
rm -f input-*
