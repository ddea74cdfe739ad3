import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ._gpu import Gpu
from ._op.inputs import Rule

_Addresses: TypeAlias = dict[str, int]
_Expect: TypeAlias = Callable[[Call, _Addresses, _Addresses | None], object]
_Given: TypeAlias = tuple[str, list[int]]
_Locations: TypeAlias = dict[str, tuple[int, int]]

version: str
too_little_memory: str
given_configs: str

class Error(ValueError): ...

class Result(enum.Enum):
    ok = 0
    unsupported = 1
    error = 2
    fault = 3

class Call:
    def parameter_names(self) -> list[str]: ...
    def unused_additions(self) -> list[str]: ...
    def count_extents(self) -> int: ...
    def parameter(self, name: str, /) -> object: ...
    def weights_and_returns(self) -> tuple[list[str], list[str]] | None: ...
    def tensors(self) -> list[tuple[str, str, list[int], bool, bool, bool]]: ...
    def shared_dims(self) -> list[int]: ...
    def dims(self) -> list[list[str]]: ...
    def kinds(self) -> list[tuple[str, str]]: ...
    def variants(self) -> list[Call]: ...
    def resized(self, extents: Mapping[str, int], /) -> Call: ...
    def compute(self, backend: str, at: _Locations, /) -> None: ...

class Slot:
    def __init__(self, argument: int, make: Callable[..., Any] | None, pitch: int, span: int) -> None: ...

class PlanGpu:
    def __init__(
        self,
        index: int,
        enter: Callable[[], int],
        leave: Callable[[int], object],
        stream: Callable[[], int],
        /,
    ) -> None: ...

class Plan:
    is_reusable: bool
    def __init__(
        self,
        call: Call,
        slots: Sequence[Slot],
        address: Callable[[Any], int],
        pack: Callable[[list[Any]], object] | None,
        gpu: PlanGpu | None,
    ) -> None: ...
    def keep_apart(self, pairs: list[tuple[int, int]], check: Callable[[int, int, int], None], /) -> None: ...
    def launch_on(
        self, backend: str, allocator: Callable[[int], Callable[[], object]], seeds: dict[str, int]
    ) -> None: ...
    def compute_by(self, compute: Callable[[list[Any]], None], /) -> None: ...
    def __call__(self, /, *arguments: object, **keywords: object) -> Any: ...

class PlanCache:
    def __init__(self, op: str, planner: Callable[..., Plan], torch: object, /) -> None: ...
    def __call__(self, /, *arguments: object, **keywords: object) -> Any: ...
    def size(self) -> int: ...

def kernel_ops() -> list[str]: ...

class Formula:
    def __init__(self, source: str, /) -> None: ...
    def names(self) -> list[str]: ...
    def value(self, sizes: dict[str, int], /) -> int | None: ...

class Op:
    def __init__(
        self,
        *,
        name: str,
        parameters: list[tuple[str, list[str]]],
        inputs: list[tuple[str, str]],
        weights: list[tuple[str, str]],
        returns: list[tuple[str, str]],
        rules: dict[str, Rule],
        values: str,
        stated_extents: set[str],
        reads_outputs: bool,
        expect: _Expect,
        unused: Callable[[Call, _Addresses], object] | None,
        allowances: list[tuple[str, str, _Expect]],
    ) -> None: ...

class Space:
    @staticmethod
    def of(op: Op, settings: list[str], values: str, layouts: str, in_place: str, /) -> Space: ...
    def __init__(self, op: str, settings: list[str], values: str, layouts: str, in_place: str, /) -> None: ...
    def simplest(self) -> Call: ...
    def require(self, condition: Callable[[Call], bool], /) -> None: ...

class Subject:
    def stop(self) -> None: ...
    def require_takes(self, space: Space, /) -> None: ...

class Config:
    named: dict[str, str]
    turn: int

class Outcome:
    """Each field is a copy: assign to it."""

    coverage: list[int]
    variants: set[str]
    other_variants: set[str]
    configs: dict[str, str]
    stray_writes: dict[str, str]
    remarks: set[str]
    caveats: set[str]

class Night:
    def __init__(self, corpus: str, name: str, test: str, replay_arguments: str, shard: str, /) -> None: ...
    def give_up(self, reason: str, /) -> None: ...
    def findings_folder(self) -> str: ...

class Session:
    def __init__(
        self,
        *,
        timeout: float = ...,
        jobs: int = ...,
        findings: str,
        limits: list[str],
        replay_arguments: str = ...,
        configs: list[str] = ...,
        may_autotune: bool = ...,
        baseline: Subject | None = ...,
    ) -> None: ...
    def fuzz(
        self,
        space: Space,
        subject: Subject,
        saved: list[str],
        night: Night,
        seed: int,
        cases: int,
        seconds: float,
        /,
    ) -> None: ...
    def interrupt(self) -> None: ...
    def check(
        self,
        space: Space,
        subject: Subject,
        saved: list[str],
        seed: int,
        cases: int,
        seconds: float,
        large: bool,
        /,
    ) -> None: ...
    def replay(self, path: str, in_place: str, subject: Subject, op: Op | None, /) -> None: ...
    def judge_memory(self, space: Space, inputs: _Addresses, outputs: _Addresses, /) -> None: ...
    def judge(self, space: Space, inputs: list[str], outputs: list[str], /) -> None: ...
    def report(self, call: str) -> tuple[str, str, str, str]: ...

def call_for(
    op: str,
    settings: list[str],
    positional: list[_Given],
    named: dict[str, _Given],
    read: Callable[[str, int], bytes],
    /,
) -> Call: ...
def parameters_of(op: str, /) -> list[str]: ...
def parse_tensor(source: str, /) -> tuple[str, list[Formula]]: ...
def format_named(word: str, /) -> str | None: ...
def saved_parameters(path: str, /) -> list[list[tuple[str, str]]]: ...
def open_plugin(path: str, subject: str, op: str, /) -> Subject: ...
def start_subject(
    command: list[str],
    is_compiling: Callable[[int], bool],
    stack_signal: int,
    last_words: Callable[[str, bool], str],
    /,
) -> Subject: ...
def identify(
    space: Space, subject: Subject, timeout: float, seed: int, probes: int, /
) -> tuple[str, str]: ...
def serve(
    name: str,
    call: Callable[
        [Call, list[tuple[int, list[int], bool]], int, bool, Config], tuple[Result, str, list[str]]
    ],
    annotate: Callable[[Outcome], None],
    gpu: Gpu | None,
    promises: tuple[bool, bool, bool],
    caveats: list[str],
    around: Callable[[int], int] | None,
    /,
) -> None: ...
def poison_numpy(array_api: object, byte: int, most_bytes: int, /) -> None: ...
def inspect_numpy_guards() -> list[tuple[int, int, int | None]]: ...
def parse_shard(name: str, word: str, /) -> tuple[int, int]: ...
def pack_not_run(reason: str, /) -> str: ...
def page_of(reports: list[tuple[str, str]], command: str, /) -> str: ...
def refuse_to_serve(reason: str, /) -> None: ...

# Range arithmetic. An array of ranges is any int64 array on the CPU: see docs/reference/ranges.md.
class ranges:
    @staticmethod
    def constant(value: float, /) -> int: ...
    @staticmethod
    def ops() -> list[str]: ...
    @staticmethod
    def apply_op(call: Call, outputs: Mapping[str, object], given: Mapping[str, object]) -> None: ...
    @staticmethod
    def from_values(out: object, values: object, /) -> None: ...
    @staticmethod
    def from_codes(out: object, codes: object, format: str, /) -> None: ...
    @staticmethod
    def from_ends(out: object, low: object, high: object, may_be_nan: object, /) -> None: ...
    @staticmethod
    def ends(low: object, high: object, may_be_nan: object, x: object, /) -> None: ...
    @staticmethod
    def apply(
        step: str,
        out: object,
        *operands: object,
        to: str = "",
        optional: bool = False,
        overflow: str = "special",
    ) -> None: ...
    @staticmethod
    def reduce(kind: str, out: object, x: object, accumulator: str = "f32") -> None: ...
    @staticmethod
    def scan(kind: str, out: object, x: object, accumulator: str = "f32") -> None: ...
    @staticmethod
    def scatter(
        kind: str, out: object, index: object, x: object, include_self: bool = True, accumulator: str = "f32"
    ) -> None: ...
    @staticmethod
    def matmul(
        out: object,
        a: object,
        b: object,
        addend: object = None,
        accumulator: str = "f32",
        factors: str = "f32",
    ) -> None: ...
