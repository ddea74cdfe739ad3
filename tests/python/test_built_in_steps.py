"""lastbit.ref: a built-in op as a step of a user's reference."""

import math

import numpy as np
import pytest
from on_ranges import FORMAT_OF, Range, Reference, assert_inside, is_outside, normal, rows, torch

import lastbit
from lastbit._ranges import ReferenceFault

QUANTIZERS = [
    ("mx_quantize", {}),
    ("mx_quantize", {"to": "e2m1", "rule": "floor", "axis": "both", "scale_layout": "swizzled"}),
    ("mx_quantize", {"to": "e3m2", "rule": "even", "nonfinite": "skip", "zero_scale": "one"}),
    ("dynamic_quantize", {}),
    ("dynamic_quantize", {"to": "e4m3", "group": 32, "pow2": True, "amax_floor": 1e-4}),
    (
        "dynamic_quantize",
        {"to": "e5m2", "group_rows": 5, "group": 16, "scale_type": "bf16", "apply": "inverse"},
    ),
    ("nvfp4_quantize", {"tensor_scale": 0.01, "scale_layout": "padded"}),
    ("cast", {"to": "e4m3", "overflow": "special"}),
    ("cast", {"to": "e8m0", "round": "down"}),
]


def rms_norm(x):
    h = x.float()
    return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)


def other_rms_norm(x):
    return x.float() / (x.float().square().flip(-1).sum(-1, keepdim=True) / x.shape[-1] + 1e-6).sqrt()


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def judged(reference, x, results, knows_scales=True):
    """The outputs of the reference, for a kernel that returned `results`."""
    got = {f"y{i}": t for i, t in enumerate(results)}
    returns = {name: FORMAT_OF[t.dtype] for name, t in got.items()}
    outcome = Reference(reference).run({"x": x}, returns, got=got if knows_scales else None)
    return list(outcome.outputs.values())


def count_wrong(reference, x, results, **options):
    pairs = zip(judged(reference, x, results, **options), results, strict=True)
    return [int(is_outside(output, result).sum()) for output, result in pairs]


@pytest.mark.parametrize(("op", "parameters"), QUANTIZERS)
def test_a_fused_norm_and_quantizer_passes_and_a_wrong_norm_does_not(op, parameters):
    def quantize(h):
        return getattr(lastbit.ref, op)(h, **parameters)

    for width in (1, 33, 130):
        x = rows(width, torch.bfloat16)
        x[14, 0], x[15, -1] = math.nan, math.inf
        for rounded in (torch.float32, torch.bfloat16):
            results = as_list(quantize(other_rms_norm(x).to(rounded)))
            for knows_scales in (True, False):
                assert_inside(
                    judged(lambda x: quantize(rms_norm(x).to(x.dtype)), x, results, knows_scales), results
                )
    wrong = as_list(quantize(rms_norm(x) * 1.02))
    assert sum(count_wrong(lambda x: quantize(rms_norm(x)), x, wrong)) > 0


def on_the_edge(x):
    """Its largest magnitude is within a rounding of 448, where MX's scale steps from 1 to 2."""
    q, scales = lastbit.ref.mx_quantize(x / 3)
    return q.view(2, 16), scales.view(torch.uint8).flatten()


def test_codes_must_go_with_the_scale_that_the_kernel_returned():
    x = 3 * torch.linspace(100, 448, 32)[None]
    low, high = on_the_edge(x), on_the_edge(x * (1 + 2**-22))
    assert (low[1].item(), high[1].item()) == (127, 128)
    assert count_wrong(on_the_edge, x, low) == count_wrong(on_the_edge, x, high) == [0, 0]
    assert (
        count_wrong(on_the_edge, x, [low[0], high[1]])
        == count_wrong(on_the_edge, x, [high[0], low[1]])
        == [32, 0]
    )
    assert count_wrong(on_the_edge, x, [low[0], high[1]], knows_scales=False) == [0, 0]
    assert count_wrong(on_the_edge, x, [high[0], high[1] + 1]) == [0, 1]


def test_a_scale_between_two_legal_powers_of_two_is_wrong():
    def reference(x):
        return lastbit.ref.dynamic_quantize(x / 3, pow2=True)

    x = torch.tensor([[3 * 127.0]])
    for scale, is_wrong in ((1.0, 0), (2.0, 0), (1.5, 1)):
        results = [(x / 3 / scale).round().to(torch.int8), torch.tensor([[scale]])]
        assert count_wrong(reference, x, results)[1] == is_wrong


def test_what_the_reference_writes_over_the_codes_stays():
    def reference(x):
        q, scales = lastbit.ref.dynamic_quantize(x / 3)
        q[0] = 7
        return q, scales

    x = normal(2, 8)
    assert count_wrong(reference, x, list(reference(x))) == [0, 0]


def test_further_inputs_may_be_ranges_and_matrices_may_come_in_batches():
    def reference(x):
        h = rms_norm(x)
        q, scales = lastbit.ref.dynamic_quantize(h, smooth=h[0, 0], group_rows=2, batched=True)
        return q, scales, *lastbit.ref.nvfp4_quantize(h, h.abs().amax() / 2688)

    x = normal(2, 3, 40)
    results = list(reference(x))
    outputs = judged(reference, x, results)
    assert_inside(outputs, results)
    for codes in (outputs[0], outputs[2]):
        assert np.mean(Range(codes.ranges).is_decided()) > 0.9


def test_any_other_op_takes_exact_inputs_only():
    x = normal(3, 5)
    assert count_wrong(lambda x: lastbit.ref.transpose(x), x, [x.T]) == [0]
    assert count_wrong(lambda x: lastbit.ref.transpose(x), x, [x.T * (1 + 2**-23)]) == [15]
    for step, message in [
        (lambda x: lastbit.ref.transpose(x / 3), "needs exact inputs.*in PyTorch"),
        (lambda x: lastbit.ref.dynamic_quantize(x / 3, math="exact"), 'Leave out math="exact"'),
        (lambda x: lastbit.ref.softmax(x), "has no ranges"),
    ]:
        with pytest.raises(ReferenceFault, match=message):
            judged(step, x, [x])
    with pytest.raises(ValueError, match="does not take act"):
        judged(lambda x: lastbit.ref.mx_quantize(x, act="gelu"), x, [x])
    with pytest.raises(AttributeError, match="mx_quantize"):
        lastbit.ref.mx_quantise(x)


@pytest.mark.parametrize(
    ("op", "parameters", "q", "scales"),
    [
        ("mx_quantize", {"to": "e2m1"}, "e2m1[M, N]", "e8m0[M, ceil(N/32)]"),
        ("dynamic_quantize", {"to": "e4m3"}, "e4m3[M, N]", "f32[M, 1]"),
        ("nvfp4_quantize", {"tensor_scale": 0.01}, "e2m1[M, N]", "e4m3[M, ceil(N/16)]"),
    ],
)
def test_a_check_passes_an_honest_fused_kernel_and_catches_one_that_drops_a_term(op, parameters, q, scales):
    def fused(x):
        return getattr(lastbit.ref, op)(rms_norm(x), **parameters)

    def honest(x):
        return tuple(lastbit.run(op, other_rms_norm(x), **parameters).values())

    def drops_a_term(x):
        squares = x.float().square()[:, :-1].sum(-1, keepdim=True)
        h = x.float() * torch.rsqrt(squares / x.shape[-1] + 1e-6)
        return tuple(lastbit.run(op, h, **parameters).values())

    defined = lastbit.op(fused, x="bf16[M, N]", returns={"q": q, "scales": scales})
    options = {"M": range(1, 9), "N": range(1, 200), "framework": "torch", "cases": 40, "draw_seed": 1}
    lastbit.check(defined, honest, **options)
    with pytest.raises(lastbit.Finding):
        lastbit.check(defined, drops_a_term, **options)
