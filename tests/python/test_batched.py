"""batched=1: each matrix has its own blocks, padding and swizzle."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import finding_of

import lastbit

SWIZZLED = {"scale_layout": "swizzled", "math": "exact", "cases": 30}
X = np.random.default_rng(0).standard_normal((3, 5, 40)).astype(np.float32)


def swizzle(scales):
    padded = np.pad(scales, ((0, -scales.shape[0] % 128), (0, -scales.shape[1] % 4)))
    tiles = padded.reshape(padded.shape[0] // 128, 4, 32, padded.shape[1] // 4, 4)
    return tiles.transpose(0, 3, 2, 1, 4).ravel()


def plain(x):
    outputs = lastbit.run("mx_quantize", x)
    return outputs["q_rows"], outputs["scales_rows"].view(np.uint8)


def each_matrix(x):
    q, scales = plain(x)
    return q, np.concatenate([np.zeros(0, np.uint8), *map(swizzle, scales)])


def across_batches(x):
    q, scales = plain(x)
    once = swizzle(scales.reshape(x.shape[0] * x.shape[1], scales.shape[2]))
    return q, np.pad(once, (0, each_matrix(x)[1].size - once.size))


def saved_params():
    (path,) = Path("lastbit-findings").glob("*/*.json")
    return path, json.loads(path.read_text())["params"]


def test_a_swizzle_across_batches_is_caught_and_shrunk():
    assert lastbit.check("mx_quantize", each_matrix, batched=1, **SWIZZLED).passed == 30
    assert finding_of("mx_quantize", across_batches, batched=1, **SWIZZLED)["kind"] == "wrong-value"
    path, params = saved_params()
    assert (params["batch"], params["rows"], params["cols"], params["batched"]) == (2, 1, 1, "1")
    with pytest.raises(lastbit.Finding):
        lastbit.replay(path, across_batches)
    assert lastbit.replay(path, each_matrix).passed == 1


def test_a_function_may_take_both_forms():
    def both(x, batched, batch):
        assert x.shape[:-2] == ((batch,) if batched else ())
        q, scales = each_matrix(x if batched else x[None])
        return q.reshape(x.shape), scales

    assert lastbit.check("mx_quantize", both, batched=[0, 1], **SWIZZLED).passed == 30


def test_a_function_that_does_not_ask_meets_no_batches():
    def kernel(x, batch="its own", batched="its own"):
        assert (x.ndim, batch, batched) == (2, "its own", "its own")
        q, scales = plain(x)
        return q, scales ^ 1

    assert finding_of("mx_quantize", kernel, cases=5)["kind"] == "wrong-value"
    assert not {"batch", "batched"} & saved_params()[1].keys()


@pytest.mark.parametrize("backend", ["ref", "emu"])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("mx_quantize", {"scale_layout": "swizzled", "axis": "both", "dbias": 1, "amax": 1}),
        ("nvfp4_quantize", {"scale_layout": "padded", "tensor_scale": 0.5}),
        ("dynamic_quantize", {"group_rows": 0, "smooth": X[0, 0]}),
    ],
)
def test_run_gives_what_each_matrix_gives_alone(op, options, backend):
    outputs = lastbit.run(op, X, batched=1, backend=backend, **options)
    for index, matrix in enumerate(X):
        for name, alone in lastbit.run(op, matrix, **options).items():
            assert (outputs[name][index].shape, outputs[name][index].tobytes()) == (
                alone.shape,
                alone.tobytes(),
            )


@pytest.mark.parametrize("flat", [False, True])
def test_dequantizing_takes_each_matrixs_scales(flat):
    q, scales = lastbit.run("mx_quantize", X, batched=1, scale_layout="swizzled").values()
    y = lastbit.run(
        "mx_dequantize", q, scales.ravel() if flat else scales, batched=1, scale_layout="swizzled"
    )
    assert np.array_equal(y["y"], lastbit.run("mx_dequantize", *plain(X))["y"])


def test_without_the_switch_a_batch_folds_into_rows():
    scales = lastbit.run("mx_quantize", X, scale_layout="swizzled")["scales_rows"]
    assert np.array_equal(scales.view(np.uint8), swizzle(plain(X.reshape(15, 40))[1]))


def test_a_dump_of_a_batch_is_judged():
    options = {"batched": 1, "scale_layout": "swizzled"}
    assert lastbit.judge("mx_quantize", X, got=each_matrix(X), **options).passed == 1
    with pytest.raises(lastbit.Finding, match="wrong value in scales_rows"):
        lastbit.judge("mx_quantize", X, got=across_batches(X), **options)
