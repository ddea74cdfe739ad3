"""Valid device code compiles for the emulator, or gets an error that says what to do."""

import subprocess
import sys

import pytest
from conftest import ROOT

EMULATOR = ROOT / "emulator/source"
GUARD = "under #ifndef LB_EMULATOR"


@pytest.fixture
def last_error(tmp_path):
    """Compiles as lastbit_add_plugin does, beside a stand-in for a toolkit."""
    toolkit = tmp_path / "toolkit/include"
    toolkit.mkdir(parents=True)
    (toolkit / "cublas_v2.h").write_text('#include "driver_types.h"\n')
    (toolkit / "driver_types.h").write_text("enum cudaMemcpyKind { cudaMemcpyHostToHost };\n")

    def run(source, *defines, status=1):
        (tmp_path / "kernel.cu").write_text(source)
        command = [
            *(sys.executable, "-B", EMULATOR / "compile.py", "c++", "-std=c++17", "-DLB_EMULATOR_32_LANES"),
            *(f"-I{folder}" for folder in (EMULATOR / "include", ROOT / "include", toolkit)),
            *("-include", EMULATOR / "include/cuda_runtime.h", "-DLB_EMULATOR_CUDA", *defines),
            *("-c", tmp_path / "kernel.cu", "-o", tmp_path / "kernel.o"),
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return "".join(result.stderr.splitlines()[-1:])

    return run


@pytest.mark.parametrize("header", ["cublas_v2.h", "cutlass/not_here.h"])
def test_a_librarys_header_is_named(last_error, header):
    error = last_error(f"#include <{header}>\n")
    assert f"the emulator has no {header}" in error
    assert GUARD in error


def test_the_advice_works(last_error):
    assert not last_error("#ifndef LB_EMULATOR\n#include <cublas_v2.h>\n#endif\n", status=0)


@pytest.mark.parametrize("text", ['"mov.u32 %0, %%laneid;" : "=r"(*p)', '"max.f32 %0, %0, 0;" : "+f"(*p)'])
def test_inline_ptx_is_named(last_error, text):
    error = last_error(f"__global__ void k(float* p) {{ asm({text}); }}\n")
    assert "no inline assembly" in error
    assert GUARD in error


def test_a_constant_warp_size_needs_one_width(last_error):
    source = "#include <hip/hip_runtime.h>\nconstexpr int kLanes = warpSize;\n"
    assert "for each width" in last_error(source, "-DLB_EMULATOR_HIP", "-DLB_EMULATOR_64_LANES")


def test_an_unfinished_launch_is_an_error_and_no_traceback(last_error):
    assert "kernel.cu, a <<< has no matching >>>" in last_error("void f() { k<<<1, 1(0); }\n")


AWKWARD = """
#include <iostream>
__device__ int table[2]{1, 2};
__device__ struct { int a; int b; } unnamed;
struct Bits { unsigned low : 4; };
struct Stream {
  int a, b[2];
  __device__ Stream(int x) : a{x}, b{1, 2} { if (x) a = 2; ++a; }
  Stream(const Stream&) = delete;
  __device__ Stream& operator<<(int x) { a = x; return *this; }
};
__device__ constexpr int twice(int n, Bits = {}) { int sum = n; sum += n; return sum; }
template <int... N> __device__ int fold(int x) { return (x << ... << N); }
template <int N> __global__ void k(int* p, Bits bits, int n) {
  const auto square = [](int x) { const int y = x * x; return y; };
  __shared__ int tile[square(twice(1 << N))];
  Stream(n) << n << (bits.low << n) << fold<1, (8 >> N)>(n);
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) if (i) tile[i] += p[i]; else;
  if constexpr (N > 1) --n; else if (int m = n; m) goto done;
  switch (n) { case ';': case (1 > 2 ? 5 : 6): n = 4; [[fallthrough]]; default:; }
  p[0] = n ? p[1] : p[2], ++n;
done:
  return;
}
void launch(int* p) { std::cout << "" << 1; k<1><<<dim3{1, 1}, 1>>>(p, {}, 0); }
"""


def test_marking_statements_and_shifts_breaks_no_valid_code(last_error):
    assert not last_error(AWKWARD, "-DLB_EMULATOR_64_LANES", status=0)
