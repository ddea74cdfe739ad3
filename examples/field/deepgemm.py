"""DeepGEMM's casts, scale packers and FP8 products, from the copy that vLLM's package holds."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import torch
from judge import ENTRIES, Entry, main
from torch import Tensor

import lastbit
import lastbit.ptx

BLOCK = 128


def deep_gemm() -> Any:
    return importlib.import_module("vllm.third_party.deep_gemm")


def cast(x: Tensor, group_rows: int, group: int, pow2: int) -> object:
    unit = "token" if group_rows == 1 else "channel" if group == 1 else "block"
    return getattr(deep_gemm(), f"per_{unit}_cast_to_fp8")(x, bool(pow2))


def pack(x: Tensor) -> Tensor:
    """Its result is a view of ours, without the padding."""
    packed = deep_gemm().get_mn_major_tma_aligned_packed_ue8m0_tensor(x).mT
    return torch.nn.functional.pad(packed, (0, -packed.shape[-1] % 4))


@functools.cache
def layout_kernels() -> Any:
    package: Any = importlib.util.find_spec("vllm")
    headers = Path(package.origin).with_name("third_party") / "deep_gemm/include"
    source = headers / "deep_gemm/impls/smxx_layout.cuh"
    return lastbit.ptx.compile(source, include=[headers], flags=["-std=c++20", "--expt-relaxed-constexpr"])


def pack_grouped(x: Tensor, ks: Tensor, out_packed: Tensor) -> None:
    """Its host code refuses any GPU before Blackwell, so the kernel is launched here, on `ptx`."""
    sizes = [k + -k % BLOCK for k in ks.tolist()]  # Its callers pad each group.
    words = sum(-(-k // (4 * BLOCK)) for k in sizes)
    if min(sizes) < 0 or (sum(sizes), words) != (BLOCK * len(x), len(out_packed)):
        raise lastbit.Unsupported("the sizes must fill x and packed")
    (rows, cols), warps = x.shape, 16
    kernel = layout_kernels()[
        f"deep_gemm::pack_fp32_into_ue8m0<{len(sizes)}, {32 * warps}, {BLOCK}, {warps}>"
    ]
    grid = -(-cols // BLOCK), -(-words // warps)
    kernel[grid, 32 * warps](x, out_packed, ks.new_tensor(sizes), cols, rows, words, BLOCK, BLOCK)


def gemm(a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, out_y: Tensor) -> None:
    deep_gemm().fp8_gemm_nt((a, a_scales), (b, b_scales), out_y)


def grouped_gemm(
    a: Tensor, b: Tensor, group: Tensor, a_scales: Tensor, b_scales: Tensor, out_y: Tensor
) -> None:
    deep_gemm().m_grouped_fp8_gemm_nt_contiguous((a, a_scales), (b, b_scales), out_y, group)


PRESET = {"preset": "deepgemm"}
CAST: dict[str, Any] = {"dtype": ["bf16", "f32"], "pow2": [0, 1], "values": "finite", "layouts": "contiguous"}
CAST |= {"rows": range(1, 600), "cols": range(1, 2049)}
SCALES: dict[str, Any] = {"values": "pow2", "layouts": "contiguous"}
# It compiles a kernel for each n and k, and for each tile that m calls for.
PRODUCT: dict[str, Any] = {"n": 392, "k": 1664, "to": "bf16", "layouts": "contiguous"}
DEEPGEMM = {
    "token": Entry("dynamic_quantize", cast, CAST, PRESET),
    "block": Entry(
        "dynamic_quantize", cast, CAST | {"group_rows": BLOCK}, PRESET | {"scale_by": "reciprocal"}
    ),
    "channel": Entry(
        "dynamic_quantize",
        cast,
        CAST | {"group_rows": BLOCK, "group": 1, "rows": range(BLOCK, 600, BLOCK)},
        PRESET | {"scale_by": "reciprocal"},
    ),
    "pack": Entry(
        "pack_scales", pack, SCALES | {"batch": range(1, 5), "rows": range(1, 4097), "cols": [7, 56]}, PRESET
    ),
    "pack-grouped": Entry(
        "pack_scales_grouped",
        pack_grouped,
        SCALES | {"batch": [5, 128], "rows": range(1, 513), "cols": range(4, 2049, 4), "device": "ptx"},
        PRESET,
    ),
    "gemm": Entry("matmul", gemm, PRODUCT | {"m": range(1, 257)}, PRESET),
    "grouped-gemm": Entry(
        "grouped_matmul", grouped_gemm, PRODUCT | {"m": range(BLOCK, 1025, BLOCK), "groups": 4}, PRESET
    ),
}

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(DEEPGEMM)
    main()
