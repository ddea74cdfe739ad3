"""lastbit.ptx.compile and lastbit.ptx.load."""

import ctypes
import os
import pickle
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import finding_of

import lastbit

SCALE = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry _ZN2my5scaleIfLj128EEEvPT_f(.param .u64 data, .param .f32 factor) {
  .reg .b32 %r<2>; .reg .b64 %rd<3>; .reg .f32 %f<3>;
  ld.param.u64 %rd0, [data]; ld.param.f32 %f0, [factor]; mov.u32 %r0, %tid.x;
  mad.wide.u32 %rd1, %r0, 4, %rd0;
  ld.global.f32 %f1, [%rd1]; mul.rn.f32 %f2, %f1, %f0; st.global.f32 [%rd1], %f2;
  ret;
}
"""
SOURCE = """
#include <cuda_bf16.h>
#include "extra.h"
struct Row { const float* data; int cols; };
__constant__ float factor = 1;
void never_defined();
void host_code() { never_defined(); }
template <class T, int Extra> __global__ void cast_row(Row x, T* y) {
  for (int i = threadIdx.x; i < x.cols + Extra; i += blockDim.x) y[i] = T(x.data[i] * factor * kOne * ONE);
}
"""
ONE_ROW = {
    "dtype": "f32",
    "to": "bf16",
    "rows": 1,
    "cols": range(1, 200),
    "cases": 20,
    "device": "ptx",
    "jobs": 1,
}


class Row(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("cols", ctypes.c_int))


@pytest.fixture
def scale():
    Path("scale.ptx").write_text(SCALE)
    return lastbit.ptx.load("scale.ptx")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if shutil.which("nvcc") is None:
        pytest.skip("it needs nvcc")
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "include").mkdir()
    (folder / "include/extra.h").write_text("constexpr float kOne = 1;")
    (folder / "cast.cu").write_text(SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "XDG_CACHE_HOME", str(folder / "cache"))
        yield lastbit.ptx.compile(folder / "cast.cu", include=[folder / "include"], define={"ONE": 1})


@pytest.mark.parametrize(
    "name", ["scale<float, 128>", "my::scale<float,128u>", "_ZN2my5scaleIfLj128EEEvPT_f"]
)
def test_a_kernel_is_found_by_its_name(scale, name):
    x = np.arange(5, dtype=np.float32)
    pickle.loads(pickle.dumps(scale))[name][1, 4](x, 2)
    assert x.tolist() == [0, 2, 4, 6, 4]


def test_an_access_past_an_array_is_a_fault(scale):
    with pytest.raises(lastbit.ptx.KernelFault, match="argument 1 of scale"):
        scale["scale<float, 128>"][1, 6](np.zeros(5, np.float32), 2)


def test_mistakes_in_a_launch_are_named(scale):
    kernel, x = scale["scale<float, 128>"], np.zeros(4, np.float32)
    for error, pattern, mistake in [
        (KeyError, "The nearest: my::scale<float,128>", lambda: scale["scal"]),
        (TypeError, r"\[grid, block\]", lambda: kernel[1]),
        (ValueError, "1 to 3 extents", lambda: kernel[(1, 1, 1, 1), 1]),
        (ValueError, "block must be from 0", lambda: kernel[1, -1]),
        (TypeError, "takes 2 arguments, and got 1", lambda: kernel[1, 1](x)),
        (TypeError, "argument 2 .* is a number", lambda: kernel[1, 1](x, x)),
        (TypeError, "argument 1 .* is an integer or a pointer", lambda: kernel[1, 1](0.5, 1)),
        (OverflowError, "64 bits", lambda: kernel[1, 1](2**64, 1)),
        (lastbit.ptx.KernelFault, "launch refused", lambda: kernel[1, 2048](x, 1)),
        (lastbit.Unsupported, "", lambda: lastbit.ptx.Module("this is no PTX")),
    ]:
        with pytest.raises(error, match=pattern or None):
            mistake()


def test_a_template_is_instantiated_and_judged(compiled):
    def launching(name):
        def cast(x, out_y):
            compiled[name][1, 64](Row(x.ctypes.data, x.size), out_y)

        return cast

    lastbit.check("cast", launching("cast_row<__nv_bfloat16, 0>"), **ONE_ROW)
    finding = finding_of("cast", launching("cast_row<__nv_bfloat16, 1>"), **ONE_ROW)
    assert "outside x" in finding["cause:"] and "cast.cu:9" in finding["cause:"]


def test_an_address_in_a_struct_needs_its_array(compiled):
    x, y = np.ones(3, np.float32), np.zeros(3, ml_dtypes.bfloat16)
    launch = compiled["cast_row<__nv_bfloat16, 0>"][1, 32]
    with pytest.raises(lastbit.ptx.KernelFault):
        launch(Row(x.ctypes.data, 3), y)
    compiled.variable("factor").view(np.float32)[0] = 3
    launch(Row(x.ctypes.data, 3), y, uses=[x])
    assert y.tolist() == [3, 3, 3]


def test_nvcc_s_complaint_is_passed_on(compiled):
    Path("broken.cu").write_text("__global__ void k() { undeclared(); }")
    with pytest.raises(ValueError, match="undeclared"):
        lastbit.ptx.compile("broken.cu")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_loads(scale, encoding):
    Path("saved.ptx").write_text(SCALE, encoding, newline="\r\n")
    assert lastbit.ptx.load("saved.ptx").names == scale.names != []
