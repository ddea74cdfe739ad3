"""Poisons and guards the memory that a kernel allocates, so that unwritten elements and stray writes show."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from .. import _core
from .._arrays import Array, bounds, meet
from .._compiling import frames_in

MOST_BYTES = 64 << 20  # A larger allocation may be meant to stay untouched.
GUARD_BYTES = 4096  # A multiple of what any allocator aligns to.
# Guarded tensors live until the call ends, which a wrapper that allocates in a loop must be able to afford.
MOST_GUARDED = 64
MOST_GUARDED_BYTES = 256 << 20
UNWRITTEN = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
FILLED = ("zeros", "zeros_like", "new_zeros", "full", "full_like", "new_full")


class Block(NamedTuple):
    place: range
    changed: int | None  # The first byte of its guards that was written, counted from its start.

    def describe_damage(self, name: str) -> str:
        assert self.changed is not None
        if self.changed < 0:
            return f"byte {-self.changed} before the start of {name} was written"
        return f"byte {self.changed - len(self.place)} past the end of {name} was written"


def is_in_graph_pool() -> bool:
    """torch.compile's CUDA graphs check, as they warm up, that each tensor is a whole block of their pool."""
    return bool(frames_in(("/_inductor/cudagraph_trees.py",), sys._getframe()))


class Allocations:
    """Make it before the kernel's modules are imported, since they may take PyTorch's functions by name."""

    def __init__(self) -> None:
        self.byte: int | None = None
        self.may_wait = False
        self.guards_tensors = True
        self.padded: list[Array] = []  # The bytes of this call's tensors, with their guards.
        self.stray_writes: dict[str, str] = {}
        self.unguarded: list[str] = []
        numpy = (
            sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
        )
        self.array_api = numpy._ARRAY_API
        self.torch: Any = sys.modules.get("torch")
        if self.torch:
            self.hook_torch()

    def hook_torch(self) -> None:
        """A dispatch mode would see more, but torch.compile does not compile under one."""
        from torch.utils._device import _device_constructors

        _device_constructors()  # `with torch.device(...)` remembers them, and must know the real ones.
        for name in (*UNWRITTEN, *FILLED):
            owner = self.torch.Tensor if name.startswith("new_") else self.torch
            hooked = self.hooked(getattr(owner, name), name in FILLED)
            if builtins := sys.modules.get("torch.jit._builtins"):  # TorchScript's, which is on its way out.
                builtins._register_builtin(hooked, f"aten::{name}")
            setattr(owner, name, hooked)

    def hooked(self, allocate: Callable[..., Any], is_filled: bool) -> Callable[..., Any]:
        torch = self.torch

        @functools.wraps(allocate)
        def allocate_and_guard(*arguments: Any, **keywords: Any) -> Any:
            tensor = allocate(*arguments, **keywords)
            if not torch.compiler.is_compiling() and self.byte is not None and keywords.get("out") is None:
                self.treat(tensor, is_filled, may_move=not keywords.get("pin_memory"))
            return tensor

        return allocate_and_guard

    def begin(self, byte: int, may_wait: bool) -> None:
        self.byte, self.may_wait = byte, may_wait
        self.padded, self.stray_writes, self.unguarded = [], {}, []
        _core.poison_numpy(self.array_api, byte, MOST_BYTES)

    def treat(self, tensor: Any, is_filled: bool, may_move: bool) -> None:
        torch = self.torch
        is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        is_traced = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) or (
            hasattr(torch._C, "_is_tracing") and torch._C._is_tracing()
        )
        if not is_plain or is_traced or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return
        memory = tensor.untyped_storage()
        count, kind = memory.nbytes(), memory.device.type
        if not 0 < count <= MOST_BYTES or torch._is_functional_tensor(tensor) or kind not in ("cpu", "cuda"):
            return
        if kind == "cuda" and (not self.may_wait or torch.cuda.is_current_stream_capturing()):
            return
        has_room = len(self.padded) < MOST_GUARDED and sum(map(len, self.padded)) < MOST_GUARDED_BYTES
        if self.guards_tensors and may_move and has_room and not (kind == "cuda" and is_in_graph_pool()):
            whole = torch.UntypedStorage(count + 2 * GUARD_BYTES, device=memory.device).fill_(self.byte)
            # A storage of its own, so that its offset is 0 and its size exact, as a wrapper may assume.
            inner = whole[GUARD_BYTES : GUARD_BYTES + count]
            if is_filled:
                inner.copy_(memory)
            with torch.no_grad():
                tensor.set_(inner, 0, tensor.shape, tensor.stride())
            self.padded.append(torch.empty(0, dtype=torch.uint8, device=memory.device).set_(whole))
        elif not is_filled:
            memory.fill_(self.byte)
        if kind == "cuda":
            torch.cuda.current_stream(memory.device).synchronize()  # The kernel may use another stream.

    def gives_way_to(self, error: BaseException) -> bool:
        """A guarded tensor cannot grow. A wrapper that resizes one goes without guards from then on."""
        is_ours = bool(self.padded) and isinstance(error, RuntimeError) and "not resizable" in str(error)
        self.guards_tensors &= not is_ours
        return is_ours

    def inspect(self, outputs: Mapping[str, Array], given: Iterable[Array]) -> None:
        """When the call's work is done. What the function was `given` has the harness's guards."""
        self.byte, byte = None, self.byte
        blocks = [self.block_of(padded, byte) for padded in self.padded]
        blocks += [
            Block(range(at, at + count), changed) for at, count, changed in _core.inspect_numpy_guards()
        ]
        self.padded = []
        places = {name: place for name, output in outputs.items() if (place := bounds(output))}
        for block in blocks:
            if block.changed is not None:
                name = next((name for name in places if meet(places[name], block.place)), "a temporary")
                self.stray_writes[name] = f"{block.describe_damage(name)}, which the kernel allocated"
        guarded = [*(block.place for block in blocks), *map(bounds, given)]
        self.unguarded = [name for name in places if not any(meet(places[name], other) for other in guarded)]

    def block_of(self, padded: Array, byte: int | None) -> Block:
        count, first = len(padded) - 2 * GUARD_BYTES, padded.data_ptr() + GUARD_BYTES
        guards = self.torch.cat([padded[-GUARD_BYTES:], padded[:GUARD_BYTES]]).cpu().numpy()
        changed = None
        for at in (guards != byte).nonzero()[0][:1].tolist():
            changed = count + at if at < GUARD_BYTES else at - 2 * GUARD_BYTES
        return Block(range(first, first + count), changed)

    def annotate(self, outcome: _core.Outcome) -> None:
        outcome.stray_writes = self.stray_writes
        if names := list(dict.fromkeys(self.unguarded)):
            buffers = ", ".join(f"out_{name}" for name in names)
            outcome.remarks |= {
                f"went without a check for writes past the end of the result ({', '.join(names)}). "
                f"To add that check, allocate the result by torch.empty, or write it to an argument {buffers}"
            }
        self.byte, self.padded, self.stray_writes, self.unguarded = None, [], {}, []
