"""The compiled kernels of serving engines, without their packages' many imports."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import torch


@functools.cache
def load(package: str, library: str) -> None:
    found = importlib.util.find_spec(package)
    if found is None or found.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed")
    torch.ops.load_library(Path(found.origin).parent / library)


@functools.cache
def built_library(folder: Path | str, name: str) -> Any:
    """From a folder that bench.prepare made."""
    return importlib.import_module("tvm_ffi").load_module(f"{folder}/{name}.so")


def vllm() -> Any:
    load("vllm", "_C_stable_libtorch.abi3.so")
    return torch.ops._C


def sgl_kernel() -> Any:
    """SGLang's precompiled kernels, for Hopper. They need libnuma."""
    load("sgl_kernel", "sm90/common_ops.abi3.so")
    return torch.ops.sgl_kernel
