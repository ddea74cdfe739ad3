"""dynamic_quantize on real files against NumPy's own f32 arithmetic, and what its presets report."""

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, bf16_under_each_amax, read_raw_safetensors
from safetensors.numpy import save_file

F32 = np.float32
E4M3 = ml_dtypes.float8_e4m3fn
RNG = np.random.default_rng(0)
X = (RNG.standard_normal((130, 300)) * np.exp(RNG.standard_normal((130, 1)) * 4)).astype(ml_dtypes.bfloat16)
MUTANTS = BUILD / "mutants/dynamic_quantize"


@pytest.fixture(params=["ref", "emu", "emu64"])
def quantize(lastbit, request):
    def outputs(*settings, **inputs):
        save_file(inputs, "in.safetensors")
        given = [word for name in inputs for word in ("--input", f"{name}=in.safetensors:{name}")]
        lastbit(
            "run",
            "dynamic_quantize",
            *settings,
            *given,
            "--backend",
            request.param,
            "--output",
            "out.safetensors",
        )
        return {name: entry[1:] for name, entry in read_raw_safetensors("out.safetensors").items()}

    return outputs


def stored(**arrays):
    return {name: (list(array.shape), array.tobytes()) for name, array in arrays.items()}


def group_amax(v, rows, cols):
    down = np.maximum.reduceat(np.abs(v), range(0, v.shape[0], rows), axis=0)
    return np.maximum.reduceat(down, range(0, v.shape[1], cols), axis=1)


def spread(per_group, rows, cols):
    return per_group.repeat(rows, 0).repeat(cols, 1)[: X.shape[0], : X.shape[1]]


def test_ck_smooths_and_truncates(quantize):
    smooth = np.linspace(1e-3, 0.5, 300, dtype=F32)
    v = X.astype(F32) * smooth
    scales = group_amax(v, 1, 300) / F32(127)
    assert quantize("preset=ck", x=X, smooth=smooth) == stored(q=(v / scales).astype(np.int8), scales=scales)


def test_vllm_int8_multiplies_by_the_inverse(quantize):
    v = X.astype(F32)
    amax = group_amax(v, 1, 300)
    q = np.rint(v * (F32(127) / amax)).astype(np.int8)
    assert quantize("preset=vllm-int8", x=X) == stored(q=q, scales=amax / F32(127))


def test_vllm_fp8_floors_its_scale(quantize):
    v = X.astype(F32)
    floor = F32(1) / F32(512 * 448)
    scales = np.maximum(group_amax(v, 1, 300) / F32(448), floor)
    assert (scales == floor).any()
    assert quantize("preset=vllm-fp8", x=X) == stored(q=(v / scales).astype(E4M3), scales=scales)


@pytest.mark.parametrize(("rows", "cols"), [(1, 128), (128, 1), (128, 128)])
@pytest.mark.parametrize("pow2", [0, 1])
def test_deepgemm_by_token_channel_and_block(quantize, rows, cols, pow2):
    v = X.astype(F32)
    scales = np.maximum(group_amax(v, rows, cols), F32(1e-4)) / F32(448)
    if pow2:
        scales = np.exp2(np.ceil(np.log2(scales.astype(np.float64)))).astype(F32)
    q = (v * spread(F32(1) / scales, rows, cols)).astype(E4M3)
    got = quantize("preset=deepgemm", f"group_rows={rows}", f"group={cols}", f"pow2={pow2}", x=X)
    assert got == stored(q=q, scales=scales)


def test_one_bf16_scale_for_the_tensor(quantize):
    v = X.astype(F32)
    scale = group_amax(v, 130, 300) * (F32(1) / F32(57344))
    got = quantize("to=e5m2", "group_rows=0", "scale_by=reciprocal", "scale_type=bf16", x=X)
    assert got == stored(q=(v / scale).astype(ml_dtypes.float8_e5m2), scales=scale.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("exponent", [-70, 0, 119])
def test_int8_divides_exactly_for_every_pair_of_bf16(quantize, exponent):
    x = bf16_under_each_amax([exponent])
    v = x.astype(F32)
    scales = v[:, :1] / F32(127)
    q = np.rint(v / scales).astype(np.int8)
    assert (q != np.rint(v.astype(np.float64) * (F32(1) / scales))).any(), "a reciprocal would do"
    assert quantize(x=x) == stored(q=q, scales=scales)


def test_qmax_must_fit_the_format(lastbit):
    result = lastbit("check", "dynamic_quantize", "to=int8", "qmax=128", status=2)
    assert "qmax=128 is more than int8 can hold" in result.stderr
    assert "qmax cannot be '0'" in lastbit("check", "dynamic_quantize", "qmax=0", status=2).stderr


def check_mutant(lastbit, name, *settings, status=1):
    plugin = MUTANTS / f"{name}.so"
    return lastbit(
        "check", "dynamic_quantize", *settings, "--plugin", plugin, "--cases", 200, status=status
    ).stdout


def test_a_known_deviation_is_a_finding_that_says_so(lastbit):
    assert "turns NaN into +M" in check_mutant(lastbit, "clamp_turns_nan_into_max", "preset=vllm-fp8")


def test_another_fault_is_not_blamed_on_the_library(lastbit):
    report = check_mutant(lastbit, "divides_by_reciprocal_alone", "preset=vllm-fp8", "math=exact")
    assert "wrong value in q" in report
    assert "vLLM" not in report


def test_fast_math_accepts_a_reciprocal_but_not_a_truncation(lastbit):
    check_mutant(lastbit, "divides_by_reciprocal_alone", "math=fast", status=0)
    assert "wrong value in q" in check_mutant(lastbit, "int8_truncates", "math=fast")
