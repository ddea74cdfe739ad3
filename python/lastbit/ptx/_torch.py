"""Makes PyTorch's CPU pass for a GPU, so that a kernel's wrapper runs as it is.

Only code outside PyTorch is told so. PyTorch's own would go on to call CUDA.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

from .._report import Unsupported
from ._device import Architecture, executor, storages_with_known_address
from ._imports import after_import

INSIDERS = {"torch", "functorch", "lastbit"}
# What takes a `device`.
FACTORIES = """arange as_tensor asarray empty empty_like empty_permuted empty_strided eye full full_like
linspace logspace normal ones ones_like rand rand_like randint randint_like randn randn_like randperm
scalar_tensor tensor tril_indices triu_indices zeros zeros_like"""
METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros to"
MEMORY_BYTES = 80 << 30


def is_called_from_outside() -> bool:
    """Whether the caller's caller is. Generated code has no module's name."""
    return sys._getframe(2).f_globals.get("__name__", "torch").partition(".")[0] not in INSIDERS


def for_outsiders(pretended: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def choose(*arguments: Any, **keywords: Any) -> Any:
        return (pretended if is_called_from_outside() else real)(*arguments, **keywords)

    return choose


def always(value: object) -> Callable[..., Any]:
    return lambda *arguments, **keywords: value


class NoGpu(Unsupported, RuntimeError):
    """PyTorch expects a RuntimeError where there is no GPU."""


class Stream(contextlib.nullcontext[None]):
    """Or an event. Everything happens at once, so there is nothing to wait for."""

    cuda_stream = 0

    def __init__(self, *arguments: object, **keywords: object) -> None:
        super().__init__()

    synchronize = wait = wait_event = wait_stream = record = always(None)
    query = always(True)

    def record_event(self, event: object = None) -> object:
        return event or Stream()


class Guard(contextlib.nullcontext[None]):
    """Of the current device or stream. It is a class, since PyTorch tests for instances of its own."""

    def __init__(self, *arguments: object) -> None:
        super().__init__()


def pass_for_gpu(torch: Any, architecture: Architecture) -> None:
    answer_queries(torch, architecture)
    disguise_tensors(torch)
    allocate_on_the_cpu(torch)
    register_operators_for_the_cpu(torch.library.Library)

    def find_triton(module: Any) -> None:
        module.has_triton = for_outsiders(always(True), module.has_triton)

    after_import("torch.utils._triton", find_triton)


def answer_queries(torch: Any, architecture: Architecture) -> None:
    major, minor = divmod(architecture.number, 10)
    properties = SimpleNamespace(
        name=f"{architecture.gpu} (lastbit ptx)",
        gcnArchName="",
        major=major,
        minor=minor,
        multi_processor_count=executor().multiprocessors,
        total_memory=MEMORY_BYTES,
        L2_cache_size=50 << 20,
        warp_size=32,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=architecture.shared_bytes,
        shared_memory_per_multiprocessor=architecture.shared_bytes + 1024,
    )
    answers = {
        **dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported"], True),
        **dict.fromkeys(["init", "set_device", "set_stream", "synchronize", "empty_cache"], None),
        **dict.fromkeys(["current_stream", "default_stream"], Stream()),
        "is_current_stream_capturing": False,
        "device_count": 1,
        **dict.fromkeys(["current_device", "current_device_index"], 0),
        "get_device_capability": (major, minor),
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "mem_get_info": (MEMORY_BYTES, MEMORY_BYTES),
    }
    for module in (torch.cuda, torch.accelerator):
        for name in answers.keys() & vars(module).keys():
            setattr(module, name, for_outsiders(always(answers[name]), getattr(module, name)))
    torch.cuda.Stream = torch.cuda.Event = Stream
    torch.cuda.device = torch.cuda.device_of = torch.cuda.stream = Guard

    def refuse() -> NoReturn:
        raise NoGpu("it calls a part of torch.cuda that needs a real GPU")

    for name, module in list(sys.modules.items()):
        if name.startswith("torch.cuda") and "_lazy_init" in vars(module):
            vars(module)["_lazy_init"] = refuse


def disguise_tensors(torch: Any) -> None:
    real = torch._C.TensorBase

    def disguise(read: Callable[[Any], object], as_on_gpu: object) -> Callable[[Any], object]:
        def answer(tensor: Any) -> object:
            return as_on_gpu if is_called_from_outside() and real.is_cpu.__get__(tensor) else read(tensor)

        return answer

    for name, value in {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}.items():
        setattr(torch.Tensor, name, property(disguise(getattr(real, name).__get__, value)))
    torch.Tensor.get_device = disguise(real.get_device, 0)

    def data_ptr(tensor: Any) -> int:
        address: int = real.data_ptr(tensor)
        if address != 0 and is_called_from_outside():
            storages_with_known_address.add(tensor.untyped_storage())
        return address

    torch.Tensor.data_ptr = data_ptr
    torch.Tensor.cuda = torch.Tensor.pin_memory = lambda tensor, *arguments, **keywords: tensor
    torch.Tensor.record_stream = always(None)


def allocate_on_the_cpu(torch: Any) -> None:
    from torch.jit._builtins import _register_builtin
    from torch.utils._device import _device_constructors

    _device_constructors()  # `with torch.device(...)` remembers them, and must know the real ones.

    def replace(value: object) -> object:
        return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value

    def on_the_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if (device := keywords.get("device")) is not None:
                keywords["device"] = "cpu" if isinstance(device, int) else replace(device)
            keywords.pop("pin_memory", None)
            return function(*map(replace, arguments), **keywords)

        return call

    for owner, names in ((torch, f"{FACTORIES} set_default_device"), (torch.Tensor, METHODS)):
        for name in names.split():
            setattr(owner, name, on_the_cpu(getattr(owner, name)))
            _register_builtin(getattr(owner, name), f"aten::{name}")  # For TorchScript.


def register_operators_for_the_cpu(library: Any) -> None:
    """A library's operator gets its CUDA implementation for the CPU, in place of any other."""
    register = library.impl
    moved = set()

    def impl(self: Any, op_name: object, fn: object, dispatch_key: str = "", **keywords: Any) -> object:
        key, operator = dispatch_key or self.dispatch_key, (self.ns, str(op_name))
        if key == "CUDA" and not self.ns.startswith(("aten", "_")):  # Those are PyTorch's own.
            moved.add(operator)
            return register(self, op_name, fn, "CPU", **keywords | {"allow_override": True})
        return (
            None
            if key == "CPU" and operator in moved
            else register(self, op_name, fn, dispatch_key, **keywords)
        )

    library.impl = impl
