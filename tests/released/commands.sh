#!/usr/bin/env bash
# Command lines in the forms that the manual of release 0.1.0 shows, each after the status that it gave.
# They need `lastbit` on the PATH, and mine.so, built from plugin.c, in the working folder.
set -u

exits() {
  local expected=$1
  shift
  "$@"
  local status=$?
  [ "$status" = "$expected" ] || { echo "status $status, not $expected: $*" >&2 && exit 1; }
}

right=(--plugin ./mine.so --backend defaults)
faulty=(--plugin ./mine.so --backend faulty)
mkdir reports

exits 0 lastbit ops mx_quantize
exits 0 lastbit check cast to=e4m3,e5m2 rows=1..4 cols=32..4096:32 --values finite --layouts aligned \
  --backend emu --cases 5 --seed 1 --jobs 1 --json reports/passed.json --junit reports/passed.xml --html page.html
exits 1 lastbit check rows=8..9 cols=8..40 --values moderate "${faulty[@]}" --cases 8 --jobs 1 --findings findings
exits 1 lastbit check cast rows=2..4 cols=8..16 --large "${faulty[@]}" --cases 2 --jobs 1 --no-shrink --fail-fast \
  --findings huge-pitch --json reports/large.json --junit reports/large.xml
exits 1 lastbit shrink findings/cast-*.json "${faulty[@]}" --findings shrunk --json reports/shrink.json

# A mark and a gap of zeros are added by hand. Shrinking stores the gap again.
mkdir marked
sed '1a "known_failure": {"reason": "a ticket", "backends": ["faulty"], "kind": "wrong-value"},' \
  findings/softmax-*.json >marked/softmax.json
exits 1 lastbit replay marked findings/cast-*.json "${faulty[@]}" --json reports/replay.json
cat >gap.json <<'END'
{"format": "lastbit-case", "version": 1, "op": "cast", "params": {"rows": 2, "cols": 1, "to": "f32"},
 "stretch": {"extent": "rows", "gaps": [[1, 1000]]}, "tensors": {"x": {"data": ["3f800000*2"]}}}
END
exits 1 lastbit shrink gap.json "${faulty[@]}" --findings zero-gap

exits 0 lastbit sweep dtype=e5m2 to=bf16 --backend emu --json reports/sweep.json
exits 0 lastbit identify cast rows=1 cols=32 "${right[@]}" --cases 60 --json reports/identification.json

for shard in 1 2; do
  exits 1 lastbit fuzz transpose batch=1 rows=8..9 cols=1..2 "${faulty[@]}" --cases 4 --seed 0 --jobs 1 \
    --shard $shard/2 --corpus shard-$shard --json reports/fuzz.json
done
exits 1 lastbit merge shard-1 shard-2 --corpus nightly --json reports/merge.json

printf '0123456789:;<=>?%.0s' {1..8} >x.bin
exits 0 lastbit run nvfp4_quantize --input x.bin:bf16:2x32 --input tensor_scale=0.001 --output nvfp4.safetensors
exits 0 lastbit run mx_quantize preset=torchao --input x.bin:bf16:2x32 --output mx.safetensors
exits 0 lastbit check mx_quantize --input x.bin:bf16:2x32 "${right[@]}"
exits 1 lastbit check mx_quantize to=e4m3 rule=ceil --input x.bin:bf16:2x32 --got mx.safetensors \
  --findings dump --json reports/dump.json
exits 2 lastbit check cast no_such_parameter=1
