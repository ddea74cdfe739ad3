"""Other people's attention kernels, as docs/evidence/field-test.md reports them."""

import functools
from typing import Any

from attention_kernels import (
    flash,
    flash_backward,
    flex,
    flex_backward,
    sdpa,
    sdpa_backward,
    vllm_paged,
    vllm_prompt,
)
from judge import ENTRIES, Entry, main

SOME = range(1, 1 << 17)
HALVES: dict[str, Any] = {"dtype": ["bf16", "f16"], "causal": [0, 1]}
FUSED = HALVES | {"batch": SOME, "rows": SOME, "cols": SOME, "layouts": "aligned"}
WHOLE_VECTORS = {"head_dim": range(8, 257, 8)}
ALL_FORMATS = {"dtype": ["bf16", "f16", "f32"]}
BACKENDS = {
    "math": ("MATH", HALVES | ALL_FORMATS | {"layouts": "sliced"}),
    "flash": ("FLASH_ATTENTION", FUSED | {"where": lambda causal, rows, cols: not causal or rows == cols}),
    "efficient": ("EFFICIENT_ATTENTION", FUSED | WHOLE_VECTORS | ALL_FORMATS | {"kv_heads": "heads"}),
    "cudnn": ("CUDNN_ATTENTION", FUSED | {"head_dim": range(8, 129, 8), "cols": range(2, 1 << 17)}),
}
PYTORCH = {"preset": "pytorch"}
ATTENTION = {}
for name, (backend, takes) in BACKENDS.items():
    for op, end, fn in (("attention", "", sdpa), ("attention_backward", "-backward", sdpa_backward)):
        kernel = functools.partial(fn, backend=backend)
        ATTENTION[f"{name}{end}"] = Entry(op, kernel, takes, PYTORCH)
        if name != "flash":
            ATTENTION[f"{name}-masked{end}"] = Entry(op, kernel, takes | {"mask": 1, "causal": 0}, PYTORCH)

FLASH = FUSED | WHOLE_VECTORS | {"layouts": "contiguous", "dropout": [0, 0.1], "seed": 7, "offset": [0, 8]}
FLASH |= {"window_left": [-1, -1, 0, 17, 200], "window_right": [-1, -1, 40]}
# With more queries than keys, it has windows of its own (docs/reference/ops/softmax.md).
FLASH["where"] = lambda rows, cols, window_left, window_right: (
    rows <= cols or window_left == window_right == -1
)
FLASH_2 = {"preset": "flash-attention-2"}
ATTENTION["flash-2"] = Entry("attention", flash, FLASH, FLASH_2)
ATTENTION["flash-2-backward"] = Entry("attention_backward", flash_backward, FLASH, FLASH_2)

# Each shape is compiled.
FLEX: dict[str, Any] = {"batch": 2, "heads": 4, "kv_heads": 2, "head_dim": 64, "layouts": "contiguous"}
PREFILL = FLEX | {"rows": 300, "cols": 300, "causal": 1, "window_left": 150, "softcap": 30}
ATTENTION["flex"] = Entry("attention", flex, PREFILL, {})
ATTENTION["flex-decoding"] = Entry("attention", flex, FLEX | {"rows": 3, "cols": 2011}, {})
ATTENTION["flex-backward"] = Entry("attention_backward", flex_backward, PREFILL, {})

PAGED: dict[str, Any] = {"heads": 4, "kv_heads": 2, "head_dim": 64, "page_size": 16, "layouts": "contiguous"}
PAGED |= {"batch": SOME, "tokens": SOME, "pages": SOME, "dtype": "bf16"}
PAGED["max_pages"] = range(2, 1 << 17, 2)  # It reads the table for a whole tile of 32 keys.
VLLM = {"preset": "vllm"}
ATTENTION["vllm"] = Entry("paged_attention", vllm_paged, PAGED, VLLM)
ATTENTION["vllm-window"] = Entry(
    "paged_attention", vllm_paged, PAGED | {"window_left": 37, "softcap": 30, "head_dim": 80}, VLLM
)
PROMPT = {name: PAGED[name] for name in ("batch", "heads", "kv_heads", "head_dim", "dtype", "layouts")}
PROMPT |= {"rows": SOME, "cols": SOME, "where": lambda rows, cols: rows <= cols}
ATTENTION["vllm-prompt"] = Entry("attention", vllm_prompt, PROMPT, VLLM)

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(ATTENTION)
    main()
