"""lastbit.run on NumPy arrays."""

import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import lastbit

BACKENDS = pytest.mark.parametrize("backend", [None, "emu", "emu64"])


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@BACKENDS
@pytest.mark.parametrize(
    "view",
    [np.s_[...], np.s_[:, :, 3:-2], np.s_[:, 1:], np.s_[..., ::2], np.s_[::-1, 0], np.s_[0, 0], np.s_[:0]],
)
def test_any_view_gives_its_own_shape(backend, view):
    x = normal(3, 5, 70)[view]
    y = lastbit.run("cast", x, to=ml_dtypes.float8_e5m2, backend=backend)["y"]
    assert (y.dtype, y.shape) == (ml_dtypes.float8_e5m2, x.shape)
    assert y.tobytes() == x.astype(ml_dtypes.float8_e5m2).tobytes()


@BACKENDS
def test_quantizing_and_back(backend):
    x = np.tile(np.float32([6, -3, 0.5, 1]) * 2**20, (2, 3, 16))[..., :63]
    out = lastbit.run("mx_quantize", x, to="e2m1", backend=backend)
    assert out["q_rows"].shape == (2, 3, 32)
    assert np.array_equal(out["scales_rows"].view(np.uint8), np.full((2, 3, 2), 147))
    back = lastbit.run("mx_dequantize", *out.values(), format="e2m1", cols=63, backend=backend)
    assert np.array_equal(back["y"], x)


@BACKENDS
def test_named_inputs_and_outputs(backend):
    x = normal(4, 9)
    room = np.full((4, 12), 7, np.float32)
    out = lastbit.run("softmax", x, mask=(x > -1).view(np.uint8), out_y=room[:, 1:10], backend=backend)
    weights = np.where(x > -1, np.exp(x), 0)
    np.testing.assert_allclose(room[:, 1:10], weights / weights.sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(out["lse"], np.log(weights.sum(1)), rtol=1e-5)
    assert (room[:, [0, 10, 11]] == 7).all()

    amax = np.float32([0.5])
    out = lastbit.run("mx_quantize", x, amax=amax, dbias=True, backend=backend)
    assert out["amax"] is amax and amax[0] == np.abs(x).max()
    np.testing.assert_allclose(out["dbias"], x.sum(0), atol=1e-6)


@BACKENDS
def test_numpy_scalars_as_parameters_and_a_mask_of_bools(backend):
    x = normal(4, 9)
    plain = {"scale": 0.125, "causal": True, "window_left": 1, "mask": (x > -1).view(np.uint8)}
    typed = {"scale": 1 / np.sqrt(64), "causal": np.True_, "window_left": np.int64(1), "mask": x > -1}
    want, got = (lastbit.run("softmax", x, backend=backend, **options)["y"] for options in (plain, typed))
    assert got.tobytes() == want.tobytes()
    assert lastbit.run("mx_quantize", x, amax=np.float32(9), backend=backend)["amax"] == 9


def test_another_librarys_array_on_the_host_does_not_go_through_pytorch(monkeypatch):
    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

        def __array__(self, dtype=None, copy=None):
            return x

    x = normal(2, 5).astype(ml_dtypes.float6_e2m3fn)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=()))  # Imported, and never called.
    assert np.array_equal(lastbit.run("cast", Foreign())["y"], x.astype(np.float32))


def test_the_type_of_smooth_comes_from_the_array():
    x, smooth = normal(3, 40), normal(40).astype(ml_dtypes.bfloat16)
    want = lastbit.run("dynamic_quantize", x, smooth=smooth.astype(np.float32))
    assert lastbit.run("dynamic_quantize", x, smooth=smooth)["q"].tobytes() == want["q"].tobytes()
    lastbit.judge("dynamic_quantize", x, smooth=smooth, got=want)


def test_a_shape_that_follows_from_values():
    x = np.full((3, 5), 2, np.float32)
    packed = lastbit.run("pack_scales_grouped", x, ks=np.int32([128, 256]))["packed"]
    assert packed.tolist() == [[128] * 5, [128 * 257] * 5]


@pytest.mark.parametrize(
    ("inputs", "options", "words"),
    [
        ([], {}, "its inputs"),
        ([np.zeros(3)], {}, "x must be float32 here, and is float64"),
        ([normal(3), normal(3)], {}, "does not take so many inputs"),
        ([normal(3)], {"out_z": normal(3)}, "does not take out_z"),
        ([normal(3)], {"to": ["f16", "f32"]}, "one value for to"),
        ([normal(3)], {"cols": 4}, r"x must be of shape \[1, 4\]"),
        ([normal(3)], {"to": "f32", "out_y": normal(6)[::2]}, "y is written"),
        ([normal(3)], {"to": "f32", "out_y": np.frombuffer(bytes(12), np.float32)}, "y is written"),
        ([normal(3)], {"backend": "tpu"}, "unknown backend 'tpu'"),
    ],
)
def test_mistakes_are_named(inputs, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lastbit.run("cast", *inputs, **options)


@BACKENDS
@pytest.mark.parametrize("shape", [(2, 1, 1, 64), (5, 64), (3, 1, 64), (2, 3, 5, 1)])
def test_a_mask_is_broadcast(backend, shape):
    x, mask = normal(2, 3, 5, 64), normal(*shape) > -0.5
    whole = np.broadcast_to(mask, x.shape).reshape(6, 5, 64).copy()
    want, got = (lastbit.run("softmax", x, mask=each, backend=backend)["y"] for each in (whole, mask))
    assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize(
    ("op", "name", "array"),
    [
        ("softmax", "mask", np.ones((3, 2, 5, 64), bool)),
        ("softmax", "mask", np.ones((5, 6, 64), bool)),
        ("softmax", "mask", np.ones((2, 64), bool)),
        ("softmax", "lengths", np.ones((3, 2), np.int32)),
        ("softmax", "out_lse", normal(2, 5, 3)),
        ("softmax_backward", "dy", normal(3, 2, 5, 64)),
    ],
)
def test_leading_dimensions_in_another_order_are_refused(op, name, array):
    with pytest.raises(ValueError, match=rf"{name.removeprefix('out_')} must be of shape \[2, 3"):
        lastbit.run(op, normal(2, 3, 5, 64), **{name: array})


@pytest.mark.parametrize("number", [2, 0.1, np.float64(0.1)])
def test_a_number_will_do_for_the_tensor_scale(number):
    x = normal(3, 32)
    want = lastbit.run("nvfp4_quantize", x, np.float32([number]))
    for got in (
        lastbit.run("nvfp4_quantize", x, tensor_scale=number),
        lastbit.run("nvfp4_quantize", x, number),
    ):
        assert all(got[name].tobytes() == want[name].tobytes() for name in want)
    with pytest.raises(ValueError, match="tensor_scale is of type f32, which cannot hold"):
        lastbit.run("nvfp4_quantize", x, tensor_scale=number * 1e60)


@BACKENDS
def test_an_output_may_not_overlap_another_tensor(backend):
    x = normal(70, 70)
    for op, source, out in (
        ("transpose", x, x),
        ("softmax", x[1:], x[:-1]),
        ("softmax", x[:, :9], x[:, 8:17]),
    ):
        with pytest.raises(ValueError, match="y is written, and overlaps x"):
            lastbit.run(op, source, out_y=out, backend=backend)
    assert np.array_equal(x, normal(70, 70))

    want = lastbit.run("softmax", x[:, :9], backend=backend)["y"]
    for out in (x[:, 9:18], x[:, :9]):
        assert np.array_equal(lastbit.run("softmax", x[:, :9], out_y=out, backend=backend)["y"], want)
