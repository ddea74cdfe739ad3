"""Strided layouts, preconditions for each tensor and in-place calls, from Python."""

import json
from pathlib import Path

import numpy as np
import pytest

import lastbit
from lastbit._arrays import Spec, arrays_named

SMALL = {"batch": range(4), "rows": range(7), "cols": range(12), "cases": 150}
MX = {"rows": range(1, 6), "cols": range(1, 130), "cases": 100}
SOFTMAX = SMALL | {"empty_row": "nan", "values": "moderate"}


def findings_of(*arguments, **options):
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(*arguments, **options)
    return [
        one | {fact["label"]: fact["text"] for fact in one["facts"]} for one in raised.value.report.findings
    ]


def with_strides(array, *strides):
    return np.lib.stride_tricks.as_strided(array, array.shape, strides)


def transpose(x, out_y):
    out_y[...] = x.swapaxes(1, 2)


def dequantize(q, scales):
    byte = scales.view(np.uint8)
    factor = np.where(byte == 255, np.nan, np.exp2(byte - 127.0))
    return (q.astype(np.float32) * factor[:, np.arange(q.shape[1]) // 32]).astype(np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return e / e.sum(-1, keepdims=True)


def softmax_in_place(x):
    x[...] = softmax(x)


@pytest.mark.parametrize("layouts", ["sliced", "strided", "column_major"])
def test_right_kernels_pass_with_any_strides(layouts):
    assert lastbit.check("transpose", transpose, layouts=layouts, **SMALL).refused == 0
    assert lastbit.check("mx_dequantize", dequantize, layouts=layouts, **MX).refused == 0


def test_an_ignored_batch_stride_is_caught_and_shrunk():
    def folds_the_batch(x, out_y):
        transpose(with_strides(x, x.shape[1] * x.strides[1], *x.strides[1:]), out_y)

    report = lastbit.check("transpose", folds_the_batch, **SMALL)
    assert (
        'Layouts not drawn: sliced, strided, column_major. To draw all, add layouts="strided"' in report.text
    )
    assert report.caveats == []
    finding = findings_of("transpose", folds_the_batch, layouts="sliced", **SMALL)[0]
    assert finding["case"].startswith("batch=2 rows=1 cols=1 ")
    assert finding["layout"] in (
        f"x is 2x1x1 with strides of {strides} elements" for strides in ((2, 1, 1), (1, 2, 1))
    )
    assert "an outer stride of its own in x" in finding["pattern"]


@pytest.mark.parametrize("layouts", ["strided", "column_major"])
def test_scales_that_are_taken_to_be_adjacent_are_caught_and_shrunk(layouts):
    def adjacent_scales(q, scales):
        return dequantize(q, with_strides(scales, scales.strides[0], 1))

    lastbit.check("mx_dequantize", adjacent_scales, layouts={"q": layouts}, **MX)
    finding = findings_of("mx_dequantize", adjacent_scales, layouts={"scales": layouts}, **MX)[0]
    assert "cols=33 " in finding["case"] and finding["layout"].startswith("scales is ")
    with pytest.raises(lastbit.Finding):
        lastbit.replay("lastbit-findings", adjacent_scales)
    lastbit.replay("lastbit-findings", dequantize)


def test_a_write_between_the_elements_is_caught():
    def clears_the_gaps(x, out_y):
        if out_y.size and out_y.shape[2] > 1 and out_y.strides[2] == 8:
            with_strides(out_y, *out_y.strides[:2], 4)[0, 0, 1] = 0
        transpose(x, out_y)

    finding = findings_of("transpose", clears_the_gaps, layouts="strided", **SMALL)[0]
    assert finding["headline"] == "write outside y" and "between the elements of y" in finding["where"]


def test_a_fault_of_strides_can_be_marked_as_known():
    def adjacent(x, out_y):
        transpose(with_strides(x, *x.strides[:2], 4) if x.strides[2] > 4 else x, out_y)

    findings_of("transpose", adjacent, layouts={"x": "strided"}, **SMALL)
    for path in Path("lastbit-findings").glob("*/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"known_failure": {"reason": "later"}}))
    assert "failed as known" in lastbit.check("transpose", adjacent, layouts={"x": "strided"}, **SMALL).text


def test_a_kernel_that_refuses_the_strides_asked_for_does_not_pass():
    def rows_only(x, out_y):
        if x.size and x.shape[2] > 1 and x.strides[2] != 4:
            raise lastbit.Unsupported("a row must be dense")
        transpose(x, out_y)

    lastbit.check("transpose", rows_only, layouts="sliced", **SMALL)
    with pytest.raises(
        lastbit.NotRun, match=r"every case with elements that are not adjacent .* x was refused"
    ):
        lastbit.check("transpose", rows_only, layouts="strided", **SMALL)


def test_each_tensor_has_its_own_preconditions():
    def fussy(q, scales):
        assert scales.flags.c_contiguous and (q.astype(np.float32) > 0).all()
        return dequantize(q, scales)

    stated = {"values": {"q": ["finite", "positive"]}, "layouts": {"q": "strided", "scales": "contiguous"}}
    assert "values=q=finite,positive" in lastbit.check("mx_dequantize", fussy, **stated, **MX).text

    def finite_scales(q, scales):
        assert (scales.view(np.uint8) != 255).all()
        return fussy(q, scales)

    assert "q[0, 0] = 0x38 (1)" in str(findings_of("mx_dequantize", finite_scales, **stated, **MX))
    with pytest.raises(ValueError, match="names 'x', which is no tensor of mx_dequantize"):
        lastbit.check("mx_dequantize", fussy, layouts={"x": "strided"})


@pytest.mark.parametrize("layouts", ["any", "strided"])
def test_a_right_kernel_passes_in_place(layouts):
    def returns_it(x):
        softmax_in_place(x)
        return x

    for kernel in (softmax_in_place, returns_it):
        lastbit.check("softmax", kernel, in_place={"y": "x"}, layouts=layouts, **SOFTMAX)


def test_a_write_to_the_input_hints_at_in_place():
    def unannounced(x):
        softmax_in_place(x)
        return x

    finding = findings_of("softmax", unannounced, **SOFTMAX)[0]
    assert finding["headline"] == "write to the input x" and 'in_place={"y": "x"}' in finding["hint"]
    lastbit.check("softmax", unannounced, in_place={"y": "x"}, **SOFTMAX)


def test_a_result_in_other_memory_is_not_in_place():
    assert "y is not in place" in findings_of("softmax", softmax, in_place={"y": "x"}, **SOFTMAX)[0]["cause"]


def test_a_tuner_that_does_not_restore_its_input_is_caught():
    def tuned(x, restores, seen):
        if x.shape not in seen:
            seen.add(x.shape)
            before = x.copy()
            softmax_in_place(x)
            if restores:
                x[...] = before
        softmax_in_place(x)

    shapes = set()
    lastbit.check("softmax", lambda x: tuned(x, True, shapes), in_place={"y": "x"}, **SOFTMAX)
    finding = findings_of("softmax", lambda x: tuned(x, False, shapes), in_place={"y": "x"}, **SOFTMAX)[0]
    assert finding["headline"] == "wrong value in y" and "in_place={'y': 'x'}" in finding["replay"]


def test_in_place_needs_elements_of_one_width():
    with pytest.raises(ValueError, match=r"y \(.* of bf16\) cannot be in place of x \(.* of f32\)"):
        lastbit.check("softmax", softmax_in_place, to="bf16", in_place={"y": "x"})


def test_tensors_of_pytorch_have_the_drawn_strides():
    pytest.importorskip("torch")

    def right(x, out_y):
        out_y.copy_(x.transpose(1, 2))

    def adjacent(x, out_y):
        right(x.as_strided(x.shape, (*x.stride()[:2], min(x.stride(2), 1))), out_y)

    lastbit.check("transpose", right, framework="torch", layouts="strided", **SMALL)
    finding = findings_of("transpose", adjacent, framework="torch", layouts="strided", **SMALL)[0]
    assert finding["layout"].startswith("x is 1x1x2 with strides of")
    in_place = {"framework": "torch", "layouts": "strided", "in_place": {"y": "x"}}
    lastbit.check("softmax", lambda x: x.copy_(x.softmax(-1)), **in_place, **SOFTMAX)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
@pytest.mark.parametrize("format", ["int64", "bool"])
def test_six_dimensions_of_indexes_and_masks_are_viewed_and_stored(framework, format):
    pytest.importorskip(framework)
    arrays = arrays_named(framework)
    memory = (np.arange(2048) % 3 * -(2**40)).astype(format)
    wanted = memory[256:448].reshape(2, 2, 3, 2, 2, 4).transpose(3, 0, 5, 1, 4, 2)[:, :, ::2]
    spec = Spec("x", format, list(wanted.shape), True, True, False)
    view = arrays.view(spec, wanted.ctypes.data, wanted.strides)
    assert str(view.dtype).endswith(format) and view.tolist() == wanted.tolist()
    other = np.flip(wanted).copy()
    arrays.assign(view, other)
    assert wanted.tolist() == other.tolist()
