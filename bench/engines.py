"""The kernels of serving engines, from a folder that bench.prepare made. Each loads at its first call."""

import itertools
import site
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .formulas import E4M3_MAX, EPS, Function, Tensors
from .rows import Row

GROUP = 128
RANGE = (1e-10, -float(E4M3_MAX), float(E4M3_MAX))  # The least amax, and the ends of the codes.

Ways = dict[str, list[Function]]


def vllm() -> Any:
    return import_module("libraries").vllm()


def sgl_kernel() -> Any:
    return import_module("libraries").sgl_kernel()


def chain(first: Function, quantize: Function) -> Function:
    """Two kernels, for an engine that does not fuse them, or is faster so."""

    def both(*inputs: Tensor) -> Tensors:
        y, *others = first(*inputs)
        return *quantize(y), *others

    return both


def into_new(row: Row, launch: Callable[..., object]) -> Function:
    """For launch(x, y, *other inputs)."""

    def function(x: Tensor, *others: Tensor) -> Tensors:
        launch(x, y := x.new_empty(row.shape), *others)
        return (y,)

    return function


def in_place(launch: Callable[..., object]) -> Function:
    """For launch(x, residual, weight), which overwrites the first two."""

    def function(x: Tensor, weight: Tensor, residual: Tensor) -> Tensors:
        launch(x, residual, weight)
        return x, residual

    return function


def into_codes(row: Row, launch: Callable[..., object], by_rows: bool = True) -> Function:
    """For launch(x, q, scales, *other inputs). Scales that are not by rows lie as DeepGEMM takes them."""
    rows, cols = row.shape
    groups = cols // (row.parameters["group"] or cols)

    def function(x: Tensor, *others: Tensor) -> Tensors:
        q = x.new_empty(row.shape, dtype=torch.float8_e4m3fn)
        scales = x.new_empty((rows, groups) if by_rows else (groups, rows), dtype=torch.float32)
        launch(x, q, scales if by_rows else scales.t(), *others)
        return q, scales

    return function


def in_both_layouts(row: Row, launch: Callable[..., object]) -> list[Function]:
    """For launch(transposed, x, q, scales, *other inputs)."""
    return [into_codes(row, partial(launch, not by_rows), by_rows) for by_rows in (True, False)]


class Engines:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        site.addsitedir(str(folder / "packages"))
        sys.path.append(str(Path(__file__).parents[1] / "examples/field"))

    def call(self, library: str, name: str, *arguments: object) -> None:
        import_module("libraries").built_library(self.folder, library)[name](*arguments)

    def sglang_groups(self, row: Row, silu: int) -> list[Function]:
        return [
            into_codes(
                row, partial(self.call, "sglang_groups", f"quantize_{by_rows}{silu}{early}"), bool(by_rows)
            )
            for by_rows, early in itertools.product((1, 0), repeat=2)
        ]

    def dynamic_quantize(self, row: Row) -> Ways:
        if not row.parameters["group"]:
            return {
                "vLLM": [
                    into_codes(row, lambda x, q, s: vllm().dynamic_per_token_scaled_fp8_quant(q, x, s, None))
                ],
                "SGLang": [
                    into_codes(row, partial(self.call, "sglang_tokens", "quantize")),
                    into_codes(row, lambda *tensors: sgl_kernel().sgl_per_token_quant_fp8(*tensors)),
                ],
            }

        def of_vllm(transposed: bool, *tensors: Tensor) -> None:
            vllm().per_token_group_fp8_quant(*tensors, GROUP, *RANGE, False, transposed, False)

        def of_sgl_kernel(_: bool, *tensors: Tensor) -> None:
            sgl_kernel().sgl_per_token_group_quant_8bit_v2(*tensors, GROUP, *RANGE, False, False, None)

        return {
            "vLLM": in_both_layouts(row, of_vllm),
            "SGLang": self.sglang_groups(row, silu=0) + in_both_layouts(row, of_sgl_kernel),
        }

    def glu_quantize(self, row: Row) -> Ways:
        def fused(transposed: bool, x: Tensor, q: Tensor, scales: Tensor) -> None:
            vllm().silu_and_mul_per_block_quant(q, x, scales, GROUP, None, transposed)

        silu = into_new(row, lambda x, y: vllm().silu_and_mul(y, x))
        return {
            "vLLM": [*in_both_layouts(row, fused), chain(silu, self.dynamic_quantize(row)["vLLM"][0])],
            "SGLang": self.sglang_groups(row, silu=1),
        }

    def norms(self, row: Row) -> Ways:
        """To bf16. FlashInfer has one in the CuTe DSL, and one in CUDA."""
        rows, cols = row.shape
        flashinfer = partial(self.call, "cute_kernels", f"flashinfer_norm_{row.has_residual:d}_{cols}")
        flashinfer_cuda = partial(self.call, "flashinfer_norms")

        def quack(x: Tensor, weight: Tensor, residual: Tensor | None = None) -> Tensors:
            y, total = torch.empty_like(x), None if residual is None else torch.empty_like(x)
            name = f"quack_norm_{row.has_residual:d}_{cols}"
            self.call("cute_kernels", name, x, weight, None, residual, y, total, None, None, EPS)
            return (y,) if total is None else (y, total)

        if row.has_residual:
            return {
                "vLLM": [in_place(lambda *tensors: vllm().fused_add_rms_norm(*tensors, EPS))],
                "FlashInfer": [
                    in_place(lambda *tensors: flashinfer(*tensors, rows, EPS)),
                    in_place(lambda *tensors: flashinfer_cuda("fused_add_rmsnorm", *tensors, EPS, True)),
                ],
                "QuACK": [quack],
            }
        return {
            "vLLM": [into_new(row, lambda x, y, weight: vllm().rms_norm(y, x, weight, EPS))],
            "FlashInfer": [
                into_new(row, lambda x, y, weight: flashinfer(x, weight, y, rows, EPS)),
                into_new(row, lambda x, y, weight: flashinfer_cuda("rmsnorm", y, x, weight, EPS, True)),
            ],
            "QuACK": [quack],
        }

    def norm_quantize(self, row: Row) -> Ways:
        def vllm_tokens(
            x: Tensor, q: Tensor, s: Tensor, weight: Tensor, residual: Tensor | None = None
        ) -> None:
            vllm().rms_norm_dynamic_per_token_quant(q, x, weight, s, EPS, None, residual)

        def vllm_groups(
            transposed: bool, x: Tensor, q: Tensor, s: Tensor, weight: Tensor, residual: Tensor | None = None
        ) -> None:
            vllm().rms_norm_per_block_quant(q, x, weight, s, EPS, None, residual, GROUP, transposed)

        def flashinfer(x: Tensor, q: Tensor, scales: Tensor, weight: Tensor, residual: Tensor) -> None:
            tensors = q, scales.t(), torch.empty_like(x), x, residual, weight
            self.call("flashinfer_norms", "fused_add_rmsnorm_fp8_block_quant", *tensors, EPS, True)

        quantizers = self.dynamic_quantize(row)
        # An engine that has only a norm borrows the quantizer that is fastest.
        has_groups = bool(row.parameters["group"])
        borrowed = (
            quantizers["SGLang"][:1] if has_groups else [quantizers["vLLM"][0], quantizers["SGLang"][1]]
        )
        ways = {
            name: [chain(*pair) for pair in itertools.product(norms, quantizers.get(name, borrowed)[:2])]
            for name, norms in self.norms(row).items()
        }
        ways["vLLM"] += in_both_layouts(row, vllm_groups) if has_groups else [into_codes(row, vllm_tokens)]
        if has_groups and row.has_residual:
            ways["FlashInfer"].append(into_codes(row, flashinfer, by_rows=False))
        return ways

    def softmax(self, row: Row) -> Ways:
        def flashinfer(x: Tensor, y: Tensor) -> None:
            self.call("flashinfer_softmax", "softmax", x, y, x.new_empty(1 << 20, dtype=torch.uint8))

        quack = partial(self.call, "cute_kernels", f"quack_softmax_{row.shape[1]}")
        return {"FlashInfer": [into_new(row, flashinfer)], "QuACK": [into_new(row, quack)]}

    def ways(self, row: Row) -> Ways:
        found: Ways = getattr(self, row.op)(row)
        return found
