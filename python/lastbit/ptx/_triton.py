"""A Triton driver whose launches run on the executor. It follows the CUDA driver of Triton 3.6 to 3.9."""

import os
import struct
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from .. import _core
from .._arrays import specs_of
from .._report import Unsupported
from ._device import Architecture, Launch, Memory, Program, executor, memory_of

FLOATS = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "f32": np.float32,
    "fp64": np.float64,
}
# Triton's codes for a descriptor's elements are CUDA's but for these.
ELEMENT_CODES = {8: 10, 9: 8, 10: 9}
TF32_CODE = 11
SCRATCH_ALIGNMENT = 256


def is_interpreting() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "y", "yes", "on", "true")


def suspect_interpreter(call: _core.Call) -> str:
    """What is shown if the call's result is wrong."""
    if not is_interpreting() or "triton.runtime.interpreter" not in sys.modules:
        return ""
    if not any(spec.format.startswith(("bf16", "e4m3", "e5m2")) for spec in specs_of(call)):
        return ""
    return """Triton's interpreter misrounds bf16 and FP8. Unset TRITON_INTERPRET, and use device="ptx\""""


def refuse_interpreter() -> None:
    if is_interpreting():
        raise ValueError("the device ptx runs what Triton compiles, so TRITON_INTERPRET must not be set")


class Arguments:
    """The bytes of each parameter of a launch, and the memory that they point to."""

    def __init__(self, sizes: list[int], descriptors: list[dict[str, Any]] | None) -> None:
        self.sizes = sizes
        self.descriptors = iter(descriptors or [])
        self.packed: list[bytes] = []
        self.memory: list[Memory] = []

    def add(self, name: str, kind: Any, value: Any) -> None:
        if isinstance(kind, tuple):
            for index, (part_kind, part) in enumerate(zip(kind, value, strict=True)):
                self.add(f"{name}[{index}]", part_kind, part)
        elif kind.startswith("*"):
            self.add_integers(self.address_of(name, value))
        elif kind.startswith("tensordesc"):
            self.add_descriptor(name, value)
        elif kind in FLOATS:
            with np.errstate(over="ignore"):
                self.packed.append(np.array(float(value)).astype(FLOATS[kind]).tobytes())
        elif kind != "constexpr":
            self.add_integers(value)

    def add_integers(self, *values: int) -> None:
        for value in values:
            self.packed.append(struct.pack("<Q", int(value) % 2**64)[: self.sizes[len(self.packed)]])

    def address_of(self, name: str, value: Any) -> int:
        if value is None or isinstance(value, int):
            return value or 0
        tensor = (
            value if hasattr(value, "untyped_storage") else getattr(value, "base", None)
        )  # tl.reinterpret
        if tensor is not None:
            self.memory.append(memory_of(tensor, f"the tensor passed as {name}"))
        return int(value.data_ptr())

    def add_descriptor(self, name: str, value: Any) -> None:
        address = self.address_of(name, value.base)
        pads_with_nan = value.padding == "nan"
        as_tf32 = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        layout = next(self.descriptors, None)
        if layout is None:  # Before sm_90 the kernel gets its parts.
            self.add_integers(address, *value.shape, *value.strides, pads_with_nan, *as_tf32)
        elif layout.get("is_im2col") or layout["fp4_padded"]:
            raise Unsupported("the executor has no tensor descriptors for im2col or padded FP4")
        else:
            element = (
                TF32_CODE if any(as_tf32) else ELEMENT_CODES.get(layout["elem_type"], layout["elem_type"])
            )
            extents, box = list(value.shape)[::-1], layout["block_size"][::-1]
            pitches = [stride * layout["elem_size"] for stride in value.strides[:-1]][::-1]
            self.packed.append(
                executor().tensor_map(
                    element, address, extents, pitches, box, layout["swizzle"], pads_with_nan
                )
            )
        self.add_integers(*value.shape, *value.strides)

    def add_scratch(self, size: int) -> object:
        """Returns what owns the memory."""
        owner = np.zeros(size + SCRATCH_ALIGNMENT, np.uint8)
        address = owner.ctypes.data + -owner.ctypes.data % SCRATCH_ALIGNMENT if size else 0
        self.memory.append(Memory("Triton's scratch space", address, size))
        self.add_integers(address)
        return owner


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.signature = source.signature
        self.metadata = metadata

    def __call__(self, x: int, y: int, z: int, stream: int, function: Any, *rest: Any) -> None:
        _, launch_metadata, on_entry, on_exit, *values = rest
        if on_entry is not None:
            on_entry(launch_metadata)
        if x * y * z > 0:
            self.launch(function[0], function[1], (x, y, z), values)
        if on_exit is not None:
            on_exit(launch_metadata)

    def launch(self, program: Program, kernel: Any, grid: tuple[int, int, int], values: list[Any]) -> None:
        from triton.runtime import _allocation

        metadata = self.metadata
        sizes = [parameter.bytes for parameter in kernel.parameters]
        arguments = Arguments(sizes, getattr(metadata, "tensordesc_meta", None))
        for (name, kind), value in zip(self.signature.items(), values, strict=True):
            arguments.add(name, kind, value)
        x, y, z = grid[0] * metadata.num_ctas, grid[1], grid[2]
        scratch_bytes = x * y * z * metadata.global_scratch_size
        if scratch_bytes > 0:  # It raises, as on a GPU, if the wrapper has set no allocator.
            _allocation._allocator.get()(scratch_bytes, metadata.global_scratch_align, 0)
        owners = [
            arguments.add_scratch(size) for size in (scratch_bytes, x * y * z * metadata.profile_scratch_size)
        ]
        Launch(
            program,
            kernel,
            grid=(x, y, z),
            block=(32 * metadata.num_warps, 1, 1),
            shared_bytes=metadata.shared,
            arguments=arguments.packed,
            memory=arguments.memory,
            cluster=(metadata.num_ctas, 1, 1) if metadata.num_ctas > 1 else (0, 0, 0),
            is_cooperative=metadata.launch_cooperative_grid,
            may_fuse=metadata.enable_fp_fusion,
        ).run()
        del owners


def load_binary(name: str, ptx: bytes, shared_bytes: int, device: int) -> tuple[object, ...]:
    """Returns a module, a function, its registers and spills, and the most threads in a block."""
    program = Program(ptx.decode())
    return program, (program, program.kernels[name]), 32, 0, 1024


def time_equally(
    call: Callable[[], object], quantiles: list[float] | None = None, **options: object
) -> object:
    """An autotuner then takes the first configuration that can run."""
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0


def install(triton: Any, architecture: Architecture) -> None:
    from triton.backends.compiler import GPUTarget
    from triton.backends.driver import DriverBase
    from triton.backends.nvidia import compiler, driver

    properties = {
        "max_shared_mem": architecture.shared_bytes,
        "multiprocessor_count": executor().multiprocessors,
        "max_num_regs": 65536,
        "warpSize": 32,
        "sm_clock_rate": 1_980_000,  # In kHz. Models that prune configurations read these three.
        "mem_clock_rate": 2_619_000,
        "mem_bus_width": 5120,
    }

    def torch_module() -> Any:
        import torch

        return torch

    members: dict[str, Callable[..., object]] = {
        "is_active": lambda: True,
        "map_python_to_cpp_type": driver.ty_to_cpp,
        "get_current_target": lambda: GPUTarget("cuda", architecture.number, 32),
        "get_device_capability": lambda device=0: divmod(architecture.number, 10),
        "get_current_device": lambda: 0,
        "set_current_device": lambda device: None,
        "get_current_stream": lambda device=0: 0,
        "get_active_torch_device": lambda: torch_module().device("cuda", 0),
        "get_device_interface": lambda: torch_module().cuda,
        "get_benchmarker": lambda: time_equally,
    }
    ours = type(
        "PtxDriver", (DriverBase,), {name: staticmethod(member) for name, member in members.items()}
    )()
    ours.launcher_cls = Launcher
    ours.utils = SimpleNamespace(
        load_binary=load_binary,
        unload_module=lambda module: None,
        get_device_properties=lambda device: properties,
    )
    triton.runtime.driver.set_active(ours)

    # The PTX stands in for ptxas's output. The backend's hash is part of every key in Triton's cache, so a
    # run on a real GPU never finds these entries.
    backend = compiler.CUDABackend
    real_hash = backend.hash
    backend.make_cubin = lambda self, ptx, *rest: ptx.encode()
    backend.hash = lambda self: f"lastbit-ptx-{real_hash(self)}"
