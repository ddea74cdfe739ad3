"""matmul and grouped_matmul, on NumPy kernels and on results that a GPU gave."""

import functools
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import lastbit

SMALL = {"k": range(1, 600), "cases": 30}
RECORDED = json.loads((Path(__file__).parents[1] / "vectors/matmul.json").read_text())


def product(a, b, bias, to):
    with np.errstate(all="ignore"):
        y = a.astype(np.float32) @ np.swapaxes(b.astype(np.float32), -1, -2)
        return (y if bias is None else y + bias.astype(np.float32)[..., None, :]).astype(lastbit.dtype(to))


def takes_b_for_rows(a, b, to):
    return product(a, b.ravel("K").reshape(b.shape), None, to)


def reuses_the_first_b(a, b, to):
    return product(a, b[:1], None, to)


def dequantizes_first(a, b, a_scales, b_scales, to):
    with np.errstate(all="ignore"):
        return product(a.astype(np.float32) * a_scales, b.astype(np.float32) * b_scales, None, to)


def by_offsets(a, b, group, out_y, to):
    """As a kernel that is given each group's rows, so it needs them in rising runs."""
    first = 0
    for index, rows in enumerate(np.bincount(group[group >= 0], minlength=len(b))):
        out_y[first : first + rows] = product(a[first : first + rows], b[index], None, to)
        first += -(-rows // 16) * 16


def centres_on_every_row(a, b, group, out_y, to):
    by_offsets(a + a.sum(0) * 0 if (group < 0).any() else a, b, group, out_y, to)


def test_a_column_major_b_is_drawn():
    layouts = {"b": "column_major"}
    lastbit.check("matmul", product, layouts=layouts, bias=[0, 1], dtype=["bf16", "f32"], **SMALL)
    with pytest.raises(lastbit.Finding, match="wrong value in y"):
        lastbit.check("matmul", takes_b_for_rows, layouts=layouts, k=8, cases=10)


def test_each_matrix_of_a_batch_has_its_own_b():
    lastbit.check("matmul", product, batched=1, bias=[0, 1], **SMALL)
    with pytest.raises(lastbit.Finding, match="batch=2"):
        lastbit.check("matmul", reuses_the_first_b, batched=1, k=8, cases=10)


def test_scales_may_be_applied_before_the_product():
    lastbit.check("matmul", dequantizes_first, dtype=["e4m3", "int8"], scaling="rows", to="f32", **SMALL)


def test_groups_are_aligned_runs_and_their_padding_holds_nan():
    lastbit.check("grouped_matmul", by_offsets, group_align=16, **SMALL)
    with pytest.raises(lastbit.Finding, match="NaN"):
        lastbit.check(
            "grouped_matmul", centres_on_every_row, group_align=16, values="moderate", k=8, cases=20
        )


def test_a_dump_names_the_terms_that_were_lost():
    a, b = np.random.default_rng(0).standard_normal((2, 8, 1000)).astype(ml_dtypes.bfloat16)
    lastbit.judge("matmul", a, b, got=product(a, b, None, "bf16"))
    with pytest.raises(lastbit.Finding, match="terms 960 to 999 of the sum seem lost"):
        lastbit.judge("matmul", a, b, got=product(a[:, :960], b[:, :960], None, "bf16"))


def test_a_tf32_input_may_be_cut_or_rounded():
    a, b = np.float32([[1 + 2**-10 - 2**-23]]), np.float32([[1]])
    for got in (1, 1 + 2**-10):
        lastbit.judge("matmul", a, b, got=np.float32([[got]]), dtype="tf32")
    for dtype, got in (("tf32", 1 + 2**-9), ("f32", 1)):
        with pytest.raises(lastbit.Finding):
            lastbit.judge("matmul", a, b, got=np.float32([[got]]), dtype=dtype)


def test_cublas_may_split_a_sum_of_nine_terms():
    """As it does on an H200, with m=1473 and n=417."""
    a, b = np.zeros((2, 1, 9), ml_dtypes.bfloat16)
    a[0, ::8], b[0, ::8] = [1, 1.125], [1.0078125, 1.03125]
    got = np.array([[2.15625]], ml_dtypes.bfloat16)
    lastbit.judge("matmul", a, b, got=got, preset="cublas")
    with pytest.raises(lastbit.Finding, match="say so: partials=to"):
        lastbit.judge("matmul", a, b, got=got)


def test_a_model_without_such_an_instruction_is_refused():
    with pytest.raises(ValueError, match="model=ampere has no instruction for e4m3"):
        lastbit.check("matmul", product, dtype="e4m3", math="exact", model="ampere")


def recorded_inputs(k, spread, settings):
    def scales(*shape):
        return (1 + np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 7) * np.float32(1 / 11)

    random = np.random.RandomState(0)  # Its stream never changes.
    dtype = lastbit.dtype(settings["dtype"].replace("tf32", "f32"))
    rows = [random.standard_normal((4, k)) * 2.0 ** random.randint(-spread, 1, (4, k)) for _ in "ab"]
    return [one.astype(np.float32).astype(dtype) for one in rows] + {
        None: [],
        "tensor": [scales(3)[2:], scales(5)[4:]],
        "rows": [scales(4, 1), scales(4, 1)],
        "block": [scales(4, 8), scales(1, 8)],
    }[settings.get("scaling")]


@pytest.mark.parametrize(
    "record", RECORDED, ids=lambda record: "-".join(map(str, record["settings"].values()))
)
def test_the_model_gives_an_h100s_bits_and_the_range_holds_them(record):
    settings = record["settings"]
    inputs = recorded_inputs(record["k"], record["spread"], settings)
    exact = lastbit.run("matmul", *inputs, math="exact", **settings)["y"]
    assert exact.tobytes().hex() == record["y"]
    is_promoted = "promote" in settings or settings.get("scaling") == "block"
    lastbit.judge(
        "matmul", *inputs, got=exact, accumulate="fp8_promoted" if is_promoted else "fp8", **settings
    )


def modelled(a, b, settings):
    return lastbit.run("matmul", np.array(a), np.array(b), math="exact", **settings)["y"]


@pytest.mark.parametrize(
    ("dtype", "settings", "readings"),
    [
        (
            "bf16",
            {"split_k": 320},
            {"fraction_bits": "25", "step_terms": "16", "promote": "0", "partials": "f32"},
        ),
        (
            "f16",
            {"model": "ampere", "split_k": 512, "partials": "to"},
            {"fraction_bits": "24", "step_terms": "8"},
        ),
        ("e4m3", {"model": "hopper", "promote": 128, "split_k": 384}, {"accumulate": "fp8_promoted"}),
        (
            "e4m3",
            {"model": "ada"},
            {"fraction_bits": "13", "promote": "0", "split_k": "0", "accumulate": "fp8"},
        ),
    ],
)
def test_identify_reads_a_tensor_core_and_its_splits(dtype, settings, readings):
    kernel = functools.partial(modelled, settings=settings)
    found = lastbit.identify("matmul", kernel, dtype=dtype, m=4, n=4, k=1024)
    assert readings.items() <= found.conventions.items()
    assert {
        "math": "exact",
        **{name: str(value) for name, value in settings.items()},
    }.items() <= found.parameters.items()
    assert found.unexplained == 0


def in_turn(a, b):
    return np.cumsum(a.astype(np.float32)[:, None] * b.astype(np.float32), -1)[..., -1]


def test_identify_takes_no_plain_sum_for_a_tensor_core():
    found = lastbit.identify("matmul", in_turn, to="f32", m=2, n=2, k=256)
    assert "model: matches nothing" in found.text and found.parameters == {} and found.unexplained == 0
