"""Bad input exits 2, names the cause and the legal values, and leaves nothing behind."""

import os
import resource
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, read_json
from safetensors.numpy import save_file

RUN = "run cast --output out.safetensors --input"


@pytest.fixture
def files(lastbit):
    x = np.ones((40, 64), np.float32)
    save_file({"w": x}, "good.safetensors")
    save_file({"a": x, "b": x}, "two.safetensors")
    save_file({"w": x.astype(np.float64)}, "f64.safetensors")
    save_file({"w": x.astype(np.uint8)}, "u8.safetensors")
    np.save("good.npy", x)
    np.save("i64.npy", np.arange(4))
    whole = Path("good.safetensors").read_bytes()
    Path("cut.safetensors").write_bytes(whole[:-1])
    Path("cut_header.safetensors").write_bytes(whole[:20])
    Path("huge_header.safetensors").write_bytes(b"\xff" * 8 + whole[8:])
    Path("lying.safetensors").write_bytes(whole.replace(b"[40,64]", b"[41,64]"))
    Path("cut.npy").write_bytes(Path("good.npy").read_bytes()[:-1])
    Path("empty").touch()
    Path("text.json").write_text("hello, this is not a tensor")
    Path("folder").mkdir()
    Path("out.safetensors").write_text("earlier")
    return sorted(os.listdir())


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "a command is needed: check, run"),
        ("chek", "unknown command 'chek'. The commands: check, run"),
        ("check mx_quantise", "unknown op 'mx_quantise'. The ops: attention, "),
        ("ops nope", "unknown op 'nope'"),
        ("check cast rule=floor", "cast has no parameter 'rule'. Its parameters: rows, cols, dtype"),
        ("check colour=red", "none of these ops has a parameter 'colour'"),
        ("check mx_quantize rule=round", "rule cannot be 'round'. Legal values: rceil, floor, ceil, even"),
        ("check mx_quantize to=e8m0", "Legal values: e4m3, e5m2, e4m3fnuz"),
        ("check cast to=e4m3 to=e5m2", "to is given twice"),
        ("check cast dtype=e4m3 to=e5m2", "dtype or to must be one of f32, bf16, f16"),
        ("check cast cols=-1", "Legal values: an integer from 0"),
        ("check cast cols=64..32", "is not a range"),
        ("check cast cols=1..32:0", "is not a range"),
        ("check cast rows=1000000000 cols=1000000000", "the limit here is"),
        ("check --cases 0", "--cases cannot be '0'"),
        ("check --time nan", "--time cannot be 'nan'"),
        ("check --cases 5 --time 5", "excludes"),
        ("check --values tame", "Legal values: any, finite, moderate"),
        ("check --nope", "--nope"),
        ("check --backend tpu", "unknown backend 'tpu'. The backends: ref, emu, emu64, ptx, cuda, hip"),
        ("check --plugin missing.so", "missing.so does not exist"),
        ("check --plugin text.json", "cannot be loaded"),
        (f"check mx_quantize --plugin {BUILD}/plugins/bf16_plugin.so", "which implements: cast"),
        (f"check --plugin {BUILD}/plugins/bf16_plugin.so --backend emu", "Its subjects: my-bf16"),
        ("check --json nowhere/report.json", "cannot write nowhere/report.json"),
        ("check --input good.npy", "takes exactly one op"),
        ("check cast --input f64.safetensors", "its type is F64"),
        ("check cast --got good.npy", "--got requires --input"),
        ("identify cast", "Name it with --plugin"),
        ("identify transpose --backend ref", "has no conventions"),
        ("sweep mx_quantize", "sweep takes the op cast only"),
        ("bench cast rows=64 cols=64 --backend emu", "needs a backend that runs on a GPU"),
        ("replay missing.json", "cannot read missing.json: No such file"),
        ("replay folder", "holds no saved case"),
        ("replay text.json", "not valid JSON"),
        ("run cast --input good.npy", "--output is required"),
        ("run cast --input good.npy --output nowhere/out", "cannot write nowhere/out"),
        ("run cast --input good.npy --output folder", "it is a folder"),
        (f"{RUN} missing.npy", "cannot read missing.npy: No such file"),
        (f"{RUN} folder", "a folder with no .safetensors file"),
        (f"{RUN} empty", "cannot read empty: it is empty"),
        (f"{RUN} text.json", "is not a safetensors, .npy or .npz file"),
        (f"{RUN} cut.safetensors", "is cut short"),
        (f"{RUN} cut_header.safetensors", "is cut short"),
        (f"{RUN} cut.npy", "is cut short"),
        (f"{RUN} huge_header.safetensors", "the limit is 100,000,000"),
        (f"{RUN} lying.safetensors", "its shape and type need"),
        (f"{RUN} f64.safetensors", "its type is F64, and cast takes f32, bf16, f16"),
        (f"{RUN} i64.npy", "its type is <i8"),
        (f"{RUN} u8.safetensors", "say which with dtype="),
        (f"{RUN} two.safetensors", "Pick one as two.safetensors:TENSOR, from: a, b"),
        (f"{RUN} two.safetensors:c", "has no tensor 'c'. Its tensors: a, b"),
        (f"{RUN} good.npy dtype=bf16", "must be of type bf16"),
        (f"{RUN} good.npy cols=63", "must be 40x63"),
        (f"{RUN} good.npy to=e4m3,e5m2", "run takes one value for to"),
        (f"{RUN} good.npy --input w=good.npy", "takes no input 'w'"),
        (f"{RUN} good.npy --input good.npy", "the input x is given twice"),
    ],
)
def test_refused(lastbit, files, command, words):
    result = lastbit(*shlex.split(command), status=2)
    assert words in result.stderr
    assert result.stdout == ""
    assert sorted(os.listdir()) == files
    assert Path("out.safetensors").read_text() == "earlier"


def test_a_backend_that_cannot_run(lastbit):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert (
        "the backend cuda cannot run here"
        in lastbit("check", "--backend", "cuda", env=hidden, status=2).stderr
    )


def test_a_plugin_of_another_abi(lastbit):
    newer = os.environ | {"MISBEHAVING_ABI": "1"}
    result = lastbit("check", "--plugin", BUILD / "plugins/misbehaving.so", env=newer, status=2)
    assert "built for plugin ABI 2.0, and this lastbit has 1.1" in result.stderr


def test_a_write_that_fails_midway_keeps_the_earlier_file(lastbit, files):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = lastbit(*RUN.split(), "good.npy", "--backend", "ref", preexec_fn=limit, status=2)
    assert "cannot write out.safetensors" in result.stderr
    assert sorted(os.listdir()) == files
    assert Path("out.safetensors").read_text() == "earlier"


def test_a_plugin_that_lacks_an_op_says_so(lastbit):
    lastbit(
        "check",
        "dtype=f32",
        "to=bf16,e4m3",
        "cols=8",
        "--plugin",
        BUILD / "plugins/misbehaving.so",
        "--backend",
        "does-nothing",
        "--cases",
        "5",
        "--json",
        "r.json",
        status=1,
    )
    assert any(reason.startswith("mx_quantize") for reason in read_json("r.json")["not_run"])
