"""Top-k routing, as in Mixtral. Among tied experts, the reference follows the kernel's choice."""

import torch
import triton
import triton.language as tl

import lastbit


def route(logits, K, E, got):
    experts = got["experts"]
    lastbit.require((experts >= 0) & (experts < E), "there is no such expert")
    lastbit.require(experts.sort().values.diff() != 0, "an expert was picked twice")
    probabilities = logits.float().softmax(-1)
    weights = probabilities.gather(1, experts)
    lastbit.require(weights >= probabilities.topk(K).values, "a better expert was passed over")
    return weights / weights.sum(-1, keepdim=True), experts


OP = lastbit.op(
    route,
    logits="dtype[T, E]",
    dtype=["bf16", "f16", "f32"],
    K=[2, 6],
    E=[8, 60, 64],
    returns={"weights": "f32[T, K]", "experts": "i64[T, K]"},
)


@triton.jit(do_not_specialize=["E", "K"])
def kernel(logits, weights, experts, E, K, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    h = tl.load(logits + token * E + cols, cols < E, -float("inf")).to(tl.float32)
    peak = tl.max(h)
    scores, picks = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.int32)
    for rank in range(K):
        best, expert = tl.max(h, 0, return_indices=True)
        scores = tl.where(cols == rank, tl.exp(best - peak), scores)
        picks = tl.where(cols == rank, expert, picks)
        h = tl.where(cols == expert, -float("inf"), h)
    tl.store(weights + token * K + cols, scores / tl.sum(scores), cols < K)
    tl.store(experts + token * K + cols, picks, cols < K)


def launch(logits, T, E, K):
    weights, experts = (logits.new_empty(T, K, dtype=dtype) for dtype in (torch.float32, torch.int64))
    kernel[(T,)](logits, weights, experts, E, K, BLOCK=64, num_warps=1)
    return weights, experts


def test_top_k_routing():
    takes = {"dtype": "bf16", "T": range(1, 9), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=50)
