"""Each form of file, as the real libraries write it, means what a plain one does, or gets its own message."""

import json
import os
import pickle
import resource
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, read_json, read_raw_safetensors
from safetensors.numpy import save_file

X = (np.random.default_rng(0).standard_normal((6, 50, 70)) * 3).astype(np.float32)
AS_F32 = ["run", "cast", "to=f32", "--backend", "ref", "--output", "out.safetensors", "--input"]


@pytest.fixture
def values(lastbit):
    def read(*arguments):
        lastbit(*AS_F32, *arguments)
        _, shape, data = read_raw_safetensors("out.safetensors")["y"]
        return np.frombuffer(data, np.float32).reshape(shape)

    return read


@pytest.fixture
def refusal(lastbit):
    def little_memory():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))

    return lambda argument: lastbit(*AS_F32, argument, status=2, preexec_fn=little_memory).stderr


def same(got, array):
    return np.array_equal(got, array.astype(np.float32).reshape(-1, array.shape[-1]))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("form", [lambda x: x, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy(values, version, form):
    with open("a=b:c.npy", "wb") as file:
        np.lib.format.write_array(file, form(X), version)
    assert same(values("a=b:c.npy"), X)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float6_e2m3fn", "float4_e2m1fn"]
)
def test_ml_dtypes_in_npy(values, name):
    x = X[..., :69].astype(getattr(ml_dtypes, name))
    np.save("x.npy", np.asfortranarray(x))
    assert same(values("x.npy", *([] if name in ("bfloat16", "float8_e5m2") else [f"dtype={name}"])), x)


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_types_of_safetensors(values, name):
    x = X.astype(getattr(ml_dtypes, name, name))
    save_file({"z": X, "w": x, "a": np.arange(3)}, "x.safetensors", metadata={"format": "pt"})
    assert same(values("x.safetensors:w"), x)


@pytest.mark.parametrize("length", [0x7B, 0x280, 0x4B50])
def test_a_header_length_that_looks_like_another_signature(values, length):
    header = json.dumps({"w": {"dtype": "F32", "shape": X.shape, "data_offsets": [0, X.nbytes]}})
    Path("x").write_bytes(struct.pack("<Q", length) + header.ljust(length).encode() + X.tobytes())
    assert read_raw_safetensors("x")["w"][2] == X.tobytes()
    assert same(values("x"), X)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz(values, refusal, monkeypatch, save, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    save("x.npz", table=np.zeros(2, "f4,i4"), w=X, f=np.asfortranarray(X.astype(">f2")), empty=X[:0, 0])
    assert same(values("x.npz:w"), X)
    assert same(values("x.npz:f"), X.astype(np.float16))
    assert values("x.npz:empty").shape == (0, 70)
    assert "its type is a structure" in refusal("x.npz:table")

    whole = bytearray(Path("x.npz").read_bytes())
    Path("cut.npz").write_bytes(whole[:-30])
    assert "is cut short" in refusal("cut.npz:w")
    whole[30_000] ^= 1
    Path("x.npz").write_bytes(whole)
    assert "the data of w.npy is damaged" in refusal("x.npz:w")


def test_raw_bytes(values, refusal):
    x = X.astype(ml_dtypes.bfloat16)
    x.tofile("x.bin")
    assert same(values("x=x.bin:bfloat16:6x50x70"), x)
    assert "has 42,000 bytes, and 300x71 of bf16 take 42,600" in refusal("x.bin:bf16:300x71")
    assert "as in x.bin:bf16:37x100" in refusal("x.bin")
    Path("q.bin").write_bytes(bytes([0xF1, 0x03, 0x74, 0x08]))
    assert values("q.bin:e2m1:2x3").tolist() == [[0.5, -6, 1.5], [2, 6, 0]]


def test_a_sharded_checkpoint(lastbit, values, refusal):
    Path("model").mkdir()
    save_file({"a": X[0], "steps": np.arange(2)}, "model/1.safetensors")
    save_file({"b": X[1]}, "model/2.safetensors")
    assert same(values("model:b"), X[1])

    save_file({"a": X[2]}, "model/consolidated.safetensors")
    assert "have a tensor 'a'. Name one file" in refusal("model:b")
    index = Path("model/model.safetensors.index.json")
    shards = {"a": "1.safetensors", "steps": "1.safetensors", "b": "2.safetensors"}
    index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": shards}, indent=2))
    assert same(values("model:a"), X[0])
    assert same(values(f"{index}:b"), X[1])
    lastbit("check", "cast", "--input", "model", "--backend", "emu", "--json", "r.json")
    assert read_json("r.json")["runs"][0]["passed"] == 2
    assert "steps: its type is I64" in read_json("r.json")["not_run"][0]

    for shard, words in [
        ("2.safetensors", "puts a in 2.safetensors, which has no such tensor"),
        ("3.safetensors", "cannot read model/3.safetensors: No such file"),
        ("../model/1.safetensors", "is outside the index's folder"),
    ]:
        index.write_text(json.dumps({"weight_map": {"a": shard}}))
        assert words in refusal("model")


def test_what_must_be_converted_says_how(refusal):
    np.save("x.npy", X.astype(np.float64))
    save_file({"w": X.astype(np.float64)}, "x.safetensors")
    for name in ["x.npy", "x.safetensors"]:
        assert "x.astype(numpy.float32)" in refusal(name)
    Path("old.pt").write_bytes(pickle.dumps({}, protocol=2))
    with zipfile.ZipFile("new.pt", "w") as archive:
        archive.write("old.pt", "new/data.pkl")
    for name in ["old.pt", "new.pt"]:
        assert "safetensors.torch.save_file" in refusal(name)
    Path("pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal("pointer")


def safetensors_with(header):
    return struct.pack("<Q", len(header)) + header.encode()


def test_what_else_the_safetensors_library_reads(values, refusal):
    def write(dtype, shape, lead=""):
        header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, 3]}})
        Path("x").write_bytes(safetensors_with(lead + header) + bytes([0xF1, 0x43, 0x87]))
        assert read_raw_safetensors("x")["w"][:2] == (dtype, shape)

    write("F4", [3, 2], lead=" \n")
    assert values("x").tolist() == [[0.5, -6], [1.5, 2], [6, 0]]
    assert values("x", "cols=1").tolist() == [[0.5], [1.5], [6]]
    write("F4", [2, 3])
    assert values("x").tolist() == [[0.5, -6, 1.5], [2, 6, 0]]
    write("F6_E2M3", [4])
    assert "one element to a byte" in refusal("x")


def npy_with(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (lambda: struct.pack("<Q", 99_000_000) + b"{}", "is cut short"),
        (lambda: safetensors_with('{"w":' + "[" * 100_000), "nested more than 32 deep"),
        (lambda: safetensors_with('{"w":[' + "0," * 4_000_001), "more than 4,000,000 values"),
        (lambda: b"\x93NUMPY\2\0\xff\xff\xff\x7f", "the limit is 1,048,576"),
        (lambda: npy_with((1,) * 65), "the limit is 64"),
        (lambda: npy_with((1 << 40, 1 << 40)), "impossibly large"),
        (lambda: npy_with((1 << 28,)), "is cut short"),
    ],
)
def test_limits(refusal, contents, words):
    Path("x").write_bytes(contents())
    assert words in refusal("x")


def test_an_npz_that_promises_more_than_it_holds(refusal):
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", npy_with((1 << 28,)))
        archive.getinfo("w.npy").file_size = (1 << 30) + 128
    assert "more than the file holds" in refusal("x.npz")


def test_findings_that_cannot_be_written_keep_the_earlier_ones(lastbit):
    failing = ["check", "cast", "--plugin", BUILD / "plugins/built_in.so", "--cases", 5]
    bug = os.environ | {"BUG": "first-element"}
    lastbit(*failing, env=bug, status=1)
    earlier = {path: path.read_bytes() for path in Path("lastbit-findings").iterdir()}
    assert earlier

    os.symlink("/dev/full", "report.json")
    assert "No space left" in lastbit(*failing, "--json", "report.json", env=bug, status=1).stderr
    Path("file").touch()
    assert "file/findings" in lastbit(*failing, "--findings", "file/findings", env=bug, status=1).stdout
    assert {path: path.read_bytes() for path in Path("lastbit-findings").iterdir()} == earlier
