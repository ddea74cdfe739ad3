"""lastbit.run on NumPy arrays."""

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
