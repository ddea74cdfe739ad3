"""Recorded outputs, made here by NumPy and ml_dtypes, and large tensors that fail on a kernel."""

import os
import re
import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, read_json, read_raw_safetensors
from safetensors.numpy import save_file

X = np.random.default_rng(0).standard_normal((100, 256)).astype(np.float32)
MX = ["check", "mx_quantize", "--input", "x.npy", "--got", "got.safetensors"]


@pytest.fixture
def record(lastbit):
    """Records MX quantization by the floor rule, with one bit of q flipped at each of `wrong`."""
    np.save("x.npy", X)

    def save(*wrong):
        blocks = X.reshape(100, 8, 32)
        exponents = np.floor(np.log2(np.abs(blocks).max(2, keepdims=True))) - 8
        q = np.clip(blocks / 2**exponents, -448, 448).reshape(X.shape).astype(ml_dtypes.float8_e4m3fn)
        for place in wrong:
            q.view(np.uint8)[place] ^= 1
        save_file({"q_rows": q, "scales_rows": (exponents[..., 0] + 127).astype(np.uint8)}, "got.safetensors")

    return save


def test_a_right_dump_passes_and_says_what_it_lacks(lastbit, record):
    record()
    assert "not judged" not in lastbit(*MX, "rule=floor").stdout
    text = lastbit(*MX[:-1], "q_rows=got.safetensors:q_rows", "rule=floor").stdout
    assert re.search("not judged.*scales_rows", text)


def test_a_wrong_element_is_cut_out_with_its_block(lastbit, record):
    record((77, 200))
    text = lastbit(*MX, "rule=floor", "--json", "r.json", status=1).stdout
    assert "first at q_rows[77, 200]" in text
    assert "32 of the 25,600 values of x remain" in text
    assert "matches" not in text

    (finding,) = read_json("r.json")["findings"]
    saved = read_raw_safetensors(Path(finding["case"]).with_suffix(".input.safetensors"))
    assert saved["x"][2] == X[77, 192:224].tobytes()
    assert "q_rows[0, 8]" in lastbit(*shlex.split(finding["replay"])[1:], status=1).stdout
    lastbit("replay", finding["case"], "--backend", "emu")


def test_another_convention_is_named_only_if_it_explains_all(lastbit, record):
    record()
    assert "this dump matches `rule=floor`" in lastbit(*MX, status=1).stdout
    record((99, 255))
    assert "matches" not in lastbit(*MX, status=1).stdout


def test_a_cut_keeps_what_the_result_depends_on(lastbit):
    y = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    np.savez("dump.npz", x=X, y=y)
    command = ["check", "softmax", "--input", "dump.npz:x", "--got", "dump.npz"]
    lastbit(*command)
    y[50, 3] *= 1.01
    np.savez("dump.npz", x=X, y=y)
    assert "batch=1 rows=1 cols=256" in lastbit(*command, status=1).stdout


def test_the_type_of_an_output_sets_its_parameter(lastbit, record):
    np.save("y.npy", X.astype(ml_dtypes.bfloat16))
    lastbit("check", "cast", "--input", "x.npy", "--got", "y.npy")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--got y=x.npy", "has no output 'y' with these parameters. Its outputs: q_rows, scales_rows"),
        ("--got scales_rows=got.safetensors:q_rows", "scales_rows must be of type e8m0"),
        ("--got got.safetensors scale_layout=padded", "scales_rows must be 128x8"),
        ("--got got.safetensors rule=floor,ceil", "give one value for rule"),
        ("--got got.safetensors --got got.safetensors", "is given twice"),
        ("--got got.safetensors --backend emu", "no kernel runs"),
    ],
)
def test_refused(lastbit, record, arguments, words):
    record()
    assert words in lastbit(*MX[:-2], *arguments.split(), status=2).stderr


def test_a_large_tensor_shrinks_and_the_report_counts_what_is_left(lastbit):
    x = np.tile(X, (30, 1))
    x[2500, 100] = 1000
    np.save("x.npy", x)
    kernel = os.environ | {"BUILT_IN": "overflow=special"}
    plugin = ["--plugin", BUILD / "plugins/built_in.so"]
    text = lastbit("check", "cast", "--input", "x.npy", *plugin, env=kernel, status=1).stdout
    assert "rows=1 cols=1 " in text
    assert "this case has 1 non-zero element, and keeps none of the 768,000 values given" in text
    assert "this kernel matches `overflow=special`" in text
