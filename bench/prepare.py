"""Downloads the kernels of vLLM, SGLang, FlashInfer and QuACK into a folder, and builds them for Hopper.

It needs pip, PyTorch and nvcc 13, and no GPU. What is there already is kept.
"""

import argparse
import itertools
import os
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from .rows import LOGITS_SHAPES, NORM_SHAPES

# sglang-kernel's is the last release that loads in torch 2.11.
ENGINES = {
    "vllm": "0.36.0",
    "sglang": "1.0.1",
    "sglang-kernel": "0.4.3",
    "flashinfer-python": "0.7.8.post1",
    "quack-kernels": "0.6.5",
}
# What their compilers import. The engines' other requirements would bring another PyTorch.
TOOLS = ["apache-tvm-ffi==0.1.16", "nvidia-cutlass-dsl[cu13]==4.8.0", "click", "einops", "nvidia-ml-py"]
TOOLS += ["portalocker", "requests", "tabulate", "tqdm"]
HOPPER_SHARED_BYTES = 232_448

FLASHINFER_SOFTMAX = """
#include <flashinfer/sampling.cuh>
#include "tvm_ffi_utils.h"
void softmax(TensorView x, TensorView y, TensorView scratch) {
  const cudaError_t status = flashinfer::sampling::OnlineSoftmax(
      static_cast<float*>(x.data_ptr()), static_cast<float*>(y.data_ptr()), x.size(0), x.size(1),
      static_cast<float*>(nullptr), 1.0F, scratch.data_ptr(), scratch.size(0), true, get_stream(x.device()));
  TVM_FFI_ICHECK(status == cudaSuccess) << cudaGetErrorString(status);
}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(softmax, softmax);
"""
# The one function of the DSL's runtime that its kernels call.
CUTE_RUNTIME = """
#include <tvm/ffi/c_api.h>
extern "C" void CuteDSLRT_TVMFFISetRaisedCudaError(void*, int) {
  TVMFFIErrorSetRaisedFromCStr("RuntimeError", "the kernel did not launch");
}
"""


def download(packages: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", str(packages)]
    if not (packages / "tvm_ffi").exists():
        subprocess.run([*pip, *TOOLS], check=True)
    for name, version in ENGINES.items():
        if not (packages / f"{name.replace('-', '_')}-{version}.dist-info").exists():
            subprocess.run([*pip, "--no-deps", f"{name}=={version}"], check=True)


def link(library: Path, source: str, *arguments: object) -> None:
    """With the flags of the engines' own builds."""
    ffi = library.parent / "packages/tvm_ffi"
    flags = ["-shared", "-Xcompiler=-fPIC", "-cudart=shared", "-O3", "-w", "--use_fast_math"]
    flags += ["--expt-relaxed-constexpr", "-gencode=arch=compute_90a,code=sm_90a"]
    flags += [f"-I{ffi}/include", f"-L{ffi}/lib", "-ltvm_ffi"]
    with tempfile.NamedTemporaryFile("w", suffix=".cu") as file:
        file.write(source)
        file.flush()
        subprocess.run(["nvcc", file.name, *map(str, arguments), *flags, "-o", library], check=True)


def link_sglang(library: Path, header: str, exports: dict[str, str]) -> None:
    jit = library.parent / "packages/sglang/kernels/jit"
    parts = ("container/tensor", "dtype", "error", "extra/c_env_api", "function")
    lines = [*(f"#include <tvm/ffi/{part}.h>" for part in parts), f'#include "{jit}/csrc/gemm/{header}"']
    lines += [f"TVM_FFI_DLL_EXPORT_TYPED_FUNC({name}, (sglang::{what}));" for name, what in exports.items()]
    link(library, "\n".join(lines), "-std=c++20", "-DSGL_CUDA_ARCH=900", f"-I{jit}/include")


def sglang_tokens(library: Path) -> None:
    link_sglang(library, "per_token_quant_fp8.cuh", {"quantize": "per_token_quant_fp8<__nv_bfloat16>"})


def sglang_groups(library: Path) -> None:
    kernel = "PerTokenGroupQuantFlatKernel<__nv_bfloat16, __nv_fp8_e4m3, 128, false, false"
    exports = {
        f"quantize_{by_rows}{silu}{early}": f"{kernel}, {by_rows}, true, {silu}, {early}>::run"
        for by_rows, silu, early in itertools.product((0, 1), repeat=3)
    }
    link_sglang(library, "per_token_group_quant.cuh", exports)


def link_flashinfer(library: Path, source: str) -> None:
    data = library.parent / "packages/flashinfer/data"
    folders = "cccl/cub cccl/libcudacxx/include cccl/thrust include csrc cutlass/include spdlog/include"
    formats = ("F16", "BF16", "FP8_E4M3", "FP8_E5M2", "FP8_E8M0", "FP4_E2M1")
    flags = ["-std=c++17", "-DNDEBUG", "-DENABLE_BF16", "-DENABLE_FP8", "-static-global-template-stub=false"]
    flags += [f"-DFLASHINFER_ENABLE_{name}" for name in formats]
    link(library, source, *flags, *(f"-I{data}/{folder}" for folder in folders.split()))


def flashinfer_softmax(library: Path) -> None:
    link_flashinfer(library, FLASHINFER_SOFTMAX)


def flashinfer_norms(library: Path) -> None:
    link_flashinfer(library, '#include "norm.cu"\n#include "flashinfer_norm_binding.cu"\n')


def cute_kernels(library: Path) -> None:
    """QuACK's kernels and FlashInfer's default norms, which the CuTe DSL compiles for each width."""
    os.environ.update(CUTE_DSL_ARCH="sm_90a", QUACK_ARCH="90", QUACK_CACHE_ENABLED="0")
    from cutlass import BFloat16, Float32
    from flashinfer.norm.kernels import fused_add_rmsnorm, rmsnorm
    from quack.rmsnorm import _compile_rmsnorm_fwd
    from quack.softmax import Softmax

    kernels = {f"quack_softmax_{cols}": Softmax.compile(Float32, Float32, cols) for _, cols in LOGITS_SHAPES}
    norms = rmsnorm._get_compiled_rmsnorm_kernel, fused_add_rmsnorm._get_compiled_fused_add_rmsnorm_kernel
    hopper = SimpleNamespace(shared_memory_per_block_optin=HOPPER_SHARED_BYTES)
    with mock.patch.multiple("torch.cuda", current_device=lambda: 0, get_device_properties=lambda _: hopper):
        for cols, adds in itertools.product({cols for _, cols in NORM_SHAPES}, (0, 1)):
            residual = BFloat16 if adds else None
            kernels[f"flashinfer_norm_{adds}_{cols}"] = norms[adds]("bfloat16", cols, 0.0, True, 90)
            kernels[f"quack_norm_{adds}_{cols}"] = _compile_rmsnorm_fwd(
                BFloat16, BFloat16, residual, BFloat16, None, residual, cols, False, False, False, False
            )
    with tempfile.TemporaryDirectory() as objects:
        for name, kernel in kernels.items():
            kernel.export_to_c(object_file_path=f"{objects}/{name}.o", function_name=name)
        runtime = library.parent / "packages/nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a"
        link(library, CUTE_RUNTIME, *Path(objects).iterdir(), runtime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="which bench.measure takes as --engines")
    folder = parser.parse_args().folder.resolve()
    download(folder / "packages")
    site.addsitedir(str(folder / "packages"))
    for build in (sglang_tokens, sglang_groups, flashinfer_softmax, flashinfer_norms, cute_kernels):
        if not (library := folder / f"{build.__name__}.so").exists():
            print("building", library.name, flush=True)
            build(library)


if __name__ == "__main__":
    main()
