"""The gradient of softmax, by softmax_backward."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._settings import settings_of

KEY = torch._C.DispatchKey
# A call with only these keys has nothing between autograd and the kernel.
PLAIN = {
    torch._C.DispatchKeySet(device).add(autograd).raw_repr()
    for device, autograd in ((KEY.CUDA, KEY.AutogradCUDA), (KEY.CPU, KEY.AutogradCPU))
}


def with_gradient(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """In place of register_autograd, which doubles the host's time even when no gradient is wanted."""

    def softmax(keys: Any, /, *tensors: Any, **keywords: Any) -> Any:
        # In forward mode, the function refuses a tangent that the kernel would drop.
        if (tensors[0].requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
            return record(keywords, *tensors)
        return (
            kernel(*tensors, **keywords) if keys.raw_repr() in PLAIN else below_autograd(keywords, *tensors)
        )

    return softmax


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def record(keywords: dict[str, Any], *tensors: Any) -> Any:
    return Softmax.apply(keywords, *tensors)


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def below_autograd(keywords: dict[str, Any], *tensors: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.lastbit.softmax.default(*tensors, **keywords)


def recorded_backward(y: Any, dy: Any, scale: float, dropout: float = 0, **_: Any) -> Any:
    """softmax_backward in steps that have gradients themselves, for create_graph=True."""
    p, g = y.abs().float(), torch.where(y > 0, dy.float() / (1 - dropout), 0)
    return scale * p * (g - (p * g).sum(-1, keepdim=True))


class Softmax(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, keywords: dict[str, Any], x: Any, *masks: Any) -> Any:
        y, lse = below_autograd(keywords, x, *masks)
        names = ("scale", "dropout", "dropped", "math")
        settings = settings_of({name: keywords.get(name) for name in ("preset", *names)})
        call = _core.call_for("softmax", settings, [("f32", [1])], {}, lambda name, position: b"")
        context.scale, context.dropout, dropped, context.math = map(call.parameter, names)
        context.keywords, context.mask_count = keywords, len(masks)
        # A y whose dropped elements are zero has lost their probabilities, so they are computed again.
        context.recomputes = context.dropout > 0 and dropped == "zero"
        context.save_for_backward(*((x, *masks) if context.recomputes else (y,)))
        context.set_materialize_grads(False)
        return y, lse

    @staticmethod
    def backward(context: Any, dy: Any, dlse: Any) -> Any:
        ops = torch.ops.lastbit
        y, *masks = context.saved_tensors
        options = {"scale": context.scale, "math": context.math, "backend": context.keywords.get("backend")}
        if context.recomputes:
            y, _ = ops.softmax(y, *masks, **context.keywords | {"dropped": "sign"})
            options["dropout"] = context.dropout
        elif context.dropout > 0:  # The output was P or -P.
            y, dy = y.abs(), None if dy is None else torch.where(y.signbit(), -dy, dy)
        backward = recorded_backward if torch.is_grad_enabled() else ops.softmax_backward
        dx = None if dy is None else backward(y, dy, **options)
        if dlse is not None:
            through_lse = y.abs() * (context.scale * dlse).reshape(*y.shape[:-1], 1)
            dx = through_lse if dx is None else dx + through_lse
        return None, dx, *[None] * context.mask_count
