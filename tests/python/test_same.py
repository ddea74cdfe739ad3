"""lastbit.same holds a kernel to another's bits, and not to the reference."""

import ml_dtypes
import numpy as np
import pytest
from conftest import TO_BF16, to_bf16

import lastbit

SOFTMAX = {"dtype": "f32", "cases": 20, "rows": range(1, 4), "cols": range(1, 70), "values": "moderate"}


def softmax(x, order=1):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights[..., ::order].cumsum(-1)[..., -1:]


def backwards(x):
    return softmax(x, -1)


def truncates(x):
    return (x.view(np.uint32) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)


def finding_of_same(*arguments, **options):
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.same(*arguments, **options)
    return raised.value.report.findings[0]


def test_two_legal_orders_of_a_sum_differ():
    lastbit.check("softmax", backwards, **SOFTMAX)
    finding = finding_of_same("softmax", softmax, backwards, **SOFTMAX)
    assert finding["headline"] == "y differs from that of softmax"
    with pytest.raises(lastbit.Finding):
        eval(finding["replay"])


def test_two_kernels_that_are_wrong_alike_are_the_same():
    assert lastbit.same("cast", truncates, lambda x: truncates(x), **TO_BF16).passed == 40


def test_nans_are_equal_and_zeros_are_not():
    def with_other(x, where):
        y = to_bf16(x)
        y.view(np.uint16)[where(y)] ^= 0x8000
        return y

    lastbit.same("cast", to_bf16, lambda x: with_other(x, np.isnan), **TO_BF16)
    finding_of_same("cast", to_bf16, lambda x: with_other(x, lambda y: y == 0), **TO_BF16)


def test_open_elements_are_skipped():
    def padding_with(byte):
        def quantize(x):
            outputs = lastbit.run("mx_quantize", x, scale_layout="padded")
            outputs["scales_rows"].view(np.uint8)[-1, -1] = byte
            return outputs

        return quantize

    options = {"scale_layout": "padded", "rows": 1, "cols": 32, "cases": 3}
    with pytest.warns(lastbit.PartlyJudged):
        lastbit.same("mx_quantize", padding_with(0), padding_with(1), padding="any", **options)
    finding_of_same("mx_quantize", padding_with(0), padding_with(1), padding="zero", **options)


def test_a_fault_of_the_old_kernel_is_laid_to_it():
    def forgets(x):
        return np.empty(x.shape, ml_dtypes.bfloat16)

    assert "old kernel, forgets" in finding_of_same("cast", forgets, to_bf16, **TO_BF16)["headline"]
    assert "old kernel" not in finding_of_same("cast", to_bf16, forgets, **TO_BF16)["headline"]


def test_the_old_kernel_need_not_take_the_configs():
    def new(x, rounds):
        return to_bf16(x) if rounds else truncates(x)

    lastbit.same("cast", to_bf16, new, configs=[{"rounds": True}], **TO_BF16)
    finding_of_same("cast", to_bf16, new, configs=[{"rounds": True}, {"rounds": False}], **TO_BF16)
