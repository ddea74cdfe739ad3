#!/usr/bin/env bash
# Prints the figures of docs/performance.md: table.sh [OP...]. LASTBIT names the program.
set -euo pipefail
lastbit=${LASTBIT:-$(dirname "$0")/../build/bin/lastbit}
large="rows=16384 cols=16384"
layer="rows=4096 cols=7168"
square="rows=8192 cols=8192"

while read -r op settings; do
  if (($# == 0)) || [[ " $* " == *" $op "* ]]; then
    # shellcheck disable=SC2086  # The settings are several words.
    "$lastbit" bench "$op" $settings
  fi
done <<EOF
cast dtype=bf16 to=e4m3 $large
cast dtype=bf16 to=e4m3 $layer
mx_quantize dtype=bf16 to=e4m3,e2m1 $large
mx_quantize dtype=bf16 axis=rows,cols,both scale_layout=plain,swizzled $layer
mx_quantize dtype=bf16 rows=8191 cols=8193
mx_quantize dtype=bf16 act=gelu axis=rows,cols,both $square
mx_quantize dtype=bf16 act=gelu backward=1 dbias=1 axis=both math=exact,fast $square
mx_dequantize to=f32,bf16 axis=rows,cols $square
dynamic_quantize dtype=bf16 to=int8 rows=16384 cols=8192
dynamic_quantize dtype=bf16 to=e4m3 group=128 group_rows=1,128 rows=16384 cols=8192
dynamic_quantize dtype=bf16 to=e4m3 group_rows=0 $large
pack_scales batch=32 rows=16384 cols=56 major=k,mn
pack_scales_grouped batch=32 rows=1792 cols=16384
transpose dtype=u8 $large
transpose dtype=u8 rows=8191 cols=8193
transpose dtype=bf16,f32 $square
softmax dtype=bf16 rows=32768 cols=4096
softmax dtype=bf16 rows=262144 cols=128
softmax dtype=bf16 rows=16384 cols=4097
softmax dtype=bf16 rows=4096 cols=32768
softmax dtype=bf16 rows=1024 cols=131072
softmax dtype=bf16 batch=32 rows=2048 cols=2048 causal=1 dropout=0.1
softmax_backward dtype=bf16 rows=32768 cols=4096
EOF
