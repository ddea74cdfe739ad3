"""Each token's cross-entropy, and the gradient of their sum. The label -100 is ignored."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

import lastbit


def cross_entropy(logits, labels):
    losses = F.cross_entropy(logits.requires_grad_().float(), labels, ignore_index=-100, reduction="none")
    return losses, *torch.autograd.grad(losses.sum(), logits)


OP = lastbit.op(
    cross_entropy,
    logits="dtype[T, V]",
    labels=lastbit.Index("i64[T]", below="V", skip=-100),
    dtype=["bf16", "f16", "f32"],
    returns={"losses": "f32[T]", "dlogits": "dtype[T, V]"},
)


@triton.jit(do_not_specialize=["V"])
def kernel(logits, labels, losses, dlogits, V, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    logits += token * V
    label = tl.load(labels + token)
    counts = label != -100
    peak, total = -float("inf"), 0.0
    for start in range(0, V, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        h = tl.load(logits + cols, cols < V, -float("inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(h))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(h - new_peak))
        peak = new_peak
    loss = tl.log(total) - (tl.load(logits + label, counts, 0.0) - peak)
    tl.store(losses + token, tl.where(counts, loss, 0.0))
    for start in range(0, V, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        gradient = tl.exp(tl.load(logits + cols, cols < V) - peak) / total - tl.where(cols == label, 1.0, 0.0)
        tl.store(dlogits + token * V + cols, tl.where(counts, gradient, 0.0), cols < V)


def launch(logits, labels, T, V):
    losses, dlogits = logits.new_empty(T, dtype=torch.float32), torch.empty_like(logits)
    kernel[(T,)](logits, labels, losses, dlogits, V, BLOCK=256)
    return losses, dlogits


def test_cross_entropy():
    takes = {"dtype": "bf16", "T": range(1, 9), "V": range(1, 1025), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
