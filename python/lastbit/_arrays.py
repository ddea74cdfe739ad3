"""NumPy and PyTorch behind one interface. Data moves as integers, so no bit of a NaN is lost."""

import functools
import inspect
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from . import _core

Array: TypeAlias = Any
Framework: TypeAlias = Literal["numpy", "torch"]

# NumPy with ml_dtypes, and PyTorch, agree on these names. FP4 is two to a byte, and so uint8.
TYPES = {
    "f32": "float32",
    "bf16": "bfloat16",
    "f16": "float16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e8m0": "float8_e8m0fnu",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1": "float4_e2m1fn_x2",
    "int8": "int8",
    "int16": "int16",
    "int32": "int32",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
}
FORMATS = {name: format for format, name in TYPES.items()}  # Those that a parameter can name.
TYPES |= {"int64": "int64", "bool": "bool"}
UNPACKED_FP4 = "float4_e2m1fn"  # ml_dtypes's, one to a byte.
DLPACK_CPU = 1
GUARD_BYTES = 256  # The least that the harness leaves after a tensor.


def type_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


class Spec(NamedTuple):
    """A tensor of a call. Its last dimension counts bytes, for FP4."""

    name: str
    format: str
    shape: list[int]
    is_read: bool
    is_written: bool
    may_be_flat: bool

    def is_flat_form(self, array: Array) -> bool:
        return self.may_be_flat and tuple(array.shape) == (math.prod(self.shape),)

    @property
    def itemsize(self) -> int:
        return {"64": 8, "32": 4, "16": 2}.get(self.format[-2:], 1)

    @property
    def is_mask(self) -> bool:
        return self.format == "u8" and not self.is_written

    @property
    def type_names(self) -> list[str]:
        return list(dict.fromkeys([TYPES[self.format], *(["uint8"] if self.itemsize == 1 else [])]))

    def span(self, strides: Sequence[int]) -> int:
        """The bytes from the first element to the end of the last."""
        last = sum((count - 1) * stride for count, stride in zip(self.shape, strides, strict=True))
        return last + self.itemsize if self.byte_count else 0

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * self.itemsize


def array_interface(address: int, count: int) -> dict[str, object]:
    return {"data": (address, False), "shape": (count,), "typestr": "|u1", "version": 2}


def host_bytes(address: int, count: int) -> Array:
    return np.asarray(SimpleNamespace(__array_interface__=array_interface(address, count) | {"version": 3}))


def specs_of(call: _core.Call) -> list[Spec]:
    return [Spec(*fields) for fields in call.tensors()]


class Arrays(ABC):
    """One framework, on one device."""

    on_gpu = False

    @abstractmethod
    def dtype(self, name: str) -> Any:
        """uint8, if the framework has no such type."""

    @abstractmethod
    def empty(self, shape: Sequence[int], name: str) -> Array: ...

    @abstractmethod
    def view(self, spec: Spec, address: int, strides: Sequence[int]) -> Array:
        """A tensor that the harness has laid out. Strides are in bytes."""

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def strides(self, array: Array) -> Sequence[int]:
        """In bytes."""

    @abstractmethod
    def to_numpy(self, bits: Array) -> Array: ...

    @abstractmethod
    def from_numpy(self, bits: Array) -> Array:
        """Shares the memory, unless it is on a GPU."""

    @abstractmethod
    def copy(self, array: Array) -> Array: ...

    @abstractmethod
    def broadcast(self, array: Array, shape: Sequence[int]) -> Array: ...

    @abstractmethod
    def full(self, value: float, name: str, shape: Sequence[int] = (1,)) -> Array:
        """Made with no wait for a GPU."""

    def is_capturing(self) -> bool:
        return False

    def allocator(self, shape: Sequence[int], name: str) -> Callable[[], Array]:
        """As `empty`, for many calls. On a GPU, it must be the current one."""
        return functools.partial(self.empty, shape, name)

    def filler(self, value: float, name: str, shape: Sequence[int]) -> Callable[[], Array]:
        """The same for `full`."""
        return functools.partial(self.full, value, name, shape)

    @abstractmethod
    def copier(self, like: Array) -> Callable[[Array], Array]:
        """The same for a dense copy of an array's bits, broadcast to the shape of `like`."""

    def plan_gpu(self) -> _core.PlanGpu | None:
        return None

    def mark_changed(self, array: Array) -> Array:
        """Tells the framework of a write that it does not make."""
        return array

    def bits(self, array: Array) -> Array:
        return array.view(self.dtype({1: "uint8", 2: "int16", 4: "int32", 8: "int64"}[array.dtype.itemsize]))

    def assign(self, target: Array, source: Array) -> None:
        """Copies the bits of any framework's array, of as many elements."""
        theirs = arrays_for(source)
        bits = theirs.bits(source).reshape(tuple(target.shape))
        if theirs is not self:
            bits = self.from_numpy(np.array(theirs.to_numpy(bits), order="C"))
        self.bits(target)[...] = bits


class NumpyArrays(Arrays):
    def dtype(self, name: str) -> Any:
        return np.dtype(getattr(ml_dtypes, name, None) or (name if name in np.sctypeDict else np.uint8))

    def empty(self, shape: Sequence[int], name: str) -> Array:
        return np.empty(shape, self.dtype(name))

    def view(self, spec: Spec, address: int, strides: Sequence[int]) -> Array:
        memory = host_bytes(address, spec.span(strides) + GUARD_BYTES)
        return np.ndarray(spec.shape, self.dtype(TYPES[spec.format]), memory, 0, strides)

    def address(self, array: Array) -> int:
        return int(array.ctypes.data)

    def strides(self, array: Array) -> Sequence[int]:
        return list(array.strides)

    def to_numpy(self, bits: Array) -> Array:
        return bits

    def from_numpy(self, bits: Array) -> Array:
        return bits

    def copy(self, array: Array) -> Array:
        return array.copy()

    def broadcast(self, array: Array, shape: Sequence[int]) -> Array:
        return np.broadcast_to(array, shape)

    def full(self, value: float, name: str, shape: Sequence[int] = (1,)) -> Array:
        return np.full(shape, value, self.dtype(name))

    def copier(self, like: Array) -> Callable[[Array], Array]:
        shape = like.shape
        return lambda array: np.broadcast_to(self.bits(array), shape).copy()


class TorchArrays(Arrays):
    def __init__(self, device: str) -> None:
        import torch

        self.torch: Any = torch
        self.device = self.torch.device(device)
        self.on_gpu = self.device.type == "cuda"
        self.backend = "hip" if self.torch.version.hip else "cuda"
        if not self.on_gpu and self.device.type != "cpu":
            raise ValueError(f"the device must be cpu, cuda or ptx, and not {device}")

    def dtype(self, name: str) -> Any:
        # PyTorch can do next to nothing with its FP4 type.
        return getattr(self.torch, "uint8" if name == TYPES["e2m1"] else name, self.torch.uint8)

    def empty(self, shape: Sequence[int], name: str) -> Array:
        return self.torch.empty(tuple(shape), dtype=self.dtype(name), device=self.device)

    def bytes_at(self, address: int, count: int) -> Array:
        if self.on_gpu:
            memory = SimpleNamespace(__cuda_array_interface__=array_interface(address, count))
            return self.torch.as_tensor(memory, device=self.device)
        return self.torch.from_numpy(host_bytes(address, count))

    def view(self, spec: Spec, address: int, strides: Sequence[int]) -> Array:
        # As in a slice of a real tensor, the storage is aligned and the offset is not.
        offset = address % 256
        storage = self.bytes_at(address - offset, offset + spec.span(strides) + GUARD_BYTES).untyped_storage()
        strides = [stride // spec.itemsize for stride in strides]
        return self.empty([0], TYPES[spec.format]).set_(storage, offset // spec.itemsize, spec.shape, strides)

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def strides(self, array: Array) -> Sequence[int]:
        return [stride * array.dtype.itemsize for stride in array.stride()]

    def to_numpy(self, bits: Array) -> Array:
        return bits.cpu().numpy()

    def from_numpy(self, bits: Array) -> Array:
        return self.torch.from_numpy(bits).to(self.device)

    def copy(self, array: Array) -> Array:
        return array.clone()

    def broadcast(self, array: Array, shape: Sequence[int]) -> Array:
        return array.expand(tuple(shape))

    def full(self, value: float, name: str, shape: Sequence[int] = (1,)) -> Array:
        return self.torch.full(shape, value, dtype=self.dtype(name), device=self.device)

    def is_capturing(self) -> bool:
        return self.on_gpu and self.torch.cuda.is_current_stream_capturing()

    def allocator(self, shape: Sequence[int], name: str) -> Callable[[], Array]:
        # What torch.compile's own code allocates with. It would get past a worker's guards on torch.empty.
        quick = getattr(self.torch._C._dynamo.guards, f"_empty_strided_{self.device.type}", None)
        if quick is None or not inspect.isbuiltin(self.torch.empty):
            return super().allocator(shape, name)
        strides = [math.prod(max(count, 1) for count in shape[dim + 1 :]) for dim in range(len(shape))]
        return functools.partial(quick, tuple(shape), tuple(strides), self.dtype(name))

    def filler(self, value: float, name: str, shape: Sequence[int]) -> Callable[[], Array]:
        allocate = self.allocator(shape, name)
        return lambda: allocate().fill_(value)

    def copier(self, like: Array) -> Callable[[Array], Array]:
        # Each view costs a third of a cast's time, and a mask needs none.
        bits = self.bits(like).dtype if like.dtype != self.torch.bool else like.dtype
        allocate = self.allocator(like.shape, type_name(bits))
        return lambda array: allocate().copy_(array if array.dtype == bits else array.view(bits))

    def plan_gpu(self) -> _core.PlanGpu | None:
        if not self.on_gpu:
            return None
        cuda, index = self.torch.cuda, self.device.index
        enter = functools.partial(cuda._exchange_device, index)
        stream = functools.partial(self.torch._C._cuda_getCurrentRawStream, index)
        return _core.PlanGpu(index, enter, cuda._maybe_exchange_device, stream)

    def mark_changed(self, array: Array) -> Array:
        # So that autograd objects, if it has saved the old values for a gradient.
        if not array.is_inference():
            self.torch.autograd.graph.increment_version(array)
        return array

    def bits(self, array: Array) -> Array:
        return super().bits(array.detach())


NUMPY = NumpyArrays()
_torch_arrays = functools.cache(TorchArrays)


def is_ptx(device: str) -> bool:
    """The executor's memory is the CPU's."""
    return device.partition(":")[0] == "ptx"


def arrays_named(framework: str, device: str = "cpu") -> Arrays:
    if is_ptx(device):
        device = "cpu"
    if framework == "torch":
        return _torch_arrays(device)
    if framework != "numpy":
        raise ValueError(f"the framework must be numpy or torch, and not {framework!r}")
    if device != "cpu":
        raise ValueError(f"NumPy has no device {device!r}: add framework='torch'")
    return NUMPY


def arrays_for(array: Array) -> Arrays:
    return NUMPY if isinstance(array, np.ndarray) else _torch_arrays(str(array.device))


def bounds(array: Array) -> range:
    """The addresses from the array's lowest byte to its highest."""
    if 0 in array.shape:
        return range(0)
    arrays = arrays_for(array)
    steps = [(count - 1) * stride for count, stride in zip(array.shape, arrays.strides(array), strict=True)]
    first = arrays.address(array)
    lowest = first + sum(step for step in steps if step < 0)
    return range(lowest, lowest + sum(map(abs, steps)) + array.dtype.itemsize)


def meet(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def as_array(value: object) -> Array | None:
    """A NumPy or PyTorch array with the value's data, or None if it is no array."""
    torch = sys.modules.get("torch")
    if isinstance(value, np.ndarray) or (torch is not None and isinstance(value, torch.Tensor)):
        return value
    if hasattr(value, "__dlpack__"):
        # NumPy's DLPack has no narrow types, and PyTorch's only some. __array__ has all of ml_dtypes's.
        is_on_host = value.__dlpack_device__()[0] == DLPACK_CPU  # type: ignore[attr-defined]
        if hasattr(value, "__array__") and (is_on_host or torch is None):
            return np.asarray(value)
        return np.from_dlpack(value) if torch is None else torch.from_dlpack(value)
    return np.asarray(value) if isinstance(value, np.generic) else None


def dtype(format: str, framework: Framework = "numpy") -> Any:
    """The framework's type for a format such as "e4m3", for kernels that take `to` as a parameter."""
    if format not in TYPES:
        raise ValueError(f"unknown format {format!r}. The formats: {', '.join(TYPES)}")
    arrays = arrays_named(framework)
    if not isinstance(arrays, TorchArrays):
        return arrays.dtype(UNPACKED_FP4 if format == "e2m1" else TYPES[format])
    if not hasattr(arrays.torch, TYPES[format]):
        raise ValueError(f"PyTorch has no type for {format}")
    return getattr(arrays.torch, TYPES[format])
