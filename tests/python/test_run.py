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
