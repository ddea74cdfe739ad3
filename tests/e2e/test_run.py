"""`lastbit run` on files that the real libraries wrote, read back with them, and compared with ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from conftest import read_raw_safetensors
from safetensors.numpy import save_file

X = (np.random.default_rng(0).standard_normal((6, 5, 70)) * 3).astype(np.float32)


@pytest.fixture
def run(lastbit):
    def outputs(*arguments):
        lastbit("run", *arguments, "--output", "out.safetensors")
        return read_raw_safetensors("out.safetensors")

    return outputs


@pytest.mark.parametrize("backend", ["ref", "emu", "emu64"])
@pytest.mark.parametrize(
    ("to", "stored_as", "theirs"),
    [
        ("e4m3", "F8_E4M3", ml_dtypes.float8_e4m3fn),
        ("e5m2", "F8_E5M2", ml_dtypes.float8_e5m2),
        ("e4m3fnuz", "F8_E4M3FNUZ", ml_dtypes.float8_e4m3fnuz),
        ("e3m2", "U8", ml_dtypes.float6_e3m2fn),
        ("bf16", "BF16", ml_dtypes.bfloat16),
        ("f16", "F16", np.float16),
    ],
)
def test_cast_agrees_with_ml_dtypes(run, backend, to, stored_as, theirs):
    save_file({"w": X}, "in.safetensors")
    outputs = run("cast", f"to={to}", "--input", "in.safetensors", "--backend", backend)
    assert outputs == {"y": (stored_as, [30, 70], X.astype(theirs).tobytes())}


def test_mx_quantize_agrees_with_numpy(run):
    x = X.reshape(30, 70).astype(ml_dtypes.bfloat16)
    save_file({"w": x, "other": X}, "in.safetensors")
    blocks = np.pad(x.astype(np.float64), ((0, 0), (0, 26))).reshape(30, 3, 32)
    exponents = np.floor(np.log2(np.abs(blocks).max(2, keepdims=True))) - 8
    q = np.clip(blocks / 2**exponents, -448, 448).reshape(30, 96)[:, :70].astype(ml_dtypes.float8_e4m3fn)
    assert run("mx_quantize", "rule=floor", "--input", "x=in.safetensors:w") == {
        "q_rows": ("F8_E4M3", [30, 70], q.tobytes()),
        "scales_rows": ("F8_E8M0", [30, 3], (exponents + 127).astype(np.uint8).tobytes()),
    }


def test_fp4_goes_out_and_back_with_an_odd_row(run):
    x = np.array([[0.5, -6, 1.5], [2, 100, -0.0]], np.float32)
    np.save("x.npy", x)
    assert run("cast", "to=e2m1", "--input", "x.npy") == {
        "y": ("U8", [2, 2], bytes([0xF1, 0x03, 0x74, 0x08]))
    }
    np.save("q.npy", np.array([[0xF1, 0x03], [0x74, 0x08]], np.uint8))
    assert run("cast", "dtype=e2m1", "cols=3", "--input", "q.npy")["y"] == (
        "F32",
        [2, 3],
        x.clip(-6, 6).tobytes(),
    )
    assert run("cast", "dtype=e2m1", "--input", "q.npy")["y"][1] == [2, 4]


@pytest.mark.parametrize(
    ("shape", "scales"), [((), [1, 1]), ((33,), [1, 2]), ((0, 64), [0, 2]), ((5, 0), [5, 0])]
)
def test_scalars_vectors_and_empty_tensors(run, shape, scales):
    save_file({"w": np.ones(shape, np.float16)}, "in.safetensors", metadata={"format": "pt"})
    _, got_shape, data = run("mx_quantize", "--input", "in.safetensors", "--backend", "emu")["scales_rows"]
    assert (got_shape, data) == (scales, bytes([119] * (scales[0] * scales[1])))
