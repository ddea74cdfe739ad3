"""A step of AdamW, in place."""

import triton
import triton.language as tl

import lastbit


def adamw(param, grad, m, v, step, lr, beta1, beta2, eps, decay):
    param.mul_(1 - lr * decay)
    m.lerp_(grad, 1 - beta1)
    v.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    param.addcdiv_(m, v.sqrt() / (1 - beta2**step) ** 0.5 + eps, value=-lr / (1 - beta1**step))


def squares(rng, shape):
    """Those of real gradients are far smaller than the values that lastbit draws."""
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-8, 2, shape)) ** 2


OP = lastbit.op(
    adamw,
    param="f32[N]",
    grad="f32[N]",
    m="f32[N]",
    v=lastbit.Input("f32[N]", fill=squares),
    step=[1, 2, 1000],
    lr=1e-2,
    beta1=0.9,
    beta2=[0.95, 0.999],
    eps=1e-8,
    decay=0.1,
    returns={"param": "f32[N]", "m": "f32[N]", "v": "f32[N]"},
)


@triton.jit(do_not_specialize=["N"])
def kernel(param, grad, m, v, N, lr, beta1, beta2, eps, decay, bias1, bias2, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    p, g = tl.load(param + at, at < N), tl.load(grad + at, at < N)
    mean = beta1 * tl.load(m + at, at < N) + (1 - beta1) * g
    square = beta2 * tl.load(v + at, at < N) + (1 - beta2) * g * g
    update = lr * mean / bias1 / (tl.sqrt(square / bias2) + eps)
    tl.store(param + at, p * (1 - lr * decay) - update, at < N)
    tl.store(m + at, mean, at < N)
    tl.store(v + at, square, at < N)


def launch(param, grad, m, v, step, lr, beta1, beta2, eps, decay, N):
    biases = 1 - beta1**step, 1 - beta2**step
    kernel[(triton.cdiv(N, 256),)](param, grad, m, v, N, lr, beta1, beta2, eps, decay, *biases, BLOCK=256)


def test_adamw():
    takes = {"N": range(1, 1025), "layouts": "contiguous"}
    lastbit.check(OP, launch, **takes, framework="torch", device="ptx", cases=100)
