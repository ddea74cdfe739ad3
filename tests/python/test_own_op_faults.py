"""Faults that need particular data or shapes, each beside its mended twin. Normal inputs show few of them."""

import functools
import math

import pytest

import lastbit

torch = pytest.importorskip("torch", reason="PyTorch is not installed: ./dev test installs it")
F = torch.nn.functional


def layer_norm(x):
    h = x.float() - x.float().mean(-1, keepdim=True)
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def variance_from_squares(x, faulty):
    h = x.float()
    mean = h.mean(-1, keepdim=True)
    variance = (h * h).mean(-1, keepdim=True) - mean * mean if faulty else h.var(-1, False, True)
    return ((h - mean) * torch.rsqrt(variance.clamp_min(0) + 1e-5)).to(x.dtype)


def other_eps(x, faulty):
    return F.layer_norm(x.float(), x.shape[-1:], eps=1e-6 if faulty else 1e-5).to(x.dtype)


def softmax(x):
    return torch.softmax(x.float(), -1).to(x.dtype)


def maximum_from_zero(x, faulty):
    top = x.float().amax(-1, keepdim=True).clamp_min(0 if faulty else -math.inf)
    weights = (x.float() - top).exp()
    return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)


def masked_tile(x, faulty):
    top, total = torch.full((len(x), 1), -math.inf), torch.zeros(len(x), 1)
    for tile in x.float().split(max(64, x.shape[1] // 8), -1):
        peak = tile.amax(-1, keepdim=True)
        new = torch.maximum(top, peak)
        grown = total * (top - new).exp() + (tile - peak).exp().sum(-1, keepdim=True) * (peak - new).exp()
        top, total = new, grown if faulty else torch.where(peak == -math.inf, total, grown)
    return ((x.float() - top).exp() / total).to(x.dtype)


def row_sums(x):
    return x.float().sum(-1)


def loses_a_tile_edge(x, faulty):
    return x.float().sum(-1) - (x[:, 4096].float() if faulty else 0)


def largest(x):
    return x.float().abs().amax()


def partial_tile(x, faulty):
    flat = x.float().abs().flatten()
    whole = len(flat) // 512 * 512
    return (flat[: whole + 64] if faulty and whole else flat).amax()


def rope(x, positions):
    return rotated(x, positions.float()[:, None] / 10000.0 ** (torch.arange(0, 64, 2).float() / 64))


def rotated(x, angle):
    left, right = x.float().chunk(2, -1)
    return torch.cat(
        [left * angle.cos() - right * angle.sin(), right * angle.cos() + left * angle.sin()], -1
    ).to(x.dtype)


def fast_trigonometry(x, positions, faulty):
    angle = positions.float()[:, None] * torch.exp2(torch.arange(0, 64, 2) / -64 * math.log2(10000))
    turns = (angle * (1 / math.tau)).frac()
    return rotated(x, turns * math.tau if faulty else angle)


def scaled_heads(x, scales):
    return x * scales[:, :, None, None]


def strides_mixed_up(x, scales, faulty):
    return scaled_heads(x, scales.T.reshape(scales.shape) if faulty and min(x.shape) > 2 else scales)


ROWS = {"x": "f16[M, N]", "returns": "f16[M, N]"}
POSITIONS = lastbit.Index("i64[T]", below=131072)
FAULTS = {
    variance_from_squares: (layer_norm, ROWS, {"N": 256}),
    other_eps: (layer_norm, ROWS, {"N": 1024}),
    maximum_from_zero: (softmax, ROWS, {"N": 1000}),
    masked_tile: (softmax, ROWS, {"values": "masked"}),
    loses_a_tile_edge: (row_sums, {"x": "bf16[M, N]", "returns": "f32[M]"}, {"N": 8192, "M": [1, 2]}),
    partial_tile: (
        largest,
        {"x": "bf16[M, N]", "returns": "f32[]"},
        {"M": range(1, 131072), "N": range(1, 131072)},
    ),
    fast_trigonometry: (rope, {"x": "bf16[T, 64]", "positions": POSITIONS, "returns": "bf16[T, 64]"}, {}),
    strides_mixed_up: (
        scaled_heads,
        {"x": "f32[B, H, T, D]", "scales": "f32[B, H]", "returns": "f32[B, H, T, D]"},
        {},
    ),
}


@pytest.mark.parametrize("kernel", FAULTS, ids=lambda kernel: kernel.__name__)
def test_a_fault_is_caught_and_its_twin_passes(kernel):
    reference, tensors, options = FAULTS[kernel]
    op = lastbit.op(reference, **tensors)
    lastbit.check(op, functools.partial(kernel, faulty=False), framework="torch", cases=31, **options)
    with pytest.raises(lastbit.Finding, match="wrong value"):
        lastbit.check(op, functools.partial(kernel, faulty=True), framework="torch", cases=31, **options)
