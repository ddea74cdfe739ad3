"""nvfp4_quantize through the command line: torchao's bytes, a round trip, and other people's kernels."""

import os
import re

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, ROOT, read_json, read_raw_safetensors

RECORDED = ROOT / "tests/vectors/torchao_blocks.safetensors"
MUTANTS = BUILD / "mutants/nvfp4_quantize"
BOX = ["--plugin", BUILD / "plugins/built_in.so"]


def run(lastbit, x, tensor_scale, *arguments):
    inputs = ["--input", x, "--input", f"tensor_scale={tensor_scale}"]
    lastbit("run", "nvfp4_quantize", *arguments, *inputs, "--output", "out.safetensors")
    return read_raw_safetensors("out.safetensors")


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_the_kernel_gives_torchaos_bytes(lastbit, dtype):
    name = f"nvfp4/{dtype}"
    ours = run(lastbit, f"{RECORDED}:{name}/x", f"{RECORDED}:{name}/tensor_scale", "--backend", "emu")
    theirs = read_raw_safetensors(RECORDED)
    assert ours["q"][2] == theirs[f"{name}/q"][2]
    assert ours["scales"][1:] == theirs[f"{name}/scales"][1:]


@pytest.mark.parametrize("meaning", ["decode", "encode", "amax"])
def test_dequantizing_swizzled_output_comes_back_near_x(lastbit, meaning):
    x = np.random.default_rng(0).standard_normal((130, 70), np.float32)
    amax = np.abs(x).max()
    np.save("x.npy", x)
    np.save("t.npy", np.float32({"decode": amax / 2688, "encode": 2688 / amax, "amax": amax}[meaning]))
    settings = ["preset=te", f"tensor_scale_is={meaning}", "scale_layout=swizzled"]
    outputs = run(lastbit, "x.npy", "t.npy", *settings, "--backend", "emu")
    pairs = np.frombuffer(outputs["q"][2], np.uint8).reshape(130, 35)
    q = np.stack([pairs & 15, pairs >> 4], -1).reshape(x.shape).view(ml_dtypes.float4_e2m1fn)
    tiles = np.frombuffer(outputs["scales"][2], ml_dtypes.float8_e4m3fn).reshape(2, 2, 32, 4, 4)
    scales = tiles.transpose(0, 3, 2, 1, 4).reshape(256, 8).astype(np.float32)
    assert scales.max() == 448 and not scales[130:].any() and not scales[:, 5:].any()
    step = scales.repeat(16, 1)[:130, :70] * (amax / 2688)
    assert (np.abs(q.astype(np.float32) * step - x) <= step).all()


def test_identify_recognises_each_preset(lastbit):
    presets = re.findall(r"^ +preset=(\S+): (.*)", lastbit("ops", "nvfp4_quantize").stdout, re.MULTILINE)
    assert len(presets) == 2
    for name, settings in presets:
        built_in = os.environ | {"BUILT_IN": settings}
        lastbit("identify", "nvfp4_quantize", *BOX, "--json", "i.json", env=built_in)
        found = read_json("i.json")
        assert [preset["name"] for preset in found["presets"] if not preset["differences"]] == [name]
        for setting in settings.split()[:-2]:
            convention, value = setting.split("=")
            assert found["conventions"][convention]["values"] == [value]


@pytest.mark.parametrize(
    ("mutant", "status"), [("sixth_is_a_product", 0), ("codes_use_the_unrounded_scale", 1)]
)
def test_fast_accepts_another_rounding_and_rejects_another_recipe(lastbit, mutant, status):
    plugin = ["--plugin", MUTANTS / f"{mutant}.so", "--backend", "emu"]
    lastbit("check", "nvfp4_quantize", "math=fast", *plugin, "--cases", 200, "--fail-fast", status=status)
