"""Writes a first corpus for each parser into the current folder, and the shards that the index names."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
arrays: dict[str, Any] = {"plain": x, "fortran": np.asfortranarray(x), "big": x.astype(">f2"), "empty": x[:0]}
for parser in ("safetensors", "npy", "npz", "index", "case", "settings", "formula", "ptx"):
    Path(parser).mkdir(exist_ok=True)

save_file({"a": x, "b": x.astype(np.uint8), "c": np.ones((), np.int64)}, "safetensors/seed", {"k": "v"})
for version, (name, array) in enumerate(arrays.items()):
    with Path("npy", name).open("wb") as file:
        np.lib.format.write_array(file, array, (version % 3 + 1, 0))
np.savez("npz/stored", **arrays)
np.savez_compressed("npz/deflated", **arrays)

save_file({"a": x}, "one")
save_file({"b": x, "c": x}, "two")
Path("index/seed").write_text(json.dumps({"metadata": {}, "weight_map": {"a": "one", "b": "two"}}))

case = {
    "format": "lastbit-case",
    "version": 1,
    "op": "sample",
    "note": "text",
    "params": {"batch": 1, "rows": 2, "cols": 3, "dtype": "e2m1", "scale": "0.5", "seed": "7", "mask": 1},
    "thread_order": 3,
    "stretch": {"extent": "rows", "gaps": [[1, 64]]},
    "tensors": {
        "x": {"offset": 1, "pitch": 16, "data": ["1 0xF*2", "0*3"]},
        "y": {"expected": ["3f800000*3"]},
        "mask": {"data": ["01*6"]},
    },
}
Path("case/seed").write_text(json.dumps(case, separators=(",", ":")))
Path("settings/ranges").write_text("cols=32..4096:32,7 rows=0x10 window=-1..5 batch=0..281474976710656")
Path("settings/words").write_text("preset=wide dtype=BF16,fp32 scale=0x1p-3,1e-4 seed=18446744073709551615")
Path("formula/seed").write_text("torch.bfloat16[M, 2*(N+1), D//2, ceil(N/128), min(A, B)-max(C/4, 1)]")
own = {
    "format": "lastbit-case",
    "version": 3,
    "op": "mine",
    "definition": {
        "extents": ["M", "N"],
        "parameters": {"dtype": ["bf16", "f16"], "k": ["1", "2"]},
        "inputs": {"x": "dtype[M, k*N]"},
        "weights": {"w": "i64[]"},
        "returns": {"x": "dtype[M, k*N]", "y": "bool[ceil(N/2)]"},
    },
    "params": {"M": 1, "N": 2, "dtype": "f16", "k": "2"},
    "tensors": {"x": {"data": ["1*4"]}, "w": {"data": ["7"]}},
}
Path("case/own").write_text(json.dumps(own, separators=(",", ":")))

start, *endings = (Path(__file__).parent / "seeds.ptx").read_text().split("\n\n")
for number, ending in enumerate(endings):
    Path("ptx", str(number)).write_text(f"{start}\n{ending}\n}}")
