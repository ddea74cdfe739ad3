"""mx_quantize's fused forms and mx_dequantize through the command line, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, read_raw_safetensors

X, GRAD = np.random.default_rng(0).integers(-7, 8, (2, 40, 70)).astype(np.float32)


def run(lastbit, *arguments, output="out.safetensors"):
    lastbit("run", *arguments, "--output", output, "--backend", "emu")
    return read_raw_safetensors(output)


@pytest.mark.parametrize("axis", ["rows", "cols"])
@pytest.mark.parametrize("layout", ["plain", "padded", "swizzled"])
def test_small_integers_survive_a_round_trip(lastbit, axis, layout):
    np.save("x.npy", X)
    settings = [f"axis={axis}", f"scale_layout={layout}"]
    run(lastbit, "mx_quantize", *settings, "--input", "x.npy", output="q.safetensors")
    inputs = ["--input", f"q.safetensors:q_{axis}", "--input", f"scales=q.safetensors:scales_{axis}"]
    y = run(lastbit, "mx_dequantize", "to=bf16", *settings, *inputs)["y"]
    assert y == ("BF16", [40, 70], X.astype(ml_dtypes.bfloat16).tobytes())


def test_backward_with_dbias_and_amax(lastbit):
    np.save("x.npy", X)
    np.save("grad.npy", GRAD)
    settings = ["preset=te", "axis=both", "act=srelu", "backward=1", "dbias=1", "amax=1"]
    outputs = run(lastbit, "mx_quantize", *settings, "--input", "x.npy", "--input", "grad=grad.npy")
    v = GRAD * np.maximum(2 * X, 0)
    assert np.array_equal(np.frombuffer(outputs["dbias"][2], np.float32), v.sum(0))
    assert outputs["amax"] == ("F32", [1], np.abs(v).max().tobytes())
    assert (outputs["scales_rows"][1], outputs["scales_cols"][1]) == ([128, 4], [4, 128])


def test_noop_counts_when_it_is_given(lastbit):
    np.save("x.npy", X)
    np.save("one.npy", np.float32(1))
    assert not any(run(lastbit, "mx_quantize", "--input", "x.npy", "--input", "noop=one.npy")["q_rows"][2])


def test_a_missing_gradient_is_named(lastbit):
    np.save("x.npy", X)
    result = lastbit("run", "mx_quantize", "backward=1", "--input", "x.npy", "--output", "out", status=2)
    assert "the input grad is missing" in result.stderr


def check_mutant(lastbit, name, *settings, status=1):
    plugin = BUILD / f"mutants/mx_quantize/{name}.so"
    return lastbit(
        "check",
        "mx_quantize",
        *settings,
        "--plugin",
        plugin,
        "--backend",
        "emu",
        "--cases",
        300,
        status=status,
    ).stdout


def test_a_known_deviation_of_a_preset_is_named(lastbit):
    output = check_mutant(lastbit, "reciprocal_of_254_by_shift", "preset=te", "act=none", "axis=cols")
    assert "known     TransformerEngine 2.6 to 2.12" in output


def test_padding_any_accepts_a_kernel_that_leaves_it(lastbit):
    check_mutant(lastbit, "padding_left_unwritten", "padding=any", status=0)


def test_fast_ranges_reject_a_wrong_activation(lastbit):
    assert "math=fast" in check_mutant(lastbit, "gelu_without_its_cubic_term", "act=gelu", "math=fast")
