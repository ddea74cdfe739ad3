"""A preset passes its library or names the deviation, and blames the library for nothing else."""

import ml_dtypes
import numpy as np
import pytest

import lastbit

F32 = np.float32
E4M3 = ml_dtypes.float8_e4m3fn
SMALL = {"rows": range(1, 5), "cols": range(1, 100), "cases": 150}
ONE_BLOCK = {**SMALL, "cols": 32}


def known_lines(op, kernel, **settings):
    """For each finding, what its `known` lines say."""
    with pytest.raises(lastbit.Finding) as raised:
        lastbit.check(op, kernel, **settings)
    findings = raised.value.report.findings
    return [" ".join(fact["text"] for fact in one["facts"] if fact["label"] == "known") for one in findings]


def reference(op, *inputs, **settings):
    return [np.array(output) for output in lastbit.run(op, *inputs, backend="ref", **settings).values()]


@pytest.mark.parametrize(
    ("op", "preset", "block"),
    [("mx_quantize", "te", 32), ("mx_quantize", "te-rocm", 32), ("nvfp4_quantize", "te", 16)],
)
def test_transformer_engine_leaves_padding_to_its_caller(op, preset, block):
    def quantize(x, *rest):
        q, scales = reference(op, x, *rest, preset=preset)
        scales.view(np.uint8)[len(x) :] = scales.view(np.uint8)[:, -(-x.shape[1] // block) :] = 0x55
        return q, scales

    lastbit.check(op, quantize, preset=preset, **SMALL)
    assert known_lines(op, quantize, preset=preset, padding="zero", **SMALL)


def test_composable_kernel_maps_the_maximum_to_that_of_its_format():
    def quantize(x):
        return reference("dynamic_quantize", x, to="e4m3", nonfinite="skip")

    lastbit.check("dynamic_quantize", quantize, preset="ck", to="e4m3", **SMALL)


def pack_unmasked(x):
    batch, rows, cols = x.shape
    bits = np.zeros((batch, -(-rows // 4) * 4, -(-cols // 4) * 4), np.uint32)
    bits[:, :rows, :cols] = x.view(np.uint32)
    words = bits[..., 0::4] >> 23 | bits[..., 1::4] >> 15 | bits[..., 2::4] >> 7 | bits[..., 3::4] << 1
    words[:, rows:] = 0x55
    return words.swapaxes(1, 2).view(np.int32)


def test_deepgemm_packs_only_powers_of_two():
    lastbit.check("pack_scales", pack_unmasked, preset="deepgemm", values="pow2", **SMALL)
    for known in known_lines("pack_scales", pack_unmasked, preset="deepgemm", **SMALL):
        assert "values=pow2" in known
    assert not any(known_lines("pack_scales", lambda x: ~pack_unmasked(x), preset="deepgemm", **SMALL))


def windowed(left, right):
    def softmax(x):
        rows, cols = x.shape[-2:]
        from_diagonal = np.arange(cols) - (np.arange(rows)[:, None] + cols - rows)
        scores = np.where((from_diagonal >= -left) & (from_diagonal <= right), x, F32("-inf"))
        return reference("softmax", scores)[0]

    return softmax


def test_flash_attention_limits_the_side_that_has_no_window():
    settings = {"preset": "flash-attention-2", "window_left": 1, "values": "moderate", "cases": 20}
    settings |= {"batch": 1, "rows": 12, "cols": 3}
    lastbit.check("softmax", windowed(1, 99), **settings)
    assert all(
        "limits the other to cols" in known for known in known_lines("softmax", windowed(1, 3), **settings)
    )
    assert not any(known_lines("softmax", windowed(0, 99), **{**settings, "window_right": 5}))


def torchao_to_mx(x, of_zeros=0.0):
    """Release 0.18's floor rule, for one block a row."""
    np.seterr(all="ignore")
    amax = np.abs(x).max(-1, keepdims=True)
    scale = np.where(np.isnan(amax), 255, np.maximum((amax.view(np.int32) >> 23 & 255) - 8, 0)).astype(
        np.int32
    )
    q = np.clip(x / np.maximum((scale << 23).view(F32), F32(2**-126)), -448, 448)
    q = np.where(amax == 0, q + F32(of_zeros) if of_zeros else q, q)
    return q.astype(E4M3), scale.astype(np.uint8).view(ml_dtypes.float8_e8m0fnu)


def test_each_fault_of_torchao_is_named():
    assert all(known_lines("mx_quantize", torchao_to_mx, preset="torchao", **ONE_BLOCK))


def test_torchao_is_not_blamed_for_nan_from_a_block_of_zeros():
    settings = {"preset": "torchao", "values": "moderate", **ONE_BLOCK}
    lastbit.check("mx_quantize", torchao_to_mx, **settings)
    assert not any(known_lines("mx_quantize", lambda x: torchao_to_mx(x, np.nan), **settings))


def beside_infinity(op, value, **settings):
    """The reference, but for the scale or lse of a row that holds +Inf."""

    def kernel(x, *rest):
        outputs = reference(op, x, *rest, **settings)
        outputs[1][np.isposinf(x).any(-1)] = value
        return outputs

    return kernel


@pytest.mark.parametrize(
    ("op", "preset", "theirs"),
    [
        ("dynamic_quantize", "deepgemm", np.inf),
        ("nvfp4_quantize", "torchao", 448),
        ("softmax", "pytorch", np.inf),
        ("softmax", "flash-attention-2", np.inf),
    ],
)
def test_a_deviation_explains_only_the_librarys_own_result(op, preset, theirs):
    settings = {"preset": preset, "values": "no_nan", **SMALL, "cols": 16}
    assert all(known_lines(op, beside_infinity(op, theirs, preset=preset), **settings))
    assert not any(known_lines(op, beside_infinity(op, 1, preset=preset), **settings))
