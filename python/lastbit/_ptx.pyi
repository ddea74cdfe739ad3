"""The PTX executor: python/core/ptx_module.cpp."""

import enum
from collections.abc import Sequence
from typing import TypeAlias

Memory: TypeAlias = tuple[str, int, int]

multiprocessors: int

class Refusal(Exception): ...

class Status(enum.Enum):
    ok = 0
    refused = 1
    fault = 2

class Result:
    status: Status
    message: str

class Parameter:
    type: str
    offset: int
    bytes: int

class Kernel:
    name: str
    parameters: list[Parameter]
    parameter_bytes: int

class Module:
    def __init__(self, text: str, /) -> None: ...
    def kernels(self) -> list[Kernel]: ...
    def variables(self) -> list[Memory]: ...
    def launch(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        cluster: Sequence[int],
        shared_bytes: int,
        is_cooperative: bool,
        may_fuse: bool,
        arguments: bytes,
        memory: Sequence[Memory],
        /,
    ) -> Result: ...

def tensor_map(
    data_type: int,
    address: int,
    extents: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    fills_with_nan: int,
    /,
) -> bytes: ...
def demangle(name: str, /) -> str: ...
def on_device(run: int, /) -> int: ...
def add_caveat(text: str, /) -> None: ...
