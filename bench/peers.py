"""Who runs each row, and on what inputs. torchao and Liger are imported by the calls that need them."""

from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

import lastbit

from . import formulas, triton_kernels
from .engines import Engines, Ways
from .formulas import Function, Tensors
from .rows import Row


@cache
def compiled(function: Function, tuned: bool = False) -> Function:
    """For each shape apart, which is faster."""
    options = {"coordinate_descent_tuning": tuned}
    result: Function = torch.compile(function, dynamic=False, fullgraph=True, options=options)
    return result


def make_inputs(row: Row, device: str) -> Tensors:
    if row.op == "transpose":
        return (torch.randint(256, row.shape, dtype=torch.uint8, device=device),)
    if row.op.startswith("pack_scales"):
        scales = torch.randint(-20, 20, row.shape, device=device).float().exp2()
        if groups := row.parameters.get("batch"):
            return scales, torch.full(
                [groups], row.shape[0] // groups * 128, dtype=torch.int32, device=device
            )
        return (scales,)
    x = torch.randn(row.shape, dtype=torch.float32 if row.call == "f32" else torch.bfloat16, device=device)
    if row.op == "glu_quantize":
        return (torch.cat([x, torch.randn_like(x)], -1),)
    if row.op == "norm_quantize":
        weight = 1 + torch.randn_like(x[0]) / 10
        return (x, weight, torch.randn_like(x)) if row.has_residual else (x, weight)
    if row.op == "mx_dequantize":
        return formulas.mx_along(x, 1)
    if row.op == "nvfp4_quantize":
        return x, x.abs().max().float().reshape(1) / (6 * formulas.E4M3_MAX)
    if row.op == "softmax_backward":
        return x.softmax(-1), torch.randn_like(x)
    return (x, torch.randn_like(x)) if row.parameters.get("backward") else (x,)


def ours(row: Row, **changes: Any) -> Function:
    def function(*inputs: Tensor) -> Tensors:
        parameters = row.parameters | changes
        if row.op == "glu_quantize":
            inputs = inputs[0].chunk(2, -1)
        if row.has_residual:
            inputs, parameters["residual"] = inputs[:2], inputs[2]
        outputs = lastbit.run(row.op, *inputs, **parameters)
        return tuple(outputs[name] for name in sorted(outputs, key=lambda name: name == "residual_out"))

    return function


def torchao_mx_rows(x: Tensor, swizzled: bool) -> Tensors:
    """Its own Triton and CUDA quantizers need sm_100."""
    module = import_module("torchao.prototype.mx_formats.mx_tensor")
    scales, q = compiled(module.to_mx)(
        x, torch.float8_e4m3fn, 32, module.ScaleCalculationMode.RCEIL, swizzled
    )
    return q, scales


def torchao_dequantize(q: Tensor, scales: Tensor) -> Tensors:
    module = import_module("torchao.prototype.mx_formats.mx_tensor")
    return (compiled(module.to_dtype)(q, scales.view(torch.float8_e8m0fnu), q.dtype, 32, torch.bfloat16),)


def torchao_nvfp4(x: Tensor, tensor_scale: Tensor) -> Tensors:
    module = import_module("torchao.prototype.mx_formats.nvfp4_tensor")
    scales, q = compiled(module.nvfp4_quantize)(x, 16, tensor_scale)
    return q, scales


def torchao_groups(x: Tensor) -> Tensors:
    module = import_module("torchao.prototype.blockwise_fp8_training.kernels")
    # The kernel has no loop to pipeline, so one number of stages is enough for its autotuner.
    tuner = module.triton_fp8_blockwise_act_quant_lhs_kernel
    tuner.configs = [config for config in tuner.configs if config.num_stages == 2]
    return tuple(module.triton_fp8_blockwise_act_quant_lhs(x))


def liger_softmax(x: Tensor) -> Tensors:
    return (import_module("liger_kernel.ops.softmax")._softmax_forward(x)[0],)


def liger_softmax_backward(y: Tensor, dy: Tensor) -> Tensors:
    module = import_module("liger_kernel.ops.softmax")
    return (module._softmax_backward(dy, y, *module.calculate_settings(y.shape[-1]), False),)


def peers(row: Row, engines: Engines | None) -> Ways:
    """Each peer's ways to run the row, of which the fastest counts."""
    formula = partial(getattr(formulas, row.op), **row.parameters)
    found: Ways = {"torch.compile": [compiled(formula), compiled(formula, tuned=True)]}
    if row.serving:
        return found | (engines.ways(row) if engines else {})
    found["eager"] = [formula]
    match row.op, row.call:
        case "mx_quantize", "rows":
            found["Triton"] = [
                partial(triton_kernels.mx_rows, blocks_at_once=count) for count in (32, 64, 128)
            ]
            if row.shape[1] % 32 == 0:
                found["torchao"] = [partial(torchao_mx_rows, swizzled=False)]
        case "mx_quantize", "rows, swizzled":
            found["torchao"] = [partial(torchao_mx_rows, swizzled=True)]
        case "mx_dequantize", _:
            found["torchao"] = [torchao_dequantize]
        case "nvfp4_quantize", _:
            found["torchao"] = [torchao_nvfp4]
        case "dynamic_quantize", "int8 rows":
            found["Triton"] = [partial(triton_kernels.int8_rows, warps=count) for count in (8, 16)]
        case "dynamic_quantize", _:
            found["torchao"] = [torchao_groups]
        case "softmax", "":
            found["Liger"] = [liger_softmax]
        case "softmax_backward", _:
            found["Liger"] = [liger_softmax_backward]
        case "transpose", _:
            found["Triton"] = [partial(triton_kernels.transpose, tile_rows=count) for count in (64, 128)]
    return found
