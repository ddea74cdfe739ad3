"""Each tensor in a dump's file is used, or the user is told. Results are computed here, by NumPy."""

import json
import shlex
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from conftest import read_json, read_raw_safetensors
from safetensors.numpy import save_file

E4M3 = ml_dtypes.float8_e4m3fn
RNG = np.random.default_rng(0)
X = (RNG.integers(-200, 200, (64, 96)) / 16).astype(np.float32)  # Its sums are exact in any order.
MASK = RNG.random(X.shape) < 0.7
MX = ["mx_quantize", "rule=floor"]


@pytest.fixture
def dump(lastbit):
    """Saves the tensors in one file, and judges it."""

    def judge(call, tensors, *more, status=0, command="check"):
        save_file({name: np.ascontiguousarray(value) for name, value in tensors.items()}, "d")
        main = next(iter(tensors))
        result = lastbit(command, *call, "--input", f"d:{main}", "--got", "d", *more, status=status)
        return result.stdout + result.stderr

    return judge


def mx(x, axis="rows"):
    if axis == "cols":
        along_rows = mx(x.T)
        return {"q_cols": along_rows["q_rows"].T, "scales_cols": along_rows["scales_rows"].T}
    blocks = x.reshape(len(x), -1, 32)
    exponents = np.floor(np.log2(np.abs(blocks).max(2, keepdims=True).astype(np.float64))) - 8
    q = np.clip(blocks / 2**exponents, -448, 448).reshape(x.shape).astype(E4M3)
    return {"q_rows": q, "scales_rows": (exponents[..., 0] + 127).astype(np.uint8)}


def softmax(x, visible=True):
    e = np.exp(x.astype(np.float64)) * visible
    return (e / e.sum(-1, keepdims=True)).astype(np.float32)


def lse(x):
    return np.log(np.exp(x.astype(np.float64)).sum(-1)).astype(np.float32)


@pytest.mark.parametrize("name", ["q_cols", "scales_cols", "dbias", "amax"])
def test_an_optional_output_in_the_file_is_judged(dump, name):
    tensors = {"x": X, **mx(X), **mx(X, "cols"), "dbias": X.sum(0), "amax": np.abs(X).max()}
    assert "not judged" not in dump(MX, tensors)
    tensors[name] = np.zeros_like(tensors[name])
    assert f"wrong value in {name}" in dump(MX, tensors, status=1)


def test_columns_alone_need_no_axis(dump):
    assert "not judged" not in dump(MX, {"x": X, **mx(X, "cols")})


def test_an_output_whose_switch_is_given_as_off_names_the_switch(dump):
    assert "with dbias=1" in dump([*MX, "dbias=0"], {"x": X, **mx(X), "dbias": X.sum(0)}, status=2)


@pytest.mark.parametrize(
    ("name", "tensor", "visible"), [("mask", MASK, MASK), ("lengths", np.int32([50]), np.arange(96) < 50)]
)
def test_an_optional_input_in_the_file_is_used(dump, name, tensor, visible):
    assert f"{name}=1" in dump(["softmax"], {"x": X, name: tensor, "y": softmax(X, visible)})
    ignored = {"x": X, name: tensor, "y": softmax(X)}
    dump(["softmax"], ignored, status=1)
    assert f"not used: {name}" in dump(["softmax", f"{name}=0"], ignored)


@pytest.mark.parametrize("shape", [(2, 1, 1, 96), (1, 4, 8, 96), (8, 96)])
def test_a_mask_is_broadcast(dump, shape):
    x, mask = X.reshape(2, 4, 8, 96), MASK.ravel()[: np.prod(shape)].reshape(shape)
    dump(["softmax"], {"x": x, "mask": mask, "y": softmax(x, mask)})
    dump(["softmax"], {"x": x, "mask": mask[::-1, ::-1], "y": softmax(x, mask)}, status=1)


def test_an_input_is_found_beside_the_outputs(lastbit):
    np.save("x.npy", X)
    np.savez("got.npz", mask=MASK, y=softmax(X, MASK))
    lastbit("check", "softmax", "--input", "x.npy", "--got", "got.npz")


def test_a_gradient_in_the_file_turns_on_the_backward_pass(dump):
    grad = np.roll(X, 1)
    dump(MX, {"x": X, "grad": grad, **mx(grad)})
    dump(MX, {"x": X, "grad": grad, **mx(X)}, status=1)


def test_a_running_maximum_starts_from_the_file_of_inputs(lastbit):
    np.savez("before.npz", x=X, amax=np.float32(1000))
    for after, status in [(1000, 0), (np.abs(X).max(), 1)]:
        np.savez("after.npz", amax=np.float32(after))
        lastbit("check", *MX, "--input", "before.npz", "--got", "after.npz", status=status)


def test_run_and_check_use_an_optional_input_in_the_file(lastbit):
    np.savez("d.npz", x=X, mask=MASK)
    lastbit("run", "softmax", "--backend", "ref", "--input", "d.npz:x", "--output", "out")
    y = np.frombuffer(read_raw_safetensors("out")["y"][2], np.float32).reshape(X.shape)
    assert np.array_equal(y != 0, MASK)

    np.savez("d.npz", x=X, mask=MASK[:5])
    check = ["check", "softmax", "--backend", "ref", "--input", "d.npz:x"]
    assert "mask=1" in lastbit(*check, status=2).stderr
    lastbit(*check, "mask=0")


def test_a_check_of_a_kernel_says_that_it_left_the_recorded_outputs(lastbit):
    np.savez("d.npz", x=X, y=X)
    assert "--got d.npz" in lastbit("check", "softmax", "--backend", "ref", "--input", "d.npz:x").stdout


@pytest.mark.parametrize(
    ("call", "tensors", "advice"),
    [
        (MX, {"q_rows": mx(X)["q_rows"], "scale": mx(X)["scales_rows"]}, "--got scales_rows=d:scale"),
        (MX, {"data": mx(X)["q_rows"], "scales_rows": mx(X)["scales_rows"]}, "--got q_rows=d:data"),
        (MX, {**mx(X), "db": X.sum(0)}, "--got dbias=d:db"),
        (["softmax"], {"out": softmax(X), "lse": lse(X)}, "--got y=d:out"),
        (
            ["softmax"],
            {"y": softmax(X, MASK), "lse": lse(np.where(MASK, X, -99)), "m": MASK},
            "--input mask=d:m",
        ),
    ],
)
def test_a_tensor_under_another_name_is_refused_with_the_words_that_use_it(dump, call, tensors, advice):
    assert advice in dump(call, {"x": X, **tensors}, status=2)
    dump(call, {"x": X, **tensors}, *advice.split())


def test_a_tensor_that_cannot_be_the_ops_is_only_listed(dump):
    assert "not used: step" in dump(["softmax"], {"x": X, "y": softmax(X), "step": np.int64(7)})


def test_a_lone_scale_under_another_name_is_refused(dump):
    scale = np.abs(X).max() / 448
    tensors = {"x": X, "q": (X / scale).astype(E4M3), "scale": scale.astype(np.float16)}
    assert "--got scales=d:scale" in dump(["dynamic_quantize", "group_rows=0"], tensors, status=2)


def test_a_file_without_an_output_is_no_dump(dump):
    assert "is the input" in dump(["cast"], {"x": X}, status=2)
    assert "none has the name of an output: y" in dump(["cast"], {"x": X, "out": X}, status=2)


def test_the_file_of_a_whole_call_needs_no_tensor_named(lastbit):
    np.savez("d.npz", x=X, y=softmax(X))
    lastbit("check", "softmax", "--input", "d.npz", "--got", "d.npz")


def test_the_saved_part_replays_with_its_optional_tensors(lastbit, dump):
    dump(["softmax"], {"x": X, "mask": MASK, "y": softmax(X)}, "--json", "r.json", status=1)
    replay = read_json("r.json")["findings"][0]["replay"]
    assert "wrong value in y" in lastbit(*shlex.split(replay)[1:], status=1).stdout


def test_signed_integers_hold_the_format_that_is_named(dump):
    x = X.astype(ml_dtypes.bfloat16)
    tensors = {"x": x.view(np.int16), "y": x.astype(E4M3).view(np.int8)}
    assert "say which with dtype=" in dump(["cast"], tensors, status=2)
    dump(["cast", "dtype=bf16"], tensors)
    dump(["cast", "dtype=f16"], tensors, status=1)


@pytest.mark.parametrize("bits", [np.int16, np.uint16])
def test_an_output_saved_as_bits_is_told_its_setting(dump, bits):
    tensors = {"x": X, "y": X.astype(ml_dtypes.bfloat16).view(bits)}
    assert "It would fit with to=bf16 or to=f16" in dump(["cast"], tensors, status=2)
    dump(["cast", "to=bf16"], tensors)


def test_a_shape_is_told_its_setting(dump):
    tensors = {"x": X, **mx(X)}
    tensors["scales_rows"] = np.pad(tensors["scales_rows"], [(0, 64), (0, 1)])
    assert "It would fit with scale_layout=padded" in dump(MX, tensors, status=2)
    dump([*MX, "scale_layout=padded"], tensors)


def test_leading_dimensions_keep_their_order_and_a_last_one_may_be_kept(dump):
    x, mask = X.reshape(2, 4, 8, 96), MASK.reshape(2, 4, 8, 96)
    dump(["softmax"], {"x": x, "y": softmax(x), "lse": lse(x)[..., None]})
    tensors = {"x": x, "mask": mask.reshape(4, 2, 8, 96), "y": softmax(x, mask)}
    assert "d:mask is 4x2x8x96, and d:x is 2x4x8x96" in dump(["softmax"], tensors, status=2)


def test_codes_without_their_scales_may_follow_any_legal_scale(dump):
    # 6.375 / 6 is midway between the scales 1 and 1.125, so either may come of an approximate division.
    x = np.zeros((1, 16), np.float32)
    x[0, :2] = 6.375, 2.625
    for code, status in [(5, 0), (4, 0), (3, 1)]:  # 3, 2 and 1.5
        q = np.zeros((1, 8), np.uint8)
        q[0, 0] = code << 4 | 7
        dump(["nvfp4_quantize"], {"x": x, "tensor_scale": np.float32(1), "q": q}, status=status)


@pytest.mark.parametrize("shape", [(0, 32), (4, 0)])
def test_an_empty_tensor_is_no_pass(lastbit, dump, shape):
    empty = np.zeros(shape, np.float32)
    assert "NOT RUN" in dump(["cast"], {"x": empty, "y": empty.astype(E4M3)}, status=2)
    assert "NOT RUN" in lastbit("check", "cast", "--input", "d:x", "--backend", "emu", status=2).stdout


def test_the_worst_error_comes_first_and_is_the_one_cut_out(dump):
    tensors = {"x": X, **mx(X)}
    tensors["q_rows"].view(np.uint8)[:40] ^= 1
    tensors["q_rows"][50, 70:72] = np.nan
    tensors["scales_rows"][2, 0] += 1
    text = dump(MX, tensors, "--json", "r.json", status=1)
    assert "q_rows has 2 NaN, first at q_rows[50, 70]: wrong" in text
    assert "the inputs have no NaN or Inf" in text
    assert "wrong value in scales_rows" in text
    (finding,) = read_json("r.json")["findings"]
    saved = read_raw_safetensors(Path(finding["case"]).with_suffix(".input.safetensors"))
    assert saved["x"][2] == X[50, 64:].tobytes()


def test_a_pass_says_where_each_nan_and_inf_came_from(dump):
    x = X.copy()
    assert "NaN" not in dump(["cast"], {"x": x, "y": x.astype(np.float16)})
    x[1, 2], x[3, 4], x[5, 6] = np.nan, -np.inf, 1e6
    with np.errstate(over="ignore"):
        text = dump(["cast"], {"x": x, "y": x.astype(np.float16)})
    assert "the input x has 1 NaN and 1 -Inf, first at x[1, 2]" in text
    assert "y has 1 NaN and 1 -Inf, first at y[1, 2]: right, and due to" in text
    assert "y has 1 Inf, first at y[5, 6]: right, as the op gives that for these finite values" in text


def test_a_dump_with_too_few_draws_says_so(dump):
    call = ["softmax", "dropout=0.1", "rng=unknown"]
    x = X[:2, :16]
    assert "too few random choices" in dump(call, {"x": x, "y": softmax(x) / np.float32(0.9)})
    dump(call, {"x": X, "y": softmax(X) / np.float32(0.9)}, status=1)


def test_a_finding_that_cannot_be_saved_is_shown(dump):
    Path("file").touch()
    assert "wrong value in y" in dump(["cast"], {"x": X, "y": -X}, "--findings", "file/folder", status=1)


def test_identify_tells_what_a_dump_shows(dump):
    x = X.copy()
    x[20, 0] = 15.875  # Only a maximum just under a power of two tells floor from even.
    tensors = {"x": x, **mx(x)}
    x[60, 40] = np.inf
    tensors["q_rows"][60, 32:64] = np.nan
    tensors["scales_rows"][60, 1] = 255
    text = dump(["mx_quantize"], tensors, "--json", "r.json", command="identify")
    conventions = read_json("r.json")["conventions"]
    told = {name: found["values"][0] for name, found in conventions.items() if found["status"] == "told"}
    assert told == {"to": "e4m3", "rule": "floor", "nonfinite": "poison", "ties": "even"}
    assert "Matching presets: ocp, torchao" in text
    dump(["mx_quantize", *read_json("r.json")["settings"]], tensors)

    tensors["q_rows"].view(np.uint8)[33, 5] ^= 1
    text = dump(["mx_quantize"], tensors, command="identify", status=1)
    assert "rule=floor\n" in text and "Unexplained: 1 of" in text


@pytest.mark.parametrize(
    ("entries", "size", "words"),
    [
        ({"w": (0, 8), "v": (4, 12)}, 12, "the data of w and v overlap"),
        ({"w": (0, 8), "v": (0, 8)}, 8, "overlap"),
        ({"w": (0, 8), "v": (4, 4)}, 8, "overlap"),
        ({"w": (0, 8), "v": (12, 16)}, 16, "no tensor covers 4 bytes of its data, from offset 8"),
        ({"w": (4, 8)}, 8, "from offset 0"),
        ({"w": (0, 8)}, 9, "no tensor covers 1 byte"),
        ({"w": (0, 8), "v": (8, 12, "I64", 1)}, 12, "v has 4 bytes of data"),
        ({"w": (0, 8), "v": (8, 10, "F4", 3)}, 10, "v ends in the middle of a byte"),
        ({"v": (8, 8), "w": (0, 8), "u": (0, 0)}, 8, None),
    ],
)
def test_safetensors_data_is_covered_once_as_its_library_demands(lastbit, entries, size, words):
    def entry(start, end, dtype="F32", elements=None):
        return {"dtype": dtype, "shape": [elements or (end - start) // 4], "data_offsets": [start, end]}

    header = json.dumps({name: entry(*fields) for name, fields in entries.items()}).encode()
    Path("f").write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    command = ["check", "cast", "--backend", "ref", "--input", "f:w"]
    if words is None:
        assert read_raw_safetensors("f").keys() == entries.keys()
        lastbit(*command)
        return
    with pytest.raises(safetensors.SafetensorError):
        read_raw_safetensors("f")
    assert words in lastbit(*command, status=2).stderr
