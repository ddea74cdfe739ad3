"""Honest kernels that use other algebra than the reference pass, and faulty ones do not."""

import math

import pytest
from on_ranges import FLOATS, assert_inside, count_outside, normal, ranges_of, rows, torch

F = torch.nn.functional
WIDTHS = (1, 2, 7, 34, 1000)


def in_f32(kernel):
    return lambda x, w: kernel(x.float(), w.float()).to(x.dtype)


def gradient(function):
    def of(x, w):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x, w), x, x.detach().flip(0, 1).cos())[0]

    return of


def rms_norm(x, w):
    h = x.float()
    return w * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def layer_norm(x, w):
    return F.layer_norm(x, w.shape, w)


def written_layer_norm(x, w):
    h = x - x.mean(-1, keepdim=True)
    return h / torch.sqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5) * w


def welford_layer_norm(x, w):
    mean = squares = torch.zeros(len(x), 1)
    for count, column in enumerate(x.split(1, -1), 1):
        distance = column - mean
        mean = mean + distance * (1 / count)
        squares = squares + distance * (column - mean)
    scale = torch.rsqrt(squares / x.shape[-1] + 1e-5)
    return (x * scale - mean * scale) * w


def online_softmax(x, w):
    top, total = torch.full((len(x), 1), -math.inf), 0
    for tile in (x * math.log2(math.e)).split(2, -1):
        old, top = top, torch.maximum(top, tile.amax(-1, keepdim=True))
        total = total * torch.exp2(old - top) + torch.exp2(tile - top).sum(-1, keepdim=True)
    return torch.exp2(x * math.log2(math.e) - top) * (1 / total)


def rms_gradient(x, w):
    scale, g = torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6), x.flip(0, 1).cos() * w
    return scale * g - scale * (scale * scale * (g * x).sum(-1, keepdim=True) / x.shape[-1] * x)


def layer_gradient(x, w):
    centered, g = x - x.mean(-1, keepdim=True), x.flip(0, 1).cos() * w
    scale = torch.rsqrt(centered.square().mean(-1, keepdim=True) + 1e-5)
    unit = centered * scale
    return (g - (unit * (unit * g).mean(-1, keepdim=True) + g.mean(-1, keepdim=True))) * scale


def silu_gradient(x, w):
    s = torch.sigmoid(x)
    return x.flip(0, 1).cos() * (x * s * (1 - s) + s) * w


def tanh_gelu(x, w):
    return F.gelu(x, approximate="tanh")


HONEST = {
    "reassociated rms_norm": (
        rms_norm,
        lambda x, w: x * (w / ((x * x / x.shape[-1]).sum(-1, True) + 1e-6).sqrt()),
    ),
    "Welford": (layer_norm, welford_layer_norm),
    "Welford for a written norm": (in_f32(written_layer_norm), welford_layer_norm),
    "two passes": (layer_norm, written_layer_norm),
    "online softmax": (lambda x, w: x.softmax(-1), online_softmax),
    "softmax from lse": (lambda x, w: x.softmax(-1), lambda x, w: (x - x.logsumexp(-1, True)).exp()),
    "lse - x": (lambda x, w: -x.log_softmax(-1), lambda x, w: x.logsumexp(-1, True) - x),
    "reciprocal": (lambda x, w: x / w, lambda x, w: x * (1 / w)),
    "silu by division": (lambda x, w: F.silu(x) * w, lambda x, w: x * w / (1 + torch.exp(-x))),
    "silu by sigmoid": (lambda x, w: x / (1 + torch.exp(-x)), lambda x, w: x * torch.sigmoid(x)),
    "gelu by sigmoid": (tanh_gelu, lambda x, w: x * torch.sigmoid(x * (1.5957691216 + 0.0713548163 * x * x))),
    "fused multiply-add": (lambda x, w: x * w + x, lambda x, w: x.double() * w + x),
    "three terms": (lambda x, w: x + w - x.flip(0), lambda x, w: x + (w - x.flip(0))),
    "a factor inside a sum": (
        lambda x, w: (x * w.round()).sum(-1, True) * 0.3,
        lambda x, w: (x * 0.3 * w.round()).sum(-1, True),
    ),
    "a factor inside a matrix product": (
        lambda x, w: (x @ x.round().T).T / 3,
        lambda x, w: (x / 3 @ x.round().T).T,
    ),
    "a bracket multiplied out": (
        lambda x, w: (x.round() - 3) * (1 + w),
        lambda x, w: x.round().double() * (w + 1) - 3 * (w + 1),
    ),
    "a common divisor": (lambda x, w: x / 3000 - 1, lambda x, w: (x - 3000) * (1 / 3000)),
    "an early underflow": (lambda x, w: x * 1e-25 * 1e5 * 1e-19, lambda x, w: x * 1e-25 * 1e-19 * 1e5),
    "rms_norm's gradient": (gradient(rms_norm), rms_gradient),
    "layer_norm's gradient": (gradient(layer_norm), layer_gradient),
    "silu's gradient": (gradient(lambda x, w: F.silu(x) * w), silu_gradient),
}


@pytest.mark.parametrize("name", HONEST)
def test_other_algebra_passes(name):
    reference, kernel = HONEST[name]
    for dtype in FLOATS:
        for width in WIDTHS:
            inputs = rows(width, dtype), normal(width, dtype=dtype, seed=1)
            assert_inside(ranges_of(reference, *inputs), in_f32(kernel)(*inputs), *inputs)


def rms_with(mean_square, eps=1e-6):
    return in_f32(lambda x, w: x * torch.rsqrt(mean_square(x * x, x.shape[-1]) + eps) * w)


def one_pass_layer_norm(x, w):
    mean = x.mean(-1, True)
    return (x - mean) * torch.rsqrt((x * x).mean(-1, True) - mean * mean + 1e-5) * w


def truncated(x, w):
    return (rms_norm(x.float(), w.float()).view(torch.int32) & -(1 << 16)).view(torch.float32).to(x.dtype)


FAULTY = {
    "a lost term": (rms_norm, rms_with(lambda q, n: q[:, :-1].sum(-1, True) / n)),
    "n - 1": (rms_norm, rms_with(lambda q, n: q.sum(-1, True) / (n - 1))),
    "a padded width": (rms_norm, rms_with(lambda q, n: q.sum(-1, True) / (n + -n % 8))),
    "a bf16 sum": (rms_norm, rms_with(lambda q, n: q.bfloat16().sum(-1, True).float() / n)),
    "a wrong eps": (rms_norm, rms_with(lambda q, n: q.mean(-1, True), eps=1e-5)),
    "truncation": (rms_norm, truncated),
    "the other gelu": (lambda x, w: F.gelu(x), tanh_gelu),
}


@pytest.mark.parametrize("width", [34, 4099])
@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_caught(name, width):
    assert count_outside(*FAULTY[name], rows(width, torch.bfloat16), normal(width, dtype=torch.bfloat16))


@pytest.mark.parametrize("width", [34, 1000, 4099])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_variance_from_the_mean_square_is_caught_far_from_zero(width, dtype):
    mean = {torch.bfloat16: 2**8, torch.float16: 2**11, torch.float32: 2**12}[dtype] - 4
    x, w = (normal(64, width) * 0.7).round().add(mean).to(dtype), torch.ones(width, dtype=dtype)
    assert count_outside(layer_norm, in_f32(one_pass_layer_norm), x, w)
    assert not count_outside(layer_norm, in_f32(written_layer_norm), x, w)


def test_exact_casts_may_not_be_skipped():
    inputs = rows(34, torch.bfloat16), normal(34, dtype=torch.bfloat16)
    assert not count_outside(rms_norm, in_f32(rms_norm), *inputs)
    assert count_outside(rms_norm, in_f32(rms_norm), *inputs, casts="exact")
    assert not count_outside(rms_norm, rms_norm, *inputs, casts="exact")


def cut(x, bits):
    return (x.view(torch.int32) & -(1 << 23 - bits)).view(torch.float32)


def narrow_accumulator(x, w):
    total = torch.zeros(len(x), len(x))
    for part in x.split(8, -1):
        total = cut(total + part @ part.T, 13)
    return total


NARROWER = {
    "round16": (in_f32(rms_norm), rms_norm, torch.bfloat16),
    "tanh_approx": (lambda x, w: x.tanh(), lambda x, w: x.tanh() * (1 - 2**-12), torch.float32),
    "tf32": (lambda x, w: x @ x.T, lambda x, w: cut(x, 10) @ cut(x, 10).T, torch.float32),
    "fp8_accumulate": (lambda x, w: x @ x.T, narrow_accumulator, torch.float32),
}


@pytest.mark.parametrize("name", NARROWER)
def test_narrower_arithmetic_passes_only_where_it_is_allowed(name):
    reference, kernel, dtype = NARROWER[name]
    inputs = normal(16, 34, dtype=dtype), normal(34, dtype=dtype, seed=1)
    assert count_outside(reference, kernel, *inputs)
    assert not count_outside(reference, kernel, *inputs, allow=[name])
    assert count_outside(reference, lambda x, w: kernel(x, w) * 1.1, *inputs, allow=[name])


def test_round16_admits_atomic_additions_in_16_bits():
    def reference(x):
        return torch.zeros(1).index_add(0, torch.zeros(3, dtype=torch.int64), x.float()).bfloat16()

    x = torch.tensor([1.25, -96, 94]).bfloat16()
    assert count_outside(reference, lambda x: x[:1] + x[1] + x[2], x)
    assert not count_outside(reference, lambda x: x[:1] + x[1] + x[2], x, allow=["round16"])


def test_round16_admits_the_partial_sums_of_a_split_product():
    def split(x, w):
        return x[:, :1] @ w[:1] + x[:, 1:] @ w[1:]

    inputs = torch.tensor([[-1.875, 1, 1.0078125]]).bfloat16(), torch.ones(3, 1).bfloat16()
    assert count_outside(torch.mm, split, *inputs)
    assert not count_outside(torch.mm, split, *inputs, allow=["round16"])


def adamw(p, g, m, v, lr, beta1, beta2, foreach=False):
    p = torch.nn.Parameter(p)
    p.grad = g
    optimizer = torch.optim.AdamW([p], lr, (beta1, beta2), foreach=foreach)
    optimizer.state[p] = {"step": torch.tensor(2.0), "exp_avg": m, "exp_avg_sq": v}
    optimizer.step()
    return p, m, v


def fused_adamw(step):
    def kernel(p, g, m, v, *numbers):
        lr, beta1, beta2 = map(torch.tensor, numbers[:3])
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        update = m / (1 - beta1**step) / ((v / (1 - beta2**step)).sqrt() + 1e-8)
        return p * (1 - lr * 0.01) - lr * update, m, v

    return kernel


@pytest.mark.parametrize("foreach", [False, True])
def test_a_kernel_may_do_in_f32_what_an_optimizer_does_in_python(foreach):
    p, g, m, v = (rows(34, torch.float32, seed) for seed in range(4))
    inputs = p, g, m, v * v * 1e-3, 1e-3, 0.9, 0.999, foreach
    assert_inside(ranges_of(adamw, *inputs), fused_adamw(3)(*inputs))
    assert count_outside(adamw, fused_adamw(2), *inputs)


def written_attention(q, k, v):
    return (q.float() @ k.float().mT / 4).softmax(-1).to(v.dtype) @ v


@pytest.mark.parametrize("reference", [F.scaled_dot_product_attention, written_attention])
def test_attention_may_round_its_weights_before_they_are_normalized(reference):
    def flash(q, k, v, scale=0.25):
        scores = q.float() @ k.float().mT * scale
        weights = (scores - scores.amax(-1, True)).exp()
        return (weights.to(v.dtype).float() @ v.float() / weights.sum(-1, True)).to(v.dtype)

    inputs = [
        normal(2, 64, count, 16, dtype=torch.bfloat16, seed=seed) for seed, count in enumerate((9, 3, 3))
    ]
    assert not count_outside(reference, flash, *inputs)
    assert count_outside(reference, lambda *qkv: flash(*qkv, scale=0.26), *inputs)


@pytest.mark.parametrize("dtype", FLOATS)
def test_attentions_backward_pass_may_start_from_its_stored_output(dtype):
    def gradients(q, k, v, g, scale=None):
        inputs = [t.requires_grad_() for t in (q, k, v)]
        return torch.autograd.grad(F.scaled_dot_product_attention(*inputs, scale=scale), inputs, g)

    q, k, v, g = (normal(1, 32, 3, 8, dtype=dtype, seed=seed) for seed in range(4))
    inputs = q, k, (v + 30).round(), g.sign()
    assert not count_outside(gradients, gradients, *inputs)
    assert count_outside(gradients, lambda *given: gradients(*given, scale=0.4), *inputs)
