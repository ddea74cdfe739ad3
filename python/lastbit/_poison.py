"""Fills the memory that a kernel allocates, so that what it leaves unwritten is named as such."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from . import _core

MOST_BYTES = 64 << 20  # A larger allocation may be meant to stay untouched.


class Poison:
    """Make it before the kernel's modules are imported, since they may take PyTorch's functions by name."""

    def __init__(self) -> None:
        self.byte: int | None = None
        self.may_wait = False
        numpy = (
            sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
        )
        self.array_api = numpy._ARRAY_API
        # A dispatch mode would see more, but torch.compile does not compile under one.
        if torch := sys.modules.get("torch"):
            for owner, names in (
                (torch, ("empty", "empty_like", "empty_strided")),
                (torch.Tensor, ("new_empty", "new_empty_strided")),
            ):
                for name in names:
                    setattr(owner, name, self.filling(torch, getattr(owner, name)))

    def use(self, byte: int, may_wait: bool) -> None:
        self.byte, self.may_wait = byte, may_wait
        _core.poison_numpy(self.array_api, byte, MOST_BYTES)

    def filling(self, torch: Any, allocate: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(allocate)
        def allocate_and_fill(*arguments: Any, **keywords: Any) -> Any:
            tensor = allocate(*arguments, **keywords)
            if not torch.compiler.is_compiling() and self.byte is not None:
                self.fill(torch, tensor)
            return tensor

        return allocate_and_fill

    def fill(self, torch: Any, tensor: Any) -> None:
        is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        if not is_plain or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return
        memory = tensor.untyped_storage()
        if not 0 < memory.nbytes() <= MOST_BYTES or torch._is_functional_tensor(tensor):
            return
        if tensor.is_cpu:
            memory.fill_(self.byte)
        elif tensor.is_cuda and self.may_wait and not torch.cuda.is_current_stream_capturing():
            memory.fill_(self.byte)
            # The kernel may write it from another stream.
            torch.cuda.current_stream(tensor.device).synchronize()
