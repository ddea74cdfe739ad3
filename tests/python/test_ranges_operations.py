"""What PyTorch computes for each operation lies in its range, and a planted error does not."""

import math

import numpy as np
import pytest
from on_ranges import FLOATS, assert_inside, is_outside, listed, normal, ranges_of, rows, torch

F = torch.nn.functional
WIDTH = 16
ORDER = torch.tensor([3, 1, 4, 15, 9, 2, 6, 5])
REPEATS = torch.tensor([3, 1, 3, 3, 0, 1, 15, 15, 2, 2, 2, 2, 2, 7, 8, 3])
SPREAD = (torch.arange(256).view(16, 16) * 7) % 5
MASK = SPREAD < 2


def gradient(function):
    def of(x, y):
        x = x.detach().requires_grad_()
        result = function(x)
        return torch.autograd.grad(result, x, y if result.dim() == 2 else None)[0]

    return of


def written(step):
    def of(x, y):
        x = x.clone()
        step(x, y)
        return x

    return of


def as_complex(x):
    return torch.view_as_complex(x.float().nan_to_num(1, 2, 3).reshape(16, 8, 2))


UNARY = """abs neg sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sigmoid erf erfc
erfinv atan asin acos sinh cosh asinh atanh floor ceil round trunc frac sign square relu isnan isinf
isfinite signbit logical_not nan_to_num"""
BINARY = """add sub mul div maximum minimum fmax fmin lt le gt ge eq ne copysign logical_and logical_or
logical_xor logaddexp xlogy"""
ACTIVATIONS = "silu softplus elu selu mish leaky_relu hardtanh relu6 hardswish hardsigmoid logsigmoid"

OPERATIONS = {name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()}
OPERATIONS |= {name: getattr(torch, name) for name in BINARY.split()}
OPERATIONS |= {name: lambda x, y, name=name: getattr(F, name)(x) for name in ACTIVATIONS.split()}
OPERATIONS |= {f"power {p}": lambda x, y, p=p: x**p for p in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.7)}
OPERATIONS |= {
    "numbers": lambda x, y: (x + 0.1, 0.3 - x, x * 0.7, x / 3, 3 / x, x > 0.3, x.clamp(-0.1, 0.7)),
    "powers": lambda x, y: (x.abs() ** y, 10000.0**x),
    "acosh": lambda x, y: (x.abs() + 1).acosh(),
    "gelu": lambda x, y: F.gelu(x.clamp(max=1e4)),  # For Inf, oneDNN's gives NaN.
    "gelu tanh": lambda x, y: F.gelu(x, approximate="tanh"),
    "glu": lambda x, y: F.glu(x),
    "lerp": lambda x, y: (x.lerp(y, 0.1), x.lerp(y, 0.75)),
    "addcmul": lambda x, y: (
        x.addcmul(y, y, value=0.5),
        x.addcdiv(y, y.abs() + 1, value=-2),
        x.add(y, alpha=2),
    ),
    "remainders": lambda x, y: (x % 0.75, x.fmod(0.75), x // 0.75),
    "factories": lambda x, y: (torch.arange(0, 4, 0.3), torch.linspace(-1, 2, 7), torch.full_like(x, 0.1)),
    "casts": lambda x, y: (x.half(), x.bfloat16(), x.bool(), x.clamp(-128, 127).round().to(torch.int8)),
    "fp8": lambda x, y: (x.to(torch.float8_e4m3fn), x.to(torch.float8_e5m2), x.double().float()),
    "exponent bits": lambda x, y: (x.float().view(torch.int32) >> 23) & 0xFF,
    "power of two from bits": lambda x, y: (x.float().view(torch.int32) & 0x7F800000).view(torch.float32),
    "bytes": lambda x, y: x.to(torch.float8_e5m2).view(torch.uint8),
    "integers": lambda x, y: (lambda n: (n // 3, n % 3, ~n, n ^ 5, n | 2, n << 2))(
        (x * 9).clamp(-99, 99).int()
    ),
    "frexp": lambda x, y: (*torch.frexp(x.float()), torch.ldexp(x.float(), SPREAD)),
    "where": lambda x, y: (
        torch.where(x > y, x, y * 2),
        x.masked_fill(MASK, 0.1),
        torch.where(x > 0, 0.1, 2.0),
    ),
    "sums": lambda x, y: (x.sum(-1), x.sum(0, keepdim=True), x.mean(-1), x.mean(), x.cumsum(1), x.nansum(1)),
    "products": lambda x, y: (x[:, :3].float().prod(1), x[:, :3].float().cumprod(1)),
    "extremes": lambda x, y: (x.amax(-1), x.amin(0), x.max(), *x.max(1), *x.min(0), x.argmax(), *x.aminmax()),
    "any and all": lambda x, y: ((x > 1).any(1), (x < 1).all(1), (x > y).sum(1), x.count_nonzero(1)),
    "variance": lambda x, y: (x.var(-1), x.std(0, correction=0), *torch.var_mean(x, 1, keepdim=True)),
    "norms": lambda x, y: (x.norm(dim=-1), x.norm(1, 1), x.norm(math.inf, 1), F.normalize(x, eps=1e-3)),
    "softmax": lambda x, y: (x.softmax(-1), x.softmax(0), x.masked_fill(MASK, -math.inf).softmax(1)),
    "log_softmax": lambda x, y: (x.float().log_softmax(-1), x.logsumexp(-1)),
    "layer_norm": lambda x, y: F.layer_norm(x, [WIDTH], y[0], y[1]),
    "rms_norm": lambda x, y: F.rms_norm(x, [WIDTH], y[0], 1e-6),
    "group_norm": lambda x, y: F.group_norm(x.float().view(4, 4, 16), 2),
    "batch_norm": lambda x, y: F.batch_norm(x.float(), None, None, training=True),
    "cross_entropy": lambda x, y: F.cross_entropy(x.float(), REPEATS, ignore_index=2, reduction="none"),
    "smoothed cross_entropy": lambda x, y: F.cross_entropy(x.float(), REPEATS, label_smoothing=0.1),
    "losses": lambda x, y: (
        F.mse_loss(x, y, reduction="none"),
        F.huber_loss(x, y),
        F.binary_cross_entropy_with_logits(x.float(), MASK.float(), reduction="none"),
        F.kl_div(x.float().log_softmax(1), y.float().softmax(1), reduction="batchmean"),
    ),
    "views": lambda x, y: (
        x.T[1::2],
        x.view(4, 64)[:, 3],
        x.unfold(1, 4, 3),
        x.expand(2, 16, 16),
        x.diagonal(),
    ),
    "moves": lambda x, y: (torch.cat([x, y], 1), torch.stack([x, y]), x.flip(0), x.roll(3, 1), x.tril()),
    "repeats": lambda x, y: (
        x.repeat(2, 1),
        x.repeat_interleave(2, 1),
        F.pad(x, (1, 2), value=0.1),
        x.T.reshape(-1),
    ),
    "indexing": lambda x, y: (x[ORDER], x[:, REPEATS], x[ORDER, ORDER], x[MASK], x.gather(1, SPREAD)),
    "embedding": lambda x, y: (F.embedding(SPREAD, x), x.index_select(1, ORDER), x.take(SPREAD)),
    "table": lambda x, y: y[0][torch.bucketize(x.float(), torch.tensor([-1, -0.3, 0.3, 1.0]))],
    "index_put": written(lambda x, y: x.index_put_((ORDER,), y[:8])),
    "index_put with duplicates": written(lambda x, y: x.index_put_((REPEATS,), y)),
    "index_put that adds": written(lambda x, y: x.index_put_((REPEATS,), y, accumulate=True)),
    "masked write": written(lambda x, y: x.__setitem__(x > 0.3, 0.1)),
    "index_add": lambda x, y: (
        x.index_add(0, REPEATS, y),
        x.index_copy(1, ORDER, y[:, :8]),
        x.index_fill(1, ORDER, 2),
    ),
    "scatter": lambda x, y: (
        x.scatter_add(1, SPREAD, y),
        x.scatter(1, SPREAD[:, :3], y),
        x.scatter(0, SPREAD, 0.1),
    ),
    "scatter_reduce": lambda x, y: [x.scatter_reduce(1, SPREAD, y, how) for how in ("amax", "amin", "mean")],
    "sort": lambda x, y: (*x.sort(), *x.sort(dim=0, descending=True, stable=True), x.argsort()),
    "topk": lambda x, y: (*x.topk(3), *x.topk(2, 0, largest=False), x.gather(1, x.topk(2).indices)),
    "routing": lambda x, y: (torch.zeros_like(x).scatter(1, *x.topk(2)[::-1]), F.one_hot(x.argmax(1), WIDTH)),
    "writes through views": written(
        lambda x, y: (x[2:5].mul_(3), x.T[1].add_(y[0]), x[:, ::4].zero_(), x[0].fill_(0.1))
    ),
    "out": written(lambda x, y: torch.mul(y, 3, out=x)),
    "mm": lambda x, y: (x @ y, F.linear(x, y, y[0]), x @ y[0], torch.einsum("ij,ik->ijk", x, y)),
    "bmm": lambda x, y: (x.view(2, 8, 16) @ y.view(2, 16, 8), torch.addmm(x, x, y, beta=0.5, alpha=2)),
    "grouped mm": lambda x, y: torch._grouped_mm(
        x.clamp(-99, 99), y.clamp(-99, 99).repeat(2, 1, 1), torch.tensor([3, 16]).int()
    ),
    "convolution": lambda x, y: (
        F.conv1d(x.float()[None], y.float()[:, None, :4], y[0].float(), padding=3, groups=16),
        F.conv2d(x.float().view(1, 4, 8, 8), y.float().view(16, 4, 2, 2), stride=2, dilation=(1, 2)),
    ),
    "attention": lambda x, y: F.scaled_dot_product_attention(
        *(t[None, None] for t in (x, y, y)), is_causal=True
    ),
    "complex": lambda x, y: torch.view_as_real(
        as_complex(x) * torch.polar(torch.ones(8), y[0, :8].float()).conj() + as_complex(y).flip(0)
    ),
    "gradient of silu": gradient(F.silu),
    "gradient of gelu": gradient(lambda x: F.gelu(x) + F.gelu(x, approximate="tanh")),
    "gradient of tanh": gradient(lambda x: x.tanh() * x.sigmoid() + x.relu()),
    "gradient of softmax": gradient(lambda x: x.softmax(1)),
    "gradient of layer_norm": gradient(lambda x: F.layer_norm(x.float(), [WIDTH]).to(x.dtype)),
    "gradient of cross_entropy": gradient(lambda x: F.cross_entropy(x.float(), REPEATS, ignore_index=2)),
    "gradient of convolution": gradient(
        lambda x: F.conv1d(x.float(), SPREAD[:, None, :3] / 3, padding="same", groups=16).to(x.dtype)
    ),
    "gradient of moves": gradient(
        lambda x: F.embedding(REPEATS, x.float())[REPEATS].gather(1, SPREAD).to(x.dtype)
    ),
}


def edges(dtype):
    """Every pair of 16 edge values."""
    limits = torch.finfo(dtype)
    values = [0.0, -0.0, 1, -1, 0.5, 2.5, 0.3, -20, 88, -104, limits.max, limits.tiny, -limits.tiny / 4]
    column = torch.tensor([*values, math.inf, -math.inf, math.nan]).to(dtype)
    return column[:, None].repeat(1, 16), column.repeat(16, 1)


@pytest.mark.parametrize("name", OPERATIONS)
def test_pytorchs_result_is_in_the_range(name):
    operation = OPERATIONS[name]

    def after_a_step(x, y):
        return operation((x.float() * 1.1).to(x.dtype), (y.float() / 3).to(y.dtype))

    for dtype in FLOATS:
        for inputs in (edges(dtype), (rows(WIDTH, dtype), rows(WIDTH, dtype, seed=1).flip(0))):
            for reference in (operation, after_a_step):
                assert_inside(ranges_of(reference, *inputs), reference(*inputs), *inputs)


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_planted_error_is_not(name):
    inputs = normal(16, WIDTH), normal(16, WIDTH, seed=1)

    def reference(x, y):
        return OPERATIONS[name](x * 1.1, y / 3)

    for output, result in zip(ranges_of(reference, *inputs), listed(reference(*inputs)), strict=True):
        if result.dtype == torch.bool:
            wrong = ~result
        elif result.dtype == torch.float32:
            wrong = (result * (1 + 2**-12)).nan_to_num(3, 3, 3) + 2**-20
        else:
            wrong = result.double() * (1 + 2**-5 * result.is_floating_point()) + 1
        assert np.mean(is_outside(output, wrong)) > 0.65
