"""Runs compiled kernels on the CPU, as an H100 does. See docs/guides/no-gpu.md."""

from ._device import KernelFault, enable
from ._module import Module, load
from ._nvcc import compile

__all__ = ["KernelFault", "Module", "compile", "enable", "load"]
