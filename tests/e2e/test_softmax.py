"""softmax and softmax_backward from outside: against NumPy and recorded masks, and as judges of others."""

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, ROOT, read_json
from safetensors.numpy import load_file, save_file

VARIANTS = BUILD / "plugins/softmax_variants.so"
BACKENDS = ["ref", "emu", "emu64"]
PLAIN = ["causal=0", "window_left=-1", "window_right=-1", "lengths=0", "mask=0"]
U = 2.0**-24


@pytest.fixture
def run(lastbit):
    def outputs(op, inputs, *arguments):
        save_file(inputs, "in.safetensors")
        named = [word for name in inputs for word in ("--input", f"{name}=in.safetensors:{name}")]
        lastbit("run", op, *arguments, *named, "--output", "out.safetensors")
        return load_file("out.safetensors")

    return outputs


@pytest.fixture
def judge(lastbit):
    def report(variant, op, *arguments, status):
        subject = ["--plugin", VARIANTS, "--backend", variant]
        lastbit("check", op, "math=fast", *arguments, *subject, "--json", "report.json", status=status)
        return read_json("report.json")

    return report


@pytest.mark.parametrize("backend", BACKENDS)
def test_masked_softmax_and_its_gradient_agree_with_numpy(run, backend):
    rng = np.random.default_rng(0)
    x, dy = (rng.standard_normal((2, 3, 9, 70)) * 4).astype(np.float32)
    lengths = np.array([70, 33, 5], np.int32)
    mask = (rng.random(x.shape) < 0.8).astype(np.uint8)
    settings = ["causal=1", "align=bottom_right", "window_left=40", "dropped=sign"]
    shared = ["scale=0.25", "dropout=0.25", "--backend", backend]
    forward = run("softmax", {"x": x, "lengths": lengths, "mask": mask}, *settings, *shared)

    behind = lengths[:, None, None] - 9 + np.arange(9)[:, None] - np.arange(70)
    visible = (behind >= 0) & (behind <= 40) & (mask != 0)
    terms = np.exp(x.astype(np.float64) / 4) * visible
    total = terms.sum(2, keepdims=True)
    assert (total == 0).any()
    p = np.abs(forward["y"]).astype(np.float64)
    np.testing.assert_allclose(p, terms / np.where(total == 0, 1, total), rtol=64 * U)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(forward["lse"], np.log(total[..., 0]), rtol=U, atol=64 * U)
    dropped = np.signbit(forward["y"])
    assert 0.2 < dropped[visible].mean() < 0.3
    assert not dropped[~visible].any()

    dx = run("softmax_backward", {"y": forward["y"], "dy": dy}, *shared)["dx"]
    g = dy * ~dropped * np.float64(np.float32(1) / np.float32(0.75))
    bound = 12 * U * p / 4 * (np.abs(g) + np.abs(p * g).sum(2, keepdims=True))
    assert (np.abs(dx - p / 4 * (g - (p * g).sum(2, keepdims=True))) <= bound).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_flash2_gives_the_recorded_masks(run, backend):
    masks = read_json(ROOT / "tests/vectors/flash2_masks.json")["masks"]
    assert len(masks) >= 3
    for mask in masks:
        settings = [f"{name}={mask[name]}" for name in ("dropout", "seed", "offset")]
        x = np.zeros(mask["shape"], np.float32)
        y = run("softmax", {"x": x}, "preset=flash-attention-2", *settings, "--backend", backend)["y"]
        assert np.packbits(y > 0, bitorder="little").tobytes().hex() == mask["keep"]


@pytest.mark.parametrize(
    ("op", "widths"),
    [("softmax", "1025..1033,8193..8201,40961..40969"), ("softmax_backward", "1025..1033,28673..28681")],
)
def test_rows_at_each_change_of_strategy(lastbit, op, widths):
    settings = ["mask=1"] if op == "softmax" else []
    lastbit("check", op, *settings, "batch=1", "rows=3", f"cols={widths},49152,49153", "--cases", 60)


@pytest.mark.parametrize(
    "hides", [PLAIN, ["lengths=1", "align=bottom_right", "mask=0"]], ids=["plain", "banded"]
)
def test_runs_at_each_change_of_team(lastbit, hides):
    widths = "cols=8,16,24,72,263,264,1024,1031,1032,2055,2056,4096,4104,40960,40967,40968,49152,49160"
    lastbit("check", "softmax", *hides, "rng=philox", "batch=2", "rows=2", widths, "--cases", 80)


@pytest.mark.parametrize("shape", [(1, 1, 2**21 + 5), (2, 32, 50_257)])
def test_long_rows_give_the_reference_bits(run, shape):
    # Scores this flat take the longer row's sum past 64 bits.
    x = (np.random.default_rng(1).random(shape) / 100).astype(np.float32)
    for op, inputs in ("softmax", {"x": x}), ("softmax_backward", {"y": 0.99 - x, "dy": x - 0.99}):
        expected, actual = (run(op, inputs, "--backend", backend) for backend in ("ref", "emu"))
        assert all(actual[name].tobytes() == expected[name].tobytes() for name in expected)


@pytest.mark.parametrize("variant", ["sequential", "tree", "online", "fused", "from-lse"])
@pytest.mark.parametrize("op", ["softmax", "softmax_backward"])
def test_an_honest_kernel_passes(judge, op, variant):
    assert judge(variant, op, "--cases", 200, status=0)["runs"][0]["passed"] == 200


def test_bf16_is_pinned_to_one_or_two_codes(judge):
    x = np.random.default_rng(2).standard_normal((64, 4096)).astype(ml_dtypes.bfloat16)
    save_file({"x": x}, "in.safetensors")
    ranges = judge("online", "softmax", "--input", "in.safetensors", status=0)["runs"][0]["ranges"]["y"]
    assert ranges["elements"] == x.size
    assert ranges["pinned"] >= 0.99 * x.size


WIDE = [*PLAIN, "batch=1", "rows=1", "cols=50257", "dtype=bf16", "to=bf16", "dropout=0", "--cases", 40]
KNOWN = ["rng=philox,flash2", "--cases", 150]
UNKNOWN = [*PLAIN, "rng=unknown", "dropout=0.5", "batch=2,4", "rows=2,16", "cols=8..256:8", "--cases", 100]


@pytest.mark.parametrize(
    ("variant", "op", "arguments", "headline"),
    [
        ("all-zeros", "softmax", WIDE, "wrong value in y"),
        ("last-column-is-zero", "softmax", WIDE, "wrong value in y"),
        ("sum-skips-last-column", "softmax", WIDE, "wrong value in y"),
        ("sum-in-bf16", "softmax", KNOWN, "wrong value in y"),
        ("sum-not-rescaled", "softmax", KNOWN, "wrong value in y"),
        ("mask-overflows", "softmax", KNOWN, "wrong value in y"),
        ("causal-off-by-one", "softmax", KNOWN, "wrong value in y"),
        ("empty-row-divides-by-zero", "softmax", KNOWN, "wrong value in y"),
        ("dropped-zero-loses-its-sign", "softmax", KNOWN, "wrong value in y"),
        ("constant-seed", "softmax", KNOWN, "wrong value in y"),
        ("offset-of-32-bits", "softmax", KNOWN, "wrong value in y"),
        ("constant-seed", "softmax", UNKNOWN, "dropout is not independent across seeds"),
        ("offset-of-32-bits", "softmax", UNKNOWN, "dropout is not independent across offsets"),
        ("keeps-too-many", "softmax", UNKNOWN, "dropout keeps the wrong share"),
        ("columns-share-draws", "softmax", UNKNOWN, "dropout is not independent across columns"),
        ("rows-share-draws", "softmax", UNKNOWN, "dropout is not independent across rows"),
        ("batches-share-draws", "softmax", UNKNOWN, "dropout is not independent across batches"),
        ("all-zeros", "softmax_backward", ["--cases", 50], "wrong value in dx"),
        ("sum-in-bf16", "softmax_backward", ["--cases", 50], "wrong value in dx"),
        ("sum-skips-last-column", "softmax_backward", ["--cases", 50], "wrong value in dx"),
    ],
)
def test_a_wrong_kernel_is_caught(judge, variant, op, arguments, headline):
    findings = judge(variant, op, *arguments, status=1)["findings"]
    assert headline in [finding["headline"] for finding in findings]


def test_a_preset_names_its_known_deviation(lastbit):
    settings = ["preset=pytorch", "dtype=bf16", "to=bf16", "dropout=0.1", *PLAIN, "math=fast", "--cases", 50]
    subject = ["--plugin", VARIANTS, "--backend", "rounds-before-dropout"]
    assert (
        "each rounds to the 16-bit type" in lastbit("check", "softmax", *settings, *subject, status=1).stdout
    )
