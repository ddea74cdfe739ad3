"""The device `ptx`: its names, its launches, and the memory that they may touch."""

import os
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays import Array, bounds
from .._report import Unsupported

if TYPE_CHECKING:
    from .. import _ptx


class KernelFault(RuntimeError):
    """A kernel did what a GPU refuses or leaves undefined."""


class Architecture(NamedTuple):
    number: int
    gpu: str
    shared_bytes: int  # The most that a block may have.


HOPPER = Architecture(90, "NVIDIA H100", 227 << 10)
ARCHITECTURES = {"ptx": HOPPER, "ptx:90": HOPPER, "ptx:80": Architecture(80, "NVIDIA A100", 163 << 10)}


def architecture_of(device: str) -> Architecture:
    if device not in ARCHITECTURES:
        raise ValueError(f"there is no device {device!r}. The executor has ptx, an H100, and ptx:80, an A100")
    return ARCHITECTURES[device]


def executor() -> Any:
    """Imported late, so that the rest of lastbit runs where it cannot."""
    try:
        from .. import _ptx
    except ImportError as error:
        raise ImportError(f"this lastbit was built without the PTX executor (LASTBIT_PTX): {error}") from None
    return _ptx


class Memory(NamedTuple):
    name: str
    address: int
    size: int


def memory_of(array: Array, name: str) -> Memory:
    """The whole allocation that the array is a view of."""
    if isinstance(array, np.ndarray):
        while isinstance(array.base, np.ndarray):
            array = array.base
        addresses = bounds(array)
        return Memory(name, addresses.start, len(addresses))
    return memory_of_storage(array.untyped_storage(), name)


def memory_of_storage(storage: Any, name: str) -> Memory:
    return Memory(name, storage.data_ptr(), storage.nbytes())


# A kernel may come by their addresses in a table or a struct.
storages_with_known_address: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Program:
    def __init__(self, ptx: str) -> None:
        self.ptx = ptx
        try:
            self.module: _ptx.Module = executor().Module(ptx)
        except executor().Refusal as refusal:
            raise Unsupported(str(refusal)) from None
        self.kernels = {kernel.name: kernel for kernel in self.module.kernels()}


class Launch(NamedTuple):
    program: Program
    kernel: "_ptx.Kernel"
    grid: Sequence[int]
    block: Sequence[int]
    shared_bytes: int
    arguments: Sequence[bytes]  # One for each parameter.
    memory: Sequence[Memory]
    cluster: Sequence[int] = (0, 0, 0)
    is_cooperative: bool = False
    may_fuse: bool = True

    def run(self) -> None:
        packed = bytearray(self.kernel.parameter_bytes)
        for parameter, argument in zip(self.kernel.parameters, self.arguments, strict=True):
            packed[parameter.offset : parameter.offset + parameter.bytes] = argument
        known = [memory_of_storage(storage, "a tensor") for storage in storages_with_known_address]
        memory = {(one.address, one.size): one for one in [*known, *reversed(self.memory)] if one.size > 0}
        result = self.program.module.launch(
            self.kernel.name,
            self.grid,
            self.block,
            self.cluster,
            self.shared_bytes,
            self.is_cooperative,
            self.may_fuse,
            bytes(packed),
            list(memory.values()),
        )
        if result.status != executor().Status.ok:
            raise (KernelFault if result.status == executor().Status.fault else Unsupported)(result.message)


enabled: list[Architecture] = []


def enable(device: str = "ptx") -> None:
    """For the rest of this process, Triton launches on the executor, and PyTorch's CPU passes for a GPU.

    `lastbit.check(..., device="ptx")` does this in its workers. Call it yourself to debug a kernel, before
    you import the modules that define it.
    """
    from .. import _torch_compile
    from . import _torch, _triton
    from ._imports import after_import

    architecture = architecture_of(device)
    if enabled == [architecture]:
        return
    if enabled:
        raise ValueError(f"this process already runs as an {enabled[0].gpu}")
    executor()
    _triton.refuse_interpreter()
    enabled.append(architecture)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Or PyTorch itself would turn to a real one.
    after_import("torch", lambda torch: _torch.pass_for_gpu(torch, architecture))
    after_import("triton", lambda triton: _triton.install(triton, architecture))
    patches = _torch_compile.patches_for_ptx(
        architecture.number, executor().multiprocessors, executor().add_caveat
    )
    for name, patch in patches.items():
        after_import(name, patch)
