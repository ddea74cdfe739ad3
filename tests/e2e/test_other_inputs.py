"""Inputs beside the main one, results read back with NumPy, and files that must not be written over."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from conftest import ROOT, read_raw_safetensors
from safetensors.numpy import save_file

RUN = ["run", "nvfp4_quantize", "--backend", "ref", "--output", "out.safetensors"]


@pytest.fixture
def x(lastbit):
    x = np.random.default_rng(0).standard_normal((3, 47), np.float32)
    np.save("x.npy", x)
    np.save("scale.npy", np.float32(0.001))
    save_file({"x": x, "tensor_scale": np.float32([0.001])}, "both.safetensors")
    return x


def quantized(lastbit, *inputs):
    lastbit(*RUN, *(word for given in inputs for word in ("--input", given)))
    return read_raw_safetensors("out.safetensors")


@pytest.mark.parametrize("inputs", ["x.npy tensor_scale=0.001", "both.safetensors:x", "both.safetensors"])
def test_each_way_to_give_a_scale_agrees_with_a_file(lastbit, x, inputs):
    assert quantized(lastbit, *inputs.split()) == quantized(lastbit, "x.npy", "tensor_scale=scale.npy")


def test_a_named_input_beats_the_one_in_the_file(lastbit, x):
    named = quantized(lastbit, "both.safetensors", "tensor_scale=2")
    assert named == quantized(lastbit, "x.npy", "tensor_scale=2") != quantized(lastbit, "both.safetensors")


def test_check_does_not_take_the_scale_for_a_main_input(lastbit, x):
    output = lastbit("check", "nvfp4_quantize", "--input", "both.safetensors", "--backend", "emu").stdout
    assert output.endswith("PASS: 1 case passed, 0 failed\n")
    assert "Not run" not in output and "variants" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nvfp4_quantize tensor_scale=0.001", "tensor_scale is an input of nvfp4_quantize"),
        ("mx_quantize grad=x.npy", "grad is an input of mx_quantize"),
        ("nvfp4_quantize", "the input tensor_scale is missing. Give it as --input tensor_scale=FILE or"),
        ("nvfp4_quantize --input tensor_scale=f64.npy", "tensor_scale must be of type f32 here, and f64.npy"),
        ("nvfp4_quantize --input tensor_scale=1e50", "tensor_scale is of type f32, which cannot hold 1e50"),
        ("nvfp4_quantize --input x=1", "the input x must be a file"),
        ("dynamic_quantize --input smooth=2", "smooth must be 47 here, and 2 is one number"),
        ("pack_scales_grouped --input ks=1.5", "ks is of type int32, which cannot hold 1.5"),
    ],
)
def test_an_error_starts_with_the_input_at_fault(lastbit, x, arguments, message):
    np.save("f64.npy", 0.001)
    command = ["run", *arguments.split(), "--input", "x.npy", "--output", "out.safetensors"]
    assert lastbit(*command, status=2).stderr.startswith(f"lastbit: {message}")


def test_numpy_reads_fp8_and_fp4_results(lastbit, x):
    np.save("scale.npy", np.float32(abs(x).max() / 2688))
    summary = lastbit(*RUN, "--input", "x.npy", "--input", "tensor_scale=scale.npy").stdout
    assert "q, 3x47 of e2m1, packed as 3x24 of U8\n" in summary

    stored = dict(safetensors.deserialize(Path("out.safetensors").read_bytes()))

    def read(name, dtype):
        return np.frombuffer(stored[name]["data"], dtype).reshape(stored[name]["shape"])

    scales = read("scales", ml_dtypes.float8_e4m3fn).astype(np.float32)
    pairs = read("q", np.uint8)  # Two codes to a byte, the even column in the low half.
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(len(pairs), -1)[:, : x.shape[1]]
    q = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)

    step = scales.repeat(16, 1)[:, :47] * np.load("scale.npy")
    assert (np.abs(q * step - x) <= step).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run cast --input both.safetensors:x --output ./both.safetensors", "would replace"),
        ("run cast --input both.safetensors:x --output link.safetensors", "would replace"),
        ("run cast --input .:x --output both.safetensors", "would replace"),
        ("run cast --input x.npy --output out.npy", "run writes safetensors"),
        ("run cast --input x.npy --output out.NPZ", "run writes safetensors"),
        ("check cast --input x.npy --got scale.npy --junit scale.npy", "would replace"),
        ("check cast --plugin x.npy --json x.npy", "would replace"),
        ("check cast --html same --json ./same", "--json and --html both name"),
        ("replay . --json case.json", "would replace"),
        ("shrink case.json rows=1 --html case.json", "would replace"),
    ],
)
def test_no_output_replaces_an_input_or_another_output(lastbit, x, arguments, message):
    Path("case.json").write_bytes(min(ROOT.glob("corpus/cast/*.json")).read_bytes())
    if "link" in arguments:
        os.symlink("both.safetensors", "link.safetensors")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in lastbit(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_device_takes_several_reports(lastbit):
    lastbit("check", "cast", "--backend", "ref", "--cases", 1, "--json", os.devnull, "--junit", os.devnull)
