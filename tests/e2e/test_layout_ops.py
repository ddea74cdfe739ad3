"""The scale packers and the transpose on real files, against NumPy."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from conftest import read_raw_safetensors
from safetensors.numpy import save_file

BACKENDS = ["ref", "emu", "emu64"]


@pytest.fixture
def run(lastbit):
    def output(*arguments):
        lastbit("run", *arguments, "--output", "out.safetensors")
        (tensor,) = read_raw_safetensors("out.safetensors").values()
        return tensor

    return output


def any_bits(shape, width=4):
    return np.random.default_rng(0).integers(0, 256**width, shape, dtype=f"u{width}")


def words_of(bits):
    """Packs [..., K] f32 bits along the last axis."""
    padding = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 4)]
    return np.ascontiguousarray(np.pad((bits >> 23).astype(np.uint8), padding)).view("<i4")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("major", ["k", "mn"])
@pytest.mark.parametrize("shape", [(1, 128, 56), (3, 97, 57), (2, 5, 301), (2, 0, 3)])
def test_pack_scales(run, backend, major, shape):
    bits = any_bits(shape)
    np.save("x.npy", (bits if major == "k" else bits.transpose(0, 2, 1)).view(np.float32))
    packed = np.pad(words_of(bits).transpose(0, 2, 1), ((0, 0), (0, 0), (0, -shape[1] % 4)))
    got = run("pack_scales", f"major={major}", "--input", "x.npy", "--backend", backend)
    assert got == ("I32", list(packed.shape), packed.tobytes())


GROUPED = ["pack_scales_grouped", "--input", "x=in.safetensors:x", "--input", "ks=in.safetensors:ks"]


def save_groups(bits, ks):
    save_file({"x": bits.view(np.float32), "ks": np.array(ks, np.int32)}, "in.safetensors")


def pack_groups(bits, ks):
    ends = np.cumsum(-(-np.maximum(ks, 0) // 128))
    groups = np.split(np.pad(bits, ((0, max(ends[-1] - len(bits), 0)), (0, 0))), ends)[:-1]
    return np.concatenate([words_of(group.T).T for group in groups])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("groups", "cols"), [(1, 1030), (128, 37), (1000, 12), (9000, 3)])
def test_grouped_needs_only_its_inputs(run, backend, groups, cols):
    ks = np.random.default_rng(groups).integers(1, 1500, groups)
    ks[1::3] = 0
    bits = any_bits((np.sum(-(-ks // 128)), cols))
    save_groups(bits, ks)
    packed = pack_groups(bits, ks)
    assert run(*GROUPED, "--backend", backend) == ("I32", list(packed.shape), packed.tobytes())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("rows", "packed_rows"), [(4, 4), (30, 4), (12, 2), (12, 9), (0, 3), (12, 0)])
def test_grouped_stays_inside_the_row_counts(run, backend, rows, packed_rows):
    ks = [640, -300, 0, 769]
    bits = any_bits((rows, 6))
    save_groups(bits, ks)
    packed = np.pad(pack_groups(bits, ks), ((0, 9), (0, 0)))[:packed_rows]
    got = run(*GROUPED, f"packed_rows={packed_rows}", "--backend", backend)
    assert got == ("I32", [packed_rows, 6], packed.tobytes())


def test_grouped_explains_bad_input(lastbit):
    def refusal(*arguments):
        return lastbit("run", *arguments, "--output", "out.safetensors", status=2).stderr

    save_groups(any_bits((3, 4)), [128, 2**31 - 1])
    assert "the sizes in ks need 16,777,217 rows of scales" in refusal(*GROUPED)
    assert "the sizes in ks need" in refusal(*GROUPED[:3]), "ks comes from the file of x"
    np.save("x.npy", np.ones((3, 4), np.float32))
    assert "the input ks is missing" in refusal(GROUPED[0], "--input", "x.npy")
    np.save("ks.npy", np.array([384], np.int64))
    assert "ks must be of type int32" in refusal(*GROUPED[:3], "--input", "ks=ks.npy")
    assert not Path("out.safetensors").exists()


@pytest.mark.parametrize("groups", [1, 128, 1000])
def test_grouped_passes_drawn_cases(lastbit, groups):
    extents = [f"batch={groups}", "rows=0..3000:7", "cols=1..40"]
    result = lastbit("check", "pack_scales_grouped", *extents, "--cases", 100, "--backend", "emu,emu64")
    assert "200 cases passed" in result.stdout


TYPES = {
    4: ["F32", "I32", "U32"],
    2: ["BF16", "F16", "I16", "U16"],
    1: ["F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "I8", "U8"],
}


@pytest.mark.parametrize(("width", "name"), [(width, name) for width in TYPES for name in TYPES[width]])
def test_transpose_keeps_the_type_and_every_bit(run, width, name):
    bits = any_bits((2, 37, 50), width)
    header = json.dumps({"w": {"dtype": name, "shape": bits.shape, "data_offsets": [0, bits.nbytes]}})
    Path("in.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode() + bits.tobytes())
    got = run("transpose", "--input", "in.safetensors", "--backend", "emu")
    assert got == (name, [2, 50, 37], bits.transpose(0, 2, 1).tobytes())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize("shape", [(2, 400, 272), (2, 511, 257), (1, 5000, 3), (300, 3, 9), (2, 0, 3)])
def test_transpose_of_many_tiles_and_of_thin_matrices(run, backend, width, shape):
    bits = any_bits(shape, width)
    np.save("x.npy", bits)
    y = bits.transpose(0, 2, 1)
    got = run("transpose", "--input", "x.npy", "--backend", backend)
    assert got == (f"U{8 * width}", list(y.shape), y.tobytes())


def test_transpose_of_many_tiles_in_any_layout(lastbit):
    extents = ["batch=1,2", "rows=225..530", "cols=120..270", "dtype=u8,bf16,f32"]
    result = lastbit("check", "transpose", *extents, "--cases", 100, "--backend", "emu,emu64")
    assert "200 cases passed" in result.stdout
