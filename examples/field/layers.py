"""The references of examples/ops, on PyTorch's own kernels, on torch.compile and on Liger."""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from judge import ENTRIES, Entry, compiled, main
from torch import Tensor

sys.path.append(str(Path(__file__).resolve().parents[1] / "ops"))
Function = Callable[..., Any]


def example(name: str) -> Any:
    return importlib.import_module(f"test_{name}")


def liger(module: str, name: str, *arguments: object) -> Any:
    return getattr(importlib.import_module(f"liger_kernel.ops.{module}"), f"Liger{name}Function").apply(
        *arguments
    )


def through_inductor(fn: Function) -> Function:
    @functools.wraps(fn)
    def call(*arguments: object, **keywords: object) -> Any:
        graph = compiled(fn)
        torch.fx.experimental._config.use_duck_shape = False  # Equal sizes would recompile.
        torch._dynamo.config.capture_dynamic_output_shape_ops = True  # Or a mask would break the graph.
        return graph(*arguments, **keywords)

    return call


def gradients(forward: Function, dy: Tensor, *inputs: Tensor, **parameters: object) -> tuple[Tensor, ...]:
    """The output comes first. Liger writes over inputs and gradients, so it gets copies."""
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    copy = Tensor.clone if forward.__name__.startswith("liger") else lambda x: x
    y = forward(*map(copy, leaves), **parameters)
    wanted = [x for x in leaves if x.requires_grad]
    return y.detach(), *torch.autograd.grad(y, wanted, copy(dy.to(y.dtype).expand_as(y)))


def rms_norm_backward(forward: Function, dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> object:
    return gradients(forward, dy, x, weight, eps=eps)[1:]


def layer_norm_backward(forward: Function, dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> object:
    return gradients(forward, dy, x, weight, torch.zeros_like(weight), eps=eps)[1:]


def cross_entropy(forward: Function, logits: Tensor, labels: Tensor) -> object:
    return gradients(forward, logits.new_ones(()), logits, labels)


def token_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), labels, reduction="none")


def fused_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, eps)


def route(logits: Tensor, K: int) -> tuple[Tensor, Tensor]:
    weights, experts = logits.float().softmax(-1).topk(K)
    return weights / weights.sum(-1, keepdim=True), experts


def fused_adamw(
    param: Tensor,
    grad: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    decay: float,
) -> None:
    optimizer = torch.optim.AdamW([param], lr, (beta1, beta2), eps, decay, fused=True)
    optimizer.state[param] = {"step": param.new_full((), step - 1), "exp_avg": m, "exp_avg_sq": v}
    param.grad = grad
    optimizer.step()


def liger_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return liger("rms_norm", "RMSNorm", x, weight, eps)


def liger_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return liger("layer_norm", "LayerNorm", x, weight, bias, eps)


def liger_rope(x: Tensor, positions: Tensor, theta: float) -> Tensor:
    cos, sin = example("rope").cos_and_sin(positions, x.shape[-1], theta)
    q, k = (x.clone().transpose(1, 2) for _ in "qk")
    return liger("rope", "Rope", q, k, cos.to(x.dtype), sin.to(x.dtype))[0].transpose(1, 2)


def liger_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return liger("swiglu", "SiLUMul", gate, up)


def liger_geglu(x: Tensor) -> Tensor:
    return liger("geglu", "GELUMul", *x.chunk(2, -1))


def liger_token_losses(logits: Tensor, labels: Tensor) -> Tensor:
    options = None, -100, 0.0, 0.0, "none", None, False, False, False, torch.float32
    return liger("cross_entropy", "CrossEntropy", logits, labels, *options)[0]


ROWS = range(1, 265)
MOST = 1 << 16  # Elements in a case.
MATRIX: dict[str, Any] = {"M": ROWS, "N": range(1, 8193), "where": lambda M, N: M * N <= MOST}
# Triton compiles again for each format and width, and Inductor for each extent of 1.
FEW_KERNELS: dict[str, Any] = {"layouts": "contiguous", "dtype": ["bf16", "f32"]}
WIDTHS = [130, 1000, 4096]
SIZES: dict[str, dict[str, Any]] = {
    "rope": {"B": range(1, 4), "T": range(1, 18), "H": [3, 8]},
    "cross_entropy": {"T": ROWS, "V": range(1, 50258), "where": lambda T, V: T * V <= MOST},
    "top_k_routing": {"T": ROWS},
    "kv_cache": {"T": range(1, 34), "P": range(1, 5), "H": range(1, 4)},
    "adamw": {"N": range(1, MOST // 4), "layouts": "contiguous"},
}
# The example, what turns a forward pass into its kernel, and that pass: as written, fused, and in Liger.
LAYERS: list[tuple[str, Function | None, Function, Function | None, Function | None]] = [
    ("rms_norm", None, example("rms_norm").rms_norm, fused_rms_norm, liger_rms_norm),
    ("rms_norm_backward", rms_norm_backward, example("rms_norm").rms_norm, fused_rms_norm, liger_rms_norm),
    ("layer_norm", None, example("layer_norm").layer_norm, None, liger_layer_norm),
    ("layer_norm_backward", layer_norm_backward, example("layer_norm").layer_norm, None, liger_layer_norm),
    ("rope", None, example("rope").rope, None, liger_rope),
    ("swiglu", None, example("swiglu").swiglu, None, liger_swiglu),
    ("geglu", None, example("geglu").geglu, None, liger_geglu),
    ("cross_entropy", cross_entropy, token_losses, None, liger_token_losses),
    ("top_k_routing", None, route, None, None),
    ("kv_cache", None, example("kv_cache").write_cache, None, None),
    ("norm_fp8", None, example("norm_fp8").norm_fp8, None, None),
    ("adamw", None, example("adamw").adamw, fused_adamw, None),
]


def for_inductor(sizes: dict[str, Any]) -> dict[str, Any]:
    return FEW_KERNELS | {name: size[1:] if isinstance(size, range) else size for name, size in sizes.items()}


def for_liger(sizes: dict[str, Any]) -> dict[str, Any]:
    return FEW_KERNELS | sizes | {name: WIDTHS for name in "NV" if name in sizes}


ON_EXAMPLES = {}
for name, around, written, fused, in_liger in LAYERS:
    sizes = SIZES.get(name, MATRIX)
    for library, forward, takes in (
        ("eager", fused or written, sizes),
        ("compiled", through_inductor(written), for_inductor(sizes)),
        ("liger", in_liger, for_liger(sizes)),
    ):
        if forward:
            kernel = functools.partial(around, forward) if around else forward
            stated = {key: value for key, value in takes.items() if (name, key) != ("adamw", "dtype")}
            ON_EXAMPLES[f"{library}-{name}"] = Entry(example(name).OP, kernel, stated, {})

if __name__ == "__main__":
    ENTRIES.clear()
    ENTRIES.update(ON_EXAMPLES)
    main()
