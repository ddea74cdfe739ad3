"""Shows the attention findings of docs/evidence/field-test.md with PyTorch alone."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

BACKENDS = ("MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION")


def ones(rows: int, batch: int = 1, heads: int = 1) -> Tensor:
    return torch.ones(batch, heads, rows, 64, dtype=torch.bfloat16, device="cuda")


def show(title: str, q: Tensor, k: Tensor, v: Tensor, gradient: bool = False, **options: Any) -> None:
    """Prints the first element of o, or of dq, from each backend."""
    print(title)
    for name in BACKENDS:
        try:
            with sdpa_kernel(getattr(SDPBackend, name)):
                o = torch.nn.functional.scaled_dot_product_attention(
                    q.requires_grad_(gradient), k, v, **options
                )
            result = torch.autograd.grad(o.sum(), q)[0] if gradient else o
            print(f"  {name}: {result.flatten()[0].item()}")
        except RuntimeError as error:
            print(f"  {name}: {str(error).splitlines()[0][:70]}")


show("dq for 64 keys whose scores are all -128 is 0", ones(64) * -16, ones(64), ones(64), gradient=True)

k, v = ones(2), ones(2)
k[:, :, 1], v[:, :, 1] = 240, 0
first_only = torch.tensor([[True, False]] * 2, device="cuda")
show("A masked key has no weight, however it scores: 1", ones(2) * 64, k, v, attn_mask=first_only)
show("A row with every key masked is 0", ones(2), k, ones(2), attn_mask=torch.zeros_like(first_only))

q, k, v, do = (ones(64) * 0 for _ in range(4))
q[0, 0, 50, 63], k[0, 0, 0, 63], v[0, 0, 0, [1, 8, 16, 42]] = 16, 8, 1
do[0, 0, 50, [1, 8, 16, 42]] = do.new_tensor([-3.1901472e37, -2.658456e37, -7.443677e37, -2.0735957e38])
print("dk is 7.6e31, or not finite where a sum overflows")
for name in BACKENDS:
    with sdpa_kernel(getattr(SDPBackend, name)):
        o = torch.nn.functional.scaled_dot_product_attention(q, k.requires_grad_(), v)
    print(f"  {name}: {torch.autograd.grad(o, k, do)[0][0, 0, 1, 63].item()}")

# These are [batch, rows, heads, head_dim].
q, k = ones(1), ones(1, heads=4096)
k[0, 0] = torch.nan
lse = torch.ops.aten._flash_attention_forward(
    q, k, ones(1, heads=4096), None, None, 1, 4096, 0, False, False
)[1]
print("FlashAttention's lse for one NaN key among 4,096 is NaN:", lse.item())

for batch, heads in ((65_536, 1), (1, 65_536)):
    q, k = ones(2, batch, heads), ones(2, batch, heads)
    show(f"dq for {batch} sequences of {heads} heads is 0", q, k, k, gradient=True)
